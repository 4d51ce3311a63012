"""The signed distance between two convex shapes, with its normal and its witness points."""

from __future__ import annotations

import math
from typing import NamedTuple

from robot_dynamics.core.geometry.vectors import Vec, clamp, cross, dot, norm, scale, sub
from robot_dynamics.core.jit import inline, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody.algorithms.spatial import step_along, turn, unturn
from robot_dynamics.world.collision.convex import BOX, Convex, support, unit
from robot_dynamics.world.collision.epa import MOST_VERTICES, epa
from robot_dynamics.world.collision.gjk import TOLERANCE, VERTEX_SIZE, gjk, witnesses
from robot_dynamics.world.collision.solids import CYLINDER

_CLEARANCE = 1e-4  # [m] to which overlapping shapes are parted, to see where they touch
_REFINEMENTS = 4


class Separation(NamedTuple):
    """How far apart the shapes a and b are along a normal, which points from b into a.

    The signed distance is the widest gap along any normal. If it is negative, moving a along the
    normal by that much is the shortest way to part the shapes.
    """

    gap: float
    normal: Vec
    on_a: Vec
    on_b: Vec
    witnessed: bool  # Whether the two points face each other: on_a - on_b = gap normal.


@routine
def along(a: Convex, b: Convex, normal: Vec) -> Separation:
    """Return the gap along a unit normal of the caller's choice."""
    on_a = step_along(support(a, scale(-1.0, normal)), -a.radius, normal)
    on_b = step_along(support(b, normal), b.radius, normal)
    return Separation(dot(normal, sub(on_a, on_b)), normal, on_a, on_b, False)


@inline
def _between_axes(a: Convex, b: Convex) -> Separation:
    """Solve spheres, capsules and the sides of cylinders. Any other result is not `witnessed`."""
    u, v, offset, half_a, half_b = a.R[2], b.R[2], sub(b.p, a.p), a.half[2], b.half[2]
    skew = cross(u, v)
    square = dot(skew, skew)
    s = dot(cross(offset, v), skew) / square if square > 1e-20 else 0.5 * dot(offset, u)
    t = clamp(clamp(s, -half_a, half_a) * dot(u, v) - dot(offset, v), -half_b, half_b)
    s = clamp(t * dot(u, v) + dot(offset, u), -half_a, half_a)
    on_a, on_b = step_along(a.p, s, u), step_along(b.p, t, v)
    distance, normal = norm(sub(on_a, on_b)), unit(sub(on_a, on_b))
    gap = distance - a.half[0] - b.half[0]
    # Near a cylinder's end there may be a shorter way out.
    solved = distance > 1e3 * TOLERANCE
    solved &= a.kind != CYLINDER or half_a - abs(s) > max(-gap, 0.0)
    solved &= b.kind != CYLINDER or half_b - abs(t) > max(-gap, 0.0)
    on_a, on_b = step_along(on_a, -a.half[0], normal), step_along(on_b, b.half[0], normal)
    return Separation(gap, normal, on_a, on_b, solved)


@inline
def _first_normal(a: Convex, b: Convex) -> Vec:
    """Guess the normal. Beside a wall or a table, the way from its centre would be a poor guess."""
    offset = sub(a.p, b.p)
    if a.kind == BOX or b.kind == BOX:
        box = a if b.kind != BOX or (a.kind == BOX and norm(a.half) > norm(b.half)) else b
        (x, y, z), (u, v, w) = unturn(box.R, offset), box.half
        outside = x - clamp(x, -u, u), y - clamp(y, -v, v), z - clamp(z, -w, w)
        offset = turn(box.R, outside) if norm(outside) > TOLERANCE else offset
    return unit(offset) if norm(offset) > TOLERANCE else (0.0, 0.0, 1.0)


@routine
def separation(a: Convex, b: Convex, reach: float) -> Separation:
    """Return the signed distance. If it is more than `reach`, return any gap that is more too."""
    if max(a.kind, b.kind) <= CYLINDER:
        found = _between_axes(a, b)
        if found.witnessed or found.gap > reach:
            return found
    simplex, radii = scratch(0.0, MOST_VERTICES, VERTEX_SIZE), a.radius + b.radius
    gap, normal, size, overlapping = gjk(a, b, _first_normal(a, b), reach + radii, simplex)
    if overlapping:
        gap, normal, size = epa(a, b, simplex, size)
    on_a, on_b = witnesses(simplex, size)
    # Without a proof, the nearest points of the shapes when just parted give a better normal.
    for _ in range(_REFINEMENTS if overlapping and not size else 0):
        shift = scale(_CLEARANCE - gap, normal)
        parted = Convex(a.kind, a.R, step_along(a.p, 1.0, shift), *a[3:])
        gap, normal, size, overlapping = gjk(parted, b, normal, math.inf, simplex)
        on_a, on_b = witnesses(simplex, size)
        gap, on_a = gap - dot(shift, normal), sub(on_a, shift)
    release(simplex)
    on_a, on_b = step_along(on_a, -a.radius, normal), step_along(on_b, b.radius, normal)
    return Separation(gap - radii, normal, on_a, on_b, gap - radii <= reach)
