"""Leg odometry: the part of the inertial process that a robot's contact points add."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import heading, put_quat, quat
from robot_dynamics.core.geometry.vectors import norm, vec
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.parts.buffers import OdometryBuffer
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND, JointState, finite
from robot_dynamics.estimation.contacts import state
from robot_dynamics.estimation.contacts.heading import follow_fix, turned
from robot_dynamics.estimation.contacts.state import LEVEL, POINTS
from robot_dynamics.estimation.contacts.update import ACCELEROMETER, ALLOWED, GYRO, ContactUpdate
from robot_dynamics.estimation.inertial.imu_input import InputExtension
from robot_dynamics.estimation.inertial.imu_sample import FORCE, RATE
from robot_dynamics.estimation.inertial.joint_filter import JointFilter
from robot_dynamics.estimation.kalman.entries import NEVER
from robot_dynamics.estimation.kalman.process_model import Belief, ProcessModel, make_belief
from robot_dynamics.models.contact_points import RADIUS, ContactPoints
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY, ORIENTATION
from robot_dynamics.sensors.imu import tilted

_ERROR_STDS = [1e-3, 1.5e-3, 2e-4]
_ERROR_TIME = 2000.0  # [s] in which the legs' errors may change by their own size
STDS = {"ground_height": 1e-3, "leg_errors": _ERROR_STDS}
WALKS = {"leg_errors": [std / math.sqrt(_ERROR_TIME) for std in _ERROR_STDS]}
_VIBRATION = 1.5  # Times the square of a change in rate, the variance of the mean rate over it.
_UNSEEN_RATE, _UNSEEN_FORCE = 0.2, 5.0  # [rad/s] and [m/s²] by which a lost sample may differ
_KEPT_HEADING_STD, _LOST_HEADING_STD = 0.02, 1.0  # [rad] after a pause, and on joining a run
_OTHER_HEADING_STD, _OTHER_PLACE_STD = 0.8, 100.0  # [rad] and [m] of a start's other hypotheses
_GROUND_STD = 0.1  # as a share of the legs' size, of the ground below the base about the feet's
_KEPT_TWISTS = 100  # of the base, for joint samples that are older than the IMU's


class _LegInput(InputExtension):
    """Adds the IMU's latest sample and the plan to the input, and vibration to the noise."""

    touchdowns: Array  # [s] from which each point may stand
    _period: float

    def __init__(self, count: int, period: float) -> None:
        self.size, self.touchdowns, self._period = ALLOWED + count, np.zeros(count), period

    @method
    def add(
        self, since: int, stamp: int, before: Array, after: Array, u: Array, density: Array
    ) -> None:
        dt, period = (stamp - since) / SECOND, self._period
        for i in range(len(self.touchdowns)):
            u[ALLOWED + i] = self.touchdowns[i] <= stamp / SECOND
        # A foot may have landed while a sample was lost.
        lost = (dt - period) * (dt - period) / dt if dt > 1.5 * period else 0.0
        for i in range(3):
            u[GYRO + i], u[ACCELEROMETER + i] = after[RATE + i], after[FORCE + i]
            # The legs shake the body faster than the gyro is sampled.
            change = after[RATE + i] - before[RATE + i]
            vibration = _VIBRATION * period * change * change
            density[D_ORIENTATION + i] += vibration + lost * _UNSEEN_RATE * _UNSEEN_RATE
            density[D_VELOCITY + i] += lost * _UNSEEN_FORCE * _UNSEEN_FORCE

    def keep(self, old: Array, u: Array) -> None:
        u[ALLOWED:] = old[ALLOWED:]


