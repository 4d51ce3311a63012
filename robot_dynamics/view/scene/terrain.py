"""The ground and a map's walls as shapes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from robot_dynamics.core.geometry.poses import flat_pose
from robot_dynamics.core.geometry.shapes import Color, Shape
from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array
from robot_dynamics.plant.physics import Physics
from robot_dynamics.world.fixed.geometry import BOX_FACES, box_corners
from robot_dynamics.world.fixed.layout import CENTER, HALF, SURFACE
from robot_dynamics.world.terrain import Ground

MOST_TRIANGLES = 600_000  # of a height field, and of walls, on the page and in a film
_GROUND: Color = (0.72, 0.66, 0.55, 1.0)
_RAISED: Color = (0.66, 0.59, 0.48, 1.0)
_WALL: Color = (0.6, 0.64, 0.7, 1.0)
_BANDS = np.linspace(0.86, 1.12, 9).tolist()  # of brightness
_SINGLE_BOXES = 100  # More are drawn as one shape.
_SLOPE_SIDE = 20.0  # in the robot's sizes


def floor_of(physics: Physics) -> float:
    """Return the height [m] for a view's grid: the plane's, or below all of a height field."""
    if not (ground := physics.terrain):
        return 0.0
    grid = physics.geometry.grid if ground.grid else None
    return float(min(ground.pose[2, 3], grid.heights.min() if grid else np.inf))


def terrain_shapes(physics: Physics, most: int = MOST_TRIANGLES) -> list[Shape]:
    """Return the ground and the walls, each thinned to about `most` triangles.

    Level ground needs no shape, because each view's grid shows it.
    """
    shapes, ground, walls = [], physics.terrain, physics.settings.map
    robot = physics.models[0]
    start = robot.body.pose(physics.start)[:2] if robot.body else np.zeros(2)
    if ground and (parts := ground.parts()):
        boxes = np.concatenate([part.boxes for part in parts])
        shapes += _boxes(boxes, _RAISED if ground.grid else _GROUND, start, most)
    if ground and ground.grid and (grid := physics.geometry.grid):
        points = grid.points(most // 2)
        shapes += [*_banded(points), _apron(points, ground)]
    elif ground and ground.slope:
        pose, side = flat_pose(ground.pose).tolist(), _SLOPE_SIDE * robot.size
        shapes.append(Shape("slope", "box", (side, side, 1e-3), _GROUND, pose[:3], pose[3:]))
    if walls:
        shapes += _boxes(walls.walls_on(physics.settings.ground).boxes, _WALL, start, most)
    return shapes


def _triangles(color: Color, vertices: Array, quads: Indices) -> Shape:
    faces = quads.reshape(-1, 4)[:, (0, 1, 2, 0, 2, 3)].reshape(-1, 3)
    mesh = vertices.reshape(-1, 3), faces
    return Shape("ground", "triangles", (1.0, 1.0, 1.0), color, mesh=mesh)


def _boxes(boxes: Array, color: Color, start: Array, most: int) -> list[Shape]:
    """Of too many boxes, those nearest to the robot's start are drawn."""
    if len(boxes) > _SINGLE_BOXES:
        distances = np.linalg.norm(boxes[:, CENTER : CENTER + 2] - start, axis=1)
        corners = box_corners(boxes[np.argsort(distances)[: most // 12]])
        return [_triangles(color, corners, np.add.outer(8 * np.arange(len(corners)), BOX_FACES))]
    shapes, T_WB = list[Shape](), np.eye(4)
    for box in boxes:
        T_WB[:3] = box[:HALF].reshape(4, 3).T
        pose, size = flat_pose(T_WB).tolist(), (2.0 * box[HALF:SURFACE]).tolist()
        tint = _shaded(color, 0.93 if len(shapes) % 2 else 1.0)  # So that treads stand apart.
        shapes.append(Shape("ground", "box", size, tint, pose[:3], pose[3:]))
    return shapes


def _shaded(color: Color, brightness: float) -> Color:
    return brightness * color[0], brightness * color[1], brightness * color[2], color[3]


def _cells(points: Array) -> Indices:
    """Return the corners' indexes (cells, 4) for a grid of points, shape (rows, columns, 3)."""
    n = np.arange(points[..., 0].size).reshape(points.shape[:2])
    return np.dstack((n[:-1, :-1], n[:-1, 1:], n[1:, 1:], n[1:, :-1])).reshape(-1, 4)


def _banded(points: Array) -> Iterator[Shape]:
    """Yield a height field in bands that get lighter upward. Light alone hardly shows bumps."""
    vertices, cells = points.reshape(-1, 3), _cells(points)
    z = vertices[cells, 2].mean(axis=1)
    bands = np.rint((z - z.min()) / (np.ptp(z) + 1e-9) * (len(_BANDS) - 1))
    for band in np.unique(bands):
        used, quads = np.unique(cells[bands == band].ravel(), return_inverse=True)
        yield _triangles(_shaded(_GROUND, _BANDS[int(band)]), vertices[used], quads)


def _apron(points: Array, ground: Ground) -> Shape:
    """Return the plane around a height field, and the upright sides that join the two."""
    border = np.concatenate((points[0], points[1:, -1], points[-1, -2::-1], points[-2::-1, 0]))
    middle = 0.5 * (points[0, 0] + points[-1, -1])
    rings = np.stack((middle + 2.0 * (border - middle), border, border))
    rings[:2, :, 2] = ground.pose[2, 3] + rings[:2, :, :2] @ ground.plane[1:]
    return _triangles(_GROUND, rings, _cells(rings))
