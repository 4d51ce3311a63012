"""A multibody robot with its terrain and objects, and all that one step keeps for the next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core import jit
from robot_dynamics.core.errors import RunError
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.state import at_rest, inertias, split
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world import islands, stepper
from robot_dynamics.world.advance import advance
from robot_dynamics.world.assembly import Assembly
from robot_dynamics.world.collision import collision, solids
from robot_dynamics.world.collision.collision import FIRST, GAP, SECOND
from robot_dynamics.world.islands import CONTACTS, OBJECTS, ROBOT, TOGETHER, VIOLATION, Packed
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.step import MAX_VIOLATION, step
from robot_dynamics.world.stepper import Stepper, steps_by
from robot_dynamics.world.terrain import CENTER, HALF, Ground
from robot_dynamics.world.touching import MAX_CONTACTS, robot_meets_object, touching

_LAST_STRIDES = 50  # which get shorter as a robot is set down
_PENETRATION_WARNING = 0.005  # [m] at the start
_NO_SCENE = Scene()


class Actuation(NamedTuple):
    """What a robot's model adds to its tree for actuators other than the joints' motors."""

    p: Array  # The model's, which starts with the tree.
    slices: Mapping[str, slice]  # Where p has the surroundings.
    states: int = 0  # How many follow the tree's in the robot's state.
    step: int = 0  # `Multibody.actuator_step`


class World(Stepper):
    """The stepper of a tree. Its state is the robot's, followed by that of each loose object.

    A step is semi-implicit Euler. With `rk4`, one without contact or impact is RK4 instead. `tree`
    and `drives` are views of p. `drives` has a row of `motor` for each joint, limp at first.
    """

    forces: Matrix  # Those of `sum_forces`, on the links of the robot and then of the objects.
    _contacts: Matrix  # These two are tables of the robot's island.
    _status: Array
    _all_solids: Matrix
    _own_solids: int  # How many of them are the robot's.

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
    ) -> None:
        """`least_inertias` are those of `state.inertias`, if the caller has them."""
        self._actuation = actuation = actuation or Actuation(tree.array, {})
        self._assembly = assembly = Assembly(tree, ground, scene, self_collision)
        size = tree.nq + tree.nv + actuation.states
        parts = assembly.islands(actuation.p, np.array((dt, friction, restitution, rk4)), size)
        self.packed = packed = Packed(parts)
        super().__init__(packed.p, actuation.slices, dt)
        packed.constants[:, islands.ROBOT_SIZE] = size
        self.options[stepper.RECORD] = packed.starts[ROBOT]["record"]
        self._islands = [packed.views(k, self.p) for k in range(len(parts))]
        self._robot, self._pushed = self._islands[ROBOT], scene.pushed
        self.tree, self.solids = tree.stored_in(self.p), assembly.robot_solids
        self.drives = self._robot.drives[assembly.tree.first_joint :]
        if least_inertias is None:
            least_inertias = inertias(tree)[0]
        self.drives[:, motor.LEAST_INERTIA] = least_inertias
        self.record = self._robot.record
        self._ground = assembly.ground if ground else assembly.ground[:0]
        self._found = np.empty_like(self._robot.contacts)
        self._contacts, self._status = self._robot.contacts, self._robot.status
        self._all_solids, self._own_solids = assembly.solids.table, len(self.solids.table)
        self.forces = np.zeros((len(assembly.solids.links), 3))

    def compile(self) -> tuple[Indices, Array]:
        constants = self.packed.constants
        constants[:, islands.DERIVATIVE] = jit.address(motion.derivative)
        meets = jit.address(robot_meets_object if len(constants) > 1 else None)
        return np.array((jit.address(step), meets, self._actuation.step), np.int64), constants

    def wrench(self, link: str | None) -> tuple[Array, Array]:
        push = self._robot.pushes[self._pushed.index(link) if link else 0]
        return push[islands.FORCE : islands.TORQUE], push[islands.TORQUE :]

    def take_over(self, old: Stepper) -> None:
        """The motors keep their commands and their memory, but take their new gains."""
        assert isinstance(old, World)
        for columns in (np.s_[:, : motor.KP], np.s_[:, motor.BRAKE :]):
            self.drives[columns] = old.drives[columns]
        self.record[:] = old.record

    def check(self, time: float) -> None:
        for k, island in enumerate(self._islands[:TOGETHER]):
            count, violation, constraint = island.status[[CONTACTS, VIOLATION, islands.VIOLATED]]
            if count > MAX_CONTACTS:
                island.status[CONTACTS] = 0
                raise RunError(
                    f"there are more contacts than the limit of {MAX_CONTACTS} at"
                    f" t = {time:.3f} s. Use fewer or simpler collision shapes"
                )
            if violation > MAX_VIOLATION:
                island.status[VIOLATION] = 0.0
                raise RunError(self._unsolved(int(constraint) + k * len(self.solids.table), time))

    def notices(self, x: Array) -> list[str]:
        found = list(self._assembly.notices())
        if len(self._found) and (depth := self.penetration(x)) > _PENETRATION_WARNING:
            found.append(f"it starts {100 * depth:.1f} cm inside the ground or itself")
        if len(self._islands) > 1:
            found += [text for _, text in sorted(self._object_overlaps(x))[:1]]
        return found

    @property
    def contacts(self) -> Array:
        """The robot's contacts in the latest step, as rows of `collision`."""
        kept = self._robot.contacts[: int(self._robot.status[CONTACTS])]
        return kept if len(self._islands) == 1 else kept[kept[:, FIRST] < len(self.solids.table)]

    def contact_forces(self) -> Array:
        """Return the latest step's force [N] on each of `solids.links`, in the world's axes."""
        self.sum_forces()
        return self.forces[: len(self.solids.links)].copy()

    @method
    def sum_forces(self) -> None:
        """Set `forces` to what the robot's `contacts` add up to on each link."""
        contacts, forces = self._contacts, self.forces
        for link in range(len(forces)):
            forces[link, 0] = forces[link, 1] = forces[link, 2] = 0.0
        for i in range(min(int(self._status[CONTACTS]), len(contacts))):
            if contacts[i, FIRST] < self._own_solids:
                collision.add_forces(contacts[i : i + 1], self._all_solids, forces)

    def touching(self, x: Array, island: int = ROBOT) -> Array:
        """Return the contacts that a state has, without their forces."""
        count = touching(np.array(x), self.packed.constants[island], self.p, self._found)
        return self._found[:count].copy()

    def penetration(self, x: Array) -> float:
        """Return the robot's deepest overlap [m] with the terrain or with itself in a state."""
        return float(np.max(-self.touching(x)[:, GAP], initial=0.0))

    def set_down(self, x: Array) -> Array:
        """Return x with its first floating body lowered until it touches the ground."""
        x, size = x.copy(), self.tree.size + self.solids.table[:, solids.BOUND].max(initial=0.0)
        if not (len(self._ground) and len(self.solids.table)):
            return x
        plane, boxes = self._ground[0], self._ground[1:]
        normal, origin = plane[CENTER - 3 : CENTER], plane[CENTER:HALF]
        floor = origin[2] - normal[:2] @ (x[:2] - origin[:2]) / normal[2]
        extents = np.einsum(
            "bij,bi->bj", np.abs(boxes[:, :CENTER]).reshape(-1, 3, 3), boxes[:, HALF:]
        )
        near = (np.abs(boxes[:, CENTER : CENTER + 2] - x[:2]) < extents[:, :2] + size).all(axis=1)
        top = np.max((boxes[:, CENTER + 2] + extents[:, 2])[near], initial=floor)
        # It sinks in strides. At this speed, all that it could meet within one shows as a contact.
        falling, stride = at_rest(self.tree, split(self.tree, x)[0]), 0.05 * size
        falling[2], falling[9] = top + size / normal[2], -stride / self.dt
        own = np.take(self.tree.roots, self.solids.table[:, at.CARRIER].astype(int)) == 0
        for _ in range(int((falling[2] - floor + size / normal[2]) / stride) + _LAST_STRIDES):
            found = self.touching(falling)
            upward = found[:, collision.NORMAL + 2]
            below = own[found[:, FIRST].astype(int)] & (found[:, SECOND] < 0)
            below &= upward > 0.01
            drop = np.min(found[below, GAP] / upward[below], initial=stride)
            falling[2] -= drop
            if drop < 1e-9:
                x[2] = falling[2]
                break
        return x

    def _object_overlaps(self, x: Array) -> Iterator[tuple[float, str]]:
        """Yield the gap [m] and a warning for each deep overlap of an object in a state."""
        own = len(self.solids.table)
        for island, links in (
            (OBJECTS, self._assembly.links[own:]),
            (TOGETHER, self._assembly.links),
        ):
            for first, second, gap in self.touching(x, island)[:, (FIRST, SECOND, GAP)]:
                if gap < -_PENETRATION_WARNING and (island == OBJECTS or second >= own):
                    other = f"'{links[int(second)]}'" if second >= 0 else "the terrain"
                    yield gap, f"'{links[int(first)]}' starts {-100 * gap:.1f} cm inside {other}"

    def _unsolved(self, constraint: int, time: float) -> str:
        """Describe the constraint that the solver could not keep."""
        tree = self._assembly.tree
        if constraint < 0:
            what = f"the end stop of joint '{tree.joint_names[constraint]}'"
        else:
            what = f"the contact of link '{self._assembly.links[constraint]}'"
        masses = tree.axes[1:, at.MASS]
        lightest = masses[masses > 0].min()
        return (
            f"{what} could not be solved at t = {time:.3f} s, and gave way. The usual cause is a"
            f" heavy body on a very light one: the moving bodies have {lightest:.3g}"
            f" to {masses.max():.3g} kg. Give the light links realistic masses and inertias"
        )
