"""Reading the sensors that a URDF declares under <gazebo>, for Gazebo Classic or for its successor.

Each becomes a block of a scenario's `sensors`. What a file leaves out takes the value that SDFormat
gives it, or our own if that would make the sensor useless.
"""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.xml_file import Node
from robot_dynamics.core.geometry.poses import flat_pose
from robot_dynamics.core.settings import show
from robot_dynamics.multibody.reading.description import Joint, Link

Block = dict[str, Any]

_WORD = r"[A-Za-z](_?[A-Za-z0-9])*"
TOPIC, FRAME = re.compile(rf"{_WORD}(/{_WORD})*"), re.compile(r"\w[\w./-]*", re.ASCII)
_MAX_SENSORS = 200
_TAKEN = ("odom", "wheels", "joint_states", "state", "imu")  # The names of the usual sensors.
WORLD_FRAMES = ("world", "map", "odom")  # A sensor's frame of such a name would put a loop in tf.
_FRAME_TAGS = (
    "gz_frame_id",
    "ignition_frame_id",
    "frame_id",
    "plugin/frame_name",
    "plugin/framename",
)


def read_sensors(
    root: Node, links: Mapping[str, Link], joints: Mapping[str, Joint]
) -> tuple[dict[str, Block], dict[str, str], list[str]]:
    """Return the sensors and their places by name, and a notice for each that is left out.

    Tags are lower case.
    """
    found: dict[str, Block] = {}
    places, notices = {}, []
    declared = [
        (gazebo, node)
        for gazebo in root.findall("gazebo")
        for node in gazebo
        if node.tag == "sensor" or _is_wrench_plugin(node)
    ]
    for holder, node in declared[:_MAX_SENSORS]:
        given, kind = node.get("name", "").strip(), node.get("type", "").strip().lower()
        if kind == "imu":  # A floating robot has one already.
            continue
        sensor, place = _Sensor(node, links, joints), getattr(node, "place", root.place)
        try:
            if node.tag == "plugin":
                block = _wrench_plugin(sensor)
            else:
                block = _block(sensor, kind, holder.get("reference", "").strip())
        except InputError as error:
            notices.append(f"{place}: the <gazebo> sensor {show(given)} is left out: {error}")
            continue
        stem = "_".join(re.findall("[A-Za-z0-9]+", given)).lstrip("0123456789_") or block["type"]
        names = (stem, *(f"{stem}_{number}" for number in range(2, _MAX_SENSORS + 2)))
        name = next(name for name in names if name not in found and name not in _TAKEN)
        found[name] = {key: value for key, value in block.items() if value is not None}
        places[name] = str(place)
    if len(declared) > _MAX_SENSORS:
        notices.append(f"only the first {_MAX_SENSORS} <gazebo> sensors are read")
    return found, places, notices


class _Sensor:
    """A <sensor> or a <plugin>, whose values are found by their paths."""

    def __init__(self, node: Any, links: Mapping[str, Link], joints: Mapping[str, Joint]) -> None:
        self.node, self.links, self.joints = node, links, joints
        self._plugin = "" if node.tag == "plugin" else "plugin/"

    def text(self, *paths: str) -> str:
        """Return the text at the first of these paths that has any."""
        return next(filter(None, ((self.node.findtext(p) or "").strip() for p in paths)), "")

    def numbers(self, count: int, *paths: str) -> list[float] | None:
        if not (text := self.text(*paths)):
            return None
        try:
            values = [float(word) for word in text.split()]
        except ValueError:
            values = []
        if len(values) != count or not all(map(math.isfinite, values)):
            wanted = f"{count} numbers" if count > 1 else "a number"
            raise InputError(f"its <{paths[0].rpartition('/')[2]}> is {show(text)}; write {wanted}")
        return values

    def number(self, *paths: str) -> float | None:
        values = self.numbers(1, *paths)
        return values[0] if values else None

    def count(self, path: str, usual: int) -> int:
        value = self.number(path)
        return usual if value is None else round(value)

    def pose(self) -> Block:
        """Return its `position` and `orientation` on its link."""
        given = getattr(self.node.find("pose"), "attrib", {})
        if given.get("relative_to"):
            raise InputError("its <pose> is relative_to another frame. Give it on its own link")
        count = 7 if given.get("rotation_format") == "quat_xyzw" else 6
        values = self.numbers(count, "pose") or [0.0] * 6
        in_degrees = given.get("degrees", "").lower() in ("true", "1")
        turn = np.radians(values[3:]).tolist() if in_degrees else values[3:]
        return {"position": values[:3], "orientation": turn}

    def remapped(self, topic: str) -> str:
        """Return what a ROS 2 plugin of Gazebo Classic is told to call a topic; or else nothing."""
        rules = (
            *self.node.findall(f"{self._plugin}ros/remapping"),
            *self.node.findall(f"{self._plugin}ros/argument"),
        )
        pairs = ((rule.text or "").strip().partition(":=") for rule in rules)
        return next((new for old, _, new in pairs if old.lstrip("/") == topic), "")

    def topic(self, name: str, folder: str = "") -> str | None:
        """Return a relative topic in the plugin's namespace; None if it is no valid name."""
        namespace = self.text(f"{self._plugin}ros/namespace", f"{self._plugin}robotnamespace")
        full = posixpath.join(namespace, folder, name.removeprefix("~/")).strip("/")
        return full if name and TOPIC.fullmatch(full) else None

    def frame(self, link: str, *paths: str) -> str | None:
        """Return the frame of its messages. Whether a link suits for that is found out later."""
        name = self.text(*paths).lstrip("/")
        taken = (link, *self.links, *WORLD_FRAMES)
        return name if FRAME.fullmatch(name) and name not in taken else None


