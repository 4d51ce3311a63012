"""Values for the states that a reference leaves open, so that a cost can weigh them."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import Mask
from robot_dynamics.models.model import Model

_ITERATIONS, _TOLERANCE = 5, 1e-3


def implied_states(model: Model, xs: Array, us: Array, dt: float, unknown: Mask) -> Array:
    """Return states dt [s] apart whose `unknown` coordinates make the others move as they do.

    Those are the smallest values that do so: for a boat on a path, the path's speed and yaw rate,
    and no sway. A state that has no direct effect on the others is zero.
    """
    xs, given = np.where(unknown, 0.0, xs), ~unknown
    slopes = model.space.minus(xs[1:], xs[:-1])[:, given] / dt
    rates = 0.5 * (np.vstack((slopes[:1], slopes)) + np.vstack((slopes, slopes[-1:])))
    us = us.copy()
    for _ in range(_ITERATIONS):  # Gauss-Newton, in which the inputs may help.
        A, B = model.jacobians(xs, us)
        J = np.concatenate((A[:, given][:, :, unknown], B[:, given]), axis=2)
        misses = rates - model.f(xs, us)[:, given]
        if not (np.isfinite(J).all() and np.isfinite(misses).all()):
            break
        step = (np.linalg.pinv(J, 1e-3) @ misses[..., None])[..., 0]
        xs[:, unknown] += step[:, : unknown.sum()]
        us += step[:, unknown.sum() :]
        xs = np.where(unknown, np.clip(xs, *model.state_limits), xs)
        if np.abs(step).max() < _TOLERANCE:
            break
    return xs
