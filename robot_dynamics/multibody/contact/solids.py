"""A robot's collision shapes, as the tables that kernels read."""

from __future__ import annotations

import numpy as np

from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.contact.hulls import Hull, box_hull, mesh_hull
from robot_dynamics.multibody.reading.description import Geometry, Link
from robot_dynamics.multibody.tree import Tree

# A solid's row starts as a link's does. BOUND is the radius of a ball around it, LINK its link's
# index in `Solids.links`, and a hull has VERTICES and then PLANES rows of `points`, from FIRST on.
KIND, RADIUS, HALF_LENGTH, BOUND, LINK, FIRST, VERTICES, PLANES, SOLID_SIZE = range(
    at.LINK_SIZE, at.LINK_SIZE + 9
)
ROUND, CYLINDER, HULL = 0, 1, 2  # A round one is a capsule, or without a length a sphere.
_LEAST_SIDE, _LEAST_DENSITY = 0.01, 100.0  # of a stand-in [m], [kg/m³]


def stand_in(link: Link) -> Geometry | None:
    """Return the even box that has a link's inertia, to stand for a mesh that is missing."""
    if link.inertia is None or not link.mass:
        return None
    moments, axes = np.linalg.eigh(link.inertia)
    axes[:, 0] *= np.linalg.det(axes)
    sides = np.sqrt(np.maximum(6.0 * (moments.sum() - 2.0 * moments) / link.mass, _LEAST_SIDE**2))
    # An inertia that is only a placeholder would give a box of metres.
    sides *= min(1.0, (link.mass / sides.prod() / _LEAST_DENSITY) ** (1 / 3))
    T_LG = np.eye(4)
    T_LG[:3, :3], T_LG[:3, 3] = axes, link.center
    return Geometry("box", np.maximum(sides, _LEAST_SIDE), T_LG)


class Solids:
    """Unless they are `needed`, there are none. `notices` tell of meshes that could not be used."""

    def __init__(self, tree: Tree, needed: bool = True) -> None:
        self.links: list[str] = []  # Those that have a solid.
        self.notices: list[str] = []
        self._tree, self._missing = tree, list[str]()
        rows, points = [], [np.empty((0, 4))]
        count = 0
        for link in tree.description.links.values() if needed else ():
            shapes = self._shapes(link)
            self.links += [link.name] if shapes else []
            for shape, hull in shapes:
                T_LG, radius, length = shape.T_LG.copy(), 0.5 * shape.size[0], shape.size[2]
                span = 0, 0, 0
                if hull:
                    middle = 0.5 * (hull.vertices.min(axis=0) + hull.vertices.max(axis=0))
                    T_LG[:3, 3] += T_LG[:3, :3] @ middle
                    vertices, planes = hull.vertices - middle, hull.planes.copy()
                    planes[:, 3] += planes[:, :3] @ middle
                    own = HULL, 0.0, 0.0, np.linalg.norm(vertices, axis=1).max()
                    span = count, len(vertices), len(planes)
                    points += [np.pad(vertices, ((0, 0), (0, 1))), planes]
                    count += len(vertices) + len(planes)
                elif shape.kind == "cylinder":
                    own = CYLINDER, radius, length / 2, np.hypot(radius, length / 2)
                else:
                    own = ROUND, radius, length / 2 - radius, length / 2
                rows.append((*tree.mounted(link.name, T_LG), *own, len(self.links) - 1, *span))
        self.table, self.points = np.array(rows).reshape(-1, SOLID_SIZE), np.vstack(points)
        if missing := self._missing:
            self.notices.append(
                f"{len(missing)} collision meshes were not found, such as {missing[0]}; the box of"
                " each link's inertia stands in"
            )

    def candidates(self) -> np.ndarray:
        """Return which solids may touch each other: round ones on bodies that no joint joins."""
        carriers, parents = self.table[:, at.CARRIER].astype(int), self._tree.axes[:, at.PARENT]
        # The next body up that has a solid, so that a hip of three joints counts as one.
        above, solid = np.zeros(len(parents), dtype=int), set(carriers.tolist())
        for i, parent in enumerate(parents.astype(int).tolist()):
            free = self._tree.axes[i, at.KIND] >= at.FREE
            above[i] = -1 if free else parent if parent in solid else above[parent]
        joined = (carriers[:, None] == carriers) | (above[carriers][:, None] == carriers)
        rounded = self.table[:, KIND] != HULL
        return ~(joined | joined.T) & rounded & rounded[:, None]

    def _shapes(self, link: Link) -> list[tuple[Geometry, Hull | None]]:
        found: list[tuple[Geometry, Hull | None]] = []
        incomplete = False
        for shape in link.collisions:
            if shape.kind != "mesh":
                hull = box_hull(shape.size) if shape.kind == "box" else None
                found += [(shape, hull)] if shape.size.any() else []
            elif shape.file and isinstance(read := mesh_hull(shape.file, shape.size), Hull):
                found.append((shape, read))
            else:
                incomplete = True
                if shape.file:
                    self.notices.append(f"the box of its inertia stands for {shape.file}: {read}")
                else:
                    self._missing.append(shape.mesh)
        if incomplete and (box := stand_in(link)):
            found.append((box, box_hull(box.size)))
        return found
