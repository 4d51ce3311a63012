"""Correct the inertial process by the joints, through the positions of the contact points.

The points are states, as in Bloesch et al., "State estimation for legged robots" (2012). A point
that stands stays where it is, apart from its rolling; any other is free to be anywhere.
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.matrices import add_row, add_rows
from robot_dynamics.core.geometry.rotations import Quat, quat, rotate, unrotate
from robot_dynamics.core.geometry.space import StateSpace, plus
from robot_dynamics.core.geometry.vectors import Vec, add, cross, dot, norm, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.records.fields import IndexMatrix, Matrices, Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND, JointState
from robot_dynamics.estimation.contacts import state
from robot_dynamics.estimation.contacts.heading import UP, follow, lever
from robot_dynamics.estimation.contacts.state import ERRORS, FOOTHOLD, LEVEL, NEVER, POINTS, STOOD
from robot_dynamics.estimation.inertial.joint_filter import JointFilter
from robot_dynamics.estimation.inertial.strapdown import GYRO_BIAS, unit
from robot_dynamics.estimation.kalman.correction import Correction
from robot_dynamics.models.contact_points import RADIUS, SHARED, ContactPoints
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY, ORIENTATION, VELOCITY
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.spatial import at_point, spatial, step_along

# An input is the strapdown model's, the IMU's latest sample, and whether each point may stand.
GYRO, ACCELEROMETER, ALLOWED = 6, 9, 12
_MAX_ROLL_TIME = 0.1  # [s] for which points roll on through a gap
_FREE_VARIANCE = 1.0  # [m²]
_SLIP_TIME = 0.05  # [s] for which a slip keeps its direction, so that it does not average out
_SETTLED_SAMPLES = 5.0  # for which a point has stood when its height counts
_LANDING_TIME = 0.5  # [s] after a start, by when a robot that was set down has come to rest


@routine
def _observe(P: Array, H: Array, residual: float, variance: float, shift: Array, PH: Array) -> None:
    """Take one scalar measurement, and clear H. `shift` is the correction of the mean so far."""
    add_rows(H, 1.0, P, 0.0, PH)
    for j in range(len(P)):
        if H[j] != 0.0:
            residual -= H[j] * shift[j]
            variance += H[j] * PH[j]
            H[j] = 0.0
    inverse = 1.0 / variance
    add_row(residual * inverse, PH, shift)
    for i in range(len(P)):
        add_row(-PH[i] * inverse, PH, P[i])


@routine
def _couple(P: Array, row: int, column: int, slope: Vec) -> None:
    """Add to three errors from `row` on the multiples `slope` of the error in `column`."""
    for k in range(3):
        add_row(slope[k], P[column], P[row + k])
    for j in range(len(P)):
        put(P[j], row, step_along(vec(P[j], row), P[j, column], slope))


@routine
def _copy_error(P: Array, source: int, target: int) -> None:
    for j in range(len(P)):
        P[target, j] = P[j, target] = P[source, j]
    P[target, target] = P[source, target] = P[target, source] = P[source, source]


@routine
def _move(x: Array, P: Array, own: int, step: Vec) -> None:
    """Move the point at `own` in x by a step that turns with the base."""
    for k in range(3):
        _couple(P, own - 1, D_ORIENTATION + k, cross(rotate(quat(x, ORIENTATION), unit(k)), step))
    put(x, own, add(vec(x, own), step))


@routine
def _drift_by(x: Array, P: Array, shift: Array, row: int, error: int, slope: Vec) -> None:
    _couple(P, row, ERRORS - 1 + error, slope)
    put(shift, row, step_along(vec(shift, row), x[ERRORS + error], slope))


@inline
def _drift(x: Array, P: Array, count: int, shift: Array, turn: float, dt: float) -> None:
    """Let the legs' errors shift and turn the whole state, over dt [s] and a `turn` [rad].

    Only a fix can show that. If they moved just the feet, they would be fitted to the gyro's noise.
    """
    v_W, up_B = vec(x, VELOCITY), unrotate(quat(x, ORIENTATION), UP)
    for body in range(1 + count):  # The base, and then the points.
        _drift_by(x, P, shift, POINTS - 4 + 3 * body if body else 0, 0, scale(dt, v_W))
    for error in range(1, 3):
        angle = turn if error == 1 else dt * norm(v_W)
        _drift_by(x, P, shift, D_ORIENTATION, error, scale(angle, up_B))
        _drift_by(x, P, shift, D_VELOCITY, error, scale(angle, cross(UP, v_W)))
        for own in range(POINTS, POINTS + 3 * count, 3):
            _drift_by(x, P, shift, own - 1, error, scale(angle, cross(UP, lever(x, own))))


@inline
def _velocity_variance(P: Array, q_WB: Quat, v_B: Vec) -> float:
    """Return the trace of the velocity's covariance in the body frame, which has no heading."""
    total = 0.0
    for k in range(3):
        by_velocity, by_turn = rotate(q_WB, unit(k)), cross(unit(k), v_B)
        for i in range(3):
            total += by_velocity[i] * dot(by_velocity, vec(P[D_VELOCITY + i], D_VELOCITY))
            total += 2.0 * by_velocity[i] * dot(by_turn, vec(P[D_VELOCITY + i], D_ORIENTATION))
            total += by_turn[i] * dot(by_turn, vec(P[D_ORIENTATION + i], D_ORIENTATION))
    return max(total, 0.0)


