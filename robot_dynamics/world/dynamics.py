"""One entity's part of a step: its forces, its velocity without constraints, and integration."""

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
from robot_dynamics.core.geometry.vectors import clamp, cross, put, vec
from robot_dynamics.core.jit import Array, call, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.runge_kutta import runge_kutta
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import factor, kinematics, rnea
from robot_dynamics.multibody.algorithms.spatial import step_along, turn
from robot_dynamics.world import tables as column
from robot_dynamics.world.contact.pivoting import LOCKED_INERTIA
from robot_dynamics.world.members import ADDED, AHEAD, BIAS, NEW, OLD, Member
from robot_dynamics.world.tables import PUSHED, Tables

_MIDPOINT_ANGLE = 0.007  # [rad] a step, up to which the midpoint rule may stand in for RK4
PUSH_INPUTS = 6 + at.LINK_SIZE  # What each push adds to the input of `motion.derivative`.


@inline
def _acts(push: Array, entity: int) -> bool:
    """Tell whether a push is not zero, and is on a body of this entity that can move."""
    acts = False
    for i in range(column.FORCE, column.PUSH_SIZE):
        acts |= push[i] != 0.0
    return acts and push[PUSHED] == entity and push[at.CARRIER] > 0


@routine
def _gather_pushes(tree: Array, pushes: Array, entity: int, q: Array, work: Array, u: Array) -> int:
    """Put an entity's pushes in u, as `motion.derivative` takes them, and return how many."""
    count, index = 0, int(tree[at.NV])
    for k in range(len(pushes)):
        count += _acts(pushes[k], entity)
    if count:
        kinematics.place(tree, q, work)
    links, done = table(u, index + 6 * count, count, at.LINK_SIZE), 0
    for k in range(len(pushes) if count else 0):
        if _acts(pushes[k], entity):
            push, link = pushes[k], links[done]
            for i in range(at.LINK_SIZE):
                link[i] = push[i]
            put(u, index, vec(push, column.FORCE))
            put(u, index + 3, turn(kinematics.frame(link, work)[0], vec(push, column.TORQUE)))
            index, done = index + 6, done + 1
    return count


@inline
def _extrapolate(drives: Array, v: Array, dt: float, ahead: Array) -> None:
    """Set the velocity for the Coriolis forces.

    Semi-implicit Euler is the leapfrog method, in which v is half a step older than q. It is of
    second order only if C gets the velocity at the time of q. The last acceleration
    extrapolates to that. It is limited to twice the one before, which leaves out an impact.
    """
    for i in range(len(v)):
        earlier = 2.0 * drives[i, EARLIER_ACCELERATION]
        steady = clamp(drives[i, ACCELERATION], min(earlier, 0.0), max(earlier, 0.0))
        ahead[i] = v[i] + 0.5 * dt * steady


@inline
def begin(tables: Tables, own: Member, x: Array, dt: float) -> int:
    """Set the motors' laws, and the forces that do not depend on the new velocity.

    Return how many pushes act.
    """
    tree, drives, q, u, terms = own.tree, own.drives, own.q, own.u, own.terms
    row, old, pushes = tables.entities[own.entity], own.velocities[OLD], 0
    dofs, floating, nv = at.dofs_in(tree), int(tree[at.FLOATING]), len(old)
    motion.unpack(tree, x, q, old)
    for i in range(6 * floating, nv):
        motor.begin(drives[i], dofs[i], q[i + floating], old[i], dt)
    motor.couple(drives, dofs, old)
    if row[column.PUSHES]:
        pushes = _gather_pushes(tree, tables.pushes, own.entity, q, own.work, u)
    for i in range(nv):
        u[i] = tables.applied[int(row[column.DOF]) + i] if row[column.ACTUATORS] else 0.0
        terms[BIAS, i] = -u[i] - motion.spring(dofs[i], q[i + floating])
    _extrapolate(drives, old, dt, terms[AHEAD])
    w = u[: nv + 6 * pushes]
    rnea.outward(tree, table(u, len(w), pushes, at.LINK_SIZE), q, terms[AHEAD], w, 0, own.work)
    rnea.inward(tree, own.work, terms[BIAS])
    return pushes


