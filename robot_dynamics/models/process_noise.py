"""Process noise, from what a scenario says to its density and the factor of a covariance."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array

ProcessNoise = dict[str, Any] | list[list[float]]


def density(given: ProcessNoise, space: StateSpace) -> Array:
    """Return Qc, the covariance a second in tangent coordinates, from walks or from a matrix."""
    if isinstance(given, dict):
        return np.diag(space.per_axis(given) ** 2)
    size = space.tangent_size
    try:
        Q = np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        Q = np.empty(0)
    if Q.shape != (size, size) or not np.isfinite(Q).all():
        raise InputError(f"Q should have {size} rows of {size} numbers; or give it by state block.")
    values = np.linalg.eigvalsh(Q)
    if not np.allclose(Q, Q.T, rtol=1e-6, atol=0) or values[0] < -1e-9 * abs(values[-1]):
        raise InputError("Q is no covariance. Make it symmetric, with no negative eigenvalue.")
    return Q


def factor(Q: Array) -> Array:
    """Return L, with L Lᵀ = Q and a column for each independent source of noise."""
    variances = np.diag(Q)
    if np.array_equal(Q, np.diag(variances)):
        return np.ascontiguousarray(np.diag(np.sqrt(variances))[:, variances > 0])
    values, vectors = np.linalg.eigh(Q)
    kept = values > 1e-14 * values[-1]
    return np.ascontiguousarray(vectors[:, kept] * np.sqrt(values[kept]))
