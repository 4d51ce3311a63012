"""The keys that describe a simple solid, and the mass properties of a solid of uniform density."""

from __future__ import annotations

import functools
import math
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.settings import Orientation, Settings, Vector3, setting
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Geometry
from robot_dynamics.multibody.reading.mesh_file import read_mesh

Size = Annotated[float, Field(ge=1e-4, le=1e6)]


class Primitive(Settings):
    """A simple solid. Give exactly one of `box`, `cylinder`, `sphere` and `capsule`."""

    kinds: ClassVar[dict[str, str]] = {
        "box": "[x, y, z]",
        "cylinder": "[radius, height]",
        "sphere": "radius",
        "capsule": "[radius, length]",
    }

    box: tuple[Size, Size, Size] | None = setting(
        None, "side lengths of a box, along x, y and z", "m"
    )
    cylinder: tuple[Size, Size] | None = setting(
        None, "[radius, height] of a cylinder whose axis is z", "m"
    )
    sphere: Size | None = setting(None, "radius of a sphere", "m")
    capsule: tuple[Size, Size] | None = setting(
        None, "[radius, length] of a capsule whose axis is z; the length leaves out the caps", "m"
    )
    position: Vector3 = setting((0.0, 0.0, 0.0), "position of the centre, in the body frame", "m")
    orientation: Orientation = setting(
        (0.0, 0.0, 0.0), "orientation, as [roll, pitch, yaw] or a quaternion [x, y, z, w]", "rad"
    )

    @model_validator(mode="after")
    def _has_one_shape(self) -> Primitive:
        if sum(getattr(self, kind) is not None for kind in self.kinds) != 1:
            *first, last = (f"{kind}: {form}" for kind, form in self.kinds.items())
            raise ValueError(f"give it one shape: {', '.join(first)} or {last}.")
        return self

    @property
    def pose(self) -> Array:
        return pose_of(self.position, self.orientation)

    def geometry(self, T_LG: Array) -> Geometry:
        """Return the solid at this pose on a link."""
        if self.box:
            return Geometry("box", np.array(self.box), T_LG)
        radius, length = self.cylinder or self.capsule or (self.sphere or 0.0, 0.0)
        kind = "cylinder" if self.cylinder else "capsule" if self.capsule else "sphere"
        height = length if self.cylinder else length + 2.0 * radius
        return Geometry(kind, np.array((2.0 * radius, 2.0 * radius, height)), T_LG)


def unit_inertia(shape: Geometry) -> tuple[Array, Array]:
    """Return a shape's centre of mass [m] and its inertia there over its mass [m²], in its axes."""
    if shape.file:
        return _of_mesh(shape.file, tuple(shape.size), shape.file.stat().st_mtime_ns)
    if shape.kind == "box":
        squares = shape.size**2 / 12.0  # The mean square of each coordinate.
    elif shape.kind == "cylinder":
        squares = shape.size**2 / (16.0, 16.0, 12.0)
    else:  # A cylinder between two half balls.
        r, h = 0.5 * shape.size[0], shape.size[2] - shape.size[0]
        caps = 4.0 * r / (4.0 * r + 3.0 * h)  # Their share of the mass.
        squares = (1.0 - caps) * np.array((r * r / 4.0, r * r / 4.0, h * h / 12.0))
        squares += caps * (r * r / 5.0 + np.array((0.0, 0.0, h * h / 4.0 + 3.0 * h * r / 8.0)))
    return np.zeros(3), np.diag(squares.sum() - squares)


@functools.lru_cache(maxsize=1000)
def _of_mesh(file: Path, scale: tuple[float, ...], changed: int) -> tuple[Array, Array]:
    """A mesh that is not closed has no inside, so its convex hull stands for it."""
    import trimesh

    try:
        pieces = [trimesh.Trimesh(p.vertices * scale, p.faces) for p in read_mesh(file, False)]
        mesh: Any = trimesh.util.concatenate(pieces)
        size = float(mesh.extents.max())
        mesh.apply_scale(1.0 / size)  # trimesh takes a volume below a fixed size for none.
        with np.errstate(all="ignore"):
            if mesh.volume < 0.0:
                mesh.invert()
            solid = mesh if mesh.is_volume else mesh.convex_hull
            volume, center, inertia = solid.volume, solid.center_mass, solid.moment_inertia
    except Exception as error:  # Each reader and Qhull have errors of their own.
        reason = "".join(str(error).strip().splitlines()[:1])[:80]
        reason = "it is flat" if reason.startswith("QH") else reason
        raise InputError(f"cannot read {file} as a solid ({reason}). Export it again.") from None
    if not 1e-9 < volume < math.inf:
        raise InputError(f"{file} is flat, so it has no inertia. Give it a thickness.")
    if not 1e-4 <= size <= 1e6:
        raise InputError(f"{file} is {size:.3g} m across. Give a scale that turns it into metres.")
    return size * center, size**2 * inertia / volume
