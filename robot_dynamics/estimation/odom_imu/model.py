"""The motion of any body, in terms of what its odometry and its IMU read.

p' = (1 - e₁) R v        R' = R hat(ω)        v' = a - b_a - g Rᵀ e3 - ω × v

The readings are states, which follow random walks and which the sensors measure directly. The
sensors' errors appear only here, between a reading and the motion. So no reading can move the
estimate of an error by itself. The input says which sensors are being heard:

- about each axis, ω is the gyro's reading less its bias, or else the odometry's;
- along each axis, v follows the accelerometer, or else a random walk;
- without odometry, p stays where it is.
"""

from __future__ import annotations

from robot_dynamics.core.geometry.rotations import put_quat, quat, rate, rotate, unrotate
from robot_dynamics.core.geometry.space import Block, scalar
from robot_dynamics.core.geometry.vectors import Vec, cross, put, scale, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.estimation.inertial.strapdown import BIAS_BLOCKS
from robot_dynamics.models.free_body import BODY_BLOCKS, ORIENTATION, POSITION, VELOCITY
from robot_dynamics.models.model import Model

_BLOCKS = (
    *BODY_BLOCKS[:3],  # The velocity is in the body's frame, at the IMU.
    *BIAS_BLOCKS,
    Block("angular_velocity", "rad/s"),  # as the gyro reads it
    Block("linear_acceleration", "m/s²"),
    Block("odom_angular_velocity", "rad/s"),
    Block("wheel_errors", "", ("distance", "turn", "pull")),
    scalar("gyro_scale_error", ""),  # about z
    scalar("gyro_turn", "rad"),  # about z, since the gyro was last compared with the wheels
    scalar("north", "rad"),  # the heading at which the IMU's orientation has a heading of zero
)
# Where each is in the state. The tangent coordinate of each is one less, for the quaternion.
GYRO_BIAS, ACCELEROMETER_BIAS, GYRO, FORCE, ODOM_SPIN = 10, 13, 16, 19, 22
DISTANCE_ERROR, TURN_ERROR, PULL_ERROR, GYRO_SCALE, GYRO_TURN, NORTH = 25, 26, 27, 28, 29, 30
# Where each switch is in the input. It is 1 or 0.
USES_GYRO, USES_FORCE, USES_ODOM = 0, 3, 6


@inline
def _gyro_z(x: Array) -> float:
    return float((x[GYRO + 2] - x[GYRO_BIAS + 2]) * (1.0 - x[GYRO_SCALE]))


@inline
def spin(x: Array, u: Array) -> Vec:
    """Return the body's angular velocity [rad/s], in its own axes."""
    wheels = (1.0 - x[TURN_ERROR]) * x[ODOM_SPIN + 2] - x[PULL_ERROR] * x[VELOCITY]
    heard = u[USES_ODOM]
    return (
        x[GYRO] - x[GYRO_BIAS] if u[USES_GYRO] else heard * x[ODOM_SPIN],
        x[GYRO + 1] - x[GYRO_BIAS + 1] if u[USES_GYRO + 1] else heard * x[ODOM_SPIN + 1],
        _gyro_z(x) if u[USES_GYRO + 2] else heard * wheels,
    )


def _derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    q_WB, v_B, w_B = quat(x, ORIENTATION), vec(x, VELOCITY), spin(x, u)
    put(out, POSITION, scale(u[USES_ODOM] * (1.0 - x[DISTANCE_ERROR]), rotate(q_WB, v_B)))
    put_quat(out, ORIENTATION, rate(q_WB, w_B))
    up_B, transport = unrotate(q_WB, (0.0, 0.0, p[0])), cross(w_B, v_B)
    for i in range(3):
        force = x[FORCE + i] - x[ACCELEROMETER_BIAS + i]
        out[VELOCITY + i] = u[USES_FORCE + i] * (force - up_B[i] - transport[i])
    out[GYRO_TURN] = _gyro_z(x)


class Odometric(Model):
    """The model of a filter that knows nothing of a robot but its odometry and its IMU."""

    max_step = 0.05

    def __init__(self, gravity: float) -> None:
        inputs = (Block("uses_gyro", ""), Block("uses_force", ""), scalar("uses_odom", ""))
        self.define(_BLOCKS, inputs, {"gravity": gravity}, _derivative)
