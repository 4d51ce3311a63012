"""Building a world's islands from its entities, and deciding which of their solids collide."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.entities import Entity, combine
from robot_dynamics.multibody.motion import BODY
from robot_dynamics.multibody.state import at_rest
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world import islands
from robot_dynamics.world.collision.collision import CONTACT_SIZE, FIRST, GAP, SECOND
from robot_dynamics.world.collision.solids import BOX, CYLINDER, HULL, KIND, LINK, Solids
from robot_dynamics.world.islands import Island, Packed
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.terrain import NO_GROUND, Ground
from robot_dynamics.world.touching import MAX_CONTACTS, touching

_KEPT_AN_OBJECT = 12  # contacts, whose forces warm-start the objects' next step


class Assembly:
    """A robot and its scene. `tree` and `solids` are those of all entities, the robot's first."""

    def __init__(
        self, robot: Tree, ground: Ground | None, scene: Scene, self_collision: bool
    ) -> None:
        self._robot, self._scene, self._objects = robot, scene, scene.objects
        needed = bool(ground or self_collision or scene.boxes or scene.objects)
        self.robot_solids = Solids(robot, needed)
        self.tree, self.solids = robot, self.robot_solids
        if scene.objects:
            base = robot.description.root
            own = Entity(robot.description, robot.bodies.get(base, np.eye(4)), base in robot.bodies)
            self.tree = self._tree_of(own, *scene.objects)
            self.solids = Solids(self.tree)
        floor, count = ground or scene.floor, len(self.robot_solids.table)
        terrain = (floor or Ground()).with_boxes(scene.boxes)
        met = ground or scene.boxes or (floor and scene.objects)
        self.ground = terrain.table() if met else NO_GROUND
        self._first_on_plane = 0 if ground else count if floor else len(self.solids.table)

        # Solids of different entities collide if one can move, and one is round or a box.
        owners = {link: i for i, o in enumerate(scene.objects, 1) for link in o.description.links}
        self.links = [self.solids.links[int(i)] for i in self.solids.table[:, LINK]]  # By solid.
        entity = np.array([owners.get(link, 0) for link in self.links])
        table = self.solids.table
        moves, simple = table[:, at.CARRIER] > 0, (table[:, KIND] < HULL) | (table[:, BOX] > 0)
        self._may_meet = (entity[:, None] != entity) & (moves[:, None] | moves)
        self._allowed = self._may_meet & (simple | simple[:, None])
        if self_collision:
            self._allowed[:count, :count] = self._own_pairs()

    def islands(self, p: Array, settings: Array, robot_size: int) -> list[Island]:
        """Return the islands, for a robot with this p and a state of this size."""
        robot, count = self._robot, len(self.robot_solids.table)
        pushes = np.zeros((len(self._scene.pushed), islands.PUSH_SIZE))
        for row, link in zip(pushes, self._scene.pushed, strict=True):
            row[: at.LINK_SIZE] = self.tree.link(link)
        drives = np.zeros((self.tree.nv, motor.DRIVE_SIZE))
        drives[:, (motor.POSITION, motor.VELOCITY, motor.LAG_GAIN)] = math.nan, math.nan, 1.0
        shared = {"settings": settings, "pushes": pushes, "ground": self.ground}
        own = np.arange(robot.nq + robot.nv)
        alone = self._island(robot, slice(0, count), own)._replace(tree=p, drives=drives, **shared)
        if not self._objects:
            return [alone]

        tree, bases = self._tree_of(*self._objects), BODY * len(robot.bodies)
        loose = robot_size + np.arange(BODY * len(tree.bodies))
        objects = self._island(tree, slice(count, None), loose)._replace(
            contacts=np.zeros((_KEPT_AN_OBJECT * len(self._objects), CONTACT_SIZE)), **shared
        )
        objects.metadata[islands.AXIS_OFFSET] = offset = len(robot.axes) - 1
        objects.solids[:, at.CARRIER] = np.maximum(objects.solids[:, at.CARRIER] - offset, 0)
        # In either of its islands the robot has the same motors, and the same last contacts.
        whole = self._island(self.tree, slice(0, None), np.r_[own[:bases], loose, own[bases:]])
        kept = {name: getattr(alone, name) for name in ("drives", "record", "status", "contacts")}
        return [alone, objects, whole._replace(**kept, **shared)]

    def notices(self) -> Iterator[str]:
        """Yield a warning for each kind of collision that is left out or approximate."""
        passing = np.argwhere(np.triu(self._may_meet & ~self._allowed))
        if pairs := list(dict.fromkeys((self.links[j], self.links[i]) for i, j in passing)):
            listed = ", ".join(f"'{a}' and '{b}'" for a, b in pairs[:3])
            more = f", and {len(pairs) - 3} more pairs" * (len(pairs) > 3)
            yield (
                f"these pass through each other: {listed}{more}. Two meshes do not collide; give"
                " one of them a box, a cylinder or a sphere as its <collision>"
            )
        not_boxes = self._allowed & (self.solids.table[:, BOX] == 0)
        cylinders = (self.solids.table[:, KIND] == CYLINDER) & not_boxes.any(axis=1)
        for i in [i for i in np.flatnonzero(cylinders) if i >= len(self.robot_solids.table)][:1]:
            yield (
                f"the cylinder '{self.links[i]}' counts as the capsule inside it, except against"
                " the ground and boxes"
            )
        for entity in self._objects:
            if entity.description.links.keys().isdisjoint(self.links):
                yield f"the object '{entity.name}' has no <collision>, so it falls through all else"
        if (len(self.ground) or self._objects) and not self.robot_solids.links:
            yield "no link has a <collision>, so nothing rests on the ground or touches an object"
        yield from self.solids.notices

    def _tree_of(self, *entities: Entity) -> Tree:
        return Tree(combine(entities), False, self._robot.array[at.GRAVITY])

    def _island(self, tree: Tree, own: slice, coordinates: Indices) -> Island:
        """Return an island with tables of its own, which has these of all solids."""
        first, count = own.start, len(self.robot_solids.table)
        allowed = self._allowed[own, own]
        metadata = not any(tree.roots[1:]), 0, count - first, self._first_on_plane - first
        return Island(
            tree=tree.array,
            settings=np.zeros(islands.RK4 + 1),
            pushes=np.empty((0, islands.PUSH_SIZE)),
            drives=np.zeros((tree.nv, motor.DRIVE_SIZE)),
            record=np.zeros(len(tree.joint_names) + 1),
            status=np.zeros(islands.STATUS_SIZE),
            order=np.flatnonzero(allowed.any(axis=1)).astype(np.float64),
            contacts=np.zeros((MAX_CONTACTS if len(self.solids.table) else 0, CONTACT_SIZE)),
            metadata=np.array(metadata),
            coordinates=coordinates.astype(np.float64),
            solids=self.solids.table[own].copy(),
            points=self.solids.points,
            allowed=(allowed if allowed.any() else allowed[:0]).astype(np.float64),
            ground=NO_GROUND,
        )

    def _own_pairs(self) -> Mask:
        """Return which of the robot's solids collide. Those that overlap as it is drawn do not."""
        robot, solids = self._robot, self.robot_solids
        pairs = self._allowed[: len(solids.table), : len(solids.table)]
        pairs[:], x = solids.candidates(), at_rest(robot, robot.neutral())
        packed = Packed([self._island(robot, slice(0, len(pairs)), np.arange(len(x)))])
        found = np.empty((MAX_CONTACTS, CONTACT_SIZE))
        found = found[: touching(x, packed.constants[0], packed.p, found)]
        roots = np.take(robot.roots, solids.table[:, at.CARRIER].astype(int))
        for i, j in found[found[:, GAP] < 0][:, (FIRST, SECOND)].astype(int):
            pairs[i, j] = roots[i] != roots[j]
        return pairs
