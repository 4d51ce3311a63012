"""An island's step: torques, forward dynamics, collision, the contact solve, and integration."""

from __future__ import annotations

import math

from robot_dynamics.actuators import motor
from robot_dynamics.actuators.motor import (
    ACCELERATION,
    EARLIER_ACCELERATION,
    GOVERNOR,
    LEAST_INERTIA,
    LOCKED,
    OFFSET,
    SLOPE,
    STICTION,
    STOP,
)
from robot_dynamics.core.geometry.vectors import clamp, cross, put, vec
from robot_dynamics.core.jit import Array, call, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.runge_kutta import runge_kutta
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import factor, kinematics, rnea
from robot_dynamics.multibody.algorithms.spatial import step_along, turn
from robot_dynamics.world import islands
from robot_dynamics.world.collision.collision import CONTACT_SIZE, FIRST, FORCE, GAP, KEY, SECOND
from robot_dynamics.world.contact import impacts
from robot_dynamics.world.contact.impacts import MOVING, NEW, OLD
from robot_dynamics.world.contact.pivoting import LOCKED_INERTIA
from robot_dynamics.world.islands import AFTER_IMPACT, CONTACTS, VIOLATED, VIOLATION, island_in
from robot_dynamics.world.touching import MAX_CONTACTS, collide

_USUAL_CONTACTS = 200  # for which a step makes room at first
MAX_VIOLATION = 2e-3  # [m] or [rad] of an unsolved constraint, at which a run stops
_VIOLATION_RECOVERY = 5e-3  # [m/s] or [rad/s] of it, which undoing overlaps makes up for
# [s] after an impact for which a limp robot is kept from gaining energy. Done all the time, that
# would also cut off each harmless ripple in the energy, and so drain it.
_ENERGY_LIMIT_TIME = 0.25
_ENERGY_LIMIT_SPEED = 5.0  # [rad/s], below which a step's error in energy is negligible
_MIDPOINT_ANGLE = 0.007  # [rad] a step, up to which the midpoint rule may stand in for RK4
_BLOCK_PASSES = 6  # in which all motors change their piece at once. One at a time cannot cycle.
# The rows of `terms`: C v + g less all forces but the motors'; what implicit damping adds to the
# diagonal of M; and the v for C.
_BIAS, _ADDED, _AHEAD = range(3)


@inline
def _acts(push: Array, offset: int, axes: int) -> bool:
    """Tell whether a push is not zero, and is on one of a tree's axes."""
    acts = False
    for i in range(islands.FORCE, islands.PUSH_SIZE):
        acts |= push[i] != 0.0
    return acts and 0 < int(push[at.CARRIER]) - offset < axes


@routine
def _gather_pushes(tree: Array, pushes: Array, offset: int, q: Array, work: Array, u: Array) -> int:
    """Put the pushes on this tree in u, as `motion.derivative` takes them, and return how many."""
    count, index = 0, int(tree[at.NV])
    for k in range(len(pushes)):
        count += _acts(pushes[k], offset, len(work))
    if count:
        kinematics.place(tree, q, work)
    links, done = table(u, index + 6 * count, count, at.LINK_SIZE), 0
    for k in range(len(pushes)):
        if _acts(pushes[k], offset, len(work)):
            push, link = pushes[k], links[done]
            for i in range(at.LINK_SIZE):
                link[i] = push[i]
            link[at.CARRIER] -= offset
            put(u, index, vec(push, islands.FORCE))
            put(u, index + 3, turn(kinematics.frame(link, work)[0], vec(push, islands.TORQUE)))
            index, done = index + 6, done + 1
    return count


@inline
def _extrapolate(drives: Array, v: Array, dt: float, ahead: Array) -> None:
    """Set the velocity for the Coriolis forces.

    Semi-implicit Euler is the leapfrog method, in which v is half a step older than q. It is of
    second order only if C gets the velocity at the time of q. The lesser of the last two
    accelerations extrapolates to that, which leaves out an impact.
    """
    for i in range(len(v)):
        earlier = drives[i, EARLIER_ACCELERATION]
        steady = clamp(drives[i, ACCELERATION], min(earlier, 0.0), max(earlier, 0.0))
        ahead[i] = v[i] + 0.5 * dt * steady


@routine
def _unconstrained(
    tree: Array, drives: Array, terms: Array, dt: float, velocities: Array, work: Array, L: Array
) -> None:
    """Set the factor L, and the NEW velocity of forces alone, with implicit damping and motors."""
    dofs, v, change = at.dofs_in(tree), velocities[OLD], velocities[NEW]
    for i in range(len(v)):
        damping = dofs[i, at.DAMPING] + drives[i, SLOPE]
        change[i] = terms[_BIAS, i] + damping * v[i] - drives[i, OFFSET]
        terms[_ADDED, i] = dt * damping
    factor.factor(tree, work, terms[_ADDED], L)
    factor.substitute_inward(tree, L, change)
    factor.substitute_outward(tree, L, change, change)
    for i in range(len(v)):
        change[i] = v[i] - dt * change[i]
    for first in range(0, 6 * int(tree[at.FLOATING]), 6):  # In the axes that it has now.
        turning = cross(vec(terms[_AHEAD], first + 3), vec(terms[_AHEAD], first))
        put(change, first, step_along(vec(change, first), dt, turning))


