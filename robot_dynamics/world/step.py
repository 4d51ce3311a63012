"""An island's step: torques, forward dynamics, collision, the contact solve, and integration."""

from __future__ import annotations

import math

from robot_dynamics.actuators import motor
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.rows import copy
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.world import dynamics, stages
from robot_dynamics.world import tables as column
from robot_dynamics.world.collision.collision import CONTACT_SIZE, FIRST, GAP, SECOND
from robot_dynamics.world.contact import impacts
from robot_dynamics.world.contact.warm_start import warm_start
from robot_dynamics.world.members import (
    ACTING,
    ENTITY,
    MOVING,
    NEW,
    Island,
    Member,
    close_island,
    member,
    open_island,
)
from robot_dynamics.world.tables import (
    AFTER_IMPACT,
    CONTACTS,
    CURRENT,
    VIOLATED,
    VIOLATION,
    Tables,
    part,
    solids_of,
    state_of,
    tables_in,
)
from robot_dynamics.world.touching import with_terrain

_USUAL_CONTACTS, _USUAL_A_MEMBER = 200, 8  # with the terrain, for which a step makes room at first
MAX_VIOLATION = 2e-3  # [m] or [rad] of an unsolved constraint, at which a run stops
_VIOLATION_RECOVERY = 5e-3  # [m/s] or [rad/s] of it, which undoing overlaps makes up for
# [s] after an impact for which a limp island is kept from gaining energy. Done all the time, that
# would also cut off each harmless ripple in the energy, and so drain it.
_ENERGY_LIMIT_TIME = 0.25
_ENERGY_LIMIT_SPEED = 5.0  # [rad/s], below which a step's error in energy is negligible
_BLOCK_PASSES = 6  # in which all motors change their piece at once. One at a time cannot cycle.


@inline
def _revise_motors(island: Island, passes: int) -> bool:
    """Move the motors to the pieces of their laws that they are on, and tell if any had to."""
    revised = False
    for k in range(len(island.members) if passes < _BLOCK_PASSES + 3 * island.joints else 0):
        own = member(island, k)
        joint, most = 6 * int(own.tree[at.FLOATING]), len(own.L) if passes < _BLOCK_PASSES else 1
        dofs, new = at.dofs_in(own.tree), own.velocities[NEW]
        revised |= motor.revise(own.drives[joint:], dofs[joint:], new[joint:], most)
    return revised


@inline
def _solve(island: Island, pairs: Array, dt: float) -> tuple[int, float, int]:
    """Find the contacts and the new velocities, and return what `impacts.resolve` does.

    It solves again if a motor was on another piece of its law than guessed.
    """
    tables, counts, size = island.tables, island.tables.counts, len(island.members)
    first, passes, result = int(counts[CURRENT]), 0, (impacts.SMOOTH, 0.0, 0)
    kept = tables.contacts[first:]
    found = scratch(0.0, _USUAL_CONTACTS + _USUAL_A_MEMBER * size + len(pairs), CONTACT_SIZE)
    while True:
        count, last = 0, kept[: int(counts[CONTACTS]) - first]
        for k in range(size):
            own = member(island, k)
            tree, work = own.tree, own.work
            dynamics.unconstrained(tree, own.drives, own.terms, dt, own.velocities, work, own.L)
        stages.run(stages.CLOSE, island, 0)
        for k in range(size):
            own = member(island, k)
            kinematics.move(own.tree, own.velocities[NEW], own.work)
            count = with_terrain(tables, own.entity, own.work, found, count)
        total = count + len(pairs)
        if total > len(kept):
            counts[CONTACTS] = first + total
            break
        if total > len(found):
            release(found)
            found = scratch(0.0, 2 * total, CONTACT_SIZE)
            continue
        copy(part(pairs, 0, pairs.size), part(found, count * CONTACT_SIZE, pairs.size))
        warm_start(found[:total], last)
        result, passes = impacts.resolve(island, found[:total], dt), passes + 1
        copy(part(found, 0, total * CONTACT_SIZE), part(kept, 0, kept.size))
        counts[CONTACTS] = first + total
        if not stages.run(stages.REVISE, island, passes) | _revise_motors(island, passes):
            break
    release(found)
    return result


@inline
def _limit_energy(island: Island, state: Array) -> None:
    """Slow an island that no motor drives by what it has gained in this step.

    A first-order step adds energy to a limb that whips round.
    """
    driven, fast, kinetic, allowed = False, False, 0.0, 0.0
    for k in range(len(island.members)):
        own = member(island, k)
        for i in range(len(own.L)):
            driven |= own.drives[i, motor.OFFSET] != 0.0
            fast |= abs(own.velocities[NEW, i]) > _ENERGY_LIMIT_SPEED
    for k in range(len(island.members) if fast and not driven else 0):
        own = member(island, k)
        x = state_of(island.tables, own.entity, state)
        has, may_have = motion.energy_budget(own.tree, x, own.work, own.after)
        kinetic, allowed = kinetic + has, allowed + may_have
    for k in range(len(island.members) if 0.0 < allowed < kinetic else 0):
        own = member(island, k)
        motion.scale_velocities(own.tree, math.sqrt(allowed / kinetic), own.after)


