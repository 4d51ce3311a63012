"""The step: torques, forward dynamics, collision, the contact solve, and integration."""

from __future__ import annotations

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
from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.core.geometry.vectors import clamp, cross, put, vec
from robot_dynamics.core.jit import Array, inline, kernel, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import crba, kinematics, rnea
from robot_dynamics.multibody.algorithms.spatial import step_along
from robot_dynamics.world.collision import collision
from robot_dynamics.world.collision.collision import FORCE, KEY, SECOND
from robot_dynamics.world.contact import impacts
from robot_dynamics.world.contact.impacts import MOVING, NEW, OLD

# `settings`: the step [s]; the contacts' friction and restitution; whether a smooth step is RK4;
# and whether the robot is one floating tree. Then it keeps how many contacts the last step had; how
# far unsolved constraints have been passed [m or rad], and which one last, as `impacts.resolve`
# names it; the time [s] left of _AFTER_IMPACT; and from ORDER on the broad phase's order.
DT, FRICTION, RESTITUTION, RK4, ONE_TREE, CONTACTS, UNSOLVED, CULPRIT, SHAKEN, ORDER = range(10)
MOST_UNSOLVED = 2e-3  # [m] or [rad], at which a run stops
_FORGIVEN = 5e-3  # [m/s] or [rad/s] of it, which undoing overlaps makes up for
_FAST = 5.0  # [rad/s], below which a step's error in energy is not worth a look
# [s] for which a limp robot is kept from gaining energy. Done all the time, that would also cut off
# each harmless ripple in the energy, and so drain it.
_AFTER_IMPACT = 0.25
_SLOW = 0.007  # [rad] a step, up to which the midpoint rule may stand in for RK4
_BLOCK_PASSES = 6  # in which all motors change their piece at once. One at a time cannot cycle.
_IMMOVABLE = 1e30  # [kg·m²] that stands for a joint that a constraint holds


@routine
def _smooth_terms(
    tree: Array,
    drives: Array,
    links: Array,
    q: Array,
    v: Array,
    w: Array,
    dt: float,
    terms: Array,
    M: Array,
    work: Array,
) -> None:
    """Set M, and the three rows of `terms`: C v + g - Jᵀ f, the diagonal of M, and the v for C.

    Semi-implicit Euler is the leapfrog method, in which v is half a step older than q. It is of
    second order only if C gets the velocity at the time of q, so that is extrapolated. The lesser
    of the last two accelerations does it, which leaves out an impact.
    """
    bias, diagonal, ahead = terms[0], terms[1], terms[2]
    for i in range(len(v)):
        earlier = drives[i, EARLIER_ACCELERATION]
        steady = clamp(drives[i, ACCELERATION], min(earlier, 0.0), max(earlier, 0.0))
        ahead[i], bias[i] = v[i] + 0.5 * dt * steady, 0.0
    rnea.outward(tree, links, q, ahead, w, 0, work)
    rnea.inward(tree, work, bias)
    crba.composite(tree, work, M)
    for i in range(len(v)):
        diagonal[i] = M[i, i]


@routine
def _unhindered(
    tree: Array, drives: Array, terms: Array, dt: float, velocities: Array, L: Array
) -> None:
    """Factor L, and set the NEW velocity that forces alone give, with implicit damping and motors.

    L comes in as M, or as an earlier factor, which leaves M above the diagonal.
    """
    dofs, v, change = at.dofs_in(tree), velocities[OLD], velocities[NEW]
    for i in range(len(v)):
        damping = dofs[i, at.DAMPING] + drives[i, SLOPE]
        change[i] = terms[0, i] + damping * v[i] - drives[i, OFFSET]
        L[i, i] = terms[1, i] + dt * damping
    crba.factor(tree, L)
    crba.solve(tree, L, table(change, 0, len(v), 1))
    for i in range(len(v)):
        change[i] = v[i] - dt * change[i]
    for first in range(0, 6 * int(tree[at.FLOATING]), 6):  # In the axes that it has now.
        turning = cross(vec(terms[2], first + 3), vec(terms[2], first))
        put(change, first, step_along(vec(change, first), dt, turning))


