"""A quadruped's EKF: the IMU, and leg odometry through the positions of the feet.

The feet are states, as in Bloesch et al., "State estimation for legged robots" (2012). A foot that
stands stays where it is, apart from its rolling; any other is free to be anywhere.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.errors import within
from robot_dynamics.estimation.fixes import fixes
from robot_dynamics.estimation.jointed import FloatingProcess
from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.geometry.rotations import (
    Quat,
    from_angles,
    heading,
    put_quat,
    quat,
    rotate,
    unrotate,
)
from robot_dynamics.geometry.space import Block, plus, scalar
from robot_dynamics.geometry.vectors import Vec, add, cross, dot, norm, put, scale, sub, vec
from robot_dynamics.jit import Array, Indices, inline, kernel
from robot_dynamics.lanes import release, scratch
from robot_dynamics.models import feet
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY, ORIENTATION, VELOCITY
from robot_dynamics.models.inertial import GYRO_BIAS, Inertial
from robot_dynamics.models.leg_motion import leave_feet
from robot_dynamics.models.legs import RADIUS
from robot_dynamics.models.quadruped import Quadruped
from robot_dynamics.multibody import kinematics
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.spatial import at_point, spatial, step_along
from robot_dynamics.parts.part import Channel
from robot_dynamics.sensors.joints import JointMeasurement
from robot_dynamics.sensors.sensor import Observation
from robot_dynamics.signals import SECOND, Imu, finite

# After the inertial state: the feet's centres, for how many samples each has stood, where its sole
# was when it last did, the height of the level ground, and when the joints were last sampled. All
# but the first only remember.
_FEET, _STOOD, _SOLES, _LEVEL, _SAMPLED = 16, 28, 32, 44, 45
_BLOCKS = (
    Block("foot_position", "m", feet.AXES),
    Block("stood", "", feet.FEET),
    Block("foothold", "m", feet.AXES),
    scalar("level", "m"),
    scalar("sampled", "s"),
)
_UNSURE = _STOOD - 1  # How many tangent coordinates have a variance.
# An input is the inertial model's, the IMU's latest sample, and whether each foot should stand.
_GYRO, _ACCELEROMETER, _PLANNED = 6, 9, 12
# `noise`: the time [s] since the last sample, the variance of a foot's measured position, the speed
# from which it slips, its creep [m²/s], and how uneven level ground may be [m].
_PERIOD, _VARIANCE, _SLIP, _CREEP, _EVEN = range(5)
_LONGEST_ROLL = 0.1  # [s]
_FREE = 1.0  # [m²]
_SHAKING = 1.5  # Times the square of a change in rate, the variance of the mean rate over it.
_UNSEEN_RATE, _UNSEEN_FORCE = 0.2, 5.0  # [rad/s] and [m/s²] by which a lost sample may differ
_TWISTS = 100  # How many of the base's are kept, for joint samples that are older than the IMU's.
_OLDEST = 0.012  # [s] by which they may be, without a warning
_SETTLED = 5.0  # samples for which a foot has stood when its height counts


@inline
def _observe(P: Array, H: Array, residual: float, variance: float, shift: Array, PH: Array) -> None:
    """Take one scalar measurement. `shift` is the correction of the mean so far."""
    for i in range(_UNSURE):
        PH[i] = 0.0
    for j in range(_UNSURE):
        if H[j] != 0.0:
            residual -= H[j] * shift[j]
            for i in range(_UNSURE):
                PH[i] += H[j] * P[j, i]
    for j in range(_UNSURE):
        variance += H[j] * PH[j]
        H[j] = 0.0
    for i in range(_UNSURE):
        gain = PH[i] / variance
        shift[i] += gain * residual
        for j in range(_UNSURE):
            P[i, j] -= gain * PH[j]


@inline
def _attach(P: Array, column: int, q_WB: Quat, p_BF: Vec) -> None:
    """Give a foot that is placed from the base the base's errors, so it tells nothing of them."""
    for k in range(3):
        lever = cross(p_BF, unrotate(q_WB, (1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2))))
        for j in range(_UNSURE):
            P[column + k, j] = P[k, j]
            for i in range(3):
                P[column + k, j] += lever[i] * P[D_ORIENTATION + i, j]
        for j in range(_UNSURE):
            P[j, column + k] = P[j, k] + dot(lever, vec(P[j], D_ORIENTATION))


