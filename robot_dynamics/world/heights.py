"""The height of the terrain under points."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.vectors import Vec, cross, dot, sub, vec
from robot_dynamics.core.jit import Array, inline, kernel, routine
from robot_dynamics.world.fixed import layout as at
from robot_dynamics.world.fixed.geometry import StaticGeometry
from robot_dynamics.world.fixed.layout import CENTER, FRAME, HALF

_UPRIGHT = 1e-12  # The upward part of a face's normal, below which the face is vertical.
_BELOW_FACE = 1e-6  # [m]
_ON_EDGE = 1e-9  # Of a triangle's size. A point that far outside still counts as over it.


def heights_under(g: Array, points: Array) -> Array:
    """Return the z [m] of the terrain under each point (n, 3), for a `StaticGeometry.array`.

    A box or a mesh's triangle that is wholly above a point, such as a table top, does not count.
    """
    found = np.empty(len(points))
    _heights(g, np.ascontiguousarray(points), found)
    return found


def drop_range(geometry: StaticGeometry, p: Array, size: float) -> tuple[float, float]:
    """Return the z [m] from which to lower a body of this radius [m] at p, and the z to stop at.

    The body starts above all that is near, or else under a mesh that leaves room below it.
    """
    plane = geometry.array[at.HEADER_SIZE :]
    normal, origin = plane[CENTER - 3 : CENTER], plane[CENTER:HALF]
    floor = origin[2] - normal[:2] @ (p[:2] - origin[:2]) / normal[2]
    top, bottom = floor + size / normal[2], floor - size / normal[2]
    if geometry.is_bare:
        return top, bottom
    near = np.empty(3)
    _survey(geometry.array, p.copy(), size, near)
    return min(max(top, near[1] + size), near[2]), min(bottom, near[0] - size)


@inline
def _top_of_box(box: Array, p: Vec) -> float:
    """Return how far above p the vertical line through p leaves a box, if it enters below p."""
    low, high = -math.inf, math.inf
    for axis in range(3):
        way = vec(box, FRAME + 3 * axis)
        along = dot(way, sub(p, vec(box, CENTER)))
        if abs(way[2]) > _UPRIGHT:
            middle, half = -along / way[2], box[HALF + axis] / abs(way[2])
            low, high = max(low, middle - half), min(high, middle + half)
        elif abs(along) > box[HALF + axis]:
            low = math.inf
    return high if low <= min(high, 0.0) else -math.inf


@inline
def _rise_to_triangle(g: Array, piece: int, p: Vec) -> float:
    """Return how far above p the vertical line through p meets a triangle, or else -inf."""
    a, b, c = at.corners(g, piece)
    a, b, c = sub(a, p), sub(b, p), sub(c, p)
    u, v, w = cross(b, c)[2], cross(c, a)[2], cross(a, b)[2]
    area = u + v + w
    if abs(area) < _UPRIGHT or min(u / area, v / area, w / area) < -_ON_EDGE:
        return -math.inf
    return (u * a[2] + v * b[2] + w * c[2]) / area


@routine
def height_under(g: Array, p: Vec) -> float:
    """As `heights_under`, for one point in a kernel. It is -inf where there is nothing."""
    boxes, nodes, top = at.boxes_in(g), at.nodes_in(g), -math.inf
    if at.over_grid(g, p):
        top = _rise_to_triangle(g, at.grid_piece(g, p), p)
    elif g[at.HAS_PLANE]:
        normal = vec(boxes[0], FRAME + 6)
        top = dot(normal, sub(vec(boxes[0], CENTER), p)) / normal[2]
    low = p[0], p[1], -math.inf
    i = at.next_leaf(nodes, 0, low, p)
    while i < len(nodes):
        piece = int(nodes[i, at.FIRST])
        if piece < len(boxes):
            top = max(top, _top_of_box(boxes[piece], p))
        elif piece < g[at.TRIANGLES]:
            rise = _rise_to_triangle(g, piece, p)
            top = max(top, rise) if rise <= 0.0 else top
        i = at.next_leaf(nodes, i + 1, low, p)
    return p[2] + top


@kernel
def _heights(g: Array, points: Array, out: Array) -> None:
    for n in range(len(points)):
        out[n] = height_under(g, vec(points[n], 0))


@kernel
def _survey(g: Array, place: Array, size: float, out: Array) -> None:
    """Set the least and the greatest z of the pieces near a place, and a z under its ceiling."""
    nodes, p = at.nodes_in(g), (place[0], place[1], 0.0)
    low, high = (p[0] - size, p[1] - size, -math.inf), (p[0] + size, p[1] + size, math.inf)
    out[0], out[1], out[2] = math.inf, -math.inf, math.inf
    i = at.next_leaf(nodes, 0, low, high)
    while i < len(nodes):
        piece = int(nodes[i, at.FIRST])
        out[0], out[1] = min(out[0], nodes[i, at.LOW + 2]), max(out[1], nodes[i, at.HIGH + 2])
        if g[at.BOXES] <= piece < g[at.TRIANGLES]:
            (a, b, c), z = at.corners(g, piece), _rise_to_triangle(g, piece, p)
            if z > place[2] and cross(sub(b, a), sub(c, a))[2] < 0.0:  # It faces down.
                room = z - height_under(g, (p[0], p[1], z - _BELOW_FACE))
                out[2] = min(out[2], z - min(size, 0.5 * room)) if room > size else out[2]
        i = at.next_leaf(nodes, i + 1, low, high)
