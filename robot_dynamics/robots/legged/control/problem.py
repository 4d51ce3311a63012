"""The convex MPC problem of a rigid body on any number of point feet, in its sparse form.

Stage k has the variables (u_k, e_{k+1}): each foot's force in the world frame, and the error
from the reference. The error is (rotation, body rate, position, velocity), the first two in the
body frame. Everything is in units of the weight, the standing height h and the time √(h / g), so
one set of weights and tolerances suits every robot.

    minimise    Σ ‖e_{k+1}‖²_Q + ‖u_k - ū_k‖²_R
    subject to  e_{k+1} = A_k e_k + B_k u_k + c_k
                |f_forward| + |f_left| ≤ μ f_z,   f_z ≤ f_max   for each foot

ū shares the weight evenly among the standing feet; without it, R would make the body sag. The
pyramid's corners lie on the cone, straight ahead and to the sides, where most force is needed.
A foot that cannot push has a zero column in B. Bounding its force to zero instead would turn an
inequality into an equality, for which OSQP factorises a second time.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from robot_dynamics.control.qp import NO_BOUND, Problem
from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.geometry.rotations import (
    Quat,
    from_angles,
    inverse,
    log,
    multiply,
    quat,
    unrotate,
)
from robot_dynamics.core.geometry.vectors import (
    Vec,
    add,
    clamp,
    cross,
    dot,
    norm,
    over,
    put,
    scale,
    shorten,
    sub,
    times,
    vec,
)
from robot_dynamics.core.jit import Array, Indices, inline, kernel
from robot_dynamics.models.free_body import (
    GRAVITY,
    INERTIA,
    MASS,
    ORIENTATION,
    POSITION,
    SPIN,
    TORQUE,
    VELOCITY,
)
from robot_dynamics.multibody.algorithms.spatial import step_along
from robot_dynamics.robots.legged.models.quadruped_srb import (
    FRICTION,
    MAX_FORCE,
    SLOPE,
    STANDING_HEIGHT,
)
from robot_dynamics.robots.legged.references.walking_motion import (
    AT_ANGLES,
    AT_POSITION,
    AT_VELOCITY,
    AT_YAW_RATE,
    ROW_SIZE,
)

_E_YAW, _E_POSITION, _E_VELOCITY = 2, 6, 9  # in the error
# A stage's dense block has the columns (e_k, u_k, e_{k+1}), and 12 rows of dynamics, then 5 a foot.
_FORCE_COLUMN = _FOOT_ROW = 12
# A row of a prediction is position, velocity and yaw.
PREDICTED_YAW, PREDICTION_SIZE = 6, 7
_SERIES_TERMS = 9  # Exact to 1e-12 at up to 10 rad/s.
_AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))


class Horizon(NamedTuple):
    """The arrays that an update works on, in the world frame and SI units.

    Kernels take its fields one by one, since Numba needs 5 µs more for each call with a record.
    """

    tick: float  # [s] the length of a stage
    p: Array  # The parameters of the single rigid body, as they are estimated.
    hips: Array  # (feet, 3) in the body frame
    reference: Array  # (stages + 1, ROW_SIZE): now, and at the end of each stage
    prediction: Array  # (stages + 1, PREDICTION_SIZE)
    footholds: Array  # (stages, feet, 3)
    shares: Array  # (stages, feet): ū, which is zero for a foot that cannot push
    feet: Array  # (feet, 3): where each foot stands, or is to land
    landings: Array  # (feet,): the ticks until it lands; zero if it stands
    forces: Array  # (stages, feet, 3)

    @classmethod
    def zeros(cls, stages: int, tick: float, p: Array, hips: Array) -> Horizon:
        """Return one with so many stages, and a foot for each hip."""
        n = len(hips)
        body = np.zeros((stages + 1, ROW_SIZE)), np.zeros((stages + 1, PREDICTION_SIZE))
        footholds, forces = np.zeros((2, stages, n, 3))
        feet = footholds, np.zeros((stages, n)), np.zeros((n, 3)), np.zeros(n), forces
        return cls(tick, p, hips, *body, *feet)


def _pattern(feet: int) -> Array:
    """Return the entries of a stage's block that can be other than zero."""
    mask = np.zeros((12 + 5 * feet, 24 + 3 * feet))
    mask[:6, :6] = np.kron([[1, 1], [0, 1]], np.ones((3, 3)))
    mask[6:12, 6:12] = np.kron([[1, 1], [0, 1]], np.eye(3))
    mask[:6, _FORCE_COLUMN:-12] = 1
    mask[6:12, _FORCE_COLUMN:-12] = np.tile(np.eye(3), (2, feet))
    mask[:12, -12:] = np.eye(12)
    mask[_FOOT_ROW:, _FORCE_COLUMN:-12] = np.kron(np.eye(feet), [[1, 1, 1]] * 4 + [[0, 0, 1]])
    return mask