@routine
def _runge_kutta(
    tree: Array,
    drives: Array,
    links: Array,
    x: Array,
    velocities: Array,
    w: Array,
    dt: float,
    work: Array,
    after: Array,
) -> None:
    """Take a smooth step by RK4, under the joints' torques that the implicit step has found.

    Some of them depend on the joint's velocity too strongly for RK4: a motor's feedback, stiff
    damping, and a constraint that holds the joint. Their slope becomes inertia, which resists any
    departure from the implicit step's acceleration. Such a step is of second order at best, so
    for an arm at ordinary speeds the cheaper midpoint rule does as well.
    """
    copy = scratch(0.0, 1, len(tree))
    for i in range(len(tree)):
        copy[0, i] = tree[i]
    dofs, old, new = at.dofs_in(copy[0]), velocities[OLD], velocities[NEW]
    first = 6 * int(tree[at.FLOATING])
    joints, stiffness, held, slow = len(dofs) - first, 0.0, False, first == 0
    for i in range(first, len(dofs)):
        stiffness += dt * dofs[i, at.DAMPING] / drives[i, LEAST_INERTIA]
    for i in range(first, len(dofs)):
        dof, drive = dofs[i], drives[i]
        damping = drive[SLOPE]
        if stiffness > 1.0 and joints * dt * dof[at.DAMPING] > drive[LEAST_INERTIA]:
            damping, dof[at.DAMPING] = damping + dof[at.DAMPING], 0.0
        inertia = _IMMOVABLE if drive[LOCKED] else dt * damping
        impulse = drive[STICTION] + drive[STOP] + drive[GOVERNOR] + inertia * (new[i] - old[i])
        w[i] = drive[OFFSET] - damping * new[i] + impulse / dt
        dof[at.ROTOR] += inertia
        held, slow = held or inertia > 0.0, slow and dt * abs(new[i]) < _SLOW
    if held and slow:
        motion.midpoint(copy[0], links, x, new, w, dt, work, after)
    else:
        motion.runge_kutta(copy[0], links, x, w, dt, work, after)
    for i in range(first, len(dofs)):
        speed = len(x) - len(dofs) + i
        if drives[i, LOCKED]:  # Without any rounding error, so that it does not creep.
            after[speed - joints] = x[speed - joints] + 0.5 * dt * (old[i] + new[i])
            after[speed] = new[i]
        new[i] = after[speed]
    release(copy)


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
def _whips_undriven(drives: Array, v: Array) -> bool:
    driven, fast = False, False
    for i in range(len(v)):
        driven |= drives[i, OFFSET] != 0.0
        fast |= abs(v[i]) > _FAST
    return fast and not driven


@inline
def _record(drives: Array, contacts: Array, dt: float, out: Array) -> None:
    deepest = 0.0
    for i in range(len(drives)):
        out[i] = motor.effort(drives[i], dt)
    for i in range(len(contacts)):
        deepest = max(deepest, -contacts[i, collision.GAP])
    out[len(drives)] = deepest


@routine
def collide(
    solids: Array,
    points: Array,
    allowed: Array,
    ground: Array,
    settings: Array,
    work: Array,
    contacts: Array,
) -> int:
    """Fill the table of contacts, and return how many there are."""
    dt, order = settings[DT], settings[ORDER:]
    count = collision.with_ground(solids, points, ground, work, dt, contacts)
    if len(order):
        count = collision.with_itself(solids, allowed, order, work, dt, contacts, count)
    return count


