"""Pass an IMU that drives a prediction through the outlier gate.

The prediction cannot wait for the gate's verdict, so a held sample gets a stand-in: the last
reading, with a wide variance. An impact may last for one sample, as an outlier does, but it does
not add to the body's speed. So the gate sees the rate of turn, and the speed that a force adds.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from robot_dynamics.core.geometry.vectors import add, norm, scale, sub, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND, Imu
from robot_dynamics.estimation.inertial.imu_sample import (
    FORCE,
    RATE,
    SIZE,
    read_sample,
    write_sample,
)
from robot_dynamics.estimation.kalman.entries import NEVER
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


class ImuGate(Record):
    """The outlier gate of an IMU. It adds "imu" to `rejected` for each outlier."""

    twist: Array  # Its owner's latest estimate, in the body frame.
    _gate: OutlierGate
    _accepted: Array  # The newest accepted sample,
    _stamp: int = NEVER  # and its stamp.
    _dt: float = _MAX_DT

    def __init__(self, rejected: list[str]) -> None:
        self._rejected, self._gate = rejected, OutlierGate(4, _LIMITS, _SIGMAS)
        self.twist, (self._accepted, self._new, self._other) = np.zeros(6), np.zeros((3, SIZE))
        self.confirmed: Imu | None = None  # A held sample that has proved true, for the owner.

    @property
    def _last(self) -> Imu | None:
        return None if self._stamp == NEVER else read_sample(self._stamp, self._accepted)

    @method
    def passes(self, stamp: int, sample: Array) -> bool:
        """Accept a sample that follows the last without a jump. Otherwise `screen` must decide."""
        if not NEVER < self._stamp < stamp:
            return False
        self._measure(stamp - self._stamp, sample, self._accepted)
        if not self._gate.passes(stamp):
            return False
        copy(sample, self._accepted)
        self._stamp, self._gate.last[3] = stamp, 0.0
        return True

    def screen(self, imu: Imu) -> Imu:
        """Return the sample, or its stand-in."""
        if self.passes(imu.stamp, write_sample(imu, self._new)):
            return imu
        last = self._last
        if last and imu.stamp <= last.stamp:
            return imu if self.fits_between(last, imu, last) else replace(last, stamp=imu.stamp)
        if accepted := self._check(imu, last):
            self._stamp, self._accepted[:] = imu.stamp, self._new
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
        gate, sample = self._gate, write_sample(imu, self._new)
        if last:
            since = gate.held or last
            self._measure(imu.stamp - since.stamp, sample, write_sample(last, self._other))
        else:
            force = math.hypot(*imu.linear_acceleration)
            gate.values[:] = *imu.angular_velocity, force / _FIRST_FORCE
        accepted, rejected = gate.check(imu, gate.values)
        gate.last[3] = 0.0
        if rejected:
            self._rejected += ["imu"] * rejected
        return accepted

    @method
    def _measure(self, step: int, sample: Array, last: Array) -> None:
        """Show the gate the rate, and the speed [m/s] that a change of force adds in a step [ns].

        The end of an impact adds none.
        """
        values, force, before = self._gate.values, vec(sample, FORCE), vec(last, FORCE)
        values[0], values[1], values[2] = vec(sample, RATE)
        values[3], change = 0.0, sub(force, before)
        if norm(change) >= IMPACT and norm(force) >= norm(before):
            self._dt, v_B = min(max(abs(step), 1) / SECOND, _MAX_DT), vec(self.twist, 0)
            values[3] = max(0.0, norm(add(v_B, scale(self._dt, change))) - norm(v_B))
