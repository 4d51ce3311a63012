"""Smooth and differentiate a quantity by local quadratic regression."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.analysis.dataset.quantities import Quantity
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.signals import Array

_HALF_WIDTHS = (2, 4, 8, 16)  # samples to either side that a parabola may go through


def smoothed(q: Quantity, times: Array) -> tuple[Array, Array]:
    """Return a quantity's values and their rates at these times, from parabolas through samples.

    The parabolas are as wide as they can be and still fit within the noise.
    """
    rows = q.rows
    middle = np.searchsorted(q.time[rows], times - 1e-9).clip(max=len(rows) - 1)
    best: Any = None
    for half in _HALF_WIDTHS:
        near = (middle - half).clip(0, max(len(rows) - 2 * half - 1, 0))[:, None]
        near = rows[(near + np.arange(2 * half + 1)).clip(max=len(rows) - 1)]
        values, ages = q.values[near], (q.time[near] - times[:, None]) / (half * q.period)
        nearest = np.where(np.isfinite(values), np.abs(ages)[..., None], np.inf).argmin(axis=1)
        origin = np.take_along_axis(values, nearest[:, None], axis=1)
        offsets = q.minus(values, origin)
        known = np.isfinite(offsets) & (np.abs(ages) < 3.0)[..., None]
        powers, offsets = ages[..., None] ** np.arange(3), np.where(known, offsets, 0.0)
        normal = np.einsum("nma,nmi,nmj->naij", known, powers, powers) + 1e-6 * np.eye(3)
        terms = np.linalg.solve(normal, np.einsum("nma,nmi->nai", offsets, powers)[..., None])
        residuals = known * (offsets - np.einsum("nmi,nai->nma", powers, terms[..., 0])) / q.noise
        steps = np.zeros((2, len(times), q.block.tangent_size))
        steps[..., q.axes] = np.moveaxis(terms[..., :2, 0], -1, 0)
        fit = q.space.plus(origin[:, 0], steps[0]), steps[1] / (half * q.period)
        best = best or fit
        close = (residuals**2).mean(axis=(1, 2)) < 1.3
        for kept, new in zip(best, fit, strict=True):
            kept[close] = new[close]
    if q.block.kind == ROTATION:
        best[0][:] /= np.linalg.norm(best[0], axis=1, keepdims=True)
    return best  # type: ignore[no-any-return]
