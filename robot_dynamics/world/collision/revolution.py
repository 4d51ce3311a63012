"""Solids of revolution: a cylinder, and the round shape that a mesh's facets stand for.

A polygon loses speed at each corner, so a mesh that is round collides as the exact round shape.
"""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.geometry.poses import along
from robot_dynamics.core.signals import Array

_MOST_RINGS = 32
_DETAIL = 1e-4  # of the radius: smaller features of a profile are rounding errors
# Of the radius, how far inside the round shape a facet may lie. An octagon's lie 7.6% inside.
COARSEST = 0.08


class Revolved(NamedTuple):
    """The convex hull of some circles around the z axis of a frame."""

    rings: Array  # (n, 2): the radius and z of each, in rising z, which is 0 halfway
    T_GS: Array  # that frame in the shape's
    coarseness: float = 0.0  # how far inside it the mesh's facets lie, as a share of the radius

    @property
    def radius(self) -> float:
        return float(self.rings[:, 0].max())

    def tables(self) -> tuple[Array, Array]:
        """Return the rows that kernels read, for the rings and for the surfaces between them.

        A ring's row ends with the range of slopes s in which it has the greatest radius + s z. A
        surface's row is a plane as a `Hull` has it, in which x stands for the radius.
        """
        rings, slopes = self.rings.tolist(), [-math.inf]
        planes = [(0.0, 0.0, side, -rings[-1][1]) for side in (-1.0, 1.0)]
        for (r_below, z_below), (r, z) in itertools.pairwise(rings):
            wider, longer = r - r_below, z - z_below
            outward, upward = (side / math.hypot(wider, longer) for side in (longer, -wider))
            slopes.append(-wider / longer)
            planes.append((outward, 0.0, upward, -(outward * r + upward * z)))
        ranges = itertools.pairwise((*slopes, math.inf))
        rows = [(*ring, *ends) for ring, ends in zip(rings, ranges, strict=True)]
        return np.array(rows), np.array(planes)


def cylinder(radius: float, length: float) -> Revolved:
    half = max(0.5 * length, 1e-9)
    return Revolved(np.array(((radius, -half), (radius, half))), np.eye(4))


def fit_sphere(hull: Any) -> tuple[Array, float] | None:
    """Return the centre and radius of the sphere that a SciPy `ConvexHull` is a mesh of, if any."""
    points = hull.points[hull.vertices]
    terms = np.column_stack((2.0 * points, np.ones(len(points))))
    center = np.linalg.lstsq(terms, (points**2).sum(axis=1), rcond=None)[0][:3]
    radii = np.linalg.norm(points - center, axis=1)
    nearest = -(hull.equations @ (*center, 1.0)).max()
    if radii.min() < 0.99 * radii.max() or nearest < (1.0 - COARSEST) * radii.max():
        return None
    return center, float(radii.max())


def fit_revolved(hull: Any) -> Revolved | None:
    """Return the solid of revolution that a SciPy `ConvexHull` is a mesh of, if any."""
    points, corners = hull.points[hull.vertices], hull.points[hull.simplices]
    areas = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1)
    normals = hull.equations[:, :3]
    # An axis of symmetry is a principal axis of both. Either may have three equal moments.
    moments = (areas * normals.T) @ normals, np.cov(points.T)
    best = None
    for axis in np.vstack((np.eye(3), *(np.linalg.eigh(moment)[1].T for moment in moments))):
        fit = _around(axis, points, hull.equations)
        if fit and fit.coarseness < (best.coarseness - _DETAIL if best else COARSEST):
            best = fit
    return best


def _around(axis: Array, points: Array, planes: Array) -> Revolved | None:
    """Return what the points sweep around the middle of their outline, unless that is not round."""
    from scipy.spatial import ConvexHull

    T_GS = along(axis)
    local = points @ T_GS[:3, :3]
    outline = ConvexHull(local[:, :2])
    a = outline.points[outline.vertices]
    b = np.roll(a, -1, axis=0)
    areas = a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0]
    middle = np.append(areas @ (a + b) / (3.0 * areas.sum()), 0.0)
    middle[2] = 0.5 * (local[:, 2].min() + local[:, 2].max())
    T_GS[:3, 3], local = T_GS[:3, :3] @ middle, local - middle
    radii = np.hypot(local[:, 0], local[:, 1])
    if -(outline.equations @ (*middle[:2], 1.0)).max() < (1.0 - COARSEST) * radii.max():
        return None
    rings = _profile(np.column_stack((radii, local[:, 2])))
    x, y, z, offsets = (planes @ T_GS).T
    outside = (np.column_stack((np.hypot(x, y), z)) @ rings.T).max(axis=1) + offsets
    return Revolved(rings, T_GS, float(outside.max() / radii.max()))


def _profile(points: Array) -> Array:
    """Return the most prominent corners of the convex outline of some (radius, z), in rising z."""
    half, detail = points[:, 1].max(), _DETAIL * points[:, 0].max()
    ends = [points[side * points[:, 1] > half - detail, 0].max() for side in (-1.0, 1.0)]
    rings = np.column_stack((ends, (-half, half)))
    points = points[np.abs(points[:, 1]) <= half - detail]
    while len(points) and len(rings) < _MOST_RINGS:
        planes = Revolved(rings, np.eye(4)).tables()[1]
        heights = (points @ planes[:, ::2].T + planes[:, 3]).max(axis=1)
        if heights.max() < detail:
            break
        rings = np.vstack((rings, points[heights.argmax()]))
        rings, points = rings[rings[:, 1].argsort()], points[heights >= detail]
    return rings
