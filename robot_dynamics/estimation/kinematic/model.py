"""The motion of any body, in terms of what its odometry and its IMU read.

p' = (1 - e₁) R v        R' = R hat(ω)        v' = a - b_a - g Rᵀ e3 - ω × v

The readings are states, which follow random walks and which the sensors measure directly. The
sensors' errors appear only here, between a reading and the motion, so no reading can move the
estimate of an error by itself. The input says which readings are live:

- about each axis, ω is the gyro's reading less its bias, or else the odometry's;
- along each axis, v follows the accelerometer, or else a random walk;
- without odometry, p stays where it is.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import put_quat, quat, rate, rotate, unrotate
from robot_dynamics.core.geometry.space import Block, scalar
from robot_dynamics.core.geometry.vectors import Vec, cross, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, kernel
from robot_dynamics.models.free_body import BODY_BLOCKS
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.wheels import ERROR_BLOCK

_BLOCKS = (
    *BODY_BLOCKS[:3],  # The velocity is in the body's frame.
    Block("odom_angular_velocity", "rad/s"),
    Block("angular_velocity", "rad/s"),  # as the gyro reads it
    Block("linear_acceleration", "m/s²"),
    Block("gyro_bias", "rad/s"),
    Block("accelerometer_bias", "m/s²"),
    ERROR_BLOCK,
    scalar("gyro_scale_error", ""),  # about z
    scalar("gyro_turn", "rad"),  # about z, since the gyro was last compared with the wheels
    scalar("north", "rad"),  # the heading at which the IMU's orientation has a heading of zero
)
# Tangent coordinates. From VELOCITY on they also index x[1:], since the quaternion has four values.
ROTATION, YAW, VELOCITY, ODOM_RATE, GYRO, FORCE, MEASURED = 3, 5, 6, 9, 12, 15, 18
GYRO_BIAS, YAW_BIAS, ACCELEROMETER_BIAS = 18, 20, 21
DISTANCE_ERROR, TURN_ERROR, PULL_ERROR, GYRO_SCALE, GYRO_TURN, NORTH = range(24, 30)
# The input is 1 for each of the first MEASURED coordinates that a live sensor reads, and else 0.
# The first is instead 1 while the position is known.
TRACKING = 0
OFF_PLANE = [2, 3, 4, 8, 9, 10]  # The coordinates of a pose and a twist that are zero on a plane.


@inline
def _gyro_z(s: Array) -> float:
    return float((s[GYRO + 2] - s[YAW_BIAS]) * (1.0 - s[GYRO_SCALE]))


@inline
def _spin(s: Array, u: Array) -> Vec:
    """Return the body's angular velocity [rad/s] in its own axes, where s is x[1:]."""
    wheels = (1.0 - s[TURN_ERROR]) * s[ODOM_RATE + 2] - s[PULL_ERROR] * s[VELOCITY]
    return (
        s[GYRO] - s[GYRO_BIAS] if u[GYRO] else u[TRACKING] * s[ODOM_RATE],
        s[GYRO + 1] - s[GYRO_BIAS + 1] if u[GYRO + 1] else u[TRACKING] * s[ODOM_RATE + 1],
        _gyro_z(s) if u[GYRO + 2] else u[TRACKING] * wheels,
    )


def _derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    s, q_WB = x[1:], quat(x, ROTATION)
    v_B, w_B = vec(s, VELOCITY), _spin(s, u)
    put(out, 0, scale(u[TRACKING] * (1.0 - s[DISTANCE_ERROR]), rotate(q_WB, v_B)))
    put_quat(out, ROTATION, rate(q_WB, w_B))
    up_B, transport = unrotate(q_WB, (0.0, 0.0, p[0])), cross(w_B, v_B)
    for i in range(3):
        force = s[FORCE + i] - s[ACCELEROMETER_BIAS + i]
        out[1 + VELOCITY + i] = u[FORCE + i] * (force - up_B[i] - transport[i])
    out[1 + GYRO_TURN] = _gyro_z(s)


class Kinematics(Model):
    """The equations above, as a model."""

    max_step = 0.05

    def __init__(self, gravity: float) -> None:
        live = Block("live", "", tuple(map(str, range(MEASURED))))
        self.define(_BLOCKS, (live,), {"gravity": gravity}, _derivative)


@inline
def body_axis(x: Array, i: int) -> Vec:
    """Return one of the body's axes in the world: a column of R."""
    return rotate(quat(x, ROTATION), (1.0 * (i == 0), 1.0 * (i == 1), 1.0 * (i == 2)))


@kernel
def write_twist(x: Array, u: Array, twist: Array, J: Array) -> None:
    """Write the body's twist (6,), and the Jacobian (12, n) of its pose and twist into zeros."""
    s, gain = x[1:], 1.0 - x[1 + DISTANCE_ERROR]
    put(twist, 0, scale(gain, vec(s, VELOCITY)))
    put(twist, 3, _spin(s, u))
    for i in range(3):
        J[i, i], J[6 + i, VELOCITY + i], J[6 + i, DISTANCE_ERROR] = 1.0, gain, -s[VELOCITY + i]
        put(J[3:6, ROTATION + i], 0, body_axis(x, i))
    for j in range(VELOCITY, GYRO_TURN):  # The angular velocity is linear in each coordinate.
        kept, s[j] = s[j], s[j] + 1.0
        put(J[9:, j], 0, sub(_spin(s, u), vec(twist, 3)))
        s[j] = kept


@kernel
def transport(before: Array, x: Array, P: Array) -> None:
    """Move P along with a jump of the state, so that a turn of the whole world stays what it was.

    Otherwise each correction would seem to show the heading, which twists do not.
    """
    shift = sub(vec(x, 0), vec(before, 0))
    for side in range(2):  # P = J P Jᵀ, where J changes only the pose's rows.
        for j in range(len(P)):
            line = P[j, :6] if side else P[:6, j]
            turn_W = rotate(quat(before, ROTATION), vec(line, ROTATION))
            put(line, 0, sub(vec(line, 0), cross(shift, turn_W)))
            put(line, ROTATION, unrotate(quat(x, ROTATION), turn_W))


def reset_variances(P: Array, rows: Any, variances: Any) -> None:
    """Give these coordinates new variances, and no correlations."""
    rows = np.arange(len(P))[rows]
    P[rows] = P[:, rows] = 0.0
    P[rows, rows] = variances
