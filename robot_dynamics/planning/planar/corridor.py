"""A track: a centre line with a width to either side."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.planning.planar.curves import Curve

HALF_WIDTH = 0.21  # of a vehicle, as a share of its size
_EDGE_POINTS = 1500


@dataclass(frozen=True)
class Corridor:
    """`widths` [m] has a row for the right and one for the left, and a column for each sample."""

    center: Curve
    widths: Array

    def widths_at(self, along: Array) -> list[Array]:
        """Return the widths [m] to the right and left, at these distances along the centre."""
        curve = self.center
        along = along % curve.length if curve.closed else along
        return [np.interp(along, curve.distance, side) for side in self.widths]

    def margins(self, points: Array, near: Indices | int = 0) -> Array:
        """Return how far [m] inside the nearer edge each point is. See `Curve.locate`."""
        along, left = self.center.locate(points, near)
        to_right, to_left = self.widths_at(along)
        return np.minimum(to_right + left, to_left - left)

    def edges(self) -> dict[str, Array]:
        """Return both edges as lines to draw, each of shape (n, 2) [m]."""
        rows = np.linspace(0, len(self.center.points) - 1, _EDGE_POINTS).astype(int)
        points, normals = self.center.points[rows], self.center.normals[rows]
        right, left = self.widths[:, rows, None]
        return {"right_edge": points - right * normals, "left_edge": points + left * normals}
