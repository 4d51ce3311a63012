"""Multibody robots with their terrain and objects, and all that one step keeps for the next."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core import jit
from robot_dynamics.core.errors import RunError
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import mechanism, motion
from robot_dynamics.multibody.state import at_rest, split
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world import probes, stepper
from robot_dynamics.world import tables as column
from robot_dynamics.world.advance import advance
from robot_dynamics.world.assembly import Actuation, Assembly, Mover
from robot_dynamics.world.broad_phase import narrow_phase
from robot_dynamics.world.collision import collision, solids
from robot_dynamics.world.collision.collision import CONTACT_SIZE, FIRST, GAP, SECOND
from robot_dynamics.world.collision.pieces import on_pieces
from robot_dynamics.world.fixed.layout import ROUTINE
from robot_dynamics.world.heights import drop_range
from robot_dynamics.world.islands import step_islands
from robot_dynamics.world.mechanisms import step as mechanisms
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.step import MAX_VIOLATION, step
from robot_dynamics.world.stepper import Stepper, steps_by
from robot_dynamics.world.tables import CONTACTS, VIOLATION
from robot_dynamics.world.terrain import Ground
from robot_dynamics.world.touching import meeting, touching

_LAST_STRIDES = 50  # which get shorter as a robot is set down
_PENETRATION_WARNING = 0.005  # [m] at the start
_USUAL_CONTACTS = 64  # for which a query makes room at first
_NO_SCENE = Scene()


class RobotViews(NamedTuple):
    """One robot's part of a world. The arrays are views of the world's p."""

    p: Array
    tree: Tree
    drives: Array  # A row of `motor` for each joint, limp at first.
    record: Array
    state: slice  # Of the world's state.
    solids: slice  # Of `tables.solids`.


class World(Stepper):
    """The stepper of trees. Its state is that of each robot, followed by that of each object.

    A step is semi-implicit Euler. With `rk4`, one without contact or impact is RK4 instead. `tree`,
    `drives`, `record` and `solids` are the first robot's, and so are the contacts that it reports.
    """

    forces: Matrix  # Those of `sum_forces`, on each of `links`.
    _contacts: Matrix  # These three are among its `tables`.
    _counts: Array
    _all_solids: Matrix
    robot_solids: int  # How many of them are the robots'.

    steps = steps_by(advance)

    def __init__(
        self,
        tree: Tree,
        dt: float,
        ground: Ground | None = None,
        friction: float = 1.0,
        restitution: float = 0.0,
        self_collision: bool = False,
        rk4: bool = True,
        scene: Scene = _NO_SCENE,
        actuation: Actuation | None = None,
        least_inertias: Array | None = None,
        others: Sequence[Mover] = (),
    ) -> None:
        """The arguments are those of the first robot's `Mover`. `others` are further robots."""
        first = Mover(tree, bool(ground), self_collision, actuation, least_inertias)
        self._assembly = assembly = Assembly((first, *others), ground, scene)
        self._again = partial(World, tree, dt, ground, friction, restitution, self_collision, rk4)
        self._scene, self.geometry = scene, assembly.geometry
        settings = np.array((dt, friction, restitution, rk4, scene.sleep))
        self.packed = packed = assembly.pack(settings)
        super().__init__(packed.p, actuation.slices if actuation else {}, dt)
        self.options[stepper.RECORD] = packed.starts["record"]
        self.tables = tables = packed.views(self.p)
        self.robots = [self._views_of(k) for k in range(assembly.robots)]
        _, self.tree, self.drives, self.record, _, _ = self.robots[0]
        self.solids, self.links, self._pushed = assembly.solids[0], assembly.links, scene.pushed
        self._contacts, self._counts = tables.contacts, tables.counts
        self._all_solids, self.robot_solids = tables.solids, self.robots[-1].solids.stop
        self.forces = np.zeros((len(self.links), 3))
        self.probes = packed.view("probes", self.p)
        self.own_surfaces = assembly.surfaces
        for entity, mover in enumerate(assembly.movers):
            if mover.self_collision:
                self._exclude_overlapping(entity)

    def with_robots(self, others: Mapping[str, World], pushed: tuple[str, ...]) -> World:
        """Return a fresh world that also has the robots of these, by the prefix of their links."""
        own, scene = self._assembly.movers[0], self._scene._replace(pushed=pushed)
        movers = [world._assembly.movers[0]._replace(prefix=name) for name, world in others.items()]
        return self._again(scene, own.actuation, own.least_inertias, movers)

    def compile(self) -> tuple[Indices, Array]:
        constants = self._constants
        constants[column.DERIVATIVE] = jit.address(motion.derivative)
        constants[column.STEP] = first = jit.address(step)
        if (special := self.tables.entities[:, column.MECHANISM] > 0).any():
            constants[column.MECHANISMS] = mechanisms.address(self.tables)
            if not self.tables.entities[special, column.LINK_LENGTH].all():  # No cable takes RK4.
                constants[column.MECHANISM_DERIVATIVE] = jit.address(mechanism.derivative)
        if self._assembly.meet:
            constants[column.NARROW_PHASE] = jit.address(narrow_phase)
            first = jit.address(step_islands)
        probed = jit.address(probes.record if len(self.probes) else None)
        return np.array((first, probed), np.int64), constants[None]

    def first_probe(self, robot: int) -> int:
        """Return the row of `probes` at which a robot's start."""
        return sum(len(each.probes) for each in self._assembly.movers[:robot])

    def record_at_rest(self, state: Array, u: Array, p: Array) -> None:
        """Give the probes in its p, or in that of a copy, their readings before the first step."""
        functions, constants, _ = self.arguments
        probes.record_at_rest(functions[1], state, u, constants[0], p)

    def wrench(self, link: str | None) -> tuple[Array, Array]:
        push = self.tables.pushes[self._pushed.index(link) if link else 0]
        return push[column.FORCE : column.TORQUE], push[column.TORQUE :]

    def take_over(self, old: Stepper) -> None:
        """The motors keep their commands and their memory, but take their new gains."""
        assert isinstance(old, World)
        for robot, before in zip(self.robots, old.robots, strict=True):
            for columns in (np.s_[:, : motor.KP], np.s_[:, motor.BRAKE :]):
                robot.drives[columns] = before.drives[columns]
        self.tables.record[:] = old.tables.record
        self.probes[probes.READINGS] = old.probes[probes.READINGS]

    def check(self, time: float) -> None:
        status, limit = self.tables.status, len(self._contacts)
        if self._counts[CONTACTS] > limit:
            self._counts[:] = 0
            raise RunError(
                f"there are more contacts than the limit of {limit} at"
                f" t = {time:.3f} s. Use fewer or simpler collision shapes"
            )
        for own in np.flatnonzero(status[:, VIOLATION] > MAX_VIOLATION):
            status[own, VIOLATION] = 0.0
            raise RunError(self._unsolved(int(status[own, column.VIOLATED]), time))

    def notices(self, x: Array) -> list[str]:
        found = list(self._assembly.notices())
        if len(self._contacts) and (depth := self.penetration(x)) > _PENETRATION_WARNING:
            found.append(f"it starts {100 * depth:.1f} cm inside the ground or itself")
        if len(self.tables.entities) > 1:
            contacts, own = self.touching(x, everything=True), len(self.solids.table)
            contacts = contacts[contacts[:, (FIRST, SECOND)].max(axis=1) >= own]
            if np.min(contacts[:, GAP], initial=0.0) < -_PENETRATION_WARNING:
                first, second, gap = contacts[contacts[:, GAP].argmin(), (FIRST, SECOND, GAP)]
                other = f"'{self.link_of(second)}'" if second >= 0 else "the terrain"
                found.append(f"'{self.link_of(first)}' starts {-100 * gap:.1f} cm inside {other}")
        return found

    def link_of(self, solid: float) -> str:
        """Return the name of the link that a contact's FIRST or SECOND belongs to."""
        return self.links[int(self._all_solids[int(solid), solids.LINK])]

    @property
    def contacts(self) -> Array:
        """The robot's contacts in the latest step, as rows of `collision`."""
        kept = self._contacts[: int(self._counts[CONTACTS])]
        return kept[kept[:, FIRST] < len(self.solids.table)]

    def contact_forces(self) -> Array:
        """Return the latest step's force [N] on each of `solids.links`, in the world's axes."""
        self.sum_forces()
        return self.forces[: len(self.solids.links)].copy()

    @method
    def sum_forces(self) -> None:
        """Set `forces` to what the contacts of all robots add up to on each link."""
        contacts, forces = self._contacts, self.forces
        for link in range(len(forces)):
            forces[link, 0] = forces[link, 1] = forces[link, 2] = 0.0
        for i in range(min(int(self._counts[CONTACTS]), len(contacts))):
            if contacts[i, FIRST] < self.robot_solids:
                collision.add_forces(contacts[i : i + 1], self._all_solids, forces)

    def touching(self, x: Array, everything: bool = False) -> Array:
        """Return the robot's contacts with the terrain and itself in a state, without forces.

        With `everything`, x is the world's state, and the contacts are those of all entities.
        """
        x, last = np.array(x), len(self.tables.entities) if everything else 1
        found = self._query(touching, x, 0, last)
        if last > 1 or self._assembly.movers[0].self_collision:
            found = np.concatenate((found, self._query(meeting, x, 0, last)))
        return found

    def penetration(self, x: Array) -> float:
        """Return the robot's deepest overlap [m] with the terrain or with itself in a state."""
        return float(np.max(-self.touching(x)[:, GAP], initial=0.0))

    def set_down(self, x: Array) -> Array:
        """Return x with its first floating body lowered until it touches the ground.

        It stays under a mesh's ceiling, and does not land on a map's walls.
        """
        x, size = x.copy(), self.tree.size + self.solids.table[:, solids.BOUND].max(initial=0.0)
        if not (self._assembly.movers[0].on_plane and len(self.solids.table)):
            return x
        geometry = self._assembly.geometry
        top, bottom = drop_range(geometry, x[:3], size)
        walls = [-1 - k for k, own in enumerate(geometry.owners) if own.is_map]
        # It sinks in strides. At this speed, all that it could meet within one shows as a contact.
        falling, stride = at_rest(self.tree, split(self.tree, x)[0]), 0.05 * size
        falling[2], falling[9] = top, -stride / self.dt
        own = np.take(self.tree.roots, self.solids.table[:, at.CARRIER].astype(int)) == 0
        for _ in range(int((top - bottom) / stride) + _LAST_STRIDES):
            found = self.touching(falling)
            upward = found[:, collision.NORMAL + 2]
            below = own[found[:, FIRST].astype(int)] & (found[:, SECOND] < 0)
            below &= (upward > 0.01) & ~np.isin(found[:, SECOND], walls)
            drop = np.min(found[below, GAP] / upward[below], initial=stride)
            falling[2] -= drop
            if drop < 1e-9:
                x[2] = falling[2]
                break
        return x

    @cached_property
    def _constants(self) -> Array:
        """The constants, with the address of the code for terrain, which a plane does not need."""
        if not self._assembly.geometry.is_bare:
            self.tables.ground[ROUTINE] = jit.address(on_pieces)
        return self.packed.constants

    def _views_of(self, robot: int) -> RobotViews:
        tables, tree = self.tables, self._assembly.movers[robot].tree
        row = tables.entities[robot].astype(int).tolist()
        p = tables.trees[row[column.TREE] :][: row[column.PARAMETERS]]
        state, solid = row[column.STATE], row[column.SOLID]
        return RobotViews(
            p,
            tree.stored_in(p),
            tables.drives[row[column.DOF] :][tree.first_joint : tree.nv],
            tables.record[row[column.RECORD] :][: len(tree.joint_names) + 1],
            slice(state, state + row[column.SIZE] + row[column.ACTUATOR_STATES]),
            slice(solid, solid + row[column.SOLIDS]),
        )

    def _query(self, kernel: Callable[..., int], x: Array, first: int, last: int) -> Array:
        """Return the contacts that `touching` or `meeting` finds."""
        constants, found = self._constants, np.empty((_USUAL_CONTACTS, CONTACT_SIZE))
        if kernel is meeting:
            constants[column.NARROW_PHASE] = jit.address(narrow_phase)
        while (count := kernel(x, constants, self.p, first, last, found)) > len(found):
            found = np.empty((count, CONTACT_SIZE))
        return found[:count]

    def _exclude_overlapping(self, entity: int) -> None:
        """Keep those solids of an entity from colliding that overlap as it is drawn."""
        tree, row = self._assembly.movers[entity].tree, self.tables.entities[entity].astype(int)
        x = np.pad(at_rest(tree, tree.neutral()), (row[column.STATE], 0))
        found, count = self._query(meeting, x, entity, entity + 1), row[column.SOLIDS]
        allowed = self.packed.view("allowed", self.p)[row[column.ALLOWED] :]
        carriers = self._assembly.solids[entity].table[:, at.CARRIER].astype(int)
        for i, j in found[found[:, GAP] < 0][:, (FIRST, SECOND)].astype(int) - row[column.SOLID]:
            allowed[i * count + j] = tree.roots[carriers[i]] != tree.roots[carriers[j]]

    def _unsolved(self, constraint: int, time: float) -> str:
        """Describe the constraint that the solver could not keep."""
        movers = self._assembly.movers
        if constraint >= len(self._all_solids):
            name = self._assembly.loop_names[constraint - len(self._all_solids)]
            return (
                f"the loop or tie '{name}' came apart at t = {time:.3f} s, and no motion of its"
                " joints closes it. Check the lengths of its links, and any event that moves them"
            )
        if constraint < 0:
            dofs = self.tables.entities[:, column.DOF]
            entity = int(np.searchsorted(dofs, -1 - constraint, "right")) - 1
            tree, dof = movers[entity].tree, -1 - constraint - int(dofs[entity])
            name = movers[entity].prefix + tree.joint_names[dof - tree.first_joint]
            what = f"the end stop of joint '{name}'"
        else:
            what = f"the contact of link '{self.link_of(constraint)}'"
        masses = np.concatenate([mover.tree.axes[1:, at.MASS] for mover in movers])
        lightest = masses[masses > 0].min()
        return (
            f"{what} could not be solved at t = {time:.3f} s, and gave way. The usual cause is a"
            f" heavy body on a very light one: the moving bodies have {lightest:.3g}"
            f" to {masses.max():.3g} kg. Give the light links realistic masses and inertias"
        )
