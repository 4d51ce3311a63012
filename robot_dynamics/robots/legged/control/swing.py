"""One foot of the leg controller: its swing, and its touchdown, whether early or late."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.vectors import Vec, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.records.record import Record
from robot_dynamics.multibody.algorithms.spatial import step_along
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.quadruped_srb import QuadrupedSrb

STANDS, SWINGS, LANDED, SEEKS = range(4)  # The last two touched down early, or have not yet.

# These are in units of the standing height h, the time √(h / g) and the weight.
_AIM_DEPTH = 0.015  # below the ground, at which a swing aims
_CONTACT_LAG, _CONTACT_SPEED = 0.04, 0.15  # A foot that lags more and moves less has landed.
_SEEK_SPEED = 0.5  # at which a late foot goes on down
_PRESS_FORCE = 0.05  # of an early foot
_AIM_RATE, _AIM_PHASE = 12.0, 0.7  # how fast the aim follows the foothold, and until which phase
_ARRIVAL_LEAD = 0.08  # of a swing, by which the foot is over its foothold
_ZERO = (0.0, 0.0, 0.0)


class Foot(Record):
    """What is kept of a foot. Its points are in the world frame."""

    number: int  # in the plan
    mode: int
    touched: Array  # Where it last touched the ground.
    phase: float  # of its swing, from 0 to 1
    left_at: float  # [m] the height that the swing began at
    wanted: Array  # Where it is to be in its swing,
    speed: Array  # how fast,
    aim: Array  # and where it is to land.
    lift: float  # [m] the height of a swing
    height: float  # [m], [s] and [N]: the robot's units
    time_unit: float
    weight: float

    def __init__(self, number: int, body: QuadrupedSrb, lift: float) -> None:
        self.number, self.lift, self.weight = number, lift, body.weight
        self.height, self.time_unit = body.parameters.standing_height, body.time_unit
        self.touched, self.wanted, self.speed, self.aim = np.zeros((4, 3))


@inline
def _swing(foot: Foot, target: Vec, left: float, dt: float) -> Vec:
    """Move a foot's arc on by dt, with `left` [s] to go, and return its acceleration."""
    s = foot.phase
    rate = (1.0 - s) / max(left, dt)
    # Sideways, a cubic from where it is to be now. A late change of foothold would jerk the body,
    # so the aim follows it ever less.
    share = min(_AIM_RATE * rate * dt * max(1.0 - s / _AIM_PHASE, 0.0), 1.0)
    put(foot.aim, 0, step_along(vec(foot.aim, 0), share, sub(target, vec(foot.aim, 0))))
    time = max(left - _ARRIVAL_LEAD / rate, 4.0 * dt)
    pull = scale(6.0 / (time * time), sub(vec(foot.aim, 0), vec(foot.wanted, 0)))
    ax, ay, _ = step_along(pull, -4.0 / time, vec(foot.speed, 0))
    # Upward, a hump that leaves and meets the ground at a speed.
    rise, lift = target[2] - _AIM_DEPTH * foot.height - foot.left_at, 2.0 * foot.lift
    u, du = s * (1.0 - s), 1.0 - 2.0 * s
    foot.wanted[2] = foot.left_at + rise * s * s * (3.0 - 2.0 * s) + lift * u * (1.0 + 4.0 * u)
    foot.speed[2] = rate * (6.0 * rise * u + lift * du * (1.0 + 8.0 * u))
    foot.phase = min(s + rate * dt, 1.0 - 1e-6)
    return ax, ay, rate * rate * (6.0 * rise * du + lift * (8.0 * du * du - 2.0 - 16.0 * u))


@inline
def follow_plan(
    foot: Foot, plan: Array, p: Vec, v: Vec, t: float, dt: float
) -> tuple[Vec, Vec, Vec, Vec]:
    """Return the position, velocity and acceleration that a sole is to have, and its force."""
    i, h = foot.number, foot.height
    speed, left = h / foot.time_unit, plan[feet.TOUCHDOWNS + i] - t
    force = vec(plan, feet.FORCES + 3 * i)
    if left > 0.5 * dt and (foot.mode == STANDS or foot.mode == SEEKS):
        foot.mode, foot.phase, foot.left_at = SWINGS, 0.0, p[2]
        put(foot.wanted, 0, p)
        put(foot.speed, 0, _ZERO)
        put(foot.aim, 0, vec(plan, feet.FOOTHOLDS + 3 * i))
    elif left <= 0.5 * dt and foot.mode != STANDS:
        sinks = foot.mode != LANDED and v[2] < -_CONTACT_SPEED * speed
        foot.mode = SEEKS if sinks else STANDS

    if foot.mode == SWINGS:
        a = _swing(foot, vec(plan, feet.FOOTHOLDS + 3 * i), left, dt)
        wanted, rate = vec(foot.wanted, 0), vec(foot.speed, 0)
        put(foot.wanted, 0, step_along(wanted, dt, step_along(rate, 0.5 * dt, a)))
        put(foot.speed, 0, step_along(rate, dt, a))
        blocked = p[2] - wanted[2] > _CONTACT_LAG * h and abs(v[2]) < _CONTACT_SPEED * speed
        if not (blocked and foot.phase > 0.6):
            return wanted, rate, a, _ZERO
        foot.mode = LANDED
    if foot.mode == SEEKS:  # A sideways force would only throw it.
        return p, (0.0, 0.0, -_SEEK_SPEED * speed), _ZERO, (0.0, 0.0, force[2])
    if foot.mode == LANDED:
        force = 0.0, 0.0, _PRESS_FORCE * foot.weight
    put(foot.touched, 0, p)
    return p, _ZERO, _ZERO, force
