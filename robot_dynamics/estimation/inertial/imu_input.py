"""An IMU's samples as the input of the inertial process."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.vectors import norm, sub, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND, Imu
from robot_dynamics.estimation.inertial import imu_sample
from robot_dynamics.estimation.inertial.imu_gate import IMPACT, ImuGate
from robot_dynamics.estimation.inertial.imu_sample import FORCE, RATE, read_sample, write_sample
from robot_dynamics.estimation.kalman.entries import INPUT, NEVER
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.models.frames import IDENTITY, Frame
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY
from robot_dynamics.sensors.imu import resting_imu, usable_imu

# How fast the rate [rad/s²] and the specific force [m/s³] may change while no sample comes.
_UNSEEN_SPIN_UP, _UNSEEN_JERK = 10.0, 20.0
_RATE_STEP = 0.5  # [rad/s] between two samples, beyond their noise, from which one may be false
_INPUT_SIZE = 6


class InputExtension(Record):
    """Adds to the input and the noise of each interval. The input then has `size` values."""

    size: int

    def add(
        self, since: int, stamp: int, before: Array, after: Array, u: Array, density: Array
    ) -> None:
        """Add to an interval between two stamps, with these samples at its ends."""
        raise NotImplementedError

    def keep(self, old: Array, u: Array) -> None:
        """Give an interval of the past what it must keep of its `old` input."""
        raise NotImplementedError


def imu_mount(frame: Frame) -> Array | None:
    """Return the pose of an IMU on the base, or None if that is the base's own."""
    if (offset := frame.body_offset) is None:
        raise InputError(
            f"the EKF needs its IMU fixed to the base, and {frame.name} is not. Give"
            f" that IMU another name, as in sensors: {{extra: {{link: {frame.name}}}}}."
        )
    return None if offset == IDENTITY else pose_of(offset[:3], offset[3:])


