"""What the page and films share in how they look at a robot."""

from __future__ import annotations

import math

from robot_dynamics.models.model import Model


def viewpoint(model: Model) -> tuple[float, float]:
    """Return the azimuth and elevation [rad] of the camera."""
    if not (model.body or model.jointed):  # A linkage moves in the x-z plane.
        return math.radians(-80), 0.15
    return math.radians(-55), 0.6 if model.reference_group == "planar" else 0.38


def grid_cell(radius: float) -> float:
    """Return the side [m] of the floor's squares, a round number, for a view of this radius [m]."""
    sides = (k * 10.0**n for k in (1, 2, 5) for n in range(-4, 5))
    return min(sides, key=lambda side: abs(math.log(2.5 * side / radius)))
