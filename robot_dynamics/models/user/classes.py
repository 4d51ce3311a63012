"""Finding by experiment which classes some equations belong to, and how fast they are."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from robot_dynamics.core.jit import Array

LINEAR, NONLINEAR, AFFINE = "linear", "nonlinear", "control-affine"
# Saturations and dead zones show only at some of these sizes.
_SIZES = (0.01, 0.3, 1.0, 3.0, 30.0, 1e3, 1e5)
_SHORTEST_STEP = 1e-5  # [s]


def classify(f: Callable[[Array, Array], Array], nx: int, nu: int) -> tuple[str, ...]:
    """Tell whether x' = f(x, u) is linear, and whether it is affine in u."""
    random = np.random.default_rng(0)
    linear = affine = True
    for size in _SIZES * 2:
        (x, y), (u, v) = size * random.normal(size=(2, nx)), size * random.normal(size=(2, nu))
        here = f(x, u)
        linear &= _equal(f(x - 0.7 * y, u - 0.7 * v), here, -0.7 * f(y, v))
        if np.isfinite(here).all():
            affine &= _equal(f(x, 0.3 * u + 0.7 * v), 0.3 * here, 0.7 * f(x, v))
    return (LINEAR if linear else NONLINEAR, *[AFFINE] * affine)


def stable_step(f: Callable[[Array, Array], Array], nx: int, nu: int) -> float:
    """Return the time constant [s] of the fastest mode about a few ordinary states."""
    rates = [1e-9]
    for size in (0.3, 1.0):
        x, u = np.full(nx, size), np.full(nu, 0.3 * size)
        A = np.column_stack([f(x + d, u) - f(x, u) for d in 1e-6 * np.eye(nx)]) / 1e-6
        if np.isfinite(A).all():
            rates.append(np.abs(np.linalg.eigvals(A)).max())
    return float(max(1.0 / max(rates), _SHORTEST_STEP))


def _equal(total: Array, a: Array, b: Array) -> bool:
    return bool((np.abs(total - a - b) <= 1e-9 * (np.abs(a) + np.abs(b)) + 1e-13).all())