@kernel
def _measure_legs(
    tree: Array,
    legs: Array,
    layout: Indices,
    joints: Array,
    u: Array,
    noise: Array,
    x: Array,
    P: Array,
) -> None:
    """Make x and P the posterior, given the joints' positions and velocities."""
    n, dt = len(joints) // 2, noise[_PERIOD]
    work, rows = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), scratch(0.0, 5, len(x) + n)
    q, v, H, shift, PH = rows[0], rows[1], rows[2], rows[3], rows[4]
    for i in range(rows.shape[1]):
        q[i] = v[i] = H[i] = shift[i] = 0.0
    q_WB = quat(x, ORIENTATION)
    q[6] = 1.0  # The legs are placed in the base's frame.
    put(v, 0, unrotate(q_WB, vec(x, VELOCITY)))
    put(v, 3, sub(vec(u, _GYRO), vec(x, GYRO_BIAS)))
    for i in range(n):
        q[7 + i], v[6 + i] = joints[i], joints[n + i]
    kinematics.place(tree, q, work)
    kinematics.move(tree, v, work)
    doubt = (
        P[D_VELOCITY, D_VELOCITY]
        + P[D_VELOCITY + 1, D_VELOCITY + 1]
        + P[D_VELOCITY + 2, D_VELOCITY + 2]
    )

    # A foot rolls on the plane of the last footholds.
    across = sub(vec(x, _SOLES), vec(x, _SOLES + 9)), sub(vec(x, _SOLES + 3), vec(x, _SOLES + 6))
    up = cross(across[1], across[0])
    up = scale(1.0 / norm(up), up) if up[2] > 0.5 * norm(up) else (0.0, 0.0, 1.0)

    landed = -1
    for foot in range(4):
        leg, own, column = legs[foot], _FEET + 3 * foot, _FEET - 1 + 3 * foot
        p_BF, twist = kinematics.frame(leg, work)[1], spatial(work[int(leg[at.CARRIER])], at.V)
        rolling = cross(rotate(q_WB, twist[0]), scale(leg[RADIUS], up))
        slip = norm(sub(rotate(q_WB, at_point(twist, p_BF)), rolling))
        stands = u[_PLANNED + foot] > 0.0 and slip < noise[_SLIP] + 3.0 * math.sqrt(doubt)
        if stands and x[_STOOD + foot] > 0.0:
            put(x, own, step_along(vec(x, own), dt, rolling))
            spread = dt * noise[_CREEP] + (dt * slip) ** 2
        else:
            put(x, own, add(vec(x, 0), rotate(q_WB, p_BF)))
            _attach(P, column, q_WB, p_BF)
            spread = _FREE
        x[_STOOD + foot] = x[_STOOD + foot] + 1.0 if stands else 0.0
        landed = foot if x[_STOOD + foot] == _SETTLED else landed
        expected = unrotate(q_WB, sub(vec(x, own), vec(x, 0)))
        for k in range(3):
            P[column + k, column + k] += spread
        for k in range(3):
            axis = (1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2))
            put(H, 0, scale(-1.0, rotate(q_WB, axis)))
            put(H, column, rotate(q_WB, axis))
            put(H, D_ORIENTATION, cross(axis, expected))
            _observe(P, H, dot(axis, sub(p_BF, expected)), noise[_VARIANCE], shift, PH)
        if stands:
            put(x, _SOLES + 3 * foot, sub(vec(x, own), (0.0, 0.0, leg[RADIUS])))

    # Where the last four footholds are level, the ground is taken to be flat. A new level begins
    # where they are level with each other but not with the old one.
    lowest, highest = math.inf, -math.inf
    for foot in range(4):
        height = x[_SOLES + 3 * foot + 2]
        lowest, highest = min(lowest, height), max(highest, height)
    if landed >= 0 and highest - lowest < noise[_EVEN]:
        if not lowest - noise[_EVEN] < x[_LEVEL] < highest + noise[_EVEN]:
            x[_LEVEL] = 0.5 * (lowest + highest)
        for foot in range(4):
            if x[_STOOD + foot] == _SETTLED:
                H[_FEET + 1 + 3 * foot] = 1.0
                miss = x[_LEVEL] + legs[foot, RADIUS] - x[_FEET + 2 + 3 * foot]
                _observe(P, H, miss, (0.5 * noise[_EVEN]) ** 2, shift, PH)
    plus(layout, x, shift, x)
    release(work)
    release(rows)


