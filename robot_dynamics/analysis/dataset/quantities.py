"""The quantities that a recording measured, and how each is predicted from a model's trajectory.

Odometry, IMUs and joint states are read even if the scenario declares no such sensor. Any other
sensor is predicted by its own `measure`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, rotate, unrotate
from robot_dynamics.core.geometry.space import ROTATION, Block, StateSpace
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, Channel
from robot_dynamics.core.signals import EMPTY, Array, Imu, JointState, Odometry
from robot_dynamics.models.frames import ORIENTATION, SPIN, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.recording.readers.series import STATE, Recording, Series
from robot_dynamics.sensors.odometry import OdometrySensor, moving_rows
from robot_dynamics.sensors.sensor import Sensor
from robot_dynamics.sensors.states import States

_STANDARD_GRAVITY = 9.81  # [m/s²]
_GYRO_BIAS, _ACCELEROMETER_BIAS = 0.1, 1.0  # [rad/s] and [m/s²], of a poor IMU
_NOISE_SAMPLES = 200_000
_MIN_RELATIVE_NOISE = 1e-5  # of a quantity's range


@dataclass
class Trajectory:
    """A model's motion through some windows. Each array starts with the axes (window, time)."""

    model: Model
    times: Array  # [s]
    states: Array
    inputs: Array
    impulses: Array = field(default_factory=lambda: EMPTY)  # The integral of each motor's effort.
    _odometries: dict[str, Array] = field(default_factory=dict)

    def evaluate(self, h: Callable[[States], Array], at: Any = ...) -> Array:
        """Return a measurement function's values at the times that `at` indexes."""
        xs, us = self.states[at], self.inputs[at]
        model, count = self.model, xs.shape[0] * xs.shape[1]
        values = h(States(model, xs.reshape(count, model.nx), us.reshape(count, model.nu), model.p))
        return values.reshape(*xs.shape[:2], -1)

    def odometry(self, link: str) -> Array:
        """Return a link's odometry at all times. The link "" is the base."""
        if link not in self._odometries:
            frame = self.model.frame(link)
            self._odometries[link] = self.evaluate(lambda s: frame.odometries(s.x, s.u, s.p))
        return self._odometries[link]


