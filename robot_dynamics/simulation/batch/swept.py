"""Copies of a model that is only equations, among terrain and objects."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.records.fields import Matrices, Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.swept.stepper import SweptStepper
from robot_dynamics.plant.swept.sweep import MEMORY_SIZE
from robot_dynamics.simulation.batch.copies import Rows
from robot_dynamics.simulation.batch.multibody import kept_size
from robot_dynamics.simulation.batch.smooth import SmoothCopies
from robot_dynamics.simulation.batch.tiles import TILE
from robot_dynamics.world import tables
from robot_dynamics.world.collision.collision import CONTACT_SIZE
from robot_dynamics.world.stepper import MAX_STEP, METHOD


class _Runner(Record):
    """Lends one stepper to each copy in turn. The tables are those of `SweptCopies`."""

    stepper: SweptStepper
    parameters: Matrices
    limits: Matrix
    states: Matrix
    inputs: Matrix
    airs: Matrix
    keys: Indices
    ticks: Indices
    memories: Matrix
    worlds: Matrix
    _ring: Matrix
    _u: Array
    _air: Array
    _counts: Array  # Those of the objects' world.
    _room: int  # For contacts, in a row of `worlds`.

    def __init__(self, stepper: SweptStepper, physics: Physics, copies: SweptCopies) -> None:
        self.stepper, self._air = stepper, physics.disturbances.air.copy()
        stepper.disturb(physics.disturbances._replace(air=self._air))
        self.states, self.inputs, self.airs = copies.state, copies.u, copies.air
        self.keys, self.ticks = copies.keys.view(np.int64), copies.ticks
        self.memories, self.worlds = copies.memories, copies.worlds
        self._ring, self._u = np.zeros((2, copies.state.shape[1])), np.zeros(copies.u.shape[1])
        if world := stepper.objects:
            self._counts = world.tables.counts
            self._room = (kept_size(world) - world.packed.starts["contacts"]) // CONTACT_SIZE

    @method
    def run(self, rows: Indices, steps: int) -> None:
        stepper, ring, u = self.stepper, self._ring, self._u
        sweep, objects, p = stepper.sweep, stepper.objects, stepper.p
        for n in rows:
            first, last, tile = self.ticks[n], self.ticks[n] + steps, self.parameters[n // TILE]
            for i in range(len(p)):
                p[i] = tile[i, n % TILE]
            for i in range(len(u)):
                u[i] = min(max(self.inputs[n, i], self.limits[0, i]), self.limits[1, i])
            copy(self.states[n], ring[first % 2])
            copy(self.airs[n], self._air)
            stepper.equations.key = self.keys[n]
            if sweep:
                copy(self.memories[n], sweep.memory)
            if objects:
                objects.key = self.keys[n]
                copy(self.worlds[n], objects.p)
            reached = stepper.steps(ring, ring, u, first, last)
            for i in range(ring.shape[1]):
                self.states[n, i] = ring[last % 2, i] if reached == last else math.nan
            for i in range(len(p)):  # It has the floor under the copy.
                tile[i, n % TILE] = p[i]
            copy(self._air, self.airs[n])
            if sweep:
                copy(sweep.memory, self.memories[n])
            if objects:
                for i in (tables.CONTACTS, tables.RESTING):
                    self._counts[i] = min(self._counts[i], self._room)
                copy(objects.p[: self.worlds.shape[1]], self.worlds[n])


class SweptCopies(SmoothCopies):
    """Copies that each take the plant's own steps, so that they meet the world as it does."""

    cost = 0.0  # They share one stepper, so they cannot be spread over threads.

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        super().__init__(physics, count, method)
        self._unshare()
        steppers = [physics.stepper_of(model) for model in self.models]
        swept = [stepper for stepper in steppers if isinstance(stepper, SweptStepper)]
        sweep, self._objects = swept[0].sweep, swept[0].objects
        self._names = sweep.names if sweep else []
        self._fresh_memory = sweep.memory.copy() if sweep else np.zeros(MEMORY_SIZE)
        world = self._objects
        self._fresh_world = world.p[: kept_size(world)].copy() if world else np.empty(0)
        self.memories = np.tile(self._fresh_memory, (count, 1))
        self.worlds = np.tile(self._fresh_world, (count, 1))
        self._runners, self._all = (
            [_Runner(each, physics, self) for each in swept],
            np.arange(count),
        )
        for runner, model in zip(self._runners, self.models, strict=True):
            runner.parameters, runner.limits = self._p, model.input_limits.copy()
            runner.stepper.options[METHOD] = method

    @staticmethod
    def doubles(physics: Physics) -> int:
        world = getattr(physics.stepper, "objects", None)
        return len(physics.p) + MEMORY_SIZE + (kept_size(world) if world else 0)

    def hits(self) -> tuple[Array, list[str]]:
        return self.memories, self._names

    def clear_memory(self, rows: Indices) -> None:
        self.memories[rows], self.worlds[rows] = self._fresh_memory, self._fresh_world

    def push_links(self, wrenches: Array, rows: Indices) -> None:
        assert self._objects
        self._objects.packed.view("pushes", self.worlds)[rows, 1:, tables.FORCE :] = wrenches

    def step(self, rows: Rows, steps: int, phase: int) -> None:
        runner = self._runners[phase]
        runner.stepper.options[MAX_STEP] = min(self._max_step, self.models[phase].max_step)
        runner.run(self._all[rows], steps)
