"""Finding the points at which solids touch the static geometry, or will within a step.

These run once the bodies are placed and have their velocities. Each adds rows to a table of
contacts from row `count` on, and returns the new count, which may be more than the table holds.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, add, dot, norm, put, sub, vec
from robot_dynamics.core.jit import Array, call, inline, kernel, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody.algorithms.kinematics import frame
from robot_dynamics.multibody.algorithms.spatial import (
    Axes,
    at_point,
    put_axes,
    spatial,
    step_along,
    turn,
    unturn,
)
from robot_dynamics.multibody.layout import CARRIER, P, V
from robot_dynamics.world.collision.features import feature, feature_count
from robot_dynamics.world.collision.hulls import PROMINENT
from robot_dynamics.world.collision.solids import BOUND, LINK, MASKED, SOLID_SIZE
from robot_dynamics.world.fixed import layout as fixed

# A contact. KEY names it from step to step. NORMAL points into the solid FIRST and out of SECOND,
# which for the static geometry is -1 less the surface id. GAP is negative where they overlap. FORCE
# acts on FIRST, and so does the TORQUE of rolling and spinning friction.
KEY, FIRST, SECOND, GAP, POINT, NORMAL, FORCE, TORQUE, CONTACT_SIZE = 0, 1, 2, 3, 4, 7, 10, 13, 16

MARGIN = 1e-3  # [m] from which even a resting point counts
_LOOK_AHEAD = 1.5  # steps
_LEAST_PROTRUSION = 5e-7  # [m] below the prominent vertices of a hull, from which the others count
_RIM_DEPTH = 2e-3  # [m] below the plane, down to which a point at the grid's border is on the plane
# `pieces.on_pieces` takes a solid's row, followed by its pose, its reach, its index, and
# the count of contacts, which it raises.
POSE = SOLID_SIZE
REACH, INDEX, COUNT = range(POSE + 12, POSE + 15)


@inline
def add_contact(
    contacts: Array, count: int, key: int, pair: tuple[int, int], gap: float, p: Vec, normal: Vec
) -> int:
    if count < len(contacts):
        contact = contacts[count]
        contact[KEY], contact[FIRST], contact[SECOND], contact[GAP] = key, pair[0], pair[1], gap
        put(contact, POINT, p)
        put(contact, NORMAL, normal)
    return count + 1


@inline
def reach_of(solid: Array, work: Array, p: Vec, dt: float) -> float:
    """Return how near something must be for any point of this solid to meet it within a step."""
    velocity = spatial(work[int(solid[CARRIER])], V)
    speed = norm(at_point(velocity, p)) + norm(velocity[0]) * solid[BOUND]
    return MARGIN + _LOOK_AHEAD * dt * speed


@inline
def _on_plane(
    solid: Array,
    points: Array,
    g: Array,
    index: int,
    pose: tuple[Axes, Vec],
    reach: float,
    contacts: Array,
    count: int,
) -> int:
    plane, (R_WS, p_WS) = fixed.boxes_in(g)[0], pose
    normal = vec(plane, fixed.FRAME + 6)
    height, up = dot(normal, sub(p_WS, vec(plane, fixed.CENTER))), unturn(R_WS, normal)
    lowest = math.inf
    for k in range(feature_count(solid, up) if height <= solid[BOUND] + reach else 0):
        p_S = feature(solid, points, up, k)
        gap = height + dot(up, p_S)
        # The fine outline of a flat sole would add many contacts that carry nothing.
        lowest = min(lowest, gap) if k < PROMINENT else lowest
        if gap <= reach and (k < PROMINENT or gap < lowest - _LEAST_PROTRUSION):
            p_W = add(p_WS, turn(R_WS, p_S))
            # A point that is nearer to the side of a hollow in the grid belongs to that side.
            if not fixed.over_grid(g, p_W, max(-gap - _RIM_DEPTH, 0.0)):
                count = add_contact(contacts, count, k, (index, -1), gap, p_W, normal)
    return count


@inline
def _on_pieces(
    solid: Array,
    points: Array,
    g: Array,
    index: int,
    pose: tuple[Axes, Vec],
    reach: float,
    contacts: Array,
    count: int,
) -> int:
    nodes, radius, p = fixed.nodes_in(g), solid[BOUND] + reach, pose[1]
    top = math.inf if fixed.under_grid(g, p) else p[2] + radius
    low, high = sub(p, (radius, radius, radius)), (p[0] + radius, p[1] + radius, top)
    if fixed.next_leaf(nodes, 0, low, high) == len(nodes):
        return count
    memory = scratch(0.0, 1, COUNT + 1)
    given = memory[0]
    for k in range(SOLID_SIZE):
        given[k] = solid[k]
    put_axes(given, POSE, pose[0])
    put(given, POSE + 9, p)
    given[REACH], given[INDEX], given[COUNT] = reach, index, count
    rows = table(contacts, 0, 1, contacts.size)[0]
    call(int(g[fixed.ROUTINE]), given, table(points, 0, 1, points.size)[0], g, rows)
    count = int(given[COUNT])
    release(memory)
    return count


@routine
def with_ground(
    solids: Array, points: Array, g: Array, on_plane: bool, work: Array, dt: float, contacts: Array
) -> int:
    """Add the solids' contacts with a static geometry, with or without its plane."""
    count = 0
    for index in range(len(solids)):
        solid = solids[index]
        if not solid[CARRIER] or solid[MASKED]:
            continue
        R_WS, p = frame(solid, work)
        pose, reach = (R_WS, sub(p, vec(work[0], P))), reach_of(solid, work, p, dt)
        if on_plane:
            count = _on_plane(solid, points, g, index, pose, reach, contacts, count)
        if g[fixed.NODES]:
            count = _on_pieces(solid, points, g, index, pose, reach, contacts, count)
    return count


@kernel
def add_forces(contacts: Array, solids: Array, forces: Array) -> None:
    """Add each contact's force to the rows of the links that its solids belong to."""
    for i in range(len(contacts)):
        for side, sign in ((FIRST, 1.0), (SECOND, -1.0)):
            if contacts[i, side] >= 0:
                force = forces[int(solids[int(contacts[i, side]), LINK])]
                put(force, 0, step_along(vec(force, 0), sign, vec(contacts[i], FORCE)))
