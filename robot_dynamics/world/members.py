"""An island within its step: the entities that are solved together, and their workspace."""

from __future__ import annotations

from typing import NamedTuple

from robot_dynamics.actuators.motor import DRIVE_SIZE
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import factor
from robot_dynamics.world.tables import (
    DOF,
    EQUATIONS,
    MECHANISM,
    PUSH_SIZE,
    PUSHES,
    Tables,
    part,
    tree_of,
)

# The rows of `velocities`: before the step; after it; and the one that moves the bodies during it.
OLD, NEW, MOVING = range(3)
# The rows of `terms`: C v + g less all forces but the motors'; what implicit damping adds to the
# diagonal of M; and the v for C.
BIAS, ADDED, AHEAD = range(3)
# A row of `members`: the entity; its first coordinate among the island's; where `memory` has its
# tables; and how many pushes act on it in this step.
ENTITY, FIRST, _MEMORY, ACTING, _MEMBER_SIZE = range(5)
_VECTORS = 12  # Of nv numbers, in a member's `velocities`, `terms`, `q`, `after` and `u`.


class Island(NamedTuple):
    """Entities that touch or are tied, in the order of their indices."""

    tables: Tables
    members: Array
    memory: Array
    J: Array  # Zeros, (nv, 3) for any member, in which to build a constraint's Jacobian.
    nv: int  # Of all members.
    joints: int  # How many of those coordinates are joints.
    widest: int  # How many entries a row of the solver needs room for.
    mechanisms: int  # The address of `mechanisms.step`, or 0 without ball joints, loops and cables.
    equations: int  # Of all its loops.
    loop_memory: Array


class Member(NamedTuple):
    """Views of what the step has of one entity."""

    entity: int
    first: int
    tree: Array
    drives: Array
    work: Array
    L: Array  # The factor of M + diag(ADDED).
    velocities: Array
    terms: Array
    q: Array
    after: Array  # Its next state.
    u: Array  # The input of `motion.derivative`, with room for all pushes.


@inline
def open_island(tables: Tables, entities: Array, mechanisms: int) -> Island:
    """Make room for the step of these entities, or without any for the first. Close it later."""
    members = scratch(0.0, max(len(entities), 1), _MEMBER_SIZE)
    total = joints = size = largest = second = needed = equations = 0
    for k in range(len(members)):
        entity = int(entities[k]) if len(entities) else 0
        tree = tree_of(tables, entity)
        members[k, ENTITY], members[k, FIRST], members[k, _MEMORY] = entity, total, size
        nv = int(tree[at.NV])
        size += int(tree[at.AXES]) * at.WORK_SIZE + nv * (factor.columns(tree) + _VECTORS)
        size += PUSH_SIZE * int(tables.entities[entity, PUSHES])
        needed |= int(tables.entities[entity, MECHANISM])
        equations += int(tables.entities[entity, EQUATIONS])
        joints += nv - 6 * int(tree[at.FLOATING])
        total, largest, second = total + nv, max(largest, nv), max(second, min(largest, nv))
    extra = (2 * equations + 4) * (total + equations + 6) if equations else 0
    memory = scratch(0.0, 1, size + 3 * largest + extra)[0]
    for i in range(size, size + 3 * largest):
        memory[i] = 0.0
    J, own = table(memory, size, largest, 3), part(memory, size + 3 * largest, extra)
    widest = total + equations if equations else largest + second
    return Island(
        tables, members, memory, J, total, joints, widest, needed * mechanisms, equations, own
    )


@inline
def close_island(island: Island) -> None:
    release(island.members)
    release(island.memory)


@inline
def member(island: Island, k: int) -> Member:
    """Return the island's k-th entity."""
    tables, memory, row = island.tables, island.memory, island.members[k]
    entity, start = int(row[ENTITY]), int(row[_MEMORY])
    tree = tree_of(tables, entity)
    nv, nq = int(tree[at.NV]), int(tree[at.NV] + tree[at.FLOATING])
    work = table(memory, start, int(tree[at.AXES]), at.WORK_SIZE)
    L = table(memory, start + work.size, nv, factor.columns(tree))
    start += work.size + L.size
    return Member(
        entity,
        int(row[FIRST]),
        tree,
        table(tables.drives, int(tables.entities[entity, DOF]) * DRIVE_SIZE, nv, DRIVE_SIZE),
        work,
        L,
        table(memory, start, 3, nv),
        table(memory, start + 3 * nv, 3, nv),
        part(memory, start + 6 * nv, nq),
        part(memory, start + 8 * nv, nq + nv),
        part(memory, start + 11 * nv, nv + PUSH_SIZE * tables.entities[entity, PUSHES]),
    )


@inline
def index_of(island: Island, entity: int) -> int:
    """Return which member an entity of the island is."""
    low, high = 0, len(island.members) - 1
    while low < high:
        middle = (low + high) // 2
        if island.members[middle, ENTITY] < entity:
            low = middle + 1
        else:
            high = middle
    return low