@routine
def _smooth_step(
    derivative: int, tree: Array, drives: Array, velocities: Array, u: Array, dt: float, x: Array
) -> None:
    """Move x on by RK4, under u and the joints' torques that the implicit step has found.

    Some of them depend on the joint's velocity too strongly for RK4: a motor's feedback, stiff
    damping, and a constraint that holds the joint. Their slope becomes inertia, which resists any
    departure from the implicit step's acceleration. Such a step is of second order at best, so
    for an arm at ordinary speeds the cheaper midpoint rule does as well.
    """
    memory = scratch(0.0, 1, len(tree) + 4 * len(x))
    p, work = memory[0][: len(tree)], table(memory, len(tree), 4, len(x))
    for i in range(len(tree)):
        p[i] = tree[i]
    dofs, old, new, before = at.dofs_in(p), velocities[OLD], velocities[NEW], work[3]
    first = 6 * int(tree[at.FLOATING])
    joints, stiffness, held, slow = len(dofs) - first, 0.0, False, first == 0
    for i in range(len(dofs)):
        dofs[i, at.MOTOR] = i
        stiffness += dt * dofs[i, at.DAMPING] / drives[i, LEAST_INERTIA] if i >= first else 0.0
    for i in range(first, len(dofs)):
        dof, drive = dofs[i], drives[i]
        damping = drive[SLOPE]
        if stiffness > 1.0 and joints * dt * dof[at.DAMPING] > drive[LEAST_INERTIA]:
            damping, dof[at.DAMPING] = damping + dof[at.DAMPING], 0.0
        inertia = LOCKED_INERTIA if drive[LOCKED] else dt * damping
        impulse = drive[STICTION] + drive[STOP] + drive[GOVERNOR] + inertia * (new[i] - old[i])
        u[i] += drive[OFFSET] - damping * new[i] + impulse / dt
        dof[at.ROTOR] += inertia
        held, slow = held or inertia > 0.0, slow and dt * abs(new[i]) < _MIDPOINT_ANGLE
    for i in range(len(x)):
        before[i] = x[i]
    if held and slow:
        middle, slope = work[0], work[1]
        for i in range(joints):
            middle[i], middle[joints + i] = x[i] + 0.5 * dt * old[i], 0.5 * (old[i] + new[i])
        call(derivative, middle, u, p, slope)
        for i in range(joints):
            x[joints + i] += dt * slope[joints + i]
            x[i] += 0.5 * dt * (old[i] + x[joints + i])
    else:
        runge_kutta(derivative, x, u, p, dt, work)
        motion.normalize_rotations(tree, x)
    for i in range(first, len(dofs)):
        speed = len(x) - len(dofs) + i
        if drives[i, LOCKED]:  # Without any rounding error, so that it does not creep.
            x[speed - joints] = before[speed - joints] + 0.5 * dt * (old[i] + new[i])
            x[speed] = new[i]
        new[i] = x[speed]
    release(memory)


@inline
def _warm_start(contacts: Array, last: Array) -> None:
    """Give each contact the force that it had in the last step, whose order was much the same."""
    cursor = 0
    for i in range(len(contacts)):
        put(contacts[i], FORCE, (0.0, 0.0, 0.0))
        for _ in range(len(last)):
            found, cursor = last[cursor], (cursor + 1) % len(last)
            if found[KEY] == contacts[i, KEY]:
                put(contacts[i], FORCE, vec(found, FORCE))
                break


@inline
def _limp_and_fast(drives: Array, v: Array) -> bool:
    driven, fast = False, False
    for i in range(len(v)):
        driven |= drives[i, OFFSET] != 0.0
        fast |= abs(v[i]) > _ENERGY_LIMIT_SPEED
    return fast and not driven


@inline
def _all_internal(solids: Array, contacts: Array) -> bool:
    """Tell whether no contact is with the ground, or with a solid that is fixed to it."""
    internal = True
    for i in range(len(contacts)):
        first, second = int(contacts[i, FIRST]), int(contacts[i, SECOND])
        internal &= second >= 0 and solids[first, at.CARRIER] * solids[second, at.CARRIER] > 0
    return internal


