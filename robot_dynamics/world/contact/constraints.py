"""The solver's rows for contacts, and for the joints' friction, end stops and speed limits."""

from __future__ import annotations

import math

from robot_dynamics.actuators.motor import (
    AT_SPEED_LIMIT,
    GOVERNOR,
    LOCKED,
    OFFSET,
    PIECE,
    STICTION,
    STOP,
)
from robot_dynamics.core.geometry.vectors import Vec, add, clamp, cross, norm, put, scale, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.spatial import Axes, at_point, spatial, step_along, unturn
from robot_dynamics.multibody.layout import P, S, axes_in, dofs_in
from robot_dynamics.world.collision import collision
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
    whiten,
)

# [rad/s] that an impact elsewhere may add to a joint's speed without its end stop being missed.
_SPEED_MARGIN = 30.0
_ZERO = (0.0, 0.0, 0.0)


@inline
def directions(normal: Vec) -> Axes:
    """Return a contact's normal and two tangents."""
    tangent = cross(normal, (1.0, 0.0, 0.0) if abs(normal[0]) < 0.7 else (0.0, 1.0, 0.0))
    tangent = scale(1.0 / norm(tangent), tangent)
    return normal, tangent, cross(normal, tangent)


@routine
def of_contact(
    tree: Array,
    solids: Array,
    contact: Array,
    work: Array,
    velocities: Array,
    dt: float,
    L: Array,
    J: Array,
    row: Array,
) -> None:
    """Fill a contact's row. `velocities` holds v before the step, and unhindered."""
    rows, frame = axes_in(tree), directions(vec(contact, collision.NORMAL))
    p, before, free = add(vec(contact, collision.POINT), vec(work[0], P)), 0.0, _ZERO
    tip = other_tip = -1  # The highest coordinate that moves each side.
    for side, sign in ((collision.FIRST, 1.0), (collision.SECOND, -1.0)):
        i = int(solids[int(contact[side]), at.CARRIER]) if contact[side] >= 0 else 0
        tip, other_tip = -1, tip
        while i:
            dof = int(rows[i, at.DOF])
            column = scale(sign, unturn(frame, at_point(spatial(work[i], S), p)))
            put(J[dof], 0, add(vec(J[dof], 0), column))
            before += velocities[0, dof] * column[0]
            free = step_along(free, velocities[1, dof], column)
            i, tip = int(rows[i, at.PARENT]), max(tip, dof)
    # A point that is still away may close its gap in this step, and no more.
    row[GAP], row[TARGET] = contact[collision.GAP], min(-contact[collision.GAP] / dt, 0.0)
    row[BEFORE], row[LOW], row[HIGH] = before, 0.0, math.inf
    put(row, FREE, free)
    put(row, IMPULSE, scale(dt, unturn(frame, vec(contact, collision.FORCE))))
    whiten(tree, L, J, (tip, other_tip), row)


@routine
def of_joints(tree: Array, drives: Array, q: Array, v: Array, dt: float, rows: Array) -> int:
    """Fill rows for the joints that need them at the unhindered v, and return how many.

    A row's SOURCE is the flat index in `drives` of its impulse. Its direction is BEFORE, ±1. It
    has no Y yet, which pivoting does without.
    """
    dofs, floating, count = dofs_in(tree), int(tree[at.FLOATING]), 0
    for i in range(6 * floating, len(dofs)):
        dof, drive, position = dofs[i], drives[i], q[i + floating]
        drive[LOCKED] = 0.0
        for kind in (STICTION, STOP, GOVERNOR):
            sign, gap, target, low, high = 1.0, math.inf, 0.0, 0.0, math.inf
            if kind == STICTION:
                high = dt * dof[at.FRICTION]
                low, needed = -high, high > 0.0
            elif kind == STOP:
                below, above = position - dof[at.LOWER], dof[at.UPPER] - position
                sign, gap = (1.0, below) if below + dt * v[i] < above - dt * v[i] else (-1.0, above)
                target, needed = min(-gap / dt, 0.0), gap < dt * (abs(v[i]) + _SPEED_MARGIN)
            else:  # At its top speed a motor gives up as much of its torque as it must.
                sign, target = -math.copysign(1.0, drive[PIECE]), -dof[at.SPEED]
                high = -sign * dt * drive[OFFSET]
                needed = high > 0.0 and abs(drive[PIECE]) == AT_SPEED_LIMIT
            last, drive[kind] = drive[kind], 0.0
            if needed:
                row, count = rows[count], count + 1
                row[SOURCE], row[BEFORE], row[GAP] = i * len(drive) + kind, sign, gap
                row[TARGET], row[LOW], row[HIGH], row[FRICTION] = target, low, high, 0.0
                put(row, FREE, (sign * v[i], 0.0, 0.0))
                put(row, IMPULSE, (clamp(sign * last, low, high), 0.0, 0.0))
                row[ENTRIES] = 0
    return count
