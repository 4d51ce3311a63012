"""A robot's collision shapes, as the tables that kernels read."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.poses import along
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.reading.description import Geometry, Link
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world.collision.hulls import Hull, box_hull, mesh_hull
from robot_dynamics.world.collision.revolution import Revolved, cylinder
from robot_dynamics.world.surfaces import row_of, table_of

# A solid's row starts as a link's does. BOUND is the radius of a ball around it, and LINK its
# link's index in `Solids.links`. From FIRST on it has VERTICES and then PLANES rows of `points`:
# those of `Hull.rows` or of `Revolved.tables`. A WHEEL is round, and turns about its axis.
# A BOX is a hull whose faces lie across the axes of its frame.
KIND, RADIUS, HALF_LENGTH, BOUND, LINK, FIRST, VERTICES, PLANES, WHEEL, BOX, SURFACE = range(
    at.LINK_SIZE, at.LINK_SIZE + 11
)
# SURFACE is its row in `Solids.surfaces`. MASKED is 1 if its masks miss the terrain's, which are 1.
MASKED, SOLID_SIZE = SURFACE + 1, SURFACE + 2
# ROUND is a capsule, or without a length a sphere. An ELLIPSOID's one vertex has its semi-axes.
ROUND, CYLINDER, HULL, REVOLVED, ELLIPSOID = range(5)
_ON_AXLE = 0.02  # [rad], and share of the radius, within which a wheel is meant to run true
_AXLE_RANGE = 5.0 * np.pi  # [rad] that a wheel's joint can turn, at the least
_COARSEST_LOOSE = 0.05  # As `revolution.COARSEST`, for what is no wheel: ten sides, not eight.
_WIDEST_WHEEL = 4.0  # radii. A longer cylinder is a roller, and touches along a line.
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


def _moved(T_LG: Array, p_G: Array) -> Array:
    """Return the frame with the same axes at this point of it."""
    T_LS = T_LG.copy()
    T_LS[:3, 3] += T_LG[:3, :3] @ p_G
    return T_LS


def _on_axle(tree: Tree, mount: Array, radius: float, has_axis: bool) -> Array | None:
    """Return a round shape's row set exactly on its joint's axis, or None if it is no wheel.

    A rounded π in its <origin> would make it wobble, and rigid wheels that wobble take turns to
    carry the whole load.
    """
    if not mount[at.CARRIER]:
        return None
    axis = tree.axes[int(mount[at.CARRIER])]
    dof = tree.dofs[int(axis[at.DOF])]
    span = dof[at.UPPER] - dof[at.LOWER]
    if not (axis[at.KIND] == at.TURNS and span > _AXLE_RANGE):
        return None
    direction, center = mount[at.LINK_ORIGIN - 3 :].reshape(2, 3)
    tilted = has_axis and np.hypot(*direction[:2]) > _ON_AXLE
    if tilted or np.hypot(*center[:2]) > _ON_AXLE * radius:
        return None
    side = np.copysign(1.0, direction[2])
    return np.array((mount[at.CARRIER], 1, 0, 0, 0, side, 0, 0, 0, side, 0, 0, center[2]))


class Solids:
    """A tree's collision shapes, if they are `needed`. `notices` tell of unusable meshes."""

    def __init__(self, tree: Tree, needed: bool = True) -> None:
        self.links: list[str] = []  # Those that have a solid.
        self.notices: list[str] = []
        self._tree, self._missing = tree, list[str]()
        rows, self.points, surfaces = [], np.empty((0, 4)), list[Array]()
        masks = []
        for link in tree.description.links.values() if needed else ():
            shapes = self._shapes(link)
            self.links += [link.name] if shapes else []
            for shape, hull in shapes:
                masked = not (shape.contact_type | shape.contact_affinity) & 1
                rows.append(np.append(self._row(link.name, shape, hull), (len(surfaces), masked)))
                surfaces.append(row_of(shape.surface, tree, link.name))
                masks.append((shape.contact_type, shape.contact_affinity))
        self.masks = np.array(masks, dtype=np.int64).reshape(-1, 2)  # As `Geometry` has them.
        self.table = np.array(rows).reshape(-1, SOLID_SIZE)
        self.surfaces = table_of(surfaces)
        if missing := self._missing:
            self.notices.append(
                f"{len(missing)} collision meshes were not found, such as {missing[0]}; the box of"
                " each link's inertia stands in, or for a wheel the disc"
            )

    def candidates(self) -> np.ndarray:
        """Return which solids may touch each other: not if joined, masked or excluded."""
        carriers, parents = self.table[:, at.CARRIER].astype(int), self._tree.axes[:, at.PARENT]
        # The next body up that has a solid, so that a hip of three joints counts as one.
        above, solid = np.zeros(len(parents), dtype=int), set(carriers.tolist())
        for i, parent in enumerate(parents.astype(int).tolist()):
            free = self._tree.axes[i, at.KIND] >= at.FREE
            above[i] = -1 if free else parent if parent in solid else above[parent]
        joined = (carriers[:, None] == carriers) | (above[carriers][:, None] == carriers)
        wanted = (self.masks[:, :1] & self.masks[:, 1]) != 0
        pairs = ~(joined | joined.T) & (wanted | wanted.T)
        links = np.array(self.links, dtype=str)[self.table[:, LINK].astype(int)]
        for excluded in self._tree.description.excluded:
            named = np.isin(links, list(excluded))
            pairs[np.ix_(named, named)] = False
        return np.asarray(pairs)

    def _row(self, link: str, shape: Geometry, hull: Hull | None) -> Array:
        radius, length = 0.5 * shape.size[0], shape.size[2]
        if shape.kind == "cylinder":
            return self._revolved(link, shape.T_LG, cylinder(radius, length), CYLINDER)
        if shape.kind == "ellipsoid":
            return self._ellipsoid(link, shape.T_LG, 0.5 * shape.size)
        if not hull:
            return self._round(link, shape.T_LG, radius, 0.5 * length - radius)
        if hull.sphere:
            return self._round(link, _moved(shape.T_LG, hull.sphere[0]), hull.sphere[1], 0.0)
        if fit := hull.revolved:
            wheel = self._mount(link, shape.T_LG @ fit.T_GS, fit.radius, fit.rings[-1, 1])[1]
            if wheel or fit.coarseness < _COARSEST_LOOSE:
                return self._revolved(link, shape.T_LG, fit, REVOLVED)
        middle = 0.5 * (hull.vertices.min(axis=0) + hull.vertices.max(axis=0))
        rows, bound = hull.rows(middle), np.linalg.norm(hull.vertices - middle, axis=1).max()
        mount = self._tree.mounted(link, _moved(shape.T_LG, middle))
        own = HULL, 0.0, 0.0, bound, len(self.links) - 1
        kept = self._keep(rows), len(hull.vertices), len(hull.planes)
        return np.concatenate((mount, (*own, *kept, False, shape.kind == "box")))

    def _ellipsoid(self, link: str, T_LS: Array, half: Array) -> Array:
        own = ELLIPSOID, half[:2].max(), half[2], half.max(), len(self.links) - 1
        kept = self._keep(np.append(half, 0.0)[None]), 1, 0
        return np.concatenate((self._tree.mounted(link, T_LS), (*own, *kept, False, False)))

    def _round(self, link: str, T_LS: Array, radius: float, half: float) -> Array:
        mount, wheel = self._mount(link, T_LS, radius, half)
        own = ROUND, radius, half, radius + half, len(self.links) - 1
        return np.concatenate((mount, (*own, 0, 0, 0, wheel, False)))

    def _revolved(self, link: str, T_LG: Array, solid: Revolved, kind: int) -> Array:
        radius, half = solid.radius, solid.rings[-1, 1]
        mount, wheel = self._mount(link, T_LG @ solid.T_GS, radius, half)
        own = kind, radius, half, np.hypot(*solid.rings.T).max(), len(self.links) - 1
        rings, planes = solid.tables()
        kept = self._keep(rings, planes), len(rings), len(planes)
        return np.concatenate((mount, (*own, *kept, wheel, False)))

    def _mount(self, link: str, T_LS: Array, radius: float, half: float) -> tuple[Array, bool]:
        """Return the start of a round solid's row, and whether it is a wheel."""
        mount = self._tree.mounted(link, T_LS)
        true = _on_axle(self._tree, mount, radius, half > 0.0)
        return (mount, False) if true is None else (true, 2.0 * half <= _WIDEST_WHEEL * radius)

    def _keep(self, *rows: Array) -> int:
        """Add rows to `points`, and return the index of the first."""
        first, self.points = len(self.points), np.concatenate((self.points, *rows))
        return first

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
            wheel = self._wheel_for(link.name, box)
            found.append((wheel, None) if wheel else (box, box_hull(box.size)))
            own, mesh = found[-1][0], next(s for s in link.collisions if s.kind == "mesh")
            own.surface, own.contact_type = mesh.surface, mesh.contact_type
            own.contact_affinity = mesh.contact_affinity
        return found

    def _wheel_for(self, link: str, box: Geometry) -> Geometry | None:
        """Return the disc with a stand-in's inertia, if that is square and turns on an axle."""
        thin, *sides = np.argsort(box.size)
        T_LG = box.T_LG @ along(np.eye(3)[thin])
        radius, width = np.linalg.norm(box.size[sides]) / np.sqrt(6.0), box.size[thin]
        if (
            np.ptp(box.size[sides]) > 0.1 * radius
            or not self._mount(link, T_LG, radius, width / 2)[1]
        ):
            return None
        return Geometry("cylinder", np.array((2.0 * radius, 2.0 * radius, width)), T_LG)


def wheels(tree: Tree) -> Array:
    """Return the rows of those solids that are wheels."""
    spans = tree.of_joints[:, at.UPPER] - tree.of_joints[:, at.LOWER]
    table = Solids(tree, needed=bool((spans > _AXLE_RANGE).any())).table
    return np.asarray(table[table[:, WHEEL] > 0])
