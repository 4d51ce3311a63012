"""Finding contacts with the terrain within a step, and all contacts in any state."""

from __future__ import annotations

from robot_dynamics.core.jit import Array, inline, kernel
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody import layout as at
from robot_dynamics.world import broad_phase
from robot_dynamics.world.collision import box_tree
from robot_dynamics.world.collision.collision import FIRST, with_ground
from robot_dynamics.world.tables import (
    DT,
    ON_PLANE,
    Neighbors,
    Tables,
    neighbors_in,
    solids_of,
    state_of,
    tables_in,
    tree_of,
)


@inline
def with_terrain(tables: Tables, entity: int, work: Array, contacts: Array, count: int) -> int:
    """Add an entity's contacts with the terrain. The new count may be more than the table holds."""
    (first, last), rest = solids_of(tables, entity), contacts[count:]
    on_plane = tables.entities[entity, ON_PLANE] > 0.0
    own, dt = tables.solids[first:last], tables.settings[DT]
    more = with_ground(own, tables.points, tables.ground, on_plane, work, dt, rest)
    for i in range(min(more, len(rest))):
        rest[i, FIRST] += first
    return count + more


@kernel
def touching(x: Array, constants: Array, p: Array, first: int, last: int, contacts: Array) -> int:
    """Fill a table with the contacts that some entities have with the terrain, and return how many.

    They go from `first` to before `last`, and x must reach as far. The contacts have no forces.
    """
    tables, count = tables_in(constants, p), 0
    for entity in range(first, last):
        tree = tree_of(tables, entity)
        work = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE)
        broad_phase.pose_bodies(tree, state_of(tables, entity, x), work)
        count = with_terrain(tables, entity, work, contacts, count)
        release(work)
    return count


@kernel
def place_all(x: Array, constants: Array, p: Array) -> None:
    """Set `placed` and its tree for a state of the world, as a step would."""
    tables, near = tables_in(constants, p), neighbors_in(constants, p)
    for entity in range(len(tables.entities)):
        tree = tree_of(tables, entity)
        work = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE)
        broad_phase.pose_bodies(tree, state_of(tables, entity, x), work)
        broad_phase.place(tables, near, entity, work, 0.0)
        release(work)
    box_tree.build(near.placed, 0, near.order, near.nodes)


@kernel
def meeting(x: Array, constants: Array, p: Array, first: int, last: int, contacts: Array) -> int:
    """As `touching`, for the contacts of those entities with themselves and with each other."""
    tables, own = tables_in(constants, p), neighbors_in(constants, p)
    begin, end = solids_of(tables, first)[0], solids_of(tables, last - 1)[1]
    placed = scratch(0.0, end, broad_phase.PLACED_SIZE)
    nodes = scratch(0.0, box_tree.node_count(end - begin), box_tree.NODE_SIZE)
    memory = scratch(0.0, 3, max(end + 3, last))
    near = Neighbors(x, placed, memory[0][: end - begin], nodes, own.bounds, own.allowed, own.ties)
    done, count = memory[1], 0
    for entity in range(first, last):
        tree, done[entity] = tree_of(tables, entity), 0.0
        work = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE)
        broad_phase.pose_bodies(tree, state_of(tables, entity, x), work)
        broad_phase.place(tables, near, entity, work, 0.0)
        release(work)
    box_tree.build(placed, begin, near.order, nodes)
    for entity in range(first, last):
        count = broad_phase.collide(
            tables, near, constants, entity, done, memory[2], contacts, count
        )
    release(placed)
    release(nodes)
    release(memory)
    return count
