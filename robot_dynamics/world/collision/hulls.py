"""Convex hulls of boxes and meshes."""

from __future__ import annotations

import functools
import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.mesh_file import read_mesh
from robot_dynamics.world.collision.revolution import Revolved, fit_revolved, fit_sphere

MAX_VERTICES = 64
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_FACES = np.vstack((np.eye(3), -np.eye(3)))


class Hull(NamedTuple):
    """A convex polyhedron."""

    vertices: Array  # (n, 3)
    planes: Array  # (m, 4): an outward normal and an offset, whose sum with a point is its height
    # The round shapes that a mesh's facets may stand for. A sphere is its centre and radius.
    sphere: tuple[Array, float] | None = None
    revolved: Revolved | None = None


def box_hull(size: Array) -> Hull:
    return Hull(_CORNERS * size, np.column_stack((_FACES, -0.5 * np.tile(size, 2))))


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
        while len(hull.points) < MAX_VERTICES:
            heights = (points @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1)
            if heights.max() < 1e-6:
                break
            hull = ConvexHull(np.vstack((hull.points, points[heights.argmax()])))
    except Exception as error:  # Each reader and Qhull have errors of their own.
        return f"it cannot be read as a solid ({str(error).strip().splitlines()[0][:80]})"
    return Hull(hull.points[hull.vertices], np.unique(hull.equations.round(12), axis=0), *rounded)


def _spanning(points: Array) -> list[int]:
    """Return four points that span a volume: each is the furthest from the span of those before."""
    chosen = [int(points[:, 0].argmax())]
    rest = points - points[chosen[0]]
    for _ in range(3):
        chosen.append(int(np.linalg.norm(rest, axis=1).argmax()))
        direction = rest[chosen[-1]] / np.linalg.norm(rest[chosen[-1]])
        rest = rest - np.outer(rest @ direction, direction)
    return chosen
