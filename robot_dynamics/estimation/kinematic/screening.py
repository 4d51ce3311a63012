"""Turn messages into `Reading`s: reject spikes, measure the noise, and remove the lever arm."""

from __future__ import annotations

import math
from collections import deque
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, rotate
from robot_dynamics.core.geometry.vectors import add, cross, vec
from robot_dynamics.core.signals import SECOND, UNKNOWN_VARIANCE, Array, Imu, Mask, Odometry
from robot_dynamics.estimation.kinematic.model import FORCE, GYRO, MEASURED, ROTATION, VELOCITY
from robot_dynamics.estimation.kinematic.readings import Reading
from robot_dynamics.estimation.outliers import Limits, OutlierGate

_STEP, _RATE, _FIRST = 0.3, 2.0, 5.0  # The gate's `Limits`, in m/s or rad/s.
# What counts as much as 1 rad/s for the gate: of the gyro, of the accelerometer [m/s²], and of the
# body's x and z axes as the IMU's orientation has them.
_IMU_SCALES = np.repeat((1.0, 50.0, 0.3, 0.3), 3)
_MAX_TWIST_VARIANCE = 1.0  # [m²/s² or rad²/s²]. A driver that claims more sends a placeholder.
_ORIENTATION_STD = 0.02  # [rad], if an IMU gives no variance with it
_WINDOW, _REFRESH = 128, 16  # samples from which the noise is measured, and between two measurings
_MEDIAN_TO_STD = 1.4826 / math.sqrt(6.0)  # for second differences of white noise
_MIN_INTERVAL = SECOND // 125  # over which the gyro is differentiated
_UNKNOWN = np.full(MEASURED, UNKNOWN_VARIANCE)


class Screen:
    """The outlier gate and the noise meter of one sensor, which measures at most these `rows`."""

    setup: Any = None  # What its readings carry.
    measures_noise = False

    def __init__(self, rows: Mask, scales: Array, max_rate: float, sigmas: float) -> None:
        limits = Limits(*np.outer((_STEP, _RATE, max_rate, _FIRST), scales))
        self._rows, self.gate = rows, OutlierGate(len(scales), limits, sigmas)
        self._recent: deque[Array] = deque(maxlen=_WINDOW)
        self._count, self._stamp, self._period = 0, 0, 0.0
        self._measured, self._lower_bound = np.zeros((2, MEASURED))

    def _reading(self, stamp: int, values: Array, variances: Array, from_imu: bool) -> Reading:
        if self.measures_noise:
            self._raise_to_noise(values, variances)
        mask = self._rows & (variances < UNKNOWN_VARIANCE)
        if self._count and (step := (stamp - self._stamp) / SECOND) > 0:
            period = self._period or step
            self._period = period + 0.2 * (min(step, 3.0 * period) - period)
        self._stamp, self._count = max(stamp, self._stamp), self._count + 1
        rows = mask.nonzero()[0]
        R, flags = np.zeros((len(rows), len(rows))), mask.astype(np.float64)
        R.flat[:: len(rows) + 1] = variances[rows]
        return Reading(stamp, values, flags, rows, R, self._period, from_imu, self.setup)

    def _raise_to_noise(self, values: Array, variances: Array) -> None:
        """Replace each variance that the samples' own scatter clearly exceeds.

        Second differences remove smooth motion, and their median ignores steps.
        """
        self._recent.append(values[1 + VELOCITY :])
        if (self._count + 1) % _REFRESH == 0:
            bends = np.abs(np.diff(np.array(self._recent), 2, axis=0))
            self._measured[VELOCITY:] = (_MEDIAN_TO_STD * np.median(bends, axis=0)) ** 2
            self._lower_bound = self._measured / (1.0 + 6.0 / math.sqrt(len(bends))) ** 2
        np.copyto(variances, self._measured, where=variances < self._lower_bound)


