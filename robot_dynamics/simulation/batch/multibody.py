"""Copies of a multibody robot, each with its own motors, contacts and objects."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from robot_dynamics.actuators import motor
from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.jit import Array, Indices, threaded
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.noise import Keys
from robot_dynamics.core.rows import copy
from robot_dynamics.models import discrete
from robot_dynamics.models.frames import ODOMETRY_SIZE, Frame
from robot_dynamics.models.model import Multibody
from robot_dynamics.models.urdf.parameters import JOINT_COLUMNS
from robot_dynamics.multibody import layout as at
from robot_dynamics.plant.physics import Physics
from robot_dynamics.simulation.batch.copies import Copies, Rows
from robot_dynamics.simulation.batch.events import groups
from robot_dynamics.world import probes, surfaces, tables
from robot_dynamics.world.advance import advance
from robot_dynamics.world.collision.collision import CONTACT_SIZE, FIRST, add_forces
from robot_dynamics.world.collision.solids import LINK, SURFACE
from robot_dynamics.world.disturbances import GUST
from robot_dynamics.world.stepper import loop
from robot_dynamics.world.world import World

# The contacts whose forces warm-start a copy's next step: for the robot, and for each moving solid.
_KEPT_CONTACTS, _KEPT_A_SOLID = 48, 12
_OF_MOTORS = {"kp": motor.KP, "kd": motor.KD, "ki": motor.KI}
_OF_CONTACTS = {"friction": tables.FRICTION, "restitution": tables.RESTITUTION}
_TARGETS = {"position": motor.POSITION, "velocity": motor.VELOCITY}
_run = loop(advance)


@threaded
def _step(
    stepper: tuple[Indices, Array, Array],
    sizes: tuple[int, int, int, int, int],
    solids: Array,
    layout: Indices,
    factor: Array,
    copies: tuple[Array, Keys, Array, Array, Array, Indices, Array],
    rows: Indices,
    steps: int,
) -> None:
    """Run the plant's loop on copies. One that diverges, or is not solved, becomes NaN.

    A copy is stepped in a p with room for all its contacts, so that their forces add up in full.
    """
    (functions, constants, options), (airs, keys, us, ps, states, ticks, forces) = stepper, copies
    size, counts_at, contacts_at, own_solids, links = sizes
    count_at, resting_at = counts_at + tables.CONTACTS, counts_at + tables.RESTING
    room = (min(ps.shape[1], size) - contacts_at) // CONTACT_SIZE
    ring, whole = scratch(0.0, 2, states.shape[1]), scratch(0.0, 1, size)
    sums, p = scratch(0.0, links + 1, 3), whole[0]
    contacts = table(p, contacts_at, (size - contacts_at) // CONTACT_SIZE, CONTACT_SIZE)
    for n in rows:
        first, last = ticks[n], ticks[n] + steps
        copy(states[n], ring[first % 2])
        copy(ps[n][: contacts_at + int(ps[n, count_at]) * CONTACT_SIZE], p)
        reached = _run(
            functions, constants, options, layout, factor, airs[n], keys[n],
            us[n], p, ring, table(ring, 0, 0, 0), first, last,
        )  # fmt: skip
        for i in range(states.shape[1]):
            states[n, i] = ring[last % 2, i] if reached == last else math.nan
        count = int(p[count_at]) if reached == last else 0
        for link in range(links):
            sums[link, 0] = sums[link, 1] = sums[link, 2] = 0.0
        for i in range(count):
            if contacts[i, FIRST] < own_solids:
                add_forces(contacts[i : i + 1], solids, sums)
        copy(table(sums, 0, 1, min(3 * links, forces.shape[1]))[0], forces[n])
        p[count_at], p[resting_at] = min(count, room), min(count, room, p[resting_at])
        copy(p[: contacts_at + int(p[count_at]) * CONTACT_SIZE], ps[n])
    release(ring)
    release(whole)
    release(sums)


class _Phase(NamedTuple):
    """What copies share while they have one model."""

    world: World  # It is never stepped, so its p is that of a fresh start.
    # The length of that p; where it has its `counts`, and its contacts; and how many
    # solids the robot has, and links the world.
    sizes: tuple[int, int, int, int, int]
    solids: Array

    @classmethod
    def of(cls, world: World) -> _Phase:
        starts, own = world.packed.starts, len(world.solids.table)
        places, solids = (starts["counts"], starts["contacts"]), world.tables.solids
        return cls(world, (len(world.p), *places, own, len(world.forces)), solids)


class MultibodyCopies(Copies):
    """Copies of a world. Each has the p of the plant's, with room for fewer contacts."""

    model: Multibody
    cost = 50.0

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        super().__init__(physics, count, method)
        if method == discrete.EULER:
            raise InputError("a URDF robot steps by rk4 or semi_implicit.", "method")
        if any(len(model.p) != len(self.model.p) for model in self.models):
            problem = "in a batch, no event can change the number of links or an actuator's type."
            raise InputError(f"{problem} Set that under 'model'.", "events")
        world = physics.world
        later = (physics.stepper_of(model) for model in self.models[1:])
        worlds = [world, *(each for each in later if isinstance(each, World))]
        self._phases = [_Phase.of(each) for each in worlds]
        self._steppers = [each.arguments for each in worlds]
        self._p, self._all = np.zeros((count, max(map(kept_size, worlds)))), np.arange(count)
        own = self._p[:, : kept_size(world)]
        own[:] = world.p[: kept_size(world)]
        self._tables = robot = world.packed.views(own)
        self._tree = self.model.tree.stored_in(self._p)
        robot.settings[:, tables.RK4] *= method == discrete.RK4
        self._motors = robot.drives[:, world.tree.first_joint : world.tree.nv]
        self._columns = {
            **{name: self._tree.of_joints[..., column] for name, column in JOINT_COLUMNS.items()},
            **{name: self._motors[..., column] for name, column in _OF_MOTORS.items()},
            **{name: robot.settings[:, i : i + 1] for name, i in _OF_CONTACTS.items()},
            "external_force": robot.pushes[:, 0, tables.FORCE : tables.TORQUE],
            "external_torque": robot.pushes[:, 0, tables.TORQUE :],
            "wind": self.air[:, : GUST * ("wind" in self.model.surroundings)],
        }
        self._payloads: dict[str, Array] = {}
        self._axes = np.array([each.tree.axes for each in worlds])  # Without those payloads.
        self._probes, self._probe_specs = world.packed.view("probes", own), physics.probes
        self._probe_rows = np.array([each.probes for each in worlds])  # Without them too.
        solids = world.solids.table
        self._link_surfaces = {
            f"link_friction.{link}": solids[solids[:, LINK] == i, SURFACE].astype(int)
            for i, link in enumerate(world.solids.links)
        }
        self._forces = np.zeros((count, 3 * len(world.solids.links)))

    @staticmethod
    def doubles(physics: Physics) -> int:
        return kept_size(physics.world) + physics.world.forces.size

    def parameters(self) -> dict[str, Array]:
        """A payload comes on top of the model's own."""
        found = {name: values[0].copy() for name, values in self._columns.items() if values.size}
        along = self._tables.surfaces[0, :, surfaces.ALONG]
        along = np.where(np.isnan(along), found["friction"], along)
        found |= {name: along[own].max(keepdims=True) for name, own in self._link_surfaces.items()}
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
        if name in _OF_CONTACTS or name in self._link_surfaces:
            # What sleeps on a slope may now slide.
            self._tables.status[rows, :, tables.ASLEEP :] = 0.0
            self._tables.counts[rows, tables.RESTING] = 0.0
        if name == "friction":
            self._replace_friction(values, rows)
        if name in self._columns:
            self._columns[name][rows] = values
        elif name in self._link_surfaces:
            surfaces.assign(self._tables.surfaces, rows, self._link_surfaces[name], values)
        else:
            self._set_payload(name.removeprefix("payload."), values, rows)

    def _replace_friction(self, values: Array, rows: Indices) -> None:
        """Let the model's `friction` replace the coefficients that are still the files'."""
        for phase, places in groups(self.phases[rows], np.arange(len(rows))):
            table, nominal = self._tables.surfaces[rows[places]], self._phases[phase].world
            new = surfaces.coefficients(nominal.own_surfaces, values[places, :, None])
            from_file = table[..., surfaces.FROM_FILE, None] > 0.0
            np.copyto(table[..., surfaces.COEFFICIENTS], new, where=from_file)
            self._tables.surfaces[rows[places]] = table

    def _set_payload(self, link: str, values: Array, rows: Indices) -> None:
        """Do what `add_payloads` does, without a new tree for each of thousands of copies."""
        tree = self.model.tree
        self._payloads.setdefault(link, np.zeros(len(self.x)))[rows] = values[:, 0]
        carrier = int(tree.links[link][at.CARRIER])
        body, sensed = self._axes[self.phases[rows], carrier], self._probe_rows[self.phases[rows]]
        for other, masses in self._payloads.items():
            if tree.links[other][at.CARRIER] == carrier:
                point = tree.links[other][at.LINK_ORIGIN :]
                probes.add_point_mass(body, masses[rows, None], point)
                for k in (k for k, own in enumerate(self._probe_specs) if other in own.links):
                    probes.add_point_mass(sensed[:, k], masses[rows, None], point)
        self._tree.axes[rows, carrier] = body
        for k in np.flatnonzero(self._probe_rows[0, :, at.CARRIER] == carrier).tolist():
            self._probes[rows, k, at.MASS : at.AXIS_SIZE] = sensed[:, k, at.MASS : at.AXIS_SIZE]

    def use(self, phase: int, rows: Indices) -> None:
        """As in the plant, the motors keep their commands and their memory."""
        world, motors = self._phases[phase].world, self._motors[rows]
        readings = self._probes[probes.READINGS][rows]
        self._p[rows, : kept_size(world)], self.phases[rows] = world.p[: kept_size(world)], phase
        self._tables.settings[rows, tables.RK4] *= self.method == discrete.RK4
        motors[..., motor.KP : motor.BRAKE] = world.drives[:, motor.KP : motor.BRAKE]
        self._motors[rows], self._probes[probes.READINGS][rows] = motors, readings

    def push_links(self, wrenches: Array, rows: Indices) -> None:
        self._tables.pushes[rows, 1:, tables.FORCE :] = wrenches

    def contact_forces(self) -> tuple[tuple[str, ...], Array]:
        links = tuple(self._phases[0].world.solids.links)
        return links, self._forces.reshape(len(self.x), len(links), 3)

    def joint_efforts(self) -> Array:
        return self._tables.record[:, :-1].copy()

    def probe(self, probe: probes.Probe, rows: Indices) -> Array:
        """Return a probe's reading in these copies."""
        readings = self._probes[probes.READINGS][:, self._probe_specs.index(probe)]
        for n in rows[readings[rows, probes.TIME] == 0.0]:
            self._phases[self.phases[n]].world.record_at_rest(self.state[n], self.u[n], self._p[n])
        return readings[rows]

    def clear_memory(self, rows: Indices) -> None:
        self._probes[probes.READINGS][rows] = 0.0
        self._forces[rows] = self._tables.record[rows] = 0.0
        own = self._tables
        own.drives[rows, :, motor.BRAKE :] = own.status[rows] = own.counts[rows] = 0.0

    def command(self, inputs: dict[str, Array]) -> None:
        driven, self.u[:] = self.model.driven, inputs["effort"]
        self._motors[:, driven, motor.FEED_FORWARD] = self.u[:, : len(driven)]
        for name, column in _TARGETS.items():
            self._motors[:, driven, column] = inputs.get(name, math.nan)

    def odometries(self, frame: Frame, rows: Indices) -> Array:
        found = np.empty((len(rows), ODOMETRY_SIZE))
        for phase, places in groups(self.phases[rows], np.arange(len(rows))):
            model, own = self.models[phase], rows[places]
            found[places] = model.same_frame(frame).odometries(self.x[own], self.u[own], model.p)
        return found

    def step(self, rows: Rows, steps: int, phase: int) -> None:
        if (first := len(self.model.driven)) < self.model.nu:  # Motors keep their own limits.
            limits = self.models[phase].input_limits[:, first:]
            self.u[rows, first:] = np.clip(self.u[rows, first:], *limits)
        _, sizes, solids = self._phases[phase]
        own = self.air, self.keys, self.u, self._p, self.state, self.ticks, self._forces
        stepper, chosen = self._steppers[phase], self._all[rows]
        _step(stepper, sizes, solids, self.layout, self.factor, own, chosen, steps)


def kept_size(world: World) -> int:
    """Return how much of a world's p a copy keeps between two calls."""
    carriers = world.tables.solids[len(world.solids.table) :, at.CARRIER]
    kept = _KEPT_CONTACTS + _KEPT_A_SOLID * int(np.count_nonzero(carriers))
    return min(len(world.p), world.packed.starts["contacts"] + kept * CONTACT_SIZE)
