"""A quadruped's input, and the two topics that carry it.

The input is each foot's ground force, whether those forces are `active`, and for each foot a
foothold and the time of its touchdown there. A foot swings until that time, and stands after it.
"""

from __future__ import annotations

import functools

import numpy as np

from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array, Indices, inline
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

# Signals are copies of blank ones. A node's caches are cold, and `copy` and `put` run little code.
_NO_WRENCHES = np.zeros((len(FEET), 6))
_FORCE_PLACES = np.arange(_NO_WRENCHES.size).reshape(-1, 6)[:, :3].ravel()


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
    if not values.item(ACTIVE):
        return Wrenches(stamp, FEET, EMPTY)
    wrenches = _NO_WRENCHES.copy()
    wrenches.put(_FORCE_PLACES, values)
    return Wrenches(stamp, FEET, wrenches)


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


@functools.cache
def _blank_plan(landings: tuple[int, ...], count: int) -> tuple[Array, Array, Indices]:
    """Return so many points' poses and velocities, for the point at which each foot lands.

    The places of the positions, which are left at zero, follow.
    """
    poses, velocities = np.zeros((count, len(FEET), 7)), np.zeros((count, len(FEET), 6))
    poses[:, :, 6], velocities[:, :, 2] = 1.0, np.arange(count)[:, None] < landings
    return poses, velocities, np.arange(poses.size).reshape(-1, 7)[:, :3].ravel()


def _write_plan(stamp: int, values: Array) -> Trajectory:
    landings = [max(0, nanoseconds(t) - stamp) for t in values[len(AXES) :].tolist()]
    times = tuple(sorted({0, *landings}))
    poses, velocities, places = _blank_plan(tuple(map(times.index, landings)), len(times))
    poses = poses.copy()
    poses.put(places, values[: len(AXES)])  # It repeats them for each point.
    return Trajectory(stamp, FEET, times, poses, velocities.copy(), EMPTY)


PORTS = (
    Port("foot_forces", Wrenches, slice(FORCES, FOOTHOLDS), _read_forces, _write_forces),
    Port("foot_plan", Trajectory, slice(FOOTHOLDS, INPUT_SIZE), _read_plan, _write_plan),
)
