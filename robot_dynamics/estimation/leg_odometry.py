"""Leg odometry: a filter's correction by the joints, through the positions of the feet.

The feet are states, as in Bloesch et al., "State estimation for legged robots" (2012). A foot that
stands stays where it is, apart from its rolling; any other is free to be anywhere.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import Quat, heading, put_quat, quat, rotate, unrotate
from robot_dynamics.core.geometry.space import plus
from robot_dynamics.core.geometry.vectors import Vec, add, cross, dot, norm, put, scale, sub, vec
from robot_dynamics.core.jit import Array, Indices, inline, kernel, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.signals import SECOND
from robot_dynamics.estimation.heading import follow
from robot_dynamics.estimation.inertial import GYRO_BIAS
from robot_dynamics.estimation.inertial_kalman import InertialKalman
from robot_dynamics.estimation.kalman import Belief, make_belief
from robot_dynamics.estimation.leg_state import (
    AGE,
    BLOCKS,
    ERRORS,
    FEET,
    LEVEL,
    SAMPLED,
    SOLES,
    STOOD,
    TANGENT_SIZE,
    WAY,
)
from robot_dynamics.estimation.settings import EkfSettings
from robot_dynamics.models.discrete import copy
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY, ORIENTATION, VELOCITY
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.spatial import at_point, spatial, step_along
from robot_dynamics.robots.legged.models.legs import RADIUS
from robot_dynamics.robots.legged.models.quadruped import Quadruped
from robot_dynamics.sensors.imu import tilted
from robot_dynamics.sensors.joints import JointMeasurement
from robot_dynamics.sensors.measurement import Observation

# An input is the inertial model's, the IMU's latest sample, and whether each foot should stand.
GYRO, ACCELEROMETER, PLANNED, U_SIZE = 6, 9, 12, 16
# `noise`: the variance of a foot's measured position, the speed from which it slips, its creep
# [m²/s], and how uneven level ground may be [m].
_VARIANCE, _SLIP, _CREEP, _EVEN = range(4)
_LONGEST_ROLL = 0.1  # [s]
_FREE = 1.0  # [m²]
_SETTLED = 5.0  # samples for which a foot has stood when its height counts
_LANDED = 0.5  # [s] after a start, by when a robot that was set down has come to rest on the ground
_UNEVEN = 0.1  # standing heights by which the ground under a robot may differ from its feet's mean
_UP = (0.0, 0.0, 1.0)


@inline
def _observe(P: Array, H: Array, residual: float, variance: float, shift: Array, PH: Array) -> None:
    """Take one scalar measurement. `shift` is the correction of the mean so far."""
    for i in range(TANGENT_SIZE):
        PH[i] = 0.0
    for j in range(TANGENT_SIZE):
        if H[j] != 0.0:
            residual -= H[j] * shift[j]
            for i in range(TANGENT_SIZE):
                PH[i] += H[j] * P[j, i]
    for j in range(TANGENT_SIZE):
        variance += H[j] * PH[j]
        H[j] = 0.0
    for i in range(TANGENT_SIZE):
        gain = PH[i] / variance
        shift[i] += gain * residual
        for j in range(TANGENT_SIZE):
            P[i, j] -= gain * PH[j]


@inline
def _attach(P: Array, column: int, q_WB: Quat, p_BF: Vec) -> None:
    """Give a foot that is placed from the base the base's errors, so it tells nothing of them."""
    for k in range(3):
        lever = cross(p_BF, unrotate(q_WB, (1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2))))
        for j in range(TANGENT_SIZE):
            P[column + k, j] = P[k, j]
            for i in range(3):
                P[column + k, j] += lever[i] * P[D_ORIENTATION + i, j]
        for j in range(TANGENT_SIZE):
            P[j, column + k] = P[j, k] + dot(lever, vec(P[j], D_ORIENTATION))


@inline
def _couple(P: Array, row: int, column: int, slope: Vec) -> None:
    """Add to three errors from `row` on the multiples `slope` of the error in `column`."""
    for k in range(3):
        for j in range(TANGENT_SIZE):
            P[row + k, j] += slope[k] * P[column, j]
        for j in range(TANGENT_SIZE):
            P[j, row + k] += slope[k] * P[j, column]


@routine
def _roll(x: Array, P: Array, own: int, step: Vec) -> None:
    """Move a standing foot, which is at `own` in x, by a step that turns with the base."""
    for k in range(3):
        axis_W = rotate(quat(x, ORIENTATION), (1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2)))
        _couple(P, own - 1, D_ORIENTATION + k, cross(axis_W, step))
    put(x, own, add(vec(x, own), step))


@routine
def _drift_by(x: Array, P: Array, shift: Array, row: int, error: int, slope: Vec) -> None:
    _couple(P, row, ERRORS - 1 + error, slope)
    put(shift, row, step_along(vec(shift, row), x[ERRORS + error], slope))


