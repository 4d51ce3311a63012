"""The unicycle, and Dubins' car: a unicycle at a constant speed.

x' = v cos ψ        y' = v sin ψ        ψ' = ω
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from robot_dynamics.core.geometry import shapes
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import scalar
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.models import drawing
from robot_dynamics.models.model import ModelParameters
from robot_dynamics.models.planar import SPEED, YAW_RATE, Envelope
from robot_dynamics.robots.wheeled.vehicle import POSE_BLOCKS, Vehicle


class UnicycleParameters(ModelParameters):
    """A differential-drive robot, whose inputs are its forward speed and its yaw rate."""

    max_speed: float = setting(1.5, "limit of the forward speed", "m/s", gt=0, le=1e3)
    max_yaw_rate: float = setting(2.5, "limit of the yaw rate", "rad/s", gt=0, le=1e3)


class DubinsParameters(ModelParameters):
    """A vehicle with a constant speed, whose only input is its yaw rate.

    Its minimum turning radius is speed / max_yaw_rate.
    """

    speed: float = setting(1.0, "constant forward speed", "m/s", gt=0, le=1e3)
    max_yaw_rate: float = setting(1.0, "limit of the yaw rate", "rad/s", gt=0, le=1e3)


def _unicycle(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    return u[0] * math.cos(x[2]), u[0] * math.sin(x[2]), u[1]


def _dubins(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    return p.speed * math.cos(x[2]), p.speed * math.sin(x[2]), u[0]


class Unicycle(Vehicle):
    """State: position, heading. Input: speed, yaw_rate."""

    Parameters = UnicycleParameters
    formula = "(x, y, ψ)' = (v cos ψ, v sin ψ, ω)"
    classes = ("nonlinear", "control-affine", "underactuated", "nonholonomic")
    weights: Mapping[str, Any] = {"position": 8.0, "heading": 1.0}
    size = 0.4

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.check(given)
        inputs = (scalar("speed", "m/s"), scalar("yaw_rate", "rad/s"))
        self.define(POSE_BLOCKS, inputs, {}, _unicycle)
        self.limit_inputs(values.max_speed, values.max_yaw_rate)
        self.envelope = Envelope(values.max_speed, max_yaw_rate=values.max_yaw_rate)

    def along(self, motion: Array, p: Array) -> tuple[Array, Array]:
        return motion[:, :SPEED].copy(), motion[:, SPEED : YAW_RATE + 1].copy()

    def default_collision(self) -> Any:
        return {"cylinder": (0.2, 0.16), "position": (0.0, 0.0, 0.08)}

    def shapes(self, x: Array) -> list[Shape]:
        assert self.body
        pose = self.body.pose(x)
        return [
            Shape("vehicle", "cylinder", (0.36, 0.36, 0.1), shapes.BODY, (x[0], x[1], 0.08)),
            drawing.box(pose, (0.15, 0.0, 0.14), (0.08, 0.08, 0.04), shapes.FRONT),
            *drawing.wheels(pose, (0.0,), 0.4, 0.14),
        ]


class Dubins(Vehicle):
    """State: position, heading. Input: yaw_rate."""

    Parameters = DubinsParameters
    formula = "(x, y, ψ)' = (v cos ψ, v sin ψ, ω), v constant"
    classes = Unicycle.classes

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.check(given)
        self.define(POSE_BLOCKS, (scalar("yaw_rate", "rad/s"),), {"speed": values.speed}, _dubins)
        self.limit_inputs(values.max_yaw_rate)
        radius = values.speed / values.max_yaw_rate
        self.envelope = Envelope(values.speed, math.inf, values.max_yaw_rate, radius, True)
        self.size, self.horizon = 0.4 * radius, 2.0 / values.max_yaw_rate
        self.weights = {"position": 40.0 / radius**2, "heading": 8.0}

    def along(self, motion: Array, p: Array) -> tuple[Array, Array]:
        return motion[:, :SPEED].copy(), motion[:, YAW_RATE, None].copy()
