"""The `model` block of a URDF robot, and the tree and gains that it gives."""

from __future__ import annotations

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.models.actuated.model import ActuatedParameters
from robot_dynamics.models.urdf.changes import (
    LinkSurface,
    add_payloads,
    matched,
    set_lengths,
    set_masses,
    set_surfaces,
)
from robot_dynamics.models.urdf.from_file import servo_gains
from robot_dynamics.models.urdf.loops import (
    CouplingSettings,
    LoopSettings,
    add_couplings,
    add_loops,
)
from robot_dynamics.models.urdf.mount import Mount, mounted
from robot_dynamics.multibody import assembling
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.entities import Entity, separate_objects
from robot_dynamics.multibody.reading.description import Description
from robot_dynamics.multibody.reading.robot_file import read_robot
from robot_dynamics.multibody.state import static_loads
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.multibody.validation import require_regular
from robot_dynamics.world.collision import solids

MAX_JOINTS = 200
# What the default gains are made from.
_TIME_CONSTANT = 0.05  # [s] with which a joint closes on its target, kd / kp
_SPEED_BANDWIDTH = 400.0  # [1/s]: kd over the least inertia that a joint meets
_STANCE_ACCELERATION = 25.0  # [m/s²]: this load would sink a standing robot by about its own size
_SATURATION_ERROR = (
    0.02  # [rad] of error, within which a leg's motor does not reach its effort limit
)
_SAG_ERROR = 0.05  # [rad] of error, at which kp alone bears an arm's weight and dry friction
JOINT_COLUMNS = {
    "joint_damping": at.DAMPING,
    "joint_friction": at.FRICTION,
    "joint_stiffness": at.STIFFNESS,
    "rotor_inertia": at.ROTOR,
    "max_effort": at.EFFORT,
    "max_velocity": at.SPEED,
}


class UrdfParameters(ActuatedParameters):
    """A robot from a URDF, xacro or MJCF file.

    A value "by joint" is one number for all joints, a list, or a mapping from joint names to
    values. For a prismatic joint, read N for N·m and m for rad.
    """

    path: str | None = setting(
        None, "URDF, xacro or MJCF file, as a path or a package:// URL; default: the shipped arm"
    )
    xacro_args: dict[str, Any] = setting({}, "values of the xacro file's arguments, by name")
    packages: dict[str, str] = setting(
        {}, "folder of each ROS package that is not found automatically, by package name"
    )
    keyframe: str | None = setting(
        None, "MJCF keyframe in which a run starts; default: home, or else the file's first"
    )
    floating: bool = setting(
        False,
        "whether the root link moves freely instead of being fixed to the world; three or more"
        " rotors imply true",
    )
    mount: Mount | None = setting(
        None, "position and orientation of a fixed base in the world; default: as in the file"
    )
    gravity: float = setting(
        9.81, "acceleration of gravity; an MJCF file sets its default", "m/s²", ge=0, le=100
    )
    payload: dict[str, Annotated[float, Field(ge=0, le=1e6)]] = setting(
        {}, "point mass to add at a link's origin, by link name", "kg"
    )
    link_mass: dict[str, Annotated[float, Field(gt=0, le=1e6)]] = setting(
        {},
        "mass that replaces the file's, by link name or by a pattern such as *_thigh; the link's"
        " inertia is scaled in proportion",
        "kg",
    )
    link_length: dict[str, Annotated[float, Field(gt=0, le=1e3)]] = setting(
        {},
        "length of a link up to the next joint, by link name or pattern; the link is stretched"
        " along its longest axis and keeps its mass",
        "m",
    )
    joint_damping: Any = setting(
        None, "viscous damping, by joint; default: from the URDF", "N·m·s/rad"
    )
    joint_friction: Any = setting(
        None, "dry friction torque, by joint; default: from the URDF", "N·m"
    )
    joint_stiffness: Any = setting(
        None, "stiffness of a passive spring, by joint; default: from the file", "N·m/rad"
    )
    spring_position: Any = setting(
        None, "position at which that spring is relaxed, by joint; default: from the file", "rad"
    )
    loops: dict[str, LoopSettings | None] = setting(
        {},
        "joints that close kinematic loops, by name; null removes the file's loop of that name",
        max_length=MAX_JOINTS,
    )
    couplings: dict[str, CouplingSettings] = setting(
        {}, "gears or cams between joints, by the joint that follows", max_length=MAX_JOINTS
    )
    rotor_inertia: Any = setting(
        None,
        "inertia of the motor's rotor times the squared gear ratio, by joint; default: an MJCF"
        " joint's armature, or else zero",
        "kg·m²",
    )
    passive: tuple[str, ...] | str = setting((), "names of the joints that have no motor")
    max_effort: Any = setting(
        None, "effort limit of the motor, by joint; default: from the URDF", "N·m"
    )
    max_velocity: Any = setting(
        None, "speed limit of the motor, by joint; default: from the URDF", "rad/s"
    )
    kp: Any = setting(
        None,
        "proportional gain of the motor's PID, by joint; default: computed from the joint's load",
        "N·m/rad",
    )
    kd: Any = setting(
        None,
        "derivative gain of the motor's PID, by joint; default: computed from the joint's load",
        "N·m·s/rad",
    )
    ki: Any = setting(
        None,
        "integral gain of the motor's PID, by joint; default: computed from kp and kd",
        "N·m/rad/s",
    )
    motor_lag: float = setting(0.0, "time constant of the motors' torque", "s", ge=0, le=10)
    on_timeout: Literal["hold", "damp", "limp"] | None = setting(
        None,
        "what the motors do when commands stop: hold the position, damp the motion, or go limp;"
        " default: hold for a fixed base and damp for a floating base; with an external plant,"
        " hold applies only if it is set explicitly",
    )
    friction: float | None = setting(
        None,
        "friction coefficient μ wherever the scenario gives no other; it replaces the file's, apart"
        " from those of casters and rollers; default: from the file, or else 1",
        ge=0,
        le=100,
    )
    link_friction: dict[str, LinkSurface] = setting(
        {},
        "friction coefficient or block of friction settings, by link name or by a pattern such as"
        " *_foot",
    )
    restitution: float = setting(
        0.0, "coefficient of restitution of all contacts; 0 gives no bounce", ge=0, le=1
    )
    self_collision: bool = setting(
        False,
        "whether the robot's links collide with each other; for an MJCF file the default is true",
    )
    integrator: Literal["rk4", "semi_implicit"] = setting(
        "rk4", "integration method for steps without contact or impact: rk4 or semi_implicit"
    )


