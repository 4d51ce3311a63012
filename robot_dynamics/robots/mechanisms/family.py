"""The mechanisms family."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.robots.family import Family


class Mechanisms(Family):
    """A small linkage or rotating body, as in control textbooks."""

    def terminal(self, xs: Array, ground: float) -> Mask:
        """A cart has reached the end of its rail."""
        found, (low, high) = super().terminal(xs, ground), self.model.state_limits
        for i in np.flatnonzero(np.isfinite(high)).tolist():
            found |= (xs[:, i] <= low[i]) | (xs[:, i] >= high[i])
        return found
