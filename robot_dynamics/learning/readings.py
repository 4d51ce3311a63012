"""What a scenario's sensors read of every copy in a batch, once a step of an environment.

The plant's sensors give one robot's message at a time, from its states at every tick. These take
the same settings, but read all copies at once, from the states at the environment's steps alone.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, rotate, unrotate
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.models.free_body import BODY_BLOCKS
from robot_dynamics.sensors.body import moving_rows
from robot_dynamics.sensors.coordinates import CoordinateSensor, Selection
from robot_dynamics.sensors.imu import ImuSensor
from robot_dynamics.sensors.joints import JointSensor
from robot_dynamics.sensors.odometry import OdometrySensor
from robot_dynamics.sensors.ranges import RangeSensor, beacon_names, distances
from robot_dynamics.sensors.sensor import Sensor
from robot_dynamics.sensors.wheels import WheelSensor
from robot_dynamics.simulation.batch.batch import Batch
from robot_dynamics.simulation.batch.draws import draw
from robot_dynamics.world.world import split

Rows = Any  # Indexes, or the slice of all copies.
ALL = slice(None)


class Reading(ABC):
    """A sensor's latest sample. Between samples, and when one is lost, the last one holds."""

    names: Sequence[str]

    def __init__(self, sensor: Sensor, batch: Batch, steps: int) -> None:
        """`steps` is the number of the batch's in one of the environment's."""
        self.sensor, self.settings, self.batch, self._steps = sensor, sensor.settings, batch, steps
        self.model, self.dt = batch.model, steps * batch.dt
        self._period = round(1.0 / (self.settings.rate * batch.dt))
        self.configure()
        late = round(self.settings.delay / self.dt)
        self._ring, self._newest = np.zeros((late + 1, len(batch), len(self.names))), 0
        self._plain = not (late or self.settings.dropout or self._period > steps)

    @abstractmethod
    def configure(self) -> None:
        """Set `names`, and what `sample` needs."""

    @abstractmethod
    def sample(self, rows: Rows, first: bool) -> Array:
        """Return these copies' noisy values. It is their `first` sample after a reset, or not."""

    def odometries(self, rows: Rows) -> Array:
        return self.batch.copies.odometries(np.arange(len(self.batch))[rows])

    def noise(self, rows: Rows, width: int, what: str = "", uniform: bool = False) -> Array:
        copies = self.batch.copies
        return draw(copies.keys[rows], self.sensor.name + what, copies.ticks[rows], width, uniform)

    def start(self, rows: Indices) -> Array:
        """Return the values of copies that were just reset."""
        values = self.sample(rows, True)
        if not self._plain:
            self._ring[:, rows] = values
        return values

    def follow(self) -> Array:
        """Return all copies' values after a step."""
        values, ring = self.sample(ALL, False), self._ring
        if self._plain:
            return values
        fresh = self.batch.copies.ticks % self._period < self._steps
        if self.settings.dropout:
            fresh &= self.noise(ALL, 1, " dropout", uniform=True)[:, 0] >= self.settings.dropout
        last, self._newest = self._newest, (self._newest + 1) % len(ring)
        ring[self._newest] = np.where(fresh[:, None], values, ring[last])
        return ring[(self._newest + 1) % len(ring)]


class _OfStates(Reading):
    """Some of the state's coordinates, with white noise."""

    _columns: Any

    def configure(self) -> None:
        sensor, model = self.sensor, self.model
        if isinstance(sensor, CoordinateSensor):
            self._part = part = Selection(model.space, sensor.layout)
            self._std = np.sqrt(sensor.variances[list(map(part.names.index, part.tangent_names))])
        else:
            stds = {"joint_position": self.settings.position_std}
            stds = stds if "joint_position" in model.space.blocks else {}
            stds[model.joint_velocity_block] = self.settings.velocity_std
            self._part = part = Selection(model.space, list(stds))
            self._std = part.per_axis(stds)
        self.names, self._columns, self._exact = part.names, part.indices, not self._std.any()
        if (np.diff(part.indices) == 1).all():
            self._columns = slice(part.indices[0], part.indices[-1] + 1)

    def sample(self, rows: Rows, first: bool) -> Array:
        values = self.batch.x[rows][:, self._columns]
        if self._exact:
            return values
        return self._part.plus(values, self._std * self.noise(rows, len(self._std)))


