"""Finding the contacts between two solids."""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import norm, sub
from robot_dynamics.core.jit import Array, routine
from robot_dynamics.world.collision.convex import Pose, placed
from robot_dynamics.world.collision.distance import separation
from robot_dynamics.world.collision.patch import add_patch
from robot_dynamics.world.collision.solids import BOUND


@routine
def collide_pair(
    solids: Array,
    points: Array,
    pair: tuple[int, int],
    pose_i: Pose,
    pose_j: Pose,
    reach: float,
    contacts: Array,
    count: int,
) -> int:
    """Add the contacts of two solids whose gap is within `reach`, from row `count` on."""
    first, second = solids[pair[0]], solids[pair[1]]
    if not norm(sub(pose_i[1], pose_j[1])) <= first[BOUND] + second[BOUND] + reach:
        return count
    a, b = placed(first, points, pose_i), placed(second, points, pose_j)
    return add_patch(a, b, separation(a, b, reach), reach, 0, pair, contacts, count)
