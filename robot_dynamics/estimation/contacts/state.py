"""The states that leg odometry adds to the inertial process."""

from __future__ import annotations

import math
from collections.abc import Sequence

from robot_dynamics.core.geometry.space import Block, scalar
from robot_dynamics.core.jit import Array, routine

# Where each block begins in x. Its tangent coordinate is one less, for the quaternion.
LEVEL, ERRORS, POINTS = 16, 17, 20
# After all of its states x has a memory, which has no variance: when the joints were last sampled
# [s], for how long the filter has run [s], and the way (x, y) [m] that the robot has made over
# ground that was taken to be level. A row for each point follows.
SAMPLED, AGE, WAY, MEMORY_SIZE = 0, 1, 2, 4
# A point's row: for how many samples it has stood, or NEVER; and where it last touched the ground.
STOOD, FOOTHOLD, ROW_SIZE, NEVER = 0, 1, 4, -1.0

_SLOPE_STD = 0.005  # of ground that seems level
_TILT_DISTANCE = 3.0  # [m] over which such a slope comes to be taken for a tilt
_SLOPE_SLIP = 0.1  # of feet that get up on a slope, as a share of their difference in height


def blocks(names: Sequence[str]) -> tuple[Block, ...]:
    """Return the state blocks for contact points with these names.

    `leg_errors` make the estimate drift steadily: along the way, as a share of the speed, and about
    the vertical, by the turn and by the distance.
    """
    return (
        scalar("ground_height", "m"),
        Block("leg_errors", "", ("distance", "turn", "pull")),
        Block("foot_position", "m", tuple(f"{name}.{axis}" for name in names for axis in "xyz")),
    )


@routine
def widen_pose(memory: Array, C: Array) -> None:
    """Add to the covariance C of a pose, in the world's axes, what the filter's own leaves out."""
    # An error ψ of the heading swings the position along an arc, and the filter knows only its
    # tangent. With a radius r, the rest has the mean square (3/4 σ⁴ + 5/12 σ⁶) r², and σ² r is the
    # covariance of the position with the heading.
    arc = (0.75 + 5.0 / 12.0 * C[5, 5]) * (C[0, 5] ** 2 + C[1, 5] ** 2)
    C[0, 0] += arc
    C[1, 1] += arc

    lowest, highest = math.inf, -math.inf
    for row in range(MEMORY_SIZE, len(memory), ROW_SIZE):
        if memory[row + STOOD] != NEVER:
            height = memory[row + FOOTHOLD + 2]
            lowest, highest = min(lowest, height), max(highest, height)
    for i in range(2):
        C[i, i] += (_SLOPE_SLIP * max(highest - lowest, 0.0)) ** 2
    # A gentle slope looks just like level ground and a bias of the accelerometer.
    way = math.hypot(memory[WAY], memory[WAY + 1])
    C[2, 2] += (_SLOPE_STD * way) ** 2
    share = _SLOPE_STD / (way + _TILT_DISTANCE)
    tilt = (share * memory[WAY + 1], -share * memory[WAY])
    for i in range(2):
        for j in range(2):
            C[3 + i, 3 + j] += tilt[i] * tilt[j]
