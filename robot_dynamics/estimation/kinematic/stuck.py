"""Detect a gyro that has died but goes on sending one value."""

from __future__ import annotations

import cmath
import math
from collections import deque
from dataclasses import replace

import numpy as np

from robot_dynamics.core.geometry.rotations import heading, quat
from robot_dynamics.core.signals import SECOND, UNKNOWN_VARIANCE, Array, Imu
from robot_dynamics.estimation.kinematic.model import ODOM_RATE, TURN_ERROR, YAW_BIAS
from robot_dynamics.estimation.kinematic.readings import Reading

_SUSPECT_REPEATS, _STUCK_REPEATS, _STUCK_TIME = 3, 10, 3 * SECOND // 10
_NOISY_SHARE = 1 / 3  # of steps that reverse the one before. White noise has two in three.
_DEADBAND = 0.05  # [rad/s] that a driver may round to zero
_SKID_RANGE = 0.5, 3.0  # The wheels' turn rate, as a multiple of the true one.
_CONTRADICTION, _CONTRADICTION_IF_EXACT = 0.02, 0.5  # [rad]
_UNKNOWN = UNKNOWN_VARIANCE * np.eye(3)


class StuckGyro:
    """A gyro is stuck once it has repeated its reading exactly while the wheels contradict it.

    One that has shown no noise may be simulated or coarse, and right. The wheels must then
    contradict it by far more than any skid.
    """

    def __init__(self) -> None:
        self._recent = deque([math.nan], maxlen=30)  # Its readings about z, before the repeats.
        self._stamp = 0  # of the last odometry
        self._clear(0)

    def _clear(self, stamp: int) -> None:
        self.stuck, self._since, self._repeats = False, stamp, 0
        # [rad] of the wheels' turn that no skid explains; and the turn and way [m] that are missed.
        self._contradiction, self._turn, self._way = 0.0, 0.0, 0j

    def checked(self, imu: Imu) -> Imu:
        """Take a sample, and return it without the gyro if that is stuck."""
        rate = imu.angular_velocity.item(2)
        if rate != self._recent[-1] or imu.angular_velocity_covariance[2, 2] >= UNKNOWN_VARIANCE:
            self._recent.extend([self._recent[-1]] * min(self._repeats, _STUCK_REPEATS) + [rate])
            self._clear(imu.stamp)
            return imu
        self._repeats += 1
        return replace(imu, angular_velocity_covariance=_UNKNOWN) if self.stuck else imu

    def check_odometry(self, odometry: Reading, x: Array) -> None:
        """Compare the wheels with the gyro, and mark the reading. The filter's state is x."""
        dt, self._stamp = min((odometry.stamp - self._stamp) / SECOND, 1.0), odometry.stamp
        if self.stuck or not (self._repeats and dt > 0 and odometry.mask[ODOM_RATE + 2]):
            return
        steps = np.diff(np.array(self._recent))
        noisy = np.sum(steps[1:] * steps[:-1] < 0) > _NOISY_SHARE * max(len(steps), _STUCK_REPEATS)
        gyro = self._recent[-1] - x[1 + YAW_BIAS]
        wheels = (1.0 - x[1 + TURN_ERROR]) * odometry.values[1 + ODOM_RATE + 2]
        low, high = (gyro, gyro) if noisy else sorted(share * gyro for share in _SKID_RANGE)
        excess = wheels - min(max(wheels, low), high) if noisy or abs(wheels) > _DEADBAND else 0.0
        total = self._contradiction + excess * dt
        self._contradiction = math.copysign(max(0.0, abs(total) - _DEADBAND * dt), total)
        self._turn += (wheels - gyro) * dt
        way = complex(*odometry.values[7:9]) * cmath.rect(dt, heading(quat(x, 3)))
        self._way += way * (cmath.rect(1.0, self._turn) - 1.0)

        odometry.gyro_suspect = self._contradiction != 0 and self._repeats >= _SUSPECT_REPEATS
        lasting = self._repeats >= _STUCK_REPEATS and odometry.stamp - self._since > _STUCK_TIME
        if lasting and abs(total) > (_CONTRADICTION if noisy else _CONTRADICTION_IF_EXACT):
            self.stuck = odometry.gyro_suspect = True
            odometry.missed = self._turn, self._way
