"""The depth to which the cores of two convex shapes overlap, by the expanding polytope algorithm.

A polytope of differences a - b grows at its face that is nearest to the origin, until that face is
on the boundary of all differences (van den Bergen, section 4.3.8).
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, cross, dot, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.world.collision.convex import Convex, unit
from robot_dynamics.world.collision.gjk import (
    DIFFERENCE,
    TOLERANCE,
    VERTEX_SIZE,
    WEIGHT,
    add_vertex,
    on_triangle,
)

MOST_VERTICES = 400
_MOST_FACES = 3 * MOST_VERTICES  # Twice as many, and those that a new vertex replaces.
# A face has a plane: its outward normal, and its distance from the origin. That is infinite for a
# face that has been removed.
_DISTANCE = 3
# It also has three vertices, anticlockwise from outside, and the face beyond the edge from each.
# Two more columns are lists: one of free rows, and one of the faces that a new vertex sees. The
# last has, for each vertex on the horizon, the new face whose first edge starts there.
_BEYOND, _FREE, _SEEN, _STARTING, _LINKS_SIZE = 3, 6, 7, 8, 9
_FLAT = 1e-3 * TOLERANCE  # [m] above a face, within which a point lies in its plane
_TETRAHEDRON = (0, 2, 1, 3, 2, 1), (0, 1, 3, 0, 2, 3), (1, 2, 3, 0, 3, 1), (2, 0, 3, 0, 1, 2)


@inline
def across(a: Vec) -> Vec:
    """Return a unit vector at right angles to another, which need not have unit length."""
    return unit(cross(a, (1.0, 0.0, 0.0) if abs(a[0]) < abs(a[1]) else (0.0, 1.0, 0.0)))


@inline
def _corners(vertices: Array, face: Array) -> tuple[Vec, Vec, Vec]:
    p, q, r = vertices[face[0]], vertices[face[1]], vertices[face[2]]
    return vec(p, DIFFERENCE), vec(q, DIFFERENCE), vec(r, DIFFERENCE)


@inline
def _set_plane(vertices: Array, face: Array, plane: Array) -> None:
    p, q, r = _corners(vertices, face)
    normal = unit(cross(sub(q, p), sub(r, p)))
    put(plane, 0, normal)
    plane[_DISTANCE] = dot(normal, p) if dot(normal, normal) > 0.5 else 1e300


@inline
def _off_simplex(vertices: Array, size: int) -> Vec:
    """Return a direction at right angles to a point, a segment or a triangle."""
    if size == 1:
        return 0.0, 0.0, 1.0
    p = vec(vertices[0], DIFFERENCE)
    edge = sub(vec(vertices[1], DIFFERENCE), p)
    normal = unit(cross(edge, sub(vec(vertices[size - 1], DIFFERENCE), p)))
    return normal if size == 3 and dot(normal, normal) > 0.5 else across(edge)


@inline
def _start(vertices: Array, faces: Array, planes: Array) -> None:
    """Make the faces of the first four vertices."""
    p = vec(vertices[0], DIFFERENCE)
    normal = cross(sub(vec(vertices[1], DIFFERENCE), p), sub(vec(vertices[2], DIFFERENCE), p))
    if dot(normal, sub(vec(vertices[3], DIFFERENCE), p)) < 0.0:
        for k in range(VERTEX_SIZE):
            vertices[0, k], vertices[1, k] = vertices[1, k], vertices[0, k]
    for i in range(4):
        for k in range(_FREE):
            faces[i, k] = _TETRAHEDRON[i][k]
        _set_plane(vertices, faces[i], planes[i])


@inline
def _expand(
    vertices: Array, faces: Array, planes: Array, new: int, nearest: int, rows: tuple[int, int]
) -> tuple[int, int]:
    """Replace the faces that a new vertex sees by a cone from their horizon to it.

    `rows` is how many rows have been used, and how many of them are free. Return the new numbers,
    or no rows if rounding has made the horizon more than one loop.
    """
    (used, free), apex, seen, done = rows, vec(vertices[new], DIFFERENCE), 1, 0
    faces[0, _SEEN], planes[nearest, _DISTANCE] = nearest, math.inf
    while done < seen:
        for k in range(3):
            other = faces[faces[done, _SEEN], _BEYOND + k]
            if dot(vec(planes[other], 0), apex) - planes[other, _DISTANCE] > _FLAT:
                faces[seen, _SEEN], planes[other, _DISTANCE], seen = other, math.inf, seen + 1
        done += 1
    made, row = 0, 0
    if used - free + 3 * seen > len(faces):
        return 0, 0
    for i in range(seen):
        old = faces[faces[i, _SEEN]]
        for k in range(3):
            other = old[_BEYOND + k]
            if planes[other, _DISTANCE] < math.inf:
                row = faces[free - 1, _FREE] if free else used
                used, free, made = used + (free == 0), max(free - 1, 0), made + 1
                face, start, end = faces[row], old[k], old[(k + 1) % 3]
                face[0], face[1], face[2], face[_BEYOND] = start, end, new, other
                faces[start, _STARTING] = row
                for j in range(3):
                    if faces[other, j] == end:
                        faces[other, _BEYOND + j] = row
    first = row
    for i in range(made):
        following = faces[faces[row, 1], _STARTING]
        if (following == first) != (i == made - 1):
            return 0, 0
        faces[row, _BEYOND + 1], faces[following, _BEYOND + 2] = following, row
        _set_plane(vertices, faces[row], planes[row])
        row = following
    for i in range(seen):
        faces[free + i, _FREE] = faces[i, _SEEN]
    return used if made else 0, free + seen


@inline
def _keep_nearest(vertices: Array, faces: Array, planes: Array, nearest: int) -> None:
    """Make a simplex of the face that holds the origin's projection. Several may share a plane."""
    best, weights, least = 0, (1.0, 0.0, 0.0), math.inf
    distance = planes[nearest, _DISTANCE]
    foot = scale(distance, vec(planes[nearest], 0))
    for i in range(len(planes)):
        if planes[i, _DISTANCE] < distance + TOLERANCE:
            p, q, r = _corners(vertices, faces[i])
            miss, own = on_triangle(sub(p, foot), sub(q, foot), sub(r, foot))
            if dot(miss, miss) < least:
                best, weights, least = i, own, dot(miss, miss)
    i, j, k = faces[best, 0], faces[best, 1], faces[best, 2]
    for c in range(WEIGHT):
        moved = vertices[i, c], vertices[j, c], vertices[k, c]
        vertices[0, c], vertices[1, c], vertices[2, c] = moved
    vertices[0, WEIGHT], vertices[1, WEIGHT], vertices[2, WEIGHT] = weights


