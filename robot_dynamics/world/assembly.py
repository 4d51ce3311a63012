"""Building a world's tables from its robots, its objects and its terrain."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core import jit
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.entities import in_world
from robot_dynamics.multibody.reading.description import Loop
from robot_dynamics.multibody.state import inertias
from robot_dynamics.multibody.tree import LOOP_EQUATIONS, Tree
from robot_dynamics.world import surfaces
from robot_dynamics.world import tables as column
from robot_dynamics.world.broad_phase import PLACED_SIZE, bounds_of
from robot_dynamics.world.collision import box_tree
from robot_dynamics.world.collision.collision import CONTACT_SIZE
from robot_dynamics.world.collision.solids import FIRST, LINK, SURFACE, Solids
from robot_dynamics.world.islands import step_islands
from robot_dynamics.world.probes import Probe, table_of
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.surfaces import ModelFriction
from robot_dynamics.world.tables import Neighbors, Packed, Tables
from robot_dynamics.world.terrain import Ground, static_geometry

# A step may have so many contacts for each robot, and so many more for each solid of an object.
CONTACTS_A_ROBOT, CONTACTS_A_SOLID = 2000, 24
_compile_islands = functools.partial(jit.address, step_islands)


class Actuation(NamedTuple):
    """What a robot's model adds to its tree for actuators other than the joints' motors."""

    p: Array  # The model's, which starts with the tree.
    slices: Mapping[str, slice]  # Where p has the surroundings.
    states: int = 0  # How many follow the tree's in the robot's state.
    step: int = 0  # `Multibody.actuator_step`
    inputs: int = 0  # How many of the world's u are the robot's.
    mounts: tuple[str, ...] = ()  # The link of each of the actuators' mounts.


class Mover(NamedTuple):
    """An entity as a world takes it: a robot, or an object."""

    tree: Tree
    on_plane: bool = True  # Whether it meets the ground's plane.
    self_collision: bool = False
    actuation: Actuation | None = None
    least_inertias: Array | None = None  # Those of `state.inertias`, if the caller has them.
    prefix: str = ""  # Before the names of its links and joints, in pushes and in messages.
    probes: tuple[Probe, ...] = ()
    friction: ModelFriction = ModelFriction()


class Assembly:
    """The entities of a world. `movers` and `solids` have an item for each, the robots' first."""

    def __init__(self, robots: Sequence[Mover], ground: Ground | None, scene: Scene) -> None:
        self._scene, self.robots = scene, len(robots)
        floor, gravity = ground or scene.floor, robots[0].tree.array[at.GRAVITY]
        trees = (Tree(in_world(entity), False, gravity) for entity in scene.objects)
        first = robots[0]._replace(probes=scene.probes, friction=scene.friction)
        self.movers = [first, *robots[1:], *(Mover(tree, bool(floor)) for tree in trees)]
        needed = bool(ground or scene.fixed or scene.needs_solids or len(self.movers) > 1)
        self.solids = [Solids(each.tree, needed or each.self_collision) for each in self.movers]
        met = floor if any(each.on_plane for each in self.movers) else None
        self.geometry = static_geometry(met, scene.fixed)
        self.meet = len(self.movers) > 1 or robots[0].self_collision  # Whether solids can.
        if self.meet:
            jit.expect(_compile_islands)
        self.loop_names: list[str] = []  # By the rows of `loops`, once it is packed.
        self._loop_ends: list[str] = []  # The links of each row's two frames, or nothing.
        # The name of each link that has a solid, by its index in the column LINK.
        pairs = zip(self.movers, self.solids, strict=True)
        self.links = [mover.prefix + link for mover, own in pairs for link in own.links]

    def pack(self, settings: Array) -> Packed:
        """Return the tables at a fresh start."""
        movers, (solids, points) = self.movers, self._joined_solids()
        trees = [each.actuation.p if each.actuation else each.tree.array for each in movers]
        squares = [
            own.candidates() if each.self_collision else np.empty(0)
            for each, own in zip(movers, self.solids, strict=True)
        ]
        entities, pushes = self._entities(trees, squares), self._pushes()
        loops = self._loops(entities)
        np.add.at(entities[:, column.PUSHES], pushes[:, column.PUSHED].astype(int), 1)
        robots, counts = movers[: self.robots], entities[:, column.SOLIDS].astype(int)
        limit = CONTACTS_A_ROBOT * self.robots + CONTACTS_A_SOLID * counts[self.robots :].sum()
        tables = Tables(
            trees=np.concatenate(trees),
            settings=settings,
            pushes=pushes,
            drives=np.concatenate([_drives(each) for each in movers]),
            applied=np.zeros(sum(each.tree.nv for each in robots)),
            record=np.zeros(sum(len(each.tree.joint_names) + 1 for each in robots)),
            surfaces=self._surfaces_in_effect(),
            status=np.zeros((len(movers), column.STATUS_SIZE)),
            counts=np.zeros(column.COUNTS_SIZE),
            loops=loops,
            contacts=np.zeros((limit if len(solids) else 0, CONTACT_SIZE)),
            entities=entities,
            owners=np.repeat(np.arange(len(movers)), counts).astype(np.float64),
            solids=solids,
            points=points,
            ground=self.geometry.array,
        )
        size = int(entities[:, (column.SIZE, column.ACTUATOR_STATES)].sum()) * self.meet
        count = len(solids) * self.meet
        neighbors = Neighbors(
            seen=np.zeros(size),
            placed=np.zeros((count, PLACED_SIZE)),
            order=np.zeros(count),
            nodes=np.zeros((box_tree.node_count(count), box_tree.NODE_SIZE)),
            bounds=np.concatenate([bounds_of(own) for own in self.solids]),
            allowed=np.concatenate(squares, axis=None),
            ties=loops[loops[:, 0] != loops[:, 1], : column.LOOP],
        )
        packed = Packed(tables, neighbors, self._probes())
        packed.constants[column.ROBOTS] = self.robots
        return packed

    def notices(self) -> Iterator[str]:
        """Yield a warning for each kind of collision that is left out or approximate."""
        for entity, own in zip(self._scene.objects, self.solids[self.robots :], strict=True):
            if not (own.links or entity.description.cable):
                yield f"the object '{entity.name}' has no <collision>, so it falls through all else"
        bare = self.movers[0].tree.nv and not self.solids[0].links
        if bare and (self.geometry.has_plane or self._scene.fixed or self._scene.objects):
            yield "no link has a <collision>, so nothing rests on the ground or touches an object"
        yield from dict.fromkeys(notice for own in self.solids for notice in own.notices)

    def _entities(self, trees: list[Array], squares: list[Array]) -> Array:
        rows = np.zeros((len(self.movers), column.ENTITY_SIZE))
        lengths = np.zeros((len(rows) + 1, 7))  # Of its parts of the tables that it has starts in.
        for k, (mover, own) in enumerate(zip(self.movers, self.solids, strict=True)):
            tree, row, size = mover.tree, rows[k], mover.tree.nq + mover.tree.nv
            actuation = mover.actuation or Actuation(tree.array, {})
            lengths[k + 1] = (
                len(trees[k]), size + actuation.states, actuation.inputs, tree.nv,
                len(tree.joint_names) + 1, len(own.table), squares[k].size,
            )  # fmt: skip
            row[column.SIZE : column.INPUT] = size, actuation.states, actuation.step
            resisted = tree.dofs[: tree.first_joint, (at.ROTOR, at.DAMPING)].any()
            row[column.ON_PLANE] = mover.on_plane
            row[column.ONE_TREE] = not (any(tree.roots[1:]) or resisted)
            row[column.RADIUS], row[column.IS_ROBOT] = tree.size, k < self.robots
        starts = column.TREE, column.STATE, column.INPUT, column.DOF, column.RECORD, column.SOLID
        rows[:, (*starts, column.ALLOWED)] = np.cumsum(lengths[:-1], axis=0)
        rows[:, (column.PARAMETERS, column.SOLIDS)] = lengths[1:, (0, 5)]
        rows[lengths[1:, 6] == 0, column.ALLOWED] = -1
        return rows

    def _loops(self, entities: Array) -> Array:
        """Return the table `loops`, and note in `entities` what each needs of `mechanisms`."""
        rows, self.loop_names, self._loop_ends = [np.empty((0, column.LOOP_POINT))], [], []
        for k, (mover, row) in enumerate(zip(self.movers, entities, strict=True)):
            tree, description = mover.tree, mover.tree.description
            ties = [loop for loop in description.loops if loop.second not in (None, *tree.links)]
            own = [np.append((k, k), loop) for loop in tree.loops]
            for tie in ties:
                other, link = self._places[tie.second or ""]
                second = self.movers[other].tree.mounted(link, tie.T_SB)
                ends = k, other if second[at.CARRIER] else k, LOOP_EQUATIONS[tie.kind]
                own.append(np.hstack((ends, tree.mounted(tie.first, tie.T_FA), second)))
            if own or len(tree.balls) or description.cable:
                row[column.MECHANISM] = 1.0
                row[column.EQUATIONS] = sum(loop[column.LOOP + at.COUNT] for loop in own)
                row[column.LINK_LENGTH : column.DRAG + 1] = description.cable or 0.0
                row[column.ONE_TREE] *= not (description.cable or tree.is_anchored or ties)
            rows += [loop[None] for loop in own]
            self.loop_names += [mover.prefix + loop.name for loop in (*tree.closures, *ties)]
            for loop in (*tree.closures, *ties):
                links = (loop.first, loop.second or "") if isinstance(loop, Loop) else ("", "")
                self._loop_ends += [mover.prefix * (name in tree.links) + name for name in links]
        return np.pad(np.concatenate(rows), ((0, 0), (0, column.LOOP_SIZE - column.LOOP_POINT)))

    @cached_property
    def _places(self) -> dict[str, tuple[int, str]]:
        """Each link's entity and its name there, by its name in the world."""
        movers = reversed(list(enumerate(self.movers)))
        return {each.prefix + link: (k, link) for k, each in movers for link in each.tree.links}

    def _joined_solids(self) -> tuple[Array, Array]:
        """Return the tables of all solids, and of their points."""
        tables = [own.table for own in self.solids]
        sizes = np.array([(len(o.points), len(o.links), len(o.surfaces)) for o in self.solids])
        solids, starts = np.concatenate(tables), np.cumsum(sizes, axis=0) - sizes
        solids[:, (FIRST, LINK, SURFACE)] += np.repeat(starts, list(map(len, tables)), axis=0)
        points = np.concatenate([own.points for own in self.solids])
        return solids, points

    @cached_property
    def surfaces(self) -> Array:
        """The table of surfaces, before a model's `friction` has replaced any coefficient."""
        fixed = (surfaces.row_of(own.surface) for own in self.geometry.owners[::-1])
        return np.vstack((*(own.surfaces for own in self.solids), *fixed))

    def _surfaces_in_effect(self) -> Array:
        """Return `surfaces` with each robot's `friction`. The first one's holds for all else."""
        table, shared, start = self.surfaces.copy(), self._scene.friction, 0
        table[:, surfaces.COEFFICIENTS] = surfaces.coefficients(table, shared.given)
        for robot, own in zip(self.movers[: self.robots], self.solids, strict=False):
            rows, (usual, given) = table[start : start + len(own.surfaces)], robot.friction
            rows[:, surfaces.COEFFICIENTS] = surfaces.coefficients(own.surfaces, given)
            rows[:, surfaces.USUAL] = math.nan if usual == shared.usual else usual
            start += len(rows)
        return table

    def _probes(self) -> Array:
        rows = []
        for entity, (mover, own) in enumerate(zip(self.movers, self.solids, strict=True)):
            for probe in mover.probes:
                links = {mover.prefix + link: link for link in probe.links}
                shaped = [own.links[int(i)] for i in own.table[:, LINK]]
                named = map(links.get, (*self._scene.pushed, *self._loop_ends))
                mounts = mover.actuation.mounts if mover.actuation else ()
                rows.append(probe.row(entity, mover.tree, [*shaped, *named, *mounts]))
        return table_of(rows)

    def _pushes(self) -> Array:
        pushes = np.zeros((len(self._scene.pushed), column.PUSH_SIZE))
        for push, name in zip(pushes, self._scene.pushed, strict=True):
            entity, link = self._places[name]
            push[: at.LINK_SIZE], push[column.PUSHED] = self.movers[entity].tree.links[link], entity
        return pushes


def _drives(mover: Mover) -> Array:
    """Return an entity's rows of `motor`, all limp."""
    tree, least = mover.tree, mover.least_inertias
    drives = np.zeros((tree.nv, motor.DRIVE_SIZE))
    drives[:, (motor.POSITION, motor.VELOCITY, motor.LAG_GAIN)] = math.nan, math.nan, 1.0
    if tree.joint_names:
        drives[tree.first_joint :, motor.LEAST_INERTIA] = (
            inertias(tree)[0] if least is None else least
        )
    return drives
