"""The names that a scenario's `type` keys take. A class is imported only when it is named."""

from __future__ import annotations

import importlib
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from robot_dynamics.errors import InputError, RobotDynamicsError, choices, describe_failure, spelt
from robot_dynamics.user_code import import_file

TYPES: dict[str, dict[str, str]] = {
    "model": {
        "single_integrator": "models.integrators:SingleIntegrator",
        "double_integrator": "models.integrators:DoubleIntegrator",
        "unicycle": "models.unicycle:Unicycle",
        "dubins": "models.unicycle:Dubins",
        "kinematic_bicycle": "models.kinematic_bicycle:KinematicBicycle",
        "dynamic_bicycle": "models.dynamic_bicycle:DynamicBicycle",
        "pendulum": "models.pendulum:Pendulum",
        "cart_pole": "models.cart_pole:CartPole",
        "acrobot": "models.two_link:Acrobot",
        "pendubot": "models.two_link:Pendubot",
        "rigid_body": "models.rigid_body:RigidBody",
        "quadrotor": "models.quadrotor:Quadrotor",
        "quadruped_srb": "models.quadruped_srb:QuadrupedSrb",
        "urdf": "models.urdf:Urdf",
        "quadruped": "models.quadruped:Quadruped",
    },
    # "FAMILY/name" is for the models of that family alone.
    "reference": {
        "state": "references.states:State",
        "maneuver": "references.states:Maneuver",
        "formation": "references.states:Formation",
        "planar/state": "references.states:Place",
        "planar/goal_pose": "references.planar.driving:Goal",
        "planar/cmd_vel": "references.planar.driving:TwistOnly",
        "planar/velocity": "references.planar.driving:Velocity",
        "planar/file": "references.planar.routes:FilePath",
        "planar/tour": "references.planar.routes:Tour",
        "planar/circle": "references.planar.routes:Circle",
        "planar/figure8": "references.planar.routes:Figure8",
        "planar/track": "references.planar.racing:Track",
        "flying/hover": "references.flying.shapes:Hover",
        "flying/goal_pose": "references.flying.shapes:Hover",
        "flying/trajectory": "references.flying.shapes:Hover",
        "flying/cmd_vel": "references.flying.shapes:Hover",
        "flying/circle": "references.flying.shapes:Circle",
        "flying/figure8": "references.flying.shapes:Figure8",
        "flying/file": "references.flying.file:FilePath",
        "walking/velocity": "references.walking:Velocity",
        "walking/cmd_vel": "references.walking:Walking",
        "walking/schedule": "references.walking:Schedule",
        "jointed/joint_trajectory": "references.joints:Waypoints",
        "jointed/sweep": "references.joints:Sweeping",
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
        "computed_torque": "control.joints:ComputedTorque",
        "joint_targets": "control.joints:JointTargets",
        "cascade": "control.cascade:Cascade",
        "quadruped_mpc": "control.quadruped.mpc:QuadrupedMpc",
        "legs": "control.quadruped.legs:Legs",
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
    return spelt(name, names)


def lookup(kind: str, name: str, base: type[T], family: str = "") -> type[T]:
    """Return the subclass of `base` for a shipped name, `file.py:Class` or `module:Class`."""
    shipped, name = _shipped(kind, family), canonical(kind, name)
    if name in shipped:
        name = f"robot_dynamics.{shipped[name]}"
    elif owners := [key.split("/")[0] for key in TYPES[kind] if key.endswith(f"/{name}")]:
        problem = f"the {kind} '{name}' is for {' or '.join(owners)} robots, and this is not one."
        planar = " A planar one has the states position.x and position.y." * ("planar" in owners)
        raise InputError(f"{problem}{planar} {choices('', shipped)}", "type")
    elif ":" not in name:
        fix = choices(name, allowed(kind, family))
        raise InputError(
            f"unknown {kind} '{name}'. {fix} For your own, write file.py:Class.", "type"
        )
    source, _, class_name = name.rpartition(":")
    found = getattr(_import(source), class_name, None)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(
            f"{source} has no class '{class_name}' derived from {base.__name__}.", "type"
        )
    return found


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
