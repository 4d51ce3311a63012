"""The inertial model: any free body, with its IMU's readings as the input.

p' = v        v' = R (a - b_a) - g e3        R' = R hat(ω - b_ω)        b_a' = b_ω' = 0
"""

from __future__ import annotations

from robot_dynamics.core.geometry.rotations import put_quat, quat, rate, rotate
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import put, sub, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.models.free_body import BODY_BLOCKS, ORIENTATION, POSITION, VELOCITY
from robot_dynamics.models.model import Model

BIAS_BLOCKS = (Block("gyro_bias", "rad/s"), Block("accelerometer_bias", "m/s²"))
GYRO_BIAS, _ACCELEROMETER_BIAS = 10, 13
READINGS = 16  # Where the input follows the state, in a filter that estimates it.
D_GYRO_BIAS = 9  # The gyro bias's tangent coordinate


def _derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    q_WB = quat(x, ORIENTATION)
    put(out, POSITION, vec(x, VELOCITY))
    put_quat(out, ORIENTATION, rate(q_WB, sub(vec(u, 0), vec(x, GYRO_BIAS))))
    put(out, VELOCITY, rotate(q_WB, sub(vec(u, 3), vec(x, _ACCELEROMETER_BIAS))))
    out[VELOCITY + 2] -= p[0]
    put(out, GYRO_BIAS, (0.0, 0.0, 0.0))
    put(out, _ACCELEROMETER_BIAS, (0.0, 0.0, 0.0))


class Inertial(Model):
    """State: position, orientation, velocity and two biases. Input: gyro, accelerometer."""

    def __init__(self, gravity: float) -> None:
        inputs = (Block("angular_velocity", "rad/s"), Block("linear_acceleration", "m/s²"))
        state = (*BODY_BLOCKS[:3], *BIAS_BLOCKS)
        self.define(state, inputs, {"gravity": gravity}, _derivative)
