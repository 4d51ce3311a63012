"""The names that a scenario's `type` keys take. A class is imported only when it is named."""

from __future__ import annotations

import importlib
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from pydantic import PydanticSchemaGenerationError

from robot_dynamics.core.errors import (
    InputError,
    RobotDynamicsError,
    choices,
    describe_failure,
    match_name,
)
from robot_dynamics.core.settings import Settings, show
from robot_dynamics.core.user_code import import_file, is_users

TYPES: dict[str, dict[str, str]] = {
    "model": {
        "single_integrator": "robots.wheeled.integrators:SingleIntegrator",
        "double_integrator": "robots.wheeled.integrators:DoubleIntegrator",
        "unicycle": "robots.wheeled.unicycle:Unicycle",
        "dubins": "robots.wheeled.unicycle:Dubins",
        "kinematic_bicycle": "robots.cars.kinematic_bicycle:KinematicBicycle",
        "dynamic_bicycle": "robots.cars.dynamic_bicycle:DynamicBicycle",
        "pendulum": "robots.mechanisms.pendulum:Pendulum",
        "cart_pole": "robots.mechanisms.cart_pole:CartPole",
        "acrobot": "robots.mechanisms.two_link:Acrobot",
        "pendubot": "robots.mechanisms.two_link:Pendubot",
        "rigid_body": "robots.mechanisms.rigid_body:RigidBody",
        "quadrotor": "robots.multirotor.quadrotor:Quadrotor",
        "quadruped_srb": "robots.legged.models.quadruped_srb:QuadrupedSrb",
        "urdf": "models.urdf.model:Urdf",
        "quadruped": "robots.legged.models.quadruped:Quadruped",
    },
    # A model that names no family gets the first of these that recognises it.
    "family": {
        "wheeled": "robots.wheeled.family:Wheeled",
        "multirotor": "robots.multirotor.family:Multirotor",
        "arm": "robots.arm.family:Arm",
        "articulated": "robots.articulated.family:Articulated",
        "cars": "robots.cars.family:Cars",
        "legged": "robots.legged.family:Legged",
        "legged_srb": "robots.legged.family:LeggedSrb",
        "mechanisms": "robots.mechanisms.family:Mechanisms",
    },
    # "GROUP/name" is only for the families whose `references` is that group.
    "reference": {
        "state": "references.states:State",
        "maneuver": "references.states:Maneuver",
        "formation": "references.states:Formation",
        "planar/state": "robots.wheeled.references.place:Place",
        "planar/goal_pose": "robots.wheeled.references.driving:Goal",
        "planar/cmd_vel": "robots.wheeled.references.driving:TwistOnly",
        "planar/velocity": "robots.wheeled.references.driving:Velocity",
        "planar/file": "robots.wheeled.references.routes:FilePath",
        "planar/tour": "robots.wheeled.references.routes:Tour",
        "planar/circle": "robots.wheeled.references.routes:Circle",
        "planar/figure8": "robots.wheeled.references.routes:Figure8",
        "planar/track": "robots.cars.racing:Track",
        "flying/hover": "robots.multirotor.references.shapes:Hover",
        "flying/goal_pose": "robots.multirotor.references.shapes:Hover",
        "flying/trajectory": "robots.multirotor.references.shapes:Hover",
        "flying/cmd_vel": "robots.multirotor.references.shapes:Hover",
        "flying/circle": "robots.multirotor.references.shapes:Circle",
        "flying/figure8": "robots.multirotor.references.shapes:Figure8",
        "flying/file": "robots.multirotor.references.file:FilePath",
        "walking/velocity": "robots.legged.references.walking:Velocity",
        "walking/cmd_vel": "robots.legged.references.walking:Walking",
        "walking/schedule": "robots.legged.references.walking:Schedule",
        "jointed/state": "robots.arm.references:JointGoal",
        "jointed/maneuver": "robots.arm.references:JointManeuver",
        "jointed/joint_trajectory": "robots.articulated.references:Waypoints",
        "jointed/sweep": "robots.articulated.references:Sweeping",
    },
    "actuator": {
        "rotor": "actuators.rotor:Rotor",
    },
    "sensor": {
        "odom": "sensors.odometry:OdometrySensor",
        "wheels": "sensors.wheels:WheelSensor",
        "joint_states": "sensors.joints:JointSensor",
        "state": "sensors.coordinates:CoordinateSensor",
        "imu": "sensors.imu:ImuSensor",
        "ranges": "sensors.ranges:RangeSensor",
        "barometer": "sensors.barometer:Barometer",
        "force_torque": "sensors.forces:ForceTorque",
        "contact": "sensors.forces:Contact",
        "lidar": "sensors.rays.lidar:Lidar",
        "depth_camera": "sensors.rays.depth_camera:DepthCamera",
        "height_scan": "sensors.rays.height_scan:HeightScan",
    },
    "estimator": {
        "ekf": "estimation.ekf:Ekf",
        "particle": "estimation.particle:Particle",
    },
    "controller": {
        "lqr": "control.lqr:Lqr",
        "mpc": "control.mpc:Mpc",
        "barrier": "control.barrier:Barrier",
        "consensus": "control.consensus:Consensus",
        "computed_torque": "robots.arm.computed_torque:ComputedTorque",
        "joint_targets": "robots.articulated.controllers:JointTargets",
        "cascade": "robots.multirotor.cascade:Cascade",
        "quadruped_mpc": "robots.legged.control.mpc:QuadrupedMpc",
        "legs": "robots.legged.control.legs:Legs",
    },
}