class LeggedKalman(Kalman):
    """`legs` only picks the values out of a signal, since this filter has no joints."""

    prior_alone: Array  # The covariance with which it starts from the legs.
    under_way = False  # Whether that start is in mid-run.
    unseen: Array  # What is then added to that covariance.

    def __init__(self, model: Quadruped, legs: JointMeasurement, settings: EkfSettings) -> None:
        super().__init__(Inertial(model.parameters.gravity), _BLOCKS)
        self.robot, self._legs, h = model, legs, model.height
        speed = math.sqrt(model.parameters.gravity * h)
        variance = (h * settings.joint_position_std) ** 2 + (1e-3 * h) ** 2
        self._noise = np.array((0.0, variance, 0.06 * speed, (0.002 * h) ** 2, 0.0))

    def level(self, on: bool) -> None:
        """Choose whether even ground holds the height. It would overrule any other sensor."""
        self._noise[_EVEN] = 0.03 * self.robot.height * on

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        return super().predict(belief, u[:_GYRO], density, dt)

    def measure(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        if observation is not self._legs:
            return super().measure(belief, observation, signal, u)
        robot, x, P = self.robot, belief.x.copy(), belief.P.copy()
        joints: Any = self._legs.values(signal)
        time = signal.stamp / SECOND  # The feet roll on while a sample is lost.
        self._noise[_PERIOD], x[_SAMPLED] = min(time - x[_SAMPLED], _LONGEST_ROLL), time
        _measure_legs(
            robot.tree.array, robot.leg_table, self.space.layout, joints, u, self._noise, x, P
        )
        return Belief(x, P), 0.0 if finite(x) else math.nan, 12

    def start(self, observation: Observation, signal: Any, u: Array) -> Belief | None:
        """From the legs, it starts upright to gravity with its feet on the ground."""
        if observation is not self._legs:
            return super().start(observation, signal, u)
        x, (fx, fy, fz), robot = self.prior.x.copy(), vec(u, _ACCELEROMETER), self.robot
        still = abs(math.hypot(fx, fy, fz) / robot.parameters.gravity - 1.0) < 0.3
        if still and not self.under_way:  # In a trot, the force is far from the vertical.
            roll, pitch = math.atan2(fy, fz), math.atan2(-fx, math.hypot(fy, fz))
            put_quat(x, ORIENTATION, from_angles(roll, pitch, heading(quat(x, ORIENTATION))))
        joints: Any = self._legs.values(signal)
        soles = (
            robot.feet(np.concatenate((x[:7], joints[: robot.nu])))[:, 2]
            - robot.leg_table[:, RADIUS]
        )
        if self.under_way:  # Two feet may be in the air.
            soles = np.sort(soles)[:2]
        x[2] = x[2] or -soles.mean()
        x[_LEVEL] = soles.mean() + x[2] - self.prior.x[2]
        P = self.prior_alone + self.under_way * self.unseen
        return self.measure(Belief(x, P), observation, signal, u)[0]

    def reopen(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> Belief | None:
        """The feet have been carried along, so none stands where it did."""
        x = belief.x.copy()
        x[_STOOD:_SOLES] = 0.0
        return super().reopen(Belief(x, belief.P), observation, signal, u)


class LeggedProcess(FloatingProcess):
    """Without foot switches: `foot_plan` says which feet should stand, and their speed if they do.

    Without odometry, it counts position and heading from where it starts.
    """

    kalman: LeggedKalman

    def __init__(
        self, model: Quadruped, sensors: Sequence[Channel], estimate: Channel, settings: EkfSettings
    ) -> None:
        super().__init__(model, sensors, estimate, settings)
        channels = {channel.name: channel for channel in sensors}
        legs = JointMeasurement(model, model.space, 0.0, None)
        self._located = located = bool(fixes(sensors))
        self.kalman = LeggedKalman(model, legs, settings)
        self.believe({}, self._FLOOR, sensors, settings)
        self.observations["joint_states"] = legs
        x, P = self.kalman.prior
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
            unseen[:6, :6] = np.diag(np.square((10, 10, 10 * located, 0.1, 0.1, located)))
        self._port = feet.PORTS[1]
        self.inputs += (Channel(self._port.name, self._port.signal, repeated=True),)

    def reset(self, real_time: bool, command_timeout: float) -> None:
        super().reset(real_time, command_timeout)
        self.kalman.under_way = False
        self.kalman.level(not self._located)
        self._touchdowns = np.zeros(4)
        self._twists: deque[tuple[int, Array]] = deque(maxlen=_TWISTS)

    def resume(self, last: Belief | None) -> None:
        super().resume(last)
        self.kalman.under_way = True
        self.kalman.level(not self._located and "odom" not in self.observations)

    def observe(self, channel: str, signal: Any) -> None:
        if channel == "joint_states":
            super().receive(channel, signal, signal.stamp)

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        if channel != self._port.name:
            return super().receive(channel, signal, now)
        values = self._port.read(signal)
        if usable := values is not None and finite(values):
            self._touchdowns = values[feet.TOUCHDOWNS - feet.FOOTHOLDS :]  # type: ignore[index]
        return usable

    def speeds_at(self, stamp: int, base: Any) -> Array:
        """Since an older sample of the joints, the feet are taken to have kept their velocities.

        If the joints kept theirs, a body that begins to turn would seem to drag its feet along, and
        the leg controller's answer to that would shake it.
        """
        if base is None or self._stamp is None:
            return self._velocity
        self._twists.append((stamp, base.twist.copy()))
        if self._stamp >= stamp and len(self._twists) > 1:  # The first compiles, in `prepare`.
            return self._velocity
        later, then = self._twists[-1]
        for earlier, twist in reversed(self._twists):
            share = (later - max(self._stamp, earlier)) / max(later - earlier, 1)
            later, then = earlier, then + share * (twist - then)
            if earlier <= self._stamp:
                break
        robot, speeds = self.kalman.robot, self._velocity.copy()
        change = base.twist - then
        leave_feet(robot.tree.array, robot.leg_table, robot.height, self._position, change, speeds)
        return speeds

    def extend(self, timeline: Timeline, stamp: int) -> None:
        if timeline.end is None:
            self._began = stamp
        self.observations["joint_states"].starts = stamp >= self._began + self._patience
        super().extend(timeline, stamp)

    def interval(
        self, before: tuple[int, Imu], after: tuple[int, Imu], old: Array | None
    ) -> tuple[Array, Array]:
        stamp, imu = after
        turned = imu.angular_velocity - before[1].angular_velocity
        u, density = super().interval(before, after, old)
        # The legs shake the body faster than the gyro is sampled.
        density[D_ORIENTATION : D_ORIENTATION + 3] += _SHAKING * self._period * turned**2
        if (unseen := (stamp - before[0]) / SECOND - self._period) > 0.5 * self._period:
            # A foot may have landed while a sample was lost.
            share = unseen**2 / (unseen + self._period)
            density[D_ORIENTATION : D_ORIENTATION + 3] += share * _UNSEEN_RATE**2
            density[D_VELOCITY : D_VELOCITY + 3] += share * _UNSEEN_FORCE**2
        planned = self._touchdowns <= stamp / SECOND if old is None else old[_PLANNED:]
        return np.concatenate((u, imu.angular_velocity, imu.linear_acceleration, planned)), density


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
