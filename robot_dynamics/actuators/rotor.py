"""A propeller on a motor, whose thrust lies along the z axis of its frame.

    w' = (sqrt(u / k) - w) / lag        force = k w² z - w diag(d_xy, d_xy, d_z) airspeed
                                        torque = ±k_m w² z

The input u is the thrust that is asked for. Wind acts through the airspeed at the hub.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from robot_dynamics.actuators.actuator import SATURATED, Actuator, FrameSettings, Load
from robot_dynamics.core.geometry.vectors import Vec, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.settings import NonNegative, setting

_LIFTING = 0.7  # The least upward part of the axis of a rotor that carries the robot.
_FEWEST = 3  # rotors that can carry a robot
# The defaults are those of a Hummingbird's rotor, scaled by Froude similarity to its load.
_MASS, _THRUST_COEFFICIENT, _YAW_LEVER, _DRAG = 0.125, 5.57e-6, 0.0244, (1.19e-4, 2.32e-4)
_LAG, _THRUST_TO_WEIGHT, _GRAVITY = 0.02, 4.0, 9.81


@inline
def speed_for(thrust: float, thrust_coefficient: float) -> float:
    """Return the speed [rad/s] at which a rotor gives this thrust [N]."""
    return math.sqrt(max(thrust * (1.0 / thrust_coefficient), 0.0))


@inline
def thrust_at(speed: float, thrust_coefficient: float) -> float:
    """Return the thrust [N] at this speed [rad/s], with the speed's sign."""
    return thrust_coefficient * speed * abs(speed)


@inline
def rotor_wrench(
    speed: float, airspeed: Vec, thrust_coefficient: float, yaw_coefficient: float, drag: Vec
) -> tuple[Vec, Vec]:
    """Return a rotor's force [N] and torque [N·m] at its hub, in its own axes.

    `yaw_coefficient` is positive for a rotor that turns clockwise, seen from where it pulls to.
    """
    thrust = thrust_at(speed, thrust_coefficient) - speed * drag[2] * airspeed[2]
    force = -speed * drag[0] * airspeed[0], -speed * drag[1] * airspeed[1], thrust
    return force, (0.0, 0.0, thrust_at(speed, yaw_coefficient))


class RotorSettings(FrameSettings):
    """A rotor whose thrust acts along `axis`.

    The default coefficients and lag are scaled to the rotor's share of the robot's mass.
    """

    spin: Literal["cw", "ccw"] | None = setting(
        None,
        "direction of rotation, cw or ccw, seen from the side that the thrust points to; default:"
        " alternating around the robot",
    )
    thrust_coefficient: float = setting(
        None, "thrust divided by the squared rotor speed", "N·s²", ge=1e-15, le=1e6
    )
    moment_coefficient: float = setting(
        None, "reaction torque divided by the squared rotor speed", "N·m·s²", ge=0, le=1e6
    )
    motor_lag: float = setting(None, "time constant of the rotor speed", "s", ge=1e-3, le=10)
    max_rotor_speed: float = setting(
        None,
        "maximum rotor speed; default: the speed at which the rotor lifts four times its share of"
        " the weight",
        "rad/s",
        ge=1e-3,
        le=1e5,
    )
    rotor_drag: tuple[NonNegative, NonNegative] = setting(
        None,
        "drag force divided by rotor speed and airspeed, as [in the rotor's plane, along its axis]",
        "kg",
    )


