"""Finding the contacts between solids, at a cost that follows the pairs that are near."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.vectors import Vec, add, put, sub, vec
from robot_dynamics.core.jit import Array, call, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.spatial import Axes, axes, put_axes, step_along
from robot_dynamics.world.collision import box_tree
from robot_dynamics.world.collision.box_tree import BOX_SIZE, HIGH, LOW
from robot_dynamics.world.collision.collision import CONTACT_SIZE, reach_of
from robot_dynamics.world.collision.pairs import collide_pair
from robot_dynamics.world.collision.solids import (
    ELLIPSOID,
    FIRST,
    HALF_LENGTH,
    HULL,
    KIND,
    RADIUS,
    ROUND,
    VERTICES,
    Solids,
)
from robot_dynamics.world.tables import (
    ALLOWED,
    DT,
    NARROW_PHASE,
    Neighbors,
    Tables,
    part,
    solids_of,
    tables_in,
)

# A row of `placed` is a box of `box_tree`, the solid's pose, and how far it may reach in a step.
_FRAME, _CENTER, _REACH, PLACED_SIZE = BOX_SIZE, BOX_SIZE + 9, BOX_SIZE + 12, BOX_SIZE + 13
# A row of `bounds` has three half extents, and then the masks of `Geometry`.
_TYPE, _AFFINITY, BOUNDS_SIZE = 3, 4, 5


def bounds_of(solids: Solids) -> Array:
    """Return the rows of `bounds` for an entity's solids."""
    rows = np.empty((len(solids.table), BOUNDS_SIZE))
    rows[:, _TYPE:] = solids.masks
    for row, solid in zip(rows, solids.table, strict=True):
        radius, half, first = solid[RADIUS], solid[HALF_LENGTH], int(solid[FIRST])
        if solid[KIND] in (HULL, ELLIPSOID):
            row[:3] = np.abs(solids.points[first : first + int(solid[VERTICES]), :3]).max(axis=0)
        else:
            row[:3] = radius, radius, half + radius * (solid[KIND] == ROUND)
    return rows


@routine
def pose_bodies(tree: Array, x: Array, work: Array) -> None:
    """Give a tree's bodies their poses and velocities in a state."""
    memory = scratch(0.0, 2, len(x) + 1)
    motion.unpack(tree, x, memory[0], memory[1])
    kinematics.place(tree, memory[0], work)
    kinematics.move(tree, memory[1], work)
    release(memory)


@routine
def place(tables: Tables, near: Neighbors, entity: int, work: Array, further: float) -> None:
    """Set the rows of `placed` of an entity whose bodies are posed. They reach `further` [m]."""
    first, last = solids_of(tables, entity)
    for i in range(first, last):
        solid, own = tables.solids[i], near.placed[i]
        R_WS, p = kinematics.frame(solid, work)
        reach = reach_of(solid, work, p, tables.settings[DT]) + further
        center, half = sub(p, vec(work[0], at.P)), (reach, reach, reach)
        for k in range(3):
            x, y, z = R_WS[k]
            half = step_along(half, near.bounds[i, k], (abs(x), abs(y), abs(z)))
        put(own, LOW, sub(center, half))
        put(own, HIGH, add(center, half))
        put_axes(own, _FRAME, R_WS)
        put(own, _CENTER, center)
        own[_REACH] = reach


@inline
def pose_in(row: Array) -> tuple[Axes, Vec]:
    """Return the pose of a solid in the world, from its row of `placed`."""
    return axes(row, _FRAME), vec(row, _CENTER)


def narrow_phase(pair: Array, placed: Array, constants: Array, contacts: Array) -> None:
    """Add the contacts of two solids. It is a model function, so that it is compiled only once.

    `pair` has their indices, and the number of contacts so far, which goes up.
    """
    tables, i, j = tables_in(constants, constants), int(pair[0]), int(pair[1])
    a, b = part(placed, i * PLACED_SIZE, PLACED_SIZE), part(placed, j * PLACED_SIZE, PLACED_SIZE)
    pair[2] = collide_pair(
        tables.solids,
        tables.points,
        (i, j),
        pose_in(a),
        pose_in(b),
        a[_REACH] + b[_REACH],
        table(contacts, 0, len(contacts) // CONTACT_SIZE, CONTACT_SIZE),
        int(pair[2]),
    )


@inline
def _may_meet(tables: Tables, near: Neighbors, i: int, j: int) -> bool:
    entity = int(tables.owners[i])
    if entity == tables.owners[j]:
        (first, last), start = solids_of(tables, entity), int(tables.entities[entity, ALLOWED])
        return start >= 0 and near.allowed[start + (i - first) * (last - first) + j - first] > 0.0
    a, b = near.bounds[i], near.bounds[j]
    return int(a[_TYPE]) & int(b[_AFFINITY]) | int(b[_TYPE]) & int(a[_AFFINITY]) != 0


@routine
def collide(
    tables: Tables,
    near: Neighbors,
    constants: Array,
    entity: int,
    done: Array,
    room: Array,
    contacts: Array,
    count: int,
) -> int:
    """Add the contacts of an entity's moving solids, and return a count that may not fit.

    It leaves out the moving solids of the entities that are `done`, and marks this one so. `room`
    has three items more than there are solids. The contacts' order does not depend on the tree.
    """
    solids, pair, found = tables.solids, room[:3], room[3:]
    placed, flat = part(near.placed, 0, near.placed.size), part(contacts, 0, contacts.size)
    pair[2], (first, last) = count, solids_of(tables, entity)
    for i in range(first, last):
        if not solids[i, at.CARRIER]:
            continue
        partners = 0
        for k in range(box_tree.overlapping(near.placed[i], near.order, near.nodes, found)):
            j = int(found[k])
            met = solids[j, at.CARRIER] and (done[int(tables.owners[j])] or first <= j <= i)
            if not met and _may_meet(tables, near, min(i, j), max(i, j)):
                slot, partners = partners, partners + 1
                while slot and found[slot - 1] > j:
                    found[slot], slot = found[slot - 1], slot - 1
                found[slot] = j
        for k in range(partners):
            pair[0], pair[1] = min(i, found[k]), max(i, found[k])
            call(int(constants[NARROW_PHASE]), pair, placed, constants, flat)
    done[entity] = 1.0
    return int(pair[2])
