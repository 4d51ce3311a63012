"""A solid's contacts with the boxes and triangles of the static geometry.

A triangle's face meets the same points of a solid as the plane does, so a flat mesh acts as a
plane. Its edges only count where they are convex. A box meets a solid as any convex shape does,
except where another piece hides it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from robot_dynamics.core.geometry.vectors import Vec, add, cross, dot, norm, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody.algorithms.spatial import axes, step_along, turn, unturn
from robot_dynamics.world.collision.collision import (
    CONTACT_SIZE,
    COUNT,
    GAP,
    INDEX,
    KEY,
    NORMAL,
    POINT,
    POSE,
    REACH,
    SECOND,
    add_contact,
)
from robot_dynamics.world.collision.convex import (
    TRIANGLE,
    Convex,
    placed,
    placed_box,
    placed_triangle,
    support,
    unit,
)
from robot_dynamics.world.collision.distance import separation
from robot_dynamics.world.collision.features import feature, feature_count
from robot_dynamics.world.collision.patch import PATCH_KEYS, add_patch
from robot_dynamics.world.collision.reduction import keep_if_new, reduce
from robot_dynamics.world.collision.seams import (
    inset,
    is_hidden,
    middle_of,
    nearest_in_box,
    nearest_on_segment,
)
from robot_dynamics.world.fixed import layout as at
from robot_dynamics.world.fixed.layout import CENTER, FLAT_ANGLE, FRAME, HALF

_KEYS_A_FACE, _KEYS_A_PIECE = 512, 4096
_MOST, _MOST_FOUND = 24, 200  # contacts of a solid: in the end, and before they are reduced
_SEAM_WIDTH = 2e-4  # [m] by which a face reaches past its edges


class _Query(NamedTuple):
    """A solid, and the table of the contacts that it has so far."""

    g: Array
    solid: Array
    points: Array
    shape: Convex
    middle: Vec
    reach: float
    found: Array
    covering: int  # The grid's triangle that its middle is under, or 0.


@routine
def _lowest(shape: Convex, up: Vec) -> float:
    """Return the least height of a shape along a unit vector."""
    return dot(up, support(shape, scale(-1.0, up))) - shape.radius


@inline
def _is_over(corner: Vec, u: Vec, v: Vec, p: Vec, is_triangle: bool) -> bool:
    """Tell whether p is over the triangle or the parallelogram with these sides from a corner."""
    area, offset = cross(u, v), sub(p, corner)
    normal, size = unit(area), norm(area)
    s, t = dot(cross(offset, v), normal), dot(cross(u, offset), normal)
    slack_s, slack_t = _SEAM_WIDTH * norm(v), _SEAM_WIDTH * norm(u)
    if is_triangle:
        # The slack of a sliver is limited, or it would reach far past the sliver's tip.
        within = s + t <= size + min(_SEAM_WIDTH * norm(sub(u, v)), size)
        return within and -min(slack_s, size) <= s and -min(slack_t, size) <= t
    return -slack_s <= s <= size + slack_s and -slack_t <= t <= size + slack_t


@routine
def _on_face(
    query: _Query, piece: int, face: int, sides: tuple[Vec, Vec, Vec], normal: Vec, count: int
) -> int:
    """Add the solid's points that are on a face, given as a corner and the two sides from it.

    A point that is behind the face belongs to it if the line from the solid's middle passes
    through the face. Under the height grid, it belongs to the triangle above it too.
    """
    g, shape, middle, (corner, u, v) = query.g, query.shape, query.middle, sides
    up, base = unturn(shape.R, normal), dot(normal, sub(shape.p, corner))
    height, pair = dot(normal, sub(middle, corner)), (0, -1 - at.surface_of(g, piece))
    for k in range(feature_count(query.solid, up)):
        p_S = feature(query.solid, query.points, up, k)
        gap = base + dot(up, p_S)
        if gap > query.reach:
            continue
        p = add(shape.p, turn(shape.R, p_S))
        owned = piece >= g[at.TRIANGLES] and gap < 0.0 and at.grid_piece(g, p) == piece
        owned = (owned and at.over_grid(g, p, _SEAM_WIDTH)) or piece == query.covering
        if not owned and height > 0.0:
            crossing = step_along(p, min(gap, 0.0) / (min(gap, 0.0) - height), sub(middle, p))
            owned = _is_over(corner, u, v, inset(shape, middle, crossing), piece >= g[at.BOXES])
        if owned:
            key = piece * _KEYS_A_PIECE + face * _KEYS_A_FACE + k
            add_contact(query.found, count, key, pair, gap, p, normal)
            count = keep_if_new(query.found, count, count)
            count = reduce(query.found, count, _MOST) if count > _MOST_FOUND else count
    return count


@routine
def _on_convex(query: _Query, piece: int, edge: int, other: Convex, count: int) -> tuple[int, bool]:
    """Add the contacts with a box or a triangle's edge, and tell whether any were hidden."""
    g, shape, found, hidden = query.g, query.shape, query.found, False
    key, pair = piece * _KEYS_A_PIECE + 6 * _KEYS_A_FACE, (0, -1 - at.surface_of(g, piece))
    nearest = separation(shape, other, query.reach)
    stop = add_patch(
        shape, other, nearest, query.reach, key + edge * PATCH_KEYS, pair, found, count
    )
    for row in range(count, stop):
        normal = vec(found[row], NORMAL)
        p = step_along(vec(found[row], POINT), -0.5 * found[row, GAP], normal)
        p = inset(shape, query.middle, p)
        if other.kind == TRIANGLE:
            p = nearest_on_segment(add(other.p, other.R[0]), add(other.p, other.R[1]), p)
        else:  # From outside, so that it ends up on the surface.
            p = nearest_in_box(at.boxes_in(g)[piece], step_along(p, 10.0 * _SEAM_WIDTH, normal))
        if is_hidden(g, p, normal, 0 if other.kind == TRIANGLE else piece):
            hidden = True
        else:
            count = keep_if_new(found, count, row)
    return reduce(found, count, _MOST) if count > _MOST_FOUND else count, hidden


