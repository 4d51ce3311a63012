"""A quadruped's EKF: the IMU predicts, and the legs correct it."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import within
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import SECOND, Imu, Odometry, finite
from robot_dynamics.estimation.fixes import measured_axes
from robot_dynamics.estimation.floating import FloatingProcess
from robot_dynamics.estimation.heading import follow_fix, turn_direction, turned
from robot_dynamics.estimation.heading_bank import HeadingBank
from robot_dynamics.estimation.kalman import Belief
from robot_dynamics.estimation.leg_odometry import (
    ACCELEROMETER,
    GYRO,
    PLANNED,
    U_SIZE,
    LeggedKalman,
)
from robot_dynamics.estimation.leg_state import ERROR_STDS, FEET, X_SIZE, widen_pose
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.leg_motion import leave_feet
from robot_dynamics.robots.legged.models.quadruped import Quadruped
from robot_dynamics.sensors.measurement import Observation

_SHAKING = 1.5  # Times the square of a change in rate, the variance of the mean rate over it.
_UNSEEN_RATE, _UNSEEN_FORCE = 0.2, 5.0  # [rad/s] and [m/s²] by which a lost sample may differ
_KEPT_HEADING, _LOST_HEADING = 0.02, 1.0  # [rad] of spread after a pause, and on joining a run
_ERRORS_LAST = 2000.0  # [s] in which the legs' errors may change by their own size
_RIVAL_HEADING, _ANYWHERE = 0.8, 100.0  # [rad] and [m] of spread of the rivals of a start
_TWISTS = 100  # How many of the base's are kept, for joint samples that are older than the IMU's.
_OLDEST = 0.012  # [s] by which they may be, without a warning


@kernel
def _add_legs(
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
    """Add what legs need to the input and the noise of an interval of dt [s] that ends at t."""
    for foot in range(4):
        u[PLANNED + foot] = touchdowns[foot] <= t
    # A foot may have landed while a sample was lost.
    lost = (dt - period) ** 2 / dt if dt > 1.5 * period else 0.0
    for i in range(3):
        u[GYRO + i], u[ACCELEROMETER + i] = gyro[i], accelerometer[i]
        # The legs shake the body faster than the gyro is sampled.
        shaking = _SHAKING * period * (gyro[i] - gyro_before[i]) ** 2
        density[D_ORIENTATION + i] += shaking + lost * _UNSEEN_RATE**2
        density[D_VELOCITY + i] += lost * _UNSEEN_FORCE**2


class _FixedLegsKalman(HeadingBank, LeggedKalman):
    """For legs with position fixes and no odometry, which may start anywhere and face any way."""

    measured: list[int]  # The indexes of the axes that the fixes measure.

    def rivals(self, guess: Belief) -> list[Belief]:
        found = []
        for x, P in (guess, turned(*guess, math.pi)):
            turn = _RIVAL_HEADING * turn_direction(x)
            found.append(Belief(x, P + np.outer(turn, turn)))
        shifts = np.zeros((len(self.measured), len(guess.P)))
        for shift, axis in zip(shifts, self.measured, strict=True):
            shift[axis] = shift[FEET - 1 + axis : FEET + 11 : 3] = _ANYWHERE
        return found + [Belief(x, P + shifts.T @ shifts) for x, P in found]

    def weighs(self, observation: Observation) -> bool:
        return observation is not self._legs

    def correct(self, belief: Belief, residual: Array, H: Array, R: Array) -> tuple[Belief, float]:
        posterior, surprise = super().correct(belief, residual, H, R)
        follow_fix(belief.x, *posterior)
        return posterior, surprise


class LeggedProcess(FloatingProcess):
    """Without foot switches: `foot_plan` says which feet should stand, and their speed if they do.

    Without odometry, it counts position and heading from where it starts.
    """

    kalman: LeggedKalman
    _input_size = U_SIZE

    def __init__(
        self, model: Quadruped, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        # These keys may name blocks that the inertial filter lacks. They are read below.
        inertial = settings.model_copy(update={"initial_std": {}, "process_noise": {}})
        super().__init__(model, sensors, estimate, inertial)
        channels = {channel.name: channel for channel in sensors}
        axes = measured_axes(sensors)
        self._height_measured = "z" in axes
        self._located = bool(axes & {"x", "y"}) and "odom" not in channels
        self.kalman = LeggedKalman(model, self._encoders, settings)
        if self._located:
            self.kalman = kalman = _FixedLegsKalman(model, self._encoders, settings)
            kalman.measured = ["xyz".index(axis) for axis in sorted(axes)]
        walks = self._FLOOR | {"leg_errors": [std / math.sqrt(_ERRORS_LAST) for std in ERROR_STDS]}
        self.believe({"ground_height": 1e-3, "leg_errors": ERROR_STDS}, walks, sensors, settings)
        self.observations["joint_states"] = self._encoders
        x, P = self.kalman.prior
        x = np.pad(x, (0, X_SIZE - len(x)))
        self.kalman.prior = Belief(x, P)
        with within("initial"):
            x[:7] = model.lumped.state(**settings.initial)[:7]
        self._patience = 0  # [ns] for which it waits for odometry to start from
        self.kalman.prior_alone = alone = P.copy()
        self.kalman.unseen = unseen = np.zeros_like(P)
        alone[D_VELOCITY : D_VELOCITY + 3, D_VELOCITY : D_VELOCITY + 3] = np.eye(3)
        if "odom" in channels:
            alone[3:5, 3:5] = 0.01 * np.eye(2)
            self._patience = channels["odom"].period + channels["odom"].delay + SECOND
        else:
            del self.observations["odom"]
            for observation in self.observations.values():
                observation.reopens = True
            alone[:6, :6] = np.diag(np.square((1e-3, 1e-3, 1e-3, 0.1, 0.1, 1e-3)))
            # Without fixes, height and heading count from each start.
            unseen[:6, :6] = np.diag(np.square((10, 10, 10 * self._height_measured, 0.1, 0.1, 0)))
        self._port = feet.PORTS[1]
        self.inputs += (Channel(self._port.name, self._port.signal, repeated=True),)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        super().reset(real_time, command_timeout)
        self.kalman.under_way, self.kalman.unseen[5, 5] = False, 0.0
        self.kalman.level(not self._height_measured)
        self._touchdowns = np.zeros(4)
        self._twists: deque[tuple[int, Array]] = deque(maxlen=_TWISTS)

    def resume(self, last: Belief | None) -> None:
        super().resume(last)
        self.kalman.under_way = True
        if self._located:  # After a pause, the heading that it had leads, and rivals doubt it.
            self.kalman.unseen[5, 5] = (_KEPT_HEADING if last else _LOST_HEADING) ** 2
        elif last:
            self.kalman.unseen[5, 5] = _LOST_HEADING**2
        self.kalman.level(not self._height_measured and "odom" not in self.observations)

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        if channel != self._port.name:
            return super().receive(channel, signal, now)
        values = self._port.read(signal)
        if usable := values is not None and finite(values):
            self._touchdowns = values[feet.TOUCHDOWNS - feet.FOOTHOLDS :]  # type: ignore[index]
        return usable

    def observe(self, channel: str, signal: Any) -> None:
        self.kalman.allow_for(self.joints.speed_std)

    def odometry(self, stamp: int, belief: Belief | None) -> Odometry:
        odometry = super().odometry(stamp, belief)
        if belief:
            widen_pose(belief.x, odometry.pose_covariance)
        return odometry

    def speeds_at(self, stamp: int, base: Any) -> Array:
        """Since an older sample of the joints, the feet are taken to have kept their velocities.

        If the joints kept theirs, a body that begins to turn would seem to drag its feet along, and
        the leg controller's answer to that would shake it.
        """
        joints = self.joints
        if base is None or joints.stamp is None or not len(joints.position):
            return joints.velocity
        self._twists.append((stamp, base.twist))
        if joints.stamp >= stamp and len(self._twists) > 1:  # The first compiles, in `prepare`.
            return joints.velocity
        later, then = self._twists[-1]
        for earlier, twist in reversed(self._twists):
            share = (later - max(joints.stamp, earlier)) / max(later - earlier, 1)
            later, then = earlier, then + share * (twist - then)
            if earlier <= joints.stamp:
                break
        robot, speeds = self.kalman.robot, joints.velocity.copy()
        change = base.twist - then
        leave_feet(robot.tree.array, robot.leg_table, robot.height, joints.position, change, speeds)
        return speeds

    def extend(self, timeline: Timeline, stamp: int) -> None:
        if timeline.end is None:
            self._began = stamp
        self.observations["joint_states"].starts = stamp >= self._began + self._patience
        super().extend(timeline, stamp)

    def interval(
        self, before: tuple[int, Imu], after: tuple[int, Imu], old: Array | None
    ) -> tuple[Array, Array]:
        (since, previous), (stamp, imu) = before, after
        u, density = super().interval(before, after, old)
        _add_legs(
            previous.angular_velocity, imu.angular_velocity, imu.linear_acceleration,
            self._touchdowns, stamp / SECOND, (stamp - since) / SECOND, self._period, u, density,
        )  # fmt: skip
        if old is not None:
            u[PLANNED:] = old[PLANNED:]
        return u, density


def late_joints(sensors: Sequence[Channel]) -> tuple[str, ...]:
    """Return a warning if the joints' samples get too old for the leg controller's defaults."""
    channels = {channel.name: channel for channel in sensors}
    joints = channels["joint_states"]
    age = (joints.period + joints.delay - channels["imu"].delay) / SECOND
    if age <= _OLDEST:
        return ()
    return (
        f"joint_states get up to {1e3 * age:.0f} ms older than the IMU, so the legs may shake"
        f" unless their controller's bandwidth is at most {0.3 / age:.0f} rad/s",
    )
