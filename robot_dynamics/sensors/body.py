"""Odometry and an IMU on any model that has a body, such as a car.

Twelve rows describe a body: position, rotation, and linear and angular velocity in its own frame.
"""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.rotations import (
    exp,
    heading,
    inverse,
    log,
    multiply,
    normalize,
    put_quat,
    quat,
    rotate,
    unrotate,
)
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.signals import Imu, Mask, Odometry
from robot_dynamics.models.frames import Frame
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.imu import ImuSensor, usable_imu
from robot_dynamics.sensors.measurement import Measurement, neighbours, slopes
from robot_dynamics.sensors.odometry import OdometrySensor, usable_odometry
from robot_dynamics.sensors.sensor import MIN_VARIANCE, Truth

_SPIN_ROWS = 9  # where the angular velocity begins
_EARTH = 9.81  # [m/s²]


@kernel
def _differences(a: Array, bs: Array, out: Array) -> None:
    """Set each row of out to a ⊖ b, for odometries of 13 values."""
    q_WA = normalize(quat(a, 3))
    for k in range(len(bs)):
        for i in range(3):
            out[k, i] = a[i] - bs[k, i]
        put(out[k], 3, log(multiply(q_WA, inverse(quat(bs[k], 3)))))
        for i in range(6):
            out[k, 6 + i] = a[7 + i] - bs[k, 7 + i]


def differences(a: Array, bs: Array) -> Array:
    """Return the twelve rows of a ⊖ b for each row b of `Frame.odometries`, shape (n, 12)."""
    out = np.empty((len(bs), 12))
    _differences(a, bs, out)
    return out


def body_of(model: Model) -> Frame:
    """Return the body of a model that is known to have one."""
    assert model.body
    return model.body


def jacobian(model: Model, space: StateSpace, x: Array, u: Array) -> tuple[Array, Array]:
    """Return the odometry (13,) of x, and its Jacobian (12, n) in the space that x is of."""
    values = body_of(model).odometries(neighbours(space, x), u, model.p)
    return values[0], -slopes(differences(values[0], values))


def moving_rows(model: Model) -> tuple[Mask, Mask]:
    """Tell which rows change with the state, and which with the input."""
    random, body = np.random.default_rng(0), body_of(model)
    xs = model.space.plus(model.space.origin(), random.uniform(1, 2, (2, model.space.tangent_size)))
    us = random.uniform(0.1, 0.3, (2, model.nu))
    first, second = (body.odometries(xs, u, model.p) for u in us)
    by_state, by_input = np.abs(differences(first[0], np.array((first[1], second[0])))) > 1e-9
    return by_state, by_input


class BodyOdometrySensor(OdometrySensor):
    """What the model cannot change, such as a car's height, has no noise."""

    def reset(self) -> None:
        super().reset()
        self._std = self._std * np.logical_or(*moving_rows(self.model))
        variances = np.maximum(self._std**2, MIN_VARIANCE)
        self._covariances = np.diag(variances[:6]), np.diag(variances[6:])

    def sample(self, stamp: int, index: int, truth: Truth) -> Odometry:
        values = body_of(self.model).odometries(truth.x[None], truth.u, truth.p)[0]
        error = self._std * self._noise.row(index)
        values[:3] += error[:3]
        put_quat(values, 3, multiply(exp(vec(error, 3)), quat(values, 3)))
        values[7:] += error[6:]
        return Odometry(stamp, values[:7], values[7:], *self._covariances)


class BodyOdometryMeasurement(Measurement):
    """A twist that is simply the input, as a unicycle's is, says nothing about the state."""

    def __init__(self, model: Model, space: StateSpace) -> None:
        super().__init__(space)
        self._model = model
        by_state, by_input = moving_rows(model)
        self._rows = np.flatnonzero(by_state & ~by_input)
        self._square = np.ix_(self._rows, self._rows)

    def usable(self, signal: Odometry) -> bool:
        return usable_odometry(signal)

    def covariance(self, signal: Odometry) -> Array:
        R = np.zeros((12, 12))
        R[:6, :6], R[6:, 6:] = signal.pose_covariance, signal.twist_covariance
        R = R[self._square]
        R = 0.5 * (R + R.T)
        np.fill_diagonal(R, np.maximum(R.diagonal(), MIN_VARIANCE))
        return R

    def residuals(self, signal: Odometry, xs: Array, u: Array) -> Array:
        expected = body_of(self._model).odometries(xs, u, self._model.p)
        found = differences(np.concatenate((signal.pose, signal.twist)), expected)
        return np.ascontiguousarray(found[:, self._rows])

    def guess(self, signal: Odometry, x: Array) -> None:
        blocks, q_WB = self.space.split(x), normalize(quat(signal.pose, 3))
        if dimensions := body_of(self._model).dimensions:
            blocks["position"][:] = signal.pose[:dimensions]
        if "heading" in blocks:
            blocks["heading"][:] = heading(q_WB)
        elif body_of(self._model).turns:
            blocks["orientation"][:] = q_WB


class BodyImuSensor(ImuSensor):
    """A body with a position feels gravity; one that only turns is in free fall."""

    looks_back = False

    def reset(self) -> None:
        super().reset()
        gravity = getattr(self.model.parameters, "gravity", _EARTH)
        self._up = np.array((0.0, 0.0, gravity if body_of(self.model).dimensions else 0.0))
        self._last: Array | None = None

    def sample(self, stamp: int, index: int, truth: Truth) -> Imu:
        now = body_of(self.model).odometries(truth.x[None], truth.u, truth.p)[0]
        last, self._last = now if self._last is None else self._last, now
        v_before, v_W = (np.array(rotate(quat(row, 3), vec(row, 7))) for row in (last, now))
        f_W = vec((v_W - v_before) * self.settings.rate + self._up, 0)
        f_B = np.mean([unrotate(quat(row, 3), f_W) for row in (last, now)], axis=0)
        return self.noisy(stamp, index, np.concatenate((now[10:], f_B)))


def gyro_axes(model: Model) -> Indices:
    """Return the indexes of the axes on which a gyro says something about the state."""
    by_state, by_input = moving_rows(model)
    return np.flatnonzero((by_state & ~by_input)[_SPIN_ROWS:])


class GyroMeasurement(Measurement):
    """The filter has a block `gyro_bias`, with one coordinate for each of `gyro_axes`."""

    abrupt = True
    max_rate = 200.0  # [rad/s²]
    starts = False
    rank = 2

    def __init__(self, model: Model, space: StateSpace) -> None:
        super().__init__(space)
        self._model, self._axes = model, gyro_axes(model)

    def usable(self, signal: Imu) -> bool:
        return usable_imu(signal)

    def covariance(self, signal: Imu) -> Array:
        variances = signal.angular_velocity_covariance.diagonal()[self._axes]
        return np.diag(np.maximum(variances, MIN_VARIANCE))

    def residuals(self, signal: Imu, xs: Array, u: Array) -> Array:
        spins = body_of(self._model).odometries(xs, u, self._model.p)[:, 10 + self._axes]
        return signal.angular_velocity[self._axes] - spins - xs[:, self.space.slices["gyro_bias"]]
