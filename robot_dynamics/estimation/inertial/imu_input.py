"""An IMU's samples as the input of the inertial process."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from operator import itemgetter

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.vectors import norm, sub, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.signals import SECOND, Imu
from robot_dynamics.estimation.inertial.imu_gate import IMPACT, ImuGate
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.models.frames import IDENTITY, Frame
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY
from robot_dynamics.sensors.imu import resting_imu, usable_imu

# How fast the rate [rad/s²] and the specific force [m/s³] may change while no sample comes.
_UNSEEN_SPIN_UP, _UNSEEN_JERK = 10.0, 20.0
_RATE_STEP = 0.5  # [rad/s] between two samples, beyond their noise, from which one may be false

Sample = tuple[int, Imu]  # A stamp of the timeline, and the sample that led up to it.
# From the samples at an interval's ends, and any input that it has had: its input and its noise.
Interval = Callable[[Sample, Sample, Array | None], tuple[Array, Array]]


@kernel
def _write_input(
    gyro_before: Array,
    gyro: Array,
    accelerometer_before: Array,
    accelerometer: Array,
    gyro_covariance: Array,
    accelerometer_covariance: Array,
    dt: float,
    unseen: float,
    u: Array,
    density: Array,
) -> None:
    """Set u for an interval of dt [s], of which `unseen` had no sample, and add its noise."""
    rate_variance = force_variance = 0.0
    for i in range(3):
        # The gyro samples the ends of the interval, and the accelerometer gives its mean.
        u[i], u[3 + i] = 0.5 * (gyro_before[i] + gyro[i]), accelerometer[i]
        rate_variance = max(rate_variance, gyro_covariance[i, i])
        force_variance = max(force_variance, accelerometer_covariance[i, i])
    # An impact may have come at any time in the interval. A sudden change of rate may also be an
    # outlier that was too small for the gate.
    impact = max(0.0, norm(sub(vec(accelerometer, 0), vec(accelerometer_before, 0))) - IMPACT)
    change = norm(sub(vec(gyro, 0), vec(gyro_before, 0)))
    excess = max(0.0, change - _RATE_STEP - 8.0 * math.sqrt(rate_variance))
    rate_variance += max(change**2 / 12.0 * (impact > 0.0), excess**2 / 4.0)
    force_variance += impact**2 / 4.0
    for i in range(3):  # An input error of variance s², held for dt, adds s² dt² to its integral.
        density[D_ORIENTATION + i] += (rate_variance + (0.5 * _UNSEEN_SPIN_UP * unseen) ** 2) * dt
        density[D_VELOCITY + i] += (force_variance + (0.5 * _UNSEEN_JERK * unseen) ** 2) * dt


def write_input(before: Sample, after: Sample, period: float, u: Array, density: Array) -> None:
    """Set the start of u for the interval between two samples, and add their noise to `density`."""
    (since, previous), (stamp, imu) = before, after
    dt = (stamp - since) / SECOND
    _write_input(
        previous.angular_velocity, imu.angular_velocity,
        previous.linear_acceleration, imu.linear_acceleration,
        imu.angular_velocity_covariance, imu.linear_acceleration_covariance,
        dt, max(0.0, dt - period, (stamp - imu.stamp) / SECOND), u, density,
    )  # fmt: skip


class ImuInput:
    """Moves an IMU's samples to the base, gates them, and extends a timeline with them.

    The IMU's `period` and the `history` that late samples may reach back are in seconds.
    """

    def __init__(self, frame: Frame, period: float, history: float, interval: Interval) -> None:
        if (offset := frame.body_offset) is None:
            raise InputError(
                f"the EKF needs its IMU fixed to the base, and {frame.name} is not. Give"
                f" that IMU another name, as in sensors: {{extra: {{link: {frame.name}}}}}."
            )
        self._T_BS = None if offset == IDENTITY else pose_of(offset[:3], offset[3:])
        self._period, self._interval = round(period * SECOND), interval
        self._used: deque[Sample] = deque(maxlen=2 + round(2.0 * history / period))

    def reset(self, gravity: float, rejected: list[str]) -> None:
        self.latest, self.gate = resting_imu(gravity), ImuGate(rejected)

    def at_base(self, imu: Imu) -> Imu:
        """Return what an IMU at the base's origin, in its axes, would have read."""
        if self._T_BS is None:
            return imu
        R, p = self._T_BS[:3, :3], self._T_BS[:3, 3]
        last = self.gate.previous(spin := R @ imu.angular_velocity) or self.latest
        dt = (imu.stamp - last.stamp) / SECOND
        mean = 0.5 * (spin + last.angular_velocity) if dt > 0 else spin
        change = (spin - last.angular_velocity) / dt if dt > 0 else 0.0 * spin
        lever = np.cross(change, p) + np.cross(mean, np.cross(mean, p))
        covariances = imu.angular_velocity_covariance, imu.linear_acceleration_covariance
        force = R @ imu.linear_acceleration - lever
        return Imu(imu.stamp, spin, force, *(R @ C @ R.T for C in covariances))

    def receive(self, imu: Imu) -> bool:
        """Take a sample, and tell whether it is usable."""
        if (usable := usable_imu(imu)) and imu.stamp >= self.latest.stamp:
            self.latest = self.gate.screen(imu)
        return usable

    def extend(self, timeline: Timeline, stamp: int) -> None:
        """Extend the timeline with the latest sample."""
        used = self._used
        if timeline.end is None:
            used.clear()
            used.append((stamp - self._period, self.latest))
        if held := self.gate.confirmed:  # It has proved true, so it replaces its stand-in.
            self.gate.confirmed, u = None, timeline.input_at(held.stamp)
            if u is not None and len(used) > 1 and used[-1][0] == held.stamp:
                used[-1] = (held.stamp, held)
                timeline.revise(used[-2][0], held.stamp, *self._interval(used[-2], used[-1], u))
        used.append((stamp, self.latest))
        timeline.extend(stamp, *self._interval(used[-2], used[-1], None))

    def revise(self, timeline: Timeline, imu: Imu) -> None:
        """Put a late sample in its place."""
        used, late, u = self._used, (imu.stamp, imu), timeline.input_at(imu.stamp)
        index = bisect_left(used, imu.stamp, key=itemgetter(0))
        if u is None or not index or used[index][0] == imu.stamp:
            return
        before, after = used[index - 1], used[index]
        if not self.gate.fits_between(before[1], imu, after[1]):
            return
        timeline.revise(before[0], late[0], *self._interval(before, late, u))
        timeline.revise(late[0], after[0], *self._interval(late, after, u))
        if len(used) == used.maxlen:
            used.popleft()
            index -= 1
        used.insert(index, late)
