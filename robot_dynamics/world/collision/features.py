"""The geometry of one solid in its own frame: its lowest points."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec, clamp, norm, scale, times, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.multibody.algorithms.spatial import step_along
from robot_dynamics.world.collision.solids import (
    ELLIPSOID,
    FIRST,
    HALF_LENGTH,
    HULL,
    KIND,
    RADIUS,
    ROUND,
    VERTICES,
    WHEEL,
)

_TINY = 1e-12
UPRIGHT_COSINE = 0.99  # Of the tilt up to which a solid of revolution may rest on its end
_CAMBER = 0.02  # [rad] at which a wheel's load has moved from the middle of its tread to the edge


@inline
def feature_count(solid: Array, up: Vec) -> int:
    """Return how many points of a solid may touch a plane that faces `up`.

    A solid of revolution has the lowest point of each ring, and while it stands on its end, four
    more that do not move. A wheel has one, which is the centre of pressure of a tyre. With one on
    each rim, the least camber would decide which rim carries the load, and so the track's width.
    """
    if solid[KIND] == ELLIPSOID:
        return 1
    standing = abs(up[2]) > UPRIGHT_COSINE
    if solid[WHEEL] and not standing:
        return 1
    if solid[KIND] == ROUND:
        return 2 if solid[HALF_LENGTH] > 0.0 else 1
    return int(solid[VERTICES]) + (4 if standing and solid[KIND] != HULL else 0)


@inline
def center_of_pressure(radius: float, half: float, rings: Array, up: Vec) -> Vec:
    """Return a wheel's lowest point, averaged over nearby cambers. A capsule has no rings."""
    if not len(rings):
        return step_along((0.0, 0.0, half * clamp(-up[2] / _CAMBER, -1.0, 1.0)), -radius, up)
    across = math.sqrt(up[0] * up[0] + up[1] * up[1]) + _TINY
    slope, radius, z = -up[2] / across, 0.0, 0.0
    for k in range(len(rings)):
        overlap = min(rings[k, 3] - slope, _CAMBER) - max(rings[k, 2] - slope, -_CAMBER)
        share = max(overlap, 0.0) / (2.0 * _CAMBER)
        radius, z = radius + share * rings[k, 0], z + share * rings[k, 1]
    return -radius * up[0] / across, -radius * up[1] / across, z


@inline
def feature(solid: Array, points: Array, up: Vec, k: int) -> Vec:
    """Return point number k of those."""
    first, count = int(solid[FIRST]), int(solid[VERTICES])
    if solid[KIND] == HULL:
        return vec(points[first + k], 0)
    if solid[KIND] == ELLIPSOID:
        stretched = times(vec(points[first], 0), up)
        return times(vec(points[first], 0), scale(-1.0 / norm(stretched), stretched))
    if solid[WHEEL] > 0.0 and abs(up[2]) <= UPRIGHT_COSINE:
        rings = points[first : first + count]
        return center_of_pressure(solid[RADIUS], solid[HALF_LENGTH], rings, up)
    sign = 1.0 - 2.0 * (k % 2)
    if solid[KIND] == ROUND:
        return step_along((0.0, 0.0, sign * solid[HALF_LENGTH]), -solid[RADIUS], up)
    if k >= count:
        bottom = points[first if up[2] > 0.0 else first + count - 1]
        side = sign * bottom[0]
        return (side, 0.0, bottom[1]) if k < count + 2 else (0.0, side, bottom[1])
    across = math.sqrt(up[0] * up[0] + up[1] * up[1]) + _TINY
    radius, z = points[first + k, 0], points[first + k, 1]
    return -radius * up[0] / across, -radius * up[1] / across, z
