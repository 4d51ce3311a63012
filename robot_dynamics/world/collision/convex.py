"""A convex shape in its place in the world: its support function, and the face that it shows."""

from __future__ import annotations

import math
from typing import NamedTuple

from robot_dynamics.core.geometry.vectors import (
    Vec,
    add,
    cross,
    dot,
    norm,
    put,
    scale,
    sub,
    times,
    vec,
)
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody.algorithms.spatial import Axes, step_along, turn, unturn
from robot_dynamics.world.collision import solids as column
from robot_dynamics.world.collision.features import UPRIGHT_COSINE, center_of_pressure
from robot_dynamics.world.collision.hulls import FACE, NEXT, PREVIOUS, VERTEX
from robot_dynamics.world.collision.solids import ELLIPSOID, HULL, ROUND

Pose = tuple[Axes, Vec]
BOX, TRIANGLE = ELLIPSOID + 1, ELLIPSOID + 2  # Kinds, beyond those of `solids`.
RIM_POINTS = 8
ZERO = (0.0, 0.0, 0.0)
_TINY = 1e-300
_THINNEST = 1e-12  # [m], so that a box without thickness has six faces
_EDGE_WEIGHT = 1e3  # of an edge's slope against a face's, in the choice of a hull's face


class Convex(NamedTuple):
    """All points within `radius` of a convex core. Only spheres and capsules have a radius."""

    kind: int
    R: Axes  # A triangle has its corners here, as the image of the unit simplex.
    p: Vec
    half: Vec  # The half extents of any kind but a hull or a triangle.
    radius: float
    rows: Array  # `Solids.points`, from the solid's first row on.
    vertices: int  # How many of these are a hull's vertices, or rings.
    wheel: bool


class Face(NamedTuple):
    """The part of a shape's surface that faces some direction: a point, a line or a flat area.

    Its outline is in a table. The first two rows are the edge that is most nearly level.
    """

    corners: int  # How many rows the outline has.
    normal: Vec  # Outward. It is zero for a point or a line.
    center: Vec
    disc: float  # The radius of a disc, whose lowest point follows the rows of its outline.
    curved: float  # The radius of the surface across a line.


@inline
def placed(solid: Array, points: Array, pose: Pose) -> Convex:
    """Return a row of `Solids.table` in a pose."""
    kind, radius, rows = int(solid[column.KIND]), solid[column.RADIUS], points
    half = radius, radius, solid[column.HALF_LENGTH]
    if kind != ROUND:
        rows, radius = points[int(solid[column.FIRST]) :], 0.0
    if solid[column.BOX] or kind == ELLIPSOID:
        half = abs(rows[0, 0]) + _THINNEST, abs(rows[0, 1]) + _THINNEST, abs(rows[0, 2]) + _THINNEST
    kind, vertices = BOX if solid[column.BOX] else kind, int(solid[column.VERTICES])
    return Convex(kind, pose[0], pose[1], half, radius, rows, vertices, solid[column.WHEEL] > 0.0)


@inline
def placed_box(pose: Pose, half: Vec, points: Array) -> Convex:
    """Return a box. `points` is any table, and is not read."""
    return Convex(int(BOX), pose[0], pose[1], half, 0.0, points, len(points), len(points) < 0)


@inline
def placed_triangle(a: Vec, b: Vec, c: Vec, points: Array) -> Convex:
    """Return a triangle, which has two sides. With two equal corners it is a segment."""
    p = scale(1.0 / 3.0, add(add(a, b), c))
    corners = sub(a, p), sub(b, p), sub(c, p)
    return Convex(int(TRIANGLE), corners, p, ZERO, 0.0, points, len(points), len(points) < 0)


@inline
def unit(a: Vec) -> Vec:
    """Return the direction of a vector, or zero for none."""
    return scale(1.0 / (norm(a) + _TINY), a)


@inline
def _furthest(rows: Array, count: int, u: Vec) -> int:
    best, highest = 0, -math.inf
    for i in range(count):
        height = rows[i, 0] * u[0] + rows[i, 1] * u[1] + rows[i, 2] * u[2]
        if height > highest:
            best, highest = i, height
    return best