@routine
def _drift(x: Array, P: Array, shift: Array, turn: float, dt: float) -> None:
    """Let the legs' errors shift and turn the whole state, over dt [s] and a `turn` [rad].

    Only a fix can show that. If they moved just the feet, they would be fitted to the gyro's noise.
    """
    v_W, up_B = vec(x, VELOCITY), unrotate(quat(x, ORIENTATION), _UP)
    for body in range(5):  # The base, and then the feet.
        _drift_by(x, P, shift, FEET - 4 + 3 * body if body else 0, 0, scale(dt, v_W))
    for error in range(1, 3):
        angle = turn if error == 1 else dt * norm(v_W)
        _drift_by(x, P, shift, D_ORIENTATION, error, scale(angle, up_B))
        _drift_by(x, P, shift, D_VELOCITY, error, scale(angle, cross(_UP, v_W)))
        for own in range(FEET, FEET + 12, 3):
            around = cross(_UP, sub(vec(x, own), vec(x, 0)))
            _drift_by(x, P, shift, own - 1, error, scale(angle, around))


@inline
def _velocity_variance(P: Array, q_WB: Quat, v_B: Vec) -> float:
    """Return the trace of the velocity's covariance in the body frame, which has no heading."""
    total = 0.0
    for k in range(3):
        axis = (1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2))
        by_velocity, by_turn = rotate(q_WB, axis), cross(axis, v_B)
        for i in range(3):
            total += by_velocity[i] * dot(by_velocity, vec(P[D_VELOCITY + i], D_VELOCITY))
            total += 2.0 * by_velocity[i] * dot(by_turn, vec(P[D_VELOCITY + i], D_ORIENTATION))
            total += by_turn[i] * dot(by_turn, vec(P[D_ORIENTATION + i], D_ORIENTATION))
    return max(total, 0.0)


@kernel
def _measure_legs(
    tree: Array,
    legs: Array,
    layout: Indices,
    joints: Array,
    time: float,
    u: Array,
    noise: Array,
    x: Array,
    P: Array,
) -> bool:
    """Make x and P the posterior, given the joints' positions and velocities. False on a NaN."""
    n = len(joints) // 2
    dt, x[SAMPLED] = min(time - x[SAMPLED], _LONGEST_ROLL), time  # Feet roll on through a gap.
    work, rows = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), scratch(0.0, 6, len(x) + n)
    q, v, H, shift, PH, before = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5]
    for i in range(rows.shape[1]):
        q[i] = v[i] = H[i] = shift[i] = 0.0
    q_WB = quat(x, ORIENTATION)
    q[6] = 1.0  # The legs are placed in the base's frame.
    put(v, 0, unrotate(q_WB, vec(x, VELOCITY)))
    put(v, 3, sub(vec(u, GYRO), vec(x, GYRO_BIAS)))
    for i in range(n):
        q[7 + i], v[6 + i] = joints[i], joints[n + i]
    kinematics.place(tree, q, work)
    kinematics.move(tree, v, work)
    x[AGE] += max(dt, 0.0)
    slipping = noise[_SLIP] + 3.0 * math.sqrt(_velocity_variance(P, q_WB, vec(v, 0)))
    yaw_rate = rotate(q_WB, vec(v, 3))[2]

    # A foot rolls on the plane of the last footholds.
    across = sub(vec(x, SOLES), vec(x, SOLES + 9)), sub(vec(x, SOLES + 3), vec(x, SOLES + 6))
    up = cross(across[1], across[0])
    up = scale(1.0 / norm(up), up) if up[2] > 0.5 * norm(up) else (0.0, 0.0, 1.0)

    landed = -1
    for foot in range(4):
        leg, own, column = legs[foot], FEET + 3 * foot, FEET - 1 + 3 * foot
        p_BF, twist = kinematics.frame(leg, work)[1], spatial(work[int(leg[at.CARRIER])], at.V)
        if math.isnan(norm(p_BF)):  # A joint of this leg has no position.
            x[STOOD + foot] = 0.0
            continue
        rolling = cross(rotate(q_WB, twist[0]), scale(leg[RADIUS], up))
        slip = norm(sub(rotate(q_WB, at_point(twist, p_BF)), rolling))
        stands = u[PLANNED + foot] > 0.0 and slip < slipping
        if stands and x[STOOD + foot] > 0.0:
            _roll(x, P, own, scale(dt, rolling))
            spread = dt * noise[_CREEP] + (dt * slip) ** 2
        else:
            put(x, own, add(vec(x, 0), rotate(q_WB, p_BF)))
            _attach(P, column, q_WB, p_BF)
            spread = _FREE
        x[STOOD + foot] = x[STOOD + foot] + 1.0 if stands else 0.0
        landed = foot if x[STOOD + foot] == _SETTLED else landed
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
            put(x, SOLES + 3 * foot, sub(vec(x, own), (0.0, 0.0, leg[RADIUS])))

    # Where the last four footholds are level, the ground is taken to be flat. A new level begins
    # where they are level with each other but not with the old one.
    lowest, highest = math.inf, -math.inf
    for foot in range(4):
        height = x[SOLES + 3 * foot + 2]
        lowest, highest = min(lowest, height), max(highest, height)
    even = highest - lowest < noise[_EVEN] and x[AGE] > _LANDED
    if even:
        x[WAY] += dt * x[VELOCITY]
        x[WAY + 1] += dt * x[VELOCITY + 1]
    if even and landed >= 0:
        level, sole = LEVEL - 1, FEET + 1 + 3 * landed
        if not lowest - noise[_EVEN] < x[LEVEL] < highest + noise[_EVEN]:
            x[LEVEL] = 0.5 * (lowest + highest)
            for j in range(TANGENT_SIZE):  # It is known no better than the feet that it comes from.
                P[level, j] = P[j, level] = P[sole, j]
            P[level, level] = P[sole, sole] + noise[_EVEN] ** 2
        for foot in range(4):
            if x[STOOD + foot] == _SETTLED:
                H[FEET + 1 + 3 * foot], H[level] = 1.0, -1.0
                miss = x[LEVEL] + legs[foot, RADIUS] - x[FEET + 2 + 3 * foot]
                _observe(P, H, miss, (0.5 * noise[_EVEN]) ** 2, shift, PH)
    _drift(x, P, shift, dt * yaw_rate, dt)
    copy(x, before)
    plus(layout, x, shift, x)
    follow(before, x, P)
    release(work)
    release(rows)
    total = 0.0
    for i in range(len(x)):
        total += x[i]
    return math.isfinite(total)


