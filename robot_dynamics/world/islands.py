"""A step of many entities: waking, collision between them, and then each island on its own.

An island is a set of entities that touch or are tied. What is fixed joins none. So objects do not
change a robot's motion in any digit until they meet it, and a sleeping one costs only a check that
its state is still the same.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import norm, vec
from robot_dynamics.core.jit import Array, call, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.rows import copy
from robot_dynamics.multibody import layout as at
from robot_dynamics.world import broad_phase, sleep
from robot_dynamics.world import tables as column
from robot_dynamics.world.collision import box_tree
from robot_dynamics.world.collision.collision import CONTACT_SIZE, FIRST, SECOND
from robot_dynamics.world.collision.solids import BOUND
from robot_dynamics.world.tables import (
    ASLEEP,
    CONTACTS,
    CURRENT,
    MOVES_LEFT,
    RESTING,
    WATCHED,
    Neighbors,
    Tables,
    neighbors_in,
    part,
    solids_of,
    state_of,
    tables_in,
    tree_of,
)

_MOVES_A_BUILD = 30  # of each solid on average, after which the tree of boxes is built again
_USUAL_CONTACTS = 8  # of a solid with others, for which a step makes room at first
# The rows of `lists`, which have an item for each entity. The awake ones, in the order in which
# they collide; whether each has; the entity that stands for its island, or one that leads there;
# the island's next entity; and the island's first new contact and first old one, or -1.
_QUEUE, _DONE, _ROOT, _NEXT, _NEW, _OLD, _LISTS = range(7)


@inline
def _mover(tables: Tables, contact: Array) -> int:
    """Return the entity of a contact's first solid that can move."""
    first = int(contact[FIRST])
    return int(tables.owners[first if tables.solids[first, at.CARRIER] else int(contact[SECOND])])


@routine
def _root(roots: Array, entity: int) -> int:
    while roots[entity] != entity:
        roots[entity] = roots[int(roots[entity])]
        entity = int(roots[entity])
    return entity


@inline
def _join(roots: Array, a: int, b: int) -> None:
    a, b = _root(roots, a), _root(roots, b)
    roots[max(a, b)] = min(a, b)


@inline
def _pushed_further(tables: Tables, entity: int) -> float:
    """Return about how far [m] the pushes on an entity move its points within a step."""
    bodies, acceleration = at.axes_in(tree_of(tables, entity)), 0.0
    for k in range(len(tables.pushes) if tables.entities[entity, column.PUSHES] else 0):
        push = tables.pushes[k]
        if push[column.PUSHED] == entity and bodies[int(push[at.CARRIER]), at.MASS]:
            acceleration += norm(vec(push, column.FORCE)) / bodies[int(push[at.CARRIER]), at.MASS]
    first, last = solids_of(tables, entity)
    further = acceleration * tables.settings[column.DT] ** 2
    return float(min(further, tables.solids[first, BOUND])) if last > first else 0.0


@routine
def _place(tables: Tables, near: Neighbors, entity: int, state: Array) -> None:
    """Place an entity's solids, and have the tree of boxes follow them."""
    tree, (first, last) = tree_of(tables, entity), solids_of(tables, entity)
    work = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE)
    broad_phase.pose_bodies(tree, state_of(tables, entity, state), work)
    broad_phase.place(tables, near, entity, work, _pushed_further(tables, entity))
    release(work)
    tables.counts[MOVES_LEFT] -= last - first
    for i in range(first, last if tables.counts[MOVES_LEFT] > 0 else first):
        box_tree.follow(near.placed[i], near.nodes)


@inline
def _wake_and_place(tables: Tables, near: Neighbors, state: Array, lists: Array) -> int:
    """Wake what is pushed or was moved. Place all that is awake, queue it and return how many."""
    status, queued = tables.status, 0
    for k in range(len(tables.pushes)):
        push = tables.pushes[k]
        if norm(vec(push, column.FORCE)) + norm(vec(push, column.TORQUE)) and push[at.CARRIER]:
            sleep.wake(status, int(push[column.PUSHED]))
            status[int(push[column.PUSHED]), column.WINDOWS] = 0.0
    for entity in range(len(status)):
        if status[entity, ASLEEP] and sleep.was_moved(tables, entity, state, near.seen):
            sleep.wake(status, entity)
    for entity in range(len(status)):
        lists[_DONE, entity], lists[_ROOT, entity] = 0.0, entity
        if not status[entity, ASLEEP]:
            _place(tables, near, entity, state)
            if tables.entities[entity, column.SIZE]:
                lists[_QUEUE, queued], queued = entity, queued + 1
            else:  # It is fixed, and nothing wakes it.
                status[entity, ASLEEP] = 1.0
    if tables.counts[MOVES_LEFT] <= 0:
        box_tree.build(near.placed, 0, near.order, near.nodes)
        tables.counts[MOVES_LEFT] = _MOVES_A_BUILD * len(near.order)
    return queued


