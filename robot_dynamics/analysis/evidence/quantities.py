"""What a recording measured, and how a model's motion predicts each of those values."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, rotate, unrotate
from robot_dynamics.core.geometry.space import ROTATION, Block, StateSpace
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, Channel
from robot_dynamics.core.signals import EMPTY, Array, Imu, JointState, Odometry
from robot_dynamics.models.model import Model
from robot_dynamics.recording.readers.series import STATE, Recording, Series
from robot_dynamics.sensors.odometry import moving_rows

_EARTH = 9.81  # [m/s²]
_GYRO_BIAS, _ACCELEROMETER_BIAS = 0.1, 1.0  # [rad/s] and [m/s²] that a poor IMU may be off by
_NOISE_SAMPLES = 200_000
_RESOLUTION = 1e-5  # Nothing is believed to a smaller share of its range.
_ODOMETRY = {
    "position": ("m", slice(0, 3)),
    "orientation": ("rad", slice(3, 7)),
    "velocity": ("m/s", slice(7, 10)),
    "angular_velocity": ("rad/s", slice(10, 13)),
}


@dataclass
class Motion:
    """A model's course through some windows. Each array starts with the axes (window, sample)."""

    times: Array  # [s]
    states: Array
    bodies: dict[str, Array] = field(default_factory=dict)  # Odometry by link; "" is the base.
    impulses: Array | None = None  # What each motor has given.


