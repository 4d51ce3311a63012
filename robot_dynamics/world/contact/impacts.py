"""One step's impulses: those that keep the constraints, then rebounds, then undoing overlaps."""

from __future__ import annotations

import math
from typing import NamedTuple

from robot_dynamics.actuators.motor import DRIVE_SIZE, LOCKED, STICTION, STOP
from robot_dynamics.core.geometry.vectors import put
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody.algorithms.factor import substitute_outward
from robot_dynamics.world import stages
from robot_dynamics.world.collision import collision
from robot_dynamics.world.contact import constraints, effort, friction, pivoting, solver
from robot_dynamics.world.contact.solver import (
    BEFORE,
    ENTRIES,
    FREE,
    FRICTION,
    GAP,
    HIGH,
    IMPULSE,
    LOW,
    MEMBER,
    SOURCE,
    TARGET,
)
from robot_dynamics.world.members import ADDED, MOVING, NEW, OLD, Island, member
from robot_dynamics.world.tables import DOF, RESTITUTION

# Kinds of step: one in which no contact pushes, no joint meets an end stop and nothing overlaps;
# any other one; and one in which a contact or an end stop closes at some speed.
SMOOTH, TOUCHING, IMPACT = range(3)
SLOP = 1e-4  # [m] or [rad] of overlap that is left alone
_RECOVERY, _FASTEST_RECOVERY = 0.2, 1.0  # of the rest in each step, and at most [m/s] or [rad/s]
_REBOUND_SPEED = 0.05  # [m/s] of approach, below which a ball would only chatter
_AT_REST = 1e3 * solver.TOLERANCE  # [m/s] or [rad/s]. Less is the solver's error.
_FASTEST_CORRECTION = 20.0  # [m/s] or [rad/s] of any coordinate, while an overlap is undone


class _Problem(NamedTuple):
    """A step's constraints, and room for the solution."""

    rows: Array
    contacts: int  # How many of the rows belong to contacts. The joints' rows follow.
    z: Array  # As in `solver`. Pivoting does not set it.
    change: Array  # What the impulses add to the members' velocities.


@routine
def _set_change(island: Island, z: Array, change: Array) -> None:
    for k in range(len(island.members)):
        own = member(island, k)
        substitute_outward(own.tree, own.L, z[own.first :], change[own.first :])


@routine
def _add(island: Island, target: int, source: int, share: float, change: Array) -> None:
    """Set one of each member's `velocities` to another, plus a share of the change."""
    for k in range(len(island.members)):
        own = member(island, k)
        for i in range(len(own.L)):
            own.velocities[target, i] = own.velocities[source, i] + share * change[own.first + i]


@routine
def _whiten_joints(island: Island, rows: Array) -> None:
    for i in range(len(rows)):
        if not rows[i, ENTRIES]:
            own, joint = member(island, int(rows[i, MEMBER])), pivoting.joint_of(rows[i])
            island.J[joint, 0] = rows[i, BEFORE]
            solver.whiten(own.tree, own.L, island.J, (joint, -1), own.first, rows[i])
            solver.respond(rows[i])


@routine
def _solve(island: Island, problem: _Problem, recovery: float) -> bool:
    """Set the impulses and `change`. The argument and the result are those of `effort.solve`."""
    rows, contacts, z, change = problem
    if not (contacts or island.mechanisms) and len(island.members) == 1:
        own = member(island, 0)
        if pivoting.solve(own.tree, own.work, own.terms[ADDED], own.L, rows, change):
            return False
    if not island.mechanisms:
        _whiten_joints(island, rows[contacts:])
    stalled = effort.solve(island, rows, z, recovery)
    _set_change(island, z, change)
    return stalled


@inline
def _rebound(rows: Array, restitution: float, dt: float) -> bool:
    """Aim each contact that has just closed at its speed of impact, and tell if there was one."""
    any_rebound = False
    for i in range(len(rows)):
        row = rows[i]
        if row[IMPULSE] > 0.0:
            row[TARGET] = 0.0
            # It went on gaining speed over what was left of its gap.
            gained = 2.0 * max(row[GAP], 0.0) * (row[BEFORE] - row[FREE]) / dt
            if row[BEFORE] < -_REBOUND_SPEED:
                row[TARGET] = restitution * math.sqrt(max(row[BEFORE] ** 2 + gained, 0.0))
                any_rebound = True
    return any_rebound


@inline
def _limit_rebound(
    plastic: tuple[float, float], z_plastic: Array, elastic: tuple[float, float], z: Array
) -> None:
    """With friction, a rebound by this rule can gain energy. Move z back until it gains none."""
    if elastic[0] + elastic[1] > 0.0:
        slope, curvature = elastic[0] - plastic[0], 0.0
        for i in range(len(z)):
            slope += z_plastic[i] * (z[i] - z_plastic[i])
            curvature += (z[i] - z_plastic[i]) ** 2
        loss = max(-plastic[0] - plastic[1], 0.0)
        share = (math.sqrt(slope * slope + 2.0 * curvature * loss) - slope) / (curvature + 1e-300)
        for i in range(len(z)):
            z[i] = z_plastic[i] + min(share, 1.0) * (z[i] - z_plastic[i])


