"""The mechanisms family."""

from __future__ import annotations

import functools

import numpy as np

from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.robots.family import Family


class Mechanisms(Family):
    """A small linkage or rotating body, as in control textbooks."""

    def terminal(self, xs: Array, ground: float) -> Mask:
        """A cart has reached the end of its rail."""
        found = super().terminal(xs, ground)
        for i, low, high in self._rails:
            position = xs[:, i]
            found |= (position <= low) | (position >= high)
        return found

    @functools.cached_property
    def _rails(self) -> list[tuple[int, float, float]]:
        """Each coordinate that has limits, with its lowest and highest value."""
        low, high = self.model.state_limits
        return [(i, low[i], high[i]) for i in np.flatnonzero(np.isfinite(high)).tolist()]
