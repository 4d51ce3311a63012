"""The input that a robot applies, as a filter works it out from the commands."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import SECOND, finite, nanoseconds
from robot_dynamics.models.model import Model


class Commands:
    """Delays each command as the robot does, and applies the safe input after `timeout` [s]."""

    def __init__(self, model: Model, timeout: float) -> None:
        self._model, self._ports = model, {port.name: port for port in model.ports}
        self._delay, self._timeout = nanoseconds(model.parameters.command_delay), timeout * SECOND
        self.u = self._latest = model.safe_input()  # The input that applies, and the newest.
        self.timed_out, self._expiry = False, math.inf
        self._queue: deque[tuple[int, Array]] = deque(maxlen=100_000)

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        """Take a command, and tell whether it is usable."""
        if not (port := self._ports.get(channel)):
            return True
        values = port.read(signal)
        if values is None or not finite(values):
            return False
        self._latest = self._latest.copy()
        self._latest[port.inputs] = self._model.limited(values, port)
        self._queue.append((now + self._delay, self._latest))
        return True

    def changes(self, stamp: int) -> Iterator[int]:
        """Yield each time before a stamp at which `u` changes, while it still has its old value."""
        queue = self._queue
        while (time := min(queue[0][0] if queue else math.inf, self._expiry)) < stamp:
            yield round(time)
            self.timed_out = not (queue and queue[0][0] == time)
            if self.timed_out:
                self.u, self._expiry = self._model.safe_input(), math.inf
            else:
                self.u, self._expiry = queue.popleft()[1], time + self._timeout
