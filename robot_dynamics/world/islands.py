"""Islands: sets of entities that are stepped together, and how the step finds their tables.

A robot alone is one island. With objects there are three: the ROBOT, the OBJECTS, and both
TOGETHER, which is stepped in place of the other two while the robot is about to touch an object.
So objects do not change a robot's motion in any digit until they meet it.

All tables lie in two arrays. `p` has those that differ between copies or change in a step.
`constants` has a row for each island: a header, a directory of each table's start, rows and
columns, and the other tables.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.lanes import table

ROBOT, OBJECTS, TOGETHER = range(3)
# The header: the size of the robot's state, and the address of `motion.derivative`.
ROBOT_SIZE, DERIVATIVE, _HEADER = range(3)
# `settings`: the step [s], the contacts' friction and restitution, and 1 if a smooth step is RK4.
DT, FRICTION, RESTITUTION, RK4 = range(4)
# `status`: how many contacts the latest step had; how far [m or rad] unsolved constraints have been
# violated, and which one last, as `impacts.resolve` names it; and the time [s] left after an impact
# in which energy is limited.
CONTACTS, VIOLATION, VIOLATED, AFTER_IMPACT, STATUS_SIZE = range(5)
# `metadata`: 1 if all bodies hang from one floating base; what to subtract from the axis of a push;
# how many solids are the robot's; and the first solid that meets the ground's plane.
ONE_TREE, AXIS_OFFSET, ROBOT_SOLIDS, FIRST_ON_PLANE = range(4)
# A push's row is a link's, then a force in the world's axes and a torque in the link's.
FORCE, TORQUE, PUSH_SIZE = 13, 16, 19


class Island(NamedTuple):
    """An island's tables. Islands may share one. Those up to `contacts` are in p."""

    tree: Array
    settings: Array
    pushes: Array
    drives: Array  # Its last rows are those of its coordinates, as `motor` lays them out.
    record: Array  # Each motor's effort in the latest step, and the robot's deepest overlap [m].
    status: Array
    order: Array  # The solids that may touch others, as the broad phase has sorted them.
    contacts: Array  # The latest step's, as many as fit. A batch cuts the robot's table short.
    metadata: Array
    coordinates: Array  # Where the world's state has each coordinate of the tree's.
    solids: Array
    points: Array
    allowed: Array  # 1 for each pair of solids that collides.
    ground: Array


_VARIABLES = Island._fields.index("metadata")  # How many of its tables are in p.


class Packed:
    """Islands in their two arrays. p starts with the robot's tree, and ends with its contacts."""

    def __init__(self, islands: Sequence[Island]) -> None:
        last = islands[ROBOT].contacts
        shared = {id(t): t for island in islands for t in island[:_VARIABLES] if t is not last}
        variables = [*shared.values(), last]
        starts = dict(zip(map(id, variables), _starts(variables, 0), strict=True))
        self.p = np.concatenate(variables, axis=None, dtype=np.float64)
        self._islands, self.starts, rows = islands, [], []
        for island in islands:
            own = [starts[id(given)] for given in island[:_VARIABLES]]
            own += _starts(island[_VARIABLES:], _HEADER + 3 * len(island))
            places = [
                (start, *np.atleast_2d(t).shape) for start, t in zip(own, island, strict=True)
            ]
            self.starts.append(dict(zip(Island._fields, own, strict=True)))
            rows.append(np.concatenate((np.zeros(_HEADER), places, *island[_VARIABLES:]), None))
        self.constants = np.array([np.pad(r, (0, max(map(len, rows)) - len(r))) for r in rows])

    def views(self, index: int, p: Array) -> Island:
        """Return an island's tables as views. p may have a row for each copy."""
        found: list[Array] = []
        for start, given in zip(self.starts[index].values(), self._islands[index], strict=True):
            flat = p if len(found) < _VARIABLES else self.constants[index]
            part = flat[..., start : start + given.size]
            rows = len(given) if part.shape[-1] == given.size else -1
            found.append(part.reshape(*flat.shape[:-1], rows, *given.shape[1:]))
        return Island(*found)


def _starts(tables: Sequence[Array], first: int) -> list[int]:
    return list(itertools.accumulate((given.size for given in tables[:-1]), initial=first))


@inline
def place_of(constants: Array, field: int) -> tuple[int, int, int]:
    """Return the start, rows and columns of an island's table, by its index in `Island`."""
    entry = _HEADER + 3 * field
    return int(constants[entry]), int(constants[entry + 1]), int(constants[entry + 2])


@inline
def island_in(constants: Array, p: Array) -> Island:
    """Return an island's tables in a kernel, from its row of constants."""
    start, rows, columns = place_of(constants, 7)
    return Island(
        table(p, *place_of(constants, 0))[0],
        table(p, *place_of(constants, 1))[0],
        table(p, *place_of(constants, 2)),
        table(p, *place_of(constants, 3)),
        table(p, *place_of(constants, 4))[0],
        table(p, *place_of(constants, 5))[0],
        table(p, *place_of(constants, 6))[0],
        table(p, start, min(rows, (len(p) - start) // columns), columns),
        table(constants, *place_of(constants, 8))[0],
        table(constants, *place_of(constants, 9))[0],
        table(constants, *place_of(constants, 10)),
        table(constants, *place_of(constants, 11)),
        table(constants, *place_of(constants, 12)),
        table(constants, *place_of(constants, 13)),
    )
