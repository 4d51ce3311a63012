"""A quadruped as a single rigid body on four massless legs with point feet.

    p'' = g + Σ f_i / m          I_w ω' = Σ (r_i - p) × f_i - ω × I_w ω,  where I_w = R I Rᵀ

The commanded forces are requests. `_ground_force` gives what the ground and the leg can deliver.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from robot_dynamics.actuators.actuator import SATURATED, Load
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import about_z, heading, quat, rotate, unrotate
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import (
    Vec,
    add,
    clamp,
    cross,
    norm,
    put,
    scale,
    shorten,
    sub,
    vec,
)
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.settings import Positive, setting
from robot_dynamics.models.free_body import (
    BODY_BLOCKS,
    BODY_P_SIZE,
    BODY_SIZE,
    FALLEN_TILT,
    GRAVITY,
    GROUND,
    MASS,
    ORIENTATION,
    POSITION,
    SPIN,
    SURROUNDINGS,
    VELOCITY,
    Inertia,
    body_p,
    newton_euler,
)
from robot_dynamics.models.model import Model, ModelParameters
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.quadruped_shapes import draw

FOOT, FOOT_FORCE, TIME = BODY_SIZE, BODY_SIZE + 12, BODY_SIZE + 24
HIP_X, HIP_Y, LEG_LENGTH, STANDING_HEIGHT, MAX_FORCE, FRICTION = range(BODY_P_SIZE, BODY_P_SIZE + 6)
SLOPE = BODY_P_SIZE + 6  # ∂z/∂x and ∂z/∂y of the ground. Only the MPC's copy of p has any.

# These are in units of the standing height h and the time √(h / g).
_SWING_HEIGHT, _LIFT_SPEED, _FOOT_SPEED = 0.22, 0.8, 8.0
_SLIP_SPEED = 3.0  # when the force beyond the friction cone equals the weight
_HOLDING_RATE = 3.5  # natural frequency of the body on legs that hold their pose
FALLEN_HEIGHT = 0.35  # below which it has fallen

# Sizes are those of the makers' URDF files. The inertia is that of each file's whole robot while it
# stands, scaled to the nominal mass.
PRESETS: dict[str, dict[str, Any]] = {
    "go2": {
        "mass": 15.0,
        "inertia": (0.17, 0.48, 0.52),
        "hip_offset": (0.193, 0.142),
        "leg_length": 0.426,
        "standing_height": 0.29,
        "max_foot_force": 300.0,
    },
    "anymal": {
        "mass": 50.0,
        "inertia": (1.76, 4.52, 4.88),
        "hip_offset": (0.36, 0.29),
        "leg_length": 0.63,
        "standing_height": 0.46,
        "max_foot_force": 800.0,
    },
}
_SCALING = dict.fromkeys(PRESETS["go2"], 1.0) | {"mass": 3.0, "inertia": 5.0, "max_foot_force": 3.0}


class SrbParameters(ModelParameters):
    """A quadruped as a single rigid body on four massless legs.

    A parameter that you leave out comes from the preset. Without a preset, it comes from a Unitree
    Go2 that is scaled to `mass`.
    """

    preset: Literal["go2", "anymal"] | None = setting(
        None, "parameters of a real robot: go2 or anymal"
    )
    mass: float = setting(None, "total mass", "kg", ge=0.1, le=1e4)
    inertia: Inertia = setting(None, "principal moments of inertia about x, y and z", "kg·m²")
    hip_offset: tuple[Positive, Positive] = setting(
        None, "x and y of the front left hip in the body frame; the other hips mirror it", "m"
    )
    leg_length: float = setting(
        None, "maximum distance from a hip to its foot", "m", ge=0.05, le=10
    )
    standing_height: float = setting(
        None,
        "height of the body when standing; if only leg_length is set, 68% of leg_length",
        "m",
        ge=0.03,
    )
    max_foot_force: float = setting(None, "maximum vertical force of one leg", "N", gt=0)
    friction: float = setting(
        0.8, "friction coefficient μ between the feet and the ground", ge=0, le=5
    )
    gravity: float = setting(9.81, "acceleration of gravity", "m/s²", gt=0, le=100)


@inline
def hip_in_body(p: Array, foot: int) -> Vec:
    """Return a hip's position [m] in the body frame."""
    return p[HIP_X] * feet.FORWARD[foot], p[HIP_Y] * feet.LEFT[foot], 0.0


