"""The dynamic bicycle, at its centre of mass, with linear or Pacejka tyres.

    α_f = δ - atan((v_y + l_f r) / v_x)         m (v_x' - v_y r) = m a - F_yf sin δ
    α_r = -atan((v_y - l_r r) / v_x)            m (v_y' + v_x r) = F_yf cos δ + F_yr
    F_y = +C α for small α                      I r' = l_f F_yf cos δ - l_r F_yr

The slip angles are singular at v_x = 0, so below `blend_speed` this fades into the kinematic model.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import Block, scalar
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.settings import setting
from robot_dynamics.models import drawing
from robot_dynamics.models.planar import ACCELERATION, CURVATURE, HEADING, SPEED, YAW_RATE, Envelope
from robot_dynamics.robots.cars import kinematic_bicycle
from robot_dynamics.robots.wheeled.vehicle import POSE_BLOCKS, Vehicle

_SETTLING_RATE = 50.0  # [1/s] at which a slow car's v_y and r take their kinematic values
_LEAST_FRICTION = 0.02  # A filter's guess may stray below zero.

# The same cars as in `kinematic_bicycle`. Their stiffnesses hold at the static axle loads.
_PRESETS: dict[str, dict[str, Any]] = {
    "saloon": {
        **kinematic_bicycle.LIMITS["saloon"],
        "mass": 1093.2952,
        "inertia": 1791.5995,
        "front_length": 1.1561957,
        "rear_length": 1.4227171,
        "front_stiffness": 129_696.7,
        "rear_stiffness": 105_400.3,
    },
    "racer": {
        **kinematic_bicycle.LIMITS["racer"],
        "mass": 3.74,
        "inertia": 0.04712,
        "front_length": 0.15875,
        "rear_length": 0.17145,
        "front_stiffness": 94.27,
        "rear_stiffness": 100.95,
    },
}


class DynamicBicycleParameters(kinematic_bicycle.CarParameters):
    """A single-track car model with tyre slip and no load transfer.

    Pacejka tyres share their grip between longitudinal and lateral force. A parameter that you
    leave out comes from the preset.
    """

    mass: float = setting(None, "mass of the car", "kg", ge=1e-3, le=1e6)
    inertia: float = setting(None, "moment of inertia about the vertical axis", "kg·m²", gt=0)
    front_length: float = setting(
        None, "distance from the centre of mass to the front axle", "m", gt=0
    )
    rear_length: float = setting(
        None, "distance from the centre of mass to the rear axle", "m", gt=0
    )
    front_stiffness: float = setting(None, "cornering stiffness of the front axle", "N/rad", gt=0)
    rear_stiffness: float = setting(None, "cornering stiffness of the rear axle", "N/rad", gt=0)
    tyres: Literal["linear", "pacejka"] = setting(
        "linear", "tyre model: linear, whose force has no limit, or pacejka, whose force saturates"
    )
    friction: float = setting(
        1.0489, "friction coefficient μ between the tyres and the road", gt=0, le=10
    )
    shape: float = setting(1.3507, "shape factor in Pacejka's formula", ge=1, lt=2)
    blend_speed: float = setting(
        1.0,
        "speed above which the model is fully dynamic; below half of this speed it is kinematic",
        "m/s",
        ge=0.1,
    )
    gravity: float = setting(9.81, "acceleration of gravity", "m/s²", gt=0, le=100)


@inline
def _lateral_force(slip: float, stiffness: float, grip: float, p: Any) -> float:
    """Pacejka's D sin(C atan(B α)), with its peak D at `grip` and its slope at `stiffness`."""
    if not p.pacejka:
        return stiffness * slip
    return grip * math.sin(p.shape * math.atan(stiffness * slip / (p.shape * grip)))


def _derivative(x: Array, u: Array, p: Any) -> tuple[float, ...]:
    heading, vx, vy, r = x[2], x[3], x[4], x[5]
    a, cos_delta, sin_delta = u[0], math.cos(u[1]), math.sin(u[1])
    wheelbase = p.front_length + p.rear_length
    grip = max(p.friction, _LEAST_FRICTION) * p.gravity  # [m/s²]
    if p.pacejka:  # The friction circle, with a soft edge.
        a /= math.sqrt(math.sqrt(1.0 + (a / grip) ** 4))
        grip = math.sqrt(max(grip * grip - a * a, 1e-6))

    # Rolling without slip: r = v_x tan δ / L and v_y = l_r r.
    curvature = sin_delta / (cos_delta * wheelbase)
    ax = a
    ay = p.rear_length * a * curvature + _SETTLING_RATE * (p.rear_length * vx * curvature - vy)
    spin_up = a * curvature + _SETTLING_RATE * (vx * curvature - r)

    fade = clamp(2.0 * abs(vx) / p.blend_speed - 1.0, 0.0, 1.0)
    if fade > 0.0:
        # In reverse the wheel's slip changes sign with its direction of travel.
        front_slip = math.copysign(1.0, vx) * u[1] - math.atan((vy + p.front_length * r) / abs(vx))
        rear_slip = -math.atan((vy - p.rear_length * r) / abs(vx))
        share = p.mass * grip / wheelbase
        front = _lateral_force(front_slip, p.front_stiffness, share * p.rear_length, p)
        rear = _lateral_force(rear_slip, p.rear_stiffness, share * p.front_length, p)
        k = fade * fade * (3.0 - 2.0 * fade)
        ax += k * (vy * r - front * sin_delta / p.mass)
        ay = (1.0 - k) * ay + k * ((front * cos_delta + rear) / p.mass - vx * r)
        moment = p.front_length * front * cos_delta - p.rear_length * rear
        spin_up = (1.0 - k) * spin_up + k * moment / p.inertia
    c, s = math.cos(heading), math.sin(heading)
    return c * vx - s * vy, s * vx + c * vy, r, ax, ay, spin_up