@inline
def _furthest_ring(rings: Array, count: int, across: float, up: float) -> int:
    ring = 0
    while ring < count - 1 and across * rings[ring, 3] < up:  # See `Revolved.tables`.
        ring += 1
    return ring


@inline
def _radial(u: Vec) -> Vec:
    """Return the direction away from the z axis that is nearest to u."""
    across = math.sqrt(u[0] * u[0] + u[1] * u[1])
    return (u[0] / across, u[1] / across, 0.0) if across > 1e-150 else (1.0, 0.0, 0.0)


@inline
def _in_world(shape: Convex, p_S: Vec) -> Vec:
    return add(shape.p, turn(shape.R, p_S))


@inline
def support(shape: Convex, direction: Vec) -> Vec:
    """Return the point of a shape's core that is furthest in a direction."""
    u, (x, y, z), rows = unturn(shape.R, direction), shape.half, shape.rows
    if shape.kind == BOX:
        p = math.copysign(x, u[0]), math.copysign(y, u[1]), math.copysign(z, u[2])
    elif shape.kind == ROUND:
        p = 0.0, 0.0, math.copysign(z, u[2])
    elif shape.kind == HULL:
        p = vec(rows[_furthest(rows, shape.vertices, u)], 0)
    elif shape.kind == ELLIPSOID:
        p = times(shape.half, unit(times(shape.half, u)))
    elif shape.kind == TRIANGLE:
        k = 0 if u[0] >= max(u[1], u[2]) else 1 if u[1] >= u[2] else 2
        p = 1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2)
    else:
        out = _radial(u)
        ring = rows[_furthest_ring(rows, shape.vertices, dot(out, u), u[2])]
        p = ring[0] * out[0], ring[0] * out[1], ring[1]
    return _in_world(shape, p)


@inline
def _box_face(shape: Convex, u: Vec, outline: Array) -> Face:
    x, y, z = abs(u[0]), abs(u[1]), abs(u[2])
    k = 0 if x >= max(y, z) else 1 if y >= z else 2
    i, j = (k + 1) % 3, (k + 2) % 3
    if abs(u[i]) > abs(u[j]):
        i, j = j, i
    normal = scale(math.copysign(1.0, u[k]), shape.R[k])
    center = step_along(shape.p, shape.half[k], normal)
    level = scale(shape.half[i], shape.R[i])
    rising = scale(math.copysign(shape.half[j], u[j]), shape.R[j])
    for corner in range(4):
        p = step_along(center, 1.0 if corner < 2 else -1.0, rising)
        put(outline[corner], 0, step_along(p, 1.0 if corner % 3 else -1.0, level))
    return Face(4, normal, center, 0.0, 0.0)


@inline
def _triangle_face(shape: Convex, u: Vec, direction: Vec, outline: Array) -> Face:
    lowest = 0 if u[0] <= min(u[1], u[2]) else 1 if u[1] <= u[2] else 2
    for corner in range(3):
        put(outline[corner], 0, add(shape.p, shape.R[(lowest + 1 + corner) % 3]))
    normal = cross(sub(shape.R[1], shape.R[0]), sub(shape.R[2], shape.R[0]))
    if norm(normal) < 1e-12 * dot(shape.R[0], shape.R[0]):  # It is a segment.
        if norm(sub(vec(outline[0], 0), vec(outline[1], 0))) == 0.0:
            put(outline[1], 0, vec(outline[2], 0))
        return Face(2, ZERO, shape.p, 0.0, 0.0)
    normal = scale(math.copysign(1.0, dot(normal, direction)), unit(normal))
    return Face(3, normal, shape.p, 0.0, 0.0)


