"""The static geometry: a plane, a height grid, and fixed boxes and meshes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.text import missing
from robot_dynamics.core.jit import Array
from robot_dynamics.multibody.reading.description import Surface
from robot_dynamics.multibody.reading.mesh_file import read_mesh
from robot_dynamics.world.fixed import bvh
from robot_dynamics.world.fixed import layout as at
from robot_dynamics.world.fixed.layout import CENTER, FLAT_ANGLE, HALF, SURFACE

MAX_TRIANGLES = 1_000_000
# The corners of each face of a box, counterclockwise from outside.
BOX_FACES = np.array(
    ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))
)
_FARTHEST = 1e6  # [m]
_WELD = 1e-6  # [m] within which two corners are the same
_CELLS_A_LEAF = 4
_PLAIN = Surface()


def box_rows(R_WB: Array, centers: Array, sizes: Array) -> Array:
    """Return the rows of boxes that share an orientation, from centres and sizes (n, 3) [m]."""
    return np.hstack((np.tile(R_WB.T.ravel(), (len(centers), 1)), centers, 0.5 * sizes))


def box_corners(boxes: Array) -> Array:
    """Return the corners (n, 8, 3) of the boxes in these rows."""
    signs = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
    p_B = signs * boxes[:, None, HALF:SURFACE]
    return np.asarray(p_B @ boxes[:, :CENTER].reshape(-1, 3, 3) + boxes[:, None, CENTER:HALF])


@dataclass(frozen=True, eq=False)
class Fixed:
    """A fixed thing, made of boxes and triangles in the world frame. Triangles have two sides."""

    name: str
    boxes: Array = field(default_factory=lambda: np.empty((0, SURFACE)))  # As `box_rows` gives.
    triangles: Array = field(default_factory=lambda: np.empty((0, 3, 3)))
    surface: Surface = _PLAIN
    is_map: bool = False

    @classmethod
    def box(cls, name: str, T_WB: Array, size: Sequence[float], surface: Surface = _PLAIN) -> Fixed:
        return cls(
            name, box_rows(T_WB[:3, :3], T_WB[None, :3, 3], np.array([size])), surface=surface
        )

    @classmethod
    def mesh(
        cls, name: str, T_WM: Array, file: Path, scale: Array | float, surface: Surface = _PLAIN
    ) -> Fixed:
        """Read a mesh, which may be concave or open, or raise an InputError."""
        if not file.is_file():
            raise InputError(missing(file))
        try:
            pieces = read_mesh(file, colors=False)
            p_M = np.concatenate([piece.vertices[piece.faces] for piece in pieces])
        except Exception as error:
            raise InputError(f"cannot read {file}: {error}. Export the mesh again.") from None
        _require_few(len(p_M), str(file))
        triangles = (p_M * scale) @ T_WM[:3, :3].T + T_WM[:3, 3]
        if not np.abs(triangles).max() <= 2 * _FARTHEST:
            raise InputError(f"{file} reaches past {_FARTHEST:g} m. Scale it to metres.")
        if not len(triangles := _with_area(triangles)):
            raise InputError(f"{file} has no triangle with an area. Check the mesh and its scale.")
        return cls(name, triangles=triangles, surface=surface)


@dataclass(frozen=True, eq=False)
class HeightGrid:
    """Heights [m] at the points of a grid. `heights[j, i]` is at `corner + cell * (i, j)`."""

    heights: Array
    corner: Array
    cell: Array

    def points(self, most: float = math.inf) -> Array:
        """Return the points (rows, columns, 3), thinned evenly to about `most`, with the border."""
        stride = max(math.ceil(math.sqrt(self.heights.size / most)), 1)
        y, x = np.meshgrid(
            *(np.r_[0 : n - 1 : stride, n - 1] for n in self.heights.shape), indexing="ij"
        )
        return np.dstack((np.dstack((x, y)) * self.cell + self.corner, self.heights[y, x]))


class StaticGeometry:
    """All that is fixed. `array` is for kernels, and a piece's surface id indexes `owners`.

    The plane, whose pose is `T_WP`, faces along its z axis. The grid's heights are above that
    plane, and upright triangles join the two. They all belong to `owners[0]`.
    """

    def __init__(
        self,
        T_WP: Array | None,
        grid: HeightGrid | None = None,
        fixed: Sequence[Fixed] = (),
        surface: Surface = _PLAIN,
    ) -> None:
        plane = Fixed.box("ground", np.eye(4) if T_WP is None else T_WP, (np.inf,) * 3).boxes
        self.grid, skirt = grid, np.empty((0, 3, 3))
        if grid:
            self.grid, skirt = _on_plane(grid, plane[0])
        self.owners = (Fixed("ground", plane, skirt, surface), *fixed)
        _require_few(sum(len(own.triangles) for own in fixed), "the set of fixed meshes")
        ids = np.arange(len(self.owners))
        boxes = np.concatenate([own.boxes for own in self.owners])
        boxes = np.column_stack((boxes, ids.repeat([len(own.boxes) for own in self.owners])))
        corners = np.concatenate([own.triangles for own in self.owners])
        surfaces = ids.repeat([len(own.triangles) for own in self.owners])
        triangles = np.column_stack((corners.reshape(-1, 9), _creases(corners), surfaces))

        header = np.zeros(at.HEADER_SIZE)
        header[at.BOXES], header[at.HAS_PLANE] = len(boxes), T_WP is not None
        header[at.TRIANGLES] = header[at.PIECES] = count = len(boxes) + len(triangles)
        leaves, heights = _leaves(boxes[1:], corners), np.empty(0)
        if self.grid:
            heights = self.grid.heights
            cells = np.subtract(heights.shape[::-1], 1)
            header[at.CELLS :] = *cells, *self.grid.corner, *self.grid.cell
            header[at.PIECES] += 2 * cells.prod()
            leaves = np.concatenate((leaves, _grid_leaves(self.grid, count)))
        header[at.NODES] = nodes = max(2 * len(leaves) - 1, 0)
        tables = header, boxes, triangles, heights, np.zeros(nodes * at.NODE_SIZE)
        self.array = np.concatenate(tables, axis=None)
        self.boxes = boxes[1:]
        self.nodes = self.array[len(self.array) - nodes * at.NODE_SIZE :].reshape(-1, at.NODE_SIZE)
        bvh.build(leaves, self.nodes)

    @property
    def has_plane(self) -> bool:
        return bool(self.array[at.HAS_PLANE])

    @property
    def is_bare(self) -> bool:
        """Whether it has nothing but the plane, if that."""
        return not len(self.nodes)

    @property
    def bounds(self) -> Array:
        """The least and the greatest corner (2, 3) [m] of all but the plane; inverted if bare."""
        if self.is_bare:
            return np.repeat([[np.inf], [-np.inf]], 3, axis=1)
        return self.nodes[0, : at.NEXT].reshape(2, 3)


def _require_few(triangles: int, what: str) -> None:
    if triangles > MAX_TRIANGLES:
        raise InputError(
            f"{what} has {triangles:,} triangles, above the limit of {MAX_TRIANGLES:,}. Use fewer."
        )


def _normals(triangles: Array) -> Array:
    """Return each triangle's normal, whose length is twice the area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def _with_area(triangles: Array) -> Array:
    return np.asarray(triangles[np.linalg.norm(_normals(triangles), axis=1) > _WELD**2])


