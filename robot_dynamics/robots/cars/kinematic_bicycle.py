"""The kinematic bicycle, at the middle of its rear axle.

x' = v cos ψ        y' = v sin ψ        ψ' = v tan δ / L        v' = a
"""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np

from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import scalar
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.models import drawing
from robot_dynamics.models.model import ModelParameters
from robot_dynamics.models.planar import ACCELERATION, CURVATURE, SPEED, Envelope
from robot_dynamics.robots.wheeled.vehicle import POSE_BLOCKS, Vehicle

INPUTS = (scalar("acceleration", "m/s²"), scalar("steering", "rad"))

# CommonRoad's BMW 320i, with a road car's steering lock, and the car of the F1TENTH simulator.
LIMITS = {
    "saloon": {"max_steering": 0.6, "max_acceleration": 11.5, "max_speed": 50.8},
    "racer": {"max_steering": 0.4189, "max_acceleration": 9.51, "max_speed": 20.0},
}
_PRESETS = {
    "saloon": {**LIMITS["saloon"], "wheelbase": 2.5789128},
    "racer": {**LIMITS["racer"], "wheelbase": 0.3302},
}
_BRAKING = 0.7  # share of the acceleration limit; tyres need the rest to keep the car straight


def straight_braking(speed: float, dt: float, limit: float) -> Array:
    """Return a car's input that slows it, and stops it if it can within dt [s]."""
    return np.array((clamp(-speed / dt, -_BRAKING * limit, _BRAKING * limit), 0.0))


class CarParameters(ModelParameters):
    """The parameters that both bicycle models have."""

    preset: Literal["saloon", "racer"] | None = setting(
        None,
        "set of default parameters: saloon for a full-size car, or racer for a 1:10 racing car;"
        " default: saloon",
    )
    max_steering: float = setting(None, "limit of the steering angle", "rad", gt=0, le=1.5)
    max_acceleration: float = setting(
        None, "limit of the longitudinal acceleration", "m/s²", gt=0, le=1e3
    )
    max_speed: float = setting(None, "maximum speed that references may plan", "m/s", gt=0, le=1e3)


class KinematicBicycleParameters(CarParameters):
    """A single-track car model without tyre slip.

    Its minimum turning radius is wheelbase / tan(max_steering). A parameter that you leave out
    comes from the preset.
    """

    wheelbase: float = setting(
        None, "distance between the front and rear axles", "m", ge=1e-3, le=1e3
    )


def _derivative(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    heading, v = x[2], x[3]
    return v * math.cos(heading), v * math.sin(heading), v * math.tan(u[1]) / p.wheelbase, u[0]


class KinematicBicycle(Vehicle):
    """State: position, heading, speed. Input: acceleration, steering."""

    family = "cars"
    Parameters = KinematicBicycleParameters
    formula = "(x, y, ψ, v)' = (v cos ψ, v sin ψ, v tan δ / L, a)"
    classes = ("nonlinear", "underactuated", "nonholonomic")
    brakes = True

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.completed(given, _PRESETS, "saloon", {})
        state, length = (*POSE_BLOCKS, scalar("speed", "m/s")), values.wheelbase
        self.define(state, INPUTS, {"wheelbase": length}, _derivative)
        self.limit_inputs(values.max_acceleration, values.max_steering)
        radius = length / math.tan(values.max_steering)
        self.envelope = Envelope(values.max_speed, values.max_acceleration, min_radius=radius)
        self.size = 1.5 * length
        self.weights = {"position": 4.0 / length**2, "heading": 4.0, "speed": 0.3 / length}

    def braking_input(self, x: Array, dt: float) -> Array:
        return straight_braking(x[SPEED], dt, self.parameters.max_acceleration)

    def along(self, motion: Array, p: Array) -> tuple[Array, Array]:
        steering = np.arctan(p[0] * motion[:, CURVATURE])
        return motion[:, : SPEED + 1].copy(), np.column_stack((motion[:, ACCELERATION], steering))

    def default_collision(self) -> Any:
        return drawing.car_collision(0.0, self.parameters.wheelbase)

    def shapes(self, x: Array) -> list[Shape]:
        assert self.body
        return drawing.car(self.body.pose(x), 0.0, self.parameters.wheelbase)
