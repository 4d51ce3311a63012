"""The gate of an IMU whose samples drive a prediction, and so have no innovation to test.

A rate of turn persists, so the next sample tells its jump from an outlier. So does a lasting force.
An impact may last for one sample, as an outlier does, but it does not add to the body's speed.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from robot_dynamics.core.signals import SECOND, Array, Imu

# A sample is held back if it changes the rate [rad/s] or adds to the speed [m/s] by more than this.
_RATE_JUMP, _SPEED_GAIN = 3.0, 1.0
_FORCE_JUMP = 40.0  # [m/s²]. A smaller change of the force always passes.
_SPIN_UP = 100.0  # [rad/s²] that are allowed on top
# The largest rate [rad/s] and specific force [m/s²] of a first sample, and their spread if held.
_FIRST_RATE, _FIRST_FORCE = 35.0, 200.0
# Beyond this rate and force, a jump must last for _LONGEST_STEP to be believed.
_WILD_RATE, _WILD_FORCE = 70.0, 2000.0
_LARGEST_KICK = 3.0  # [m/s] for which the variance of a held force allows
_LONGEST_STEP = 0.1  # [s] between two samples that can be compared
_NO_TWIST, _IDENTITY = np.zeros(6), np.eye(3)


class ImuGate:
    """It adds "imu" to `rejected` for each outlier."""

    def __init__(self, rejected: list[str]) -> None:
        self._rejected = rejected
        self.twist: Array = _NO_TWIST  # Its owner's latest estimate, in the body frame.
        self.confirmed: Imu | None = None  # A held sample that has proved true, for the owner.
        self._last: Imu | None = None  # What was last returned,
        self._held: Imu | None = None  # and the sample that this stood in for, if any.
        self._passed = 0  # The stamp of the last sample that needed no stand-in.

    def screen(self, imu: Imu) -> Imu:
        """Return the sample, or a stand-in that repeats the last reading with a wide variance."""
        last = self._last
        if last and imu.stamp <= last.stamp:
            return imu if self.fits_between(last, imu, last) else replace(last, stamp=imu.stamp)
        if last and (held := self._held):
            self._held = None
            patient = imu.stamp - self._passed > _LONGEST_STEP * SECOND
            if (patient or _readable(held)) and (verdict := self._verdict(last, held, imu)):
                last = self.confirmed = verdict
            else:
                self._rejected.append("imu")
        self._last = self._stand_in(last, imu) if last else _first(imu)
        if self._last is not imu:
            self._held = imu
        else:
            self._passed = imu.stamp
        return self._last

    def fits_between(self, before: Imu, imu: Imu, after: Imu) -> bool:
        """Tell whether a late sample agrees with either neighbour. If not, it is rejected."""
        fits = any(self._stand_in(other, imu) is imu for other in (before, after))
        if not fits:
            self._rejected.append("imu")
        return fits

    def previous(self, rate: Array) -> Imu | None:
        """Return the sample before one with this rate: the held one, if this bears it out."""
        last, held = self._last, self._held
        if last and held and _continues(last.angular_velocity, held.angular_velocity, rate):
            return held
        return last

    def _stand_in(self, last: Imu, imu: Imu) -> Imu:
        dt = min(abs(imu.stamp - last.stamp) / SECOND, _LONGEST_STEP)
        turned = math.dist(imu.angular_velocity.tolist(), last.angular_velocity.tolist())
        pushed = math.dist(imu.linear_acceleration.tolist(), last.linear_acceleration.tolist())
        noise = imu.angular_velocity_covariance.item(0)
        if turned > _RATE_JUMP + _SPIN_UP * dt + 10.0 * math.sqrt(noise):
            covariance = min(turned, _FIRST_RATE) ** 2 / 4.0 * _IDENTITY
            imu = replace(
                imu, angular_velocity=last.angular_velocity, angular_velocity_covariance=covariance
            )
        if pushed > _FORCE_JUMP and self._gain(last, imu, dt) > _SPEED_GAIN:
            covariance = min(pushed, _LARGEST_KICK / dt) ** 2 * _IDENTITY
            imu = replace(
                imu,
                linear_acceleration=last.linear_acceleration,
                linear_acceleration_covariance=covariance,
            )
        return imu

    def _gain(self, last: Imu, imu: Imu, dt: float) -> float:
        """Return the speed [m/s] that a change of force adds. The end of an impact adds none."""
        force, before, v_B = imu.linear_acceleration, last.linear_acceleration, self.twist[:3]
        if math.hypot(*force) < math.hypot(*before):
            return 0.0
        return math.hypot(*(v_B + dt * (force - before))) - math.hypot(*v_B)

    @staticmethod
    def _verdict(stand_in: Imu, held: Imu, imu: Imu) -> Imu | None:
        """Return as much of the held sample as the next one bears out, if any."""
        found = stand_in
        for name in ("angular_velocity", "linear_acceleration"):
            old, new, covariance = (
                getattr(stand_in, name),
                getattr(held, name),
                f"{name}_covariance",
            )
            if old is not new and _continues(old, new, getattr(imu, name)):
                found = replace(found, **{name: new, covariance: getattr(held, covariance)})
        return None if found is stand_in else found


def _readable(imu: Imu) -> bool:
    rate, force = math.hypot(*imu.angular_velocity), math.hypot(*imu.linear_acceleration)
    return rate < _WILD_RATE and force < _WILD_FORCE


def _continues(old: Array, held: Array, new: Array) -> bool:
    """Tell whether a new reading has kept at least a third of a held one's jump."""
    jump = held - old
    return bool(jump @ (new - old) > jump @ jump / 3.0)


def _first(imu: Imu) -> Imu:
    """Return the first sample, or a stand-in if no IMU could have read it."""
    if math.hypot(*imu.angular_velocity) > _FIRST_RATE:
        covariance = _RATE_JUMP**2 * _IDENTITY
        imu = replace(imu, angular_velocity=np.zeros(3), angular_velocity_covariance=covariance)
    if math.hypot(*imu.linear_acceleration) > _FIRST_FORCE:
        covariance = _FORCE_JUMP**2 * _IDENTITY
        imu = replace(
            imu, linear_acceleration=np.zeros(3), linear_acceleration_covariance=covariance
        )
    return imu
