"""A controller's compiled update: from the latest estimate, through its law, to its outputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from robot_dynamics.control.braking import Braking
from robot_dynamics.control.commands import Command, CommandBuffer
from robot_dynamics.control.estimates import BROKEN, USABLE, Estimate
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.buffers import SignalBuffer, Updater
from robot_dynamics.core.parts.part import Part
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import SECOND, Signal
from robot_dynamics.models.model import Model

MAX_BLIND = SECOND // 4  # without a usable estimate, after which the safe input goes out


class ControlLaw(Record):
    """What a controller computes from x, in compiled code."""

    reports: tuple[SignalBuffer, ...] = ()  # For the controller's outputs after its commands.

    def command(self, t: float, x: Array, command: Command) -> None:
        """Write the command for the estimate x at time t [s]. It must be a compiled method.

        It leaves x as it is. `command` holds the last one, so set its flags too if they change.
        """
        raise NotImplementedError

    def report(self, stamp: int) -> None:
        """Send `reports`, if there are any. Each update does so, even one without a command."""
        raise NotImplementedError


class ControlLoop(Updater):
    """Repeats the last command while estimates are unusable, and later sends the safe input."""

    estimate: Estimate
    x: Array  # That of the last usable estimate,
    informed: bool  # if there was one,
    informed_at: int  # and its stamp.
    command: Command
    _ports: tuple[CommandBuffer, ...]
    _law: ControlLaw | None
    _calls_law: bool  # Whether the law gives the command. Otherwise Python does.
    _is_braking: bool

    def __init__(
        self, part: Part, model: Model, estimate: Estimate, law: Callable[[float, Array], Any]
    ) -> None:
        self._part, self._model, self._python_law = part, model, law
        self.estimate, self.x = estimate, np.zeros(estimate.size)
        self.command = Command(model, type(part).__name__)
        self._ports = tuple(CommandBuffer(port) for port in model.ports)
        self._set_outputs(())

    def use(self, law: ControlLaw, for_commands: bool) -> None:
        """Send a law's reports. Unless `for_commands`, the commands still come from Python."""
        self._law, self._calls_law = law, for_commands
        self._set_outputs(law.reports)

    def _set_outputs(self, reports: tuple[SignalBuffer, ...]) -> None:
        # Any further outputs are sent by an override of `Part.update`, or by the hardware driver.
        others = self._part.outputs[len(self._ports) + len(reports) :]
        self.outputs = (*self._ports, *reports, *(SignalBuffer(Signal(0)) for _ in others))

    @method
    def update(self, now: int) -> None:
        estimate, law = self.estimate, self._law
        stamp = estimate.buffer.stamp
        if stamp - self.informed_at > MAX_BLIND:
            self._stop(stamp)
        if estimate.received:
            found = estimate.decode(self.x)
            if found == USABLE:
                self.informed, self.informed_at, self._is_braking = True, stamp, False
                if self._calls_law:
                    law.command(stamp / SECOND, self.x, self.command)  # type: ignore[union-attr]
                else:
                    self._command_in_python(stamp / SECOND)
            elif found == BROKEN:
                self.drop(now)
        for port in self._ports:
            port.send(stamp, self.command)
        if law and len(law.reports):
            law.report(stamp)

    def drop(self, now: int) -> None:
        """Count a broken estimate."""
        assert self._part.trigger
        self._part.health.drop(self._part.trigger.name, now)

    def _command_in_python(self, t: float) -> None:
        self.command.set(self._python_law(t, self.x.copy()))

    def _stop(self, stamp: int) -> None:
        model, command = self._model, self.command
        if not (model.brakes and self.informed):
            command.stop(model.safe_input())
            return
        if not self._is_braking:
            self._braking = Braking(model, self.informed_at / SECOND, self.x, command.u.copy())
            self._is_braking = True
        command.stop(self._braking.input(stamp / SECOND, self._part.period / SECOND))
