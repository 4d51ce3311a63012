"""A track's edges, and how near a vehicle comes to them."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.models.model import Model
from robot_dynamics.planning.planar.curves import Curve
from robot_dynamics.planning.planar.path_file import PathFile

HALF_WIDTH = 0.21  # of a vehicle, as a share of its size
_EDGE_POINTS = 1500


def widths(file: PathFile, curve: Curve) -> Array | None:
    """Return the width [m] to the right and left at each sample, if the file has widths."""
    return None if file.widths is None else np.column_stack([*map(curve.spread, file.widths.T)])


def nearest(curve: Curve, point: Array) -> int:
    """Return the index of the sample that is nearest to a point."""
    return int(np.argmin(np.sum((curve.points - point) ** 2, axis=1)))


def margin(model: Model, curve: Curve, widths: Array, along: Array, left: Array) -> float:
    """Return the least room [m] between the vehicle's side and an edge, where `locate` put it."""
    return least_room(curve, widths, along, left) - HALF_WIDTH * model.size


def least_room(curve: Curve, widths: Array, along: Array, left: Array) -> float:
    """Return the least distance [m] to an edge of the points that `locate` gave these places."""
    at = np.where(along < 0, along, along % curve.length)
    to_right, to_left = (np.interp(at, curve.distance, side) for side in widths.T)
    return float(np.minimum(to_right + left, to_left - left).min())


def scenery(curve: Curve, widths: Array | None) -> dict[str, Array]:
    """Return the edges to draw."""
    if widths is None:
        return {}
    rows = np.linspace(0, len(widths) - 1, _EDGE_POINTS).astype(int)
    right, left = curve.edges(widths)
    return {"right_edge": right[rows], "left_edge": left[rows]}
