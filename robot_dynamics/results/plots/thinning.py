"""Decimating curves to fewer points that draw the same picture."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.core.signals import Array

BINS = 700  # A few more than a panel has pixels across.
_LARGEST = 1e100  # Matplotlib's ticks overflow on the last values of a run that diverged.
_CELLS, _SHORT_PATH = 800, 20_000
_DOT_CELLS, _FEW_DOTS = 150, 2000  # A cell is about as large as a dot.


def drawable(values: Array) -> Array:
    """Return the values, with NaN for those that no axis can show."""
    return np.where(np.abs(values) < _LARGEST, values, np.nan)


def bin_starts(count: int, bins: int = BINS) -> NDArray[np.intp]:
    """Return the first row of each of at most `bins` equal runs of rows."""
    return np.arange(0, count, max(1, -(-count // bins)))


def extremes(time: Array, values: Array) -> tuple[Array, Array]:
    """Return the ends of a curve and each bin's lowest and highest sample, so no spike is lost."""
    values, count = drawable(values), len(values)
    if count <= 2 * BINS:
        return time, values
    starts = bin_starts(count)
    bins = np.pad(values, (0, -count % starts[1]), mode="edge").reshape(len(starts), -1)
    lowest = starts + np.where(np.isnan(bins), np.inf, bins).argmin(axis=1)
    highest = starts + np.where(np.isnan(bins), -np.inf, bins).argmax(axis=1)
    rows = np.unique(np.concatenate((lowest, highest, (0, count - 1))))
    return time[rows], values[rows]


def envelope(time: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Return the times and edges of a band that holds the given one."""
    starts = bin_starts(len(time))
    low, high = np.fmin.reduceat(drawable(low), starts), np.fmax.reduceat(drawable(high), starts)
    return np.append(time[starts], time[-1]), np.append(low, low[-1]), np.append(high, high[-1])


def means(values: Array, bins: int = BINS) -> Array:
    """Return the mean of each bin's finite values; NaN where it has none."""
    starts, given = bin_starts(len(values), bins), np.isfinite(values)
    counts = np.add.reduceat(given.astype(np.float64), starts)
    return np.add.reduceat(np.where(given, values, 0.0), starts) / np.where(counts, counts, np.nan)


def true_spans(time: Array, values: Array) -> tuple[Array, Array]:
    """Return where a signal of zeros and ones is true, as rows of start and length [s].

    Also return each span's share of true values, which is below 1 only if changes are too many.
    """
    if np.count_nonzero(np.diff(values)) > BINS:
        time, values = np.append(time[bin_starts(len(values))], time[-1]), means(values)
    starts = np.flatnonzero(np.diff(values, prepend=-1.0))
    spans = np.column_stack((time[starts], np.diff(time[starts], append=time[-1])))
    return spans[values[starts] > 0], values[starts][values[starts] > 0]


def distinct_dots(points: Array) -> NDArray[np.intp]:
    """Return the rows of a scatter plot, shape (n, 2), but for dots that another one covers."""
    rows = np.flatnonzero(np.isfinite(drawable(points)).all(axis=1))
    if len(rows) <= _FEW_DOTS:
        return rows
    offsets = points[rows] - points[rows].min(axis=0)
    sizes = offsets.max(axis=0)
    cells = (offsets / np.where(sizes, sizes, 1.0) * _DOT_CELLS).astype(np.int64)
    return rows[np.sort(np.unique(cells, axis=0, return_index=True)[1])]


def thinned_path(points: Array) -> Array:
    """Return a path, shape (n, 2), without the steps that only go over what is drawn already.

    A row of NaN marks each break in the line.
    """
    points = points[np.isfinite(drawable(points)).all(axis=1)]
    if len(points) <= _SHORT_PATH:
        return points
    size = np.ptp(points, axis=0).max() / (_CELLS - 1) or 1.0
    cells = ((points - points.min(axis=0)) / size).astype(np.int64) @ (_CELLS, 1)
    moved = np.flatnonzero(np.diff(cells, prepend=-1))
    points, cells = points[moved], cells[moved]
    steps = np.unique(cells[:-1] * _CELLS**2 + cells[1:], return_index=True)[1]
    rows = np.union1d(np.append(steps, 0), steps + 1)
    return np.insert(points[rows], 1 + np.flatnonzero(np.diff(rows) > 1), np.nan, axis=0)
