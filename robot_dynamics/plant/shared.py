"""Robots in one world. Each keeps its own `Physics`, with its commands, events and noise."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.core.geometry.vectors import norm, put, scale, vec
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.records.fields import IndexMatrix, Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.models.frames import VELOCITY
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.swept.stepper import SweptStepper
from robot_dynamics.plant.swept.sweep import TIME, Sweep
from robot_dynamics.world import stepper, tables
from robot_dynamics.world.collision.collision import FIRST, FORCE, NORMAL, SECOND, TORQUE
from robot_dynamics.world.disturbances import add_noise, update_wind
from robot_dynamics.world.probes import MASKS, READING
from robot_dynamics.world.world import World


class SharedWorld(Record):
    """Steps the physics of some robots, which have just been reset, to the same ticks."""

    members: tuple[Physics, ...]
    updating: int = -1  # The index of the member that is at work, if any.
    _stale: bool  # Whether an event has replaced a member's stepper.

    def __init__(self, members: Mapping[str, Physics]) -> None:
        self.names, self.members = list(members), tuple(members.values())
        first = self.members[0]
        for physics in self.members:
            physics.state[len(physics.x) :] = first.state[len(first.x) :]
            physics.observe(self._outdate)
        self._follow()

    def run_to(self, tick: int) -> None:
        """Step all members up to `tick`, or raise a RunError."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Compile what only the shared world needs."""

    def _follow(self) -> None:
        """Take what depends on the members' steppers."""
        raise NotImplementedError

    def _outdate(self) -> None:
        self._stale = True


class SharedSweeps(SharedWorld):
    """Models without contact forces. Each is stepped alone, and then their ways are compared."""

    _sweeps: tuple[Sweep, ...]

    @method
    def run_to(self, tick: int) -> None:
        start = self.members[0].tick
        for index in range(len(self.members)):
            self.updating = index
            self.members[index].run_to(tick)
        self.updating = -1
        if self._stale:
            self._follow()
        sweeps = self._sweeps
        for i in range(len(sweeps) if tick > start else 0):
            for j in range(i):
                if not (sweeps[i].memory[TIME] and sweeps[j].memory[TIME]):
                    share = sweeps[i].meets(sweeps[j])
                    if 0.0 < share <= 1.0:  # Those that are scattered into each other may part.
                        self._collide(i, j, start + int(np.ceil(share * (tick - start))))
        for sweep in sweeps:
            copy(sweep.pose, sweep.marked)

    def _collide(self, i: int, j: int, tick: int) -> None:
        for own, other in ((i, j), (j, i)):
            sweep, time = self._sweeps[own], tick * self.members[own].dt
            sweep.hit(f"'{self.names[other]}'", time, norm(vec(sweep.marked, VELOCITY)))

    def _follow(self) -> None:
        steppers = (physics.stepper for physics in self.members)
        sweeps = (each.sweep for each in steppers if isinstance(each, SweptStepper))
        self._sweeps, self._stale = tuple(filter(None, sweeps)), False
        if len(self._sweeps) < len(self.members):
            raise RunError("an event has removed a robot's collision shape. Keep one")


def joined(members: Mapping[str, Physics], worlds: list[World]) -> tuple[World, list[Indices]]:
    """Return one world of these robots' own, and which of its pushes each robot's are."""
    prefixes = ["", *(f"{name}/" for name in list(members)[1:])]
    pushed, rows = dict[str, int](), []
    for prefix, physics, world in zip(prefixes, members.values(), worlds, strict=True):
        links = (prefix * (link in world.tree.links) + link for link in physics.pushed_links)
        rows.append(np.array([pushed.setdefault(link, len(pushed)) for link in links]))
    others = dict(zip(prefixes[1:], worlds[1:], strict=True))
    return worlds[0].with_robots(others, tuple(pushed)), rows


