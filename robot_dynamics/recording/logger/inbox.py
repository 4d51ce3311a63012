"""The recorder's inboxes, which copy a compiled sender's signals into the log's rows.

A log term says what it keeps with a Python function from a signal to a row. Most such functions
only pick numbers. Calling one on signals whose numbers all differ shows which numbers it picks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.parts.buffers import Inbox, SignalBuffer
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.results.samples import SampleBuffer

_LARGEST = 1e6  # A term may treat a number of this size or more as a fault.
# A function that scales, wraps or clips a number changes it at one of these sizes.
_PROBE_SIZES = np.array((0.9 * _LARGEST, -0.9 * _LARGEST, 1e-12))


class _Selection(Record):
    """The numbers of a signal that make up a buffer's row."""

    samples: SampleBuffer
    places: Indices  # In the signal's `values`.
    keeps_nan: bool  # Whether the row takes a NaN as it is.


class _RowInbox(Inbox):
    """A signal with an unusual stamp or number goes to `receive` instead."""

    selections: tuple[_Selection, ...]
    receive: Callable[[Any, int], None]

    @method
    def take(self, now: int) -> None:
        values, stamp = self.buffer.values, self.buffer.stamp
        usual = 0 < stamp <= now
        for selection in self.selections:
            row, places, keeps_nan = selection.samples.row, selection.places, selection.keeps_nan
            for i in range(len(places)):
                value = row[i] = values[places[i]]
                if not (abs(value) < _LARGEST or (keeps_nan and value != value)):
                    usual = False
        if usual:
            for selection in self.selections:
                selection.samples.add_row(stamp, True)
        else:
            self._take_in_python(now)

    def _take_in_python(self, now: int) -> None:
        self.receive(self.buffer.read(), now)


def row_inbox(
    sent: SignalBuffer, buffers: Sequence[SampleBuffer], receive: Callable[[Any, int], None]
) -> Inbox | None:
    """Return the inbox that fills these buffers, or None if one does more than pick numbers."""
    inbox = _RowInbox()
    inbox.buffer, inbox.receive = SignalBuffer(sent.read()), receive
    selections = [_selection(samples, inbox.buffer) for samples in buffers]
    inbox.selections = tuple(filter(None, selections))
    return inbox if all(selections) else None


def _selection(samples: SampleBuffer, signal: SignalBuffer) -> _Selection | None:
    """Return which numbers of such a signal make up a row, if any do. This overwrites `signal`."""

    def row_for(values: Array | float) -> Array | None:
        signal.values[:] = values
        try:
            return samples.row if samples.set_row(signal.read()) else None
        except Exception:  # A user's sensor may refuse numbers that it would never send.
            return None

    count = len(signal.values)
    first, *others = _PROBE_SIZES[:, None] * np.sqrt(np.arange(1, count + 1) / (count + 1))
    with np.errstate(all="ignore"):
        if not count or (row := row_for(first)) is None:
            return None
        places = np.minimum(first.searchsorted(row), count - 1)
        if (row != first[places]).any():
            return None
        for probe in others:
            if (row := row_for(probe)) is None or (row != probe[places]).any():
                return None
        row = row_for(np.nan)
    found = _Selection()
    found.samples, found.places = samples, places
    found.keeps_nan = row is not None and bool(np.isnan(row).all())
    return found
