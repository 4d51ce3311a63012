"""Check the numbers that a user passes to a simulation."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Array
from robot_dynamics.references.reference import MAX_VALUE


def numbers(given: Any, key: str, wanted: str, largest: float = MAX_VALUE) -> Array:
    """Return finite numbers as a new array of any shape. `wanted` describes them for an error."""
    try:
        values = np.array(given)
    except (TypeError, ValueError):
        raise refusal(given, key, wanted) from None
    if values.dtype.kind not in "fiu":
        raise refusal(given, key, wanted)
    values = values.astype(np.float64, order="C", copy=False)
    if not (np.abs(values) <= largest).all():
        problem = "too large" if np.isfinite(values).all() else "not finite"
        raise InputError(f"got {show(values.tolist())}, which is {problem}; give {wanted}.", key)
    return values


def refusal(given: Any, key: str, wanted: str) -> InputError:
    """Return the error for a value of the wrong kind or shape."""
    shown = given.tolist() if isinstance(given, np.ndarray) else given
    return InputError(f"got {show(shown)}; give {wanted}.", key)
