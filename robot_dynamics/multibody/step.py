"""The step: torques, forward dynamics, collision, the contact solve, and integration."""

from __future__ import annotations

from robot_dynamics.geometry.space import DIVERGED
from robot_dynamics.geometry.vectors import cross, put, vec
from robot_dynamics.jit import Array, inline, kernel, routine
from robot_dynamics.lanes import release, scratch, table
from robot_dynamics.multibody import crba, kinematics, motion, rnea
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.actuators import BRAKE, DELIVERED, GOVERNOR, actuate
from robot_dynamics.multibody.contact import collision, impacts
from robot_dynamics.multibody.contact.collision import FORCE, KEY, SECOND
from robot_dynamics.multibody.contact.impacts import MOVING, NEW, OLD
from robot_dynamics.multibody.spatial import step_along

# `settings`: the step [s]; the contacts' friction and restitution; whether a step that nothing
# hinders is RK4; and whether the robot is one floating tree. Then it keeps how many contacts the
# last step had, and from ORDER on the broad phase's order.
DT, FRICTION, RESTITUTION, RK4, ONE_TREE, CONTACTS, ORDER = range(7)
_FAST = 5.0  # [rad/s], below which a step's error in energy is not worth a look


@routine
def _unhindered(
    tree: Array,
    drives: Array,
    links: Array,
    q: Array,
    w: Array,
    dt: float,
    velocities: Array,
    L: Array,
    work: Array,
) -> None:
    """Set L, and the NEW velocity that forces alone give. Damping is implicit, and so stable."""
    dofs, v, change = at.dofs_in(tree), velocities[OLD], velocities[NEW]
    rnea.outward(tree, links, q, v, w, 0, work)
    for i in range(len(v)):
        change[i] = (dofs[i, at.DAMPING] + drives[i, BRAKE]) * v[i] - w[i]
    rnea.inward(tree, work, change)
    crba.composite(tree, work, L)
    for i in range(len(v)):
        L[i, i] += dt * (dofs[i, at.DAMPING] + drives[i, BRAKE])
    crba.factor(tree, L)
    crba.solve(tree, L, table(change, 0, len(v), 1))
    for i in range(len(v)):
        change[i] = v[i] - dt * change[i]
    for first in range(0, 6 * int(tree[at.FLOATING]), 6):  # In the axes that it has now.
        turning = cross(vec(v, first + 3), vec(v, first))
        put(change, first, step_along(vec(change, first), dt, turning))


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
def _whips_undriven(w: Array, v: Array) -> bool:
    driven, fast = False, False
    for i in range(len(w)):
        driven |= w[i] != 0.0
    for i in range(len(v)):
        fast |= abs(v[i]) > _FAST
    return fast and not driven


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
    first: int,
    last: int,
) -> int:
    """Fill the ring `states` from tick `first` on to `last`, and return the last sound tick.

    w is room for nv torques, and then holds a wrench on each of `links`. The first of the two
    tables in `contacts` holds those of the latest step.
    """
    dofs, floating, dt = at.dofs_in(tree), int(tree[at.FLOATING]), settings[DT]
    nv, surface = len(dofs), (settings[FRICTION], settings[RESTITUTION])
    work, memory = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), scratch(0.0, nv + 5, nv)
    L, velocities = memory[:nv], memory[nv : nv + 3]
    q = table(memory, (nv + 3) * nv, 1, nv + floating)[0]
    tick, sound = first, True
    while tick < last and sound:
        x, after = states[tick % len(states)], states[(tick + 1) % len(states)]
        motion.unpack(tree, x, q, velocities[OLD])
        for i in range(6 * floating, nv):
            w[i] = actuate(drives[i], dofs[i], q[i + floating], velocities[OLD, i], dt)
        _unhindered(tree, drives, links, q, w, dt, velocities, L, work)

        kinematics.move(tree, velocities[NEW], work)
        count = collide(solids, points, allowed, ground, settings, work, contacts[1])
        if count > len(contacts[1]):
            settings[CONTACTS] = count
            break
        found = contacts[1][:count]
        _warm_start(found, contacts[0][: int(settings[CONTACTS])])
        hindered = impacts.resolve(tree, solids, found, drives, surface, q, velocities, dt, L, work)
        settings[CONTACTS], flying = count, settings[ONE_TREE] > 0.0 and not len(links)
        for i in range(count):
            flying &= found[i, SECOND] >= 0
            for k in range(collision.CONTACT_SIZE):
                contacts[0, i, k] = found[i, k]
        for i in range(nv):
            braking = drives[i, BRAKE] * velocities[NEW, i]
            drives[i, DELIVERED] += dt * (w[i] - braking) + drives[i, GOVERNOR]
            hindered |= drives[i, BRAKE] > 0.0

        if settings[RK4] and not hindered:
            motion.runge_kutta(tree, links, x, w, dt, work, after)
        else:
            motion.semi_implicit(tree, q, velocities[NEW], velocities[MOVING], dt, after)
            if hindered and _whips_undriven(w, velocities[NEW]):
                motion.keep_energy(tree, x, work, after)
            if flying:
                motion.keep_momentum(tree, x, dt, work, after)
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
