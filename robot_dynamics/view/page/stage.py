"""A scene's shapes as viser's nodes, with a grid and a camera.

The world is scaled so that the camera's first focus has radius 1, which lets one set of lights,
shadows and clipping planes suit robots of any size. To follow a robot the world moves, and not the
camera: so the two cannot get out of step, and the mouse keeps the camera to itself.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.signals import Array, finite
from robot_dynamics.view.scene.meshes import color_of, pieces
from robot_dynamics.view.scene.scene import Scene
from robot_dynamics.view.scene.scenery import grid_cell

_DISTANCE, _FIELD_OF_VIEW = 4.2, math.radians(40)  # of the camera
_LAG, _MAX_LAG = 0.8, 0.35  # The camera trails by this time [s], and by at most this many radii.
_THICK = 0.025  # [radii], from which a line is a rod; a thinner one keeps its width on the screen
_PIXELS = 400  # to a radius, for such a line
_GRID_REACH = 30.0  # [radii]
_TERRAIN = "ground", "slope"


class Stage:
    """Shows a scene on the page, and sends only what has changed since the last frame."""

    def __init__(self, server: Any, scene: Scene) -> None:
        self._api, self._scene = server.scene, scene
        self._center, radius = scene.focus()
        self._scale, self._t = 1.0 / radius, 0.0
        self._world = self._api.add_frame("/world", show_axes=False)
        self._names = (f"/world/{number}" for number in itertools.count())
        self._nodes: dict[tuple[str, int], _Node] = {}
        self.following = True

        # What hangs from a pivot or floats in space gets a floor below it, for a sense of depth.
        self.floor = float(self._center[2]) - radius if scene.floor is None else scene.floor
        self.cell = grid_cell(radius)  # [m]
        self._grid = self._add_grid()
        self._api.configure_environment_map(None)
        self._api.add_light_hemisphere("/sky", ground_color=(150, 150, 160), intensity=1.7)

        azimuth, elevation = scene.robot.family.viewpoint
        camera, level = server.initial_camera, math.cos(elevation)
        eye = (level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation))
        camera.position, camera.look_at = _DISTANCE * np.array(eye), (0.0, 0.0, 0.0)
        camera.fov, camera.near, camera.far = _FIELD_OF_VIEW, 0.05, 2000.0
        for shape in scene.scenery():
            _Node(self._api, next(self._names), shape, self._scale).show(shape)

    def draw(self, shapes: Sequence[Shape], t: float) -> None:
        """Show the shapes of time t [s], in place of the last."""
        counts: Counter[str] = Counter()
        for shape in shapes:
            key = shape.group, counts[shape.group]
            counts[shape.group] += 1
            node = self._nodes.get(key)
            if not (node and node.fits(shape)):
                if node:
                    node.remove()
                node = self._nodes[key] = _Node(self._api, next(self._names), shape, self._scale)
            node.show(shape)
        for (group, index), node in self._nodes.items():
            if index >= counts[group]:
                node.set_visible(False)
        if self.following:
            self._follow(t - self._t)
        self._t = t

    def on_floor(self, origin: Sequence[float], direction: Sequence[float]) -> Array | None:
        """Return the point [m] of the world at which a ray from the camera meets the floor."""
        eye = self._center + np.array(origin) / self._scale
        way = (self.floor - eye[2]) / direction[2] if direction[2] else -1.0
        return eye + way * np.array(direction) if way > 0.0 else None

    def _follow(self, dt: float) -> None:
        if not finite(focus := self._scene.focus()[0]):
            return
        gap = (self._center - focus) * (math.exp(-dt / _LAG) if dt >= 0.0 else 0.0)
        self._center = focus + gap / max(1.0, float(np.linalg.norm(gap)) * self._scale / _MAX_LAG)
        self._world.position = -self._scale * self._center
        # The grid comes along in whole sections, so it seems to stand still and to have no end.
        x, y = 5 * self.cell * np.round(self._center[:2] / (5 * self.cell))
        self._grid.position = self._scale * x, self._scale * y, self._scale * self.floor - 0.004

    def _add_grid(self) -> Any:
        cell = self._scale * self.cell
        side = 10 * cell * math.ceil(_GRID_REACH / (5 * cell))
        return self._api.add_grid(
            "/world/grid", side, side, cell_size=cell, section_size=5 * cell,
            cell_color=(205, 210, 218), section_color=(170, 177, 190),
            fade_distance=_GRID_REACH, shadow_opacity=0.15,
        )  # fmt: skip


class _Node:
    """One shape: a line, an arrow, or a solid with a handle for each of its pieces."""

    def __init__(self, api: Any, name: str, shape: Shape, scale: float) -> None:
        self._scale, self._appearance = scale, _appearance(shape)
        self._shown: Shape | None = None
        self._visible = True
        *rgb, alpha = shape.color
        width, none = scale * shape.size[0], np.zeros((1, 2, 3))
        if shape.kind == "arrow":
            head = scale * shape.size[1]
            sizes = {"shaft_radius": width / 2, "head_radius": head / 2, "head_length": 1.5 * head}
            self._handles = [api.add_arrows(name, none, rgb_bytes(rgb), **sizes)]
        elif shape.kind == "points":
            look = {"point_size": width, "point_shape": "circle", "precision": "float32"}
            self._handles = [api.add_point_cloud(name, none[0], rgb_bytes(rgb), **look)]
        elif shape.kind in ("line", "segments"):
            paled = rgb_bytes([1.0 - alpha * (1.0 - c) for c in rgb])  # Lines cannot show through.
            pixels = min(max(_PIXELS * width, 1.5), 3.5)
            thickness, units = (width, "world") if width > _THICK else (pixels, "screen")
            self._handles = [
                api.add_line_segments(name, none, paled, thickness=thickness, thickness_units=units)
            ]
        else:
            self._handles = [
                api.add_mesh_simple(
                    f"{name}_{index}",
                    piece.vertices,
                    piece.faces,
                    color=rgb_bytes(color_of(piece, shape)),
                    opacity=alpha if alpha < 1.0 else None,
                    flat_shading=shape.kind != "sphere",
                    side="double" if shape.file or shape.mesh else "front",
                    cast_shadow=shape.group not in ("estimate", "reference", *_TERRAIN),
                    receive_shadow=shape.group in _TERRAIN,
                )
                for index, piece in enumerate(pieces(shape))
            ]

    def fits(self, shape: Shape) -> bool:
        return _appearance(shape) == self._appearance

    def show(self, shape: Shape) -> None:
        last, self._shown = self._shown, shape
        if shape.kind == "points":
            if shape is not last:
                self._handles[0].points = self._scale * np.array(shape.points, dtype=np.float32)
        elif shape.kind in ("line", "segments", "arrow"):
            points = self._scale * np.array(shape.points, dtype=np.float32).reshape(-1, 3)
            if len(points) < 2 or not np.isfinite(points).all():
                self.set_visible(False)
                return
            paired = shape.kind == "segments"
            ends = (points[:-1:2], points[1::2]) if paired else (points[:-1], points[1:])
            self._handles[0].points = np.stack(ends, axis=1)
        else:
            x, y, z, w = shape.orientation
            for handle in self._handles:
                if not last or tuple(last.position) != tuple(shape.position):
                    handle.position = tuple(self._scale * c for c in shape.position)
                if not last or tuple(last.orientation) != (x, y, z, w):
                    handle.wxyz = w, x, y, z
                if not last or tuple(last.size) != tuple(shape.size):
                    handle.scale = tuple(float(self._scale * c) for c in shape.size)
        self.set_visible(True)

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()

    def set_visible(self, visible: bool) -> None:
        if visible != self._visible:
            self._visible = visible
            for handle in self._handles:
                handle.visible = visible


def _appearance(shape: Shape) -> tuple[Any, ...]:
    """Return the properties of a shape that its node cannot change."""
    return shape.kind, shape.file, tuple(shape.color), tuple(shape.size) * bool(len(shape.points))


def rgb_bytes(color: Sequence[float]) -> tuple[int, ...]:
    """Return a colour's red, green and blue, from 0 to 255."""
    return tuple(round(255 * c) for c in color[:3])
