"""What a scenario can set of the quadruped's MPC."""

from __future__ import annotations

from robot_dynamics.control.controller import ControllerSettings
from robot_dynamics.core.settings import NonNegative, Settings, setting

Three = tuple[NonNegative, NonNegative, NonNegative]
Two = tuple[NonNegative, NonNegative]


class Weights(Settings):
    """The cost weights of `quadruped_mpc`.

    They apply to dimensionless errors: lengths are divided by the standing height h, times by √(h /
    g), and forces by the robot's weight.
    """

    orientation: Three = setting(
        (2.0, 2.0, 10.0), "weights on the errors in roll, pitch and yaw", live=True
    )
    angular_velocity: Three = setting(
        (0.1, 0.1, 2.0), "weights on the angular velocity errors about x, y and z", live=True
    )
    position: Two = setting(
        (1.0, 20.0), "weights on the horizontal and vertical position errors", live=True
    )
    velocity: Two = setting(
        (2.0, 1.0), "weights on the horizontal and vertical velocity errors", live=True
    )
    force: float = setting(0.1, "weight on each component of each foot force", live=True, gt=0)


class MpcSettings(ControllerSettings):
    """Convex MPC of a quadruped's foot forces. The defaults suit a robot of any size."""

    rate: float = setting(
        40.0, "update rate; one stage of the horizon lasts one period", "Hz", ge=10, le=250
    )
    horizon: float | None = setting(
        None,
        "length of the prediction horizon; default: 0.4 s, or longer for a robot taller than a"
        " Unitree Go2",
        "s",
        ge=0.1,
        le=2,
    )
    weights: Weights = setting(Weights(), "block of cost weights")
    friction_margin: float = setting(
        0.9,
        "fraction of the model's friction coefficient that the MPC may use",
        live=True,
        gt=0,
        le=1,
    )
    max_iterations: int = setting(
        1000,
        "maximum number of OSQP iterations; a solve that needs more counts as failed",
        live=True,
        ge=1,
        le=10**6,
    )
    deadline: float = setting(
        0.8,
        "for real-time runs: fraction of the period after which an update counts as late",
        live=True,
        gt=0,
        le=1,
    )