def step(state: Array, applied: Array, constants: Array, p: Array) -> None:
    """Move an island's part of the world's state on by one step. It is a model function.

    `applied` is the actuators' generalised force, or empty. If there are more than MAX_CONTACTS, or
    if the VIOLATION passes its limit, the step fails and state[0] is NaN.
    """
    island = island_in(constants, p)
    tree, settings, status, kept = island.tree, island.settings, island.status, island.contacts
    dofs, floating, dt = at.dofs_in(tree), int(tree[at.FLOATING]), settings[islands.DT]
    nv, joint = len(dofs), 6 * floating
    drives = island.drives[len(island.drives) - nv :]
    work = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE)
    memory = scratch(0.0, 16 + islands.PUSH_SIZE * len(island.pushes) // nv, nv)
    found, n = scratch(0.0, _USUAL_CONTACTS, CONTACT_SIZE), len(island.coordinates)
    L, velocities, terms = scratch(0.0, nv, factor.columns(tree)), memory[:3], memory[3:6]
    old, new, rest = velocities[OLD], velocities[NEW], table(memory, 0, 1, memory.size)[0]
    q, inputs = rest[6 * nv :][: nv + floating], rest[14 * nv :]
    x, after = rest[8 * nv :][:n], rest[11 * nv :][:n]
    for i in range(n):
        x[i] = after[i] = state[int(island.coordinates[i])]

    # The motors' laws, and the forces that do not depend on the new velocity.
    motion.unpack(tree, x, q, old)
    for i in range(joint, nv):
        motor.begin(drives[i], dofs[i], q[i + floating], old[i], dt)
    offset = int(island.metadata[islands.AXIS_OFFSET])
    pushes = _gather_pushes(tree, island.pushes, offset, q, work, inputs)
    u, w = inputs[: nv + islands.PUSH_SIZE * pushes], inputs[: nv + 6 * pushes]
    for i in range(nv):
        u[i] = applied[i] if len(applied) else 0.0
        terms[_BIAS, i] = -u[i]
    _extrapolate(drives, old, dt, terms[_AHEAD])
    rnea.outward(tree, table(u, len(w), pushes, at.LINK_SIZE), q, terms[_AHEAD], w, 0, work)
    rnea.inward(tree, work, terms[_BIAS])

    # Solve for the new velocity, again if a motor was on another piece of its law than guessed.
    passes, kind, unsolved, constraint, count = 0, impacts.SMOOTH, 0.0, 0, 0
    surface = settings[islands.FRICTION], settings[islands.RESTITUTION]
    while True:
        _unconstrained(tree, drives, terms, dt, velocities, work, L)
        kinematics.move(tree, new, work)
        count = collide(island, work, found)
        if count > MAX_CONTACTS:
            break
        if count > len(found):
            release(found)
            found = scratch(0.0, MAX_CONTACTS, CONTACT_SIZE)
        else:
            contacts, added = found[:count], terms[_ADDED]
            _warm_start(contacts, kept[: int(status[CONTACTS])])
            kind, unsolved, constraint = impacts.resolve(
                tree, island.solids, contacts, drives, surface, q, velocities, dt, added, L, work
            )
            status[CONTACTS], passes = count, passes + 1
            for i in range(min(count, len(kept))):
                for k in range(CONTACT_SIZE):
                    kept[i, k] = found[i, k]
            most = nv if passes < _BLOCK_PASSES else int(passes < _BLOCK_PASSES + 3 * nv)
            if not motor.revise(drives[joint:], dofs[joint:], new[joint:], most):
                break
    status[CONTACTS], status[VIOLATED] = count, constraint
    status[VIOLATION] = max(status[VIOLATION] + dt * (unsolved - _VIOLATION_RECOVERY), 0.0)
    if count > MAX_CONTACTS or status[VIOLATION] > MAX_VIOLATION:
        state[0] = math.nan
    else:  # Integrate, and keep what the next step and the log need.
        contacts, unforced = found[:count], pushes + len(applied) == 0
        struck = kind == impacts.IMPACT
        status[AFTER_IMPACT] = _ENERGY_LIMIT_TIME if struck else status[AFTER_IMPACT] - dt
        if settings[islands.RK4] and kind == impacts.SMOOTH:
            derivative = int(constants[islands.DERIVATIVE])
            _smooth_step(derivative, tree, drives, velocities, u, dt, after)
        else:
            motion.semi_implicit(tree, q, new, velocities[MOVING], dt, after)
            if unforced and status[AFTER_IMPACT] > 0.0 and _limp_and_fast(drives, new):
                motion.keep_energy(tree, x, work, after)
            one_tree = island.metadata[islands.ONE_TREE] > 0.0
            if unforced and one_tree and _all_internal(island.solids, contacts):
                motion.keep_momentum(tree, x, dt, work, after)
        for i in range(n):
            state[int(island.coordinates[i])] = after[i]
        rate, deepest = 1.0 / dt, 0.0
        for i in range(nv):
            drives[i, EARLIER_ACCELERATION] = drives[i, ACCELERATION]
            drives[i, ACCELERATION] = (new[i] - old[i]) * rate
        for i in range(joint, nv):
            motor.finish(drives[i], dofs[i], q[i + floating], new[i], dt)
            island.record[i - joint] = motor.effort(drives[i], dt)
        for i in range(count):
            if contacts[i, FIRST] < island.metadata[islands.ROBOT_SOLIDS]:
                deepest = max(deepest, -contacts[i, GAP])
        island.record[nv - joint] = deepest
    release(work)
    release(memory)
    release(found)
    release(L)