@inline
def _hull_face(shape: Convex, u: Vec, outline: Array) -> Face:
    """Return the flatter of the two faces at the most level edge of the furthest vertex."""
    rows = shape.rows
    top = _furthest(rows, shape.vertices, u)
    corner = int(rows[top, 3])
    start, best = int(rows[corner, PREVIOUS]), -math.inf
    while rows[corner, VERTEX] == top:
        flatness = dot(u, vec(rows[int(rows[corner, FACE])], 0))
        for side in (PREVIOUS, NEXT):
            other = int(rows[corner, side])
            edge = sub(vec(rows[int(rows[other, VERTEX])], 0), vec(rows[top], 0))
            score = flatness + _EDGE_WEIGHT * dot(u, unit(edge))
            if score > best:
                best, start = score, other if side == PREVIOUS else corner
        corner += 1
    corner, count, total = start, 0, ZERO
    while corner != start or not count:
        p = _in_world(shape, vec(rows[int(rows[corner, VERTEX])], 0))
        put(outline[count], 0, p)
        corner, count, total = int(rows[corner, NEXT]), count + 1, add(total, p)
    normal = turn(shape.R, vec(rows[int(rows[start, FACE])], 0))
    return Face(count, normal, scale(1.0 / count, total), 0.0, 0.0)


@inline
def _revolved_face(shape: Convex, u: Vec, outline: Array) -> Face:
    """Return an end, or else the line from the furthest ring to its more level neighbour."""
    rows, out, last = shape.rows, _radial(u), shape.vertices - 1
    across = dot(out, u)
    top = _furthest_ring(rows, last + 1, across, u[2])
    other, slope = top, -math.inf
    for k in (top - 1, top + 1):
        if 0 <= k <= last:
            wider, longer = rows[k, 0] - rows[top, 0], rows[k, 1] - rows[top, 1]
            rise = (across * wider + u[2] * longer) / math.sqrt(wider * wider + longer * longer)
            if rise > slope:
                other, slope = k, rise
    radius, z = rows[top, 0], rows[top, 1]
    at_end = top == (last if u[2] > 0.0 else 0) and radius > 1e-3 * shape.half[0]
    if at_end and abs(u[2]) > UPRIGHT_COSINE and across < -slope:
        x, y = radius, 0.0
        for corner in range(RIM_POINTS):  # They are fixed in the solid, so that it rests still.
            put(outline[corner], 0, _in_world(shape, (x, y, z)))
            x, y = math.sqrt(0.5) * (x - y), math.sqrt(0.5) * (x + y)
        put(outline[RIM_POINTS], 0, _in_world(shape, (radius * out[0], radius * out[1], z)))
        normal = scale(math.copysign(1.0, u[2]), shape.R[2])
        return Face(RIM_POINTS, normal, _in_world(shape, (0.0, 0.0, z)), radius, 0.0)
    for corner in range(2):
        ring = rows[other if corner else top]
        put(outline[corner], 0, _in_world(shape, (ring[0] * out[0], ring[0] * out[1], ring[1])))
    return Face(2, ZERO, shape.p, 0.0, shape.half[0])


@routine
def face_toward(shape: Convex, direction: Vec, outline: Array) -> Face:
    """Return the face that a shape shows in a unit direction, and write its outline."""
    u = unturn(shape.R, direction)
    if shape.kind == BOX:
        return _box_face(shape, u, outline)
    if shape.kind == HULL:
        return _hull_face(shape, u, outline)
    if shape.kind == TRIANGLE:
        return _triangle_face(shape, u, direction, outline)
    if shape.kind == ELLIPSOID:
        put(outline[0], 0, _in_world(shape, times(shape.half, unit(times(shape.half, u)))))
        return Face(1, ZERO, shape.p, 0.0, 0.0)
    if shape.kind == ROUND:
        middle = step_along(shape.p, shape.radius, direction)
        put(outline[0], 0, step_along(middle, shape.half[2], shape.R[2]))
        put(outline[1], 0, step_along(middle, -shape.half[2], shape.R[2]))
        return Face(2 if shape.half[2] > 0.0 else 1, ZERO, middle, 0.0, shape.radius)
    return _revolved_face(shape, u, outline)


@inline
def tread_point(wheel: Convex, up: Vec) -> Vec:
    """Return the centre of pressure of a wheel that rolls on a plane with this normal."""
    rings = wheel.rows[: wheel.vertices]
    return _in_world(
        wheel, center_of_pressure(wheel.radius, wheel.half[2], rings, unturn(wheel.R, up))
    )
