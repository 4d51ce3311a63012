"""A quadruped's input, and the two topics that carry it.

The input is each foot's ground force, whether those forces are `active`, and for each foot a
foothold and the time of its touchdown there. A foot swings until that time, and stands after it.
"""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.signals import (
    EMPTY,
    SECOND,
    Trajectory,
    Wrenches,
    by_name,
    finite,
    nanoseconds,
)
from robot_dynamics.models.ports import Port

FEET = ("front_left", "front_right", "rear_left", "rear_right")
FORWARD = (1.0, 1.0, -1.0, -1.0)
LEFT = (1.0, -1.0, 1.0, -1.0)
AXES = tuple(f"{foot}.{axis}" for foot in FEET for axis in "xyz")

INPUTS = (
    Block("foot_force", "N", AXES),
    Block("active", "", ("forces",)),
    Block("foothold", "m", AXES),
    Block("touchdown", "s", FEET),
)
FORCES, ACTIVE, FOOTHOLDS, TOUCHDOWNS, INPUT_SIZE = 0, 12, 13, 25, 29

# What real legs tell the MPC: where the soles are, and the ground as z = height + slope · (x, y).
FOOTING = "footing"
FOOTING_NAMES = (*AXES, "ground.height", "ground.slope.x", "ground.slope.y")
GROUND, SLOPE = 12, 13


@inline
def ground_under(plane: Array, position: Array) -> float:
    """Return the height [m] of a plane, given as in `footing`, below a position."""
    return float(plane[0] + plane[1] * position[0] + plane[2] * position[1])


def _read_forces(forces: Wrenches) -> Array | None:
    if len(forces.wrench) == 0:
        return np.zeros(FOOTHOLDS)
    wrenches = by_name(forces.wrench, forces.name, FEET)
    if wrenches is None:
        return None
    return np.array([value for row in wrenches.tolist() for value in row[:3]] + [1.0])


def _write_forces(stamp: int, values: Array) -> Wrenches:
    *forces, active = values.tolist()
    rows = [(*forces[i : i + 3], 0.0, 0.0, 0.0) for i in range(0, 12, 3)]
    return Wrenches(stamp, FEET, np.array(rows) if active else EMPTY)


def _read_plan(plan: Trajectory) -> Array | None:
    """A foot lands at the first point in which it has no velocity. Without points, all stand."""
    standing, width = np.zeros(INPUT_SIZE - FOOTHOLDS), (len(plan.name),)
    if not plan.times:
        return standing
    if not set(FEET) <= set(plan.name) or plan.poses.shape[1:2] != width:
        return None
    if plan.velocities.shape[1:2] != width:
        return None if plan.velocities.size else standing
    if not finite(plan.velocities):
        return None
    poses, velocities, footholds, touchdowns = plan.poses.tolist(), plan.velocities.tolist(), [], []
    for column in map(plan.name.index, FEET):
        swinging = [any(point[column][:3]) for point in velocities]
        if all(swinging):
            return None
        point = swinging.index(False)
        footholds += poses[point][column][:3]
        touchdowns.append((plan.stamp + plan.times[point]) / SECOND if point else 0.0)
    return np.array(footholds + touchdowns)


def _write_plan(stamp: int, values: Array) -> Trajectory:
    landings = [max(0, nanoseconds(t) - stamp) for t in values[12:].tolist()]
    times = tuple(sorted({0, *landings}))
    poses, velocities = np.zeros((len(times), 4, 7)), np.zeros((len(times), 4, 6))
    poses[:, :, :3], poses[:, :, 6] = values[:12].reshape(4, 3), 1.0
    velocities[:, :, 2] = [[time < landing for landing in landings] for time in times]
    return Trajectory(stamp, FEET, times, poses, velocities, EMPTY)


PORTS = (
    Port("foot_forces", Wrenches, slice(FORCES, FOOTHOLDS), _read_forces, _write_forces),
    Port("foot_plan", Trajectory, slice(FOOTHOLDS, INPUT_SIZE), _read_plan, _write_plan),
)
