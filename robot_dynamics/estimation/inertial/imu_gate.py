"""Pass an IMU that drives a prediction through the outlier gate.

The prediction cannot wait for the gate's verdict, so a held sample gets a stand-in: the last
reading, with a wide variance. An impact may last for one sample, as an outlier does, but it does
not add to the body's speed. So the gate sees the rate of turn, and the speed that a force adds.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from robot_dynamics.core.signals import SECOND, Array, Imu
from robot_dynamics.estimation.outliers import Limits, OutlierGate

_GYRO_RANGE, _FIRST_FORCE = 35.0, 200.0  # [rad/s] and [m/s²] of a first sample that passes at once
# For the rate about each axis [rad/s], and the added speed [m/s].
_LIMITS = Limits(
    step=(3.0, 3.0, 3.0, 1.0),
    rate=(100.0, 100.0, 100.0, 0.0),
    max_rate=(1e4, 1e4, 1e4, 1e3),
    first=(_GYRO_RANGE, _GYRO_RANGE, _GYRO_RANGE, 1.0),
)
_SIGMAS = 3.0
IMPACT = 40.0  # [m/s²] of change between two samples. A smaller one always passes.
_MAX_KICK = 3.0  # [m/s] for which the variance of a held force allows
_MAX_DT = 0.1  # [s] for which one sample's force is taken to act
_IDENTITY = np.eye(3)


class ImuGate:
    """The outlier gate of an IMU. It adds "imu" to `rejected` for each outlier."""

    def __init__(self, rejected: list[str]) -> None:
        self._rejected, self._gate = rejected, OutlierGate(4, _LIMITS, _SIGMAS)
        self._values, self._dt = np.zeros(4), _MAX_DT
        self.twist: Array = np.zeros(6)  # Its owner's latest estimate, in the body frame.
        self.confirmed: Imu | None = None  # A held sample that has proved true, for the owner.
        self._last: Imu | None = None  # The newest accepted sample.

    def screen(self, imu: Imu) -> Imu:
        """Return the sample, or its stand-in."""
        last = self._last
        if last and imu.stamp <= last.stamp:
            return imu if self.fits_between(last, imu, last) else replace(last, stamp=imu.stamp)
        if accepted := self._check(imu, last):
            self._last = imu
            self.confirmed = accepted[-2] if len(accepted) > 1 else self.confirmed
            return imu

        jumped = self._gate.jumped() if self._gate.held is imu else np.ones(4, dtype=bool)
        if jumped[:3].any():
            rate = last.angular_velocity if last else np.zeros(3)
            std = 0.5 * min(math.dist(imu.angular_velocity, rate), _GYRO_RANGE)
            imu = replace(
                imu, angular_velocity=rate, angular_velocity_covariance=std**2 * _IDENTITY
            )
        if jumped[3]:
            force, std = np.zeros(3), IMPACT
            if last:
                force = last.linear_acceleration
                std = min(math.dist(imu.linear_acceleration, force), _MAX_KICK / self._dt)
            covariance = std**2 * _IDENTITY
            imu = replace(imu, linear_acceleration=force, linear_acceleration_covariance=covariance)
        return imu

    def fits_between(self, before: Imu, late: Imu, after: Imu) -> bool:
        """Tell whether a late sample is accepted, given those on either side of it."""
        force = late.linear_acceleration
        nearer = min((before, after), key=lambda imu: math.dist(imu.linear_acceleration, force))
        return bool(self._check(late, nearer))

    def previous(self, rate: Array) -> Imu | None:
        """Return the sample before one with this rate: the held one, if that is the nearer."""
        samples = [imu for imu in (self._last, self._gate.held) if imu]
        return min(samples, key=lambda imu: math.dist(imu.angular_velocity, rate), default=None)

    def _check(self, imu: Imu, last: Imu | None) -> list[Imu]:
        self._values[:3] = imu.angular_velocity
        self._values[3] = self._added_speed(imu, last)
        accepted, rejected = self._gate.check(imu, self._values)
        self._gate.last[3] = 0.0
        if rejected:
            self._rejected += ["imu"] * rejected
        return accepted

    def _added_speed(self, imu: Imu, last: Imu | None) -> float:
        """Return the speed [m/s] that a change of force adds. The end of an impact adds none."""
        force = imu.linear_acceleration.tolist()
        if last is None:
            return math.hypot(*force) / _FIRST_FORCE
        before = last.linear_acceleration.tolist()
        if math.dist(force, before) < IMPACT or math.hypot(*force) < math.hypot(*before):
            return 0.0
        since = self._gate.held or last
        self._dt = min(max(abs(imu.stamp - since.stamp), 1) / SECOND, _MAX_DT)
        v_B, change = self.twist[:3], self._dt * np.subtract(force, before)
        return max(0.0, math.hypot(*(v_B + change)) - math.hypot(*v_B))