class LeggedKalman(InertialKalman):
    """`legs` only picks the values out of a signal, since this filter has no joints."""

    prior_alone: Array  # The covariance with which it starts from the legs.
    under_way = False  # Whether that start is in mid-run.
    unseen: Array  # What is then added to that covariance.

    def __init__(self, model: Quadruped, legs: JointMeasurement, settings: EkfSettings) -> None:
        super().__init__(model.parameters.gravity, BLOCKS)
        self.robot, self._legs, h = model, legs, model.height
        self._slip = 0.06 * math.sqrt(model.parameters.gravity * h)
        variance = (h * settings.joint_position_std) ** 2 + (5e-4 * h) ** 2
        self._noise = np.array((variance, self._slip, (0.002 * h) ** 2, 0.0))

    def allow_for(self, speed_std: float) -> None:
        """Keep this noise of the joints' speeds [rad/s] from being taken for slip."""
        self._noise[_SLIP] = math.hypot(self._slip, 4.0 * self.robot.height * speed_std)

    def level(self, on: bool) -> None:
        """Choose whether even ground holds the height. It would overrule any other sensor."""
        self._noise[_EVEN] = 0.03 * self.robot.height * on

    def measure(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        if observation is not self._legs:
            return super().measure(belief, observation, signal, u)
        robot, x, P = self.robot, belief.x.copy(), belief.P.copy()
        sound = _measure_legs(
            robot.tree.array, robot.leg_table, self.space.layout, self._legs.values(signal),
            signal.stamp / SECOND, u, self._noise, x, P,
        )  # fmt: skip
        return make_belief((x, P)), 0.0 if sound else math.nan, 12

    def start(self, observation: Observation, signal: Any, u: Array) -> Belief | None:
        """From the legs, it starts upright to gravity with its feet on the ground."""
        if observation is not self._legs:
            return super().start(observation, signal, u)
        x, force_B, robot = self.prior.x.copy(), vec(u, ACCELEROMETER), self.robot
        still = abs(norm(force_B) / robot.parameters.gravity - 1.0) < 0.3
        if still and not self.under_way:  # In a trot, the force is far from the vertical.
            put_quat(x, ORIENTATION, tilted(force_B, heading(quat(x, ORIENTATION))))
        q = np.concatenate((x[:7], self._legs.values(signal)[: robot.nu]))
        soles = robot.feet(q)[:, 2] - robot.leg_table[:, RADIUS]
        if self.under_way:  # Two feet may be in the air.
            soles = np.sort(soles)[:2]
        # What is not given of the two heights comes from the feet, which may stand on a slope.
        P = self.prior_alone + self.under_way * self.unseen
        guessed = LEVEL - 1 if x[2] else 2
        P[guessed, guessed] += (_UNEVEN * robot.height) ** 2
        x[2] = x[2] or -soles.mean()
        x[LEVEL] = soles.mean() + x[2] - self.prior.x[2]
        return self.measure(Belief(x, P), observation, signal, u)[0]

    def reopen(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> Belief | None:
        """The feet have been carried along, so none stands where it did."""
        x = belief.x.copy()
        x[STOOD:SOLES] = 0.0
        return super().reopen(Belief(x, belief.P), observation, signal, u)
