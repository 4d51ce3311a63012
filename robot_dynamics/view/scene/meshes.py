"""Shapes as triangles."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.multibody.reading.mesh_file import Piece, read_mesh


@functools.lru_cache(maxsize=1000)
def triangles(file: str) -> list[Piece]:
    """Return a mesh file's pieces, with their colours."""
    return read_mesh(Path(file), colors=True)


def mesh_error(file: str) -> str:
    """Say why a mesh cannot be drawn, if it cannot."""
    try:
        triangles(file)
    except Exception as error:
        return (str(error).strip() or type(error).__name__).splitlines()[0][:80]
    return ""


def pieces(shape: Shape) -> list[Piece]:
    """Return a solid's triangles, to be scaled by its size."""
    if shape.mesh:
        return [Piece(*shape.mesh)]
    return triangles(shape.file) if shape.file else [_unit(shape.kind)]


def color_of(piece: Piece, shape: Shape) -> tuple[float, ...]:
    """Return a piece's RGBA. A mesh's own colour shows on a real robot or object only."""
    own = piece.color if piece.color and shape.group in ("vehicle", "objects") else shape.color
    return *own[:3], shape.color[3]


@functools.cache
def _unit(kind: str) -> Piece:
    from trimesh import creation

    if kind == "box":  # In parts, so that little is lost of one that reaches behind the camera.
        mesh = creation.box().subdivide().subdivide()
    else:
        mesh = creation.icosphere(3, 0.5) if kind == "sphere" else creation.cylinder(0.5, 1.0, 24)
    return Piece(np.asarray(mesh.vertices), np.asarray(mesh.faces))