@inline
def _on_box(query: _Query, piece: int, count: int) -> int:
    box = at.boxes_in(query.g)[piece]
    R, center, half = axes(box, FRAME), vec(box, CENTER), vec(box, HALF)
    count, hidden = _on_convex(query, piece, 0, placed_box((R, center), half, query.points), count)
    # At a seam the shortest way out leads into the next piece, so the faces must carry the solid.
    for face in range(6 if hidden else 0):
        k, i, j = face % 3, (face + 1) % 3, (face + 2) % 3
        normal = scale(1.0 if face < 3 else -1.0, R[k])
        u, v = scale(2.0 * half[i], R[i]), scale(2.0 * half[j], R[j])
        corner = step_along(step_along(center, half[k], normal), -0.5, add(u, v))
        if dot(normal, sub(query.middle, corner)) > 0.0:
            count = _on_face(query, piece, face, (corner, u, v), normal, count)
    return count


@inline
def _grid_creases(g: Array, piece: int, normal: Vec) -> int:
    """Return the bits of a grid triangle's convex edges. An inner edge is its first triangle's."""
    i, j, second = at.cell_of(g, piece)
    last_i, last_j = int(g[at.CELLS]) - 1, int(g[at.CELLS + 1]) - 1
    if second:
        return int(j == last_j) | int(i == 0) << 1
    creases, corner = 0, at.grid_point(g, i, j)
    for k, (column, row) in enumerate(((i, j - 1), (i + 2, j + 1), (i, j + 1))):
        convex = row < 0 or column > last_i + 1
        if not convex:
            rise = dot(normal, sub(at.grid_point(g, column, row), corner))
            convex = rise < -FLAT_ANGLE * min(g[at.CELL], g[at.CELL + 1])
        creases |= int(convex) << k
    return creases


@inline
def _on_triangle(query: _Query, piece: int, low: Vec, high: Vec, count: int) -> int:
    g, corners = query.g, at.corners(query.g, piece)
    a, b, c = corners
    for k in range(2):
        if min(a[k], b[k], c[k]) > high[k] or max(a[k], b[k], c[k]) < low[k]:
            return count
    u, v = sub(b, a), sub(c, a)
    normal, of_mesh = unit(cross(u, v)), piece < g[at.TRIANGLES]
    behind = of_mesh and dot(normal, sub(query.middle, a)) < 0.0
    normal = scale(-1.0 if behind else 1.0, normal)
    if _lowest(query.shape, normal) - dot(normal, a) > query.reach:
        return count
    count = _on_face(query, piece, 0, (a, u, v), normal, count)
    if of_mesh:
        creases = int(at.triangles_in(g)[piece - int(g[at.BOXES]), at.CREASES]) >> 3 * int(behind)
    else:
        creases = _grid_creases(g, piece, normal)
    for k in range(3):
        start, end = corners[k], corners[(k + 1) % 3]
        if creases >> k & 1:
            edge = placed_triangle(start, end, end, query.points)
            count = _on_convex(query, piece, k, edge, count)[0]
    return count


def on_pieces(given: Array, all_points: Array, g: Array, all_contacts: Array) -> None:
    """Add a solid's contacts. It is a model function, which `collision.with_ground` calls."""
    points = table(all_points, 0, len(all_points) // 4, 4)
    contacts = table(all_contacts, 0, len(all_contacts) // CONTACT_SIZE, CONTACT_SIZE)
    shape, reach = placed(given, points, (axes(given, POSE), vec(given, POSE + 9))), given[REACH]
    found = scratch(0.0, _MOST_FOUND + PATCH_KEYS + 1, CONTACT_SIZE)
    middle = middle_of(shape)
    covering = at.grid_piece(g, middle) if at.under_grid(g, middle) else 0
    query = _Query(g, given, points, shape, middle, reach, found, covering)
    x, y, z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
    low = sub((_lowest(shape, x), _lowest(shape, y), _lowest(shape, z)), (reach, reach, reach))
    x, y, z = scale(-1.0, x), scale(-1.0, y), scale(-1.0, z)
    high = sub((reach, reach, reach), (_lowest(shape, x), _lowest(shape, y), _lowest(shape, z)))
    if covering:
        high = high[0], high[1], math.inf

    nodes, count = at.nodes_in(g), 0
    i = at.next_leaf(nodes, 0, low, high)
    while i < len(nodes):
        first = int(nodes[i, at.FIRST])
        for piece in range(first, first + int(nodes[i, at.COUNT])):
            if piece < g[at.BOXES]:
                count = _on_box(query, piece, count)
            elif piece < g[at.TRIANGLES] or covering in (0, piece):
                count = _on_triangle(query, piece, low, high, count)
        i = at.next_leaf(nodes, i + 1, low, high)

    total = int(given[COUNT])
    for i in range(reduce(found, count, _MOST)):
        own = found[i]
        pair, p, normal = (int(given[INDEX]), int(own[SECOND])), vec(own, POINT), vec(own, NORMAL)
        total = add_contact(contacts, total, int(own[KEY]), pair, own[GAP], p, normal)
    given[COUNT] = total
    release(found)
