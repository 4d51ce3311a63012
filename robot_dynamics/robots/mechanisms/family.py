"""The mechanisms family."""

from __future__ import annotations

import math

from robot_dynamics.core.jit import kernel
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.robots.family import Family


@kernel
def _mark_at_limits(xs: Array, limits: Array, found: Mask) -> None:
    for i in range(limits.shape[1]):
        low, high = limits[0, i], limits[1, i]
        for n in range(len(xs) if math.isfinite(high) else 0):
            found[n] |= (xs[n, i] <= low) | (xs[n, i] >= high)


class Mechanisms(Family):
    """A small linkage or rotating body, as in control textbooks."""

    def terminal(self, xs: Array, ground: Array | float) -> Mask:
        """A cart has reached the end of its rail."""
        found = super().terminal(xs, ground)
        _mark_at_limits(xs, self.model.state_limits, found)
        return found
