"""Telling the contacts on the outside of the static geometry from those at seams between pieces."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, add, clamp, cross, dot, norm, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody.algorithms.spatial import axes, step_along, turn, unturn
from robot_dynamics.world.collision.convex import BOX, Convex, unit
from robot_dynamics.world.collision.solids import ELLIPSOID, HULL, ROUND
from robot_dynamics.world.fixed import layout as at
from robot_dynamics.world.fixed.layout import CENTER, FRAME, HALF

_PROBE = 3e-4  # [m] from a contact along its normal, where no other piece may be nearer
_INSET = 2.0 * _PROBE
_NEARER = _PROBE * math.cos(1.5e-3)  # The angle [rad] allows for the error of a normal.


@inline
def middle_of(shape: Convex) -> Vec:
    """Return a point well inside a shape. The origin of a hull's frame need not be."""
    total, count = (0.0, 0.0, 0.0), shape.vertices if shape.kind == HULL else 0
    for i in range(count):
        total = add(total, vec(shape.rows[i], 0))
    return step_along(shape.p, 1.0 / max(count, 1), turn(shape.R, total))


@routine
def inset(shape: Convex, middle: Vec, p: Vec) -> Vec:
    """Return a point on a shape, moved a little inward from the shape's edges.

    A box that rests on a floor is slightly below it. Its inset corner is above the floor, so it is
    clear of whatever ends at that level, but not of a wall.
    """
    if shape.kind in (ROUND, ELLIPSOID):
        return p
    x, y, z = unturn(shape.R, sub(p, middle))
    if shape.kind in (HULL, BOX):
        x, y = clamp(x, -_INSET, _INSET), clamp(y, -_INSET, _INSET)
    else:
        x, y, _ = scale(min(_INSET, math.sqrt(x * x + y * y)), unit((x, y, 0.0)))
    return sub(p, turn(shape.R, (x, y, clamp(z, -_INSET, _INSET))))


@inline
def nearest_on_segment(a: Vec, b: Vec, p: Vec) -> Vec:
    way = sub(b, a)
    return step_along(a, clamp(dot(sub(p, a), way) / dot(way, way), 0.0, 1.0), way)


@routine
def nearest_in_box(box: Array, p: Vec) -> Vec:
    x, y, z = unturn(axes(box, FRAME), sub(p, vec(box, CENTER)))
    a, b, c = vec(box, HALF)
    p_B = clamp(x, -a, a), clamp(y, -b, b), clamp(z, -c, c)
    return add(vec(box, CENTER), turn(axes(box, FRAME), p_B))


@inline
def _distance_to_triangle(corners: tuple[Vec, Vec, Vec], p: Vec) -> float:
    normal = unit(cross(sub(corners[1], corners[0]), sub(corners[2], corners[0])))
    to_border = math.inf
    for k in range(3):
        a, b = corners[k], corners[(k + 1) % 3]
        if dot(cross(sub(b, a), sub(p, a)), normal) < 0.0:
            to_border = min(to_border, norm(sub(p, nearest_on_segment(a, b, p))))
    return abs(dot(normal, sub(p, corners[0]))) if to_border == math.inf else to_border


@routine
def is_hidden(g: Array, p: Vec, normal: Vec, own_box: int) -> bool:
    """Tell whether the geometry around a point of it rises in the direction of a normal.

    Nothing could touch that point from there without first touching what is beside it.
    """
    boxes, nodes, probe = at.boxes_in(g), at.nodes_in(g), step_along(p, _PROBE, normal)
    over_plane = dot(vec(boxes[0], FRAME + 6), sub(probe, vec(boxes[0], CENTER)))
    if g[at.HAS_PLANE] and abs(over_plane) < _NEARER and not at.over_grid(g, probe):
        return True
    low, high = sub(probe, (_PROBE, _PROBE, _PROBE)), add(probe, (_PROBE, _PROBE, _PROBE))
    i = at.next_leaf(nodes, 0, low, high)
    while i < len(nodes):
        first = int(nodes[i, at.FIRST])
        for piece in range(first, first + int(nodes[i, at.COUNT])):
            if piece >= len(boxes):
                distance = _distance_to_triangle(at.corners(g, piece), probe)
            else:
                distance = norm(sub(probe, nearest_in_box(boxes[piece], probe)))
            if distance < _NEARER and piece != own_box:
                return True
        i = at.next_leaf(nodes, i + 1, low, high)
    return False