class OdometryScreen(Screen):
    """Only the twist passes the outlier gate. A pose is judged by its innovation."""

    def __init__(self, rows: Mask, max_rate: float, sigmas: float) -> None:
        super().__init__(rows, np.where(rows[VELOCITY:GYRO], 1.0, np.inf), max_rate, sigmas)

    def check(self, odometry: Odometry) -> tuple[list[Odometry], int]:
        """Return the messages that are accepted now, and how many are rejected."""
        return self.gate.check(odometry, odometry.twist)

    def reading(self, odometry: Odometry) -> Reading:
        values, variances = np.zeros(MEASURED + 1), _UNKNOWN.copy()
        values[:7], values[7:13] = odometry.pose, odometry.twist
        values[3:7] /= math.hypot(*values[3:7].tolist())
        variances[:6] = odometry.pose_covariance.diagonal()
        claimed = odometry.twist_covariance.diagonal()
        known = claimed < UNKNOWN_VARIANCE
        np.minimum(claimed, _MAX_TWIST_VARIANCE, out=variances[VELOCITY:GYRO], where=known)
        reading = self._reading(odometry.stamp, values, variances, from_imu=False)
        if reading.has_pose:
            rows = reading.rows[reading.rows < VELOCITY]
            reading.R[: len(rows), : len(rows)] = odometry.pose_covariance[rows][:, rows]
        return reading


class ImuScreen(Screen):
    """Its messages are in the base's axes."""

    def __init__(self, rows: Mask, max_rate: float, sigmas: float) -> None:
        used = np.append(rows[GYRO:], [rows[ROTATION:VELOCITY].any()] * 6)
        super().__init__(rows, np.where(used, _IMU_SCALES, np.inf), max_rate, sigmas)
        self._gated = np.zeros(12)
        self._earlier: Imu | None = None
        self._angular_acceleration = np.zeros(3)

    def check(self, imu: Imu) -> tuple[list[Imu], int]:
        """Return the messages that are accepted now, and how many are rejected."""
        values = self._gated
        values[:3], values[3:6], values[6:] = imu.angular_velocity, imu.linear_acceleration, np.nan
        if len(imu.orientation):
            q_NB = quat(imu.orientation, 0)
            values[6:] = *rotate(q_NB, (1.0, 0.0, 0.0)), *rotate(q_NB, (0.0, 0.0, 1.0))
        return self.gate.check(imu, values)

    def reading(self, imu: Imu) -> Reading:
        values, variances = np.zeros(MEASURED + 1), _UNKNOWN.copy()
        values[6], values[1 + GYRO : 1 + FORCE] = 1.0, imu.angular_velocity
        values[1 + FORCE :] = self._force_at_base(imu)
        variances[GYRO:FORCE] = imu.angular_velocity_covariance.diagonal()
        variances[FORCE:] = imu.linear_acceleration_covariance.diagonal()
        if len(imu.orientation):
            values[3:7], claimed = imu.orientation, imu.orientation_covariance.diagonal()
            variances[ROTATION:VELOCITY] = np.where(claimed > 0, claimed, _ORIENTATION_STD**2)
        return self._reading(imu.stamp, values, variances, from_imu=True)

    def _force_at_base(self, imu: Imu) -> Array:
        """Return the specific force that an accelerometer at the base's origin would read."""
        if not len(p_BS := imu.lever_arm):
            return imu.linear_acceleration
        earlier, w_B = self._earlier or imu, imu.angular_velocity
        if (interval := imu.stamp - earlier.stamp) >= _MIN_INTERVAL:
            self._angular_acceleration = (w_B - earlier.angular_velocity) * (SECOND / interval)
        self._earlier = imu if interval >= _MIN_INTERVAL else earlier
        w, p = vec(w_B, 0), vec(p_BS, 0)
        inertial = add(cross(vec(self._angular_acceleration, 0), p), cross(w, cross(w, p)))
        return imu.linear_acceleration - inertial
