"""One step's impulses: those that keep the constraints, then rebounds, then undoing overlaps."""

from __future__ import annotations

import math
from typing import NamedTuple

from robot_dynamics.actuators.motor import DRIVE_SIZE, LOCKED, STICTION, STOP
from robot_dynamics.core.geometry.vectors import put, scale, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody.algorithms.factor import substitute_outward
from robot_dynamics.multibody.algorithms.spatial import turn
from robot_dynamics.world.collision import collision
from robot_dynamics.world.contact import constraints, newton, pivoting, solver
from robot_dynamics.world.contact.solver import (
    BEFORE,
    ENTRIES,
    FREE,
    FRICTION,
    GAP,
    HIGH,
    IMPULSE,
    LOW,
    SOURCE,
    TARGET,
)

# The rows of `velocities`: before the step; after it; and the one that moves the bodies during it.
OLD, NEW, MOVING = range(3)
# Kinds of step: one in which no contact pushes, no joint meets an end stop and nothing overlaps;
# any other one; and one in which a contact or an end stop closes at some speed.
SMOOTH, TOUCHING, IMPACT = range(3)
SLOP = 1e-4  # [m] or [rad] of overlap that is left alone
_RECOVERY, _FASTEST_RECOVERY = 0.2, 1.0  # of the rest in each step, and at most [m/s] or [rad/s]
_REBOUND_SPEED = 0.05  # [m/s] of approach, below which a ball would only chatter
_SWEEPS, _RECOVERY_SWEEPS = 100, 20
_ROW_BUDGET = 6000  # A problem of few rows may take more sweeps, up to this many rows in all.
_STALL_ERROR = 2e-4  # [m/s] or [rad/s] left after the sweeps, from which Newton's method takes over
_AT_REST = 1e3 * solver.TOLERANCE  # [m/s] or [rad/s]. Less is the solver's error.
_FASTEST_CORRECTION = 20.0  # [m/s] or [rad/s] of any coordinate, while an overlap is undone


class _Problem(NamedTuple):
    """A step's constraints, the robot that they act on, and room for the solution."""

    tree: Array
    work: Array
    added: Array
    L: Array  # The factor of M + diag(added).
    J: Array  # Zeros, for `solver.whiten`.
    rows: Array
    contacts: int  # How many of the rows are contacts. The joints' rows follow.
    z: Array  # As in `solver`. Pivoting does not set it.
    change: Array  # What the impulses add to the velocity.


@routine
def _solve(problem: _Problem, sweeps: int, stall_error: float) -> bool:
    """Set the impulses and `change`. Tell whether the sweeps stalled with more than this error."""
    tree, work, added, L, J, rows, contacts, z, change = problem
    if not contacts and len(rows) and pivoting.solve(tree, work, added, L, rows, change):
        return False
    for i in range(contacts, len(rows)):
        if not rows[i, ENTRIES]:
            joint = pivoting.joint_of(rows[i])
            J[joint, 0] = rows[i, BEFORE]
            solver.whiten(tree, L, J, (joint, -1), rows[i])
    stalled = not solver.solve(rows, z, sweeps) < stall_error
    if stalled:
        newton.solve(rows, z)
    substitute_outward(tree, L, z, change)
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
        row[FREE], row[FRICTION], row[LOW], row[HIGH] = 0.0, 0.0, 0.0, math.inf
        put(row, IMPULSE, (0.0, 0.0, 0.0))
    return fastest


@routine
def resolve(
    tree: Array,
    solids: Array,
    contacts: Array,
    drives: Array,
    surface: tuple[float, float],
    q: Array,
    velocities: Array,
    dt: float,
    added: Array,
    L: Array,
    work: Array,
) -> tuple[int, float, int]:
    """Correct the NEW velocity, and set the MOVING one.

    Return the kind of step. Then the speed at which an unsolved constraint is passed, or zero, and
    which one that is: the index of a solid, or that of a coordinate as counted from the end.

    `surface` is the friction and the restitution, and L the factor of M + diag(added). Each
    contact's FORCE and the joints' impulses come in as the last step's, and go out as this one's.
    """
    nv, count, new, moving = len(L), len(contacts), velocities[NEW], velocities[MOVING]
    memory, small = scratch(0.0, count + 3 * nv, solver.Y + 4 * nv), scratch(0.0, 6, nv)
    J, z, change, z_plastic = table(small, 0, nv, 3), small[3], small[4], small[5]
    for i in range(nv):
        put(J[i], 0, (0.0, 0.0, 0.0))
    for i in range(count):
        memory[i, FRICTION] = surface[0]
        constraints.of_contact(tree, solids, contacts[i], work, velocities, dt, L, J, memory[i])
    rows = memory[: count + constraints.of_joints(tree, drives, q, new, dt, memory[count:])]
    problem = _Problem(tree, work, added, L, J, rows, count, z, change)

    sweeps = max(_SWEEPS, _ROW_BUDGET // max(len(rows), 1))
    unsolved, constraint = 0.0, 0
    if _solve(problem, sweeps, _STALL_ERROR):
        unsolved, worst = solver.violation(rows, z)
        if worst < count:
            constraint = int(contacts[worst, collision.FIRST])
        else:
            constraint = pivoting.joint_of(rows[worst]) - nv
    for i in range(nv):
        moving[i] = new[i] + change[i]
    if surface[1] and _rebound(rows[:count], surface[1], dt):
        before = solver.work_and_energy(rows, z)
        for i in range(nv):
            z_plastic[i] = z[i]
        _solve(problem, sweeps, _STALL_ERROR)
        _limit_rebound(before, z_plastic, solver.work_and_energy(rows, z), z)
        substitute_outward(tree, L, z, change)
    for i in range(nv):
        new[i] += change[i]

    smooth, struck = True, False
    for i in range(len(rows)):
        row = rows[i]
        if i < count:
            frame = constraints.directions(vec(contacts[i], collision.NORMAL))
            put(contacts[i], collision.FORCE, scale(1.0 / dt, turn(frame, vec(row, IMPULSE))))
            smooth &= row[IMPULSE] == 0.0
            struck |= row[IMPULSE] > 0.0 and row[BEFORE] < -_REBOUND_SPEED
            continue
        dof, kind = pivoting.joint_of(row), int(row[SOURCE]) % DRIVE_SIZE
        drives[dof, kind] = row[BEFORE] * row[IMPULSE]
        if row[LOW] < row[IMPULSE] < row[HIGH]:
            drives[dof, LOCKED] = 1.0
            if kind == STICTION and abs(new[dof]) < _AT_REST:
                new[dof], moving[dof] = 0.0, 0.0
            elif kind == STOP:
                smooth &= abs(new[dof]) + abs(velocities[OLD, dof]) < _AT_REST
                struck |= abs(velocities[OLD, dof]) > _REBOUND_SPEED

    speed = _separate(rows, dt)
    if speed > 0.0:
        stalled = _solve(problem, min(sweeps, _RECOVERY_SWEEPS), 0.25 * speed)
        fastest = _FASTEST_CORRECTION
        for i in range(nv):
            fastest = max(fastest, abs(change[i]))
        # The exact way out of a wedge may be very long.
        share = _FASTEST_CORRECTION / fastest if stalled else 1.0
        for i in range(nv):
            moving[i] += share * change[i]
        smooth = False
    release(memory)
    release(small)
    return SMOOTH if smooth else IMPACT if struck else TOUCHING, unsolved, constraint
