"""Build the signal of a live input from the keyword arguments of `Simulation.send`.

Each signal class has a function here, whose keyword parameters are its fields. Stamps are zero,
which means that a trajectory starts when it arrives.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry.rotations import about_z, from_angles
from robot_dynamics.core.geometry.space import ROTATION, StateSpace
from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.settings import plain
from robot_dynamics.core.signals import (
    EMPTY,
    Array,
    JointState,
    JointTrajectory,
    Pose,
    Signal,
    StampedTwist,
    Text,
    Trajectory,
    Twist,
    Wrench,
    is_rotation,
    nanoseconds,
)
from robot_dynamics.models.model import Model
from robot_dynamics.recording.live_inputs import SHIFT
from robot_dynamics.references.reference import MAX_VALUE
from robot_dynamics.references.setpoint import FRAME
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.simulation.stepping.arguments import numbers, refusal
from robot_dynamics.simulation.stepping.checkpoint import undone

_ZERO = (0.0, 0.0, 0.0)


def message(channel: Channel, robot: Robot, fields: Mapping[str, Any]) -> Signal:
    """Return the signal for a live channel, or raise an InputError that lists its fields."""
    kind = channel.signal
    if channel.name.rpartition("/")[2] == SHIFT:
        return _shift(robot.plant.physics.space, fields)
    if kind not in _BUILDERS:
        return _any_signal(kind, fields)
    _check_names(fields, _fields_of(_BUILDERS[kind]))
    return _BUILDERS[kind](robot.model, **fields)


def require_accepted(robot: Robot, channel: str, signal: Signal, now: int) -> None:
    """Try a live input on the robot's reference, and raise an InputError if that drops it."""
    reference, health = robot.plant.supervisor.context.reference, Health()
    if any(own.name == channel for own in reference.inputs):
        # An exception from a user's reference is left for the run, which reports it as a failure.
        with undone(reference), contextlib.suppress(Exception):
            reference.receive(channel, signal, now, health)
    for what, notice in zip(health.counts, health.notices, strict=False):
        if what.startswith(("dropped", "refused")):
            raise InputError(f"the robot {notice}.")


@functools.cache
def _fields_of(builder: Callable[..., Signal]) -> dict[str, bool]:
    _, *parameters = inspect.signature(builder).parameters.values()
    return {each.name: each.default is each.empty for each in parameters}


def _check_names(given: Mapping[str, Any], fields: Mapping[str, bool]) -> None:
    """`fields` says of each whether it is required."""
    for name in given:
        if name not in fields:
            raise InputError(f"unknown field. {choices(name, fields)}", name)
    for name, is_required in fields.items():
        if is_required and name not in given:
            raise InputError(f"this is missing. The fields are: {', '.join(fields)}.", name)


def _pose(_: Model, position: Any, yaw: Any = None, orientation: Any = None) -> Signal:
    if yaw is not None and orientation is not None:
        raise InputError("'yaw' sets the orientation too. Keep one of the two.", "orientation")
    angle = numbers(0.0 if yaw is None else yaw, "yaw", "one angle [rad]")
    if angle.size != 1:
        raise refusal(yaw, "yaw", "one angle [rad]")
    q: Any = about_z(angle.item())
    if orientation is not None:
        wanted = "a quaternion [x, y, z, w], or [roll, pitch, yaw] [rad]"
        q = numbers(orientation, "orientation", wanted)
        if q.shape == (3,):
            q = np.array(from_angles(*q))
        if q.shape != (4,) or not is_rotation(q):
            raise refusal(orientation, "orientation", wanted)
        q /= np.linalg.norm(q)
    place = _vector(position, "position", "[x, y, z] or [x, y] [m]", {2: [0, 1]})
    return Pose(0, np.append(place, q))


def _twist(_: Model, linear: Any = _ZERO, angular: Any = _ZERO) -> Twist:
    wanted = "[forward, left, up], [forward, left] or the forward speed [m/s]"
    v_B = _vector(linear, "linear", wanted, {1: [0], 2: [0, 1]})
    w_B = _vector(angular, "angular", "[x, y, z] or the yaw rate [rad/s]", {1: [2]})
    return Twist(0, np.append(v_B, w_B))


def _stamped_twist(model: Model, linear: Any = _ZERO, angular: Any = _ZERO) -> Signal:
    return StampedTwist(0, _twist(model, linear, angular).twist)


def _wrench(_: Model, force: Any = _ZERO, torque: Any = _ZERO) -> Signal:
    force_W = _vector(force, "force", "[x, y, z] in the world frame [N]", {})
    return Wrench(0, force_W, _vector(torque, "torque", "[x, y, z] in the body frame [N·m]", {}))


def _text(_: Model, text: Any) -> Signal:
    if not isinstance(text, str):
        raise refusal(text, "text", "a string")
    return Text(0, text)