class DynamicBicycle(Vehicle):
    """State: position, heading, velocity (body frame), yaw_rate. Input: acceleration, steering."""

    family = "cars"
    Parameters = DynamicBicycleParameters
    formula = (
        "v_x' = a - F_f sin δ / m + v_y r, v_y' = (F_f cos δ + F_r) / m - v_x r,"
        " I r' = l_f F_f cos δ - l_r F_r"
    )
    classes = ("nonlinear", "underactuated")
    brakes = True

    def __init__(self, **given: Any) -> None:
        self.parameters = car = self.completed(given, _PRESETS, "saloon", {})
        numbers = ["mass", "inertia", "front_length", "rear_length", "front_stiffness"]
        numbers += ["rear_stiffness", "friction", "shape", "blend_speed", "gravity"]
        p = {name: getattr(car, name) for name in numbers} | {"pacejka": car.tyres == "pacejka"}
        state = (*POSE_BLOCKS, Block("velocity", "m/s", ("x", "y")), scalar("yaw_rate", "rad/s"))
        self.define(state, kinematic_bicycle.INPUTS, p, _derivative)
        self.limit_inputs(car.max_acceleration, car.max_steering)

        length = car.front_length + car.rear_length
        radius = math.hypot(length / math.tan(car.max_steering), car.rear_length)
        self.envelope = Envelope(car.max_speed, car.max_acceleration, min_radius=radius)
        # The tyres damp v_y and r at up to this over v_x [1/s]; RK4 is stable up to 2.78 a step.
        turning = (
            car.front_stiffness * car.front_length**2 + car.rear_stiffness * car.rear_length**2
        )
        self._damping = max(
            (car.front_stiffness + car.rear_stiffness) / car.mass, turning / car.inertia
        )
        self.max_step = min(0.01, 2.3 * car.blend_speed / self._damping)
        self.size, self.horizon = 1.5 * length, length**0.3
        self.weights = {
            "position": 4.0 / length**2,
            "heading": 4.0,
            "velocity": [1.0 / length, 0.1 / length],
            "yaw_rate": 0.3 * length,
        }

    def braking_input(self, x: Array, dt: float) -> Array:
        limit = min(self.parameters.max_acceleration, self.grip(self.p))
        return kinematic_bicycle.straight_braking(x[3], dt, limit)

    def along(self, motion: Array, p: Array) -> tuple[Array, Array]:
        """Steady cornering at each row: both axles use the same share of their grip."""
        car, speed, curvature = self.parameters, motion[:, SPEED], motion[:, CURVATURE]
        length = car.front_length + car.rear_length
        force = car.mass * speed * np.abs(speed) * curvature / length
        if car.tyres == "pacejka":
            grip = car.mass * self.grip(p) / length
            used = np.clip(force / grip, -0.95, 0.95)
            force = car.shape * grip * np.tan(np.arcsin(used) / car.shape)
        front_slip = force * car.rear_length / car.front_stiffness
        rear_slip = force * car.front_length / car.rear_stiffness
        sideslip = np.arcsin(np.clip(car.rear_length * curvature, -0.9, 0.9)) - rear_slip
        steering = np.arctan(length * curvature / np.cos(sideslip)) + front_slip - rear_slip
        xs = np.empty((len(motion), 6))
        xs[:, :2], xs[:, 2] = motion[:, :2], motion[:, HEADING] - sideslip
        xs[:, 3], xs[:, 4] = speed * np.cos(sideslip), speed * np.sin(sideslip)
        xs[:, 5] = motion[:, YAW_RATE]
        return xs, np.column_stack((motion[:, ACCELERATION], steering))

    def power(self, blocks: Mapping[str, Array], u: Array) -> Array:
        return float(self.parameters.mass) * u[:, :1] * blocks["velocity"][:, :1]

    def longest_step(self, xs: Array) -> float:
        slowest = 0.7 * np.abs(xs[:, 3]).min()  # A plan may go slower than these states.
        return clamp(2.0 * slowest / self._damping, self.max_step, 0.05)

    def grip(self, p: Array) -> float:
        """Return μ g [m/s²] for these parameters."""
        friction = max(p[self.p_slices["friction"].start], _LEAST_FRICTION)
        return float(friction * self.parameters.gravity)

    def default_collision(self) -> Any:
        return drawing.car_collision(-self.parameters.rear_length, self.parameters.front_length)

    def shapes(self, x: Array) -> list[Shape]:
        assert self.body
        car = self.parameters
        return drawing.car(self.body.pose(x), -car.rear_length, car.front_length)
