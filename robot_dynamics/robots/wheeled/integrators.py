"""Point robots in d dimensions: x' = u, and p' = v, v' = a."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.models.model import Model, ModelParameters
from robot_dynamics.models.planar import ACCELERATION, HEADING, SPEED, YAW_RATE, Envelope


class _Parameters(ModelParameters):
    dimensions: int = setting(2, "number of spatial dimensions", ge=1, le=100)


class SingleIntegratorParameters(_Parameters):
    """A point whose input is its velocity."""

    max_speed: float | None = setting(
        1.0, "limit of the velocity on each axis; null for no limit", "m/s", gt=0
    )


class DoubleIntegratorParameters(_Parameters):
    """A point mass whose input is its acceleration."""

    max_acceleration: float | None = setting(
        2.0, "limit of the acceleration on each axis; null for no limit", "m/s²", gt=0
    )


def _single(x: Array, u: Array, p: Array, out: Array) -> None:
    for i in range(len(u)):
        out[i] = u[i]


def _double(x: Array, u: Array, p: Array, out: Array) -> None:
    for i in range(len(u)):
        out[i], out[len(u) + i] = x[len(u) + i], u[i]


def _axes(dimensions: int) -> tuple[str, ...]:
    return ("x", "y", "z")[:dimensions] if dimensions <= 3 else tuple(map(str, range(dimensions)))


def _in_world(motion: Array, ahead: Array, left: Array | float) -> Array:
    c, s = np.cos(motion[:, HEADING]), np.sin(motion[:, HEADING])
    return np.column_stack((c * ahead - s * left, s * ahead + c * left))


class _Integrator(Model):
    classes = ("linear", "control-affine", "fully actuated")
    default_controller = "lqr"
    size = 0.4


class SingleIntegrator(_Integrator):
    """State: position. Input: velocity."""

    Parameters = SingleIntegratorParameters
    formula = "x' = u"
    weights: Mapping[str, Any] = {"position": 9.0}

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.check(given)
        axes = _axes(values.dimensions)
        self.define((Block("position", "m", axes),), (Block("velocity", "m/s", axes),), {}, _single)
        self.limit_inputs(*[values.max_speed] * values.dimensions)
        self.envelope = Envelope(max_speed=values.max_speed or math.inf)

    def along(self, motion: Array, p: Array) -> tuple[Array, Array]:
        return motion[:, :HEADING].copy(), _in_world(motion, motion[:, SPEED], 0.0)


class DoubleIntegrator(_Integrator):
    """State: position, velocity. Input: acceleration."""

    Parameters = DoubleIntegratorParameters
    formula = "p' = v, v' = a"
    weights: Mapping[str, Any] = {"position": 4.0, "velocity": 2.0}
    brakes = True

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.check(given)
        axes = _axes(values.dimensions)
        state = (Block("position", "m", axes), Block("velocity", "m/s", axes))
        self.define(state, (Block("acceleration", "m/s²", axes),), {}, _double)
        self.limit_inputs(*[values.max_acceleration] * values.dimensions)
        self.envelope = Envelope(max_acceleration=values.max_acceleration or math.inf)

    def braking_input(self, x: Array, dt: float) -> Array:
        """It keeps to a straight line, so all axes are scaled alike."""
        stopping = -x[self.nu : 2 * self.nu] / dt
        return stopping / max(1.0, float((np.abs(stopping) / self.input_limits[1]).max()))

    def along(self, motion: Array, p: Array) -> tuple[Array, Array]:
        speed = motion[:, SPEED]
        xs = np.hstack((motion[:, :HEADING], _in_world(motion, speed, 0.0)))
        return xs, _in_world(motion, motion[:, ACCELERATION], speed * motion[:, YAW_RATE])
