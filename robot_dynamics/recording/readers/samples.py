"""A topic's samples as a file has them, and cleaning them into a series."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.recording.readers.mapping import Slot, fields
from robot_dynamics.recording.readers.series import GAP, Series, Topic
from robot_dynamics.recording.readers.time_order import wrong_stamps

MAX_VALUES = 400_000_000  # of one topic: 3.2 GB, or 5 hours of a 6-joint arm at 1 kHz
LARGEST = 1e30  # Beyond this a value stands for none, as FLT_MAX does in many logs.
_STEP_TOLERANCE = 0.25  # of the usual step


class Samples:
    """Rows of a time [s], and a value for each slot. A long log is held once, and never copied."""

    def __init__(self, topic: Topic, slots: Sequence[Slot]) -> None:
        self.topic, self.slots = topic, list(slots)
        self._values = array("d")

    def add(self, rows: Array) -> None:
        """Take one row, or several."""
        self._values.frombytes(rows.tobytes())

    def __len__(self) -> int:
        return len(self._values) // (1 + len(self.slots))

    def expect(self, rows: float) -> None:
        """Refuse a recording of so many rows before it is read, if they are too many."""
        if rows * (1 + len(self.slots)) > MAX_VALUES:
            problem = f"{self.topic.name} has more values than the limit of {MAX_VALUES:,}"
            raise InputError(f"{problem}. Split the recording.")

    @property
    def table(self) -> Array:
        return np.frombuffer(self._values).reshape(-1, 1 + len(self.slots))

    def series(self, counts: Counter[str]) -> Series | None:
        """Return them in order, once each, and with short holes filled. Count what that took."""
        found: Any = Counter()
        table = self.table
        for column in table.T:
            column[np.abs(column) > LARGEST] = np.nan
        filled = ~np.isnan(table[:, 1:]).all(axis=1)
        found["samples without a time"] = np.count_nonzero(filled & np.isnan(table[:, 0]))
        table = _kept(table, filled & ~np.isnan(table[:, 0]))
        if not len(table):
            return None
        table = _merged(self._sorted(table, found), found)
        series = Series(self.topic, table[:, 0].copy(), {})
        period, steps = series.period, np.diff(series.time)
        found["gaps"] = np.count_nonzero(steps > GAP * period)
        found["uneven steps"] = np.count_nonzero(np.abs(steps - period) > _STEP_TOLERANCE * period)
        found["uneven steps"] -= found["gaps"]
        for column in table.T[1:]:
            found["empty cells"] += _fill(series.time, column, GAP * period)
        counts.update({f"{self.topic.name}: {k}": int(n) for k, n in found.items() if n})
        series.fields = self._fields(table[:, 1:])
        return series

    def _sorted(self, table: Array, found: Counter[str]) -> Array:
        back = np.flatnonzero(np.diff(table[:, 0]) < 0)
        found["stamps out of order"] = len(back)
        if not len(back):
            return table
        wrong = wrong_stamps(table, self.topic.name)
        found["samples with a wrong time"] = int(wrong.sum())
        table = _kept(table, ~wrong)
        return _kept(table, np.argsort(table[:, 0], kind="stable"))

    def _fields(self, values: Array) -> dict[str, Array]:
        found = {}
        for name in dict.fromkeys(slot.field for slot in self.slots):
            own = {slot.axis: i for i, slot in enumerate(self.slots) if slot.field == name}
            axes, first = fields(self.topic).get(name, tuple(own)), min(own.values())
            if [own.get(axis) for axis in axes] == list(range(first, first + len(axes))):
                block = values[:, first : first + len(axes)]
            else:
                block = np.full((len(values), len(axes)), np.nan)
                block[:, [axes.index(axis) for axis in own]] = values[:, list(own.values())]
            if name.endswith("covariance"):
                size = round(len(axes) ** 0.5)
                found[name] = block.reshape(-1, size, size)
            elif not np.isnan(block).all():
                found[name] = block
        return found


def _kept(table: Array, rows: Any) -> Array:
    """Return table[rows] in the table's own memory."""
    if rows.dtype == bool and rows.all():
        return table
    count = int(rows.sum()) if rows.dtype == bool else len(rows)
    for column in table.T:
        column[:count] = column[rows]
    return table[:count]


def _merged(table: Array, found: Any) -> Array:
    """Of samples with one stamp the first counts, and the others give what it lacks."""
    first: Mask = np.append(True, np.diff(table[:, 0]) > 0)
    repeats = np.flatnonzero(~first)
    owners = np.flatnonzero(first)[np.cumsum(first)[repeats] - 1] if len(repeats) else repeats
    useless = np.ones(len(repeats), dtype=bool)
    for column in table.T[1:]:
        new = np.isnan(column[owners]) & ~np.isnan(column[repeats])
        column[owners[new]], useless = column[repeats[new]], useless & ~new
    found["repeated stamps"] = np.count_nonzero(useless)
    return _kept(table, first)


def _fill(time: Array, column: Array, longest: float) -> int:
    """Bridge holes of up to `longest` [s] by a line. Return how many cells were empty."""
    empty = np.isnan(column)
    if empty.all() or not empty.any():
        return 0
    holes, known = np.flatnonzero(empty), np.flatnonzero(~empty)
    after = np.searchsorted(known, holes)
    a, b = known[np.maximum(after - 1, 0)], known[np.minimum(after, len(known) - 1)]
    # An angle that wraps round, or a quaternion that changes its sign, lies on no line.
    smooth = np.abs(column[b] - column[a]) < max(1.0, 0.5 * float(np.ptp(column[known])))
    bridged = holes[(a != b) & (time[b] - time[a] <= longest) & smooth]
    column[bridged] = np.interp(time[bridged], time[known], column[known])
    return len(holes)
