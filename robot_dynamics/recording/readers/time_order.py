"""Tell samples that arrived late, which are sorted, from a clock that was set back."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import Array, Mask

_MAX_LATENESS, _MAX_LATE_STEPS = 1.0, 10  # [s] and usual steps; the longer one counts
_MIN_OVERLAP = 4  # Fewer samples than this, in a time that was already covered, may be jitter.
_STEP_WINDOW = 50  # samples that give the usual step at a place


def wrong_stamps(table: Array, topic: str) -> Mask:
    """Return the rows whose time, in the first column, is far from that of the rows around them.

    Raise an InputError if the time goes back and runs on from there. Rows that fill different
    columns may come from different publishers, so each column's rows are judged on their own.
    """
    wrong, judged = np.zeros(len(table), dtype=bool), set()
    for column in table.T[1:]:
        known = ~np.isnan(column)
        if (pattern := hash(known.tobytes())) in judged:
            continue
        judged.add(pattern)
        rows = np.flatnonzero(known)
        steps = np.diff(table[rows, 0])
        if not ((steps < 0).any() and (steps > 0).any()):
            continue  # It is in order, or else sorted with the newest row first.
        limit = max(_MAX_LATENESS, _MAX_LATE_STEPS * float(np.median(np.abs(steps[steps != 0]))))
        wrong[rows[_isolated(table[rows, 0], limit)]] = True
        rows = rows[~wrong[rows]]
        rows = rows[np.diff(table[rows, 0], prepend=np.nan) != 0]
        if (first := _step_back(table, rows, limit)) is not None:
            start, before, after = table[rows[[0, first - 1, first]], 0]
            raise InputError(
                f"the time of {topic} goes back by {before - after:g} s after sample"
                f" {rows[first - 1] + 1:,}, {before - start:g} s from its start, and runs again."
                " Split the recording there."
            )
    return wrong


def _isolated(time: Array, limit: float) -> Mask:
    """Mark one or two stamps in a row that are out of order by more than `limit` [s]."""
    around = sliding_window_view(np.pad(time, 2, mode="reflect"), 5)
    disordered = (around[:, 2] < around[:, :2].max(axis=1)) & (np.arange(len(time)) > 0)
    disordered |= (around[:, 2] > around[:, 3:].min(axis=1)) & (np.arange(len(time))[::-1] > 0)
    found: Mask = disordered & (np.abs(time - np.median(around, axis=1)) > limit)
    return found


def _step_back(table: Array, rows: NDArray[np.intp], limit: float) -> int | None:
    """Return the index in `rows` of the first sample after the clock was set back, if it was."""
    time = table[rows, 0]
    newest, ordered = np.maximum.accumulate(time), np.sort(time)
    lateness = newest - time
    runs = np.flatnonzero(np.diff(lateness > 0, prepend=False, append=False)).reshape(-1, 2)
    for start, end in runs.tolist():
        worst = start + int(lateness[start:end].argmax())
        if lateness[worst] > limit:
            return start + int(np.argmax(lateness[start:end] > limit))
        if end - start < _MIN_OVERLAP:
            continue
        # Late samples fill the holes that they left. After a step, that time is covered twice.
        first, last = np.searchsorted(ordered, (time[worst], newest[start]))
        steps = np.diff(ordered[first - _STEP_WINDOW : first] if first >= _STEP_WINDOW else ordered)
        step, held = max(min(np.median(steps), steps.mean()), 1e-12), last - first
        surplus = held - lateness[worst] / step
        if surplus >= max(_MIN_OVERLAP, 0.5 * (end - start)):
            earlier = {table[row].tobytes() for row in rows[max(start - held, 0) : start]}
            if not all(table[row].tobytes() in earlier for row in rows[start:end]):  # Sent twice.
                return int(worst)
    return None
