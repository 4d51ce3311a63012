"""Choose where the feet will land, and find which of them can push."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.rotations import about_z, from_angles, rotate
from robot_dynamics.core.geometry.vectors import (
    Vec,
    add,
    cross,
    norm,
    put,
    scale,
    shorten,
    sub,
    vec,
)
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.models.free_body import GRAVITY, GROUND
from robot_dynamics.robots.legged.control.contacts import ContactSchedule
from robot_dynamics.robots.legged.control.horizon import PREDICTED_YAW, Horizon
from robot_dynamics.robots.legged.models.quadruped_srb import LEG_LENGTH, SLOPE
from robot_dynamics.robots.legged.references.walking_motion import (
    AT_ANGLES,
    AT_VELOCITY,
    AT_YAW_RATE,
)

_CAPTURE = 0.5  # of the way to the capture point; the forces do the rest
_LANDING_REACH, _PUSHING_REACH = 0.95, 0.98  # of the leg's length


@inline
def _ground(p: Array, body: Array, point: Vec) -> float:
    """Return the ground's height at a point, from that under the body."""
    return p[GROUND] + p[SLOPE] * (point[0] - body[0]) + p[SLOPE + 1] * (point[1] - body[1])


@routine
def place_feet(horizon: Horizon, schedule: ContactSchedule) -> None:
    """Choose footholds, and give each foot that stands within reach its share of the weight."""
    p, hips, feet, footholds = horizon.p, horizon.hips, horizon.feet, horizon.footholds
    reference, prediction, landings = horizon.reference, horizon.prediction, horizon.landings
    contacts, stages, tick, g = schedule.rows, len(footholds), horizon.tick, p[GRAVITY]
    for foot in range(len(feet)):
        r_W, landings[foot] = vec(feet[foot], 0), 0.0
        waiting = not contacts[0, foot]
        for k in range(len(contacts)):
            if k >= stages and not waiting:
                break
            body, ref = prediction[min(k, stages)], reference[min(k, stages)]
            if k > 0 and contacts[k, foot] and not contacts[k - 1, foot]:
                stance = 0
                while k + stance < len(contacts) and contacts[k + stance, foot]:
                    stance += 1
                half = 0.5 * tick * stance if k + stance < len(contacts) else 0.0
                v_W, wanted = vec(body, 3), vec(ref, AT_VELOCITY)
                p_WB = add(vec(body, 0), scale(max(k - stages, 0) * tick, v_W))
                height = max(ref[2] - _ground(p, prediction[0], vec(ref, 0)), 0.0)

                # Under the hip at mid-stance (Raibert), then towards the capture point, and
                # outwards by as much as a turn needs.
                hip = rotate(about_z(body[PREDICTED_YAW]), vec(hips[foot], 0))
                step = sub(rotate(about_z(half * ref[AT_YAW_RATE]), hip), hip)
                step = add(step, scale(half, v_W))
                step = add(step, scale(_CAPTURE * math.sqrt(height / g), sub(v_W, wanted)))
                step = add(step, scale(height / g, cross(wanted, (0.0, 0.0, ref[AT_YAW_RATE]))))
                longest = _LANDING_REACH * p[LEG_LENGTH]
                reach = math.sqrt(max(longest * longest - height * height, 0.0))
                r_W = add(add(p_WB, hip), shorten((step[0], step[1], 0.0), reach))
                r_W = (r_W[0], r_W[1], _ground(p, prediction[0], r_W))
                if waiting:
                    put(feet[foot], 0, r_W)
                    landings[foot], waiting = k, False
            if k < stages:
                put(footholds[k, foot], 0, r_W)

    for k in range(stages):
        body, ref = prediction[k], reference[k]
        q_WB = from_angles(ref[AT_ANGLES], ref[AT_ANGLES + 1], body[PREDICTED_YAW])
        middle = scale(0.5, add(vec(body, 0), vec(prediction[k + 1], 0)))
        for foot in range(len(feet)):
            leg = sub(vec(footholds[k, foot], 0), add(middle, rotate(q_WB, vec(hips[foot], 0))))
            pushes = contacts[k, foot] and norm(leg) < _PUSHING_REACH * p[LEG_LENGTH]
            horizon.shares[k, foot] = pushes / schedule.mean_contacts
