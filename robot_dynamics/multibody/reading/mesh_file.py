"""Reading a mesh, as ROS would place it."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.shapes import Color
from robot_dynamics.core.jit import cache_directory
from robot_dynamics.core.signals import Array

MAX_BYTES = 200_000_000


class Piece(NamedTuple):
    vertices: Array  # (n, 3) [m]
    faces: Any  # (m, 3) indexes, counterclockwise from outside
    color: Color | None = None  # If the file gives one.


def read_mesh(file: Path, colors: bool) -> list[Piece]:
    """Return a file's pieces. Each format's reader raises errors of its own."""
    import trimesh

    if _size(file) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES / 1e6:g} MB")
    scene: Any = trimesh.load(file, force="scene", skip_materials=not colors)
    found = []
    for node in scene.graph.nodes_geometry:
        T, name = scene.graph[node]
        mesh = scene.geometry[name]
        # COLLADA states its unit, and ROS heeds it.
        unit = trimesh.units.unit_conversion(mesh.units, "meters") if mesh.units else 1.0
        vertices = unit * (np.asarray(mesh.vertices) @ T[:3, :3].T + T[:3, 3])
        if len(faces := np.asarray(getattr(mesh, "faces", ()))):
            found.append(Piece(vertices, faces, _color(mesh.visual) if colors else None))
    if not (found and all(np.isfinite(piece.vertices).all() for piece in found)):
        raise ValueError("a vertex is no number" if found else "it has no triangles")
    return found


def cached_mesh(vertices: Array, faces: Any) -> Path:
    """Return an STL file in the cache with these triangles, since rviz reads meshes from files."""
    import trimesh

    data: Any = trimesh.Trimesh(vertices, faces, process=False).export(file_type="stl")
    name, cache = f"{hashlib.sha256(data).hexdigest()[:24]}.stl", cache_directory().parent
    folders: list[Callable[[], Path]] = [lambda: cache / "meshes", _temporary_folder]
    for folder in folders[not cache.is_absolute() :]:  # A user without a home has no cache.
        with contextlib.suppress(OSError):
            if not (file := folder() / name).is_file():
                file.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
                    draft.write(data)
                os.replace(draft.name, file)  # Other processes may be doing the same.
            return file
    raise InputError(f"cannot write a mesh in {cache}. Set ROBOT_DYNAMICS_CACHE to another folder.")


def unit_sphere() -> Path:
    """Return a mesh of a sphere whose diameter is 1 m."""
    import trimesh

    sphere = trimesh.creation.icosphere(3, 0.5)
    return cached_mesh(sphere.vertices, sphere.faces)


def _temporary_folder() -> Path:
    return Path(_temporary().name)


@functools.cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    """Return a folder that lasts as long as this process."""
    return tempfile.TemporaryDirectory()


def _size(file: Path) -> int:
    """Return its bytes, unpacked. A 3MF file is a zip archive."""
    if file.suffix.lower() in (".gz", ".bz2"):
        raise ValueError("it is compressed; unpack it")
    if not zipfile.is_zipfile(file):
        return file.stat().st_size
    with zipfile.ZipFile(file) as archive:
        return max(file.stat().st_size, sum(entry.file_size for entry in archive.infolist()))


def _color(visual: Any) -> Color | None:
    if not visual.defined:
        return None
    red, green, blue = (getattr(visual, "material", visual).main_color[:3] / 255).tolist()
    return red, green, blue, 1.0
