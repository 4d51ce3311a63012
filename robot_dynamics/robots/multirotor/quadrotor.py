"""The quadrotor, in ENU and FLU axes.

    p' = v                m v' = -m g e3 + R (F e3 + drag)
    R' = R hat(Ω)         J Ω' + Ω × J Ω = M + drag moment

The input is total thrust F and body moment M. With `rotors` on, that input is a request: it is
allocated to four rotors, whose speeds follow with a first-order lag and give the real F and M.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import field_validator

from robot_dynamics.actuators.actuator import Load
from robot_dynamics.actuators.rotor import Rotor, RotorSettings
from robot_dynamics.core.geometry import shapes
from robot_dynamics.core.geometry.rotations import (
    about_z,
    multiply,
    put_quat,
    quat,
    rotate,
    unrotate,
)
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import add, sub, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.settings import NonNegative, setting
from robot_dynamics.core.signals import Wrench
from robot_dynamics.models.actuated.model import ActuatedModel, ActuatedParameters
from robot_dynamics.models.free_body import (
    AIRBORNE,
    BODY_BLOCKS,
    BODY_SIZE,
    ORIENTATION,
    POSITION,
    SPIN,
    SURROUNDINGS,
    VELOCITY,
    WEIGHTS,
    WIND,
    Inertia,
    body_p,
    land,
    newton_euler,
    on_the_ground,
    rest_on_ground,
)
from robot_dynamics.models.ports import Port
from robot_dynamics.robots.multirotor import x_frame

ROTOR_SPEED = BODY_SIZE
THRUST_MARGIN = 1.05  # The least ratio of top thrust to weight with which a robot can fly.

# The figures that RotorPy 3.0 gives for these vehicles.
PRESETS: dict[str, dict[str, Any]] = {
    "crazyflie": {
        "mass": 0.03,
        "arm_length": 0.043,
        "inertia": (1.43e-5, 1.43e-5, 2.89e-5),
        "thrust_coefficient": 2.3e-8,
        "moment_coefficient": 7.8e-10,
        "motor_lag": 0.072,
        "max_rotor_speed": 2500.0,
        "rotor_drag": (1.025e-6, 7.553e-7),
    },
    "hummingbird": {
        "mass": 0.5,
        "arm_length": 0.17,
        "inertia": (3.65e-3, 3.68e-3, 7.03e-3),
        "thrust_coefficient": 5.57e-6,
        "moment_coefficient": 1.36e-7,
        "motor_lag": 0.005,
        "max_rotor_speed": 1500.0,
        "rotor_drag": (1.19e-4, 2.32e-4),
    },
}

# Froude similarity: the power of length with which each parameter grows.
_SCALING = {
    "mass": 3.0,
    "arm_length": 1.0,
    "inertia": 5.0,
    "thrust_coefficient": 4.0,
    "moment_coefficient": 5.0,
    "motor_lag": 0.5,
    "max_rotor_speed": -0.5,
    "rotor_drag": 3.0,
}


class QuadrotorParameters(ActuatedParameters):
    """A quadrotor with an X frame.

    A parameter that you leave out comes from the preset. Without a preset, it comes from an AscTec
    Hummingbird that is scaled to `mass`.
    """

    preset: Literal["crazyflie", "hummingbird"] | None = setting(
        None, "parameters of a real vehicle: crazyflie or hummingbird"
    )
    mass: float = setting(None, "total mass", "kg", ge=1e-4, le=1e4)
    arm_length: float = setting(None, "distance from the centre to each rotor's hub", "m", gt=0)
    inertia: Inertia = setting(None, "principal moments of inertia about x, y and z", "kg·m²")
    thrust_coefficient: float = setting(
        None, "thrust of one rotor divided by its squared speed", "N·s²", gt=0
    )
    moment_coefficient: float = setting(
        None, "reaction torque of one rotor divided by its squared speed", "N·m·s²", gt=0
    )
    motor_lag: float = setting(
        None, "time constant of the rotor speed; 0 for no lag", "s", ge=0, le=10
    )
    max_rotor_speed: float = setting(None, "maximum rotor speed", "rad/s", gt=0, le=1e5)
    rotor_drag: tuple[NonNegative, NonNegative] = setting(
        None,
        "drag force of one rotor divided by rotor speed and airspeed, as [in the rotor's plane,"
        " along its axis]",
        "kg",
    )
    gravity: float = setting(9.81, "acceleration of gravity", "m/s²", gt=0, le=100)
    rotors: bool = setting(
        True,
        "whether to simulate the rotors; false applies the commanded thrust and moment exactly,"
        " with no limit, lag or drag",
    )

    @field_validator("motor_lag")
    @classmethod
    def _lag_can_be_integrated(cls, lag: float) -> float:
        if 0 < lag < 1e-3:
            raise ValueError(f"{lag:g} s is too short to integrate. Use 0, or at least 0.001.")
        return lag


def _ideal_derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    newton_euler(x, p, rotate(quat(x, ORIENTATION), (0.0, 0.0, u[0])), vec(u, 1), out)
    rest_on_ground(x, p, out)


def _derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    q_WB, lag = quat(x, ORIENTATION), p[x_frame.LAG]
    commanded = x_frame.commanded_speeds(quat(u, 0), p)
    speeds = quat(x, ROTOR_SPEED) if lag > 0.0 else commanded
    for i in range(4):
        out[ROTOR_SPEED + i] = (commanded[i] - speeds[i]) / lag if lag > 0.0 else 0.0

    airspeed_B = unrotate(q_WB, sub(vec(x, VELOCITY), vec(p, WIND)))
    force_B, moment_B = x_frame.wrench(speeds, airspeed_B, vec(x, SPIN), p)
    newton_euler(x, p, rotate(q_WB, force_B), moment_B, out)
    rest_on_ground(x, p, out)


def _constraint(before: Array, u: Array, p: Array, x: Array) -> None:
    land(before, u, p, x)
    if p[x_frame.LAG] == 0.0:
        put_quat(x, ROTOR_SPEED, x_frame.commanded_speeds(quat(u, 0), p))


@kernel
def _allocate(wrenches: Array, p: Array, thrusts: Array) -> None:
    for k in range(len(wrenches)):
        put_quat(thrusts[k], 0, x_frame.allocate(quat(wrenches[k], 0), p))


def spare_thrust(weight: float, max_thrust: float) -> float:
    """Return the thrust [N] that rotors can both add and take away in a hover."""
    return max(min(weight, max_thrust - weight), (THRUST_MARGIN - 1.0) * weight)


def _read_wrench(wrench: Wrench) -> Array:
    return np.array([wrench.force.item(2), *wrench.torque.tolist()])


def _write_wrench(stamp: int, u: Array) -> Wrench:
    force = np.zeros(3)
    force[2] = u[0]
    return Wrench(stamp, force, u[1:])


_PORT = Port(
    "cmd_wrench", Wrench, slice(0, 4), _read_wrench, _write_wrench, True, places=(2, 3, 4, 5)
)


class Quadrotor(ActuatedModel):
    """State: position, orientation, velocity, angular_velocity, rotor_speed. Input: F, M."""

    Parameters = QuadrotorParameters
    formula = "m v' = R F e3 - m g e3 + drag, J ω' + ω × J ω = M"
    classes: tuple[str, ...] = ("nonlinear", "underactuated")
    family = "multirotor"
    sensors = ("odom", "joint_states", "imu")
    free_body = True
    surroundings = SURROUNDINGS
    weights: Mapping[str, Any] = WEIGHTS
    horizon = 0.6
    ports = (_PORT,)

    def __init__(self, **given: Any) -> None:
        self.parameters = values = self.completed(given, PRESETS, "hummingbird", _SCALING)
        p = body_p(values.gravity, values.mass, values.inertia)
        p |= {name: getattr(values, name) for name in _SCALING if name not in p}
        inputs = (Block("thrust", "N", ("z",)), Block("moment", "N·m"))
        if values.rotors:
            self.joint_names, self.joint_velocity_block = x_frame.NAMES, "rotor_speed"
            self.max_step = min(self.max_step, values.motor_lag or math.inf)
            self.weights = {**WEIGHTS, "rotor_speed": 0.0}
            state = (*BODY_BLOCKS, Block("rotor_speed", "rad/s", x_frame.NAMES))
            self.define(state, inputs, p, _derivative, _constraint)
        else:
            self.classes = ("nonlinear", "control-affine", "underactuated")
            self.define(BODY_BLOCKS, inputs, p, _ideal_derivative, land)
        self.weight: float = values.mass * values.gravity
        self.max_thrust: float = 4 * values.thrust_coefficient * values.max_rotor_speed**2
        hover_speed = math.sqrt(self.weight / (4 * values.thrust_coefficient))
        self.hover_speed: float = min(hover_speed, values.max_rotor_speed)

    @functools.cached_property
    def rotors(self) -> list[Rotor]:
        """Its own four rotors. Its equations hold them, so they are not among its `actuators`."""
        values, offset, found = self.parameters, x_frame.hub_offset(self.p), []
        shared = {key: value for key, value in values if key in RotorSettings.model_fields}
        for name, (x, y) in zip(x_frame.NAMES, x_frame.CORNERS, strict=True):
            place = {"position": (x * offset, y * offset, 0.0), "spin": "cw" if x == y else "ccw"}
            found.append(Rotor(name, RotorSettings.model_construct(None, **shared, **place)))
        return found if values.rotors else []

    def start(self, blocks: Mapping[str, Any], ground: float) -> Array:
        """Start on the ground with rotors stopped, or in the air with them at hover speed."""
        x = self.state(**on_the_ground(blocks, ground))
        if self.parameters.rotors and "rotor_speed" not in blocks and x[2] > ground + AIRBORNE:
            x[self.space.slices["rotor_speed"]] = self.hover_speed
        return x

    @property
    def input_sizes(self) -> Array:
        """What the rotors can add about hover. The model saturates by itself, so has no limits."""
        vehicle = self.parameters
        lever = vehicle.moment_coefficient / vehicle.thrust_coefficient
        own = np.array((1.0, *[x_frame.hub_offset(self.p)] * 2, lever))
        return np.append(spare_thrust(self.weight, self.max_thrust) * own, super().input_sizes[4:])

    def typical_state(self) -> Array:
        return self.start({}, -math.inf)

    def typical_input(self) -> Array:
        return np.append(self.weight, self.safe_input()[1:])

    def load(self, blocks: Mapping[str, Array], u: Array) -> Load:
        """A rotor is also saturated when it is asked for nothing, while the others work."""
        if not self.rotors:
            return super().load(blocks, u)
        _allocate(np.ascontiguousarray(u), self.p, asked := np.empty((len(u), 4)))
        load = self.rotors[0].load(blocks["rotor_speed"], asked, self.input_limits)
        if (stopped := asked <= 1e-9 * self.max_thrust / 4).any():
            stopped &= u.any(axis=1, keepdims=True)
        return load._replace(saturated=load.saturated | stopped)

    def weakness(self) -> str:
        if not self.parameters.rotors or self.max_thrust >= THRUST_MARGIN * self.weight:
            return ""
        return (
            f"the rotors give at most {self.max_thrust:.3g} N, too little to fly a weight of"
            f" {self.weight:.3g} N"
        )

    def default_collision(self) -> Any:
        arm = self.parameters.arm_length
        return {"cylinder": (1.55 * arm, 0.25 * arm)}  # It reaches the tips of the rotors.

    def shapes(self, x: Array) -> list[Shape]:
        arm, offset = self.parameters.arm_length, x_frame.hub_offset(self.p)
        p_WB, q_WB = vec(x, POSITION), quat(x, ORIENTATION)
        drawn = [
            Shape("vehicle", "box", (0.7 * arm, 0.5 * arm, 0.25 * arm), shapes.BODY, p_WB, q_WB)
        ]
        for angle in (math.pi / 4, -math.pi / 4):
            beam, q_WA = (2 * arm, 0.08 * arm, 0.08 * arm), multiply(q_WB, about_z(angle))
            drawn.append(Shape("vehicle", "box", beam, shapes.BODY, p_WB, q_WA))
        for forward, left in x_frame.CORNERS:
            hub = add(p_WB, rotate(q_WB, (offset * forward, offset * left, 0.1 * arm)))
            color = shapes.FRONT if forward > 0 else shapes.LIMB
            disc = (1.1 * arm, 1.1 * arm, 0.03 * arm)
            drawn.append(Shape("vehicle", "cylinder", disc, color, hub, q_WB))
        return drawn
