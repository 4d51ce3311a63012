"""What a URDF robot is drawn as."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from robot_dynamics.core.geometry import shapes
from robot_dynamics.core.geometry.poses import flat_pose
from robot_dynamics.core.geometry.shapes import Color, Shape
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.outline import rods
from robot_dynamics.multibody.reading.description import Geometry
from robot_dynamics.multibody.tree import Tree


class Visuals:
    """The shapes to draw: each link's visuals, or else its collision shapes, or else rods.

    A link's shapes are passed over if a mesh among them is missing, or is a `broken` file.
    """

    def __init__(self, tree: Tree, base: str, broken: Collection[str] = ()) -> None:
        links, sticks = tree.description.links, rods(tree)
        bare = not any(link.visuals or link.collisions for link in links.values())
        self._parts: list[tuple[int, Geometry, Color]] = []

        def sound(shape: Geometry) -> bool:
            return not shape.mesh or (shape.file is not None and str(shape.file) not in broken)

        for index, name in enumerate(tree.links):
            options = links[name].visuals, links[name].collisions
            usable = (shapes for shapes in options if shapes and all(map(sound, shapes)))
            usual = shapes.BODY if name == base else shapes.LIMB
            for shape in next(usable, sticks[name] if bare or any(options) else []):
                if shape.size.all():
                    self._parts.append((index, shape, shape.color or (*usual[:3], 1.0)))

    @property
    def files(self) -> set[str]:
        """The meshes that it draws."""
        return {str(shape.file) for _, shape, _ in self._parts if shape.mesh}

    def shapes(self, poses: Array) -> list[Shape]:
        """Return the shapes for each link's pose, shape (links, 4, 4)."""
        found = []
        for index, shape, color in self._parts:
            T, kind, size = poses[index] @ shape.T_LG, shape.kind, shape.size.tolist()
            pose, file = flat_pose(T).tolist(), str(shape.file or "")
            if kind == "ellipsoid":  # A sphere has three extents too.
                kind = "sphere"
            elif kind == "capsule":
                kind, size[2] = "cylinder", max(size[2] - size[0], 1e-6)
                for end in (T[:3, 3] + np.outer((-0.5, 0.5), size[2] * T[:3, 2])).tolist():
                    found.append(Shape("vehicle", "sphere", (size[0],) * 3, color, end))
            found.append(Shape("vehicle", kind, size, color, pose[:3], pose[3:], file=file))  # type: ignore[arg-type]
        return found