@inline
def _all_internal(solids: Array, contacts: Array) -> bool:
    """Tell whether no contact is with the ground, or with a solid that is fixed to it."""
    internal = True
    for i in range(len(contacts)):
        first, second = int(contacts[i, FIRST]), int(contacts[i, SECOND])
        internal &= second >= 0 and solids[first, at.CARRIER] * solids[second, at.CARRIER] > 0
    return internal


@inline
def _integrate(island: Island, kind: int, constants: Array, contacts: Array, state: Array) -> int:
    """Set each member's next state. Return what the stage FINISH does."""
    tables, dt, unforced, struck = island.tables, island.tables.settings[column.DT], True, False
    smooth = tables.settings[column.RK4] > 0.0 and kind == impacts.SMOOTH
    for k in range(len(island.members)):
        own, pushes = member(island, k), int(island.members[k, ACTING])
        status, velocities, after = tables.status[own.entity], own.velocities, own.after
        status[AFTER_IMPACT] -= dt
        if kind == impacts.IMPACT:
            status[AFTER_IMPACT] = _ENERGY_LIMIT_TIME
        struck |= status[AFTER_IMPACT] > 0.0
        unforced &= pushes + tables.entities[own.entity, column.ACTUATORS] == 0
        if smooth:
            copy(state_of(tables, own.entity, state), after)
            u = own.u[: len(own.L) + dynamics.PUSH_INPUTS * pushes]
            special = int(tables.entities[own.entity, column.MECHANISM])
            derivative = int(constants[column.DERIVATIVE + special]), not special
            dynamics.smooth_step(derivative, own.tree, own.drives, velocities, u, dt, after)
        else:
            motion.semi_implicit(own.tree, own.q, velocities[NEW], velocities[MOVING], dt, after)
    broken = stages.run(stages.FINISH, island, int(smooth))
    if unforced and not smooth:
        if struck:
            _limit_energy(island, state)
        own = member(island, 0)
        one_tree = len(island.members) == 1 and tables.entities[own.entity, column.ONE_TREE] > 0.0
        if one_tree and _all_internal(tables.solids, contacts):
            x = state_of(tables, own.entity, state)
            motion.keep_momentum(own.tree, x, dt, own.work, own.after)
    return broken


@inline
def _record(tables: Tables, own: Member, contacts: Array, dt: float) -> None:
    """Write a robot's efforts and its deepest overlap for the log."""
    record, deepest = tables.record[int(tables.entities[own.entity, column.RECORD]) :], 0.0
    drives = own.drives[6 * int(own.tree[at.FLOATING]) :]
    first, last = solids_of(tables, own.entity)
    for i in range(len(drives)):
        record[i] = motor.effort(drives[i], dt)
    for i in range(len(contacts)):
        if first <= contacts[i, FIRST] < last or first <= contacts[i, SECOND] < last:
            deepest = max(deepest, -contacts[i, GAP])
    record[len(drives)] = deepest


def step(state: Array, given: Array, constants: Array, p: Array) -> None:
    """Move an island's part of the world's state on by one step. It is a model function.

    `given` has the number of its entities, those entities, and their contacts between solids; or
    nothing, for the first entity alone. The world's `contacts` from CURRENT on come in as the
    island's last ones, and go out as its new ones. If those do not fit, or if the VIOLATION passes
    its limit, the step fails and state[0] is NaN.
    """
    tables, size = tables_in(constants, p), int(given[0]) if len(given) else 0
    island = open_island(tables, given[1 : 1 + size], int(constants[column.MECHANISMS]))
    dt = tables.settings[column.DT]
    pairs = table(given, 1 + size, (len(given) - size) // CONTACT_SIZE, CONTACT_SIZE)
    for k in range(len(island.members)):
        own = member(island, k)
        x = state_of(tables, own.entity, state)
        island.members[k, ACTING] = dynamics.begin(tables, own, x, dt)
    stages.run(stages.BEGIN, island, 0)
    kind, unsolved, constraint = _solve(island, pairs, dt)
    status, counts = tables.status[int(island.members[0, ENTITY])], tables.counts
    status[VIOLATION] = max(status[VIOLATION] + dt * (unsolved - _VIOLATION_RECOVERY), 0.0)
    status[VIOLATED] = constraint
    if counts[CONTACTS] > len(tables.contacts) or status[VIOLATION] > MAX_VIOLATION:
        state[0] = math.nan
    else:
        contacts = tables.contacts[int(counts[CURRENT]) : int(counts[CONTACTS])]
        broken = _integrate(island, kind, constants, contacts, state)
        for k in range(len(island.members)):
            own = member(island, k)
            copy(own.after, state_of(tables, own.entity, state))
            dynamics.finish(own, dt)
            if own.entity < constants[column.ROBOTS]:
                _record(tables, own, contacts, dt)
        if broken:
            status[VIOLATED], status[VIOLATION] = len(tables.solids) + broken - 1, math.inf
            state[0] = math.nan
    close_island(island)