@inline
def _normal(p: Array) -> Vec:
    """Return the ground's normal."""
    up = (-p[SLOPE], -p[SLOPE + 1], 1.0)
    return scale(1.0 / norm(up), up)


@kernel
def _spin_flow(w_B: Vec, J: Vec, dt: float, work: Array) -> None:
    """Discretise (δθ, δω)' = M (δθ, δω) about the body rate w_B, exactly, by the series of exp.

    Sets work[0] = exp(M dt) and work[1] = ∫ exp(M t) dt, each (6, 6).
    """
    flow, integral, M, term, following = work[0], work[1], work[2], work[3], work[4]
    for j in range(3):
        axis = _AXES[j]
        turning = cross(axis, w_B)
        gyroscopic = over(sub(cross(times(J, w_B), axis), cross(w_B, times(J, axis))), J)
        for i in range(3):
            M[i, j], M[i, 3 + j] = turning[i], axis[i]
            M[3 + i, j], M[3 + i, 3 + j] = 0.0, gyroscopic[i]
    for i in range(6):
        for j in range(6):
            term[i, j] = flow[i, j] = 1.0 * (i == j)
            integral[i, j] = dt * (i == j)
    for n in range(1, _SERIES_TERMS + 1):
        matrices.product(M, term, following)
        for i in range(6):
            for j in range(6):
                term[i, j] = following[i, j] * dt / n
                flow[i, j] += term[i, j]
                integral[i, j] += term[i, j] * dt / (n + 1)


@inline
def _put_force(
    block: Array, column: int, lever: Vec, travel: Vec, q_WB: Quat, J: Vec, dt: float, work: Array
) -> None:
    """Write the columns of -B for a force at this lever from a body that travels so far."""
    integral = work[1]
    for j in range(3):
        spin = over(unrotate(q_WB, cross(lever, _AXES[j])), J)
        for i in range(6):
            block[i, column + j] = -dot(vec(integral[i], 3), spin)
        # The lever changes through the stage. That alters the angle, but not the rate.
        early = over(unrotate(q_WB, cross(travel, _AXES[j])), J)
        for i in range(3):
            block[i, column + j] -= dt * dt / 12.0 * early[i]
        block[_E_POSITION + j, column + j], block[_E_VELOCITY + j, column + j] = -0.5 * dt * dt, -dt


