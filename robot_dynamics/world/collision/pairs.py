"""Finding the contacts between solids: of a box or a round solid with any other.

Against anything but a box, a cylinder counts as the capsule inside it.
"""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import Vec, norm, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody.algorithms.spatial import (
    Axes,
    axes,
    put_axes,
    step_along,
    turn,
    unturn,
)
from robot_dynamics.world.collision import solids as column
from robot_dynamics.world.collision.collision import (
    FIRST,
    KEY,
    KEYS_A_BOX,
    NORMAL,
    SECOND,
    add_contact,
    on_box,
)
from robot_dynamics.world.collision.features import nearest_between, nearest_on_line
from robot_dynamics.world.collision.solids import BOUND, BOX, CYLINDER, HULL, KIND
from robot_dynamics.world.terrain import CENTER, FRAME, GROUND_SIZE, HALF

# A placed solid has a frame, as a row of the ground does. Then come how far it reaches in a step,
# and the least x that it reaches.
_REACH, _START, _PLACED_SIZE = HALF, HALF + 1, HALF + 2


@inline
def _capsule(solid: Array) -> tuple[float, float]:
    """Return a round solid's radius, and half the length of the segment that it surrounds."""
    radius, half = solid[column.RADIUS], solid[column.HALF_LENGTH]
    if solid[KIND] == CYLINDER:
        return min(radius, half), half - min(radius, half)
    return radius, half


@inline
def _nearest(
    solids: Array, points: Array, placed: Array, pair: tuple[int, int]
) -> tuple[float, Vec, Vec]:
    """Return a round solid's gap to another, the point midway, and the normal into the first."""
    a, b, other = placed[pair[0]], placed[pair[1]], solids[pair[1]]
    (radius, half), middle, way = _capsule(solids[pair[0]]), vec(a, CENTER), vec(a, FRAME + 6)
    if other[KIND] < HULL:
        other_radius, other_half = _capsule(other)
        span = scale(other_half, vec(b, FRAME + 6))
        on_a, on_b = nearest_between(middle, scale(half, way), vec(b, CENTER), span)
        distance = norm(sub(on_a, on_b))
        normal = scale(1.0 / distance, sub(on_a, on_b)) if distance else (0.0, 0.0, 1.0)
        gap = distance - radius - other_radius
    else:
        R_WS = axes(b, FRAME)
        start, way_S = unturn(R_WS, sub(middle, vec(b, CENTER))), unturn(R_WS, way)
        t, distance, away = nearest_on_line(other, points, start, way_S, -half, half, 0.0)
        on_a, normal, gap = step_along(middle, t, way), turn(R_WS, away), distance - radius
    return gap, step_along(on_a, -radius - 0.5 * gap, normal), normal


@inline
def _takes_first_place(solid: Array, other: Array) -> bool:
    """Tell whether a pair is tested from this solid. The second is the larger box, or a hull."""
    if solid[BOX] or other[BOX]:
        return solid[BOX] * solid[BOUND] <= other[BOX] * other[BOUND]
    return solid[KIND] < HULL


@inline
def _on_pair(
    solids: Array, points: Array, placed: Array, pair: tuple[int, int], contacts: Array, count: int
) -> int:
    """Add the contacts of a pair, whose lower index comes first in them too."""
    (i, j), before = pair, count
    first, second = (i, j) if _takes_first_place(solids[i], solids[j]) else (j, i)
    a, b = placed[first], placed[second]
    reach = a[_REACH] + b[_REACH]
    if norm(sub(vec(a, CENTER), vec(b, CENTER))) > solids[i, BOUND] + solids[j, BOUND] + reach:
        return count
    if solids[second, BOX]:  # It is tested as the only box of a ground.
        ground, corner = scratch(0.0, 2, GROUND_SIZE), points[int(solids[second, column.FIRST])]
        put_axes(ground[1], FRAME, axes(b, FRAME))
        put(ground[1], CENTER, vec(b, CENTER))
        put(ground[1], HALF, (abs(corner[0]), abs(corner[1]), abs(corner[2])))
        pose = axes(a, FRAME), vec(a, CENTER)
        count = on_box(
            solids, points, ground, (first, len(ground) - 1), pose, reach, contacts, count
        )
        release(ground)
    else:
        gap, p, normal = _nearest(solids, points, placed, (first, second))
        if gap < reach:
            count = add_contact(contacts, count, 0, pair, gap, p, normal)
    for k in range(before, min(count, len(contacts))):
        contact = contacts[k]
        contact[KEY] = -1 - (i + j * j) * KEYS_A_BOX - int(contact[KEY]) % KEYS_A_BOX
        contact[FIRST], contact[SECOND] = i, j
        put(contact, NORMAL, scale(1.0 if first == i else -1.0, vec(contact, NORMAL)))
    return count


@routine
def collide_pair(
    solids: Array,
    points: Array,
    pair: tuple[int, int],
    pose_i: tuple[Axes, Vec],
    pose_j: tuple[Axes, Vec],
    reach: float,
    contacts: Array,
    count: int,
) -> int:
    """Add the contacts of two solids, from row `count` on."""
    a, b, placed = solids[pair[0]], solids[pair[1]], scratch(0.0, pair[1] + 1, _PLACED_SIZE)
    for index, (R_WS, p) in ((pair[0], pose_i), (pair[1], pose_j)):
        put_axes(placed[index], FRAME, R_WS)
        put(placed[index], CENTER, p)
        placed[index, _REACH] = 0.5 * reach
    if min(a[KIND], b[KIND]) < HULL or a[BOX] or b[BOX]:
        count = _on_pair(solids, points, placed, pair, contacts, count)
    release(placed)
    return count
