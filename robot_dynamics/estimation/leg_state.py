"""The state of a quadruped's filter, and the part of its uncertainty that is not linear."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.robots.legged.models import feet

# These follow the inertial model's state. `leg_errors` make the estimate drift steadily: along the
# way, as a share of the speed, and about the vertical, by the turn and by the distance.
BLOCKS = (
    Block("foot_position", "m", feet.AXES),
    Block("ground_height", "m", ("",)),
    Block("leg_errors", "", ("distance", "turn", "pull")),
)
FEET, LEVEL, ERRORS = 16, 28, 29  # Where each begins in x. Its tangent coordinate is one less.
TANGENT_SIZE = 31
# After those x has a memory, which has no variance: for how many samples each foot has stood, where
# its sole was when it last did, when the joints were last sampled, for how long the filter has run,
# and the way (x, y) that the robot has made over ground that was taken to be level.
STOOD, SOLES, SAMPLED, AGE, WAY, X_SIZE = 32, 36, 48, 49, 50, 52

ERROR_STDS = [1e-3, 1.5e-3, 2e-4]
_GRADIENT = 0.005  # The spread of the slope of ground that seems level.
_SHORT_WAY = 3.0  # [m] over which such a slope comes to be taken for a tilt


@kernel
def widen_pose(x: Array, C: Array) -> None:
    """Add to the covariance C of a pose, in the world's axes, what the filter's own leaves out."""
    # An error ψ of the heading swings the position along an arc, and the filter knows only its
    # tangent. With a radius r, the rest has the mean square (3/4 σ⁴ + 5/12 σ⁶) r², and σ² r is the
    # covariance of the position with the heading.
    arc = (0.75 + 5.0 / 12.0 * C[5, 5]) * (C[0, 5] ** 2 + C[1, 5] ** 2)
    C[0, 0] += arc
    C[1, 1] += arc

    # A gentle slope looks just like level ground and a bias of the accelerometer.
    way = math.hypot(x[WAY], x[WAY + 1])
    C[2, 2] += (_GRADIENT * way) ** 2
    share = _GRADIENT / (way + _SHORT_WAY)
    tilt = (share * x[WAY + 1], -share * x[WAY])
    for i in range(2):
        for j in range(2):
            C[3 + i, 3 + j] += tilt[i] * tilt[j]
