"""Process noise, from what a scenario says to the factor of its covariance."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.errors import InputError
from robot_dynamics.geometry.space import StateSpace
from robot_dynamics.jit import Array


def noise_factor(given: dict[str, Any] | list[list[float]], space: StateSpace) -> Array:
    """Return L, with L Lᵀ = Q a second and a column for each independent source of noise."""
    size = space.tangent_size
    if isinstance(given, list):
        return _factor_of_matrix(given, size)
    walks = space.spread(given)
    return np.ascontiguousarray(np.diag(walks)[:, walks > 0])


def _factor_of_matrix(rows: list[list[float]], size: int) -> Array:
    if len(rows) != size or any(len(row) != size for row in rows):
        raise InputError(f"Q should have {size} rows of {size} numbers; or give it by state block.")
    Q = np.array(rows)
    values, vectors = np.linalg.eigh(Q)
    if not np.allclose(Q, Q.T, rtol=1e-6, atol=0) or values[0] < -1e-9 * abs(values[-1]):
        raise InputError("Q is no covariance. Make it symmetric, with no negative eigenvalue.")
    kept = values > 1e-14 * values[-1]
    return np.ascontiguousarray(vectors[:, kept] * np.sqrt(values[kept]))
