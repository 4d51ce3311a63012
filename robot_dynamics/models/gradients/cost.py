"""The partial derivatives of a user's cost: its own, or else central differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Array
from robot_dynamics.models.discrete import PERTURBATION

Cost = Callable[[Array, Array], Any]

# Differencing one entry at a time takes a time that grows with the square of their number.
MAX_ENTRIES = 30_000
_STRIDE = 3  # A term may read the row before its own, and the row after.
_FORMS = "Return a number, an array with a row a step, or (cost, by_xs, by_us)."


def cost_slopes(
    cost: Cost, xs: Array, us: Array, input_sizes: Array
) -> tuple[float, tuple[Array, Array] | None]:
    """Return J, and ∂J/∂xs and ∂J/∂us unless the rollout or J is not finite."""
    if not np.isfinite(xs).all():
        return np.nan, None
    returned = cost(xs.copy(), us.copy())
    own = isinstance(returned, tuple) and len(returned) == 3
    terms = _terms(returned[0] if own else returned)
    total = float(terms.sum())
    if not np.isfinite(total):
        return total, None
    if own:
        return total, (_shaped(returned[1], xs, "xs"), _shaped(returned[2], us, "us"))

    # One table holds both; the last row's inputs are padding.
    nx, z = xs.shape[1], np.hstack((xs, np.vstack((us, np.zeros(us.shape[1])))))
    sizes = np.concatenate((np.ones(nx), input_sizes))
    steps = PERTURBATION * np.maximum(sizes, 1e-3 * np.abs(z))

    def change(d: Array) -> Array:
        ahead, behind = (_terms(cost(m[:, :nx], m[:-1, nx:])) for m in (z + d, z - d))
        if not ahead.shape == behind.shape == terms.shape:
            raise InputError("cost returned arrays of changing length. Return a row for each step.")
        return 0.5 * (ahead - behind)

    changes = _by_stride(change, steps, terms) if 1 < len(terms) <= len(z) else None
    slopes = (_by_entry(change, steps) if changes is None else changes) / steps
    return total, (slopes[:, :nx], slopes[:-1, nx:])


def _by_stride(change: Callable[[Array], Array], steps: Array, terms: Array) -> Array | None:
    """Return what each step does to J, moving many rows at once; None if a term reads afar."""
    changes, padded = np.empty_like(steps), np.zeros(len(steps) + 2)
    for first, column in np.ndindex(_STRIDE, steps.shape[1]):
        moved, d = (slice(first, None, _STRIDE), column), np.zeros_like(steps)
        d[moved] = steps[moved]
        padded[1 : len(terms) + 1] = change(d)
        changes[moved] = (padded[:-2] + padded[1:-1] + padded[2:])[first::_STRIDE]
    # A change that was credited to the wrong row shows in a random direction.
    shares = np.random.default_rng(0).uniform(-1.0, 1.0, steps.shape)
    error = change(shares * steps).sum() - (shares * changes).sum()
    rounding = 1e-14 * np.linalg.norm(terms) * np.sqrt(steps.shape[1])
    return None if abs(error) > 1e-6 * np.linalg.norm(changes) + rounding else changes


def _by_entry(change: Callable[[Array], Array], steps: Array) -> Array:
    if steps.size > MAX_ENTRIES:
        raise InputError(
            f"this cost would be differenced in each of {steps.size:,} states and inputs, above the"
            f" limit of {MAX_ENTRIES:,}. Return an array whose row k reads only rows k - 1 to k + 1"
            " of xs and us, or return (cost, by_xs, by_us)."
        )
    changes, d = np.empty_like(steps), np.zeros_like(steps)
    for entry in np.ndindex(steps.shape):
        d[entry] = steps[entry]
        changes[entry] = change(d).sum()
        d[entry] = 0.0
    return changes


def _terms(returned: Any) -> Array:
    """Return the sum of each row of a cost."""
    values = _numbers(returned)
    if values is None or isinstance(returned, tuple):
        raise InputError(f"cost returned {show(returned)}. {_FORMS}")
    return np.atleast_1d(values.sum(axis=tuple(range(1, values.ndim))))


def _shaped(returned: Any, like: Array, name: str) -> Array:
    values = _numbers(returned)
    if values is None or values.shape != like.shape:
        got = show(returned) if values is None else f"shape {values.shape}"
        raise InputError(
            f"cost returned {got} as by_{name}; give the shape of {name}, {like.shape}."
        )
    return values


def _numbers(returned: Any) -> Array | None:
    try:
        values = np.asarray(returned)
    except ValueError:
        return None
    return values.astype(np.float64, copy=False) if values.dtype.kind in "fiu" else None