class UrdfFile(NamedTuple):
    """What a file describes, and the arguments with which it was read."""

    arguments: tuple[Any, ...]
    description: Description


def read_file(values: UrdfParameters, known: UrdfFile | None) -> UrdfFile:
    """Read the file that the parameters name, unless it is the `known` one."""
    arguments = values.path or "", dict(values.xacro_args), dict(values.packages)
    if known and repr(known.arguments) == repr(arguments):  # To xacro, 1 is not True.
        return known
    with within("path"):
        return UrdfFile(arguments, read_robot(*arguments))


def entities_of(values: UrdfParameters, file: UrdfFile) -> tuple[Description, tuple[Entity, ...]]:
    """Return a copy of a file's robot and objects, with their links as the parameters say."""
    description = file.description.copy()
    if values.keyframe is not None:
        with within("keyframe"):
            description.pose_at(values.keyframe)
    with within("loops"):
        add_loops(description, values.loops)
    with within("couplings"):
        add_couplings(description, values.couplings)
    with within("link_length"):
        set_lengths(description, values.link_length)
    with within("link_mass"):
        set_masses(description, values.link_mass)
    with within("payload"):
        add_payloads(description, values.payload)
    with within("link_friction"):
        set_surfaces(description, values.link_friction)
    robot, objects = separate_objects(description)
    with within("mount"):
        return mounted(robot, values.mount, values.floating) if values.mount else robot, objects


def tree_of(values: UrdfParameters, description: Description) -> Tree:
    """Return the robot's tree, with its joints as the parameters say."""
    tree = Tree(description, values.floating, values.gravity)
    if not 0 < tree.nv <= MAX_JOINTS:
        problem = f"it has {tree.nv} coordinates, above a scenario's limit of {MAX_JOINTS}"
        fix = "nothing in it can move. Set 'floating: true', or give it a joint that is not fixed"
        raise InputError(f"{description.path}: {problem if tree.nv else fix}.", "path")
    names = dict.fromkeys((*(joint.name for joint in tree.joints.values()), *tree.joints))
    for key, column in JOINT_COLUMNS.items():
        with within(key):
            if isinstance(given := getattr(values, key), dict):
                given = matched(given, names, "joint")
            tree.of_joints[:, column] = tree.sizes(given, tree.of_joints[:, column])
            if column in (at.EFFORT, at.SPEED) and not tree.of_joints[:, column].all():
                raise InputError("a limit of zero leaves no motor. Name its joint under 'passive'.")
    with within("spring_position"):
        rest = tree.of_joints[:, at.REST]
        rest[:], stiffness = (
            tree.by_joint(values.spring_position, rest),
            tree.of_joints[:, at.STIFFNESS],
        )
        if rest[tree.balls].any() or np.ptp(stiffness[tree.balls], axis=1).any():
            raise InputError("a ball joint's spring has one stiffness, and is relaxed at zero.")
    passive = [values.passive] if isinstance(values.passive, str) else values.passive
    for name in passive:
        if name not in names:
            raise InputError(f"unknown joint '{name}'. {choices(name, tree.joints)}", "passive")
    driven = np.array([{n, j.name}.isdisjoint(passive) for n, j in tree.joints.items()], dtype=bool)
    driven &= np.array([joint.motor is not None for joint in tree.joints.values()], dtype=bool)
    tree.of_joints[:, at.MOTOR] = np.where(driven, np.cumsum(driven) - 1, -1)
    with within("path"):
        require_regular(tree)
    with within("loops" if values.loops else "path"):
        assembling.settle(tree)
    return tree


