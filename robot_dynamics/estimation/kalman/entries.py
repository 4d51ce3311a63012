"""The entries of a timeline, in slots that are used again and again."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.jit import Indices
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.estimation.kalman.correction import Correction
from robot_dynamics.estimation.outliers import OutlierGate

NEVER = -(2**62)  # A stamp before any other.
INPUT = 0  # The source of an entry that moves time on, and has no measurement.
UNSEEN, HELD, ACCEPTED = range(3)  # What an abrupt sensor's outlier gate has made of a sample.
_COLUMNS = (
    "stamps", "sources", "inputs", "noises", "samples", "sample_stamps",
    "known", "doubted", "screened", "reported",
)  # fmt: skip


class Source(Record):
    """A measurement term, as compiled code sees it."""

    rank: int = -1
    gated: bool
    correction: Correction | None = None  # Without one, it is applied in Python.
    outliers: OutlierGate | None = None  # That of an abrupt sensor.
    term: Any = None
    name = ""  # Its channel.


class Entries(Record):
    """Inputs and measurements. Each of the `_COLUMNS` has a row for each slot.

    `order` lists the slots: `count` entries by their stamps, then `waiting` measurements that have
    no place among those yet, and then the free ones.
    """

    order: Indices
    count: int
    waiting: int
    table: tuple[Source, ...]
    stamps: Indices
    sources: Indices  # in `table`
    inputs: Matrix  # Since the entry before.
    noises: Matrix  # The process noise since then.
    samples: Matrix  # That of a compiled correction, or that which a process made the input from.
    sample_stamps: Indices  # Of the latter.
    known: Indices  # Whether the filter has a belief after it,
    doubted: Indices  # and a run of rejections of any sensor.
    screened: Indices  # UNSEEN, HELD or ACCEPTED
    reported: Indices  # Whether its rejection has been.

    def __init__(self, capacity: int, sample_size: int) -> None:
        self.order, self.table = np.arange(capacity), (Source(),)
        for name in _COLUMNS:
            width = {"inputs": (0,), "noises": (0,), "samples": (sample_size,)}.get(name, ())
            setattr(self, name, np.zeros((capacity, *width), np.float64 if width else np.int64))
        self.signals: list[Any] = [None] * capacity  # Of the sources that have no correction.

    def source(self, slot: int) -> Source:
        return self.table[self.sources.item(slot)]

    def signal(self, slot: int, source: Source) -> Any:
        """Return the measurement in a slot."""
        if correction := source.correction:
            return correction.signal(self.stamps.item(slot), self.samples[slot, : correction.size])
        return self.signals[slot]

    def find(self, stamp: int) -> int:
        """Return the position in `order` of the first entry at this stamp or after it."""
        return int(self.stamps[self.order[: self.count]].searchsorted(stamp))

    def forget(self, count: int) -> None:
        """Free the slots of the oldest entries."""
        self.order[:] = np.concatenate((self.order[count:], self.order[:count]))
        self.count -= count

    def grow(self, capacity: int) -> None:
        self.signals += [None] * (capacity - len(self.order))
        self.order = np.concatenate((self.order, np.arange(len(self.order), capacity)))
        for name in _COLUMNS:
            setattr(self, name, lengthened(getattr(self, name), capacity))

    @method
    def move(self, position: int, target: int) -> None:
        """Take the slot at one position of `order` to another. Those between them make way."""
        order, step = self.order, 1 if target > position else -1
        while position != target:
            order[position], order[position + step] = order[position + step], order[position]
            position += step


def lengthened(rows: Any, count: int) -> Any:
    """Return a copy of an array with zero rows added, up to this count."""
    longer = np.zeros((count, *rows.shape[1:]), rows.dtype)
    longer[: len(rows)] = rows
    return longer