@kernel
def run(
    tree: Array,
    solids: Array,
    points: Array,
    allowed: Array,
    ground: Array,
    settings: Array,
    drives: Array,
    contacts: Array,
    links: Array,
    w: Array,
    states: Array,
    history: Array,
    first: int,
    last: int,
) -> int:
    """Fill the ring `states` from tick `first` on to `last`, and return the last sound tick.

    w is room for nv torques, and then holds a wrench on each of `links`. The first of the two
    tables in `contacts` holds those of the latest step. `history` is empty, or a ring like
    `states` for each step's motor efforts and deepest overlap. It stops early if a state diverges,
    if the contacts do not fit, or if UNSOLVED passes its limit.
    """
    dofs, floating, dt = at.dofs_in(tree), int(tree[at.FLOATING]), settings[DT]
    nv, surface = len(dofs), (settings[FRICTION], settings[RESTITUTION])
    work, memory = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), scratch(0.0, nv + 8, nv)
    L, velocities, terms = memory[:nv], memory[nv : nv + 3], memory[nv + 3 : nv + 6]
    old, new, joint = velocities[OLD], velocities[NEW], 6 * floating
    q = table(memory, (nv + 6) * nv, 1, nv + floating)[0]
    tick, sound, rate = first, True, 1.0 / dt
    while tick < last and sound:
        x, after = states[tick % len(states)], states[(tick + 1) % len(states)]
        motion.unpack(tree, x, q, old)
        for i in range(joint, nv):
            motor.begin(drives[i], dofs[i], q[i + floating], old[i], dt)
        _smooth_terms(tree, drives, links, q, old, w, dt, terms, L, work)

        # Solve for the new velocity, again if a motor was on another piece of its law than guessed.
        passes, kind, unsolved, culprit, count = 0, impacts.SMOOTH, 0.0, 0, 0
        while True:
            _unhindered(tree, drives, terms, dt, velocities, L)
            kinematics.move(tree, new, work)
            count = collide(solids, points, allowed, ground, settings, work, contacts[1])
            if count > len(contacts[1]):
                break
            found = contacts[1][:count]
            _warm_start(found, contacts[0][: int(settings[CONTACTS])])
            kind, unsolved, culprit = impacts.resolve(
                tree, solids, found, drives, surface, q, velocities, dt, L, work
            )
            settings[CONTACTS], passes = count, passes + 1
            for i in range(count):
                for k in range(collision.CONTACT_SIZE):
                    contacts[0, i, k] = found[i, k]
            most = nv if passes < _BLOCK_PASSES else int(passes < _BLOCK_PASSES + 3 * nv)
            if not motor.revise(drives[joint:], dofs[joint:], new[joint:], most):
                break
            for i in range(nv):
                for k in range(i):
                    L[i, k] = L[k, i]
        settings[CONTACTS], settings[CULPRIT] = count, culprit
        settings[UNSOLVED] = max(settings[UNSOLVED] + dt * (unsolved - _FORGIVEN), 0.0)
        if count > len(contacts[1]) or settings[UNSOLVED] > MOST_UNSOLVED:
            break

        settings[SHAKEN] = _AFTER_IMPACT if kind == impacts.IMPACT else settings[SHAKEN] - dt
        if settings[RK4] and kind == impacts.SMOOTH:
            _runge_kutta(tree, drives, links, x, velocities, w, dt, work, after)
        else:
            motion.semi_implicit(tree, q, new, velocities[MOVING], dt, after)
            if settings[SHAKEN] > 0.0 and not len(links) and _whips_undriven(drives, new):
                motion.keep_energy(tree, x, work, after)
            flying = settings[ONE_TREE] > 0.0 and not len(links)
            for i in range(count):
                flying &= contacts[0, i, SECOND] >= 0
            if flying:
                motion.keep_momentum(tree, x, dt, work, after)
        for i in range(nv):
            drives[i, EARLIER_ACCELERATION] = drives[i, ACCELERATION]
            drives[i, ACCELERATION] = (new[i] - old[i]) * rate
        for i in range(joint, nv):
            motor.finish(drives[i], dofs[i], q[i + floating], new[i], dt)
        if len(history):
            _record(drives[joint:], contacts[0][:count], dt, history[(tick + 1) % len(history)])
        for i in range(len(after)):
            sound &= abs(after[i]) < DIVERGED
        tick += sound
    release(work)
    release(memory)
    return tick


@kernel
def touching(
    tree: Array,
    solids: Array,
    points: Array,
    allowed: Array,
    ground: Array,
    settings: Array,
    x: Array,
    contacts: Array,
) -> int:
    """Fill the table with a state's contacts, without forces, and return their number."""
    work, memory = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), scratch(0.0, 2, len(x))
    motion.unpack(tree, x, memory[0], memory[1])
    kinematics.place(tree, memory[0], work)
    kinematics.move(tree, memory[1], work)
    count = collide(solids, points, allowed, ground, settings, work, contacts)
    release(work)
    release(memory)
    return count
