"""Where a ray meets one convex shape, and where a bundle of rays meets a static geometry.

A ray has an origin o and a unit direction d, and the result is the distance along it. A ray that
starts inside a shape meets its surface on the way out, unless shapes count as `solid`.
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.vectors import Vec, add, cross, dot, over, sub, times, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody.algorithms.spatial import axes, step_along, unturn
from robot_dynamics.world.fixed import layout as at

BOX, ELLIPSOID, CYLINDER, CAPSULE, MESH = range(5)  # Kinds of shape. A sphere is an ellipsoid.
Span = tuple[
    float, float
]  # The distances at which a line enters and leaves; inverted if it misses.

# A bundle of rays is a table with a column for each. The rows from _INVERSE on are for working.
ORIGIN, DIRECTION, _INVERSE, BUNDLE_ROWS = 0, 3, 6, 9
BUNDLE = 48  # columns
_LANES = 4  # A run of rays is rounded to this many, which leaves no remainder to its vector loop.

_MISS = (math.inf, -math.inf)
_PAD = (
    1e-9  # [m] around a node, and share of a triangle's side, so that no ray slips through a seam
)
_PADS = (_PAD, _PAD, _PAD)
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
def put_ray(bundle: Array, i: int, o: Vec, d: Vec) -> None:
    """Set ray i of a bundle."""
    bundle[ORIGIN, i], bundle[ORIGIN + 1, i], bundle[ORIGIN + 2, i] = o
    bundle[DIRECTION, i], bundle[DIRECTION + 1, i], bundle[DIRECTION + 2, i] = d


@inline
def column(bundle: Array, row: int, i: int) -> Vec:
    """Read three values of ray i, from this row on."""
    return bundle[row, i], bundle[row + 1, i], bundle[row + 2, i]


@inline
def _entering(node: Array, bundle: Array, first: int, last: int, out: Array) -> int:
    """Return a bit for each ray from `first` to `last` that reaches a node within its distance."""
    low, high = sub(vec(node, at.LOW), _PADS), add(vec(node, at.HIGH), _PADS)
    # With an offset in place of the first index, the compiler vectorises the loop.
    rays, reach, mask = table(bundle, first, BUNDLE_ROWS, BUNDLE), out[first:last], 0
    for i in range(len(reach)):
        o = column(rays, ORIGIN, i)
        enter, leave = _slabs(sub(low, o), sub(high, o), column(rays, _INVERSE, i))
        mask |= int(max(enter, 0.0) <= min(leave, reach[i])) << i
    return mask << first


@inline
def _extent(mask: int) -> tuple[int, int]:
    """Return the index of the lowest bit that is set, and one more than that of the highest."""
    return _bit_length(mask & -mask) - 1, _bit_length(mask)


@inline
def _bit_length(number: int) -> int:
    """Read it off the exponent of a float, which holds a bundle's mask exactly."""
    return int(np.float64(number).view(np.int64) >> 52) - 1022


@inline
def _meet_leaf(g: Array, node: Array, bundle: Array, mask: int, solid: bool, out: Array) -> None:
    """Try the pieces of a leaf on the rays from the first to the last in a mask."""
    boxes, (first, last) = at.boxes_in(g), _extent(mask)
    for piece in range(int(node[at.FIRST]), int(node[at.FIRST] + node[at.COUNT])):
        if piece < len(boxes):
            box = boxes[piece]
            R, center, half = axes(box, at.FRAME), vec(box, at.CENTER), vec(box, at.HALF)
            for i in range(first, last):
                o, d = sub(column(bundle, ORIGIN, i), center), column(bundle, DIRECTION, i)
                span = _in_box(half, unturn(R, o), unturn(R, d))
                out[i] = min(out[i], first_crossing(span, solid))
        else:
            a, b, c = at.corners(g, piece)
            for i in range(first, last):
                o, d = column(bundle, ORIGIN, i), column(bundle, DIRECTION, i)
                out[i] = min(out[i], _to_triangle(a, b, c, o, d))


@routine
def meet_geometry(g: Array, bundle: Array, solid: bool, out: Array) -> None:
    """Shorten the distances of a bundle's rays to where they meet a static geometry.

    Neighbouring rays open the same nodes, so the whole bundle walks the hierarchy together. A node
    tries only the run of rays that entered its parent. The nearer child comes first.
    """
    for i in range(len(out)):
        x, y, z = _inverse(column(bundle, DIRECTION, i))
        bundle[_INVERSE, i], bundle[_INVERSE + 1, i], bundle[_INVERSE + 2, i] = x, y, z
    for i in range(len(out) if g[at.HAS_PLANE] else 0):
        o, d = column(bundle, ORIGIN, i), column(bundle, DIRECTION, i)
        out[i] = min(out[i], _to_ground(g, o, d, solid))
    nodes, stack = at.nodes_in(g), scratch(0, at.MAX_DEPTH + 2, 2)
    stack[0, 0], stack[0, 1], waiting = 0, (1 << len(out)) - 1, min(len(nodes), 1)
    while waiting:
        waiting -= 1
        index, (first, last) = stack[waiting, 0], _extent(stack[waiting, 1])
        mask = _entering(nodes[index], bundle, first & -_LANES, (last + _LANES - 1) & -_LANES, out)
        if mask and nodes[index, at.COUNT]:
            _meet_leaf(g, nodes[index], bundle, mask, solid, out)
        elif mask:
            near, far = index + 1, int(nodes[index + 1, at.NEXT])
            a, b = nodes[near], nodes[far]
            apart = sub(add(vec(b, at.LOW), vec(b, at.HIGH)), add(vec(a, at.LOW), vec(a, at.HIGH)))
            if dot(apart, column(bundle, DIRECTION, (first + last) // 2)) < 0.0:
                near, far = far, near
            stack[waiting, 0], stack[waiting + 1, 0] = far, near
            stack[waiting, 1] = stack[waiting + 1, 1] = mask
            waiting += 2
    release(stack)