def _block(sensor: _Sensor, kind: str, reference: str) -> Block:
    if kind not in _READERS:
        raise InputError(f"there is no sensor of the type {show(kind)}")
    if reference not in (sensor.joints if kind == "force_torque" else sensor.links):
        wanted = "joint" if kind == "force_torque" else "link"
        raise InputError(f"its <gazebo> has the reference {show(reference)}, which is no {wanted}")
    # To Gazebo, a rate of zero is as fast as it can.
    return _READERS[kind](sensor, reference) | {"rate": sensor.number("update_rate") or None}


def _lidar(sensor: _Sensor, link: str) -> Block:
    own = "lidar" if sensor.node.find("lidar") is not None else "ray"
    if sensor.node.find(f"{own}/scan/horizontal") is None:
        raise InputError(f"it has no <{own}><scan><horizontal>. Add one")

    def fan(axis: str, usual: int) -> tuple[int, float, float]:
        path = f"{own}/scan/{axis}"
        count = sensor.count(f"{path}/samples", usual) * (sensor.number(f"{path}/resolution") or 1)
        low, high = sorted(sensor.number(f"{path}/{end}_angle") or 0.0 for end in ("min", "max"))
        return (round(min(count, 1e9)) if high > low else 1), low, high

    (beams, first, last), (planes, lowest, highest) = fan("horizontal", 640), fan("vertical", 1)
    tilts = {"planes": planes, "elevation_min": lowest, "elevation_max": highest}
    topic = sensor.remapped("~/out") or sensor.text("plugin/topicname")
    if not topic and (topic := sensor.text("topic")) and planes > 1:
        topic += "/points"
    return {
        "type": "lidar", "link": link, **sensor.pose(),
        "beams": beams, "angle_min": first, "angle_max": last,
        **(tilts if planes > 1 else {}),
        "range_min": sensor.number(f"{own}/range/min") or 0.0,
        "range_max": sensor.number(f"{own}/range/max"),
        "std": math.hypot(*(sensor.number(path) or 0.0 for path in (
            f"{own}/noise/stddev", "plugin/gaussian_noise", "plugin/gaussiannoise"))),
        "topic": sensor.topic(topic), "frame_id": sensor.frame(link, *_FRAME_TAGS),
    }  # fmt: skip