class _OfOdometry(Reading):
    def configure(self) -> None:
        self._space = StateSpace(BODY_BLOCKS)
        stds = [getattr(self.settings, f"{name}_std") for name in self._space.blocks]
        self.names, self._std = self._space.names, np.repeat(stds, 3)
        if not self.model.free_body:
            self._std *= np.logical_or(*moving_rows(self.model))

    def sample(self, rows: Rows, first: bool) -> Array:
        return self._space.plus(self.odometries(rows), self._std * self.noise(rows, 12))


class _OfWheels(Reading):
    """It gives the speed and the yaw rate, and not the pose that they add up to."""

    names = ("speed", "yaw_rate")

    def configure(self) -> None:
        self._errors = np.zeros((len(self.batch), 3))

    def sample(self, rows: Rows, first: bool) -> Array:
        if first:
            self._errors[rows] = self.settings.wheel_spread * self.noise(rows, 3, " errors")
        v, w = self.odometries(rows)[:, (7, 12)].T
        e1, e2, e3 = self._errors[rows].T
        slip = self.settings.slip_std * np.column_stack((np.abs(v), np.hypot(v, w)))
        return np.column_stack(((1 + e1) * v, (1 + e2) * w + e3 * v)) + slip * self.noise(rows, 2)


class _OfRanges(Reading):
    def configure(self) -> None:
        self.names = beacon_names(self.sensor.layout)

    def sample(self, rows: Rows, first: bool) -> Array:
        exact = distances(self.sensor.layout, self.model.space, self.batch.x[rows])
        return exact + self.settings.std * self.noise(rows, len(self.names))


class _OfImu(Reading):
    """The accelerometer gives the mean over the environment's step."""

    names = tuple(f"{n}.{a}" for n in ("angular_velocity", "linear_acceleration") for a in "xyz")

    def configure(self) -> None:
        s, model = self.settings, self.model
        self._std = np.repeat((s.gyro_std, s.accelerometer_std), 3)
        self._spread = np.repeat((s.gyro_bias_std, s.accelerometer_bias_std), 3)
        self._drift = self.dt**0.5 * np.repeat((s.gyro_bias_drift, s.accelerometer_bias_drift), 3)
        self._bias, self._last = np.zeros((len(self.batch), 6)), np.zeros((len(self.batch), 7))
        weighs = model.jointed or (model.body and model.body.dimensions)
        self._up = np.array((0.0, 0.0, getattr(model.parameters, "gravity", 9.81) * bool(weighs)))

    def sample(self, rows: Rows, first: bool) -> Array:
        q_WB, v_W, w_B = self._motion(rows)
        noise, now = self.noise(rows, 12), np.column_stack((v_W, *q_WB))
        if first:
            self._bias[rows], self._last[rows] = self._spread * noise[:, 6:], now
        else:
            self._bias[rows] += self._drift * noise[:, 6:]
        last = self._last[rows]
        f_W = vec(((v_W - last[:, :3]) / self.dt + self._up).T, 0)
        f_B = 0.5 * np.add(unrotate(q_WB, f_W), unrotate(quat(last.T, 3), f_W))
        exact, self._last[rows] = np.column_stack((w_B, *f_B)), now
        return exact + self._bias[rows] + self._std * noise[:, :6]

    def _motion(self, rows: Rows) -> tuple[Any, Array, Array]:
        """Return its quaternion by component, its velocity in the world, and its own spin."""
        model: Any = self.model
        if self.sensor.link in ("", model.base) and model.body:
            odometry = self.odometries(rows)
            q_WB, twist = quat(odometry.T, 3), odometry[:, 7:]
        else:
            from scipy.spatial.transform import Rotation

            q, v = split(model.tree, self.batch.x[rows])
            q[~np.isfinite(q).all(axis=1)] = model.robot.neutral
            R_WB = model.robot.forward_kinematics(q, self.sensor.link)[:, :3, :3]
            q_WB = quat(Rotation.from_matrix(R_WB).as_quat().T, 0)
            twist = (model.robot.jacobian(q, self.sensor.link, "local") * v[:, None]).sum(axis=2)
        return q_WB, np.column_stack(rotate(q_WB, vec(twist.T, 0))), twist[:, 3:]


_KINDS: dict[Any, type[Reading]] = {
    (JointSensor, CoordinateSensor): _OfStates,
    OdometrySensor: _OfOdometry,
    WheelSensor: _OfWheels,
    RangeSensor: _OfRanges,
    ImuSensor: _OfImu,
}


def reading_of(sensor: Sensor, batch: Batch, steps: int) -> Reading:
    """Return the Reading that stands for one of the plant's sensors."""
    kind = next(kind for sensors, kind in _KINDS.items() if isinstance(sensor, sensors))
    return kind(sensor, batch, steps)
