"""Tables with a row for each time: resampling them, and the size of their errors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.signals import Array, Mask


def interpolate(wanted: Array, times: Array, rows: Array) -> Array:
    """Return rows at other times; NaN if there are none. Beyond either end, that row holds."""
    if not len(times):
        return np.full((len(wanted), rows.shape[1]), np.nan)
    index = np.maximum(np.searchsorted(times, wanted, side="right") - 1, 0)
    found: Array = rows[index].astype(np.float64, copy=False)
    if len(between := np.flatnonzero((wanted > times[index]) & (index < len(times) - 1))):
        before, start = index[between], found[between]
        with np.errstate(all="ignore"):
            slopes = (rows[before + 1] - start) / (times[before + 1] - times[before])[:, None]
            found[between] = slopes * (wanted[between] - times[before])[:, None] + start
    return found


def interpolate_states(space: StateSpace, wanted: Array, times: Array, states: Array) -> Array:
    """As `interpolate`, but angles and rotations go the short way round."""
    if len(times) < 2 or not len(wanted):
        return interpolate(wanted, times, states)
    index = np.clip(np.searchsorted(times, wanted, side="right") - 1, 0, len(times) - 2)
    share = np.clip((wanted - times[index]) / np.diff(times)[index], 0.0, 1.0)
    before, after = states[index], states[index + 1]
    return space.plus(before, share[:, None] * space.minus(after, before))


def covered(time: Array, times: Array) -> Mask:
    """Tell which of `time` lie between the first and last of `times`."""
    return (time >= times.min(initial=np.inf)) & (time <= times.max(initial=-np.inf))


def rms(errors: Array) -> float:
    """Return the root mean square of each row's length."""
    return float(np.sqrt(np.sum(errors**2) / len(errors)))


def mahalanobis_squared(errors: Array, covariances: Array) -> Array:
    """Return eᵀ P⁻¹ e for each row; NaN where P is missing or not positive."""
    given: Any = np.isfinite(covariances).all(axis=(1, 2))
    given[given] = np.linalg.slogdet(covariances[given])[0] > 0
    found = np.full(len(errors), np.nan)
    weighted = np.linalg.solve(covariances[given], errors[given][:, :, None])[:, :, 0]
    found[given] = np.sum(errors[given] * weighted, axis=1)
    return found


def joined(space: StateSpace, blocks: Mapping[str, Array]) -> Array:
    """Return whole states, shape (n, size), from one of a log's groups."""
    return np.hstack([blocks[name] for name in space.blocks])