@inline
def _ground_normal(rows: Array) -> Vec:
    """Return the normal of the plane that fits the last footholds best, unless that is steep."""
    total, count = (0.0, 0.0, 0.0), 0.0
    for i in range(len(rows)):
        if rows[i, STOOD] != NEVER:
            total, count = add(total, vec(rows[i], FOOTHOLD)), count + 1.0
    along_x = along_y = (0.0, 0.0, 0.0)  # Two rows of their scatter matrix.
    for i in range(len(rows)):
        if rows[i, STOOD] != NEVER:
            d = step_along(vec(rows[i], FOOTHOLD), -1.0 / count, total)
            along_x, along_y = step_along(along_x, d[0], d), step_along(along_y, d[1], d)
    ridge = 1e-3 * (along_x[0] + along_y[1])  # It is level across footholds that are in line.
    up = cross(add(along_x, (ridge, 0.0, 0.0)), add(along_y, (0.0, ridge, 0.0)))
    return scale(1.0 / norm(up), up) if up[2] > 0.5 * norm(up) else UP


@inline
def _hold_level(
    points: Array, rows: Array, tolerance: float, x: Array, P: Array, vectors: Array
) -> bool:
    """Measure the height of each point that has just settled, if the last footholds are level.

    Tell whether they are. A new level begins where they are level with each other, but not with
    the old one. `vectors` holds H, `shift` and PH for `_observe`.
    """
    lowest, highest, level = math.inf, -math.inf, LEVEL - 1
    for i in range(len(rows)):
        if rows[i, STOOD] != NEVER:
            height = rows[i, FOOTHOLD + 2]
            lowest, highest = min(lowest, height), max(highest, height)
    if not 0.0 <= highest - lowest < tolerance:
        return False
    for i in range(len(rows)):
        if rows[i, STOOD] == _SETTLED_SAMPLES:
            z, H = POINTS + 2 + 3 * i, vectors[0]
            if not lowest - tolerance < x[LEVEL] < highest + tolerance:
                x[LEVEL] = 0.5 * (lowest + highest)
                _copy_error(P, z - 1, level)  # It is known no better than this point.
                P[level, level] += tolerance**2
            H[z - 1], H[level] = 1.0, -1.0
            residual = x[LEVEL] + points[i, RADIUS] - x[z]
            variance = points[i, SHARED] * (0.5 * tolerance) ** 2
            _observe(P, H, residual, variance, vectors[1], vectors[2])
    return True


