"""Sample a user's `Reference.at` ahead of the run, and give its values and derivatives."""

from __future__ import annotations

import copy
import itertools
import math
from collections import deque
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices, describe_failure
from robot_dynamics.core.geometry.space import ROTATION, Block, StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import show
from robot_dynamics.models.dynamics import block_values
from robot_dynamics.references.differences import MARGIN, ORDERS, derivatives
from robot_dynamics.references.reference import MAX_VALUE, Reference

RATE = 200  # [Hz] of the samples. A table holds one second of them.
_KEPT_TABLES = 1200  # More than the longest horizon.
# Row k of the Taylor series takes derivative k + n with the factor sⁿ / n!.
_POWERS = np.maximum(np.arange(ORDERS) - np.arange(ORDERS)[:, None], 0)
_FACTORS = np.triu(1.0 / np.vectorize(math.factorial)(_POWERS))


class Samples:
    """What a user's reference wants at any time. The copies of a reference share one of these.

    `at` is called once for each sample, in the order of time, so even a reference with memory gives
    every node of a run the same values. `space` has the `blocks` that it gives.
    """

    _seconds: int  # How many tables have been made.
    _rows: Array  # The samples that the next table shares with the last.
    _error: str

    def __init__(self, user: Reference, blocks: Sequence[Block], x0: Array) -> None:
        self._given, self._x0, self._name = user, x0, type(user).__name__
        self._blocks = {block.name: block for block in blocks}
        self._tables: deque[Array] = deque(maxlen=_KEPT_TABLES)
        self._restart()

    def table(self, second: int) -> Array:
        """Return the samples in one second with their derivatives, shape (ORDERS, RATE, size)."""
        if second < self._seconds - len(self._tables):
            self._restart()
        while second >= self._seconds:
            if self._error:  # The reference's memory has moved on, so it cannot be asked again.
                raise InputError(self._error)
            count = RATE + 2 * MARGIN - len(self._rows)
            rows = np.vstack((self._rows, *(self._next_row() for _ in range(count))))
            self._tables.append(derivatives(self.completed(rows, count), 1.0 / RATE))
            self._tables[-1].flags.writeable = False  # A saved state then need not copy it.
            self._rows, self._seconds = rows[RATE:], self._seconds + 1
        return self._tables[second - self._seconds]

    def completed(self, rows: Array, count: int) -> Array:
        """Return the rows to differentiate, of which the last `count` are new."""
        return rows

    def at(self, times: Array) -> dict[str, Array]:
        """Return each block's value and four derivatives at times [s], shape (ORDERS, n, size)."""
        times = np.maximum(times, 0.0)
        indices = (times * RATE + 1e-6).astype(int)
        seconds, rows = np.divmod(indices, RATE)
        first, last = int(seconds.min()), int(seconds.max())
        found = self.table(first)[:, rows]
        for second in range(first + 1, last + 1):
            here = seconds == second
            found[:, here] = self.table(second)[:, rows[here]]
        series = _FACTORS * (times - indices / RATE)[:, None, None] ** _POWERS
        return self.space.split(np.einsum("nkj,jni->kni", series, found))

    def motion(self, times: Array, name: str, rate: str) -> Array:
        """Return one block of `at`. Its derivatives come from the block `rate`, if it is given."""
        blocks = self.at(times)
        if rate in blocks:
            blocks[name][1:] = blocks[rate][:-1]
        return blocks[name]

    def require(self, name: str) -> None:
        """Raise an InputError unless the reference gives this block."""
        if name not in self.space.blocks:
            raise InputError(
                f"{self._name}.at returns no '{name}', which this robot needs. Add it."
            )

    def _restart(self) -> None:
        self._user = user = copy.copy(self._given)
        user.x0 = self._x0.copy()
        try:
            user.reset()
        except Exception as error:
            raise InputError(f"{self._name}.reset failed with {describe_failure(error)}") from error
        end = user.end_time
        if not (end is None or (isinstance(end, Real) and 0 < end < math.inf)):
            raise InputError(f"{self._name}.end_time is {show(end)}; give a time in s, or None.")
        self.end = None if end is None else float(end)
        self._tables.clear()
        self._seconds, self._count, self._error, self._ended = 0, 0, "", False
        self._last = np.empty(0)
        first = self._next_row()
        self._rows = np.vstack((np.full((MARGIN, len(first)), np.nan), first))

    def _next_row(self) -> Array:
        t, self._count = self._count / RATE, self._count + 1
        if not self._ended:
            self._ended = self.end is not None and t >= self.end
            try:
                self._last = self._row(min(t, self.end or t))
            except InputError as error:
                self._error = error.problem
                raise
        return self._last

    def _row(self, t: float) -> Array:
        try:
            given = self._user.at(t)
        except Exception as error:
            hint = ". It is called ahead of the run; to stop that, set end_time" * (t > 0)
            problem = f"{self._name}.at({t:g}) failed with {describe_failure(error)}{hint}."
            raise InputError(problem) from error
        blocks = given if isinstance(given, (dict, Mapping)) else self._by_block(given, t)
        if not len(self._last):
            for name in (name for name in blocks if name not in self._blocks):
                raise self._fault(t, f"the unknown key {show(name)}. {choices(name, self._blocks)}")
            self._giving = StateSpace(b for name, b in self._blocks.items() if name in blocks)
            self.space = self._giving
        if not blocks or blocks.keys() != self._giving.blocks.keys():
            wanted = f"the keys of t = 0, {list(self._giving.blocks)}" if t else self._choices()
            raise self._fault(t, f"the keys {list(blocks)}; return {wanted}.")
        row: list[float] = []
        for name, block in self._giving.blocks.items():
            row += self._values(block, blocks[name], t)
        return np.array(row)

    def _by_block(self, given: Any, t: float) -> dict[str, Any]:
        """Read a plain array as the first blocks."""
        try:
            values = np.hstack(given) if isinstance(given, tuple) else np.atleast_1d(given)
        except ValueError:
            values = np.empty(0)
        found, first = {}, 0
        for name, block in self._blocks.items() if values.ndim == 1 else ():
            found[name], first = values[first : (last := first + block.size)], last
            if first == len(values) and given is not None:
                return found
        raise self._fault(t, f"{show(given)}; return {self._choices()}.")

    def _values(self, block: Block, given: Any, t: float) -> list[float]:
        try:
            if block.kind == ROTATION:
                return list(block_values(block, given))
            values: list[float] = np.array(given, dtype=np.float64, ndmin=1).tolist()
            if len(values) == block.size and all(abs(value) <= MAX_VALUE for value in values):
                return values
        except (TypeError, ValueError):
            pass
        wanted = f"{block.size} finite numbers, [{', '.join(block.axes)}]"
        if block.kind == ROTATION or block.size == 1:
            wanted = "a quaternion or [roll, pitch, yaw]" if block.size > 1 else "one finite number"
        shown = show(given.tolist() if isinstance(given, np.ndarray) else given)
        raise self._fault(t, f"the {block.name} {shown}; it should be {wanted} in {block.unit}.")

    def _choices(self) -> str:
        sizes = itertools.accumulate(block.size for block in self._blocks.values())
        names = ", ".join(f"{name} ({block.size})" for name, block in self._blocks.items())
        counts = " or ".join(map(str, sizes))
        return f"a dict with some of {names}, or {counts} numbers in that order"

    def _fault(self, t: float, what: str) -> InputError:
        return InputError(f"{self._name}.at({t:g}) returned {what}")
