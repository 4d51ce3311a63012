"""Braking a vehicle whose state is no longer measured."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.models.model import Model

FADE = 0.1  # [s] over which the last of the speed goes, so that a late command cannot reverse it
_MIN_DECELERATION = 0.02  # [m/s²] of braking, which is 2 mm/s
_LONGEST_STEP = 1.0  # [s]


class Braking:
    """Predicts the state from the last estimate x and input u, at time t [s], and brakes by it."""

    def __init__(self, model: Model, t: float, x: Array, u: Array) -> None:
        self._model, self._t, self._x, self._u = model, t, x.copy(), u
        self.done = False  # Whether the vehicle should now be at rest.

    def input(self, t: float, period: float) -> Array:
        """Return the input from time t [s] on, for a `period` [s]."""
        model, elapsed = self._model, min(t - self._t, _LONGEST_STEP)
        if elapsed > 0.0:
            model.advance(self._x, self._u, model.p, elapsed)
        self._t, self._u = t, model.braking_input(self._x, max(FADE, 2.0 * period))
        self.done = bool(np.abs(self._u - model.safe_input()).max() < _MIN_DECELERATION)
        if self.done:
            self._u = model.safe_input()
        return self._u
