"""The inertial process's share of an update, and its sensors' inboxes, in compiled code."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import put_quat, quat
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.buffers import ImuBuffer, JointBuffer, OdometryBuffer, SignalBuffer
from robot_dynamics.core.records.record import method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import Imu, JointState
from robot_dynamics.estimation.contacts.leg_odometry import LegOdometry
from robot_dynamics.estimation.inertial import imu_sample
from robot_dynamics.estimation.inertial.imu_input import ImuInput
from robot_dynamics.estimation.inertial.joint_filter import JointFilter
from robot_dynamics.estimation.kalman.entries import NEVER
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.processes.odometry import EXAMPLE, OdometryReport
from robot_dynamics.estimation.processes.process import Drive
from robot_dynamics.estimation.samples.inbox import SampleInbox
from robot_dynamics.models.free_body import ORIENTATION


class ImuInbox(SampleInbox):
    _input: ImuInput

    def __init__(self, example: Imu, imu: ImuInput) -> None:
        readings = imu_sample.RATE_COVARIANCE
        super().__init__(ImuBuffer(example), readings, imu_sample.SIZE - readings)
        self._input = imu

    @method
    def accept(self) -> bool:
        return self._input.passes(self.buffer.stamp, self.buffer.values)


class _TermInbox(SampleInbox):
    """The inbox of a sensor that may be a source of a timeline, with a compiled correction."""

    _timeline: Timeline
    _source: int

    def __init__(
        self, buffer: SignalBuffer, size: int, claims: int, timeline: Timeline, term: Any
    ) -> None:
        super().__init__(buffer, size, claims)
        self._timeline, self._source = timeline, timeline.sources.get(term, 0)

    @method
    def _insert(self, sample: Array) -> None:
        slot = self._timeline.reserve(self.buffer.stamp, self._source)
        copy(sample, self._timeline.entries.samples[slot])


class OdometryInbox(_TermInbox):
    def __init__(self, timeline: Timeline, term: Any) -> None:
        buffer, size = OdometryBuffer(EXAMPLE), len(EXAMPLE.pose) + len(EXAMPLE.twist)
        super().__init__(buffer, size, len(buffer.values) - size, timeline, term)

    @method
    def accept(self) -> bool:
        values, square = self.buffer.values, 0.0
        for i in range(ORIENTATION, ORIENTATION + 4):
            square += values[i] * values[i]
        if not 0.5 < square < 2.0:
            return False
        self._insert(values)
        return True


class JointInbox(_TermInbox):
    """The encoders' inbox. Their messages have an effort for each of `motors` joints."""

    _joints: JointFilter

    def __init__(self, joints: JointFilter, motors: int, timeline: Timeline) -> None:
        example = JointState(0, joints.names, joints.position, joints.velocity, np.zeros(motors))
        super().__init__(JointBuffer(example), len(joints.sample), 0, timeline, joints.term)
        self._joints = joints

    @method
    def accept(self) -> bool:
        if not self._joints.passes(self.buffer.stamp, self.buffer.values):
            return False
        if self._source:
            self._insert(self._joints.sample)
        return True


class InertialDrive(Drive):
    """Extends the timeline by the IMU, and reports the body and any joints.

    It leaves the start of a timeline to the process's `watch`. After a start `from_fixes`, it asks
    the process to `locate` each belief until one has a position.
    """

    _imu: ImuInput
    _joints: JointFilter | None
    _legs: LegOdometry | None
    _report: OdometryReport
    _from_fixes: bool
    _watching: bool
    _located: bool
    _prior: Array  # The mean of a later start.

    def __init__(self, process: Any, timeline: Timeline, imu: ImuInput) -> None:
        super().__init__(process, timeline)
        self._imu, self._joints, self._legs = imu, process.joints, process.legs
        self._report, self._from_fixes = OdometryReport(), process.from_fixes
        self._prior = process.prior.x
        joints = (process.joints.output,) if process.joints else ()
        self.outputs = (*joints, self._report.output)

    @method
    def extend(self, stamp: int) -> None:
        begins = self.timeline.end == NEVER
        self._imu.extend(stamp)
        if begins:
            self._located = not self._from_fixes
        if begins or self._watching:
            self._watching = self._watch(stamp, begins)

    @method
    def report(self, stamp: int, known: bool) -> None:
        beliefs, odometry, legs = self.timeline.beliefs, self._report.output, self._legs
        if known and self._from_fixes:  # Another start from a fix will keep this attitude.
            put_quat(self._prior, ORIENTATION, quat(beliefs.x, ORIENTATION))
            self._located = self._located or self._locate()
        located = known and self._located
        if located:
            self._report.write(beliefs.x, beliefs.P, self._imu.sample)
            copy(odometry.twist, self._imu.gate.twist)
            if legs:
                legs.report(stamp, beliefs.x, odometry)
        else:
            self._report_unknown(stamp)
        odometry.stamp, odometry.sent = stamp, True
        if self._joints:
            self._joints.report(stamp, legs.speeds if legs and located else self._joints.velocity)

    def _watch(self, stamp: int, begins: bool) -> bool:
        return bool(self.process.watch(self.timeline, stamp, begins))

    def _locate(self) -> bool:
        return bool(self.process.locate(self.timeline.beliefs.P))

    def _report_unknown(self, stamp: int) -> None:
        self._report.output.write(self._report.unknown(stamp, self.process.prior))
