"""Finding an island's contacts: within a step, or in any state."""

from __future__ import annotations

from robot_dynamics.core.jit import Array, inline, kernel
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.world import islands
from robot_dynamics.world.collision.collision import (
    CONTACT_SIZE,
    FIRST,
    SECOND,
    with_ground,
)
from robot_dynamics.world.collision.pairs import between_solids
from robot_dynamics.world.islands import Island, island_in

MAX_CONTACTS = 2000


@inline
def collide(island: Island, work: Array, contacts: Array) -> int:
    """Fill a table of contacts, and return how many there are, which may be more than it holds."""
    solids, dt = island.solids, island.settings[islands.DT]
    first = int(island.metadata[islands.FIRST_ON_PLANE])
    count = with_ground(solids, island.points, island.ground, first, work, dt, contacts)
    if len(island.order):
        count = between_solids(
            solids, island.points, island.allowed, island.order, work, dt, contacts, count
        )
    return count


@inline
def _place(tree: Array, coordinates: Array, x: Array, work: Array) -> None:
    """Give the bodies their poses and velocities in a state of the world."""
    memory = scratch(0.0, 3, len(coordinates))
    for i in range(len(coordinates)):
        memory[0, i] = x[int(coordinates[i])]
    motion.unpack(tree, memory[0], memory[1], memory[2])
    kinematics.place(tree, memory[1], work)
    kinematics.move(tree, memory[2], work)
    release(memory)


@kernel
def touching(x: Array, constants: Array, p: Array, contacts: Array) -> int:
    """Fill a table with an island's contacts in a state, without forces, and return how many."""
    island = island_in(constants, p)
    work = scratch(0.0, int(island.tree[at.AXES]), at.WORK_SIZE)
    _place(island.tree, island.coordinates, x, work)
    count = collide(island, work, contacts)
    release(work)
    return count


def robot_meets_object(x: Array, constants: Array, p: Array, out: Array) -> None:
    """Set out[0] to 1 if the robot may touch an object within a step, and otherwise to 0."""
    island, found = island_in(constants, p), scratch(0.0, MAX_CONTACTS, CONTACT_SIZE)
    work, dt = scratch(0.0, int(island.tree[at.AXES]), at.WORK_SIZE), island.settings[islands.DT]
    _place(island.tree, island.coordinates, x, work)
    count = between_solids(
        island.solids, island.points, island.allowed, island.order, work, dt, found, 0
    )
    out[0] = count > MAX_CONTACTS
    for i in range(min(count, MAX_CONTACTS)):
        if found[i, FIRST] < island.metadata[islands.ROBOT_SOLIDS] <= found[i, SECOND]:
            out[0] = 1.0
    release(work)
    release(found)
