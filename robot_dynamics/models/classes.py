"""Finding by experiment which classes of system some equations belong to."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from robot_dynamics.jit import Array

LINEAR, NONLINEAR, AFFINE = "linear", "nonlinear", "control-affine"
# Saturations and dead zones show only at some of these sizes.
_SIZES = (0.01, 0.3, 1.0, 3.0, 30.0, 1e3, 1e5)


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


def _equal(total: Array, a: Array, b: Array) -> bool:
    return bool((np.abs(total - a - b) <= 1e-9 * (np.abs(a) + np.abs(b)) + 1e-13).all())