@inline
def _collide(
    tables: Tables, near: Neighbors, constants: Array, lists: Array, queued: int
) -> tuple[Array, int]:
    """Join the entities that meet, and wake them. Return a new table of contacts, and its count."""
    status, solids, room = tables.status, tables.solids, scratch(0.0, 1, len(tables.solids) + 3)[0]
    found = scratch(0.0, _USUAL_CONTACTS * queued + 64, CONTACT_SIZE)
    count = k = 0
    while k < queued and count <= len(tables.contacts):
        entity = int(lists[_QUEUE, k])
        more = broad_phase.collide(
            tables, near, constants, entity, lists[_DONE], room, found, count
        )
        if more > len(found):
            larger = scratch(0.0, 2 * more, CONTACT_SIZE)
            copy(part(found, 0, count * CONTACT_SIZE), part(larger, 0, larger.size))
            release(found)
            found, lists[_DONE, entity] = larger, 0.0
            continue
        for i in range(count, more):
            first, second = int(found[i, FIRST]), int(found[i, SECOND])
            if solids[first, at.CARRIER] and solids[second, at.CARRIER]:
                other = int(tables.owners[first] + tables.owners[second]) - entity
                _join(lists[_ROOT], entity, other)
                while status[other, ASLEEP]:
                    status[other, ASLEEP] = status[other, column.WINDOWS] = 0.0
                    lists[_QUEUE, queued], queued = other, queued + 1
                    other = int(status[other, column.NEXT])
        count, k = more, k + 1
    for k in range(len(near.ties)):
        first, second = int(near.ties[k, 0]), int(near.ties[k, 1])
        if not (status[first, ASLEEP] or status[second, ASLEEP]):
            _join(lists[_ROOT], first, second)
    release(room)
    return found, count


@inline
def _take_old(tables: Tables, rescan: bool) -> Array:
    """Return a new table of the last step's contacts that are awake. The others stay RESTING."""
    contacts, counts = tables.contacts, tables.counts
    resting, count = 0 if rescan else int(counts[RESTING]), 0
    old = scratch(0.0, int(counts[CONTACTS]) - resting, CONTACT_SIZE)
    for i in range(resting, int(counts[CONTACTS])):
        if tables.status[_mover(tables, contacts[i]), ASLEEP]:
            copy(contacts[i], contacts[resting])
            resting += 1
        else:
            copy(contacts[i], old[count])
            count += 1
    counts[RESTING] = counts[CONTACTS] = resting
    return table(old, 0, count, CONTACT_SIZE)


@routine
def _chain(tables: Tables, contacts: Array, roots: Array, heads: Array, following: Array) -> None:
    """Put each contact on the list of its island, in the order that they have."""
    for i in range(len(contacts) - 1, -1, -1):
        root = _root(roots, _mover(tables, contacts[i]))
        following[i], heads[root] = heads[root], i


@routine
def _gather(contacts: Array, head: float, following: Array, out: Array) -> int:
    """Copy as many contacts of a list as fit, and return how many that are."""
    i, count = int(head), 0
    while i >= 0 and count < len(out):
        copy(contacts[i], out[count])
        i, count = int(following[i]), count + 1
    return count


def step_islands(state: Array, _: Array, constants: Array, p: Array) -> None:
    """Move all entities on by one step. It is a model function, and fails as `step.step` does."""
    tables, near = tables_in(constants, p), neighbors_in(constants, p)
    status, counts, size = tables.status, tables.counts, len(tables.status)
    lists, asleep = scratch(0.0, _LISTS, size), 0.0
    for entity in range(size):
        asleep += status[entity, ASLEEP]
    found, count = _collide(
        tables, near, constants, lists, _wake_and_place(tables, near, state, lists)
    )
    roots = lists[_ROOT]
    for entity in range(size):
        asleep -= status[entity, ASLEEP]
        lists[_NEXT, entity] = lists[_NEW, entity] = lists[_OLD, entity] = -1.0
    for entity in range(size - 1, -1, -1):
        if roots[entity] != entity:
            root = _root(roots, entity)
            lists[_NEXT, entity], lists[_NEXT, root] = lists[_NEXT, root], entity
    old = _take_old(tables, asleep != 0.0)
    memory = scratch(0.0, 1, len(old) + count + 1 + size + count * CONTACT_SIZE)[0]
    next_old, next_new, given = memory[: len(old)], memory[len(old) :], memory[len(old) + count :]
    _chain(tables, old, roots, lists[_OLD], next_old)
    _chain(tables, found[:count], roots, lists[_NEW], next_new)
    counts[WATCHED] += tables.settings[column.DT]
    window_ends = counts[WATCHED] >= sleep.WINDOW
    counts[WATCHED] *= not window_ends

    for root in range(size):
        if status[root, ASLEEP] or roots[root] != root:
            continue
        entity, n = root, 0
        while entity >= 0:
            given[1 + n], entity, n = entity, int(lists[_NEXT, entity]), n + 1
        given[0], members = n, given[1 : 1 + n]
        pairs = _gather(
            found, lists[_NEW, root], next_new, table(given, 1 + n, count, CONTACT_SIZE)
        )
        counts[CURRENT] = counts[CONTACTS]
        kept = tables.contacts[int(counts[CURRENT]) :]
        counts[CONTACTS] += _gather(old, lists[_OLD, root], next_old, kept)
        island = given[: 1 + n + pairs * CONTACT_SIZE]
        if count > len(tables.contacts):  # Some pairs have not been looked at.
            counts[CONTACTS], state[0] = count, math.nan
        else:
            call(int(constants[column.STEP]), state, island, constants, p)
        if math.isnan(state[0]):
            break
        if root >= constants[column.ROBOTS] and tables.settings[column.SLEEP]:
            for own in members:
                sleep.watch(tables, int(own), state, near.seen)
            if window_ends and sleep.end_window(status, members):
                sleep.fall_asleep(tables, members, state, near.seen)
                for own in members:
                    _place(tables, near, int(own), state)
    release(lists)
    release(found)
    release(old)
    release(memory)
