"""A rigid body that only turns, under thruster torques: Euler's equations.

R' = R hat(ω)        J ω' + ω × J ω = τ
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.geometry import shapes
from robot_dynamics.core.geometry.rotations import quat, rate
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import add, cross, over, sub, times, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Wrench
from robot_dynamics.models import drawing
from robot_dynamics.models.actuated.model import ActuatedModel, ActuatedParameters
from robot_dynamics.models.free_body import BODY_BLOCKS, Inertia
from robot_dynamics.models.ports import Port

_PORT = Port(
    "cmd_wrench",
    Wrench,
    slice(0, 3),
    lambda wrench: wrench.torque,
    lambda stamp, u: Wrench(stamp, np.zeros(3), u),
    in_body_frame=True,
    places=(3, 4, 5),
)


class RigidBodyParameters(ActuatedParameters):
    """A rigid body that only rotates, such as a spacecraft. Its axes are its principal axes."""

    inertia: Inertia = setting(
        (2.0, 3.0, 4.0), "principal moments of inertia about x, y and z", "kg·m²"
    )
    max_torque: float | None = setting(
        1.0, "limit of the torque about each axis; null for no limit", "N·m", gt=0
    )


def _derivative(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    w_B, J = vec(x, 4), vec(p.inertia, 0)
    torque_B = add(vec(u, 0), vec(p.external_torque, 0))
    return rate(quat(x, 0), w_B) + over(sub(torque_B, cross(w_B, times(J, w_B))), J)


class RigidBody(ActuatedModel):
    """State: orientation, angular_velocity (body frame). Input: torque."""

    Parameters = RigidBodyParameters
    formula = "J ω' + ω × J ω = τ, R' = R hat(ω)"
    classes = ("nonlinear", "control-affine", "fully actuated")
    family = "mechanisms"
    ports = (_PORT,)
    surroundings = ("external_torque",)
    weights: Mapping[str, Any] = {"orientation": 20.0, "angular_velocity": 20.0}
    max_step, horizon, size = 0.1, 4.0, 1.0

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.check(given)
        p = {"inertia": values.inertia, "external_torque": (0.0, 0.0, 0.0)}
        self.define((BODY_BLOCKS[1], BODY_BLOCKS[3]), (Block("torque", "N·m"),), p, _derivative)
        self.limit_inputs(*[values.max_torque] * 3)

    def total_mass(self) -> float:
        """It has none, so take that of a body whose radius of gyration is its size."""
        return float(np.mean(self.parameters.inertia)) / self.size**2

    def power(self, blocks: Mapping[str, Array], u: Array) -> Array:
        return u * blocks["angular_velocity"]

    def shapes(self, x: Array) -> list[Shape]:
        """The solid box that has this inertia, with its x face marked."""
        assert self.body
        J, pose = np.array(self.parameters.inertia), self.body.pose(x)
        sides = np.sqrt(np.maximum(J.sum() - 2 * J, 0.01 * J.sum()))
        a, b, c = (sides / sides.max()).tolist()
        return [
            drawing.box(pose, (0.0, 0.0, 0.0), (a, b, c)),
            drawing.box(pose, (0.5 * a + 0.1, 0.0, 0.0), (0.2, 0.3 * b, 0.3 * c), shapes.FRONT),
        ]
