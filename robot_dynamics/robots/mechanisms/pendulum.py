"""The pendulum: m l² θ'' = u - b θ' - m g l sin θ."""

from __future__ import annotations

import math
from typing import Any

from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.models import drawing
from robot_dynamics.robots.mechanisms.mechanism import Mechanism, MechanismParameters


class PendulumParameters(MechanismParameters):
    """A point mass on a massless rod, with a motor at the pivot."""

    mass: float = setting(1.0, "mass at the end of the rod", "kg", ge=1e-6, le=1e6)
    length: float = setting(1.0, "length of the rod", "m", ge=1e-3, le=1e3)
    damping: float = setting(0.0, "viscous damping at the pivot", "N·m·s/rad", ge=0)
    max_torque: float | None = setting(
        3.0, "limit of the motor's torque; null for no limit", "N·m", gt=0
    )


def _derivative(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    torque = u[0] - p.damping * x[1] - p.mass * p.gravity * p.length * math.sin(x[0])
    return x[1], torque / (p.mass * p.length * p.length)


class Pendulum(Mechanism):
    Parameters = PendulumParameters
    formula = "m l² θ'' = u - b θ' - m g l sin θ"
    classes = ("nonlinear", "control-affine", "fully actuated")
    joint_names = ("pivot",)
    stiffness = (30.0,)

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.check(given)
        p = {name: getattr(values, name) for name in ("mass", "length", "damping", "gravity")}
        self.assemble("pivot", values.max_torque, values.length, p, _derivative)

    def shapes(self, x: Array) -> list[Shape]:
        return drawing.chain((0.0, 0.0, 0.0), (self.parameters.length,), (x[0],))