@routine
def epa(a: Convex, b: Convex, vertices: Array, size: int) -> tuple[float, Vec, int]:
    """Return the widest gap found, which is negative, its normal, and the size of a simplex.

    `vertices` starts with the simplex that `gjk` has left, and has MOST_VERTICES rows. It ends
    with the simplex for `witnesses`. Its size is 0 if the gap is not proven to be the widest. That
    happens where a whole circle of normals is equally good, as for cylinders on one axis.
    """
    gap, best, given = -math.inf, (0.0, 0.0, 1.0), size
    planes, faces = scratch(0.0, _MOST_FACES, 4), scratch(size, _MOST_FACES, _LINKS_SIZE)
    used, free, nearest, distance, kept = 0, 0, 0, math.inf, 0
    while size < MOST_VERTICES:
        if size < 4:
            normal = _off_simplex(vertices, size)
            distance = -dot(normal, vec(vertices[0], DIFFERENCE))
        else:
            if not used:
                _start(vertices, faces, planes)
                used = 4
            distance = math.inf
            for i in range(used):
                if planes[i, _DISTANCE] < distance:
                    nearest, distance = i, planes[i, _DISTANCE]
            normal = scale(-1.0, vec(planes[nearest], 0))
        along = add_vertex(a, b, normal, vertices[size])
        proven = -along - distance < TOLERANCE
        if proven or along > gap:
            gap, best = along, normal
        if proven:
            kept = 3 if used else given  # A simplex that cannot grow is on the boundary.
            if used:
                _keep_nearest(vertices, faces, planes[:used], nearest)
            break
        if used:
            used, free = _expand(vertices, faces, planes, size, nearest, (used, free))
            if not used:
                break
        size += 1
    release(planes)
    release(faces)
    return gap, best, kept