def _on_plane(grid: HeightGrid, plane: Array) -> tuple[HeightGrid, Array]:
    """Return a grid laid on a plane, and the upright triangles from its border to that plane."""
    points, normal = grid.points(), plane[CENTER - 3 : CENTER]
    level = (
        plane[CENTER + 2] - (points[..., :2] - plane[CENTER : CENTER + 2]) @ normal[:2] / normal[2]
    )
    below = np.dstack((points[..., :2], level))
    points[..., 2] += level
    top, bottom = (
        np.concatenate((p[0, :-1], p[:-1, -1], p[-1, :0:-1], p[::-1, 0])) for p in (points, below)
    )
    halves = (top[:-1], bottom[:-1], bottom[1:]), (top[:-1], bottom[1:], top[1:])
    skirt = _with_area(np.concatenate([np.stack(half, axis=1) for half in halves]))
    return HeightGrid(points[..., 2].copy(), grid.corner, grid.cell), skirt


def _creases(triangles: Array) -> Array:
    """Return the CREASES of triangles. An edge that is not shared by exactly two is convex."""
    if not len(triangles):
        return np.empty(0)
    rounded = np.round(triangles.reshape(-1, 3) / _WELD)
    order = np.lexsort(rounded.T)
    vertices = np.empty(len(order), np.int64)
    vertices[order] = np.cumsum(np.diff(rounded[order], axis=0, prepend=np.nan).any(axis=1))
    starts, ends = vertices, np.roll(vertices.reshape(-1, 3), -1, axis=1).ravel()
    names = np.minimum(starts, ends) * (len(order) + 1) + np.maximum(starts, ends)
    order = np.argsort(names)
    same = np.pad(np.diff(names[order]) == 0, 1)
    pairs = np.flatnonzero(same[1:-1] & ~same[:-2] & ~same[2:])
    own, other = np.r_[order[pairs], order[pairs + 1]], np.r_[order[pairs + 1], order[pairs]]

    # The neighbour leaves the edge in the direction `onward`. It is convex if that is downward.
    start, end = triangles[own // 3, own % 3], triangles[own // 3, (own + 1) % 3]
    way, normals = end - start, _normals(triangles)[own // 3]
    onward = np.cross(np.cross(way, triangles[other // 3, (other + 2) % 3] - start), way)
    lengths = np.linalg.norm(onward, axis=1) * np.linalg.norm(normals, axis=1)
    rise = np.einsum("ij,ij->i", onward, normals) / (lengths + 1e-300)
    folded = np.einsum("ij,ij->i", onward, np.cross(way, normals)) < 0.0
    folded &= np.abs(rise) <= FLAT_ANGLE  # The rim of a sheet that has a face for each side.
    front, back = np.ones((2, len(order)), dtype=bool)
    front[own], back[own] = (rise < -FLAT_ANGLE) | folded, (rise > FLAT_ANGLE) | folded
    return np.asarray(np.hstack((front.reshape(-1, 3), back.reshape(-1, 3))) @ 2.0 ** np.arange(6))


def _leaves(boxes: Array, triangles: Array) -> Array:
    """Return a leaf for each box and each triangle."""
    axes, centers = np.abs(boxes[:, :CENTER]).reshape(-1, 3, 3), boxes[:, CENTER:HALF]
    extents = np.einsum("bij,bi->bj", axes, boxes[:, HALF:SURFACE])
    low = np.concatenate((centers - extents, triangles.min(axis=1)))
    high = np.concatenate((centers + extents, triangles.max(axis=1)))
    ones = np.ones(len(low))
    return np.column_stack((low, high, ones, np.cumsum(ones), ones))


def _grid_leaves(grid: HeightGrid, first: int) -> Array:
    """Return a leaf for each short run of cells along x."""
    z, columns = grid.heights, grid.heights.shape[1] - 1
    starts = np.arange(0, columns, _CELLS_A_LEAF)
    stops, rows = np.minimum(starts + _CELLS_A_LEAF, columns), np.arange(len(z) - 1)[:, None]
    leaves = np.zeros((len(rows), len(starts), at.NODE_SIZE))
    for place, pick, i, j in (
        (at.LOW, np.minimum, starts, rows),
        (at.HIGH, np.maximum, stops, rows + 1),
    ):
        runs = pick(pick.reduceat(z[:, :-1], starts, axis=1), z[:, stops])
        leaves[..., place] = grid.corner[0] + i * grid.cell[0]
        leaves[..., place + 1] = grid.corner[1] + j * grid.cell[1]
        leaves[..., place + 2] = pick(runs[:-1], runs[1:])
    leaves[..., at.FIRST] = first + 2 * (rows * columns + starts)
    leaves[..., at.COUNT] = 2 * (stops - starts)
    return leaves.reshape(-1, at.NODE_SIZE)
