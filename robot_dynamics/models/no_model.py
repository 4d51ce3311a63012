"""What `model: none` stands for: a free body of which only gravity is known."""

from __future__ import annotations

from typing import Any

from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.models.free_body import BODY_BLOCKS, SURROUNDINGS, body_p, newton_euler
from robot_dynamics.models.model import Model, ModelParameters


class NoModelParameters(ModelParameters):
    """No dynamics model. Use it to run the EKF alone on a robot's odometry and IMU."""

    gravity: float = setting(
        9.81, "acceleration of gravity, which the accelerometer reads at rest", "m/s²", gt=0, le=1e3
    )


def _derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    newton_euler(x, p, vec(u, 0), vec(u, 3), out)


class NoModel(Model):
    """A placeholder that gives a scenario its topics and states. No filter runs its equations."""

    Parameters = NoModelParameters
    default_controller = "none"
    filter_process = "kinematic"
    free_body, surroundings, sensors = True, SURROUNDINGS, ("odom", "imu")

    def __init__(self, **given: Any) -> None:
        self.parameters = self.check(given)
        inputs = Block("acceleration", "m/s²"), Block("angular_acceleration", "rad/s²")
        p = body_p(self.parameters.gravity, 1.0, (1.0, 1.0, 1.0))
        self.define(BODY_BLOCKS, inputs, p, _derivative)
