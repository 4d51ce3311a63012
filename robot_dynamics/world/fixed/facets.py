"""Meshes around fixed round shapes, through which these count as terrain in a search for height."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.multibody.entities import Entity
from robot_dynamics.multibody.reading.description import Geometry, link_poses
from robot_dynamics.world.fixed.geometry import Fixed

_TRIANGLES = 50_000  # for all shapes together, unless they would then have too few sides
_FEWEST_SIDES, _MOST_SIDES = 8, 64


def faceted(entities: Sequence[Entity]) -> tuple[Fixed, ...]:
    """Return a mesh around each round shape of these entities, which must be fixed."""
    shapes = [
        (entity.name, entity.T_WB @ T_BL @ shape.T_LG, shape)
        for entity in entities
        for link, T_BL in link_poses(entity.description).items()
        for shape in entity.description.links[link].collisions
        if shape.as_terrain and shape.kind not in ("box", "mesh") and shape.size.all()
    ]
    sides = 4 * int(math.sqrt(_TRIANGLES / max(len(shapes), 1)) / 4)
    sides = min(max(sides, _FEWEST_SIDES), _MOST_SIDES)
    return tuple(
        Fixed(name, triangles=_triangles(shape, sides) @ T_WG[:3, :3].T + T_WG[:3, 3])
        for name, T_WG, shape in shapes
    )


def _triangles(shape: Geometry, sides: int) -> Array:
    """Return triangles that enclose a shape, face outward, and touch it on each of its axes."""
    half, angles = 0.5 * shape.size, np.pi / sides * np.arange(1, 2 * sides, 2)
    x, y = np.array((np.cos(angles), np.sin(angles))) / math.cos(math.pi / sides)
    radii, z = y[: sides // 2], -x[: sides // 2]  # The rings of a unit ball, from below.
    if shape.kind == "cylinder":
        radii, z = np.ones(2), np.array((-half[2], half[2]))
    elif shape.kind == "capsule":
        z = half[0] * z + (half[2] - half[0]) * np.sign(z)
    else:
        z = half[2] * z
    radii, z = np.pad(radii, 1)[:, None], np.pad(z, 1, "edge")[:, None]
    points = np.dstack(np.broadcast_arrays(half[0] * radii * x, half[1] * radii * y, z))
    ahead = np.roll(points, -1, axis=1)
    lower, upper = (points[1:-1], ahead[1:-1], ahead[2:]), (points[:-2], ahead[1:-1], points[1:-1])
    return np.concatenate([np.stack(each, axis=2) for each in (lower, upper)]).reshape(-1, 3, 3)
