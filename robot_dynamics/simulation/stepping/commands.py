"""The commands of a user's own loop, which stands in for `controller: external`."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.control.commands import Command, CommandBuffer
from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import TIMEOUT_PERIODS, Outputs, Part
from robot_dynamics.core.signals import Array, nanoseconds
from robot_dynamics.plant.physics import NEVER
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.simulation.stepping.arguments import numbers, refusal

_MOTOR_KEYS = ("position", "velocity", "effort")


class HeldCommand:
    """Sends one robot's last command, and repeats it so that it never times out.

    If the scenario sets `plant.command_timeout`, each command is sent only once.
    """

    def __init__(self, robot: Robot, node: Part) -> None:
        """`node` is the external controller, whose outputs carry the commands."""
        self._model = model = robot.model
        self._command = Command(model, "Simulation")
        channels = (inside(robot.name, channel.name) for channel in node.outputs)
        self._ports = dict(zip(channels, map(CommandBuffer, model.ports), strict=True))
        periods = nanoseconds(model.command_timeout / TIMEOUT_PERIODS) // node.period
        self._period = 0 if robot.scenario.plant.command_timeout else max(1, periods) * node.period
        self.due = NEVER  # [ns] at which to call `signals`

    def checked(self, u: Any) -> Array | dict[str, Array]:
        """Return a command as `set` takes it, or raise an InputError."""
        model, motors = self._model, len(self._command.position)
        if not (isinstance(u, Mapping) and motors):
            return self._inputs(u, "u", model.nu)
        for key in u:
            if key not in _MOTOR_KEYS:
                raise InputError(f"unknown key {key!r}. {choices(key, _MOTOR_KEYS)}", "u")
        return {k: self._inputs(u[k], k, model.nu if k == "effort" else motors) for k in u}

    def set(self, u: Array | dict[str, Array], now: int) -> None:
        """Take a command that is to act from this time [ns] on."""
        self._command.set(u)
        self.due = now

    def signals(self, now: int) -> Outputs:
        """Return the signals that carry the command at this time [ns]."""
        self.due = now + self._period if self._period else NEVER
        for buffer in self._ports.values():
            buffer.send(now, self._command)
        return [(channel, buffer.collect()) for channel, buffer in self._ports.items()]

    def _inputs(self, given: Any, key: str, count: int) -> Array:
        names = self._model.inputs.names[:count]
        if key in ("position", "velocity"):
            names = tuple(name.removeprefix("effort.") for name in names)
        wanted = f"{count} number{'s' * (count != 1)}: {', '.join(names)}"
        values = np.atleast_1d(numbers(given, key, wanted, sys.float_info.max))
        if values.shape not in ((count,), (self._model.own_inputs,)):
            raise refusal(given, key, wanted)
        return values