class ContactUpdate(Correction):
    """The correction by the joints' positions and speeds. No gate applies, so its NIS is zero.

    The state has `size` values, and begins with those of `space`.
    """

    unevenness: float  # [m] that level ground may have
    squares: Matrices  # The work of `follow`.
    _variance: float  # [m²] of a point's measured position
    _creep: float  # [m²/s] of a point that stands
    _slip: float  # [m/s] from which it slips
    _lever: float  # [m] from the noise of the joints' speeds to that of a point's
    _clearance: float  # How far [m] above the lowest one a point may stand,
    _support: float  # and the least upward specific force [m/s²] with which any does.
    _joints: JointFilter
    _tree: Array
    _points: Matrix
    _layout: IndexMatrix
    _vectors: Matrix
    _q: Array
    _v: Array
    _before: Array

    def __init__(
        self,
        points: ContactPoints,
        joints: JointFilter,
        gravity: float,
        space: StateSpace,
        size: int,
    ) -> None:
        leg, count, n = points.size, len(joints.names), space.tangent_size
        self.size, self.dimension, self._joints = 2 * count, 3 * len(points.names), joints
        std = leg * math.hypot(joints.position_std, 5e-4)
        self._variance, self._creep = std**2, (0.002 * leg) ** 2
        self._slip, self._lever = 0.06 * math.sqrt(gravity * leg), 4.0 * leg
        self._clearance = math.inf if points.plan else 0.005 * leg + 3 * std
        self._support = -math.inf if points.plan else gravity / 3
        self._tree, self._points, self._layout = (
            points.tree.array.copy(),
            points.table,
            space.layout,
        )
        self._vectors, self.squares = np.zeros((3, n)), np.array((np.eye(n), np.eye(n)))
        self._q, self._v, self._before = np.zeros(7 + count), np.zeros(6 + count), np.zeros(size)

    def sample(self, signal: JointState) -> Array:
        values: Array = self._joints.term.values(signal)
        return values

    def signal(self, stamp: int, sample: Array) -> JointState:
        return JointState(stamp, self._joints.names, *sample.reshape(2, -1).copy())

    @method
    def apply(self, stamp: int, sample: Array, u: Array, x: Array, P: Matrix) -> float:
        tree, points, vectors, time = self._tree, self._points, self._vectors, stamp / SECOND
        n, count, memory = len(self._joints.position), len(points), x[len(P) + 1 :]
        rows = table(memory, state.MEMORY_SIZE, count, state.ROW_SIZE)
        dt, memory[state.SAMPLED] = min(time - memory[state.SAMPLED], _MAX_ROLL_TIME), time
        memory[state.AGE] += max(dt, 0.0)

        # Place and move the links, in the base's frame.
        work, q, v = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), self._q, self._v
        H, shift, PH = vectors[0], vectors[1], vectors[2]
        for i in range(len(H)):
            H[i] = shift[i] = 0.0
        q_WB, q[6] = quat(x, ORIENTATION), 1.0
        put(v, 0, unrotate(q_WB, vec(x, VELOCITY)))
        put(v, 3, sub(vec(u, GYRO), vec(x, GYRO_BIAS)))
        for i in range(n):
            q[7 + i], v[6 + i] = sample[i], sample[n + i]
        kinematics.place(tree, q, work)
        kinematics.move(tree, v, work)

        # Find what a point must keep to if it stands.
        noise = self._lever * self._joints.speed_std  # which must not be taken for slip
        unseen = _velocity_variance(P, q_WB, vec(v, 0))  # A slip of this size cannot be detected.
        max_slip = math.hypot(self._slip, noise) + 3.0 * math.sqrt(unseen)
        creep = max(self._creep, dt * unseen)
        supported = rotate(q_WB, vec(u, ACCELEROMETER))[2] > self._support
        normal, lowest = _ground_normal(rows), math.inf
        for i in range(count):
            height = rotate(q_WB, kinematics.frame(points[i], work)[1])[2] - points[i, RADIUS]
            lowest = height if height < lowest else lowest

        for i in range(count):
            point, row, own = points[i], rows[i], POINTS + 3 * i
            p_BP, twist = (
                kinematics.frame(point, work)[1],
                spatial(work[int(point[at.CARRIER])], at.V),
            )
            stood, row[STOOD] = row[STOOD], min(row[STOOD], 0.0)
            if math.isnan(norm(p_BP)):  # A joint of this leg has no position.
                continue
            rolling = cross(rotate(q_WB, twist[0]), scale(point[RADIUS], normal))
            slip = norm(sub(rotate(q_WB, at_point(twist, p_BP)), rolling))
            low = rotate(q_WB, p_BP)[2] - point[RADIUS] <= lowest + self._clearance
            stands = u[ALLOWED + i] > 0.0 and supported and low and slip < max_slip

            # Predict it. One placed from the base has the base's errors, so shows none of them.
            sliding = max(dt * slip * slip, _SLIP_TIME * (slip * slip - noise * noise))
            step, variance = scale(dt, rolling), point[SHARED] * dt * (creep + sliding)
            if not (stands and stood > 0.0):
                step, variance = rotate(q_WB, p_BP), _FREE_VARIANCE
                put(x, own, vec(x, 0))
                for k in range(3):
                    _copy_error(P, k, own - 1 + k)
            _move(x, P, own, step)
            for k in range(own - 1, own + 2):
                P[k, k] += variance

            # Measure it. The points of a link share the encoders' noise, so each counts for less.
            expected = unrotate(q_WB, lever(x, own))
            for k in range(3):
                put(H, 0, scale(-1.0, rotate(q_WB, unit(k))))
                put(H, own - 1, rotate(q_WB, unit(k)))
                put(H, D_ORIENTATION, cross(unit(k), expected))
                _observe(P, H, p_BP[k] - expected[k], point[SHARED] * self._variance, shift, PH)
            if stands:
                row[STOOD] = max(stood, 0.0) + 1.0
                put(row, FOOTHOLD, sub(vec(x, own), (0.0, 0.0, point[RADIUS])))

        landed = memory[state.AGE] > _LANDING_TIME
        if landed and _hold_level(points, rows, self.unevenness, x, P, vectors):
            memory[state.WAY] += dt * x[VELOCITY]
            memory[state.WAY + 1] += dt * x[VELOCITY + 1]
        _drift(x, P, count, shift, dt * rotate(q_WB, vec(v, 3))[2], dt)
        copy(x, self._before)
        plus(self._layout, x, shift, x)
        follow(self._before, x, count, P, self.squares)
        release(work)
        total = 0.0
        for i in range(len(x)):
            total += x[i]
        return 0.0 if math.isfinite(total) else math.nan
