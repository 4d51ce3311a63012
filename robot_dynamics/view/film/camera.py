"""A picture of some shapes, made without a display or a graphics card."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array
from robot_dynamics.view.film.raster import fill
from robot_dynamics.view.scene.meshes import color_of, pieces
from robot_dynamics.view.scene.scenery import grid_cell

_SUPERSAMPLING = 2  # It draws this many times as finely as it shows, which smooths the edges.
_ZOOM = 1.9  # The focal length, in heights of the picture.
_SUN = np.array((0.25, -0.35, 0.9))
_SKY, _GRID, _SHADOW = (0.965, 0.97, 0.98), (0.84, 0.86, 0.89, 1.0), (0.87, 0.885, 0.91, 1.0)
Painted = tuple[Array, Array]  # Triangles in the world, shape (n, 3, 3), and their colours.


class Camera:
    """Looks from one direction [rad] at a ball that fills the picture's height."""

    def __init__(self, size: tuple[int, int], azimuth: float, elevation: float) -> None:
        self.size = size
        c, s = math.cos(elevation), math.sin(elevation)
        ahead = -np.array((c * math.cos(azimuth), c * math.sin(azimuth), s))
        right = np.array((-math.sin(azimuth), math.cos(azimuth), 0.0))
        self._R_CW = np.array((right, np.cross(ahead, right), ahead))
        self._focal = _ZOOM * _SUPERSAMPLING * size[1]

    def picture(
        self, shapes: Sequence[Shape], center: Array, radius: float, floor: float | None
    ) -> Image.Image:
        """Return the picture, with a grid and shadows at the height `floor` [m] if there is one."""
        self._distance = 2.0 * _ZOOM * radius
        self._eye = center - self._distance * self._R_CW[2]
        width, height = (_SUPERSAMPLING * side for side in self.size)
        self._image = np.tile(_SKY, (height, width, 1))
        self._inverse_depth = np.zeros((height, width))
        painted = [(s, self._line(s) if len(s.points) else self._solid(s)) for s in shapes]
        if floor is not None:
            for shape, (corners, _) in painted:
                if shape.group in ("vehicle", "legs", "feet", "obstacles", "objects"):
                    flat = corners - np.maximum(corners[..., 2:] - floor, 0.0) * _SUN / _SUN[2]
                    self._draw(flat, np.tile(_SHADOW, (len(flat), 1)))
            self._inverse_depth[:] = 0.0
            self._draw(*self._line(_grid(center, radius, floor)))
            self._inverse_depth[:] = 0.0  # The floor hides nothing.
        for _, triangles in sorted(painted, key=lambda pair: pair[0].color[3] < 1.0):
            self._draw(*triangles)
        return Image.fromarray((255 * self._image).astype(np.uint8)).reduce(_SUPERSAMPLING)

    def _draw(self, corners: Array, colors: Array) -> None:
        seen = (corners - self._eye) @ self._R_CW.T
        seen, colors = _clipped(seen, colors, 0.02 * self._distance)
        seen[..., 2] = 1.0 / seen[..., 2]
        middle = 0.5 * _SUPERSAMPLING * np.array(self.size)
        seen[..., :2] = middle + self._focal * seen[..., :2] * seen[..., 2:]
        fill(seen, np.ascontiguousarray(colors), self._image, self._inverse_depth)

    def _solid(self, shape: Shape) -> Painted:
        R_WS, found = pose_of(shape.position, shape.orientation)[:3, :3], []
        for piece in pieces(shape):
            vertices = (piece.vertices * shape.size) @ R_WS.T + shape.position
            corners = vertices[self._in_view(vertices, piece.faces) if shape.mesh else piece.faces]
            normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
            normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
            facing = np.einsum("ij,ij->i", normals, self._eye - corners[:, 0]) > 0
            normals[~facing] *= -1.0
            light = 0.62 + 0.35 * (normals @ _SUN) - 0.22 * (normals @ self._R_CW[2])
            colors = np.full((len(corners), 4), color_of(piece, shape), dtype=np.float64)
            colors[:, :3] = np.clip(colors[:, :3] * light[:, None], 0.0, 1.0)
            kept = facing | (shape.color[3] == 1.0)  # One that shows through has only its front.
            found.append((corners[kept], colors[kept]))
        return np.concatenate([c for c, _ in found]), np.concatenate([c for _, c in found])

    def _in_view(self, vertices: Array, faces: Indices) -> Indices:
        """Return the faces that are not wholly beyond one side of the picture."""
        x, y, z = self._R_CW @ (vertices - self._eye).T
        wide, high = np.outer(self.size, 0.5 * _SUPERSAMPLING / self._focal * z)
        beyond = np.packbits((x > wide, x < -wide, y > high, y < -high), axis=0)[0]
        a, b, c = faces.T
        return np.asarray(faces[(beyond[a] & beyond[b] & beyond[c]) == 0])

    def _line(self, shape: Shape) -> Painted:
        """Each segment is a ribbon that faces the eye, and is at least a pixel wide."""
        points = np.array(shape.points, dtype=np.float64)
        a, b = (
            (points[::2], points[1::2]) if shape.kind == "segments" else (points[:-1], points[1:])
        )
        if shape.kind == "points":  # Each is a square.
            a, b = (points + side * shape.size[0] * self._R_CW[0] for side in (-0.5, 0.5))
        side = np.cross(b - a, a - self._eye)
        side /= np.linalg.norm(side, axis=1, keepdims=True) + 1e-30
        pixel = _SUPERSAMPLING * np.linalg.norm(a - self._eye, axis=1, keepdims=True) / self._focal
        half, parts = 0.5 * side * np.maximum(shape.size[0], pixel), []
        if shape.kind == "arrow":
            neck = b + min(0.5, 1.5 * shape.size[1] / (np.linalg.norm(b - a) + 1e-30)) * (a - b)
            wing = 0.5 * shape.size[1] * side
            parts, b = [(neck - wing, neck + wing, b)], neck
        parts += [(a - half, a + half, b + half), (a - half, b + half, b - half)]
        corners = np.concatenate([np.stack(part, axis=1) for part in parts])
        return corners, np.full((len(corners), 4), shape.color, dtype=np.float64)


