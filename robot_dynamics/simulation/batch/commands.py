"""The inputs of a batch's copies, on their way through the command delay."""

from __future__ import annotations

import bisect
import math

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.signals import Mask
from robot_dynamics.simulation.batch.copies import Copies

Inputs = dict[str, Array]  # The "effort", and any "position" and "velocity"; a row for each copy.


class Commands:
    """Holds inputs back by each copy's `command_delay`, which an event may have changed."""

    def __init__(self, copies: Copies) -> None:
        self._copies, self._safe = copies, copies.model.safe_input()
        delays = [round(model.parameters.command_delay / copies.dt) for model in copies.models]
        self._by_phase, self._delays = np.array(delays), sorted(set(delays))
        self._held: Inputs = {"effort": np.tile(self._safe, (len(copies.x), 1))}
        # Each with the tick of its arrival, and the copies that it is for unless it is for all.
        self._waiting: list[tuple[int, Inputs, Mask | None]] = []

    def send(self, inputs: Inputs, tick: int) -> None:
        """Take the inputs that are given at this tick of the batch."""
        if self._delays[-1]:
            inputs = {name: values.copy() for name, values in inputs.items()}
        if len(self._delays) == 1:
            self._waiting.append((tick + self._delays[0], inputs, None))
            return
        # Also for a delay that no copy has now, so that no copy's steps depend on the others.
        for delay in self._delays:
            entry = tick + delay, inputs, self._by_phase[self._copies.phases] == delay
            bisect.insort(self._waiting, entry, key=lambda waiting: waiting[0])

    def deliver(self, tick: int, end: int) -> int:
        """Command the copies at this tick. Return the tick of the next arrival, or else `end`."""
        waiting = self._waiting
        while waiting and waiting[0][0] <= tick:
            _, inputs, chosen = waiting.pop(0)
            self._held = inputs if chosen is None else self._merged(inputs, chosen)
        self._copies.command(self._held)
        return min(end, waiting[0][0]) if waiting else end

    def cancel(self, rows: Indices) -> None:
        """Keep what was commanded before a reset of these copies from arriving after it."""
        if self._delays[-1]:
            for inputs in (self._held, *(inputs for _, inputs, _ in self._waiting)):
                for name, values in inputs.items():
                    values[rows] = self._safe if name == "effort" else math.nan

    def _merged(self, inputs: Inputs, chosen: Mask) -> Inputs:
        return {
            name: np.where(
                chosen[:, None], inputs.get(name, math.nan), self._held.get(name, math.nan)
            )
            for name in inputs.keys() | self._held.keys()
        }