@inline
def _tilt(x: Array) -> float:
    return 2.0 * math.asin(min(1.0, math.hypot(x[ORIENTATION], x[ORIENTATION + 1])))


@inline
def has_fallen(x: Array, ground: float, standing_height: float) -> bool:
    """Tell whether a body state is too low or too tilted to walk on from."""
    return not (x[2] - ground > FALLEN_HEIGHT * standing_height and _tilt(x) < FALLEN_TILT)


@inline
def _requested_force(x: Array, u: Array, p: Array, foot: int) -> Vec:
    """Without active forces each leg is a damped spring about the standing pose."""
    if u[feet.ACTIVE] != 0.0:
        return vec(u, feet.FORCES + 3 * foot)
    q_WB, rest_B = quat(x, ORIENTATION), sub(hip_in_body(p, foot), (0.0, 0.0, p[STANDING_HEIGHT]))
    stretch = sub(add(vec(x, POSITION), rotate(q_WB, rest_B)), vec(x, FOOT + 3 * foot))
    speed = add(vec(x, VELOCITY), rotate(q_WB, cross(vec(x, SPIN), rest_B)))
    w = _HOLDING_RATE * math.sqrt(p[GRAVITY] / p[STANDING_HEIGHT])
    pull = add(scale(w * w, stretch), scale(w, speed))
    return scale(0.25 * p[MASS], sub((0.0, 0.0, p[GRAVITY]), pull))


@inline
def _ground_force(x: Array, u: Array, p: Array, foot: int) -> tuple[Vec, Vec]:
    """Return the force [N] on a foot, and the sideways force that friction could not give."""
    r_W, none = vec(x, FOOT + 3 * foot), (0.0, 0.0, 0.0)
    hip_W = add(vec(x, POSITION), rotate(quat(x, ORIENTATION), hip_in_body(p, foot)))
    swinging = x[TIME] < u[feet.TOUCHDOWNS + foot] - 1e-7
    if swinging or r_W[2] > p[GROUND] or norm(sub(r_W, hip_W)) > p[LEG_LENGTH]:
        return none, none
    wanted = _requested_force(x, u, p, foot)
    normal, sideways = clamp(wanted[2], 0.0, p[MAX_FORCE]), (wanted[0], wanted[1], 0.0)
    held = shorten(sideways, p[FRICTION] * normal)
    return (held[0], held[1], normal), sub(sideways, held)


def _derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    force_W = torque_W = (0.0, 0.0, 0.0)
    for foot in range(4):
        f_W = _ground_force(x, u, p, foot)[0]
        force_W = add(force_W, f_W)
        torque_W = add(torque_W, cross(sub(vec(x, FOOT + 3 * foot), vec(x, POSITION)), f_W))
    newton_euler(x, p, force_W, unrotate(quat(x, ORIENTATION), torque_W), out)
    for i in range(FOOT, TIME):
        out[i] = 0.0
    out[TIME] = 1.0


def _move_feet(before: Array, u: Array, p: Array, x: Array) -> None:
    """After a step: swing the feet, let them slip, and note the forces on them."""
    dt, unit = x[TIME] - before[TIME], math.sqrt(p[GRAVITY] * p[STANDING_HEIGHT])
    for foot in range(4):
        r_W, lift = vec(x, FOOT + 3 * foot), _LIFT_SPEED * unit
        left = u[feet.TOUCHDOWNS + foot] - before[TIME]
        if left > 1e-7:
            way = sub(vec(u, feet.FOOTHOLDS + 3 * foot), r_W)
            step = scale(min(1.0, dt / left), (way[0], way[1], 0.0))
            step = shorten(step, _FOOT_SPEED * unit * dt)
            top = min(_SWING_HEIGHT * p[STANDING_HEIGHT], lift * (left - dt - 1e-7))
            rise = clamp(p[GROUND] + top - r_W[2], -2.0 * lift * dt, lift * dt)
        else:
            excess = _ground_force(x, u, p, foot)[1]
            excess = shorten(scale(1.0 / (p[MASS] * p[GRAVITY]), excess), 1.0)
            step, rise = scale(-_SLIP_SPEED * unit * dt, excess), -2.0 * lift * dt
        put(x, FOOT + 3 * foot, (r_W[0] + step[0], r_W[1] + step[1], max(p[GROUND], r_W[2] + rise)))
        put(x, FOOT_FORCE + 3 * foot, _ground_force(x, u, p, foot)[0])


