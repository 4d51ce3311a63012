"""The solver's problem by block principal pivoting, for steps whose rows are all on joints.

A pass holds some joints on the target of one of their rows, and keeps all other impulses as they
are. Holding a joint only adds to the diagonal of M, so a pass takes O(n) and is exact. Then a joint
is let go if its impulse is out of bounds, and held if a row's impulse does not suit its velocity.
The first guess is the last step's answer, which is usually right.

Such passes can cycle. So later ones move the impulses only as far as the first bound, as an active
set method does, which never lets the problem's objective rise.
"""

from __future__ import annotations

import math

from robot_dynamics.actuators.motor import DRIVE_SIZE
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody.algorithms import factor
from robot_dynamics.world.contact.solver import (
    BEFORE,
    FREE,
    HIGH,
    IMPULSE,
    LOW,
    SOURCE,
    TARGET,
    TOLERANCE,
)

LOCKED_INERTIA = 1e30  # [kg·m²] that stands for a joint that a constraint holds
_BLOCK_PASSES, _PASSES_A_ROW = 8, 4  # The first kind of pass, and the most of the later kind.


@inline
def joint_of(row: Array) -> int:
    """Return the coordinate that a joint's row acts on."""
    return int(row[SOURCE]) // DRIVE_SIZE


@inline
def _reach(row: Array, missing: Array) -> float:
    """Return the share of its joint's `missing` impulse that brings a row to a bound."""
    more = row[BEFORE] * missing[joint_of(row)]
    return ((row[HIGH] if more > 0.0 else row[LOW]) - row[IMPULSE]) / more if more else math.inf


@inline
def _stop_at_bound(rows: Array, missing: Array, holder: Array) -> bool:
    """If a holding row would pass a bound, go only that far and let it go. Tell if one would."""
    share = 1.0
    for k in range(len(rows)):
        if holder[joint_of(rows[k])] == k:
            share = min(share, _reach(rows[k], missing))
    for k in range(len(rows) if share < 1.0 else 0):
        row, i = rows[k], joint_of(rows[k])
        if holder[i] == k:
            more = row[BEFORE] * missing[i]
            if _reach(row, missing) <= share:
                row[IMPULSE], holder[i] = row[HIGH] if more > 0.0 else row[LOW], -1
            else:
                row[IMPULSE] = clamp(row[IMPULSE] + share * more, row[LOW], row[HIGH])
    return share < 1.0


@inline
def _pivot(rows: Array, change: Array, missing: Array, holder: Array) -> bool:
    """Give each holding row its joint's `missing` impulse. Revise the guess, and tell if it did."""
    revised = -1  # A joint's rows follow each other, and only one of them changes in a pass.
    for k in range(len(rows)):
        row = rows[k]
        i, impulse = joint_of(row), row[IMPULSE]
        if holder[i] == k:
            impulse += row[BEFORE] * missing[i]
            row[IMPULSE] = clamp(impulse, row[LOW], row[HIGH])
            if impulse < row[LOW] or impulse > row[HIGH]:
                holder[i], revised = -1, i
            continue
        error = row[FREE] + row[BEFORE] * change[i] - row[TARGET]
        bound = row[LOW] if error > 0.0 else row[HIGH]
        if abs(error) > TOLERANCE and impulse != bound and i != revised:
            if holder[i] < 0 or bound == math.inf:
                holder[i] = k
            else:
                row[IMPULSE] = bound
            revised = i
    return revised >= 0


@inline
def solve(tree: Array, work: Array, added: Array, L: Array, rows: Array, change: Array) -> bool:
    """Improve each IMPULSE, and set the change in velocity. Tell whether they are the solution.

    L is the factor of M + diag(added).
    """
    nv = len(L)
    memory, held_factor = scratch(0.0, 3, nv), scratch(0.0, nv, L.shape[1])
    holder, diagonal, missing = memory[0], memory[1], memory[2]  # A holder is a row's index, or -1.
    for i in range(nv):
        holder[i] = -1
    for k in range(len(rows)):
        if rows[k, LOW] < rows[k, IMPULSE] < rows[k, HIGH]:
            holder[joint_of(rows[k])] = k
    solved = False
    for passes in range(_BLOCK_PASSES + _PASSES_A_ROW * len(rows)):
        for i in range(nv):
            diagonal[i], change[i], missing[i] = added[i], 0.0, 0.0
        holds = False
        for k in range(len(rows)):
            row = rows[k]
            i, sign = joint_of(row), row[BEFORE]
            change[i] += sign * row[IMPULSE]
            missing[i] -= sign * row[IMPULSE]
            if holder[i] == k:
                diagonal[i], holds = LOCKED_INERTIA, True
                change[i] += LOCKED_INERTIA * sign * (row[TARGET] - row[FREE])
        if holds:
            factor.factor(tree, work, diagonal, held_factor)
        factor.substitute_inward(tree, held_factor if holds else L, change)
        factor.substitute_outward(tree, held_factor if holds else L, change, change)
        if holds:
            factor.add_product(tree, work, added, change, missing)
        if passes >= _BLOCK_PASSES and _stop_at_bound(rows, missing, holder):
            continue
        solved = not _pivot(rows, change, missing, holder)
        if solved:
            break
    release(memory)
    release(held_factor)
    return solved