@dataclass
class Quantity:
    """One field of one topic. `predict` takes a motion and the index of its own samples in it."""

    name: str
    block: Block
    time: Array  # (n,) [s]
    values: Array  # (n, block.size), with NaN for what is missing
    predict: Callable[[Motion, Any], Array]
    coordinates: slice | None = None  # Where in the state it is, if it is simply a part of that.
    link: str | None = None  # The body that it needs the odometry of.
    bias: float = 0.0  # How large a constant error it may have.
    averaged: bool = False  # Whether it is a mean since the previous sample.
    predictable: Any = True  # By tangent axis, whether the model has anything to say of it.

    @cached_property
    def axes(self) -> Any:
        """The indexes of the tangent axes that are compared."""
        found = np.isfinite(self.values).any(axis=0)
        found = np.full(3, found.all()) if self.block.kind == ROTATION else found
        return np.flatnonzero(found & self.predictable)

    @property
    def labels(self) -> list[str]:
        return [self.block.axes[i] for i in self.axes]

    @property
    def unit(self) -> str:
        return "rad" if self.block.kind == ROTATION else self.block.unit

    @cached_property
    def period(self) -> float:
        """The usual step [s] between samples that hold something."""
        times = self.time[np.isfinite(self.values).any(axis=1)]
        return float(np.median(np.diff(times))) if len(times) > 1 else np.inf

    @cached_property
    def excerpt(self) -> Array:
        """Evenly spread samples, as differences from one of them."""
        values = self.values[:: len(self.values) // _NOISE_SAMPLES + 1]
        return self.minus(values, values[np.isfinite(values).sum(axis=1).argmax()])

    @cached_property
    def noise(self) -> Array:
        """Each axis's white noise, from third differences, which a smooth signal hardly reaches."""
        rows = np.flatnonzero(np.isfinite(self.values).any(axis=1))
        runs = np.arange(0, len(rows) - 3, len(rows) // _NOISE_SAMPLES + 1)[:, None] + np.arange(4)
        values, times = self.values[rows[runs]], self.time[rows[runs]]
        weights = 1.0 / (times[:, :, None] - times[:, None] + self.period * np.eye(4)).prod(axis=2)
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        rough = np.abs(np.einsum("ni,nia->an", weights, self.minus(values, values[:, :1])))
        least = _RESOLUTION * max(np.nanmax(np.abs(self.excerpt)), _RESOLUTION)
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


def quantities(model: Model, sensors: tuple[Channel, ...], recording: Recording) -> list[Quantity]:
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
        elif name.startswith("measurements/") and "position" in series.fields:
            beacons = channel.sensor.landmarks if channel.sensor else EMPTY
            found += _ranges(model, series, beacons) if len(beacons) else _state(model, series)
    return [q for q in found if len(q.axes) and np.isfinite(q.values).any(axis=1).sum() > 3]


def odometry(model: Model, series: Series) -> Iterator[Quantity]:
    """Yield the pose and twist of the model's body."""
    moving = np.ones(12, dtype=bool) if model.free_body else np.logical_or(*moving_rows(model))
    for rows, (name, (unit, where)) in zip(moving.reshape(4, 3), _ODOMETRY.items(), strict=True):
        if name in series.fields:
            block = Block(name, unit, series.topic.axes(name), ROTATION * (name == "orientation"))
            yield Quantity(
                f"{series.topic.name}.{name}", block, series.time, series.fields[name],
                partial(_of_body, "", where), link="", predictable=rows,
            )  # fmt: skip


def _joints(model: Model, series: Series) -> Iterator[Quantity]:
    for name, block in (("position", "joint_position"), ("velocity", model.joint_velocity_block)):
        if name in series.fields and block in model.space.blocks:
            yield _part(model, f"joint_states.{name}", block, series.time, series.fields[name])
    if model.multibody and model.nu and "effort" in series.fields:
        motors = model.inputs.blocks["effort"]
        yield Quantity(
            "joint_states.effort", Block("effort", motors.unit, model.joint_names), series.time,
            series.fields["effort"], _efforts, averaged=True,
            predictable=np.isin(model.joint_names, motors.axes),
        )  # fmt: skip


def _state(model: Model, series: Series) -> Iterator[Quantity]:
    names, values = series.topic.names, series.fields["position"]
    topic = "state" if series.topic.name == STATE else series.topic.name.split("/", 1)[1]
    for name, block in model.space.blocks.items():
        if names == model.space.names:
            part = values[:, model.space.slices[name]]
        elif set(names) & set(block.names):
            absent = np.full(len(values), np.nan)
            columns = [values[:, names.index(n)] if n in names else absent for n in block.names]
            part = np.column_stack(columns)
        else:
            continue
        yield _part(model, f"{topic}.{name}", name, series.time, part)


def _part(model: Model, name: str, block: str, time: Array, values: Array) -> Quantity:
    where = model.space.slices[block]
    return Quantity(
        name, model.space.blocks[block], time, values,
        lambda motion, at: motion.states[..., where][at], where,
    )  # fmt: skip


def _ranges(model: Model, series: Series, beacons: Array) -> Iterator[Quantity]:
    def distances(motion: Motion, at: Any) -> Any:
        positions = motion.states[..., model.space.slices["position"]][at]
        return np.linalg.norm(positions[..., None, :] - beacons, axis=-1)

    name, block = series.topic.name.split("/", 1)[1], Block("range", "m", series.topic.names)
    yield Quantity(f"{name}.range", block, series.time, series.fields["position"], distances)


def _imu(model: Model, series: Series, link: str) -> Iterator[Quantity]:
    topic, rows = series.topic.name.removeprefix("measurements/"), np.ones(12, dtype=bool)
    if not (model.free_body or model.multibody):
        rows = np.logical_or(*moving_rows(model))
    falls = model.body is not None and not (model.body.dimensions or model.multibody)
    gravity = 0.0 if falls else getattr(model.parameters, "gravity", _EARTH)
    if (name := "angular_velocity") in series.fields:
        yield Quantity(
            f"{topic}.{name}", Block(name, "rad/s"), series.time, series.fields[name],
            partial(_of_body, link, slice(10, 13)), link=link, bias=_GYRO_BIAS,
            predictable=rows[9:],
        )  # fmt: skip
    if (name := "linear_acceleration") in series.fields:
        yield Quantity(
            f"{topic}.{name}", Block(name, "m/s²"), series.time, series.fields[name],
            partial(_specific_force, link, gravity), link=link, bias=_ACCELEROMETER_BIAS,
            averaged=True, predictable=rows[:3],
        )  # fmt: skip


def _of_body(link: str, where: slice, motion: Motion, at: Any) -> Any:
    return motion.bodies[link][..., where][at]


def _specific_force(link: str, gravity: float, motion: Motion, at: Any) -> Array:
    body = np.moveaxis(motion.bodies[link][at], -1, 0)
    v_W = np.stack(rotate(quat(body, 3), vec(body, 7)), axis=-1)
    f_W = vec(np.moveaxis(_rates(v_W, motion.times[at]) + np.array((0, 0, gravity)), -1, 0), 0)
    now, before = (unrotate(quat(b, 3), f_W) for b in (body, np.roll(body[:7], 1, axis=2)))
    return 0.5 * (np.stack(now, axis=-1) + np.stack(before, axis=-1))


def _efforts(motion: Motion, at: Any) -> Array:
    assert motion.impulses is not None
    return _rates(motion.impulses[at], motion.times[at])


def _rates(values: Array, times: Array) -> Any:
    """Return the mean rate of change since each window's previous sample."""
    steps = np.diff(times, axis=1, prepend=np.nan)[..., None]
    return np.diff(values, axis=1, prepend=np.nan) / np.where(steps > 0.0, steps, np.nan)
