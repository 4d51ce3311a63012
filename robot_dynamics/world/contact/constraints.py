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
from robot_dynamics.core.geometry.vectors import Vec, add, clamp, put, scale, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.spatial import Axes, at_point, spatial, step_along, unturn
from robot_dynamics.multibody.layout import P, S, axes_in, dofs_in
from robot_dynamics.world.collision import collision
from robot_dynamics.world.collision.solids import SURFACE
from robot_dynamics.world.contact import friction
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
    respond,
    whiten,
)
from robot_dynamics.world.members import NEW, OLD, Island, index_of, member
from robot_dynamics.world.surfaces import DIRECTION
from robot_dynamics.world.tables import FRICTION as USUAL_FRICTION
from robot_dynamics.world.tables import Tables

Body = tuple[int, int]  # An entity and one of its axes. Axis 0 of any entity is the world.
# [rad/s] that an impact elsewhere may add to a joint's speed without its end stop being missed.
SPEED_MARGIN = 30.0
_CLOSED, _SLIP_SPEED = 1e-5, 1e-4  # [m], [m/s]
_ZERO = (0.0, 0.0, 0.0)


@routine
def between(
    island: Island, a: Body, b: Body, p_a: Vec, p_b: Vec, frame: Axes, turning: bool, row: Array
) -> Vec:
    """Set FREE, BEFORE and Y of a row whose FRICTION is set, for three directions in the world.

    It constrains the velocity of a's point less that of b's, or if `turning` their angular ones.
    Return that velocity before the step.
    """
    J, before, free, row[ENTRIES] = island.J, _ZERO, _ZERO, 0
    tip = other_tip = -1  # The highest coordinate that moves each side.
    for side in range(2):
        (entity, i), p_W, sign = (a, p_a, 1.0) if (a[0] < b[0]) == side else (b, p_b, -1.0)
        if not i:
            continue
        own = member(island, index_of(island, entity))
        rows, p = axes_in(own.tree), add(p_W, vec(own.work[0], P))
        tip, other_tip = -1, tip
        while i:
            dof, axis = int(rows[i, at.DOF]), spatial(own.work[i], S)
            column = scale(sign, unturn(frame, axis[0] if turning else at_point(axis, p)))
            put(J[dof], 0, add(vec(J[dof], 0), column))
            before = step_along(before, own.velocities[OLD, dof], column)
            free = step_along(free, own.velocities[NEW, dof], column)
            i, tip = int(rows[i, at.PARENT]), max(tip, dof)
        if side or a[0] != b[0] or not (a[1] and b[1]):
            whiten(own.tree, own.L, J, (tip, other_tip), own.first, row)
            tip = -1
    row[BEFORE] = before[0]
    put(row, FREE, free)
    respond(row)
    return before


@inline
def _side(tables: Tables, solid: int) -> tuple[Body, Array]:
    """Return the body and the surface of a contact's FIRST or SECOND."""
    if solid < 0:
        return (-1, 0), tables.surfaces[len(tables.surfaces) + solid]
    body = int(tables.owners[solid]), int(tables.solids[solid, at.CARRIER])
    return body, tables.surfaces[int(tables.solids[solid, SURFACE])]


@inline
def _spread_load(rows: Array) -> None:
    """Let the closed contacts of one patch start from equal impulses.

    Rigid bodies do not settle how a patch shares its load, and the sweeps tend to put all of it on
    one point. Two fingers would then let a cube pivot about those points, however hard they press.
    """
    total, closed = _ZERO, 0
    for i in range(len(rows)):
        if rows[i, GAP] < _CLOSED:
            total, closed = add(total, vec(rows[i], IMPULSE)), closed + 1
    for i in range(len(rows)):
        if rows[i, GAP] < _CLOSED:
            put(rows[i], IMPULSE, scale(1.0 / closed, total))


@inline
def of_contacts(island: Island, contacts: Array, dt: float, rows: Array) -> int:
    """Fill a row for each contact, and then one for each that resists turning. Return how many."""
    tables, count, start, slipping = island.tables, len(contacts), 0, False
    for i in range(len(contacts)):
        contact, row, direction = contacts[i], rows[i], _ZERO
        a, first = _side(tables, int(contact[collision.FIRST]))
        b, second = _side(tables, int(contact[collision.SECOND]))
        leading = friction.leading(first, second)
        lead, other, body = (second, first, b) if leading == 1 else (first, second, a)
        if leading >= 0:
            direction = vec(lead, DIRECTION)
            if body[1]:
                own = member(island, index_of(island, body[0]))
                direction = friction.direction_of(lead, own.tree, own.work, body[1])
        usual, p = tables.settings[USUAL_FRICTION], vec(contact, collision.POINT)
        frame = friction.set_cone(lead, other, usual, direction, contact, dt, row)
        # A point that is still away may close its gap in this step, and no more.
        row[GAP], row[TARGET] = contact[collision.GAP], min(-contact[collision.GAP] / dt, 0.0)
        row[LOW], row[HIGH] = 0.0, math.inf
        _, u, v = between(island, a, b, p, p, frame, False, row)
        slipping |= row[IMPULSE] > 0.0 and u * u + v * v > _SLIP_SPEED**2
        following = contacts[min(i + 1, len(contacts) - 1)]
        same = following[collision.FIRST] == contact[collision.FIRST] and i + 1 < len(contacts)
        if not (same and following[collision.SECOND] == contact[collision.SECOND]):
            if slipping and island.joints and contact[collision.SECOND] >= 0:
                _spread_load(rows[start : i + 1])
            start, slipping = i + 1, False
        if friction.resists_turning(row):
            frame = friction.set_torques(contact, dt, rows, i, count)
            between(island, a, b, p, p, frame, True, rows[count])
            count += 1
    return count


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
                target, needed = min(-gap / dt, 0.0), gap < dt * (abs(v[i]) + SPEED_MARGIN)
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
