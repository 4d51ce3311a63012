"""Leg odometry: the part of the inertial process that a robot's contact points add."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import heading, put_quat, quat
from robot_dynamics.core.geometry.vectors import norm, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import SECOND, JointState, finite
from robot_dynamics.estimation.contacts import state, update
from robot_dynamics.estimation.contacts.heading import turned
from robot_dynamics.estimation.contacts.state import LEVEL, POINTS
from robot_dynamics.estimation.contacts.update import ACCELEROMETER, ALLOWED, GYRO
from robot_dynamics.estimation.inertial.imu_input import Sample
from robot_dynamics.estimation.inertial.joint_filter import JointFilter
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


@kernel
def _add_input(
    gyro_before: Array,
    gyro: Array,
    accelerometer: Array,
    touchdowns: Array,
    t: float,
    dt: float,
    period: float,
    u: Array,
    density: Array,
) -> None:
    for i in range(len(touchdowns)):
        u[ALLOWED + i] = touchdowns[i] <= t
    # A foot may have landed while a sample was lost.
    lost = (dt - period) ** 2 / dt if dt > 1.5 * period else 0.0
    for i in range(3):
        u[GYRO + i], u[ACCELEROMETER + i] = gyro[i], accelerometer[i]
        # The legs shake the body faster than the gyro is sampled.
        vibration = _VIBRATION * period * (gyro[i] - gyro_before[i]) ** 2
        density[D_ORIENTATION + i] += vibration + lost * _UNSEEN_RATE**2
        density[D_VELOCITY + i] += lost * _UNSEEN_FORCE**2


class LegOdometry:
    """Corrects a process by the joints, without foot switches.

    A point stands if it does not move over the ground, and the robot's plan allows it. Without a
    plan, it must be among the lowest while the accelerometer feels the ground's support. `fixed`
    holds the axes of the position that sensors other than odometry measure.
    """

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
        self.input_size, self._period = ALLOWED + self.count, channels["imu"].period / SECOND
        self._gravity, size = process.model.p[0], points.size
        self._slip = 0.06 * math.sqrt(self._gravity * size)
        std = size * math.hypot(joints.position_std, 5e-4)
        stance = (
            (math.inf, -math.inf) if points.plan else (0.005 * size + 3 * std, self._gravity / 3)
        )
        self._limits = np.array((std**2, (0.002 * size) ** 2, self._slip, *stance, 0.0))

        x, P = process.prior
        rows = np.tile((state.NEVER, 0.0, 0.0, 0.0), self.count)
        process.prior = Belief(np.concatenate((x, np.zeros(state.MEMORY_SIZE), rows)), P)
        self._memory = len(x)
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
        self._touchdowns = np.zeros(self.count)
        self._twists: deque[tuple[int, Array]] = deque(maxlen=_KEPT_TWISTS)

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
        self._touchdowns = values[-self.count :]
        return True

    def add_input(
        self, before: Sample, after: Sample, old: Array | None, u: Array, density: Array
    ) -> None:
        """Add to the input and the noise of an interval. One of the past keeps its `old` plan."""
        (since, previous), (stamp, imu) = before, after
        _add_input(
            previous.angular_velocity, imu.angular_velocity, imu.linear_acceleration,
            self._touchdowns, stamp / SECOND, (stamp - since) / SECOND, self._period, u, density,
        )  # fmt: skip
        if old is not None:
            u[ALLOWED:] = old[ALLOWED:]

    def update(
        self, kalman: Any, belief: Belief, signal: JointState, u: Array
    ) -> tuple[Belief, float, int]:
        """Return what `Kalman.measure` does. No gate applies, so the NIS is zero, or else NaN."""
        points, x, P = self._points, belief.x.copy(), belief.P.copy()
        noise = 4.0 * points.size * self._joints.speed_std  # which must not be taken for slip
        self._limits[update.SLIP] = math.hypot(self._slip, noise)
        valid = update.update(
            points.tree.array, points.table, self._process.space.layout,
            self._joints.term.values(signal), signal.stamp / SECOND, u, self._limits, x, P,
        )  # fmt: skip
        return make_belief((x, P)), 0.0 if valid else math.nan, 3 * self.count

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

    def widen_pose(self, belief: Belief, covariance: Array) -> None:
        """Add to the covariance of a belief's pose what the filter's own leaves out."""
        state.widen_pose(belief.x[self._memory :], covariance)

    def joint_speeds(self, stamp: int, twist: Array) -> Array:
        """Return the joints' speeds at a stamp, at which the base has this twist."""
        joints = self._joints
        if joints.stamp is None or not len(joints.position):
            return joints.velocity
        self._twists.append((stamp, twist))
        if joints.stamp >= stamp and len(self._twists) > 1:  # The first compiles, in `prepare`.
            return joints.velocity
        later, then = stamp, twist
        for earlier, its_twist in reversed(self._twists):
            share = (later - max(joints.stamp, earlier)) / max(later - earlier, 1)
            later, then = earlier, then + share * (its_twist - then)
            if earlier <= joints.stamp:
                break
        return self._points.joint_speeds(joints.position, joints.velocity, twist - then)

    def _use_level(self, on: bool) -> None:
        """Choose whether even ground holds the height. It would overrule any other sensor."""
        self._limits[update.UNEVENNESS] = 0.03 * self._points.size * on