def _trajectory(
    _: Model,
    positions: Any,
    times: Any = None,
    yaws: Any = None,
    velocities: Any = None,
    accelerations: Any = None,
) -> Signal:
    points = _rows(positions, "positions", "a row [x, y, z] [m] for each point", 3)
    count = len(points)
    angles = np.zeros(count) if yaws is None else _each(yaws, "yaws", "an angle [rad]", count)
    poses = np.column_stack((points, [about_z(angle) for angle in angles]))[:, None]
    if velocities is None and accelerations is not None:
        raise InputError("these need 'velocities' too.", "accelerations")
    derivatives = [
        rows if rows is EMPTY else np.hstack((rows, np.zeros_like(rows)))[:, None]
        for rows in _derivatives(velocities, accelerations, points)
    ]
    return Trajectory(0, FRAME, _times(times, count), poses, *derivatives)


def _joint_trajectory(
    model: Model,
    positions: Any,
    times: Any = None,
    joint_names: Any = None,
    velocities: Any = None,
    accelerations: Any = None,
) -> Signal:
    names = model.joint_names if joint_names is None else joint_names
    if isinstance(names, str) or not isinstance(names, Sequence | np.ndarray):
        raise refusal(names, "joint_names", "a list of the names of joints")
    for index, name in enumerate(names := tuple(map(str, names))):
        if name not in model.joint_names:
            problem = f"there is no joint '{name}'. {choices(name, model.joint_names)}"
            raise InputError(problem, "joint_names")
        if name in names[:index]:
            raise InputError(f"'{name}' is named twice.", "joint_names")
    wanted = f"a row [{', '.join(names)}] for each point"
    points = _rows(positions, "positions", wanted, len(names))
    if times is None and len(points) > 1:
        raise InputError("this is missing. Give a time [s] from now for each point.", "times")
    derivatives = _derivatives(velocities, accelerations, points)
    return JointTrajectory(0, names, _times(times, len(points)), points, *derivatives)


def _shift(space: StateSpace, fields: Mapping[str, Any]) -> Signal:
    """Its fields are the state's blocks, as in an event's `shift`."""
    blocks = {name: block for name, block in space.blocks.items() if block.kind != ROTATION}
    _check_names(fields, dict.fromkeys(blocks, False))
    if not fields:
        raise InputError(f"nothing is given. The fields are: {', '.join(blocks)}.")
    change = space.per_axis(plain(dict(fields)), lowest=-MAX_VALUE)
    names = tuple(name for block in fields for name in blocks[block].names)
    return JointState(0, names, np.concatenate([change[space.tangent_slices[b]] for b in fields]))


def _any_signal(kind: type[Signal], fields: Mapping[str, Any]) -> Signal:
    """For the channel of a user's own part, whose fields are those of the signal's class."""
    _, *own = dataclasses.fields(kind)
    optional = (f.default is not f.default_factory for f in own)  # Both may be MISSING.
    _check_names(fields, {f.name: not has for f, has in zip(own, optional, strict=True)})
    values = dict(fields)
    for field in (field for field in own if field.name in fields):
        if field.type in ("Array", Array):
            wanted, given = "an array of numbers", fields[field.name]
            values[field.name] = np.atleast_1d(numbers(given, field.name, wanted, sys.maxsize))
        elif isinstance(fields[field.name], list):
            values[field.name] = tuple(fields[field.name])
    return kind(0, **values)


def _vector(given: Any, key: str, wanted: str, shorter: Mapping[int, list[int]]) -> Array:
    """Return three numbers. `shorter` says, by their count, which axes fewer numbers stand for."""
    values, vector = np.atleast_1d(numbers(given, key, wanted)), np.zeros(3)
    if values.ndim != 1 or len(values) not in (3, *shorter):
        raise refusal(given, key, wanted)
    vector[shorter.get(len(values), slice(3))] = values
    return vector


def _rows(given: Any, key: str, wanted: str, width: int) -> Array:
    rows = np.atleast_2d(numbers(given, key, wanted))
    if rows.shape[1:] != (width,) or not len(rows):
        raise refusal(given, key, wanted)
    return rows


def _each(given: Any, key: str, what: str, count: int) -> Array:
    wanted = f"{what} for each of the {count} positions"
    values = np.atleast_1d(numbers(given, key, wanted))
    if values.shape != (count,):
        raise refusal(given, key, wanted)
    return values


def _times(given: Any, count: int) -> tuple[int, ...]:
    if given is None:
        return (0,) * count
    times = _each(given, "times", "a time [s] from now", count)
    if times[0] < 0 or (np.diff(times) <= 0).any():
        raise refusal(given, "times", "times [s] from now, which rise from point to point")
    return tuple(map(nanoseconds, times.tolist()))


def _derivatives(velocities: Any, accelerations: Any, points: Array) -> list[Array]:
    found, wanted = [], f"an array of the shape of 'positions', {points.shape}"
    for key, given in (("velocities", velocities), ("accelerations", accelerations)):
        found.append(EMPTY if given is None else _rows(given, key, wanted, points.shape[1]))
        if given is not None and len(found[-1]) != len(points):
            raise refusal(given, key, wanted)
    return found


_BUILDERS: dict[type[Signal], Callable[..., Signal]] = {
    Pose: _pose,
    Twist: _twist,
    StampedTwist: _stamped_twist,
    Wrench: _wrench,
    Text: _text,
    Trajectory: _trajectory,
    JointTrajectory: _joint_trajectory,
}
