"""How much of a planned path a vehicle has driven."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.signals import Array
from robot_dynamics.planning.planar.motion import TIME, Motion

_POINTS = 20_000  # along the path, among which the nearest to the vehicle is found


def driven_share(motion: Motion, end: float, clocks: Array, positions: Array, size: float) -> float:
    """Return the share of a motion's length, up to its time `end` [s], that a vehicle has covered.

    The vehicle, of length `size` [m], was at `positions`, shape (n, 2) [m], when the motion's clock
    showed `clocks` [s]. That clock never stops, even for a vehicle that stands, so it only bounds
    the search for the nearest point. Within half its length of the end, a vehicle has arrived.
    """
    times, corners = motion.table[:, TIME], motion.table[:, :2]
    lengths = np.append(0.0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1)))
    length = float(np.interp(end, times, lengths))
    if length < 0.5 * size:  # It is mostly a turn on the spot.
        return min(1.0, float(clocks[-1]) / end)
    along, spacing = np.linspace(0.0, length, _POINTS + 1), length / _POINTS
    points = np.column_stack([np.interp(along, lengths, column) for column in corners.T])
    bounds = np.searchsorted(along, np.interp(clocks, times, lengths), side="right")

    reached = 0
    for position, bound in zip(positions, bounds.tolist(), strict=True):
        # The search stays near, or the end of a loop would be taken for its start.
        reach = 2.0 * (size + math.dist(position, points[reached])) / spacing
        if not math.isfinite(reach):
            break
        ahead = points[reached : max(reached + 1, min(bound, reached + 2 + int(reach)))]
        reached += int(np.square(ahead - position).sum(axis=1).argmin())
    arrived = clocks[-1] >= end and length - along[reached] < 0.5 * size
    return 1.0 if arrived else reached / _POINTS
