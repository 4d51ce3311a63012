"""The commands on one of the plant's ports: their checks, their delay, and the watchdog."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.parts.buffers import Inbox, SignalBuffer
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.rows import copy
from robot_dynamics.models.ports import Port
from robot_dynamics.plant import motors
from robot_dynamics.plant.physics import NEVER, Actor, Physics
from robot_dynamics.plant.supervisor import Supervisor

_QUEUE_SIZE = 64  # at first
_BRAKING_PERIOD = 0.01  # [s]


class Commands(Actor):
    """Applies each command at its tick, and the `safe` input once they have stopped.

    `expires` says whether they time out. A subclass may give them another meaning than inputs.
    """

    values: Array  # The command that `submit` takes.
    _physics: Physics
    _queue: Matrix  # The rows from `_first` to `_end` wait, in the order of
    _ticks: Indices  # the ticks at which they act.
    _first: int
    _end: int
    _delay: int  # [ticks]
    _timeout: int  # [ticks]
    _commanded: int  # The tick at which the last command acted.
    _expires: bool
    _watched: bool  # Whether that command has yet to time out.
    _inputs: Array  # The port's part of the physics' u, and of
    _lowest: Array  # the least
    _highest: Array  # and the greatest that the supervisor has seen commanded.
    _limits: Matrix

    def __init__(
        self, port: Port, physics: Physics, supervisor: Supervisor, safe: Array, expires: bool
    ) -> None:
        self.port, self._physics, self._supervisor = port, physics, supervisor
        self._safe, self._expires, self._inputs = safe, expires, physics.u[port.inputs]
        self._lowest, self._highest = supervisor.commanded[:, port.inputs]
        self.values = np.zeros(len(self._inputs) * (3 if port.targets else 1))
        self._queue = np.empty((_QUEUE_SIZE, len(self.values)))
        self._ticks = np.empty(_QUEUE_SIZE, np.int64)
        physics.observe(self.follow)

    def follow(self) -> None:
        """Take what depends on the true model."""
        model = self._physics.model
        self._delay = self._physics.whole_ticks(model.parameters.command_delay)
        self._limits = model.input_limits[:, self.port.inputs].copy()

    def set_timeout(self, seconds: float) -> None:
        """Set the silence after which the safe input applies."""
        self._timeout = max(1, self._physics.whole_ticks(seconds))
        self.due = min(self.due, self._commanded + self._timeout)

    def receive(self, signal: Any, now: int) -> None:
        """Take a command of any shape."""
        values = self.port.read(signal)
        if values is None:
            self.drop(now)
        else:
            self.values[:] = values
            self.submit(now)

    @method
    def submit(self, now: int) -> None:
        """Queue `values`, which arrived at this time [ns], unless they are not finite."""
        total = 0.0
        for value in self.values:
            total += value
        if math.isfinite(total):
            self.enqueue(now)
        else:
            self.drop(now)

    @method
    def enqueue(self, now: int) -> None:
        """Queue `values` as they are."""
        if self._end == len(self._ticks):
            self._make_room()
        tick = now // self._physics.period + self._delay
        queue, ticks, k = self._queue, self._ticks, self._end
        while k > self._first and ticks[k - 1] > tick:  # An event has shortened the delay.
            ticks[k] = ticks[k - 1]
            copy(queue[k - 1], queue[k])
            k -= 1
        ticks[k], self._end, self.due = tick, self._end + 1, min(self.due, tick)
        copy(self.values, queue[k])

    @method
    def act(self) -> None:
        tick = self._physics.tick
        if self._watched and tick >= self._commanded + self._timeout:
            self._time_out()
        while self._first < self._end and self._ticks[self._first] <= tick:
            self.apply(self._queue[self._first])
            self._first, self._commanded = self._first + 1, tick
            if self._expires and not self._watched:
                self._resume()
        self.due = self._commanded + self._timeout if self._watched else NEVER
        if self._first < self._end:
            self.due = min(self.due, self._ticks[self._first])
        else:
            self._first = self._end = 0

    @method
    def apply(self, values: Array) -> None:
        """Let a command act from now on."""
        for i in range(len(values)):
            self._inputs[i] = min(max(values[i], self._limits[0, i]), self._limits[1, i])
        self.note(values)

    @method
    def note(self, inputs: Array) -> None:
        """Tell the supervisor of inputs, as they were commanded."""
        lowest, highest = self._lowest, self._highest
        for i in range(len(inputs)):
            lowest[i], highest[i] = min(lowest[i], inputs[i]), max(highest[i], inputs[i])

    def drop(self, now: int) -> None:
        """Count a command that cannot be used."""
        name, misnamed = self.port.name, ", misnamed" * bool(self.port.targets)
        notice = f"dropped a NaN{misnamed} or incomplete {name}"
        self._supervisor.health().count(f"dropped {name}", now, notice)

    def _make_room(self) -> None:
        waiting, count = slice(self._first, self._end), self._end - self._first
        size = max(2 * count, _QUEUE_SIZE)
        queue, ticks = np.empty((size, len(self.values))), np.empty(size, np.int64)
        queue[:count], ticks[:count] = self._queue[waiting], self._ticks[waiting]
        self._queue, self._ticks, self._first, self._end = queue, ticks, 0, count

    def _resume(self) -> None:
        self._supervisor.health().alarm, self._watched = "", True

    def _time_out(self) -> None:
        physics, health, self._watched = self._physics, self._supervisor.health(), False
        physics.apply_safe_input(self.port, self._safe)
        self._supervisor.note_input(physics.u)
        health.alarm = "commands stopped; applying the safe input"
        health.count("command timeouts", physics.tick * physics.period, health.alarm)
        if physics.model.brakes and physics.settings.safe_input is None:
            self._brake(self._commanded)

    def _brake(self, commanded: int) -> None:
        """Bring the robot to rest, until there is a newer command than the one at this tick."""
        if commanded == self._commanded:
            physics = self._physics
            ticks = max(1, physics.whole_ticks(_BRAKING_PERIOD))
            physics.u[:] = physics.model.braking_input(physics.x, ticks * physics.dt)
            self._supervisor.note_input(physics.u)
            physics.at(physics.tick + ticks, partial(self._brake, commanded))


class MotorCommands(Commands):
    """Commands for motors with a PID. Each holds the rows of `Port.targets`, side by side."""

    _driven: Indices
    _drives: Matrix

    def follow(self) -> None:
        super().follow()
        multibody = self._physics.model.multibody
        assert multibody
        self._driven, self._drives = multibody.driven, self._physics.world.drives

    def receive(self, signal: Any, now: int) -> None:
        assert self.port.targets
        targets = self.port.targets(signal)
        if targets is None:
            self.drop(now)
        else:
            self.values[:] = targets.ravel()
            self.enqueue(now)

    @method
    def apply(self, values: Array) -> None:
        motors.command(values, self._driven, self._drives, self._inputs)
        self.note(self._inputs)


class CommandInbox(Inbox):
    """Takes the commands that are like a port's `example`."""

    _commands: Commands
    _places: Indices  # Where the buffer has each of their `values`.

    def __init__(self, commands: Commands) -> None:
        port, self._commands = commands.port, commands
        assert port.places is not None
        self.buffer, places = SignalBuffer(port.example()), list(port.places)
        for name in ("position", "velocity") if port.targets else ():
            places += range(len(self.buffer.values))[self.buffer.places[name]]
        self._places = np.array(places, np.int64)

    @method
    def take(self, now: int) -> None:
        values, given, places = self._commands.values, self.buffer.values, self._places
        for i in range(len(values)):
            values[i] = given[places[i]]
        self._commands.submit(now)
