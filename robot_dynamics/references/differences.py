"""Derivatives of evenly spaced samples, which a step or a corner in them does not spoil.

Each derivative comes from the smoothest of several stencils, as in essentially non-oscillatory
(ENO) interpolation. Stencils to one side avoid a step, and wide ones bridge a table's coarse rows.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from robot_dynamics.core.jit import Array, Indices

ORDERS = 5  # The value and four derivatives.
_POINTS = 6  # of a stencil
_FIRSTS, _STRIDES = (-2, 0, 1 - _POINTS), (1, 4, 16)  # Of equally smooth ones, the first is used.
MARGIN = (_POINTS - 1) * max(_STRIDES)  # The samples that are needed to either side.
_FOURTH_DIFFERENCES = np.array(((1.0, -4, 6, -4, 1, 0), (0, 1, -4, 6, -4, 1)))


@functools.cache
def _stencils(step: float) -> tuple[Indices, Array, Array]:
    """Return each stencil's offsets, its weights by order, and its spacing to the power -order."""
    offsets = np.add.outer(_FIRSTS, np.arange(_POINTS))
    taylor = offsets[..., None] ** np.arange(_POINTS) / [math.factorial(k) for k in range(_POINTS)]
    unit = np.tile(np.linalg.inv(taylor)[:, 1:ORDERS], (len(_STRIDES), 1, 1))
    scales = (step * np.repeat(_STRIDES, len(_FIRSTS)))[:, None] ** -np.arange(1.0, ORDERS)
    return np.vstack([stride * offsets for stride in _STRIDES]), unit * scales[..., None], scales


def derivatives(samples: Array, step: float) -> Array:
    """Return the value and four derivatives at each row, but for `MARGIN` rows at either end.

    `samples` has shape (n + 2 MARGIN, size), with rows `step` [s] apart. The result has shape
    (ORDERS, n, size). The first margin may be NaN.
    """
    offsets, weights, scales = _stencils(step)
    rows = np.arange(MARGIN, len(samples) - MARGIN)
    values = samples[rows]
    points = (samples[offsets[..., None] + rows] - values).reshape(*offsets.shape, -1)
    roughness = np.nan_to_num(np.abs(_FOURTH_DIFFERENCES @ points).max(axis=1), nan=np.inf)
    best = (roughness[:, None] * scales[..., None]).argmin(axis=0)
    found = np.take_along_axis(weights @ points, best[None], axis=0)
    return np.concatenate((values[None], found.reshape(-1, *values.shape)))
