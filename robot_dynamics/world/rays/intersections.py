"""Where a ray meets one convex shape, or a static geometry.

A ray has an origin o and a unit direction d, and the result is the distance along it. A ray that
starts inside a shape meets its surface on the way out, unless shapes count as `solid`.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, add, cross, dot, over, sub, times, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody.algorithms.spatial import axes, step_along, unturn
from robot_dynamics.world.fixed import layout as at

BOX, ELLIPSOID, CYLINDER, CAPSULE, MESH = range(5)  # Kinds of shape. A sphere is an ellipsoid.
Span = tuple[
    float, float
]  # The distances at which a line enters and leaves; inverted if it misses.

_MISS = (math.inf, -math.inf)
_PAD = (
    1e-9  # [m] around a node, and share of a triangle's side, so that no ray slips through a seam
)
_TINY = 1e-150  # In place of zero in a direction, so that no product is 0 × ∞.


@inline
def _inverse(d: Vec) -> Vec:
    x, y, z = d
    return 1.0 / (x if x else _TINY), 1.0 / (y if y else _TINY), 1.0 / (z if z else _TINY)


@inline
def _slabs(to_low: Vec, to_high: Vec, inverse: Vec) -> Span:
    """Return the span in an axis-aligned box, whose corners are given from the ray's origin."""
    a, b = times(to_low, inverse), times(to_high, inverse)
    enter = max(min(a[0], b[0]), min(a[1], b[1]), min(a[2], b[2]))
    return enter, min(max(a[0], b[0]), max(a[1], b[1]), max(a[2], b[2]))


@inline
def _in_box(half: Vec, o: Vec, d: Vec) -> Span:
    return _slabs(sub((-half[0], -half[1], -half[2]), o), sub(half, o), _inverse(d))


@routine
def _in_unit_ball(o: Vec, d: Vec) -> Span:
    """d has any length. Working from the line's nearest point keeps a distant ball's digits."""
    square = dot(d, d)
    if square < _TINY:
        return (-math.inf, math.inf) if dot(o, o) <= 1.0 else _MISS
    middle = -dot(o, d) / square
    nearest = step_along(o, middle, d)
    room = 1.0 - dot(nearest, nearest)
    if room < 0.0:
        return _MISS
    half = math.sqrt(room / square)
    return middle - half, middle + half


@routine
def span_in(kind: int, half: Vec, o: Vec, d: Vec) -> Span:
    """Return a line's span in a shape with these half extents. A mesh counts as its box."""
    if kind in (BOX, MESH):
        return _in_box(half, o, d)
    if kind == ELLIPSOID:
        return _in_unit_ball(over(o, half), over(d, half))
    r, straight = half[0], half[2] - half[0] * (kind == CAPSULE)
    enter, leave = _in_unit_ball((o[0] / r, o[1] / r, 0.0), (d[0] / r, d[1] / r, 0.0))
    low, high = _in_box((r, r, straight), o, d)
    enter, leave = max(enter, low), min(leave, high)
    if enter > leave:
        enter, leave = _MISS
    for end in range(2 * (kind == CAPSULE)):
        from_end = o[0], o[1], o[2] + (1 - 2 * end) * straight
        low, high = _in_unit_ball(over(from_end, (r, r, r)), over(d, (r, r, r)))
        enter, leave = min(enter, low), max(leave, high)
    return enter, leave


@inline
def first_crossing(span: Span, solid: bool) -> float:
    """Return the distance to the first end of a span that lies ahead, or infinity."""
    enter, leave = span
    if enter > leave or leave < 0.0:
        return math.inf
    return enter if enter >= 0.0 else 0.0 if solid else leave


@inline
def _to_triangle(a: Vec, b: Vec, c: Vec, o: Vec, d: Vec) -> float:
    """Möller and Trumbore's test (1997), for both sides. A parallel ray gives NaNs, and misses."""
    ab, ac, ao = sub(b, a), sub(c, a), sub(o, a)
    p, q = cross(d, ac), cross(ao, ab)
    k = 1.0 / dot(ab, p)
    u, v, t = k * dot(ao, p), k * dot(d, q), k * dot(ac, q)
    return t if (u >= -_PAD) & (v >= -_PAD) & (u + v <= 1.0 + _PAD) & (t >= 0.0) else math.inf


@inline
def _to_ground(g: Array, o: Vec, d: Vec, solid: bool) -> float:
    """Return the distance to the plane, which has only a top; 0 from within `solid` ground."""
    plane = at.boxes_in(g)[0]
    normal = vec(plane, at.FRAME + 6)
    height, descent = dot(normal, sub(o, vec(plane, at.CENTER))), -dot(normal, d)
    if solid:
        below = height < 0.0
        if at.over_grid(g, o):
            a, b, c = at.corners(g, at.grid_piece(g, o))
            below = dot(cross(sub(b, a), sub(c, a)), sub(o, a)) < 0.0
        if below:
            return 0.0
    if height < 0.0 or descent <= 0.0 or at.over_grid(g, step_along(o, height / descent, d)):
        return math.inf
    return height / descent


@inline
def _to_node(node: Array, above: Vec, below: Vec, inverse: Vec) -> float:
    """Return the distance to a node's box, from an origin that is blurred by _PAD."""
    enter, leave = _slabs(sub(vec(node, at.LOW), above), sub(vec(node, at.HIGH), below), inverse)
    return enter if leave >= max(enter, 0.0) else math.inf


@routine
def to_geometry(g: Array, o: Vec, d: Vec, limit: float, solid: bool, stack: Array) -> float:
    """Return the distance to a static geometry, or `limit` if that is less.

    The nearer child of each node comes first, so most of the hierarchy is never opened. `stack` has
    MAX_DEPTH rows of two numbers.
    """
    nearest = min(limit, _to_ground(g, o, d, solid)) if g[at.HAS_PLANE] else limit
    nodes, boxes, inverse = at.nodes_in(g), at.boxes_in(g), _inverse(d)
    above, below = add(o, (_PAD, _PAD, _PAD)), sub(o, (_PAD, _PAD, _PAD))
    i, waiting = 0 if len(nodes) else -1, 0
    while i >= 0:
        node = nodes[i]
        if node[at.COUNT]:
            for piece in range(int(node[at.FIRST]), int(node[at.FIRST] + node[at.COUNT])):
                if piece < len(boxes):
                    box = boxes[piece]
                    R, offset = axes(box, at.FRAME), sub(o, vec(box, at.CENTER))
                    span = _in_box(vec(box, at.HALF), unturn(R, offset), unturn(R, d))
                    nearest = min(nearest, first_crossing(span, solid))
                else:
                    a, b, c = at.corners(g, piece)
                    nearest = min(nearest, _to_triangle(a, b, c, o, d))
            i = -1
        else:
            i, other = i + 1, int(nodes[i + 1, at.NEXT])
            near = _to_node(nodes[i], above, below, inverse)
            far = _to_node(nodes[other], above, below, inverse)
            if far < near:
                i, other, near, far = other, i, far, near
            stack[waiting, 0], stack[waiting, 1] = other, far
            waiting += far < nearest
            i = i if near < nearest else -1
        while i < 0 and waiting:
            waiting -= 1
            i = int(stack[waiting, 0]) if stack[waiting, 1] < nearest else -1
    return nearest
