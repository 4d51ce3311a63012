"""A start at rest, which shows the gyro's bias, the tilt and the velocity before any fix can.

Position fixes show a gyro's bias only through the tilt, the velocity and the position that it has
spoilt by then. A few samples at rest show it at once.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import SECOND, Imu
from robot_dynamics.estimation.kalman.gaussian_sum import Assumption
from robot_dynamics.models.free_body import ORIENTATION
from robot_dynamics.sensors.measurement import NumericalTerm

_GATE = 4.0  # σ from the mean so far, beyond which a sample shows motion
_MIN_SAMPLES, _DISCARDED = 4, 2  # The last ones are discarded, since motion may have begun in them.
_DURATION = SECOND // 2  # after which more samples add little
# Motion that the samples' noise may hide: rate [rad/s], acceleration [m/s²] and velocity [m/s].
_HIDDEN_STDS = np.repeat((5e-4, 0.02, 0.05), 3)


class Rest(NamedTuple):
    """An IMU's mean rate and specific force up to a stamp, and the variances of those means."""

    stamp: int
    mean: Array
    variances: Array


class RestDetector:
    """Averages an IMU's first samples, for as long as they differ by no more than their noise."""

    def __init__(self) -> None:
        self.finished = False
        self._stamps: list[int] = []
        self._sums = [np.zeros(6)]

    def update(self, imu: Imu, started: bool) -> Rest | None:
        """Take a sample. Return the rest once it ends, or is long and the filter has `started`."""
        stamps, sums, n = self._stamps, self._sums, len(self._stamps)
        if n and imu.stamp <= stamps[-1]:
            return None
        values = np.concatenate((imu.angular_velocity, imu.linear_acceleration))
        covariances = imu.angular_velocity_covariance, imu.linear_acceleration_covariance
        variances = np.concatenate([C.diagonal() for C in covariances])
        moved = n and np.any((values - sums[-1] / n) ** 2 > _GATE**2 * (1 + 1 / n) * variances)
        if not (moved or (started and n and imu.stamp - stamps[0] > _DURATION)):
            stamps.append(imu.stamp)
            sums.append(sums[-1] + values)
            return None
        self.finished, n = True, n - _DISCARDED
        return Rest(stamps[n - 1], sums[n] / n, variances / n) if n >= _MIN_SAMPLES else None


class RestTerm(NumericalTerm, Assumption):
    """The assumption that a body whose IMU's readings are steady neither turns nor moves."""

    def __init__(self, space: StateSpace, gravity: float) -> None:
        super().__init__(space)
        self._gravity = gravity

    def usable(self, signal: Rest) -> bool:
        return True

    def covariance(self, signal: Rest) -> Array:
        return np.diag(np.pad(signal.variances, (0, 3)) + _HIDDEN_STDS**2)

    def residuals(self, signal: Rest, xs: Array, u: Array) -> Array:
        names = "gyro_bias", "accelerometer_bias", "velocity"
        predicted = np.hstack([xs[:, self.space.slices[name]] for name in names])
        predicted[:, 3:6] += [unrotate(quat(x, ORIENTATION), (0.0, 0.0, self._gravity)) for x in xs]
        residuals: Array = np.pad(signal.mean, (0, 3)) - predicted
        return residuals