@inline
def _separate(rows: Array, dt: float) -> float:
    """Set the problem of undoing overlaps. Return its highest speed, or zero if there are none.

    Its solution moves the bodies but is not kept as a velocity, so it throws nothing.
    """
    fastest = 0.0
    for i in range(len(rows)):
        row = rows[i]
        depth = -row[GAP] - 0.5 * SLOP
        row[TARGET] = min(_RECOVERY * depth, _FASTEST_RECOVERY * dt) / dt if depth > 0.0 else 0.0
        row[TARGET] += min(-row[GAP] / dt, 0.0)
        if row[GAP] < -SLOP:
            fastest = max(fastest, row[TARGET])
        if row[FRICTION] == solver.TORQUES:
            row[ENTRIES] = 0
        row[FREE], row[FRICTION], row[LOW], row[HIGH] = 0.0, 0.0, 0.0, math.inf
        put(row, IMPULSE, (0.0, 0.0, 0.0))
    return fastest


@inline
def _keep_impulses(island: Island, problem: _Problem, contacts: Array, dt: float) -> int:
    """Keep the solution for the next step and the log, and return the kind of step."""
    rows, smooth, struck = problem.rows, True, False
    for i in range(len(contacts)):
        friction.keep_force(rows[i], dt, contacts[i])
        smooth &= rows[i, IMPULSE] == 0.0
        struck |= rows[i, IMPULSE] > 0.0 and rows[i, BEFORE] < -_REBOUND_SPEED
    for i in range(len(contacts), problem.contacts):
        friction.keep_torque(rows[i], dt, contacts[i - int(rows[i, SOURCE])])
    i = problem.contacts
    while i < len(rows):
        k = int(rows[i, MEMBER])
        own = member(island, k)
        old, new, moving = own.velocities[OLD], own.velocities[NEW], own.velocities[MOVING]
        while i < len(rows) and rows[i, MEMBER] == k:
            row, i = rows[i], i + 1
            dof, kind = pivoting.joint_of(row), int(row[SOURCE]) % DRIVE_SIZE
            own.drives[dof, kind] = row[BEFORE] * row[IMPULSE]
            if row[LOW] < row[IMPULSE] < row[HIGH]:
                own.drives[dof, LOCKED] = 1.0
                if kind == STICTION and abs(new[dof]) < _AT_REST:
                    new[dof], moving[dof] = 0.0, 0.0
                elif kind == STOP:
                    smooth &= abs(new[dof]) + abs(old[dof]) < _AT_REST
                    struck |= abs(old[dof]) > _REBOUND_SPEED
    return SMOOTH if smooth else IMPACT if struck else TOUCHING


@inline
def resolve(island: Island, contacts: Array, dt: float) -> tuple[int, float, int]:
    """Correct each member's NEW velocity, and set its MOVING one.

    Return the kind of step. Then the speed at which an unsolved constraint is passed, or zero, and
    which one that is: the index of a solid, or -1 less the row of a joint in the world's `drives`.

    Each contact's FORCE and the joints' impulses come in as the last step's, and go out as this
    one's.
    """
    nv, count, restitution = island.nv, len(contacts), island.tables.settings[RESTITUTION]
    memory = scratch(0.0, 2 * count + 3 * island.joints, solver.Y + 4 * island.widest)
    small = scratch(0.0, 3, nv)
    z, change, z_plastic = small[0], small[1], small[2]
    size = of_contacts = constraints.of_contacts(island, contacts, dt, memory)
    for k in range(len(island.members)):
        own, start = member(island, k), size
        new = own.velocities[NEW]
        size += constraints.of_joints(own.tree, own.drives, own.q, new, dt, memory[size:])
        for i in range(start, size):
            memory[i, MEMBER] = k
    if island.mechanisms:
        _whiten_joints(island, memory[of_contacts:size])
        size = stages.with_rows(stages.ROWS, island, memory, size)
    rows = memory[:size]
    problem = _Problem(rows, of_contacts, z, change)

    unsolved, constraint = 0.0, 0
    if not size:
        for i in range(nv):
            change[i] = 0.0
    elif _solve(island, problem, 0.0):
        unsolved, worst = solver.violation(rows, z)
        if worst < count:
            constraint = int(contacts[worst, collision.FIRST])
        else:
            entity = member(island, int(rows[worst, MEMBER])).entity
            constraint = -1 - int(island.tables.entities[entity, DOF])
            constraint -= pivoting.joint_of(rows[worst])
    _add(island, MOVING, NEW, 1.0, change)
    if restitution and _rebound(rows[:count], restitution, dt):
        before = solver.work_and_energy(rows, z)
        for i in range(nv):
            z_plastic[i] = z[i]
        _solve(island, problem, 0.0)
        _limit_rebound(before, z_plastic, solver.work_and_energy(rows, z), z)
        _set_change(island, z, change)
    _add(island, NEW, NEW, 1.0, change)
    kind = _keep_impulses(island, problem, contacts, dt)
    if island.mechanisms and stages.with_rows(stages.SOLVED, island, rows, size):
        kind = max(kind, TOUCHING)

    speed = _separate(rows, dt)
    if speed > 0.0:
        stalled = _solve(island, problem, speed)
        fastest = _FASTEST_CORRECTION
        for i in range(nv):
            fastest = max(fastest, abs(change[i]))
        # The exact way out of a wedge may be very long.
        _add(island, MOVING, MOVING, _FASTEST_CORRECTION / fastest if stalled else 1.0, change)
        kind = max(kind, TOUCHING)
    release(memory)
    release(small)
    return kind, unsolved, constraint