@inline
def _put_pyramids(block: Array, feet: int, yaw: float, p: Array) -> None:
    """Write the outward normals of the four sides, which are the same for each foot."""
    up = _normal(p)
    aside = cross(up, (math.cos(yaw), math.sin(yaw), 0.0))
    aside = scale(1.0 / norm(aside), aside)
    for side in range(4):
        forward, left = 1.0 - 2.0 * (side % 2), 1.0 - 2.0 * (side // 2)
        normal = add(scale(forward, cross(aside, up)), scale(left, aside))
        normal = step_along(normal, -p[FRICTION], up)
        for foot in range(feet):
            put(block[_FOOT_ROW + 5 * foot + side], _FORCE_COLUMN + 3 * foot, normal)


@kernel
def _fill(
    tick: float, p: Array, hips: Array, reference: Array, prediction: Array, footholds: Array,
    shares: Array, x: Array, blocks: Array, lower: Array, work: Array,
) -> None:  # fmt: skip
    """Write each stage's block (-A, -B, I and the pyramids), and its c into its row of `lower`."""
    feet = len(hips)
    h, g = p[STANDING_HEIGHT], p[GRAVITY]
    T = math.sqrt(h / g)
    dt, J = tick / T, scale(1.0 / (p[MASS] * h * h), vec(p, INERTIA))
    flow, integral, w_before = work[0], work[1], (math.nan, 0.0, 0.0)
    for k in range(len(blocks)):
        block, c, now, then = blocks[k], lower[k], reference[k], reference[k + 1]
        roll, pitch = now[AT_ANGLES], now[AT_ANGLES + 1]

        # Rotation, linearised about the reference. Its rate is mostly that of the stage before.
        up_B = unrotate(from_angles(roll, pitch, 0.0), _AXES[2])
        w_B = scale(0.5 * T * (now[AT_YAW_RATE] + then[AT_YAW_RATE]), up_B)
        if w_B != w_before:
            _spin_flow(w_B, J, dt, work)
            w_before = w_B
        torque = sub(scale(1.0 / (p[MASS] * g * h), vec(p, TORQUE)), cross(w_B, times(J, w_B)))
        drift = sub(over(torque, J), scale(T * (then[AT_YAW_RATE] - now[AT_YAW_RATE]) / dt, up_B))
        for i in range(6):
            c[i] = dot(vec(integral[i], 3), drift)
            for j in range(6):
                block[i, j] = -flow[i, j]

        # Translation is a double integrator.
        for i in range(3):
            gravity, v = -_AXES[2][i], now[AT_VELOCITY + i] * T / h
            behind = (now[AT_POSITION + i] - then[AT_POSITION + i]) / h
            c[_E_POSITION + i] = behind + dt * (v + 0.5 * dt * gravity)
            c[_E_VELOCITY + i] = v - then[AT_VELOCITY + i] * T / h + dt * gravity
            block[_E_POSITION + i, _E_POSITION + i] = block[_E_VELOCITY + i, _E_VELOCITY + i] = -1.0
            block[_E_POSITION + i, _E_VELOCITY + i] = -dt

        # Forces. Their lever arms, and the heading that turns their moments into the body frame,
        # come from the prediction, which is nearer to the truth.
        start, end = prediction[k], prediction[k + 1]
        yaw = 0.5 * (start[PREDICTED_YAW] + end[PREDICTED_YAW])
        p_WB, q_WB = scale(0.5, add(vec(start, 0), vec(end, 0))), from_angles(roll, pitch, yaw)
        travel = scale(1.0 / h, sub(vec(end, 0), vec(start, 0)))
        for foot in range(feet):
            column = _FORCE_COLUMN + 3 * foot
            if shares[k, foot] > 0.0:
                lever = scale(1.0 / h, sub(vec(footholds[k, foot], 0), p_WB))
                _put_force(block, column, lever, travel, q_WB, J, dt, work)
            else:
                for i in range(_FOOT_ROW):
                    put(block[i], column, (0.0, 0.0, 0.0))
        _put_pyramids(block, feet, yaw, p)

        if k == 0:  # The present error is known, so its part moves to the right-hand side.
            q_WR = from_angles(roll, pitch, now[AT_ANGLES + 2])
            turn = log(multiply(inverse(q_WR), quat(x, ORIENTATION)))
            spin = scale(T, sub(vec(x, SPIN), scale(now[AT_YAW_RATE], up_B)))
            for i in range(6):
                c[i] += dot(vec(flow[i], 0), turn) + dot(vec(flow[i], 3), spin)
            for i in range(3):
                speed = (x[VELOCITY + i] - now[AT_VELOCITY + i]) * T / h
                c[_E_POSITION + i] += (x[POSITION + i] - now[AT_POSITION + i]) / h + dt * speed
                c[_E_VELOCITY + i] += speed


@kernel
def _pack(
    blocks: Array, taken: Indices, entries: Array, shares: Array, weight: float, most: float,
    lower: Array, upper: Array, q: Array,
) -> None:  # fmt: skip
    """Gather A's entries, and write the upper bounds and the linear cost, a row for each stage."""
    for n in range(len(entries)):
        entries[n] = blocks[taken[n]]
    for k in range(len(shares)):
        for i in range(_FOOT_ROW):
            upper[k, i] = lower[k, i]
        for foot in range(shares.shape[1]):
            # The force of a foot that cannot push is never used. It rests well inside its pyramid,
            # where it costs the solver nothing.
            q[k, 3 * foot + 2] = -weight * (
                shares[k, foot] if shares[k, foot] > 0.0 else 0.25 * most
            )
            upper[k, _FOOT_ROW + 5 * foot + 4] = most


@kernel
def read_solution(
    z: Array, reference: Array, shares: Array, p: Array, forces: Array, prediction: Array
) -> None:
    """Take the forces and the prediction from a solution, which has a row for each stage."""
    h, weight, up = p[STANDING_HEIGHT], p[MASS] * p[GRAVITY], _normal(p)
    speed = math.sqrt(h * p[GRAVITY])
    for k in range(len(forces)):
        for foot in range(shares.shape[1]):
            f = scale(weight * (shares[k, foot] > 0.0), vec(z[k], 3 * foot))
            # The solver meets its constraints only to a tolerance, but the cone must hold exactly.
            normal, sideways = clamp(dot(f, up), 0.0, p[MAX_FORCE]), step_along(f, -dot(f, up), up)
            sideways = shorten(sideways, (1.0 - 1e-12) * p[FRICTION] * normal)
            put(forces[k, foot], 0, step_along(sideways, normal, up))
        e, row, ref = z[k, 3 * shares.shape[1] :], prediction[k + 1], reference[k + 1]
        put(row, 0, step_along(vec(ref, AT_POSITION), h, vec(e, _E_POSITION)))
        put(row, 3, step_along(vec(ref, AT_VELOCITY), speed, vec(e, _E_VELOCITY)))
        row[PREDICTED_YAW] = ref[AT_ANGLES + 2] + e[_E_YAW]


class MpcProblem(Problem):
    """The QP for a horizon, with the diagonal of Q, shape (12,), and R as one number."""

    def __init__(self, horizon: Horizon, weights: Array, force_weight: float) -> None:
        self._horizon, self._force_weight = horizon, force_weight
        stages, feet = horizon.shares.shape
        self.variables, self.constraints = 12 + 3 * feet, 12 + 5 * feet  # of a stage
        # What `_fill` doesn't write of the blocks is the ones that belong there.
        self._blocks, self._work = np.tile(_pattern(feet), (stages, 1, 1)), np.zeros((5, 6, 6))
        self._blocks[0, :, :_FORCE_COLUMN] = 0
        stage, row, column = np.nonzero(self._blocks)
        self._taken = np.flatnonzero(self._blocks)
        lower = np.tile(np.repeat((0.0, -NO_BOUND), (12, 5 * feet)), (stages, 1))
        upper, q = np.zeros_like(lower), np.zeros((stages, self.variables))
        self._vectors = lower, upper, q
        super().__init__(
            P=np.tile(np.concatenate((np.full(3 * feet, force_weight), weights)), stages),
            q=q.ravel(),
            rows=self.constraints * stage + row,
            columns=self.variables * stage + column - _FORCE_COLUMN,
            entries=self._blocks.take(self._taken),
            lower=lower.ravel(),
            upper=upper.ravel(),
        )

    def update(self, x: Array) -> None:
        """Set the problem up for the body state x and the horizon as it now is."""
        horizon, p = self._horizon, self._horizon.p
        _fill(*horizon[:7], x, self._blocks, self._vectors[0], self._work)
        most = p[MAX_FORCE] / (p[MASS] * p[GRAVITY])
        matrix = self._blocks.ravel(), self._taken, self.entries
        _pack(*matrix, horizon.shares, self._force_weight, most, *self._vectors)
