"""The rviz file that suits a scenario, fitted to its frames, its topics and its task."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from robot_dynamics.core.files.shipped import config_directory
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE
from robot_dynamics.core.signals import Array
from robot_dynamics.scenario.frames import Frames
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.view.scene.robot_scene import in_space
from robot_dynamics.view.scene.scene import Scene
from robot_dynamics.view.scene.terrain import floor_of

Block = dict[str, Any]

_CAMERA_DISTANCE = 1.1 / math.sin(math.pi / 8)  # in radii of a ball that fills rviz's 45° view
# In radii of a robot's near surroundings:
_MIN_VIEW = 4.0  # that a view of a task shows, which leaves room to click on a goal
_MAX_VIEW = 15.0  # from which the robot would be a speck
_MAX_CELLS = 400
_POINTS = {"Style": "Points", "Size (Pixels)": 3}
_SENSOR_LOOKS: dict[str, Block] = {
    "LaserScan": _POINTS | {"Color Transformer": "FlatColor", "Color": "230; 38; 25"},
    "PointCloud2": _POINTS | {"Color Transformer": "AxisColor", "Axis": "Z"},
    "Image": {"Normalize Range": False, "Min Value": 0, "Max Value": 10},
}
_SENSOR_QOS: Block = {
    "Depth": 5,
    "Durability Policy": "Volatile",
    "History Policy": "Keep Last",
    "Reliability Policy": "Best Effort",
}


def write_config(stack: Stack, namespace: str, directory: Path) -> Path:
    """Write the file for an rviz that runs in the run's namespace, and return its path."""
    name = f"{next(iter(stack.robots.values())).family.rviz}.rviz"
    config = yaml.safe_load((config_directory() / "rviz" / name).read_text(encoding="utf-8"))
    manager, frames = config["Visualization Manager"], Frames(stack, namespace)
    manager["Global Options"]["Fixed Frame"] = frames.truth
    manager["Displays"] = [
        fitted for display in manager["Displays"] for fitted in _displays(display, stack, frames)
    ]
    manager["Displays"] += _sensor_displays(stack)
    manager["Tools"] = [tool for tool in manager["Tools"] if _connect(tool, stack)]
    _aim(manager, stack, frames)
    path = directory / name
    path.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return path


def _displays(display: Block, stack: Stack, frames: Frames) -> Iterator[Block]:
    """Yield a display once if it is the run's, and otherwise for each robot that feeds it."""
    kind = display["Class"].rpartition("/")[2]
    if kind not in ("Odometry", "RobotModel"):
        yield display
        return
    for name, robot in stack.robots.items():
        own = copy.deepcopy(display)
        topic = own["Description Topic" if kind == "RobotModel" else "Topic"]
        if kind == "RobotModel":
            own["TF Prefix"] = frames.link(name, "").rstrip("/")
        elif topic["Value"] not in robot.channels:
            continue
        topic["Value"] = _topic(stack, name, topic["Value"])
        own["Name"] += f" ({name})" * bool(name)
        yield own


def _sensor_displays(stack: Stack) -> Iterator[Block]:
    """Yield a display for each sensor whose messages rviz can show."""
    for name, robot in stack.robots.items():
        for channel in robot.plant.measurements:
            kind = channel.signal.layout.message.removeprefix("sensor_msgs/")
            if kind in _SENSOR_LOOKS:
                yield _SENSOR_LOOKS[kind] | {
                    "Class": f"rviz_default_plugins/{kind}",
                    "Name": inside(name, channel.sensor.name),
                    "Enabled": True,
                    "Value": True,
                    "Topic": _SENSOR_QOS | {"Value": _topic(stack, name, channel.name)},
                }


def _connect(tool: Block, stack: Stack) -> bool:
    """Point a tool at the first robot that listens to it. Return False if none does."""
    if not (topic := tool.get("Topic")):
        return True
    for name, robot in stack.robots.items():
        if any(channel.name == topic["Value"] for channel in robot.reference.inputs):
            topic["Value"] = _topic(stack, name, topic["Value"])
            return True
    return False


def _topic(stack: Stack, robot: str, channel: str) -> str:
    return stack.scenario.plant.remap.get(channel) or inside(robot, channel)


def _aim(manager: Block, stack: Stack, frames: Frames) -> None:
    """Show the whole task, or follow a robot that roams. The other view is saved."""
    scene, views = Scene(stack), manager["Views"]
    scene.reset()
    (center, near), usual = scene.focus(), views["Current"]
    if not (stack.model.body and stack.model.body.dimensions):
        views["Current"] = _orbit(usual, "Current View", center, near)
        return

    places, planned = _places(stack, scene)
    center = 0.5 * (places.min(axis=0) + places.max(axis=0))
    radius = max(float(np.linalg.norm(places - center, axis=1).max()) + near, _MIN_VIEW * near)
    views["Saved"] = [_orbit(usual, "Whole task", center, radius)]
    name, robot = next(iter(stack.robots.items()))
    if stack.scenario.ros.publish_tf and ODOMETRY_ESTIMATE in robot.channels:
        follow = _orbit(usual, "Follow the robot", np.zeros(3), 1.5 * near, frames.body(name))
        roams = radius > _MAX_VIEW * near or not planned
        views["Saved"].insert(0 if roams and len(stack.robots) == 1 else 1, follow)
    views["Current"] = copy.deepcopy(views["Saved"][0]) | {"Name": "Current View"}
    grid = next(d for d in manager["Displays"] if d["Class"].endswith("/Grid"))
    _fit_grid(grid, center, radius if planned else 3.0 * _MAX_VIEW * near, stack)


def _fit_grid(grid: Block, center: Array, radius: float, stack: Stack) -> None:
    """Lay the grid on the ground, under all of a ball [m]."""
    side = max(2.0 * radius, grid["Cell Size"] * grid["Plane Cell Count"])
    while side > _MAX_CELLS * grid["Cell Size"]:
        grid["Cell Size"] *= 2
    cell, physics = grid["Cell Size"], next(iter(stack.robots.values())).plant.physics
    grid["Plane Cell Count"] = 2 * math.ceil(0.5 * side / cell)
    middle = cell * np.round(center[:2] / cell)
    grid["Offset"] = _vector(np.append(middle, floor_of(physics)))


def _places(stack: Stack, scene: Scene) -> tuple[Array, bool]:
    """Return points [m] that the task takes in, and whether it says where the robots go."""
    places, planned, position = [], False, stack.model.space.slices["position"]
    for robot in stack.robots.values():
        reference = robot.reference
        robot.plant.physics.reset()  # The true start may be scattered.
        places.append(in_space(robot.plant.physics.x[position]))
        task = reference.preview(0.0).tolist()
        task += [in_space(reference.goal[0][position])] if reference.goal else []
        planned |= bool(task) and robot.scenario.reference.get("type") != "cmd_vel"
        places += task
    for shape in (shape for shape in scene.scenery() if not shape.mesh):
        places += map(list, shape.points or [shape.position])
    return np.array(places), planned


def _orbit(
    usual: Block, name: str, center: Array, radius: float, frame: str = "<Fixed Frame>"
) -> Block:
    """Return a view of a ball [m] in a frame, from the usual direction."""
    return usual | {
        "Name": name,
        "Target Frame": frame,
        "Focal Point": _vector(center),
        "Distance": round(_CAMERA_DISTANCE * float(radius), 3),
    }


def _vector(values: Array) -> Block:
    return dict(zip("XYZ", np.round(values, 3).tolist(), strict=True))
