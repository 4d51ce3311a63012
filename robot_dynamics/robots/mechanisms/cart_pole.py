"""A uniform rod on a cart. With l half the rod's length, and θ from hanging toward +x:

(M + m) x'' + m l cos θ θ'' = u - b_x x' + m l sin θ θ'²
m l cos θ x'' + 4/3 m l² θ'' = -b_θ θ' - m g l sin θ
"""

from __future__ import annotations

from typing import Any

from robot_dynamics.core.geometry import shapes
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.jit import Array
from robot_dynamics.core.lanes import cosine_sine
from robot_dynamics.core.settings import NonNegative, setting
from robot_dynamics.models import drawing
from robot_dynamics.robots.mechanisms.mechanism import Mechanism, MechanismParameters


class CartPoleParameters(MechanismParameters):
    """A pole hinged on a cart, which a horizontal force drives along a rail.

    The defaults are those of Gymnasium's CartPole, apart from gravity.
    """

    cart_mass: float = setting(1.0, "mass of the cart", "kg", ge=1e-6, le=1e6)
    pole_mass: float = setting(0.1, "mass of the pole", "kg", ge=1e-6, le=1e6)
    pole_length: float = setting(1.0, "full length of the pole", "m", ge=1e-3, le=1e3)
    damping: tuple[NonNegative, NonNegative] = setting(
        (0.0, 0.0), "viscous damping, as [cart, pole]", "N·s/m, N·m·s"
    )
    max_force: float | None = setting(
        10.0, "limit of the force on the cart; null for no limit", "N", gt=0
    )
    rail: float | None = setting(
        2.4,
        "distance from the centre to each end of the rail; reaching an end stops the run",
        "m",
        gt=0,
    )


def _derivative(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    angle, speed, rate = x[1], x[2], x[3]
    moment = 0.5 * p.pole_mass * p.pole_length
    mass, inertia = p.cart_mass + p.pole_mass, 2.0 / 3.0 * moment * p.pole_length
    cosine, sine = cosine_sine(angle)  # Unlike math's, it vectorises in a batch.
    coupling = moment * cosine
    force = u[0] - p.damping[0] * speed + moment * sine * rate * rate
    torque = -p.damping[1] * rate - moment * p.gravity * sine
    inverse = 1.0 / (mass * inertia - coupling * coupling)  # of the mass matrix's determinant
    return (
        speed,
        rate,
        (inertia * force - coupling * torque) * inverse,
        (mass * torque - coupling * force) * inverse,
    )


class CartPole(Mechanism):
    Parameters = CartPoleParameters
    formula = "M(q) q'' + C(q, q') q' + g(q) = (u, 0), q = (x, θ)"
    joint_names = ("cart", "pole")
    sliding = ("cart",)
    stiffness = (4.0, 10.0)

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.check(given)
        names = ("cart_mass", "pole_mass", "pole_length", "damping", "gravity")
        p = {name: getattr(values, name) for name in names}
        self.assemble("cart", values.max_force, values.pole_length, p, _derivative)
        if values.rail:
            self.state_limits[:, 0] = -values.rail, values.rail

    def failure(self, x: Array, p: Array) -> str:
        return "the cart reached the end of its rail" * bool(abs(x[0]) >= self.state_limits[1, 0])

    def shapes(self, x: Array) -> list[Shape]:
        size, at = self.size, (x[0], 0.0, 0.0)
        rail = (2 * (self.parameters.rail or 10 * size), 0.02 * size, 0.02 * size)
        return [
            Shape("vehicle", "box", rail, shapes.LIMB),
            Shape("vehicle", "box", (0.3 * size, 0.12 * size, 0.15 * size), shapes.BODY, at),
            *drawing.chain((x[0], -0.1 * size, 0.0), (size,), (x[1],)),
        ]
