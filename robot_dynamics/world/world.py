"""A robot on its ground, with all that one step remembers for the next."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core.errors import RunError
from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.motion import BODY
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world import step
from robot_dynamics.world.collision import collision, solids
from robot_dynamics.world.terrain import CENTER, HALF, NO_GROUND, Ground

MAX_CONTACTS = 2000
_LAST_STRIDES = 50  # which get shorter as a robot is set down
_POSES = 16  # in which inertias are sampled
_NO_HISTORY = np.empty((0, 0))


def split(tree: Tree, x: Array) -> tuple[Array, Array]:
    """Return q and v of a state or of a batch of them. `motion` has the layout of x."""
    first, joints = BODY * len(tree.bodies), len(tree.joint_names)
    bodies = [x[..., start : start + BODY] for start in range(0, first, BODY)]
    twists = [
        np.array((*unrotate(quat(body.T, 3), vec(body.T, 7)), *vec(body.T, 10))).T
        for body in bodies
    ]
    q = np.concatenate([*(body[..., :7] for body in bodies), x[..., first : first + joints]], -1)
    return q, np.concatenate([*twists, x[..., first + joints :]], -1)


def at_rest(tree: Tree, q: Array) -> Array:
    """Return the state that is at q, and does not move."""
    first = 7 * len(tree.bodies)
    bodies = np.pad(q[:first].reshape(-1, 7), ((0, 0), (0, 6)))
    return np.concatenate((bodies, q[first:], np.zeros(len(q) - first)), axis=None)


def sample_poses(tree: Tree) -> Array:
    """Return some q that are spread over the joints' ranges, and are always the same."""
    qs, first = np.tile(tree.neutral(), (_POSES, 1)), 7 * len(tree.bodies)
    lower, upper = tree.of_joints[:, (at.LOWER, at.UPPER)].T
    reach = np.where(tree.slides, 0.5, math.pi)
    lower, upper = (
        np.maximum(lower, qs[0, first:] - reach),
        np.minimum(upper, qs[0, first:] + reach),
    )
    qs[1:, first:] = np.random.default_rng(0).uniform(lower, upper, qs[1:, first:].shape)
    return qs


def inertias(tree: Tree) -> tuple[Array, Array]:
    """Return the least inertia that each joint meets with the others free, and the most if not."""
    robot, first = Robot(tree, vectorised=False), tree.first_joint
    M = robot.mass_matrix(sample_poses(tree))
    mobility = np.linalg.pinv(M, 1e-14, hermitian=True).diagonal(axis1=1, axis2=2)
    return 1.0 / mobility.max(axis=0)[first:], M.diagonal(axis1=1, axis2=2).max(axis=0)[first:]