class QuadrupedSrb(Model):
    """State: the body's, foot_position, foot_force and time. For the input, see `feet`."""

    Parameters = SrbParameters
    formula = "m v' = Σ f - m g e3, J ω' + ω × J ω = Σ r × f"
    classes = ("nonlinear", "hybrid", "underactuated")
    family = "legged_srb"
    sensors = ("odom", "imu")
    free_body = True
    surroundings = SURROUNDINGS
    soles = tuple(range(FOOT + 2, FOOT_FORCE, 3))
    ports = feet.PORTS
    smooth = False
    command_timeout = 0.06
    max_step = 1e-3

    def __init__(self, **given: Any) -> None:
        if "standing_height" not in given and (leg := self.check(given).leg_length):
            given["standing_height"] = 0.68 * leg
        self.parameters = values = self.completed(given, PRESETS, "go2", _SCALING)
        if values.standing_height > 0.9 * values.leg_length:
            most = f"Keep it under {0.9 * values.leg_length:.3g} m, or lengthen the legs."
            raise InputError(
                f"at this height the legs have no room to step. {most}", "standing_height"
            )
        p = body_p(values.gravity, values.mass, values.inertia) | {"ground": 0.0}
        names = ("hip_offset", "leg_length", "standing_height", "max_foot_force", "friction")
        state = (
            *BODY_BLOCKS,
            Block("foot_position", "m", feet.AXES),
            Block("foot_force", "N", feet.AXES),
            Block("time", "s", ("now",)),
        )
        p |= {name: getattr(values, name) for name in names} | {"slope": (0.0, 0.0)}
        self.define(state, feet.INPUTS, p, _derivative, _move_feet)
        self.weight: float = values.mass * values.gravity
        self.time_unit: float = math.sqrt(values.standing_height / values.gravity)

    def start(self, blocks: Mapping[str, Any], ground: float) -> Array:
        """Start standing, with the feet under the hips. A height of zero also means standing."""
        if not math.isfinite(ground):
            raise InputError("a quadruped needs ground to stand on. Give plant.ground a height.")
        x = self.state(**blocks)
        if "position" not in blocks or x[2] == ground:
            x[2] = ground + self.parameters.standing_height
        if "foot_position" not in blocks:
            x[FOOT:FOOT_FORCE] = self.stance(x, ground).ravel()
        x[FOOT + 2 : FOOT_FORCE : 3] = np.maximum(x[FOOT + 2 : FOOT_FORCE : 3], ground)
        x[TIME] = 0.0
        return x

    def stance(self, x: Array, ground: float) -> Array:
        """Return the points on the ground under the hips of a level body, shape (4, 3) [m]."""
        q_WH = about_z(heading(quat(x, ORIENTATION)))
        return np.array(
            [add((x[0], x[1], ground), rotate(q_WH, hip_in_body(self.p, i))) for i in range(4)]
        )

    def load(self, blocks: Mapping[str, Array], u: Array) -> Load:
        """A leg's power is that of its foot's force on the moving body."""
        forces, feet = (blocks[name].reshape(-1, 4, 3) for name in ("foot_force", "foot_position"))
        q_WB, w_B = quat(blocks["orientation"].T, 0), vec(blocks["angular_velocity"].T, 0)
        w_W, levers = np.transpose(rotate(q_WB, w_B))[:, None], feet - blocks["position"][:, None]
        velocities = blocks["velocity"][:, None] + np.cross(w_W, levers)
        share = forces[:, :, 2] / self.parameters.max_foot_force
        return Load(np.sum(forces * velocities, axis=2), share, share >= SATURATED)

    def weakness(self) -> str:
        force = self.parameters.max_foot_force
        if force >= 0.6 * self.weight:
            return ""
        return f"legs of {force:.3g} N cannot trot with a weight of {self.weight:.3g} N"

    def fall(self, x: Array, ground: float) -> str:
        """Describe the fall that a body state shows, if it shows one."""
        if not has_fallen(x, ground, self.parameters.standing_height):
            return ""
        height, tilt = x[2] - ground, _tilt(x)
        return f"the robot fell (height {height:.2f} m, tilt {math.degrees(tilt):.0f}°)"

    def failure(self, x: Array, p: Array) -> str:
        return self.fall(x, p[GROUND])

    def default_collision(self) -> Any:
        (hip_x, hip_y), h = self.parameters.hip_offset, self.parameters.standing_height
        return {"box": (2.4 * hip_x, 2.0 * hip_y, 0.3 * h)}

    def shapes(self, x: Array) -> list[Shape]:
        return draw(self.parameters, self.space.split(x))