def _clipped(corners: Array, colors: Array, near: float) -> Painted:
    """Return the parts of triangles that are deeper than `near`, such as those of a wide floor."""
    ahead = corners[..., 2] > near
    counts = ahead.sum(axis=1)
    found = [(corners[counts == 3], colors[counts == 3])]
    for count in (1, 2) if counts.min(initial=3) < 3 else ():
        cut = counts == count
        alone = (ahead[cut] == (count == 1)).argmax(axis=1)  # The corner on its own side, as a.
        order = (alone[:, None] + np.arange(3)) % 3
        a, b, c = np.take_along_axis(corners[cut], order[..., None], axis=1).swapaxes(0, 1)
        ab, ac = (a + (near - a[:, 2:]) / (p[:, 2:] - a[:, 2:]) * (p - a) for p in (b, c))
        parts = [(a, ab, ac)] if count == 1 else [(ab, b, c), (ab, c, ac)]
        found += [(np.stack(part, axis=1), colors[cut]) for part in parts]
    return np.concatenate([c for c, _ in found]), np.concatenate([c for _, c in found])


def _grid(center: Array, radius: float, floor: float) -> Shape:
    """Return the squares around a point."""
    side = grid_cell(radius)
    count = math.ceil(3.2 * radius / side)
    i, j = (np.mgrid[-count:count, -count:count].reshape(2, -1).T + center[:2] // side).T
    ends = np.stack([(i, j), (i + 1, j), (i, j), (i, j + 1)]).transpose(2, 0, 1).reshape(-1, 2)
    points = np.column_stack((side * ends, np.full(len(ends), floor)))
    return Shape("grid", "segments", (0.0, 0.0, 0.0), _GRID, points=points.tolist())