class World:
    """`drives` has a row of `actuators` for each joint; at first they are limp.

    A step is semi-implicit Euler. With `rk4`, one without contact or impact is RK4 instead.
    """

    def __init__(
        self,
        tree: Tree,
        dt: float,
        ground: Ground | None = None,
        friction: float = 1.0,
        restitution: float = 0.0,
        self_collision: bool = False,
        rk4: bool = True,
    ) -> None:
        self.tree, self.dt = tree, dt
        self.solids = solids.Solids(tree, bool(ground or self_collision))
        self._ground = ground.table() if ground else NO_GROUND
        table = self.solids.table
        one_tree = not any(tree.roots[1:])
        allowed = self.solids.candidates() if self_collision else np.empty((0, 0), dtype=bool)
        order = np.flatnonzero(allowed.any(axis=1))
        self._settings = np.array(
            (dt, friction, restitution, rk4, one_tree, 0, 0, 0, 0, *order), dtype=float
        )
        self._allowed = allowed.astype(np.float64)
        self._shared = tree.array, table, self.solids.points, self._allowed
        self._contacts = np.empty((2, MAX_CONTACTS if len(table) else 0, collision.CONTACT_SIZE))
        if len(order):  # What overlaps within one robot as it is drawn is meant to.
            found = self.touching(at_rest(tree, tree.neutral()), NO_GROUND)
            pairs = found[found[:, collision.GAP] < 0][:, (collision.FIRST, collision.SECOND)]
            roots = np.take(tree.roots, table[:, at.CARRIER].astype(int))
            for i, j in pairs.astype(int):
                self._allowed[i, j] = roots[i] != roots[j]

        self._drives = np.zeros((tree.nv, motor.DRIVE_SIZE))
        self.drives = self._drives[tree.first_joint :]
        self.drives[:, (motor.POSITION, motor.VELOCITY)] = math.nan
        self.drives[:, motor.QUICKNESS] = 1.0
        if tree.joint_names:
            self.drives[:, motor.LEAST_INERTIA] = inertias(tree)[0]
        self.push({})

    @property
    def tables(self) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
        """The first arguments of `step.run`, from the tree to the drives."""
        return *self._shared, self._ground, self._settings, self._drives

    def push(self, wrenches: dict[str, Array]) -> None:
        """From now on, apply a force and a torque at each link's origin, in the world's axes."""
        links = np.array([self.tree.link(name) for name in wrenches]).reshape(-1, at.LINK_SIZE)
        w = np.concatenate((np.zeros(self.tree.nv), *wrenches.values()))
        self._arguments = *self.tables, self._contacts, links, w

    def run(self, states: Array, first: int, last: int, history: Array = _NO_HISTORY) -> int:
        """Fill a ring of states from tick `first` on to `last`, and return the last sound tick.

        `history` is a ring for each step's motor efforts, followed by its deepest overlap [m].
        """
        tick = step.run(*self._arguments, states, history, first, last)
        if tick < last and self._settings[step.CONTACTS] > MAX_CONTACTS:
            self._settings[step.CONTACTS] = 0
            raise RunError(
                f"there are more contacts than the limit of {MAX_CONTACTS} at"
                f" t = {tick * self.dt:.3f} s. Use fewer or simpler collision shapes"
            )
        if tick < last and self._settings[step.UNSOLVED] > step.MOST_UNSOLVED:
            self._settings[step.UNSOLVED] = 0.0
            raise RunError(self._unsolved(tick * self.dt))
        return tick

    def _unsolved(self, time: float) -> str:
        """Describe the constraint that the solver could not keep."""
        tree, culprit = self.tree, int(self._settings[step.CULPRIT])
        if culprit < 0:
            what = f"the end stop of joint '{tree.joint_names[-1 - culprit - tree.first_joint]}'"
        else:
            link = self.solids.links[int(self.solids.table[culprit, solids.LINK])]
            what = f"the contact of link '{link}'"
        masses = tree.axes[1:, at.MASS]
        lightest = masses[masses > 0].min()
        return (
            f"{what} could not be solved at t = {time:.3f} s, and gave way. The usual cause is a"
            f" heavy body on a very light one: the moving bodies have {lightest:.3g} to"
            f" {masses.max():.3g} kg. Give the light links realistic masses and inertias"
        )

    def advance(self, x: Array, dt: float) -> None:
        """Move x on by any time [s], in steps of at most its own. If it diverges, x is NaN."""
        steps, states = max(1, math.ceil(dt / self.dt - 1e-6)), np.array((x, x))
        self._settings[step.DT] = dt / steps
        x[:] = states[steps % 2] if self.run(states, 0, steps) == steps else math.nan
        self._settings[step.DT] = self.dt

    @property
    def contacts(self) -> Array:
        """The latest step's, as rows of `collision`."""
        return self._contacts[0, : int(self._settings[step.CONTACTS])]

    def contact_forces(self) -> Array:
        """Return the latest step's force [N] on each of `solids.links`, in the world's axes."""
        forces = np.zeros((len(self.solids.links), 3))
        collision.add_forces(self.contacts, self.solids.table, forces)
        return forces

    def touching(self, x: Array, ground: Array | None = None) -> Array:
        """Return the contacts that a state has, without their forces."""
        table, found = self._ground if ground is None else ground, self._contacts[1]
        return found[
            : step.touching(*self._shared, table, self._settings, np.array(x), found)
        ].copy()

    def penetration(self, x: Array) -> float:
        """Return the deepest overlap [m] in a state."""
        return float(np.max(-self.touching(x)[:, collision.GAP], initial=0.0))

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
            below = own[found[:, collision.FIRST].astype(int)] & (found[:, collision.SECOND] < 0)
            below &= upward > 0.01
            drop = np.min(found[below, collision.GAP] / upward[below], initial=stride)
            falling[2] -= drop
            if drop < 1e-9:
                x[2] = falling[2]
                break
        return x