class _Link(Record):
    """Carries a step between a robot's own world, which is never stepped, and the shared one.

    Its commands, sensors and truth go on reading its own, as if it were alone with the objects.
    """

    physics: Physics
    _own: World
    _own_p: Array  # Each of these pairs is a table of its own world, and its part of the shared.
    _p: Array
    _own_drives: Matrix
    _drives: Matrix
    _own_pushes: Matrix
    _pushes: Matrix
    _own_contacts: Matrix
    _contacts: Matrix
    _own_counts: Array
    _counts: Array
    _own_probes: Matrix
    _probes: Matrix
    _record: Array
    _layout: IndexMatrix  # These three are its `Disturbances`.
    _factor: Matrix
    _air: Array
    _noise: Matrix
    _wind: Array
    _dt: float
    _push_rows: Indices
    _solids: Array  # Each shared solid's index in its own world, or -1 for another robot's.
    _first: int  # Where the shared state has its own,
    _objects: int  # and the objects'.
    _inputs: int  # Where the shared input has its own.

    def __init__(self, physics: Physics, shared: World, k: int, rows: Indices, inputs: int) -> None:
        own, views = physics.world, shared.robots[k]
        self.physics, self._own, self._push_rows, self._inputs = physics, own, rows, inputs
        self._own_p, self._p, self._record = own.robots[0].p, views.p, views.record
        self._own_drives, self._drives = own.drives, views.drives
        self._own_pushes, self._pushes = own.tables.pushes, shared.tables.pushes
        self._own_contacts, self._contacts = own.tables.contacts, shared.tables.contacts
        self._own_counts, self._counts = own.tables.counts, shared.tables.counts
        self._own_probes, self._probes = own.probes, shared.probes[shared.first_probe(k) :]
        self._layout, self._factor, self._air, _ = physics.disturbances
        self._noise, self._dt = np.zeros((2, len(physics.state))), physics.dt
        self._wind = own.p[own.slices.get("wind", slice(0))]
        self._first, self._objects = views.state.start, shared.robots[-1].state.stop
        self._solids, end = np.full(len(shared.tables.solids), -1.0), shared.robots[-1].solids.stop
        kept = np.r_[views.solids, end : len(self._solids)]
        self._solids[kept] = np.arange(len(kept))

    @method
    def send(self, last: Array, x: Array, u: Array) -> None:
        """Put its part into the shared state x and input u. `last` is what the last step left.

        Each robot has the scenario's events, so the first that moves or pushes an object does so.
        """
        physics = self.physics
        own, size = physics.states[physics.tick % len(physics.states)], physics.ring.shape[1]
        if len(self._wind):
            update_wind(self._air, np.uint64(self._own.key), physics.tick, self._dt, self._wind)
        copy(own[:size], x[self._first :])
        for i in range(self._objects, len(x)):
            x[i] = own[size + i - self._objects] if x[i] == last[i] else x[i]
        copy(physics.u, u[self._inputs :])
        copy(self._own_p, self._p)
        for i in range(len(self._drives)):
            copy(self._own_drives[i], self._drives[i])
        for i in range(len(self._own_probes)):
            copy(self._own_probes[i][READING:MASKS], self._probes[i][READING:])
        for i in range(len(self._push_rows)):
            push = self._pushes[self._push_rows[i]]
            for k in range(tables.FORCE, tables.PUSH_SIZE):
                push[k] = push[k] if push[k] else self._own_pushes[i, k]

    @method
    def receive(self, x: Array) -> bool:
        """Take its part of the step that led to the shared state x. Tell whether that is sound."""
        physics, sound = self.physics, True
        own, size = physics.states[(physics.tick + 1) % len(physics.states)], physics.ring.shape[1]
        copy(x[self._first : self._first + size], own)
        copy(x[self._objects :], own[size:])
        if len(self._factor):
            key = np.uint64(self._own.key)
            add_noise(self._layout, self._factor, key, physics.tick, own, self._noise)
        for i in range(len(own)):
            sound &= abs(own[i]) < DIVERGED
        for i in range(len(self._drives)):
            copy(self._drives[i], self._own_drives[i])
        for i in range(len(self._own_probes)):
            copy(self._probes[i][READING:MASKS], self._own_probes[i][READING:])
        copy(self._record, self._own.record)
        copy(self._record, physics.history[(physics.tick + 1) % len(physics.history)])

        count, robot = 0, self._own.robot_solids
        for i in range(min(int(self._counts[tables.CONTACTS]), len(self._contacts))):
            contact = self._contacts[i]
            first, second = self._solids[int(contact[FIRST])], contact[SECOND]
            second = self._solids[int(second)] if second >= 0 else second
            if (0 <= first < robot or 0 <= second < robot) and count < len(self._own_contacts):
                kept, count = self._own_contacts[count], count + 1
                copy(contact, kept)
                kept[FIRST], kept[SECOND] = (first, second) if first >= 0 else (second, first)
                for column in (NORMAL, FORCE, TORQUE):
                    put(kept, column, scale(1.0 if first >= 0 else -1.0, vec(kept, column)))
        self._own_counts[tables.CONTACTS] = count
        return sound


class SharedContacts(SharedWorld):
    """URDF robots, which are stepped as one `World` with the objects."""

    _world: World
    _links: tuple[_Link, ...]
    _pushes: Matrix
    _states: Matrix
    _u: Array
    _no_history: Matrix

    def __init__(self, members: Mapping[str, Physics]) -> None:
        self._no_history, self._u = (
            np.empty((0, 0)),
            np.zeros(sum(len(p.u) for p in members.values())),
        )
        super().__init__(members)

    def prepare(self) -> None:
        self._world.compile()

    @method
    def run_to(self, tick: int) -> None:
        for now in range(self.members[0].tick, tick):
            for index in range(len(self.members)):
                self.updating = index
                self.members[index].act()
            self.updating = -1
            if self._stale:
                self._follow()
            x, after = self._states[now % 2], self._states[(now + 1) % 2]
            copy(x, after)
            for i in range(len(self._pushes)):
                for k in range(tables.FORCE, tables.PUSH_SIZE):
                    self._pushes[i, k] = 0.0
            for link in self._links:
                link.send(after, x, self._u)
            if self._world.steps(self._states, self._no_history, self._u, now, now + 1) == now:
                self._check(now)
            for index in range(len(self._links)):
                self.updating = index
                sound = self._links[index].receive(after)
                self.members[index].stepped(now + int(sound), now + 1)
            self.updating = -1

    def _check(self, tick: int) -> None:
        self._world.check(tick * self._world.dt)

    def _follow(self) -> None:
        members = self.members
        world, rows = joined(
            dict(zip(self.names, members, strict=True)), [p.world for p in members]
        )
        world.options[stepper.WIND] = -1  # Each robot has its own.
        inputs = np.cumsum([0, *(len(physics.u) for physics in members)]).tolist()
        self._links = tuple(_Link(p, world, k, rows[k], inputs[k]) for k, p in enumerate(members))
        x = np.concatenate([*(p.x for p in members), members[0].state[len(members[0].x) :]])
        self._world, self._pushes, self._states = world, world.tables.pushes, np.array((x, x))
        self._stale = False
