"""A sample of the odometry or the IMU, as a direct measurement of the kinematic state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import about_z, inverse, log, multiply, quat
from robot_dynamics.core.geometry.vectors import put
from robot_dynamics.core.jit import Array, Indices, inline, kernel
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Imu, Odometry, finite
from robot_dynamics.estimation.kinematic.model import (
    FORCE,
    GYRO,
    GYRO_TURN,
    MEASURED,
    NORTH,
    ODOM_RATE,
    ROTATION,
    TURN_ERROR,
    VELOCITY,
    YAW,
    body_axis,
)
from robot_dynamics.sensors.imu import usable_imu
from robot_dynamics.sensors.measurement import MeasurementTerm
from robot_dynamics.sensors.odometry import usable_odometry

_STEP_SIGMAS = 4.0  # from which a reading has really changed


@dataclass(slots=True)
class Reading:
    """The values of one sample, laid out as the start of the state is."""

    stamp: int
    values: Array  # (MEASURED + 1,); those of other rows may hold anything finite
    mask: Array  # (MEASURED,), 1 for each row that it measures
    rows: Indices  # The same rows, as indexes.
    R: Array  # Their covariance.
    period: float  # [s] between this sensor's samples; zero until two have come
    from_imu: bool
    # The variances (6,) of the pose after a new start, or after the IMU has got a new mount. The
    # filter makes that start at the first reading whose setup is another object.
    setup: Any
    gyro_suspect: bool = False  # Whether the gyro may be stuck.
    missed: tuple[float, complex] | None = None  # The turn and way that a stuck gyro has missed.

    @property
    def has_pose(self) -> bool:
        """Whether it is odometry that measures x, y or the heading."""
        return not self.from_imu and bool(self.mask[0] or self.mask[1] or self.mask[YAW])


@kernel
def _linearize(z: Array, rows: Indices, from_imu: bool, x: Array, out: Array, H: Array) -> None:
    """Write the residual, and H into zeros. A rotation's rows are about the world's axes."""
    q_WB = multiply(about_z(x[1 + NORTH] * from_imu), quat(z, ROTATION))
    turn_W = log(multiply(q_WB, inverse(quat(x, ROTATION))))
    for k, row in enumerate(rows):
        if ROTATION <= row < VELOCITY:
            out[k], H[k, NORTH] = turn_W[row - ROTATION], -1.0 * (from_imu and row == YAW)
            for i in range(3):
                H[k, ROTATION + i] = body_axis(x, i)[row - ROTATION]
        else:
            at = row + (row >= VELOCITY)
            out[k], H[k, row] = z[at] - x[at], 1.0


def linearize(reading: Reading, x: Array) -> tuple[Array, Array, Array]:
    """Return a reading's residual, H and R."""
    residual, H = np.empty(len(reading.rows)), np.zeros((len(reading.rows), len(x) - 1))
    _linearize(reading.values, reading.rows, reading.from_imu, x, residual, H)
    return residual, H, reading.R


@inline
def _write_ramp(row: int, half: float, x: Array, u: Array, H_row: Array, ramp: Array) -> None:
    """Write what a unit change of a reading does to the state, if it took twice `half` [s]."""
    for i in range(len(ramp)):
        ramp[i] = H_row[i] * (i < MEASURED)
    if row >= FORCE:
        ramp[VELOCITY + row - FORCE] = half * u[row]
    elif row >= GYRO:
        ramp[ROTATION + row - GYRO], ramp[GYRO_TURN] = half * u[row], half * (row == GYRO + 2)
    elif row >= ODOM_RATE:
        gain = 1.0 - x[1 + TURN_ERROR] * (row == ODOM_RATE + 2)
        ramp[ROTATION + row - ODOM_RATE] = half * gain * (1.0 - u[row + 3])
    elif row >= VELOCITY:
        axis_W = body_axis(x, row - VELOCITY)
        put(ramp, 0, (half * axis_W[0], half * axis_W[1], half * axis_W[2]))


@kernel
def allow_changes(
    rows: Indices,
    ages: Array,
    eager: Array,
    residual: Array,
    H: Array,
    R: Array,
    x: Array,
    u: Array,
    P: Array,
    ramp: Array,
) -> None:
    """Widen P so that each reading can have changed as far as it seems to have.

    A reading that has passed the outlier gate is believed. It is taken to have changed steadily
    since its last sample, `ages` [s] ago, so with twists alone the pose is their integral by the
    trapezoid rule. An `eager` row may always change by its noise, so its estimate does not lag.
    A row with a negative age is left as it is.
    """
    n = len(P)
    for k, row in enumerate(rows):
        expected = R[k, k]
        for i in range(n):
            for j in range(n if H[k, i] else 0):
                expected += H[k, i] * P[i, j] * H[k, j]
        step = max(0.0, min(residual[k] ** 2, 1e12) - _STEP_SIGMAS**2 * expected)
        if ages[row] < 0.0 or not (step or eager[row]):
            continue
        _write_ramp(row, 0.5 * ages[row], x, u, H[k], ramp)
        for i in range(n):
            for j in range(n if ramp[i] else 0):
                # A step may have come at any time in the interval, which its integral shows.
                timing = step / 3.0 * (H[k, i] == 0.0 and H[k, j] == 0.0)
                P[i, j] += (eager[row] * R[k, k] + 10.0 * step + timing) * ramp[i] * ramp[j]


class ReadingTerm(MeasurementTerm):
    """The measurement term of either sensor. `usable` takes a message, and the rest a `Reading`."""

    reacquires = True

    def linearize(self, signal: Reading, x: Array, u: Array) -> tuple[Array, Array, Array]:
        return linearize(signal, x)


def _has_known(covariance: Array) -> bool:
    return bool(min(covariance.diagonal().tolist()) < UNKNOWN_VARIANCE)


class OdometryReadings(ReadingTerm):
    rank = 1

    def usable(self, signal: Odometry) -> bool:
        measured = _has_known(signal.twist_covariance) or _has_known(signal.pose_covariance)
        return measured and usable_odometry(signal)


class ImuReadings(ReadingTerm):
    rank = 2

    def usable(self, signal: Imu) -> bool:
        return usable_imu(signal) and finite(signal.orientation, signal.orientation_covariance)
