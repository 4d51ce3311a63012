"""The Kalman filter of the inertial model, whose Jacobian has a closed form.

`Kalman` would get the same from 30 more steps of the model, on every sample of the IMU.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from robot_dynamics.core.geometry.matrices import put_column
from robot_dynamics.core.geometry.rotations import exp, multiply, quat, rotate, unrotate
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import add, cross, scale, sub, vec
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.estimation.inertial import D_GYRO_BIAS, GYRO_BIAS, READINGS, Inertial
from robot_dynamics.estimation.kalman import Belief, Kalman, make_belief, propagate
from robot_dynamics.models import discrete
from robot_dynamics.models.free_body import (
    D_ORIENTATION,
    D_POSITION,
    D_VELOCITY,
    ORIENTATION,
    POSITION,
    VELOCITY,
)

_D_ACCELEROMETER_BIAS = D_GYRO_BIAS + 3


@kernel
def _predict(
    functions: Indices,
    layout: Indices,
    u: Array,
    p: Array,
    density: Array,
    dt: float,
    max_step: float,
    x: Array,
    P: Array,
    F: Array,
    scratch: Array,
    work: Array,
) -> None:
    """Move x and P on by dt. What this does not write of F must be as in the identity."""
    p_before, q_before, v_before = vec(x, POSITION), quat(x, ORIENTATION), vec(x, VELOCITY)
    q_middle = multiply(q_before, exp(scale(0.5 * dt, sub(vec(u, 0), vec(x, GYRO_BIAS)))))
    discrete.advance(functions, layout, x[:READINGS], u, p, dt, max_step, discrete.RK4, work)
    q_after = quat(x, ORIENTATION)

    # What the specific force has added to a free fall. An error in attitude turns just that.
    fall = (0.0, 0.0, -p[0] * dt)
    gained = sub(vec(x, VELOCITY), add(v_before, fall))
    moved = sub(sub(vec(x, POSITION), p_before), scale(dt, add(v_before, scale(0.5, fall))))
    for j in range(3):
        axis = (1.0 * (j == 0), 1.0 * (j == 1), 1.0 * (j == 2))
        turn, column = rotate(q_before, axis), D_ORIENTATION + j
        put_column(F, D_POSITION, column, cross(turn, moved))
        put_column(F, D_ORIENTATION, column, unrotate(q_after, turn))
        put_column(F, D_VELOCITY, column, cross(turn, gained))
        F[D_POSITION + j, D_VELOCITY + j] = dt

        # The error from a bias grows through the step, along its axis in the middle of that.
        grown, column = scale(-dt, rotate(q_middle, axis)), D_GYRO_BIAS + j
        put_column(F, D_POSITION, column, scale(1.0 / 3.0, cross(grown, moved)))
        put_column(F, D_ORIENTATION, column, unrotate(q_after, grown))
        put_column(F, D_VELOCITY, column, scale(0.5, cross(grown, gained)))
        put_column(F, D_POSITION, _D_ACCELEROMETER_BIAS + j, scale(0.5 * dt, grown))
        put_column(F, D_VELOCITY, _D_ACCELEROMETER_BIAS + j, grown)
    propagate(F, P, density, dt, scratch)


class InertialKalman(Kalman):
    """The `extra` blocks only follow their random walks, and `density` is a diagonal."""

    def __init__(self, gravity: float, extra: Sequence[Block] = ()) -> None:
        super().__init__(Inertial(gravity), extra)
        self._F = np.eye(self.space.tangent_size)

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        model, x, P = self.model, belief.x.copy(), belief.P.copy()
        _predict(
            model.functions, model.space.layout, u, model.p, density, dt, model.max_step,
            x, P, self._F, self._scratch, self._work,
        )  # fmt: skip
        return make_belief((x, P))
