"""Two links with one motor: at the elbow in the acrobot, and at the shoulder in the pendubot.

M(q) q'' + C(q, q') q' + g(q) + b q' = τ, where q1 is from hanging and q2 from the first link.
"""

from __future__ import annotations

import math
from typing import Any, ClassVar

from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import NonNegative, Positive, setting
from robot_dynamics.models import drawing
from robot_dynamics.robots.mechanisms.mechanism import Mechanism, MechanismParameters


class TwoLinkParameters(MechanismParameters):
    """A double pendulum with one motor: at the elbow in `acrobot`, at the shoulder in `pendubot`.

    Each pair of values is [upper link, lower link].
    """

    masses: tuple[Positive, Positive] = setting((1.0, 1.0), "masses of the two links", "kg")
    lengths: tuple[Positive, Positive] = setting((1.0, 1.0), "lengths of the two links", "m")
    centers: tuple[Positive, Positive] | None = setting(
        None,
        "distance from each joint to its link's centre of mass; default: half the link's length",
        "m",
    )
    inertias: tuple[NonNegative, NonNegative] | None = setting(
        None,
        "moment of inertia of each link about its centre of mass; default: that of a uniform rod",
        "kg·m²",
    )
    damping: tuple[NonNegative, NonNegative] = setting(
        (0.0, 0.0), "viscous damping of the two joints", "N·m·s/rad"
    )
    max_torque: float | None = setting(
        10.0, "limit of the motor's torque; null for no limit", "N·m", gt=0
    )


def _derivative(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    q1, q2, w1, w2 = x[0], x[1], x[2], x[3]
    m1, m2, l1, c1, c2 = p.masses[0], p.masses[1], p.lengths[0], p.centers[0], p.centers[1]
    coupling, coriolis = m2 * l1 * c2 * math.cos(q2), m2 * l1 * c2 * math.sin(q2)
    M22 = p.inertias[1] + m2 * c2 * c2
    M12 = M22 + coupling
    M11 = p.inertias[0] + m1 * c1 * c1 + m2 * l1 * l1 + M22 + 2.0 * coupling
    weight2 = m2 * c2 * p.gravity * math.sin(q1 + q2)
    weight1 = (m1 * c1 + m2 * l1) * p.gravity * math.sin(q1) + weight2
    net1 = p.motor[0] * u[0] - p.damping[0] * w1 + coriolis * w2 * (2.0 * w1 + w2) - weight1
    net2 = p.motor[1] * u[0] - p.damping[1] * w2 - coriolis * w1 * w1 - weight2
    determinant = M11 * M22 - M12 * M12
    return w1, w2, (M22 * net1 - M12 * net2) / determinant, (M11 * net2 - M12 * net1) / determinant


class _TwoLink(Mechanism):
    Parameters = TwoLinkParameters
    joint_names = ("shoulder", "elbow")
    stiffness = (3.0, 3.0)
    driven: ClassVar[str]

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.check(given)
        links = list(zip(values.masses, values.lengths, strict=True))
        p = {name: getattr(values, name) for name in ("masses", "lengths", "damping", "gravity")}
        p["centers"] = values.centers or [length / 2 for _, length in links]
        p["inertias"] = values.inertias or [mass * length**2 / 12 for mass, length in links]
        p["motor"] = [joint == self.driven for joint in self.joint_names]
        self.assemble(self.driven, values.max_torque, sum(values.lengths), p, _derivative)

    def shapes(self, x: Array) -> list[Shape]:
        return drawing.chain((0.0, 0.0, 0.0), self.parameters.lengths, (x[0], x[0] + x[1]))


class Acrobot(_TwoLink):
    driven = "elbow"
    formula = "M(q) q'' + C(q, q') q' + g(q) = (0, u)"


class Pendubot(_TwoLink):
    driven = "shoulder"
    formula = "M(q) q'' + C(q, q') q' + g(q) = (u, 0)"
