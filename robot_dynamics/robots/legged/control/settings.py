"""What a scenario can set of the quadruped's MPC."""

from __future__ import annotations

from robot_dynamics.control.controller import ControllerSettings
from robot_dynamics.core.settings import NonNegative, Settings, setting

Three = tuple[NonNegative, NonNegative, NonNegative]
Two = tuple[NonNegative, NonNegative]


class Weights(Settings):
    """Q and R, for errors in units of the standing height h, the time √(h / g) and the weight."""

    orientation: Three = setting((2.0, 2.0, 10.0), "roll, pitch and yaw", live=True)
    angular_velocity: Three = setting((0.1, 0.1, 2.0), "about x, y and z", live=True)
    position: Two = setting((1.0, 20.0), "horizontal and vertical", live=True)
    velocity: Two = setting((2.0, 1.0), "horizontal and vertical", live=True)
    force: float = setting(0.1, "R, of each component of each force", live=True, gt=0)


class MpcSettings(ControllerSettings):
    """The defaults suit any size of robot."""

    rate: float = setting(
        40.0, "updates a second, and so the length of a stage", "Hz", ge=10, le=250
    )
    horizon: float | None = setting(
        None, "default: 0.4 s, and more for a robot taller than a Go2", "s", ge=0.1, le=2
    )
    weights: Weights = setting(Weights(), "a block of weights")
    friction_margin: float = setting(0.9, "share of the model's μ to use", live=True, gt=0, le=1)
    max_iterations: int = setting(
        1000, "a solve that needs more has failed", live=True, ge=1, le=10**6
    )
    deadline: float = setting(
        0.8,
        "in real time, share of the period after which an update is late",
        live=True,
        gt=0,
        le=1,
    )
