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
from typing import Any

import numpy as np

from robot_dynamics.control.qp import NO_BOUND, Problem
from robot_dynamics.core.geometry.rotations import (
    Quat,
    about_z,
    from_angles,
    inverse,
    log,
    multiply,
    quat,
    rotate,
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
from robot_dynamics.core.jit import Array, Indices, inline
from robot_dynamics.core.records.fields import Matrices, Matrix
from robot_dynamics.core.records.record import method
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
from robot_dynamics.robots.legged.control.horizon import PREDICTED_YAW, Horizon
from robot_dynamics.robots.legged.control.rotation_flow import AXES, discretise_rotation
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
)

_E_YAW, _E_POSITION, _E_VELOCITY, _E_SIZE = 2, 6, 9, 12  # in the error
_MEAN_WEIGHT = 2.0  # Only the ratios of the weights count, and the solver needs them near one.
_FOOT_ROWS = 5  # They follow a stage's rows of dynamics: the pyramid's sides, and then f_z.


@inline
def _normal(p: Array) -> Vec:
    """Return the ground's normal."""
    up = (-p[SLOPE], -p[SLOPE + 1], 1.0)
    return scale(1.0 / norm(up), up)


def _pattern(stages: int, feet: int) -> list[list[Indices]]:
    """Return the rows, the columns and the first values of each block of A's entries."""
    stage, axis, force = (
        np.arange(stages)[:, None, None],
        np.arange(3),
        np.arange(3 * feet)[:, None],
    )
    row, u = stage * (_E_SIZE + _FOOT_ROWS * feet), stage * (_E_SIZE + 3 * feet)
    following, e = row[1:], u[:-1] + 3 * feet  # The next stage's first row, and e_{k+1}.
    foot_row, six = row + _E_SIZE + _FOOT_ROWS * (force // 3), np.arange(6)
    blocks: list[tuple[Any, ...]] = [
        (following + axis[:, None], e + six, 0.0),  # These six are fields of `MpcProblem`.
        (following + 3 + axis[:, None], e + 3 + axis, 0.0),
        (following + _E_POSITION + axis, e + _E_VELOCITY + axis, 0.0),
        (row + six, u + force, 0.0),
        (row + (_E_POSITION, _E_VELOCITY) + force % 3, u + force, 0.0),
        (foot_row + np.arange(4), u + force, 0.0),
        (foot_row[:, 2::3] + 4, u + force[2::3], 1.0),
        (following + _E_POSITION + six, e + _E_POSITION + six, -1.0),
        (row + np.arange(_E_SIZE), u + 3 * feet + np.arange(_E_SIZE), 1.0),
    ]
    return [list(np.broadcast_arrays(*block)) for block in blocks]


class MpcProblem(Problem):
    """The QP for a horizon, with the diagonal of Q, shape (12,), and R as one number."""

    _horizon: Horizon
    # These are parts of `entries`. The first three are -A, from the second stage on.
    _turning: Matrices  # (stages - 1, 3, 6): the rotation's rows
    _spinning: Matrices  # (stages - 1, 3, 3): the body rate's rows, on the body rate
    _moving: Matrices  # (stages - 1, 1, 3): the position's rows, on the velocity
    _moments: Matrices  # (stages, 3 feet, 6): -B of each force's axis, on rotation and rate,
    _pushes: Matrices  # (stages, 3 feet, 2): and on that axis's position and velocity
    _sides: Matrices  # (stages, 3 feet, 4): the outward normals of the pyramids
    _c: Matrix  # `lower`, `upper` and `q`, with a row for each stage.
    _most: Matrix
    _gradient: Matrix
    _work: Matrices

    def __init__(self, horizon: Horizon, weights: Array, force_weight: float) -> None:
        self._horizon, self._work = horizon, np.zeros((5, 6, 6))
        stages, feet = horizon.shares.shape
        blocks = _pattern(stages, feet)
        rows, columns, entries = (np.concatenate(each, None) for each in zip(*blocks, strict=True))
        parts = np.split(entries, np.cumsum([block[0].size for block in blocks]))
        views = [part.reshape(block[0].shape) for part, block in zip(parts, blocks, strict=False)]
        self._turning, self._spinning, self._moving = views[:3]
        self._moments, self._pushes, self._sides = views[3:6]
        self._c = np.tile(np.repeat((0.0, -NO_BOUND), (_E_SIZE, _FOOT_ROWS * feet)), (stages, 1))
        self._most, self._gradient = np.zeros_like(self._c), np.zeros((stages, _E_SIZE + 3 * feet))
        P = np.tile(np.concatenate((np.full(3 * feet, force_weight), weights)), stages)
        P *= _MEAN_WEIGHT / P.mean()
        bounds = self._c.ravel(), self._most.ravel()
        super().__init__(P, self._gradient.ravel(), rows, columns, entries, *bounds)

    @method
    def update(self, x: Array) -> None:
        """Set the problem up for the body state x and the horizon as it now is."""
        p, reference = self._horizon.p, self._horizon.reference
        h, g = p[STANDING_HEIGHT], p[GRAVITY]
        T = math.sqrt(h / g)
        dt, J = self._horizon.tick / T, scale(1.0 / (p[MASS] * h * h), vec(p, INERTIA))
        flow, integral, w_before = self._work[0], self._work[1], (math.nan, 0.0, 0.0)
        for k in range(len(self._c)):
            c, now, then = self._c[k], reference[k], reference[k + 1]
            q_HR = from_angles(now[AT_ANGLES], now[AT_ANGLES + 1], 0.0)  # H is the heading frame.

            # Rotation, linearised about the reference. Its rate is mostly that of the stage before.
            up_B = unrotate(q_HR, AXES[2])
            w_B = scale(0.5 * T * (now[AT_YAW_RATE] + then[AT_YAW_RATE]), up_B)
            if w_B != w_before:
                discretise_rotation(w_B, J, dt, self._work)
                w_before = w_B
            torque = sub(scale(1.0 / (p[MASS] * g * h), vec(p, TORQUE)), cross(w_B, times(J, w_B)))
            speeding = scale(T * (then[AT_YAW_RATE] - now[AT_YAW_RATE]) / dt, up_B)
            for i in range(6):
                c[i] = dot(vec(integral[i], 3), sub(over(torque, J), speeding))

            # Translation is a double integrator.
            for i in range(3):
                gravity, v = -AXES[2][i], now[AT_VELOCITY + i] * T / h
                behind = (now[AT_POSITION + i] - then[AT_POSITION + i]) / h
                c[_E_POSITION + i] = behind + dt * (v + 0.5 * dt * gravity)
                c[_E_VELOCITY + i] = v - then[AT_VELOCITY + i] * T / h + dt * gravity

            if k > 0:
                for i in range(3):
                    for j in range(6):
                        self._turning[k - 1, i, j] = -flow[i, j]
                    put(self._spinning[k - 1, i], 0, scale(-1.0, vec(flow[3 + i], 3)))
                    self._moving[k - 1, 0, i] = -dt
            else:  # The present error is known, so its part moves to the right-hand side.
                q_WR = multiply(about_z(now[AT_ANGLES + 2]), q_HR)
                turn = log(multiply(inverse(q_WR), quat(x, ORIENTATION)))
                spin = scale(T, sub(vec(x, SPIN), scale(now[AT_YAW_RATE], up_B)))
                for i in range(6):
                    c[i] += dot(vec(flow[i], 0), turn) + dot(vec(flow[i], 3), spin)
                for i in range(3):
                    speed = (x[VELOCITY + i] - now[AT_VELOCITY + i]) * T / h
                    c[_E_POSITION + i] += (x[POSITION + i] - now[AT_POSITION + i]) / h + dt * speed
                    c[_E_VELOCITY + i] += speed
            for i in range(_E_SIZE):
                self._most[k, i] = c[i]
            self._put_forces(k, q_HR, J, dt)

    @method
    def _put_forces(self, k: int, q_HR: Quat, J: Vec, dt: float) -> None:
        """Write a stage's -B, its pyramids, and the cost and the limit of its forces."""
        horizon, integral = self._horizon, self._work[1]
        p, start, end = horizon.p, horizon.prediction[k], horizon.prediction[k + 1]
        moments, pushes, sides = self._moments[k], self._pushes[k], self._sides[k]
        h, most = p[STANDING_HEIGHT], p[MAX_FORCE] / (p[MASS] * p[GRAVITY])
        # The lever arms, and the heading that turns their moments into the body frame, come from
        # the prediction, which is nearer to the truth than the reference.
        q_WH = about_z(0.5 * (start[PREDICTED_YAW] + end[PREDICTED_YAW]))
        p_WB, q_WB = scale(0.5, add(vec(start, 0), vec(end, 0))), multiply(q_WH, q_HR)
        travel, up = scale(1.0 / h, sub(vec(end, 0), vec(start, 0))), _normal(p)
        aside = cross(up, rotate(q_WH, AXES[0]))
        aside = scale(1.0 / norm(aside), aside)
        ahead = cross(aside, up)
        for j in range(3):
            # The lever changes through the stage. That alters the angle, but not the rate.
            early = scale(dt * dt / 12.0, over(unrotate(q_WB, cross(travel, AXES[j])), J))
            inward = p[FRICTION] * up[j]
            for foot in range(len(horizon.hips)):
                n, pushing = 3 * foot + j, 1.0 * (horizon.shares[k, foot] > 0.0)
                lever = scale(pushing / h, sub(vec(horizon.footholds[k, foot], 0), p_WB))
                spin = over(unrotate(q_WB, cross(lever, AXES[j])), J)
                for i in range(3):
                    moments[n, i] = -dot(vec(integral[i], 3), spin) - pushing * early[i]
                    moments[n, 3 + i] = -dot(vec(integral[3 + i], 3), spin)
                pushes[n, 0], pushes[n, 1] = -0.5 * dt * dt * pushing, -dt * pushing
                sides[n, 0], sides[n, 1] = (
                    aside[j] + ahead[j] - inward,
                    aside[j] - ahead[j] - inward,
                )
                sides[n, 2], sides[n, 3] = (
                    ahead[j] - aside[j] - inward,
                    -ahead[j] - aside[j] - inward,
                )
        for foot in range(len(horizon.hips)):
            # The force of a foot that cannot push is never used. It rests well inside its pyramid,
            # where it costs the solver nothing.
            share = horizon.shares[k, foot]
            self._gradient[k, 3 * foot + 2] = -self.P[0] * (share if share > 0.0 else 0.25 * most)
            self._most[k, _E_SIZE + _FOOT_ROWS * foot + 4] = most

    @method
    def shift_solution(self, ticks: int, z: Array, y: Array) -> None:
        """Make the solution of so many ticks ago a start that meets the present dynamics."""
        stages, variables = self._gradient.shape
        constraints, forces = self._c.shape[1], variables - _E_SIZE
        for k in range(stages):
            source, is_new = min(k + ticks, stages - 1), k + ticks >= stages
            for i in range(constraints):
                stays = i < _E_SIZE or not is_new
                y[k * constraints + i] = y[source * constraints + i] if stays else 0.0
            u, e = k * variables, k * variables + forces
            for i in range(_E_SIZE):
                z[e + i] = self._c[k, i]
            moments, pushes = self._moments[k], self._pushes[k]
            for foot in range(len(self._horizon.hips)):
                for j in range(3):
                    n = 3 * foot + j
                    force = -self.q[u + n] / self.P[0] if is_new else z[source * variables + n]
                    z[u + n] = force
                    for i in range(6):
                        z[e + i] -= moments[n, i] * force
                    z[e + _E_POSITION + j] -= pushes[n, 0] * force
                    z[e + _E_VELOCITY + j] -= pushes[n, 1] * force
            for i in range(3 if k > 0 else 0):
                turn, spin = vec(z, e - variables), vec(z, e - variables + 3)
                row, speed = self._turning[k - 1, i], z[e - variables + _E_VELOCITY + i]
                z[e + i] -= dot(vec(row, 0), turn) + dot(vec(row, 3), spin)
                z[e + 3 + i] -= dot(vec(self._spinning[k - 1, i], 0), spin)
                z[e + _E_POSITION + i] += z[e - variables + _E_POSITION + i]
                z[e + _E_POSITION + i] -= self._moving[k - 1, 0, i] * speed
                z[e + _E_VELOCITY + i] += speed

    @method
    def read_solution(self, z: Array) -> None:
        """Put a solution's forces and prediction into the horizon."""
        horizon, variables = self._horizon, self._gradient.shape[1]
        p, forces, feet = horizon.p, horizon.forces, len(horizon.hips)
        h, weight, up = p[STANDING_HEIGHT], p[MASS] * p[GRAVITY], _normal(p)
        speed = math.sqrt(h * p[GRAVITY])
        for k in range(len(forces)):
            for foot in range(feet):
                f = scale(
                    weight * (horizon.shares[k, foot] > 0.0), vec(z, k * variables + 3 * foot)
                )
                # The solver meets its constraints only to a tolerance. The cone must hold exactly.
                normal = clamp(dot(f, up), 0.0, p[MAX_FORCE])
                sideways = step_along(f, -dot(f, up), up)
                sideways = shorten(sideways, (1.0 - 1e-12) * p[FRICTION] * normal)
                put(forces[k, foot], 0, step_along(sideways, normal, up))
            e, row, ref = (
                k * variables + 3 * feet,
                horizon.prediction[k + 1],
                horizon.reference[k + 1],
            )
            put(row, 0, step_along(vec(ref, AT_POSITION), h, vec(z, e + _E_POSITION)))
            put(row, 3, step_along(vec(ref, AT_VELOCITY), speed, vec(z, e + _E_VELOCITY)))
            row[PREDICTED_YAW] = ref[AT_ANGLES + 2] + z[e + _E_YAW]
