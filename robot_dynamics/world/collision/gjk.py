"""The distance between the cores of two convex shapes, by Gilbert, Johnson and Keerthi.

The cores overlap if the set of all differences a - b holds the origin. Otherwise their distance is
that set's from the origin. See van den Bergen, "Collision Detection in Interactive 3D
Environments", section 4.3.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, cross, dot, norm, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody.algorithms.spatial import step_along
from robot_dynamics.world.collision.convex import ZERO, Convex, support

# A vertex of a simplex: a difference a - b, its a, and its weight in the nearest point.
DIFFERENCE, ON_A, WEIGHT, VERTEX_SIZE = 0, 3, 6, 7
TOLERANCE = 1e-9  # [m] between the upper and the lower bound on a distance
_MOST_ITERATIONS = 100


@inline
def add_vertex(a: Convex, b: Convex, normal: Vec, vertex: Array) -> float:
    """Write the difference that is lowest along a normal, and return the cores' gap along it."""
    on_a = support(a, scale(-1.0, normal))
    difference = sub(on_a, support(b, normal))
    put(vertex, DIFFERENCE, difference)
    put(vertex, ON_A, on_a)
    return dot(normal, difference)


@inline
def _on_segment(p: Vec, q: Vec) -> tuple[Vec, float]:
    """Return the point of a segment that is nearest to the origin, and the weight of q in it."""
    edge = sub(q, p)
    along, square = -dot(p, edge), dot(edge, edge)
    if along <= 0.0:
        return p, 0.0
    if along >= square:
        return q, 1.0
    # Unlike p + t edge, this is at right angles to the edge however short it is.
    return scale(1.0 / square, cross(edge, cross(p, edge))), along / square


@routine
def on_triangle(p: Vec, q: Vec, r: Vec) -> tuple[Vec, Vec]:
    """Return the point of a triangle that is nearest to the origin, and the corners' weights."""
    normal = cross(sub(q, p), sub(r, p))
    u, v = dot(normal, cross(q, sub(r, q))), dot(normal, cross(r, sub(p, r)))
    w = dot(normal, cross(p, sub(q, p)))
    if min(u, v, w) > 0.0:
        nearest = scale(dot(normal, p) / dot(normal, normal), normal)
        return nearest, scale(1.0 / (u + v + w), (u, v, w))
    nearest, weights = (math.inf, 0.0, 0.0), ZERO
    if w <= 0.0:
        nearest, t = _on_segment(p, q)
        weights = 1.0 - t, t, 0.0
    if v <= 0.0:
        point, t = _on_segment(p, r)
        if dot(point, point) < dot(nearest, nearest):
            nearest, weights = point, (1.0 - t, 0.0, t)
    if u <= 0.0:
        point, t = _on_segment(q, r)
        if dot(point, point) < dot(nearest, nearest):
            nearest, weights = point, (0.0, 1.0 - t, t)
    return nearest, weights


@inline
def _reduce(simplex: Array, size: int, distance: float) -> tuple[Vec, int]:
    """Add the next row to a simplex, and keep only the rows that span its nearest point.

    Return that point and the new size, which is 4 if the simplex holds the origin. If the new row
    brings it no nearer than `distance`, return a size of 0 and leave the simplex as it was.
    """
    new = vec(simplex[size], DIFFERENCE)
    nearest, weights, kept, inside = new, (1.0, 0.0, 0.0), 0, size == 3
    if size == 1:
        nearest, t = _on_segment(new, vec(simplex[0], DIFFERENCE))
        weights = 1.0 - t, t, 0.0
    for i in range(3 if size == 3 else size // 2):
        q, r = vec(simplex[i], DIFFERENCE), vec(simplex[(i + 1) % 3], DIFFERENCE)
        if size == 3:
            normal = cross(sub(q, new), sub(r, new))
            apex = dot(normal, sub(vec(simplex[(i + 2) % 3], DIFFERENCE), new))
            if apex * dot(normal, new) < 0.0:  # The origin is on the inner side of this face.
                continue
        point, own = on_triangle(new, q, r)
        if inside or dot(point, point) <= dot(nearest, nearest):
            nearest, weights, kept, inside = point, own, i, False
    if inside:
        return ZERO, 4
    # Beside a wide face, a step that still corrects the normal gains less than a rounding error.
    if not (weights[0] > 0.0 and norm(nearest) < distance + 1e-3 * TOLERANCE):
        return nearest, 0
    for i in range(size):
        simplex[i, WEIGHT] = weights[1] if i == kept else weights[2] if i == (kept + 1) % 3 else 0.0
    simplex[size, WEIGHT], count = weights[0], 0
    for i in range(size + 1):
        if simplex[i, WEIGHT] > 0.0:
            for k in range(VERTEX_SIZE if count < i else 0):
                simplex[count, k] = simplex[i, k]
            count += 1
    return nearest, count


@inline
def witnesses(simplex: Array, size: int) -> tuple[Vec, Vec]:
    """Return the points of the two cores whose difference is a simplex's nearest point."""
    on_a = difference = ZERO
    for i in range(size):
        on_a = step_along(on_a, simplex[i, WEIGHT], vec(simplex[i], ON_A))
        difference = step_along(difference, simplex[i, WEIGHT], vec(simplex[i], DIFFERENCE))
    return on_a, sub(on_a, difference)


@routine
def gjk(
    a: Convex, b: Convex, normal: Vec, reach: float, simplex: Array
) -> tuple[float, Vec, int, bool]:
    """Return the widest gap found, its normal, the simplex's size, and whether the cores overlap.

    The search starts from the unit `normal`. It ends as soon as a gap is wider than `reach`.
    """
    gap, best, distance, size = -math.inf, normal, math.inf, 0
    for _ in range(_MOST_ITERATIONS):
        along = add_vertex(a, b, normal, simplex[size])
        if along > gap:
            gap, best = along, normal
        if gap > reach or distance - gap < TOLERANCE:
            return gap, best, size, False
        nearest, spanning = _reduce(simplex, size, distance)
        if not spanning:
            break
        size, distance = spanning, norm(nearest)
        if distance < 1e-3 * TOLERANCE:
            break
        normal = scale(1.0 / distance, nearest)
    return gap, best, size, gap < -TOLERANCE or size == 4