class ImuInput(Record):
    """Gates an IMU's samples, and extends a timeline with them. Each entry keeps its sample.

    The IMU's `period` is in ns, and `walks` is the density of the process noise without its own.
    """

    gate: ImuGate
    sample: Array  # The latest, or its stand-in,
    _stamp: int  # and its stamp.
    _timeline: Timeline
    _extension: InputExtension | None
    _period: int
    _slot: int  # Of the entry at the timeline's end.
    _confirmed: bool  # Whether a held sample has proved true.
    _walks: Array
    _u: Array  # The input and the noise of an interval.
    _density: Array

    def __init__(
        self,
        timeline: Timeline,
        gate: ImuGate,
        period: int,
        gravity: float,
        walks: Array,
        extension: InputExtension | None,
    ) -> None:
        self._timeline, self.gate, self._period, self._extension = timeline, gate, period, extension
        self.sample = write_sample(resting_imu(gravity), np.empty(imu_sample.SIZE))
        self._walks, self._density = walks, walks.copy()
        self._u = np.zeros(extension.size if extension else _INPUT_SIZE)

    @property
    def latest(self) -> Imu:
        return read_sample(self._stamp, self.sample)

    def at_base(self, imu: Imu, T_BS: Array) -> Imu:
        """Return what an IMU at the base's origin, in its axes, would have read."""
        R, p = T_BS[:3, :3], T_BS[:3, 3]
        last = self.gate.previous(spin := R @ imu.angular_velocity) or self.latest
        dt = (imu.stamp - last.stamp) / SECOND
        mean = 0.5 * (spin + last.angular_velocity) if dt > 0 else spin
        change = (spin - last.angular_velocity) / dt if dt > 0 else 0.0 * spin
        lever = np.cross(change, p) + np.cross(mean, np.cross(mean, p))
        covariances = imu.angular_velocity_covariance, imu.linear_acceleration_covariance
        force = R @ imu.linear_acceleration - lever
        return Imu(imu.stamp, spin, force, *(R @ C @ R.T for C in covariances))

    def receive(self, imu: Imu) -> bool:
        """Take any sample, and tell whether it is usable."""
        if (usable := usable_imu(imu)) and imu.stamp >= self._stamp:
            write_sample(self.gate.screen(imu), self.sample)
            self._stamp, self._confirmed = imu.stamp, bool(self.gate.confirmed)
        return usable

    @method
    def passes(self, stamp: int, sample: Array) -> bool:
        """Take a usable sample if the gate passes it at once, and tell whether it does."""
        if not self.gate.passes(stamp, sample):
            return False
        copy(sample, self.sample)
        self._stamp = stamp
        return True

    @method
    def extend(self, stamp: int) -> None:
        """Extend the timeline with the latest sample."""
        timeline, entries = self._timeline, self._timeline.entries
        if self._confirmed:
            self._replace_stand_in()
        since, before = stamp - self._period, self.sample
        if timeline.end != NEVER:
            since, before = timeline.end, entries.samples[self._slot]
        self._interval(since, stamp, self._stamp, before, self.sample)
        slot = self._slot = timeline.extend(stamp, self._u, self._density)
        copy(self.sample, entries.samples[slot])
        entries.sample_stamps[slot] = self._stamp

    def revise(self, imu: Imu) -> None:
        """Put a late sample in its place."""
        if (old := self._timeline.input_at(imu.stamp)) is None:
            return
        (since, before), (stamp, after) = self._around(imu.stamp)
        if stamp != imu.stamp and self.gate.fits_between(before, imu, after):
            self._rewrite(since, before, imu.stamp, imu, old)
            self._rewrite(imu.stamp, imu, stamp, after, old)

    @method
    def _interval(self, since: int, stamp: int, sampled: int, before: Array, after: Array) -> None:
        """Set the input and the noise between two stamps. The sample `after` has the third."""
        u, density, rate_variance, force_variance = self._u, self._density, 0.0, 0.0
        dt, unseen = (stamp - since) / SECOND, max(0, stamp - since - self._period, stamp - sampled)
        for i in range(3):
            # The gyro samples the ends of the interval, and the accelerometer gives its mean.
            u[i], u[3 + i] = 0.5 * (before[RATE + i] + after[RATE + i]), after[FORCE + i]
            rate_variance = max(rate_variance, after[imu_sample.RATE_COVARIANCE + 4 * i])
            force_variance = max(force_variance, after[imu_sample.FORCE_COVARIANCE + 4 * i])
        # An impact may have come at any time in the interval. A sudden change of rate may also be
        # an outlier that was too small for the gate.
        impact = max(0.0, norm(sub(vec(after, FORCE), vec(before, FORCE))) - IMPACT)
        change = norm(sub(vec(after, RATE), vec(before, RATE)))
        excess = max(0.0, change - _RATE_STEP - 8.0 * math.sqrt(rate_variance))
        rate_variance += max(change * change / 12.0 * (impact > 0.0), excess * excess / 4.0)
        force_variance += impact * impact / 4.0
        rate, force = 0.5 * _UNSEEN_SPIN_UP * unseen / SECOND, 0.5 * _UNSEEN_JERK * unseen / SECOND
        copy(self._walks, density)
        for i in range(
            3
        ):  # An input error of variance s², held for dt, adds s² dt² to its integral.
            density[D_ORIENTATION + i] += (rate_variance + rate * rate) * dt
            density[D_VELOCITY + i] += (force_variance + force * force) * dt
        if self._extension:
            self._extension.add(since, stamp, before, after, u, density)

    def _replace_stand_in(self) -> None:
        held, self.gate.confirmed, self._confirmed = self.gate.confirmed, None, False
        timeline = self._timeline
        if (
            held
            and held.stamp == timeline.end
            and (old := timeline.input_at(held.stamp)) is not None
        ):
            self._rewrite(*self._around(held.stamp)[0], held.stamp, held, old)

    def _around(self, stamp: int) -> list[tuple[int, Imu]]:
        """Return the stamp and the sample of the last input before a stamp, and of the next one."""
        entries, index = self._timeline.entries, self._timeline.entries.find(stamp)
        sides = entries.order[:index][::-1], entries.order[index : entries.count]
        slots = (next(slot for slot in side if entries.sources[slot] == INPUT) for side in sides)
        return [
            (entries.stamps.item(k), read_sample(entries.sample_stamps.item(k), entries.samples[k]))
            for k in slots
        ]

    def _rewrite(self, since: int, before: Imu, stamp: int, after: Imu, old: Array) -> None:
        """Give an interval of the past these samples at its ends."""
        first, last = (write_sample(imu, np.empty(imu_sample.SIZE)) for imu in (before, after))
        self._interval(since, stamp, after.stamp, first, last)
        if self._extension:
            self._extension.keep(old, self._u)
        slot, entries = (
            self._timeline.revise(since, stamp, self._u, self._density),
            self._timeline.entries,
        )
        entries.samples[slot, : imu_sample.SIZE], entries.sample_stamps[slot] = last, after.stamp
