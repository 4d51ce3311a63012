"""The points with which a floating robot stands on the ground, as its filter uses them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.multibody import layout as at

if TYPE_CHECKING:
    from robot_dynamics.models.ports import Port
    from robot_dynamics.multibody.tree import Tree

# A point's row starts as a link's does, at the centre of a ball. Then come that ball's radius [m],
# and the number of points on the same body.
RADIUS, SHARED = at.LINK_SIZE, at.LINK_SIZE + 1


class ContactPoints:
    """Named balls on a tree: one for a round foot, and several for a flat sole.

    `rows` reach as far as RADIUS. `size` [m] is about a leg's length, and scales the tolerances.
    """

    # A topic that says which points should stand. Its values end with each one's touchdown [s].
    plan: Port | None = None

    def __init__(self, tree: Tree, names: Sequence[str], rows: Array, size: float) -> None:
        self.tree, self.names, self.size = tree, tuple(names), size
        shared = (rows[:, at.CARRIER, None] == rows[:, at.CARRIER]).sum(axis=1)
        self.table = np.column_stack((rows[:, :SHARED], shared))

    def joint_speeds(self, positions: Array, speeds: Array, twist_change: Array) -> Array:
        """Return the joints' speeds now, from an older sample and the base's change since then."""
        return speeds

    def warnings(self, age: float) -> tuple[str, ...]:
        """Return what to tell the user if joint samples get this much [s] older than the IMU's."""
        return ()
