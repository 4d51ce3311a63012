"""Convex hulls of boxes and meshes."""

from __future__ import annotations

import functools
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.geometry.poses import along
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.mesh_file import read_mesh
from robot_dynamics.world.collision.revolution import Revolved, fit_revolved, fit_sphere

MAX_VERTICES = 256  # Meshes that are made for collision have hulls of 100 to 200.
PROMINENT = 64  # A hull's first vertices, which are its most prominent, in that order.
_DETAIL = 1e-7  # [m] outside a hull, within which a point adds nothing to it
# A corner of a face has the rows of its vertex, of its face's plane, and of the corners before and
# after it around the face. Rows are counted from the hull's first.
VERTEX, FACE, PREVIOUS, NEXT = range(4)
_COPLANAR = np.cos(1e-3)  # Triangles within this angle are one face. Files round their vertices.
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_FACES = np.vstack((np.eye(3), -np.eye(3)))


class Hull(NamedTuple):
    """A convex polyhedron."""

    vertices: Array  # (n, 3)
    planes: Array  # (m, 4): an outward normal and an offset, whose sum with a point is its height
    corners: Array  # (k, 4), by vertex, and then a row of -1. A box needs none.
    # The round shapes that a mesh's facets may stand for. A sphere is its centre and radius.
    sphere: tuple[Array, float] | None = None
    revolved: Revolved | None = None

    def rows(self, origin: Array) -> Array:
        """Return the vertices, each with its first corner's row, the planes and the corners."""
        count, planes = len(self.vertices), self.planes.copy()
        planes[:, 3] += planes[:, :3] @ origin
        first = count + len(planes) + np.searchsorted(self.corners[:-1, VERTEX], np.arange(count))
        return np.vstack((np.column_stack((self.vertices - origin, first)), planes, self.corners))


def box_hull(size: Array) -> Hull:
    planes = np.column_stack((_FACES, -0.5 * np.tile(size, 2)))
    return Hull(_CORNERS * size, planes, np.empty((0, 4)))


def mesh_hull(file: Path, scale: Array) -> Hull | str:
    """Return a mesh's hull, cut down to its MAX_VERTICES most prominent points; or why not."""
    return _mesh_hull(file, tuple(scale), file.stat().st_mtime_ns)


@functools.lru_cache(maxsize=1000)
def _mesh_hull(file: Path, scale: tuple[float, ...], changed: int) -> Hull | str:
    from scipy.spatial import ConvexHull

    try:
        points = np.vstack([piece.vertices for piece in read_mesh(file, colors=False)]) * scale
        if np.linalg.matrix_rank(points - points[0], 1e-7) < 3:  # A sheet gets a thickness.
            points = (points[:, None] + 1e-4 * _CORNERS).reshape(-1, 3)
        whole = ConvexHull(points)
        points, rounded = points[whole.vertices], (fit_sphere(whole), fit_revolved(whole))
        hull = ConvexHull(points[_spanning(points)])
        while (count := len(hull.points)) < MAX_VERTICES:
            heights = points @ hull.equations[:, :3].T + hull.equations[:, 3]
            # The point that is furthest beyond each face, from the highest on.
            order = np.argsort(-heights.max(axis=0), kind="stable")
            beyond = heights.argmax(axis=0)[order[heights.max(axis=0)[order] > _DETAIL]]
            if not len(beyond):
                break
            most = 1 if count < PROMINENT else min(count // 8, MAX_VERTICES - count)
            hull = ConvexHull(np.vstack((hull.points, points[list(dict.fromkeys(beyond))[:most]])))
            points = points[heights.max(axis=1) > _DETAIL]
    except Exception as error:  # Each reader and Qhull have errors of their own.
        return f"it cannot be read as a solid ({str(error).strip().splitlines()[0][:80]})"
    return polyhedron(hull)._replace(sphere=rounded[0], revolved=rounded[1])


def polyhedron(hull: Any) -> Hull:
    """Return a SciPy `ConvexHull` with its triangles joined into faces."""
    from scipy.spatial import ConvexHull

    vertices, triangles = hull.points[hull.vertices], np.searchsorted(hull.vertices, hull.simplices)
    planes, plane_of = np.unique(hull.equations.round(12), axis=0, return_inverse=True)
    sides = vertices[triangles[:, 1:]] - vertices[triangles[:, :1]]
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    normals, left = hull.equations[:, :3], np.ones(len(triangles), dtype=bool)
    coplanar, corners = normals @ normals.T > _COPLANAR, list[tuple[int, int, int, int]]()
    for largest in np.argsort(-areas):
        if not left[largest]:
            continue
        own = triangles[left & coplanar[largest]]
        left &= ~coplanar[largest]
        outline, inner = own[0].tolist(), []
        if len(own) > 1:
            members = np.unique(own)
            flat = vertices[members] @ along(normals[largest])[:3, :2]
            outline = members[ConvexHull(flat, qhull_options="QJ").vertices].tolist()
            inner = sorted(set(members.tolist()) - set(outline))
        face, first, count = len(vertices) + plane_of.flat[largest], len(corners), len(outline)
        corners += [
            (vertex, face, first + (k - 1) % count, first + (k + 1) % count)
            for k, vertex in enumerate(outline)
        ]
        corners += [(vertex, face, first, first) for vertex in inner]  # They lead to the outline.
    table = np.array(corners)
    order = np.argsort(table[:, VERTEX], kind="stable")
    table[:, PREVIOUS:] = len(vertices) + len(planes) + np.argsort(order)[table[:, PREVIOUS:]]
    return Hull(vertices, planes, np.vstack((table[order], np.full(4, -1.0))))


def _spanning(points: Array) -> list[int]:
    """Return four points that span a volume: each is the furthest from the span of those before."""
    chosen = [int(points[:, 0].argmax())]
    rest = points - points[chosen[0]]
    for _ in range(3):
        chosen.append(int(np.linalg.norm(rest, axis=1).argmax()))
        direction = rest[chosen[-1]] / np.linalg.norm(rest[chosen[-1]])
        rest = rest - np.outer(rest @ direction, direction)
    return chosen
