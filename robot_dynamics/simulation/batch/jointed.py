"""Copies of a URDF robot, each with its own motors and contacts."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.core.jit import Array, Indices, threaded
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.models import discrete
from robot_dynamics.models.frames import Frame
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.models.urdf.parameters import JOINT_COLUMNS
from robot_dynamics.multibody import layout as at
from robot_dynamics.plant.jointed import JointedPhysics
from robot_dynamics.simulation.batch.copies import Copies, kick
from robot_dynamics.simulation.batch.draws import Keys
from robot_dynamics.world import step
from robot_dynamics.world.collision.collision import CONTACT_SIZE
from robot_dynamics.world.world import MAX_CONTACTS

_REMEMBERED = 48  # contacts, whose forces warm-start a copy's next step
_OF_MOTORS = {"kp": motor.KP, "kd": motor.KD, "ki": motor.KI}
_OF_CONTACTS = {"friction": step.FRICTION, "restitution": step.RESTITUTION}
_TARGETS = {
    "effort": motor.FEED_FORWARD,
    "position": motor.POSITION,
    "velocity": motor.VELOCITY,
}


@threaded
def _step(
    shared: tuple[Array, ...],
    trees: Array,
    settings: Array,
    drives: Array,
    remembered: Array,
    xs: Array,
    keys: Keys,
    ticks: Indices,
    layout: Indices,
    factor: Array,
    steps: int,
    contacts: Array,
) -> None:
    """A copy that diverges, or whose contacts are not solved, becomes NaN and is passed over."""
    nx, (solids, points, allowed, ground) = xs.shape[1], shared
    memory = scratch(0.0, 5, nx)
    states, w, links = memory[:2], memory[2][: drives.shape[1]], table(memory, 0, 0, at.LINK_SIZE)
    stride = 1 if factor.shape[1] else steps
    for n in range(len(xs)):
        own, sound = settings[n], True
        for i in range(nx):
            states[0, i], memory[2, i] = xs[n, i], 0.0
            sound &= abs(xs[n, i]) < DIVERGED
        for i in range(int(own[step.CONTACTS])):
            discrete.copy(remembered[n, i], contacts[0, i])
        tick = 0
        while sound and tick < steps:
            reached = step.run(
                trees[n], solids, points, allowed, ground, own, drives[n], contacts, links, w,
                states, memory[:0], tick, tick + stride,
            )  # fmt: skip
            sound, tick = reached == tick + stride, tick + stride
            own[step.CONTACTS] *= sound
            if factor.shape[1]:
                kick(layout, factor, keys[n], ticks[n] + tick - 1, states[tick % 2], memory[3:])
        own[step.CONTACTS] = min(own[step.CONTACTS], remembered.shape[1])
        for i in range(int(own[step.CONTACTS])):
            discrete.copy(contacts[0, i], remembered[n, i])
        for i in range(nx):
            xs[n, i] = states[steps % 2, i] if sound else math.nan
    release(memory)


class JointedCopies(Copies):
    model: Urdf
    cost = 50.0

    def __init__(self, physics: JointedPhysics, count: int, method: int) -> None:
        super().__init__(physics, count, method)
        tree, (array, *shared, settings, drives) = self.model.tree, physics.world.tables
        if method == discrete.EULER:
            raise InputError("a URDF robot steps by rk4 or semi_implicit.", "method")
        self._shared, self._touches = tuple(shared), physics.touches
        self._trees, self._settings = np.tile(array, (count, 1)), np.tile(settings, (count, 1))
        self._settings[:, step.RK4] *= method == discrete.RK4
        self._drives = np.tile(drives, (count, 1, 1))
        self._remembered = np.zeros((count, _REMEMBERED * physics.touches, CONTACT_SIZE))
        first_dof = at.HEADER + tree.axes.size
        self._axes = self._trees[:, at.HEADER : first_dof].reshape(count, -1, at.AXIS_SIZE)
        dofs = self._trees[:, first_dof:].reshape(count, -1, at.DOF_SIZE)[:, tree.first_joint :]
        self._motors = self._drives[:, tree.first_joint :]
        self._columns = {name: dofs[:, :, column] for name, column in JOINT_COLUMNS.items()}
        self._columns |= {name: self._motors[:, :, column] for name, column in _OF_MOTORS.items()}
        self._columns |= {name: self._settings[:, i : i + 1] for name, i in _OF_CONTACTS.items()}
        self._payloads: dict[str, Array] = {}

    @staticmethod
    def doubles(physics: JointedPhysics) -> int:
        array, *_, settings, drives = physics.world.tables
        return array.size + settings.size + drives.size + _REMEMBERED * CONTACT_SIZE

    def parameters(self) -> dict[str, Array]:
        """A payload comes on top of the model's own."""
        found = {name: values[0].copy() for name, values in self._columns.items() if values.size}
        return found | {f"payload.{link}": np.zeros(1) for link in self.model.tree.links}

    def check(self, name: str, value: Array) -> None:
        """The bounds are the model's own, but it does not read its file again."""
        key, _, link = name.partition(".")
        if link or name in _OF_CONTACTS:
            self.model.check({key: {link: value[0]} if link else value[0]})
        elif not name.startswith("max_"):
            with within(name):
                self.model.tree.sizes(value.tolist(), 0.0)
        elif value.min() <= 0:  # A limit may be infinite, as it is where the file has none.
            raise InputError(f"got {value.tolist()}; give values above 0.", name)

    def set(self, name: str, values: Array, rows: Indices) -> None:
        if name in self._columns:
            self._columns[name][rows] = values
            return
        link, tree = name.removeprefix("payload."), self.model.tree
        self._payloads.setdefault(link, np.zeros(len(self.x)))[rows] = values[:, 0]
        carrier = int(tree.links[link][at.CARRIER])
        body = np.tile(tree.axes[carrier], (len(rows), 1))
        for other, masses in self._payloads.items():
            if tree.links[other][at.CARRIER] == carrier:
                _add_point_mass(body, masses[rows, None], tree.links[other][at.LINK_ORIGIN :])
        self._axes[rows, carrier] = body

    def forget(self, rows: Indices) -> None:
        self._drives[rows, :, motor.BRAKE :] = 0.0
        self._settings[rows, step.CONTACTS : step.ORDER] = 0.0

    def command(self, inputs: dict[str, Array]) -> None:
        self.u[:] = inputs["effort"]
        for name, column in _TARGETS.items():
            self._motors[:, self.model.driven, column] = inputs.get(name, math.nan)

    def odometries(self, frame: Frame, rows: Indices) -> Array:
        return frame.odometries(self.x[rows], self.u[rows], self.model.p)

    def step(self, rows: slice, steps: int) -> None:
        _step(
            self._shared, self._trees[rows], self._settings[rows], self._drives[rows],
            self._remembered[rows], self.x[rows], self.keys[rows], self.ticks[rows],
            self.model.space.layout, self.factor, steps,
            np.empty((2, MAX_CONTACTS * self._touches, CONTACT_SIZE)),
        )  # fmt: skip


def _add_point_mass(bodies: Array, masses: Array, point: Array) -> None:
    """Do to each row of a table of axes what `add_payloads` does to one robot's description.

    That takes a new tree for each robot, and a batch may draw thousands at every reset.
    """
    own, centers = bodies[:, at.MASS, None].copy(), bodies[:, at.CENTER : at.SECOND_MOMENT]
    r, share = point - centers, masses / np.maximum(own + masses, 1e-300)
    x, y, z = r.T
    moments = np.column_stack((y * y + z * z, x * x + z * z, x * x + y * y, -x * y, -x * z, -y * z))
    bodies[:, at.SECOND_MOMENT :] += own * share * moments
    bodies[:, at.MASS, None] += masses
    centers += share * r