class Rotor(Actuator):
    """State: speed. Input: thrust."""

    Settings = RotorSettings
    settings: RotorSettings
    states = ("speed [rad/s]",)
    hover_thrust = 0.0  # [N]: its share of the robot's weight, if it is one of those that lift it

    @staticmethod
    def wrench(x: Array, u: Array, p: Any, frame: Any) -> tuple[float, ...]:
        k, speed = p.thrust_coefficient, x[0]
        force, torque = rotor_wrench(
            speed, vec(frame.airspeed, 0), k, p.yaw_coefficient, vec(p.drag, 0)
        )
        commanded = min(speed_for(u[0], k), p.max_rotor_speed)
        return force + torque + ((commanded - speed) / p.motor_lag,)

    @classmethod
    def fit(cls, actuators: Sequence[Rotor], poses: Sequence[Array], mass: float) -> None:
        lifting = [i for i, T in enumerate(poses) if T[2, 2] > _LIFTING]
        lifting = lifting if len(lifting) >= _FEWEST else []
        if not lifting and sum(T[2, 2] < -_LIFTING for T in poses) >= _FEWEST:
            actuators[0].notice = (
                "the rotors push the robot down, so it cannot fly. A rotor's axis is where it pulls"
                " to, in its link's axes, and the base's z is up"
            )
        for group in (lifting, [i for i in range(len(poses)) if i not in lifting]):
            rotors, share = [actuators[i] for i in group], mass / (len(lifting) or 4)
            spins = _alternating([r.settings.spin for r in rotors], [poses[i] for i in group])
            for rotor, spin in zip(rotors, spins, strict=True):
                sized = _sized(rotor.settings, share) | {"spin": spin}
                rotor.settings = rotor.settings.model_copy(update=sized)
                rotor.inputs = {"thrust [N]": (0.0, rotor.max_thrust)}
                rotor.hover_thrust = share * _GRAVITY if group is lifting else 0.0

    @property
    def max_thrust(self) -> float:
        """The thrust [N] at its top speed."""
        return thrust_at(self.settings.max_rotor_speed, self.settings.thrust_coefficient)

    def parameters(self) -> dict[str, Any]:
        s = self.settings
        return {
            "thrust_coefficient": s.thrust_coefficient,
            "yaw_coefficient": s.moment_coefficient if s.spin == "cw" else -s.moment_coefficient,
            "motor_lag": s.motor_lag,
            "max_rotor_speed": s.max_rotor_speed,
            "drag": (s.rotor_drag[0], *s.rotor_drag),
        }

    def trim(self) -> tuple[Array, Array]:
        thrust = min(self.hover_thrust, self.max_thrust)
        return np.array([speed_for(thrust, self.settings.thrust_coefficient)]), np.array([thrust])

    def load(self, x: Array, u: Array, limits: Array) -> Load:
        """The shaft's power is the drag moment times the speed."""
        s, speeds = self.settings, np.abs(x)
        squares = speeds * speeds
        power, effort = s.moment_coefficient * squares * speeds, squares / s.max_rotor_speed**2
        return Load(power, effort, u >= SATURATED * self.max_thrust)


def _sized(given: RotorSettings, mass: float) -> dict[str, Any]:
    """Return the coefficients of a rotor that carries this mass [kg]. Those that are given stay."""
    length, most = (mass / _MASS) ** (1 / 3), _THRUST_TO_WEIGHT * mass * _GRAVITY
    usual = _THRUST_COEFFICIENT * length**4
    k = given.thrust_coefficient or (
        most / given.max_rotor_speed**2 if given.max_rotor_speed else usual
    )
    defaults = {
        "thrust_coefficient": k,
        "moment_coefficient": k * _YAW_LEVER * length,
        "motor_lag": max(_LAG * math.sqrt(length), 1e-3),
        "max_rotor_speed": min(math.sqrt(most / k), 1e5),
        "rotor_drag": tuple(d * length**3 * math.sqrt(k / usual) for d in _DRAG),
    }
    return {key: value for key, value in defaults.items() if getattr(given, key) is None}


def _alternating(given: Sequence[str | None], poses: Sequence[Array]) -> list[str]:
    """Return each rotor's spin. Those not given alternate round the ring, to balance the yaw."""
    if not poses:
        return []
    hubs = np.array([T[:2, 3] for T in poses])
    x, y = np.round(hubs - hubs.mean(axis=0), 6).T + 0.0  # So that coaxial rotors are neighbours.
    ring = np.argsort(np.arctan2(x, y), kind="stable").tolist()
    names, spins = ("cw", "ccw"), [spin or "" for spin in given]
    first = next((k + names.index(spins[i]) for k, i in enumerate(ring) if spins[i]), 0)
    for k, i in enumerate(ring):
        turn = first + k
        too_many = spins.count(names[turn % 2]) >= len(spins) / 2
        spins[i] = spins[i] or names[(turn + too_many) % 2]
    return spins