class LegOdometry(Record):
    """Corrects a process by the joints, without foot switches.

    A point stands if it does not move over the ground, and the robot's plan allows it. Without a
    plan, it must be among the lowest while the accelerometer feels the ground's support. `fixed`
    holds the axes of the position that sensors other than odometry measure.
    """

    correction: ContactUpdate
    speeds: Array  # The joints' at the last report.
    _joints: JointFilter
    _memory: int  # Where that begins in x.
    _twists: Matrix  # Those of the base at the last reports,
    _stamps: Indices  # their stamps,
    _newest: int  # and the row of the newest.

    def __init__(
        self,
        process: ProcessModel,
        points: ContactPoints,
        joints: JointFilter,
        channels: Mapping[str, Channel],
        fixed: set[str],
    ) -> None:
        self._process, self._points, self._joints, self._fixed = process, points, joints, fixed
        self.count, self._odom = len(points.names), channels.get("odom")
        self.finds_heading = bool(fixed & {"x", "y"}) and not self._odom
        self.input = _LegInput(self.count, channels["imu"].period / SECOND)
        self._gravity, self.speeds = process.model.p[0], np.zeros(len(joints.names))
        self._twists, self._stamps = np.zeros((_KEPT_TWISTS, 6)), np.full(_KEPT_TWISTS, NEVER)

        x, P = process.prior
        rows = np.tile((state.NEVER, 0.0, 0.0, 0.0), self.count)
        process.prior = Belief(np.concatenate((x, np.zeros(state.MEMORY_SIZE), rows)), P)
        self._memory, size = len(x), len(process.prior.x)
        self.correction = ContactUpdate(points, joints, self._gravity, process.space, size)
        self._first_P = P = P.copy()  # Of a start from the legs.
        P[D_VELOCITY : D_VELOCITY + 3, D_VELOCITY : D_VELOCITY + 3] = np.eye(3)
        # The stds of the pose that a start in mid-run adds. Without fixes, the height counts anew.
        self._unseen_stds = np.zeros(len(P))
        if self._odom:
            P[3:5, 3:5] = 0.01 * np.eye(2)
        else:
            P[:6, :6] = np.diag(np.square((1e-3, 1e-3, 1e-3, 0.1, 0.1, 1e-3)))
            self._unseen_stds[:5] = 10, 10, 10 * ("z" in fixed), 0.1, 0.1

    def reset(self) -> None:
        self._mid_run, self._unseen_stds[5] = False, 0.0
        self._use_level("z" not in self._fixed)
        self.input.touchdowns[:], self._stamps[:] = 0.0, NEVER

    def resume(self, paused: bool) -> None:
        """Prepare for a start in mid-run: after a pause, or else in a node that has just joined."""
        self._mid_run = True
        if paused or self.finds_heading:  # The heading that it had leads the hypotheses.
            kept = paused and self.finds_heading
            self._unseen_stds[5] = _KEPT_HEADING_STD if kept else _LOST_HEADING_STD
        self._use_level("z" not in self._fixed and not self._odom)

    def may_start(self, waited: int) -> bool:
        """Tell whether the filter has waited long enough [ns] for odometry to start from."""
        return not self._odom or waited >= self._odom.period + self._odom.delay + SECOND

    def receive_plan(self, signal: Any) -> bool:
        """Take the robot's plan of its steps, and tell whether it is usable."""
        values = self._points.plan.read(signal) if self._points.plan else None
        if values is None or not finite(values):
            return False
        self.input.touchdowns[:] = values[-self.count :]
        return True

    def update(
        self, kalman: Any, belief: Belief, signal: JointState, u: Array
    ) -> tuple[Belief, float, int]:
        """Return what `Kalman.measure` does. No gate applies, so the NIS is zero, or else NaN."""
        correction, x, P = self.correction, belief.x.copy(), belief.P.copy()
        nis = correction.apply(signal.stamp, correction.sample(signal), u, x, P)
        return make_belief((x, P)), nis, 3 * self.count

    def follow_fix(self, before: Belief, posterior: Belief) -> None:
        """Move a posterior along with a correction that may have turned the heading far."""
        follow_fix(before.x, posterior.x, self.count, posterior.P, self.correction.squares)

    def first_belief(self, signal: JointState, u: Array) -> Belief:
        """Return the robot upright to gravity, with its feet on the ground."""
        points, prior, force_B = self._points, self._process.prior.x, vec(u, ACCELEROMETER)
        x, P = prior.copy(), self._first_P + self._mid_run * np.diag(self._unseen_stds**2)
        still = abs(norm(force_B) / self._gravity - 1.0) < 0.3
        if still and not self._mid_run:  # In a trot, the force is far from the vertical.
            put_quat(x, ORIENTATION, tilted(force_B, heading(quat(x, ORIENTATION))))
        placed = self.update(None, Belief(x, P), signal, u)[0].x[POINTS + 2 :: 3][: self.count]
        heights = np.sort(placed - points.table[:, RADIUS])
        all_stand = points.plan and not self._mid_run
        ground = heights[: self.count if all_stand else (self.count + 1) // 2].mean()
        # What is not given of the two heights comes from the feet, which may stand on a slope.
        guessed = LEVEL - 1 if prior[2] else 2
        P[guessed, guessed] += (_GROUND_STD * points.size) ** 2
        x[2], x[LEVEL] = (prior[2], ground) if prior[2] else (-ground, 0.0)
        return Belief(x, P)

    def lifted(self, belief: Belief) -> Belief:
        """Return the belief of a robot that was carried, so that no point stands where it did."""
        x = belief.x.copy()
        stood = x[self._memory + state.MEMORY_SIZE + state.STOOD :: state.ROW_SIZE]
        np.minimum(stood, 0.0, out=stood)
        return Belief(x, belief.P)

    def alternatives(self, guess: Belief) -> list[Belief]:
        """Return the other hypotheses of a start with fixes: facing either way, and anywhere."""
        found = [turned(guess, self.count, angle, _OTHER_HEADING_STD) for angle in (0.0, math.pi)]
        shifts = np.zeros((len(self._fixed), len(guess.P)))
        for shift, axis in zip(shifts, map("xyz".index, sorted(self._fixed)), strict=True):
            shift[axis] = shift[POINTS - 1 + axis :: 3][: self.count] = _OTHER_PLACE_STD
        return found + [Belief(x, P + shifts.T @ shifts) for x, P in found]

    @method
    def report(self, stamp: int, x: Array, odometry: OdometryBuffer) -> None:
        """Add to the odometry's covariance what the filter's own leaves out, and set `speeds`."""
        state.widen_pose(x[self._memory :], odometry.pose_covariance)
        copy(self._joints.velocity, self.speeds)
        if self._joints.known:
            first = self._stamps[self._newest] == NEVER  # It loads the next step, in `prepare`.
            self._newest = self._newest + 1 if self._newest + 1 < _KEPT_TWISTS else 0
            self._stamps[self._newest] = stamp
            copy(odometry.twist, self._twists[self._newest])
            if self._joints.stamp < stamp or first:
                self._catch_up()

    def _catch_up(self) -> None:
        """Set the speeds for the newest twist, from those of an older sample."""
        joints, newest, sampled = self._joints, self._newest, self._joints.stamp
        later, then = self._stamps.item(newest), self._twists[newest]
        for row in range(newest, newest - _KEPT_TWISTS, -1):
            if (earlier := self._stamps.item(row)) == NEVER:
                break
            share = (later - max(sampled, earlier)) / max(later - earlier, 1)
            later, then = earlier, then + share * (self._twists[row] - then)
            if earlier <= sampled:
                break
        change = self._twists[newest] - then
        self.speeds[:] = self._points.joint_speeds(joints.position, joints.velocity, change)

    def _use_level(self, on: bool) -> None:
        """Choose whether even ground holds the height. It would overrule any other sensor."""
        self.correction.unevenness = 0.03 * self._points.size * on
