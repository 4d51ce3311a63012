"""Putting islands of objects to sleep when they are at rest, and waking them.

Time is cut into windows. An island falls asleep at the end of one if it has been nearly still for
the last two, and was hardly faster in the second. So a body that has begun to topple stays awake.
The entities that fell asleep together form a ring through NEXT, and wake together.
"""

from __future__ import annotations

from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.rows import copy
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.motion import BODY, scale_velocities
from robot_dynamics.world.tables import (
    ASLEEP,
    DT,
    LAST_PEAK,
    NEXT,
    PEAK,
    RADIUS,
    WINDOWS,
    Tables,
    state_of,
    tree_of,
)

WINDOW = 0.1  # [s]
_STILL = 1e-5  # [m/s] of any point, or [rad/s] of a joint
# The solver's error lets a tall stack drift ever so slowly. Even a mast of 50 m topples sooner.
_GROWTH = 1.05  # of the speed, from one window to the next
_ROUNDING = 1e-12  # [m/s]


@inline
def wake(status: Array, entity: int) -> None:
    """Wake an entity, and all that fell asleep with it."""
    while status[entity, ASLEEP]:
        status[entity, ASLEEP] = status[entity, WINDOWS] = 0.0
        entity = int(status[entity, NEXT])


@inline
def was_moved(tables: Tables, entity: int, state: Array, seen: Array) -> bool:
    """Tell whether anything but a step, such as a shift or noise, has changed an entity's state."""
    x, before, changed = state_of(tables, entity, state), state_of(tables, entity, seen), False
    for i in range(len(x)):
        changed |= x[i] != before[i]
    return changed


@inline
def watch(tables: Tables, entity: int, state: Array, seen: Array) -> None:
    """Note how fast an entity has moved since it was last `seen`."""
    tree, radius = tree_of(tables, entity), tables.entities[entity, RADIUS]
    x, before = state_of(tables, entity, state), state_of(tables, entity, seen)
    joints, moved = BODY * int(tree[at.FLOATING]), 0.0
    for body in range(0, joints, BODY):
        for i in range(7):  # A quaternion changes by half the angle.
            moved = max(moved, abs(x[body + i] - before[body + i]) * (1.0 if i < 3 else 2 * radius))
    for i in range(joints, (joints + len(x)) // 2):
        moved = max(moved, abs(x[i] - before[i]))
    status = tables.status[entity]
    status[PEAK] = max(status[PEAK], moved / tables.settings[DT])
    copy(x, before)


@inline
def end_window(status: Array, members: Array) -> bool:
    """Begin the next window, and tell whether an island of these entities has come to rest."""
    peak, last, watched = 0.0, 0.0, True
    for entity in members:
        own = status[int(entity)]
        peak, last = max(peak, own[PEAK]), max(last, own[LAST_PEAK])
        watched &= own[WINDOWS] >= 2  # The first one that it was awake in may have been short.
        own[WINDOWS], own[LAST_PEAK], own[PEAK] = own[WINDOWS] + 1, own[PEAK], 0.0
    return watched and last < _STILL and peak <= _GROWTH * last + _ROUNDING


@inline
def fall_asleep(tables: Tables, members: Array, state: Array, seen: Array) -> None:
    """Stop the entities of an island."""
    for k in range(len(members)):
        entity = int(members[k])
        tables.status[entity, ASLEEP] = 1.0
        tables.status[entity, NEXT] = members[(k + 1) % len(members)]
        x, before = state_of(tables, entity, state), state_of(tables, entity, seen)
        scale_velocities(tree_of(tables, entity), 0.0, x)
        copy(x, before)
