"""The terrain and the objects as they look from above, for a log's scenery."""

from __future__ import annotations

import contextlib
from pathlib import Path

import numpy as np

from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.mesh_file import read_mesh
from robot_dynamics.plant.physics import Physics
from robot_dynamics.world.fixed.geometry import BOX_FACES, box_corners

_MOST_POINTS, _MOST_FACES = 100_000, 20_000
_ANGLES = np.linspace(0.0, 2.0 * np.pi, 24, endpoint=False)
_COMPASS = np.column_stack((np.cos(_ANGLES), np.sin(_ANGLES), np.zeros(len(_ANGLES))))


def top_view(physics: Physics, start: Array) -> dict[str, Array]:
    """Return those of these that there are, around a robot that starts at this position [m].

    - `heights`: points of the height field, shape (rows, columns, 3);
    - `faces`: the faces of fixed boxes and meshes that are not upright, shape (n, 4, 3);
    - `objects`: the outline of each shape of the other objects at the start, shape (n, 24, 2).
    """
    found, geometry, objects = dict[str, Array](), physics.geometry, physics.objects
    if geometry.grid:
        found["heights"] = geometry.grid.points(_MOST_POINTS)
    if fixed := geometry.owners[1:]:
        quads = box_corners(geometry.boxes)[:, BOX_FACES].reshape(-1, 4, 3)
        faces = np.concatenate([quads, *(own.triangles[:, (0, 1, 2, 2)] for own in fixed)])
        areas = np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])[:, 2]
        areas[len(quads) :] = np.abs(areas[len(quads) :])  # A mesh has two sides.
        faces = faces[areas > 1e-10]
        distances = np.linalg.norm(faces[:, 0, :2] - start[:2], axis=1)
        found["faces"] = faces[np.argsort(distances)[:_MOST_FACES]]
    static, outlines = {own.name for own in fixed} - {own.name for own in objects.others}, []
    for shape in objects.shapes(objects.start, static):
        with contextlib.suppress(Exception):  # A view warns of a mesh that cannot be read.
            outlines.append(_outline(shape))
    return found | ({"objects": np.array(outlines)} if outlines else {})


def _outline(shape: Shape) -> Array:
    """Return a solid's outermost point in each direction of the compass."""
    A = pose_of(shape.position, shape.orientation)[:3, :3] * shape.size
    ways = _COMPASS @ A
    if shape.file:
        vertices = np.concatenate([own.vertices for own in read_mesh(Path(shape.file), False)])
        points = vertices[(ways @ vertices.T).argmax(axis=1)]
    else:
        points, round_axes = 0.5 * np.sign(ways), {"sphere": 3, "cylinder": 2}.get(shape.kind, 0)
        across = ways[:, :round_axes]
        points[:, :round_axes] = 0.5 * across / (np.linalg.norm(across, axis=1)[:, None] + 1e-30)
    return np.asarray(points @ A.T + shape.position)[:, :2]
