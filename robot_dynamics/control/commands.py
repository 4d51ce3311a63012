"""A controller's command, and the buffers in which it goes out on the model's ports."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import EMPTY
from robot_dynamics.models.model import Model
from robot_dynamics.models.ports import Port

_KEYS = ("position", "velocity", "effort")


class Command(Record):
    """The model's input `u`, and the targets for any motors with a PID. It starts as safe."""

    u: Array  # (nu,)
    position: Array  # (motors,) The targets count only if the flags below are set.
    velocity: Array
    has_position: bool
    has_velocity: bool

    def __init__(self, model: Model, author: str) -> None:
        self._model, self._author, self.u = model, author, np.empty(model.nu)
        self.u[:] = model.safe_input()  # A user's model may return an array that it keeps.
        self._has_pids = any(port.targets for port in model.ports)
        self.position, self.velocity = np.zeros((2, model.own_inputs * self._has_pids))

    def get(self) -> Array | dict[str, Array]:
        """Return a copy, in the form in which `Controller.command` returns one."""
        given = {"position": self.position.copy()} if self.has_position else {}
        given |= {"velocity": self.velocity.copy()} if self.has_velocity else {}
        return given | {"effort": self.u.copy()} if given else self.u.copy()

    def set(self, command: Any) -> None:
        """Check and take what `Controller.command` returned."""
        if not (self._has_pids and isinstance(command, (dict, Mapping))):  # dict is quick.
            self.u[...] = self._checked(command, len(self.u))
            if self._has_pids:
                self.has_position = self.has_velocity = False
            return
        for key, values in command.items():
            if key not in _KEYS:
                raise RunError(
                    f"{self._author}.command returned '{key}'; its keys should be among"
                    " position, velocity and effort"
                )
            array = self.u if key == "effort" else getattr(self, key)
            array[...] = self._checked(values, len(array), f" under '{key}'")
        if "effort" not in command:
            self.u.fill(0.0)
        self.has_position, self.has_velocity = "position" in command, "velocity" in command

    def stop(self, u: Array) -> None:
        """Take the input for a robot whose state is not known. Motors with a PID brake."""
        self.u[:], self.velocity[:] = u, 0.0
        self.has_position, self.has_velocity = False, self._has_pids

    def _checked(self, values: Any, count: int, where: str = "") -> Array:
        """Return `count` numbers. With only the model's own inputs, the actuators stay idle."""
        model = self._model
        if values is None or isinstance(values, (str, dict)):
            raise self._refusal(f"{values!r:.40}{where}", count)
        u = np.array(values, dtype=np.float64, ndmin=1)
        if u.shape == (count,):
            return u
        if u.shape == (model.own_inputs,):
            return np.append(u, model.safe_input()[len(u) :])
        raise self._refusal(f"shape {u.shape}{where}", count)

    def _refusal(self, given: str, count: int) -> RunError:
        names = ", ".join(self._model.inputs.names[:count])
        return RunError(
            f"{self._author}.command returned {given}; it should return {count} numbers: {names}"
        )


class CommandBuffer(SignalBuffer):
    """The signal on one of the model's ports."""

    _places: Indices  # Of each input in `values`. Empty if only the port can write its signals.
    _first: int  # The index in u of the port's first input.
    _has_targets: bool

    def __init__(self, port: Port) -> None:
        super().__init__(port.example())
        self._port, self._places = port, np.array(port.places or (), dtype=np.int64)
        self._first, self._has_targets = port.inputs.start, bool(port.targets)

    @method
    def send(self, stamp: int, command: Command) -> None:
        """Send this port's share of a command."""
        places, values, u = self._places, self.values, command.u
        count = len(places)
        if not count or (self._has_targets and not (command.has_position and command.has_velocity)):
            self._send_other_shape(stamp, command)
            return
        for i in range(count):
            values[places[i]] = u[self._first + i]
            if self._has_targets:
                values[i], values[count + i] = command.position[i], command.velocity[i]
        self.stamp, self.sent, self.replaced = stamp, True, False

    def _send_other_shape(self, stamp: int, command: Command) -> None:
        port = self._port
        signal: Any = port.write(stamp, command.u[port.inputs].copy())
        if port.targets:
            signal.position = command.position.copy() if command.has_position else EMPTY
            signal.velocity = command.velocity.copy() if command.has_velocity else EMPTY
        self.put(signal)
