"""What free rigid bodies share: the start of the state and of p, Newton-Euler, and flat ground."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator

from robot_dynamics.core.geometry.rotations import put_quat, quat, rate, unrotate
from robot_dynamics.core.geometry.space import ROTATION, Block
from robot_dynamics.core.geometry.vectors import Vec, add, cross, over, put, scale, sub, times, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.settings import Positive

AIRBORNE = 0.08  # [m] above the ground, from where a body is taken to be in flight
FALLEN_TILT = 1.0  # [rad] from which a body on the ground has tipped over
HARD_LANDING = 2.0  # [m/s] from which a landing is a crash
BODY_BLOCKS = (
    Block("position", "m"),
    Block("orientation", "", ("x", "y", "z", "w"), ROTATION),
    Block("velocity", "m/s"),  # world frame
    Block("angular_velocity", "rad/s"),  # body frame
)
POSITION, ORIENTATION, VELOCITY, SPIN, BODY_SIZE = 0, 3, 7, 10, 13
D_POSITION, D_ORIENTATION, D_VELOCITY, D_SPIN = 0, 3, 6, 9  # tangent coordinates

# Indexes into p. The first four are the surroundings, which the plant sets and filters estimate.
FORCE, TORQUE, WIND, GROUND, GRAVITY, MASS, INERTIA, BODY_P_SIZE = 0, 3, 6, 9, 10, 11, 12, 15
SURROUNDINGS = ("external_force", "external_torque", "wind", "ground")
# The default diagonal of Q for a flying body.
WEIGHTS = {"position": 10.0, "orientation": 1.0, "velocity": 1.0, "angular_velocity": 0.02}

_HEIGHT = POSITION + 2
_SETTLING_RATE = 20.0  # [1/s] at which a body on the ground tips flat
# Measured inertias of flat bodies break the triangle inequality a little: the Crazyflie's by 1%.
_TRIANGLE_TOLERANCE = 1.03


def _possible(inertia: Vec) -> Vec:
    if max(inertia) > _TRIANGLE_TOLERANCE * (sum(inertia) - max(inertia)):
        raise ValueError(
            f"no body has the inertia {list(inertia)}: the largest principal moment cannot exceed"
            " the sum of the other two. Check the values and their order."
        )
    return inertia


Inertia = Annotated[tuple[Positive, Positive, Positive], AfterValidator(_possible)]


def body_blocks(name: str) -> tuple[Block, ...]:
    """Return the blocks of a named body, such as `ball_position`; without a name, the base's."""
    named = (
        replace(block, name=f"{name}_{block.name}", configuration=index < 2)
        for index, block in enumerate(BODY_BLOCKS)
    )
    return tuple(named) if name else BODY_BLOCKS


def body_p(gravity: float, mass: float, inertia: Vec) -> dict[str, Any]:
    """Return the start of a free body's p: in still air, with no ground and nothing pushing."""
    return {
        "external_force": (0, 0, 0),  # [N], world frame
        "external_torque": (0, 0, 0),  # [N·m], body frame
        "wind": (0, 0, 0),  # [m/s], world frame
        "ground": -math.inf,  # [m]
        "gravity": gravity,
        "mass": mass,
        "inertia": inertia,
    }


def on_the_ground(blocks: Mapping[str, Any], ground: float) -> dict[str, Any]:
    """Return the blocks of a start, with a position on the ground [m] unless they give one."""
    return {"position": (0, 0, ground if math.isfinite(ground) else 0), **blocks}


@inline
def rest_on_ground(x: Array, p: Array, out: Array) -> None:
    """Change x' while the ground carries the body: it cannot slide, and tips flat."""
    if x[_HEIGHT] <= p[GROUND] and out[VELOCITY + 2] <= 0.0:
        put(out, POSITION, (0.0, 0.0, 0.0))
        put(out, VELOCITY, (0.0, 0.0, 0.0))
        up_B = unrotate(quat(x, ORIENTATION), (0.0, 0.0, 1.0))
        spring = math.copysign(_SETTLING_RATE * _SETTLING_RATE, up_B[2])
        tipping = (-spring * up_B[1], spring * up_B[0], 0.0)
        put(out, SPIN, sub(tipping, scale(2.0 * _SETTLING_RATE, vec(x, SPIN))))


@inline
def land(before: Array, u: Array, p: Array, x: Array) -> None:
    """The constraint of a body that lands without a bounce."""
    if x[_HEIGHT] <= p[GROUND]:
        x[_HEIGHT] = p[GROUND]
        put(x, VELOCITY, (0.0, 0.0, 0.0))


@inline
def newton_euler(x: Array, p: Array, force_W: Vec, torque_B: Vec, out: Array) -> None:
    """Write the body's derivative under a wrench, to which gravity and pushes are added here."""
    w_B, J = vec(x, SPIN), vec(p, INERTIA)
    put(out, POSITION, vec(x, VELOCITY))
    put_quat(out, ORIENTATION, rate(quat(x, ORIENTATION), w_B))
    put(out, VELOCITY, scale(1.0 / p[MASS], add(force_W, vec(p, FORCE))))
    out[VELOCITY + 2] -= p[GRAVITY]
    put(out, SPIN, over(sub(add(torque_B, vec(p, TORQUE)), cross(w_B, times(J, w_B))), J))
