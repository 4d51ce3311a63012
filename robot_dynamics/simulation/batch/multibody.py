"""Copies of a multibody robot, each with its own motors, contacts and objects."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.jit import Array, Indices, threaded
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.noise import Keys
from robot_dynamics.core.rows import copy
from robot_dynamics.models import discrete
from robot_dynamics.models.frames import Frame
from robot_dynamics.models.model import Multibody
from robot_dynamics.models.urdf.parameters import JOINT_COLUMNS
from robot_dynamics.multibody import layout as at
from robot_dynamics.plant.physics import Physics
from robot_dynamics.simulation.batch.copies import Copies
from robot_dynamics.world import islands
from robot_dynamics.world.advance import advance
from robot_dynamics.world.collision.collision import CONTACT_SIZE
from robot_dynamics.world.disturbances import GUST
from robot_dynamics.world.stepper import loop

_KEPT_CONTACTS = 48  # whose forces warm-start a copy's next step
_OF_MOTORS = {"kp": motor.KP, "kd": motor.KD, "ki": motor.KI}
_OF_CONTACTS = {"friction": islands.FRICTION, "restitution": islands.RESTITUTION}
_TARGETS = {"position": motor.POSITION, "velocity": motor.VELOCITY}
_run = loop(advance)


@threaded
def _step(
    stepper: tuple[Indices, Array, Array],
    layout: Indices,
    factor: Array,
    copies: tuple[Array, Keys, Array, Array, Array, Indices],
    steps: int,
) -> None:
    """Run the plant's loop on each copy. One that diverges, or is not solved, becomes NaN."""
    (functions, constants, options), (airs, keys, us, ps, states, ticks) = stepper, copies
    ring = scratch(0.0, 2, states.shape[1])
    for n in range(len(states)):
        first, last = ticks[n], ticks[n] + steps
        copy(states[n], ring[first % 2])
        reached = _run(
            functions, constants, options, layout, factor, airs[n], keys[n],
            us[n], ps[n], ring, table(ring, 0, 0, 0), first, last,
        )  # fmt: skip
        for i in range(states.shape[1]):
            states[n, i] = ring[last % 2, i] if reached == last else math.nan
    release(ring)


class MultibodyCopies(Copies):
    """Copies of a world. Each has the p of the plant's, with room for fewer contacts."""

    model: Multibody
    cost = 50.0

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        super().__init__(physics, count, method)
        if method == discrete.EULER:
            raise InputError("a URDF robot steps by rk4 or semi_implicit.", "method")
        world = physics.world
        self._stepper = world.arguments
        self._p = np.tile(world.p[: self.doubles(physics)], (count, 1))
        self._islands = [world.packed.views(k, self._p) for k in range(len(world.packed.starts))]
        robot, self._tree = self._islands[islands.ROBOT], self.model.tree.stored_in(self._p)
        robot.settings[:, islands.RK4] *= method == discrete.RK4
        self._motors = robot.drives[:, robot.drives.shape[1] - len(world.drives) :]
        self._columns = {
            **{name: self._tree.of_joints[..., column] for name, column in JOINT_COLUMNS.items()},
            **{name: self._motors[..., column] for name, column in _OF_MOTORS.items()},
            **{name: robot.settings[:, i : i + 1] for name, i in _OF_CONTACTS.items()},
            "external_force": robot.pushes[:, 0, islands.FORCE : islands.TORQUE],
            "external_torque": robot.pushes[:, 0, islands.TORQUE :],
            "wind": self.air[:, : GUST * ("wind" in self.model.surroundings)],
        }
        self._payloads: dict[str, Array] = {}

    @staticmethod
    def doubles(physics: Physics) -> int:
        contacts: int = physics.world.packed.starts[islands.ROBOT]["contacts"]
        return min(len(physics.world.p), contacts + _KEPT_CONTACTS * CONTACT_SIZE)

    def parameters(self) -> dict[str, Array]:
        """A payload comes on top of the model's own."""
        found = {name: values[0].copy() for name, values in self._columns.items() if values.size}
        return found | {f"payload.{link}": np.zeros(1) for link in self.model.tree.links}

    def check(self, name: str, value: Array) -> None:
        """The bounds are the model's own, but it does not read its file again."""
        key, _, link = name.partition(".")
        if name in self.model.surroundings:
            return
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
        self._tree.axes[rows, carrier] = body

    def clear_memory(self, rows: Indices) -> None:
        for island in self._islands[: islands.TOGETHER]:
            island.drives[rows, :, motor.BRAKE :] = island.status[rows] = 0.0

    def command(self, inputs: dict[str, Array]) -> None:
        driven, self.u[:] = self.model.driven, inputs["effort"]
        others = self.u[:, len(driven) :]  # The motors keep to their limits by themselves.
        np.clip(others, *self.model.input_limits[:, len(driven) :], out=others)
        self._motors[:, driven, motor.FEED_FORWARD] = self.u[:, : len(driven)]
        for name, column in _TARGETS.items():
            self._motors[:, driven, column] = inputs.get(name, math.nan)

    def odometries(self, frame: Frame, rows: Indices) -> Array:
        return frame.odometries(self.x[rows], self.u[rows], self.model.p)

    def step(self, rows: slice, steps: int) -> None:
        own = self.air, self.keys, self.u, self._p, self.state, self.ticks
        _step(self._stepper, self.layout, self.factor, tuple(a[rows] for a in own), steps)  # type: ignore[arg-type]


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