# Types that name no class, because something else does the job or nothing does.
_KEYWORDS = {
    "model": ("none",),
    "estimator": ("truth", "external"),
    "controller": ("none", "external"),
}

T = TypeVar("T")


def _shipped(kind: str, family: str = "") -> dict[str, str]:
    """Return the shipped types that suit a family of models, and where their classes are."""
    split = ((key.rpartition("/"), target) for key, target in TYPES[kind].items())
    return {name: target for (owner, _, name), target in split if owner in ("", family)}


def allowed(kind: str, family: str = "") -> list[str]:
    """Return the names that a `type` takes for a family of models, other than a user's class."""
    return [*_shipped(kind, family), *_KEYWORDS.get(kind, ())]


def canonical(kind: str, name: str) -> str:
    """Return a shipped type's own spelling, such as cart_pole for CartPole; any other as it is."""
    names = (key.rpartition("/")[2] for key in (*TYPES[kind], *_KEYWORDS.get(kind, ())))
    return match_name(name, names)


def name_of(kind: str, given: type) -> str:
    """Return the name of a shipped class that suits every family, or an empty string."""
    place = f"{given.__module__}:{given.__qualname__}"
    return next((n for n, at in _shipped(kind).items() if f"robot_dynamics.{at}" == place), "")


def lookup(
    kind: str, name: Any, base: type[T], family: str = "", internal: type | None = None
) -> type[T]:
    """Return the subclass of `base` for a shipped name, `file.py:Class`, `module:Class` or itself.

    Errors call `base` by its public name, so the package must export it. The shipped classes may
    derive from an `internal` base instead.
    """
    bases = base, internal or base
    if isinstance(name, type) and issubclass(name, bases):
        return _with_valid_settings(name, base)
    if not isinstance(name, str):
        raise InputError(_no_class(kind, name, base, family), "type")
    shipped, name = _shipped(kind, family), canonical(kind, name)
    if name in shipped:
        name = f"robot_dynamics.{shipped[name]}"
    elif owners := [key.split("/")[0] for key in TYPES[kind] if key.endswith(f"/{name}")]:
        problem = f"the {kind} '{name}' is for {' or '.join(owners)} robots"
        problem += f", and this counts as a {family} one." if family else ", and this is not one."
        planar = " A planar one has the states position.x and position.y." * ("planar" in owners)
        raise InputError(f"{problem}{planar} {choices('', shipped)}", "type")
    elif kind == "model" and name.lower() in ("mjcf", "mujoco"):
        problem = f"unknown model '{name}'. An MJCF file goes in the path of the model 'urdf'."
        raise InputError(problem, "type")
    elif ":" not in name:
        fix = choices(name, allowed(kind, family))
        raise InputError(
            f"unknown {kind} '{name}'. {fix} For your own, write file.py:Class.", "type"
        )
    source, _, class_name = name.rpartition(":")
    found = getattr(_import(source), class_name, None)
    if not (isinstance(found, type) and issubclass(found, bases)):
        problem = f"{source} has no class '{class_name}' derived from rd.{base.__name__}."
        if source == "__main__":
            problem += " A class in a script or a notebook exists only in that Python process."
            problem += f" For a command or ROS, put it in a file, and write file.py:{class_name}."
        raise InputError(problem, "type")
    return _with_valid_settings(found, base)


def _with_valid_settings(kind: type, base: type[T]) -> type[T]:
    if not is_users(kind) or not hasattr(base, "Settings"):
        return kind
    schema, name = getattr(kind, "Settings", None), f"{kind.__name__}.Settings"
    if not (isinstance(schema, type) and issubclass(schema, Settings)):
        fix = f"Write 'class Settings(rd.{base.__name__}.Settings):'."
        raise InputError(f"{name} is not derived from rd.{base.__name__}.Settings. {fix}", "type")
    try:
        schema.model_rebuild()
    except PydanticSchemaGenerationError:
        raise InputError(
            f"{name} has a key whose type cannot be checked, such as np.ndarray. Declare an array"
            " as list[float] or list[list[float]], and any other object as typing.Any.",
            "type",
        ) from None
    return kind


def _no_class(kind: str, given: Any, base: type, family: str) -> str:
    """Say why a value that is no text cannot be a `type`."""
    public = f"rd.{base.__name__}"
    if isinstance(given, type):
        problem = f"the class {given.__name__} is not derived from {public}."
        problem += f" Write 'class {given.__name__}({public}):'."
    elif isinstance(given, base):
        problem = f"got an instance of {type(given).__name__}. Pass the class itself."
    elif callable(given):
        problem = f"got a function. Pass a class derived from {public}."
    else:
        problem = f"got {show(given)}. {choices('', allowed(kind, family))}"
    return problem


def _import(source: str) -> ModuleType:
    try:
        if source.endswith(".py"):
            if not (path := Path(source).resolve()).is_file():
                raise InputError(f"there is no file {path}. Check the path.", "type")
            return import_file(path)
        return importlib.import_module(source)
    except RobotDynamicsError:
        raise
    except Exception as error:
        raise InputError(f"cannot import {source}: {describe_failure(error)}", "type") from error