def _depth_camera(sensor: _Sensor, link: str) -> Block:
    if sensor.node.find("camera") is None:
        raise InputError("it has no <camera>. Add one")
    if sensor.text("plugin/depthimagetopicname", "plugin/cameraname"):  # ROS 1
        name = sensor.text("plugin/depthimagetopicname") or "depth/image_raw"
        topic = sensor.topic(name, sensor.text("plugin/cameraname"))
    elif sensor.node.find("plugin") is not None and sensor.node.get("type") == "depth":
        usual = f"{sensor.text('plugin/camera_name') or sensor.node.get('name')}/depth/image_raw"
        topic = sensor.topic(sensor.remapped(usual) or usual)
    else:
        name, both = sensor.text("topic"), "rgbd" in sensor.node.get("type").lower()
        topic = sensor.topic(name + "/depth_image" * bool(name and both))
    near, far = (
        sensor.number(f"camera/depth_camera/clip/{end}", f"camera/clip/{end}")
        for end in ("near", "far")
    )
    # A plugin can only narrow what the camera has rendered.
    least = sensor.number("plugin/min_depth", "plugin/pointcloudcutoff") or 0.0
    most = sensor.number("plugin/max_depth", "plugin/pointcloudcutoffmax") or 1e4
    return {
        "type": "depth_camera", "link": link, **sensor.pose(),
        "width": sensor.count("camera/image/width", 320),
        "height": sensor.count("camera/image/height", 240),
        "horizontal_fov": sensor.number("camera/horizontal_fov") or 1.047,
        "range_min": max(0.1 if near is None else near, least),
        "range_max": min(far or 100.0, most, 1e4),
        "std": sensor.number("camera/noise/stddev") or 0.0,
        "topic": topic, "frame_id": sensor.frame(link, "camera/optical_frame_id", *_FRAME_TAGS),
    }  # fmt: skip


def _force_torque(sensor: _Sensor, joint: str) -> Block:
    paths = (f"force_torque/force/{axis}/noise/stddev" for axis in "xyz")
    torques = (f"force_torque/torque/{axis}/noise/stddev" for axis in "xyz")
    # Whichever axes it gives the wrench in, Gazebo takes the torque about the joint's origin.
    frame, turn = sensor.text("force_torque/frame") or "child", None
    if frame == "sensor":
        turn = sensor.pose()["orientation"]
    elif frame == "parent" and sensor.joints[joint].kind == "fixed":
        turn = flat_pose(sensor.joints[joint].T_PJ.T)[3:].tolist()
    elif frame != "child":
        raise InputError(f"its <frame> is {show(frame)}; on this joint, write child or sensor")
    return {
        "type": "force_torque", "joint": joint, "orientation": turn,
        "direction": sensor.text("force_torque/measure_direction") or "child_to_parent",
        "std": sensor.number(*paths) or 0.0, "torque_std": sensor.number(*torques) or 0.0,
        "topic": sensor.topic(sensor.remapped("wrench") or sensor.text("topic")),
    }  # fmt: skip


def _is_wrench_plugin(node: Any) -> bool:
    return bool(node.tag == "plugin" and "gazebo_ros_ft_sensor" in node.get("filename", ""))


def _wrench_plugin(plugin: _Sensor) -> Block:
    """Gazebo Classic's force-torque sensor for ROS is a plugin of the model, with no <sensor>."""
    joint = plugin.text("joint_name", "jointname")
    if joint not in plugin.joints:
        raise InputError(f"its <joint_name> is {show(joint)}, which is no joint")
    std = plugin.number("gaussian_noise", "gaussiannoise") or 0.0
    return {
        "type": "force_torque", "joint": joint, "std": std, "torque_std": std,
        "rate": plugin.number("update_rate", "updaterate") or None,
        "topic": plugin.topic(plugin.remapped("wrench") or plugin.text("topicname") or "wrench"),
    }  # fmt: skip


def _contact(sensor: _Sensor, link: str) -> Block:
    """Gazebo merges links on fixed joints, and the name of a merged shape tells its own link."""
    merged = sensor.text("contact/collision").partition("_fixed_joint_lump__")[2]
    own = re.sub(r"_collision(_\d+)?$", "", merged)
    topic = sensor.text("contact/topic", "topic", "plugin/bumpertopicname")
    return {
        "type": "contact",
        "link": own if own in sensor.links else link,
        "std": 0.0,
        "topic": sensor.topic(sensor.remapped("bumper_states") or topic),
    }


_READERS: dict[str, Callable[[_Sensor, str], Block]] = {
    **dict.fromkeys(("ray", "gpu_ray", "lidar", "gpu_lidar"), _lidar),
    **dict.fromkeys(("depth", "depth_camera", "rgbd", "rgbd_camera"), _depth_camera),
    "force_torque": _force_torque,
    "contact": _contact,
}
