"""Find spikes: a few samples in a row that depart from a signal and return to it.

This is a Hampel filter on the signal less its trend, so that motion does not hide a spike. A step
is no spike, and neither is a pulse among others like it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.recording.readers.series import Recording, Series

SPIKES = "spikes left out"
_WIDTH = 21  # samples of the running median, so a spike may last for 10
_BLOCK = 32  # samples that share one measure of the signal's roughness
_THRESHOLD = 6.0  # times the upper quartile of the steps: 10 σ for white noise
_MIN_HEIGHT = 1e-3  # of the signal's range
_STRIDES = 4, 16  # Among samples this far apart, a burst is as short as a spike.


def spike_heights(time: Array, values: Array) -> Array:
    """Return how far each spike of one signal stands out, and zero for all other samples."""
    from scipy.ndimage import maximum_filter1d, median_filter

    heights, rows = np.zeros(len(values)), np.flatnonzero(np.isfinite(values))
    if len(rows) < _BLOCK:
        return heights
    values, periods = values[rows], np.diff(time[rows])
    steps = np.diff(values)
    trend = periods * median_filter(steps / periods, _WIDTH, mode="mirror")
    level = values - np.append(0.0, np.cumsum(trend))
    excess = level - median_filter(level, _WIDTH, mode="mirror")

    rough = np.pad(np.abs(steps - trend), (0, -len(values) % _BLOCK + 1), mode="reflect")
    local = maximum_filter1d(np.quantile(rough.reshape(-1, _BLOCK), 0.75, axis=1), 3)
    # An encoder at rest shows no roughness, and then flickers by one count.
    changes = np.abs(steps[steps != 0.0])
    count = changes.min() if len(changes) > _BLOCK else 0.0
    least = max(_THRESHOLD * count, _MIN_HEIGHT * np.ptp(np.quantile(values, (0.05, 0.95))))
    found = np.abs(excess) > np.maximum(_THRESHOLD * np.repeat(local, _BLOCK)[: len(rows)], least)
    heights[rows[found]] = excess[found]
    return heights


def burst_heights(time: Array, values: Array) -> Array:
    """Return `spike_heights`, also for bursts of up to 160 samples beyond the signal's range."""
    heights, finite = spike_heights(time, values), values[np.isfinite(values)]
    for stride in _STRIDES if len(finite) else ():
        usual = np.ptp(np.quantile(finite, (0.05, 0.95)))
        for rows in (np.s_[first::stride] for first in range(stride)):
            found = spike_heights(time[rows], values[rows])
            heights[rows] = np.where(np.abs(found) > usual, found, heights[rows])
    return heights


def spiky_rows(series: Series) -> Mask:
    """Mark the samples that have a spike in any of their values."""
    found = np.zeros(len(series.time), dtype=bool)
    for values in (values for values in series.fields.values() if values.ndim == 2):
        for column in values.T:
            found |= spike_heights(series.time, column) != 0.0
    return found


def without_rows(recording: Recording, rows: Mapping[str, Mask]) -> Recording:
    """Return the recording without these spiky samples of each topic, and count them in it."""
    kept = dict(recording.series)
    for name, spiky in rows.items():
        if spiky.any():
            fields = {key: values[~spiky] for key, values in kept[name].fields.items()}
            kept[name] = replace(kept[name], time=kept[name].time[~spiky], fields=fields)
            recording.counts[f"{name}: {SPIKES}"] = int(spiky.sum())
    return replace(recording, series=kept)
