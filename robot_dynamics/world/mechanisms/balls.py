"""Ball joints in a step: their motors' errors, their cone limits, and integration on the group."""

from __future__ import annotations

import math

from robot_dynamics.actuators import motor
from robot_dynamics.core.geometry.rotations import turn_between, turned
from robot_dynamics.core.geometry.vectors import Vec, dot, norm, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.mechanism import position_index
from robot_dynamics.world.contact import solver
from robot_dynamics.world.contact.constraints import SPEED_MARGIN
from robot_dynamics.world.members import MOVING, NEW, OLD, Island, Member, member

_ZERO = (0.0, 0.0, 0.0)


@routine
def _seen_by_motors(own: Member, dof: int) -> Vec:
    """Return the positions from which the motors' targets differ by the turn that is left."""
    r, drives = vec(own.q, dof + int(own.tree[at.FLOATING])), own.drives[dof:]
    x, y, z = drives[0, motor.POSITION], drives[1, motor.POSITION], drives[2, motor.POSITION]
    wanted = (
        r[0] if math.isnan(x) else x,
        r[1] if math.isnan(y) else y,
        r[2] if math.isnan(z) else z,
    )
    return (
        r
        if math.isnan(x) and math.isnan(y) and math.isnan(z)
        else sub(wanted, turn_between(r, wanted))
    )


@inline
def begin(own: Member, dt: float) -> None:
    """Set the laws of the ball joints' motors again, for their errors as turns."""
    axes, dofs = at.axes_in(own.tree), at.dofs_in(own.tree)
    for i in range(1, len(axes)):
        if axes[i, at.KIND] == at.BALL:
            first = int(axes[i, at.DOF])
            position = _seen_by_motors(own, first)
            for k in range(3):
                dof = first + k
                motor.begin(own.drives[dof], dofs[dof], position[k], own.velocities[OLD, dof], dt)


@inline
def add_cones(island: Island, dt: float, rows: Array, count: int) -> int:
    """Add a row for each ball joint that is near its limit, as a joint's, and return the count."""
    for k in range(len(island.members)):
        own = member(island, k)
        axes = at.axes_in(own.tree)
        for i in range(1, len(axes)):
            if axes[i, at.KIND] != at.BALL or axes[i, at.CONE] >= math.pi:
                continue
            dof = int(axes[i, at.DOF])
            r, w = vec(own.q, dof + int(own.tree[at.FLOATING])), vec(own.velocities[NEW], dof)
            gap = axes[i, at.CONE] - norm(r)
            if gap < dt * (norm(w) + SPEED_MARGIN) and norm(r) > 0.0:
                row, inward, count = rows[count], scale(-1.0 / norm(r), r), count + 1
                # Along the limit a straight step leads outward, which the target makes up for.
                old = vec(own.velocities[OLD], dof)
                bend = 0.25 * dt * (dot(old, old) - dot(old, inward) ** 2) / math.tan(0.5 * norm(r))
                row[solver.TARGET], row[solver.GAP] = min(-gap / dt, 0.0) + bend, gap
                row[solver.SOURCE], row[solver.MEMBER] = dof * motor.DRIVE_SIZE + motor.STOP, k
                row[solver.LOW], row[solver.HIGH], row[solver.BEFORE] = 0.0, math.inf, 1.0
                row[solver.FRICTION] = row[solver.ENTRIES] = 0.0
                put(row, solver.FREE, (dot(inward, w), 0.0, 0.0))
                put(row, solver.IMPULSE, _ZERO)
                for axis in range(3):
                    island.J[dof + axis, 0] = inward[axis]
                solver.whiten(own.tree, own.L, island.J, (dof + 2, -1), own.first, row)
                solver.respond(row)
    return count


@inline
def any_held(own: Member) -> bool:
    """Tell whether a limit or dry friction holds a ball joint, which RK4 cannot allow for."""
    axes, held = at.axes_in(own.tree), False
    for i in range(1, len(axes)):
        if at.BALL <= axes[i, at.KIND] < at.FREE:
            held |= own.drives[int(axes[i, at.DOF]), motor.LOCKED] > 0.0
    return held


@inline
def finish(own: Member, smooth: bool, dt: float) -> None:
    """Make a first-order step a turn, and keep each rotation vector within half a turn."""
    axes, floating = at.axes_in(own.tree), int(own.tree[at.FLOATING])
    for i in range(1, len(axes)):
        if axes[i, at.KIND] == at.BALL:
            dof, k = int(axes[i, at.DOF]), position_index(own.tree, axes[i])
            if not smooth:
                turn = scale(dt, vec(own.velocities[MOVING], dof))
                put(own.after, k, turned(vec(own.q, dof + floating), turn))
            elif norm(vec(own.after, k)) > math.pi:
                put(own.after, k, turned(vec(own.after, k), _ZERO))
            put(own.q, dof + floating, _seen_by_motors(own, dof))  # For the PIDs' integrals.