@inline
def _spring_inertia(dof: Array, drive: Array, joints: int, dt: float) -> float:
    """Return the inertia that slows a spring to what a step can follow; mostly zero.

    Unlike an implicit spring it takes no energy, and it leaves the spring's deflection as it is.
    """
    return float(max(0.5 * dt * dt * dof[at.STIFFNESS] - drive[LEAST_INERTIA] / joints, 0.0))


@routine
def unconstrained(
    tree: Array, drives: Array, terms: Array, dt: float, velocities: Array, work: Array, L: Array
) -> None:
    """Set the factor L, and the NEW velocity of forces alone, with implicit damping and motors."""
    dofs, v, change = at.dofs_in(tree), velocities[OLD], velocities[NEW]
    for i in range(len(v)):
        damping = dofs[i, at.DAMPING] + drives[i, SLOPE]
        change[i] = terms[BIAS, i] + damping * v[i] - drives[i, OFFSET]
        terms[ADDED, i] = dt * damping
        if dofs[i, at.STIFFNESS]:
            terms[ADDED, i] += _spring_inertia(dofs[i], drives[i], len(v), dt)
    factor.factor(tree, work, terms[ADDED], L)
    factor.substitute_inward(tree, L, change)
    factor.substitute_outward(tree, L, change, change)
    for i in range(len(v)):
        change[i] = v[i] - dt * change[i]
    for first in range(0, 6 * int(tree[at.FLOATING]), 6):  # In the axes that it has now.
        turning = cross(vec(terms[AHEAD], first + 3), vec(terms[AHEAD], first))
        put(change, first, step_along(vec(change, first), dt, turning))


@routine
def smooth_step(
    equations: tuple[int, bool],
    tree: Array,
    drives: Array,
    velocities: Array,
    u: Array,
    dt: float,
    x: Array,
) -> None:
    """Move x on by RK4, under u and the joints' torques that the implicit step has found.

    Some of them depend on the joint's velocity too strongly for RK4: a motor's feedback, stiff
    damping, and a constraint that holds the joint. Their slope becomes inertia, which resists any
    departure from the implicit step's acceleration. Such a step is of second order at best, so
    for an arm at ordinary speeds the cheaper midpoint rule does as well.

    `equations` is the address of the derivative, and whether q' = v, as that rule needs.
    """
    memory = scratch(0.0, 1, len(tree) + 4 * len(x))
    p, work = memory[0][: len(tree)], table(memory, len(tree), 4, len(x))
    for i in range(len(tree)):
        p[i] = tree[i]
    dofs, old, new, before = at.dofs_in(p), velocities[OLD], velocities[NEW], work[3]
    first, (derivative, plain) = 6 * int(tree[at.FLOATING]), equations
    joints, stiffness, held, slow = len(dofs) - first, 0.0, False, plain and first == 0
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
        dof[at.ROTOR] += inertia + _spring_inertia(dof, drive, len(dofs), dt)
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
def finish(own: Member, dt: float) -> None:
    """Keep what the next step needs of the coordinates and their motors."""
    drives, old, new, rate = own.drives, own.velocities[OLD], own.velocities[NEW], 1.0 / dt
    dofs, floating = at.dofs_in(own.tree), int(own.tree[at.FLOATING])
    for i in range(len(new)):
        drives[i, EARLIER_ACCELERATION] = drives[i, ACCELERATION]
        drives[i, ACCELERATION] = (new[i] - old[i]) * rate
    for i in range(6 * floating, len(new)):
        motor.finish(drives[i], dofs[i], own.q[i + floating], new[i], dt)
