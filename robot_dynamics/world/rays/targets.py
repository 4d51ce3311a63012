"""The shapes of robots and objects as rays meet them, and their poses in any state.

These are the collision shapes as their file gives them. So a mesh keeps all its triangles, although
it collides as its convex hull.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.poses import flat_pose, pose_of
from robot_dynamics.core.geometry.rotations import multiply, normalize, put_quat, quat, rotate
from robot_dynamics.core.geometry.vectors import add, put, sub, vec
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.spatial import quaternion_of
from robot_dynamics.multibody.reading.description import Geometry, Link
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world.collision.solids import stand_in
from robot_dynamics.world.fixed.geometry import Fixed, StaticGeometry
from robot_dynamics.world.rays.casting import POSE_SIZE, SHAPE_SIZE
from robot_dynamics.world.rays.intersections import BOX, CAPSULE, CYLINDER, ELLIPSOID, MESH

_KINDS = {"box": BOX, "cylinder": CYLINDER, "capsule": CAPSULE}  # Any other is an ellipsoid.
_THINNEST = 1e-9  # [m], the least half extent


class Targets:
    """Shapes that move, as the tables that `cast` takes. Each `add_…` places some by a state."""

    def __init__(self) -> None:
        self._rows: list[tuple[float, ...]] = []
        self._meshes: dict[tuple[Path | None, tuple[float, ...]], tuple[Array, int]] = {}
        self._on_trees: list[tuple[Array, int, Indices, Array]] = []
        self._on_bodies: list[tuple[float, ...]] = []  # A shape, its body's column, and its pose.

    def add_tree(self, tree: Tree, first: int, stand_ins: bool = True) -> None:
        """Add the links of a tree, whose state starts at this column."""
        start, mounts = len(self._rows), []
        for index, link in enumerate(tree.description.links.values()):
            poses = self._add_all(_shapes(link, stand_ins), index)
            mounts += [tree.mounted(link.name, T_LS) for T_LS in poses]
        if mounts:
            rows = np.arange(start, len(self._rows))
            self._on_trees.append((tree.array, first, rows, np.array(mounts)))

    def add_body(self, link: Link, T_BL: Array, first: int) -> None:
        """Add a link of a rigid body whose pose starts at this column; with -1, of the world."""
        for T_LS in self._add_all(_shapes(link, True), -1):
            self._on_bodies.append((len(self._rows) - 1, first, *flat_pose(T_BL @ T_LS)))

    @functools.cached_property
    def tables(self) -> tuple[Array, Array]:
        """The shapes, and the array of all meshes. Add nothing after this."""
        meshes = np.concatenate([np.empty(0), *(array for array, _ in self._meshes.values())])
        return np.array(self._rows).reshape(-1, SHAPE_SIZE), meshes

    def poses(self, states: Array) -> Array:
        """Return each shape's pose in each of n states, shape (n, shapes, 7)."""
        out = np.empty((len(states), len(self._rows), POSE_SIZE))
        states = np.ascontiguousarray(states)
        for tree, first, rows, mounts in self._on_trees:
            _place_on_tree(tree, states, first, rows, mounts, out)
        if self._on_bodies:
            _place_on_bodies(self._bodies, states, out)
        return out

    @functools.cached_property
    def _bodies(self) -> Array:
        return np.array(self._on_bodies)

    def _add_all(self, shapes: Sequence[Geometry], link: int) -> Iterator[Array]:
        """Add each shape, and yield the pose of its centre on its link."""
        for shape in shapes:
            kind, half = _KINDS.get(shape.kind, ELLIPSOID), np.maximum(0.5 * shape.size, _THINNEST)
            T_LS, place = shape.T_LG, (0, 0)
            if mesh := _mesh_of(shape):
                array, center, half = mesh
                end = sum(len(known) for known, _ in self._meshes.values())
                _, start = self._meshes.setdefault((shape.file, tuple(shape.size)), (array, end))
                kind, T_LS = MESH, T_LS @ pose_of(center, (0, 0, 0))
                place = start, start + len(array)
            bound = half.max() if kind in (ELLIPSOID, CAPSULE) else np.linalg.norm(half)
            self._rows.append((kind, *half, float(bound), link, *place))
            yield T_LS


def _shapes(link: Link, stand_ins: bool) -> list[Geometry]:
    """Return a link's shapes. With `stand_ins`, a box stands for a missing mesh."""
    given = [shape for shape in link.collisions if shape.size.any()]
    found = [shape for shape in given if shape.kind != "mesh" or _mesh_of(shape)]
    box = stand_in(link) if stand_ins and len(found) < len(given) else None
    return [*found, box] if box else found


def _mesh_of(shape: Geometry) -> tuple[Array, Array, Array] | None:
    """Return a mesh's static geometry about its centre, that centre, and its half extents."""
    if not (shape.kind == "mesh" and shape.file):
        return None
    return _read(shape.file, tuple(shape.size), shape.file.stat().st_mtime_ns)


@functools.lru_cache(maxsize=256)
def _read(file: Path, scale: tuple[float, ...], changed: int) -> tuple[Array, Array, Array] | None:
    try:
        triangles = Fixed.mesh("", np.eye(4), file, np.array(scale)).triangles
    except InputError:  # Collision tells of that.
        return None
    low, high = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
    centered = Fixed("", triangles=triangles - 0.5 * (low + high))
    return StaticGeometry(None, None, [centered]).array, 0.5 * (low + high), 0.5 * (high - low)


@kernel
def _place_on_tree(
    tree: Array, states: Array, first: int, rows: Indices, mounts: Array, out: Array
) -> None:
    work, memory = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), scratch(0.0, 2, states.shape[1])
    for n in range(len(states)):
        motion.unpack(tree, states[n][first:], memory[0], memory[1])
        kinematics.place(tree, memory[0], work)
        for k in range(len(rows)):
            (R_WS, p), pose = kinematics.frame(mounts[k], work), out[n][rows[k]]
            put(pose, 0, sub(p, vec(work[0], at.P)))
            put_quat(pose, 3, quaternion_of(R_WS))
    release(work)
    release(memory)


@kernel
def _place_on_bodies(mounts: Array, states: Array, out: Array) -> None:
    for n in range(len(states)):
        for k in range(len(mounts)):
            first, pose = int(mounts[k, 1]), out[n][int(mounts[k, 0])]
            p_WB, q_WB = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0)
            if first >= 0:
                p_WB, q_WB = vec(states[n], first), normalize(quat(states[n], first + 3))
            put(pose, 0, add(p_WB, rotate(q_WB, vec(mounts[k], 2))))
            put_quat(pose, 3, multiply(q_WB, quat(mounts[k], 5)))