@dataclass
class Quantity:
    """One measured field of one topic. `predict` takes a trajectory and its samples' index."""

    name: str
    block: Block
    time: Array  # (n,) [s]
    values: Array  # (n, block.size), with NaN for what is missing
    predict: Callable[[Trajectory, Any], Array]
    is_state: bool = False  # Whether `block` is a block of the model's state.
    link: str | None = None  # The link whose odometry it follows from.
    bias_std: float = 0.0
    averaged: bool = False  # Whether it is a mean since the previous sample.
    predictable: Any = True  # By tangent axis, whether the model predicts it.

    @cached_property
    def axes(self) -> Any:
        """The indexes of the tangent axes that are compared."""
        found = np.isfinite(self.values).any(axis=0)
        found = np.full(3, found.all()) if self.block.kind == ROTATION else found
        return np.flatnonzero(found & self.predictable)

    @property
    def rows(self) -> Any:
        """The indexes of the samples that hold a value."""
        return np.flatnonzero(np.isfinite(self.values).any(axis=1))

    @property
    def labels(self) -> list[str]:
        return [self.block.axes[i] for i in self.axes]

    @property
    def unit(self) -> str:
        return "rad" if self.block.kind == ROTATION else self.block.unit

    @cached_property
    def period(self) -> float:
        """The median step [s] between those samples."""
        steps = np.diff(self.time[self.rows])
        return float(np.median(steps)) if len(steps) else np.inf

    @cached_property
    def excerpt(self) -> Array:
        """Evenly spaced samples, as differences from one of them."""
        values = self.values[:: len(self.values) // _NOISE_SAMPLES + 1]
        return self.minus(values, values[np.isfinite(values).sum(axis=1).argmax()])

    @cached_property
    def noise(self) -> Array:
        """The std of each axis's white noise, from third differences, which cancel the motion."""
        rows = self.rows
        runs = np.arange(0, len(rows) - 3, len(rows) // _NOISE_SAMPLES + 1)[:, None] + np.arange(4)
        values, times = self.values[rows[runs]], self.time[rows[runs]]
        weights = 1.0 / (times[:, :, None] - times[:, None] + self.period * np.eye(4)).prod(axis=2)
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        rough = np.abs(np.einsum("ni,nia->an", weights, self.minus(values, values[:, :1])))
        least = _MIN_RELATIVE_NOISE * max(np.nanmax(np.abs(self.excerpt)), _MIN_RELATIVE_NOISE)
        changes = [axis[axis > 0.0] for axis in rough]  # An encoder at rest shows no noise.
        return np.maximum([np.quantile(c, 0.8) / 1.2816 if len(c) else 0.0 for c in changes], least)

    @cached_property
    def space(self) -> StateSpace:
        return StateSpace([self.block])

    def minus(self, a: Array, b: Array) -> Array:
        """Return a ⊖ b on the compared axes, for arrays of any leading shape."""
        if not (self.block.angles or self.block.kind == ROTATION):
            return (a - b)[..., self.axes]  # type: ignore[no-any-return]
        shape = np.broadcast_shapes(a.shape, b.shape)
        rows = (np.array(np.broadcast_to(v, shape)).reshape(-1, shape[-1]) for v in (a, b))
        found = self.space.minus(*rows).reshape(*shape[:-1], self.space.tangent_size)
        return found[..., self.axes]


def quantities(model: Model, sensors: Sequence[Channel], recording: Recording) -> list[Quantity]:
    """Return all that the recording measured and the model predicts."""
    channels = {channel.name: channel for channel in sensors}
    found: list[Quantity] = []
    estimated = model.multibody and "odom" not in recording.series
    for name, series in recording.series.items():
        channel, kind = channels.get(name, Channel(name, JointState)), series.topic.signal
        if name == "joint_states":
            found += _joints(model, series)
        elif kind is Odometry and model.body:
            if name == "odom" or (estimated and name == ODOMETRY_ESTIMATE):
                found += odometry(model, series)
        elif kind is Imu and (model.body or channel.link):
            found += _imu(model, series, channel.link)
        elif kind is JointState and "position" not in series.fields:
            continue
        elif name == STATE or (channel.sensor and channel.sensor.kind == "state"):
            found += _state(model, series)
        elif channel.sensor:
            found += _sensor(channel.sensor, series)
    return [q for q in found if len(q.axes) and len(q.rows) > 3]


def odometry(model: Model, series: Series) -> Iterator[Quantity]:
    """Yield the pose and twist of the model's body."""
    moving = np.ones(12, dtype=bool) if model.free_body else np.logical_or(*moving_rows(model))
    space = OdometrySensor.space
    for name, block in space.blocks.items():
        if name in series.fields:
            yield _field(
                series, block, partial(_of_link, "", space.slices[name]), link="",
                predictable=moving[space.tangent_slices[name]],
            )  # fmt: skip


def _imu(model: Model, series: Series, link: str) -> Iterator[Quantity]:
    spatial = model.free_body or model.multibody
    moving = np.ones(12, dtype=bool) if spatial else np.logical_or(*moving_rows(model))
    falls = model.body is not None and not (model.body.dimensions or model.multibody)
    gravity = 0.0 if falls else getattr(model.parameters, "gravity", _STANDARD_GRAVITY)
    if (name := "angular_velocity") in series.fields:
        yield _field(
            series, Block(name, "rad/s"), partial(_of_link, link, slice(SPIN, None)), link=link,
            bias_std=_GYRO_BIAS, predictable=moving[9:],
        )  # fmt: skip
    if (name := "linear_acceleration") in series.fields:
        yield _field(
            series, Block(name, "m/s²"), partial(_specific_force, link, gravity), link=link,
            bias_std=_ACCELEROMETER_BIAS, averaged=True, predictable=moving[:3],
        )  # fmt: skip


def _joints(model: Model, series: Series) -> Iterator[Quantity]:
    for name, block in (("position", "joint_position"), ("velocity", model.joint_velocity_block)):
        if name in series.fields and block in model.space.blocks:
            yield _block(model, f"joint_states.{name}", block, series.time, series.fields[name])
    if model.multibody and model.nu and "effort" in series.fields:
        motors = model.inputs.blocks["effort"]
        yield _field(
            series, Block("effort", motors.unit, model.joint_names),
            lambda motion, at: _rates(motion.impulses[at], motion.times[at]), averaged=True,
            predictable=np.isin(model.joint_names, motors.axes),
        )  # fmt: skip


def _state(model: Model, series: Series) -> Iterator[Quantity]:
    """Yield each block of the state of which some coordinate was measured."""
    columns = dict(zip(series.topic.names, series.fields["position"].T, strict=True))
    topic, absent = series.topic.name.split("/", 1)[-1], np.full(len(series.time), np.nan)
    for name, block in model.space.blocks.items():
        if columns.keys() & block.names:
            values = np.column_stack([columns.get(n, absent) for n in block.names])
            yield _block(model, f"{topic}.{name}", name, series.time, values)


def _sensor(sensor: Sensor, series: Series) -> Iterator[Quantity]:
    """Yield each block of a sensor's values, which its own h(x) predicts."""
    space, kind, fields = sensor.space, sensor.signal, series.fields
    if kind is JointState:
        values = fields["position"]
    else:
        rows = (dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True))
        values = np.array([sensor.values(kind(0, **kind.layout.join(r, np.nan))) for r in rows])
    if sensor.kind == "ranges":  # They are reported as one quantity, with an axis for each beacon.
        space = StateSpace([Block("range", "m", space.names)])
    bias = np.hypot(sensor.bias_std, sensor.bias_drift * np.sqrt(series.time[-1])).max(initial=0.0)

    def predict(where: slice, motion: Trajectory, at: Any) -> Array:
        return motion.evaluate(sensor.exact, at)[..., where]

    for key, where in space.slices.items():  # The full name keeps it apart from a state's block.
        block = replace(space.blocks[key], name=f"{sensor.name}.{key}")
        yield Quantity(
            block.name, block, series.time, values[:, where], partial(predict, where), bias_std=bias
        )


def _field(series: Series, block: Block, predict: Callable[..., Array], **traits: Any) -> Quantity:
    name = f"{series.topic.name.removeprefix('measurements/')}.{block.name}"
    return Quantity(name, block, series.time, series.fields[block.name], predict, **traits)


def _block(model: Model, name: str, block: str, time: Array, values: Array) -> Quantity:
    where = model.space.slices[block]
    return Quantity(
        name, model.space.blocks[block], time, values,
        lambda motion, at: motion.states[..., where][at], is_state=True,
    )  # fmt: skip


def _of_link(link: str, where: slice, motion: Trajectory, at: Any) -> Any:
    return motion.odometry(link)[..., where][at]


def _specific_force(link: str, gravity: float, motion: Trajectory, at: Any) -> Array:
    body = np.moveaxis(motion.odometry(link)[at], -1, 0)
    v_W = np.stack(rotate(quat(body, ORIENTATION), vec(body, VELOCITY)), axis=-1)
    f_W = vec(np.moveaxis(_rates(v_W, motion.times[at]) + np.array((0, 0, gravity)), -1, 0), 0)
    poses = body, np.roll(body[:VELOCITY], 1, axis=2)
    now, before = (unrotate(quat(pose, ORIENTATION), f_W) for pose in poses)
    return 0.5 * (np.stack(now, axis=-1) + np.stack(before, axis=-1))


def _rates(values: Array, times: Array) -> Any:
    """Return the mean rate of change since each window's previous sample."""
    steps = np.diff(times, axis=1, prepend=np.nan)[..., None]
    return np.diff(values, axis=1, prepend=np.nan) / np.where(steps > 0.0, steps, np.nan)
