"""The height of the terrain under points."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.world.terrain import CENTER, FRAME, HALF

_UPRIGHT = 1e-12  # The upward part of a face's normal, below which the face is vertical.


def heights_under(ground: Array, points: Array) -> Array:
    """Return the z [m] of the terrain under each point (n, 3), for a `Ground.table`.

    A box that is wholly above a point, such as a table top, does not count.
    """
    found = np.empty(len(points))
    _heights(ground, np.ascontiguousarray(points), found)
    return found


@kernel
def _heights(ground: Array, points: Array, out: Array) -> None:
    for n in range(len(points)):
        p, top = points[n], -math.inf
        for index in range(len(ground)):
            # The vertical line through p is inside the solid from p + low to p + high.
            solid, low, high = ground[index], -math.inf, math.inf
            for axis in range(0 if index else 2, 3):
                along, rise = 0.0, solid[FRAME + 3 * axis + 2]
                for i in range(3):
                    along += solid[FRAME + 3 * axis + i] * (p[i] - solid[CENTER + i])
                if not index:  # The plane.
                    high = -along / rise
                elif abs(rise) > _UPRIGHT:
                    middle, half = -along / rise, solid[HALF + axis] / abs(rise)
                    low, high = max(low, middle - half), min(high, middle + half)
                elif abs(along) > solid[HALF + axis]:
                    low = math.inf
            if low <= min(high, 0.0):
                top = max(top, high)
        out[n] = p[2] + top
