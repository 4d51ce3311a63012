"""Strapdown integration: the model of any free body, with its IMU's readings as the input.

p' = v        v' = R (a - b_a) - g e3        R' = R hat(ω - b_ω)        b_a' = b_ω' = 0
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.matrices import put_column
from robot_dynamics.core.geometry.rotations import (
    exp,
    multiply,
    normalize,
    put_quat,
    quat,
    rate,
    rotate,
    unrotate,
)
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import Vec, add, cross, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.runge_kutta import runge_kutta
from robot_dynamics.estimation.kalman.correction import Prediction
from robot_dynamics.estimation.kalman.process_model import propagate
from robot_dynamics.models import discrete
from robot_dynamics.models.free_body import (
    BODY_BLOCKS,
    D_ORIENTATION,
    D_POSITION,
    D_VELOCITY,
    ORIENTATION,
    POSITION,
    VELOCITY,
)
from robot_dynamics.models.model import Model

BIAS_BLOCKS = (Block("gyro_bias", "rad/s"), Block("accelerometer_bias", "m/s²"))
GYRO_BIAS, _ACCELEROMETER_BIAS, STATE_SIZE = 10, 13, 16
D_GYRO_BIAS, _D_ACCELEROMETER_BIAS = 9, 12  # tangent coordinates


@inline
def unit(k: int) -> Vec:
    """Return the unit vector along axis k."""
    return 1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2)


def _derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    q_WB = quat(x, ORIENTATION)
    put(out, POSITION, vec(x, VELOCITY))
    put_quat(out, ORIENTATION, rate(q_WB, sub(vec(u, 0), vec(x, GYRO_BIAS))))
    put(out, VELOCITY, rotate(q_WB, sub(vec(u, 3), vec(x, _ACCELEROMETER_BIAS))))
    out[VELOCITY + 2] -= p[0]
    put(out, GYRO_BIAS, (0.0, 0.0, 0.0))
    put(out, _ACCELEROMETER_BIAS, (0.0, 0.0, 0.0))


class Strapdown(Model):
    """State: position, orientation, velocity and two biases. Input: gyro, accelerometer."""

    free_body = True

    def __init__(self, gravity: float) -> None:
        inputs = (Block("angular_velocity", "rad/s"), Block("linear_acceleration", "m/s²"))
        state = (*BODY_BLOCKS[:3], *BIAS_BLOCKS)
        self.define(state, inputs, {"gravity": gravity}, _derivative)


class StrapdownPrediction(Prediction):
    """The prediction of a state that begins with the model's, and has n tangent coordinates.

    F has a closed form. Differences would take 30 more steps of the model for each sample.
    """

    _derivative: int  # The address of the model's.
    _max_step: float
    _p: Array
    _F: Matrix  # The corner in which it differs from the identity.
    _scratch: Matrix
    _work: Matrix

    def __init__(self, model: Model, n: int) -> None:
        self._derivative = int(model.functions[discrete.DERIVATIVE])
        self._max_step, self._p = model.max_step, model.p.copy()
        self._F, self._scratch = np.eye(D_GYRO_BIAS, STATE_SIZE - 1), np.zeros((D_GYRO_BIAS, n))
        self._work = np.zeros((discrete.WORK_ROWS, STATE_SIZE))

    @method
    def predict(self, u: Array, density: Array, dt: float, x: Array, P: Matrix) -> None:
        F, p = self._F, self._p
        p_before, q_before, v_before = vec(x, POSITION), quat(x, ORIENTATION), vec(x, VELOCITY)
        q_middle = multiply(q_before, exp(scale(0.5 * dt, sub(vec(u, 0), vec(x, GYRO_BIAS)))))
        steps, state = max(1, math.ceil(dt / self._max_step - 1e-9)), x[:STATE_SIZE]
        for _ in range(steps):
            runge_kutta(self._derivative, state, u, p, dt / steps, self._work)
            put_quat(x, ORIENTATION, normalize(quat(x, ORIENTATION)))
        q_after = quat(x, ORIENTATION)

        # What the specific force has added to a free fall. An error in attitude turns just that.
        fall = (0.0, 0.0, -p[0] * dt)
        gained = sub(vec(x, VELOCITY), add(v_before, fall))
        moved = sub(sub(vec(x, POSITION), p_before), scale(dt, add(v_before, scale(0.5, fall))))
        for j in range(3):
            turn, column = rotate(q_before, unit(j)), D_ORIENTATION + j
            put_column(F, D_POSITION, column, cross(turn, moved))
            put_column(F, D_ORIENTATION, column, unrotate(q_after, turn))
            put_column(F, D_VELOCITY, column, cross(turn, gained))
            F[D_POSITION + j, D_VELOCITY + j] = dt

            # The error from a bias grows through the step, along its axis in the step's middle.
            grown, column = scale(-dt, rotate(q_middle, unit(j))), D_GYRO_BIAS + j
            put_column(F, D_POSITION, column, scale(1.0 / 3.0, cross(grown, moved)))
            put_column(F, D_ORIENTATION, column, unrotate(q_after, grown))
            put_column(F, D_VELOCITY, column, scale(0.5, cross(grown, gained)))
            put_column(F, D_POSITION, _D_ACCELEROMETER_BIAS + j, scale(0.5 * dt, grown))
            put_column(F, D_VELOCITY, _D_ACCELEROMETER_BIAS + j, grown)
        propagate(F, P, density, dt, self._scratch)