class _Loads(NamedTuple):
    """What each joint drives beyond its own links' inertia."""

    rolled: Array  # [kg·m²]: the whole robot's inertia, if the joint turns a wheel
    balanced: Array  # [kg·m²]: that of the robot above it, if it may be part of a leg
    stiffness: Array  # [N·m/rad] that it needs against weight and dry friction


def _loads(tree: Tree) -> _Loads:
    """On a floating base, any joint that turns no wheel may have to carry the whole robot."""
    dofs, mass = tree.of_joints, tree.axes[1:, at.MASS].sum()
    lengths, radii = np.where(tree.slides, tree.size, 1.0), np.zeros(tree.nv)
    if not tree.bodies:
        static = static_loads(tree) + dofs[:, at.FRICTION]
        return _Loads(radii, radii, static / (_SAG_ERROR * lengths))
    wheels = solids.wheels(tree)
    axles = tree.axes[wheels[:, at.CARRIER].astype(int)]
    levers = wheels[:, solids.RADIUS] * np.abs(axles[:, at.RATIO])
    np.maximum.at(radii, axles[:, at.DOF].astype(int), levers)
    radii = radii[tree.first_joint :]
    above = mass * (tree.size / lengths) ** 2 * (radii == 0)
    standing = np.minimum(
        above * _STANCE_ACCELERATION / tree.size, dofs[:, at.EFFORT] / (_SATURATION_ERROR * lengths)
    )
    stiffness = np.maximum(standing, dofs[:, at.FRICTION] / (_SAG_ERROR * lengths))
    return _Loads(mass * radii**2, 0.5 * above, stiffness)


def gains(values: UrdfParameters, tree: Tree, inertias: tuple[Array, Array], dt: float) -> Array:
    """Return kp, kd and ki by joint, for a PID that runs every dt [s].

    The feedback is implicit, so the step bounds no gain, and the defaults follow the load: the
    joint's inertias, its damping and friction, and the weight that it bears or the robot that it
    rolls. If only kp is given, kd keeps the damping ratio. An MJCF servo has the file's gains.
    """
    (least, most), loads, passive = inertias, _loads(tree), tree.of_joints[:, at.DAMPING]
    rate = 1.0 / (max(_TIME_CONSTANT, 10.0 * dt) + 4.0 * values.motor_lag)

    def kp_for(kd: Array) -> Array:
        """Return what this kd damps well, or more if the load needs it and kd allows."""
        damping = kd + passive
        damped = damping * np.minimum(0.5 * damping / (most + loads.rolled), rate)
        return np.asarray(np.maximum(damped, np.minimum(loads.stiffness, 5.0 * rate * damping)))

    for_inertia = np.maximum(_SPEED_BANDWIDTH * least, rate * (0.6 * most + 4.0 * loads.rolled))
    for_stiffness = np.maximum(loads.stiffness / rate, np.sqrt(2.0 * loads.stiffness * most))
    for_damping = passive * np.where(loads.rolled > 0, 10.0, 1.0)  # A wheel must hold its speed.
    usual_kd = np.max((for_inertia, for_stiffness, for_damping), axis=0)
    with within("kp"):
        share = tree.sizes(values.kp, kp_for(usual_kd)) / kp_for(usual_kd)
    with within("kd"):
        kd = tree.sizes(values.kd, usual_kd * np.where(share > 0, np.sqrt(share), 1.0))
    kp, damping = tree.sizes(values.kp, kp_for(kd)), kd + passive
    heaviest = np.maximum(most + loads.rolled, loads.balanced)
    rates = np.minimum(0.15 * damping / heaviest, 0.2 * kp / np.maximum(damping, 1e-12))
    usual = servo_gains(tree, np.array((kp, kd, kp * rates)))
    with within("ki"):
        given = values.kp, values.kd, values.ki
        return np.array([tree.sizes(*pair) for pair in zip(given, usual, strict=True)])
