"""An island's loops and ties, solved exactly and not by iteration.

Their whitened rows give an orthonormal basis Q, as in `multibody.algorithms.loops`. The velocities
are corrected along Q, and every row of the solver loses its part along Q. So whatever impulses the
solver finds, they keep the loops closed. What a step leaves open is closed by moving the bodies,
without any change of their velocities that could add energy.
"""

from __future__ import annotations

from typing import NamedTuple

from robot_dynamics.core.geometry.vectors import dot, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.core.rows import copy
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import factor, kinematics, loops, rnea
from robot_dynamics.multibody.algorithms.loops import BIAS, ERROR, Side
from robot_dynamics.multibody.algorithms.spatial import spatial, step_along, turn
from robot_dynamics.multibody.assembling import displace
from robot_dynamics.world.contact import solver
from robot_dynamics.world.contact.solver import ENTRIES, IMPULSE, Y
from robot_dynamics.world.mechanisms import tension
from robot_dynamics.world.members import ADDED, AHEAD, NEW, OLD, Island, index_of, member
from robot_dynamics.world.tables import LOOP, LOOP_FORCE, LOOP_POINT, LOOP_TORQUE, part

# After a row's ERROR and BIAS come its rate, and how much it has of each equation as it was built.
_RATE, _SHARES = loops.OWN, loops.OWN + 1
_CLOSED, _ITERATIONS = 1e-9, 25  # of Newton's method, with errors as a share of a loop's size
_LONGEST_STEP = 0.3  # [rad or m] of that method
_KNOCK = 1e-3  # [rad/s] at which a loop opens, beyond what a first-order step leaves
_BROKEN = 0.01  # [m] or [rad] that a loop stays open by


class _Room(NamedTuple):
    """Views of an island's `loop_memory`."""

    counts: Array  # How many of the rows are independent, and how many the basis has.
    rows: Array
    basis: Array
    metric: Array
    z: Array


@inline
def _room(island: Island) -> _Room:
    n, count, memory = island.nv, island.equations, island.loop_memory
    width = n + _SHARES + count
    rows, basis = table(memory, 2, count, width), table(memory, 2 + count * width, count, width)
    metric = table(memory, 2 + 2 * rows.size, 3, n + 6)
    return _Room(memory[:2], rows, basis, metric, part(memory, 2 + 2 * rows.size + metric.size, n))


@inline
def _is_own(island: Island, loop: Array) -> bool:
    return member(island, index_of(island, int(loop[0]))).entity == int(loop[0])


@routine
def _side(island: Island, entity: float, link: Array) -> Side:
    own = member(island, index_of(island, int(entity)))
    return Side(own.tree, own.work, link, own.first)


@routine
def build(island: Island) -> tuple[float, int]:
    """Set the independent rows, after RNEA's outward pass at each member's q and AHEAD velocity.

    Return the largest error [m or rad], and the index of its loop.
    """
    room, table_, n, done, worst = _room(island), island.tables.loops, island.nv, 0, (0.0, 0)
    loops.clear(room.rows, room.metric)
    for index in range(len(table_)):
        if not _is_own(island, table_[index]):
            continue
        (first, second), loop = table_[index, :LOOP], table_[index, LOOP:]
        rows = room.rows[done : done + int(loop[at.COUNT])]
        if len(rows) == 1:
            own = member(island, index_of(island, int(first)))
            q = own.q[int(own.tree[at.FLOATING]) :]
            loops.of_coupling(loop, q, own.terms[AHEAD], own.first, n, rows[0])
        else:
            a, b = (
                _side(island, first, loop[at.FRAME_A :]),
                _side(island, second, loop[at.FRAME_B :]),
            )
            loops.of_frames(a, b, True, rows, room.metric)
        for k in range(len(rows)):
            rows[k, n + _SHARES + done + k], error = 1.0, abs(rows[k, n + ERROR])
            worst = (error, index) if error > worst[0] else worst
        loops.make_dimensionless(rows[: len(rows) * (len(rows) > 1)], room.metric)
        done += len(rows)
    room.counts[0] = len(loops.independent(room.rows, room.metric))
    return worst


@routine
def _set_rates(island: Island, rows: Array) -> None:
    """Set each row's rate at the NEW velocities."""
    for k in range(len(rows)):
        rows[k, island.nv + _RATE] = 0.0
        for m in range(len(island.members)):
            own = member(island, m)
            rows[k, island.nv + _RATE] += loops.product(rows[k][own.first :], own.velocities[NEW])


@routine
def _whiten(island: Island) -> Array:
    """Return the basis of the independent rows, for the members' present factors."""
    room = _room(island)
    basis = room.basis[: int(room.counts[0])]
    for k in range(len(basis)):
        copy(room.rows[k], basis[k])
        for m in range(len(island.members)):
            own = member(island, m)
            factor.substitute_inward(own.tree, own.L, basis[k][own.first :])
    room.counts[1] = count = loops.basis(basis, room.z)
    return basis[:count]


@routine
def _correction(island: Island, basis: Array, cancelled: int) -> Array:
    """Return the least change of all coordinates that cancels a column of the basis."""
    z = _room(island).z
    loops.cancel(basis, cancelled, z)
    for m in range(len(island.members)):
        own = member(island, m)
        factor.substitute_outward(own.tree, own.L, z[own.first :], z[own.first :])
    return z


@routine
def _cancel_rates(island: Island, basis: Array) -> None:
    change = _correction(island, basis, _RATE)
    for m in range(len(island.members)):
        own = member(island, m)
        for i in range(len(own.L)):
            own.velocities[NEW, i] += change[own.first + i]


@inline
def close_velocities(island: Island, dt: float) -> None:
    """Correct the NEW velocities, so that a straight step ends where the loops are closed."""
    room, n = _room(island), island.nv
    rows = room.rows[: int(room.counts[0])]
    _set_rates(island, rows)
    for k in range(len(rows)):
        rows[k, n + _RATE] += 0.5 * dt * rows[k, n + BIAS]
    _cancel_rates(island, _whiten(island))


@inline
def project(island: Island, rows: Array) -> None:
    """Take from each of the solver's rows its part along the basis, and keep that at its end."""
    room, n = _room(island), island.nv
    basis, dense = room.basis[: int(room.counts[1])], scratch(0.0, 3, n)
    for r in range(len(rows) if len(basis) else 0):
        row, end, largest = rows[r], Y + 4 * int(rows[r, ENTRIES]), 0.0
        parts = table(row, Y + 4 * n, len(basis), 3)
        for k in range(len(basis)):
            along = (0.0, 0.0, 0.0)
            for e in range(Y, end, 4):
                along = step_along(along, basis[k, int(row[e])], vec(row, e + 1))
            put(parts[k], 0, along)
            largest = max(largest, dot(along, along))
        if not largest:
            continue
        for axis in range(3):
            own = dense[axis]
            for i in range(n):
                own[i] = 0.0
            for e in range(Y, end, 4):
                own[int(row[e])] = row[e + 1 + axis]
            for k in range(len(basis)):
                for i in range(n if parts[k, axis] else 0):
                    own[i] -= parts[k, axis] * basis[k, i]
        end = Y
        for i in range(n - 1, -1, -1):
            if dense[0, i] or dense[1, i] or dense[2, i]:
                row[end] = i
                put(row, end + 1, (dense[0, i], dense[1, i], dense[2, i]))
                end += 4
        row[ENTRIES] = (end - Y) // 4
        solver.respond(row)
    release(dense)


@inline
def keep_forces(island: Island, rows: Array, dt: float) -> None:
    """Write the wrench with which each loop has acted on its first link."""
    room, n, table_, done = _room(island), island.nv, island.tables.loops, 0
    basis, memory = room.basis[: int(room.counts[1])], scratch(0.0, 1, island.equations + 6)
    forces = memory[0]
    for i in range(len(forces)):
        forces[i] = 0.0
    for k in range(len(basis)):
        impulse = -basis[k, n + _RATE]
        for r in range(len(rows)):
            impulse -= dot(vec(rows[r], Y + 4 * n + 3 * k), vec(rows[r], IMPULSE))
        for i in range(island.equations):
            forces[i] += impulse / dt * basis[k, n + _SHARES + i]
    for index in range(len(table_)):
        row, count = table_[index], int(table_[index, LOOP + at.COUNT])
        if _is_own(island, row):
            if count > 1:
                b = _side(island, row[1], row[LOOP + at.FRAME_B :])
                (R_WB, p), (force, (x, y, z)) = (
                    kinematics.frame(b.link, b.work),
                    spatial(forces, done),
                )
                put(row, LOOP_POINT, sub(p, vec(b.work[0], at.P)))
                put(row, LOOP_FORCE, turn(R_WB, force))
                put(row, LOOP_TORQUE, turn(R_WB, scale(count > 3, (x, y, z * (count > 5)))))
            done += count
    release(memory)


@inline
def needs_first_order(island: Island, dt: float) -> bool:
    """Tell whether RK4 cannot be used: a loop joins two trees, or has been knocked open."""
    room, needed = _room(island), False
    for k in range(len(island.tables.loops)):
        loop = island.tables.loops[k]
        needed |= loop[0] != loop[1] and _is_own(island, loop)
    for k in range(int(room.counts[0])):
        row, rate = room.rows[k], 0.0
        for m in range(len(island.members)):
            own = member(island, m)
            rate += loops.product(row[own.first :], own.velocities[OLD])
        needed |= abs(rate) > _KNOCK + dt * abs(row[island.nv + BIAS])
        needed |= abs(row[island.nv + ERROR]) > 10.0 * _CLOSED
    return needed


@inline
def close_positions(island: Island, dt: float) -> int:
    """Move each member's next state onto the loops. Return a broken one's index + 1, or 0."""
    room, n, kept = _room(island), island.nv, scratch(0.0, 1, 2 * island.nv)[0]
    for m in range(len(island.members)):
        own = member(island, m)
        copy(own.q, kept[2 * own.first :])
        motion.unpack(own.tree, own.after, own.q, own.terms[AHEAD])
    moved, error, index = False, 0.0, 0
    for iteration in range(_ITERATIONS + 1):
        for m in range(len(island.members)):
            own = member(island, m)
            no_links = table(own.q, 0, 0, at.LINK_SIZE)
            rnea.outward(own.tree, no_links, own.q, own.terms[AHEAD], own.q, 0, own.work)
        (error, index), largest = build(island), 0.0
        rows = room.rows[: int(room.counts[0])]
        for k in range(len(rows)):
            largest = max(largest, abs(rows[k, n + ERROR]))
        if largest < _CLOSED or iteration == _ITERATIONS:
            break
        for m in range(len(island.members)):
            own = member(island, m)
            tension.add_inertia(island.tables, own, dt)
            factor.factor(own.tree, own.work, own.terms[ADDED], own.L)
        change, moved, longest = _correction(island, _whiten(island), ERROR), True, _LONGEST_STEP
        for i in range(n):
            longest = max(longest, abs(change[i]))
        for m in range(len(island.members)):
            own = member(island, m)
            displace(own.tree, change[own.first :][: len(own.L)], _LONGEST_STEP / longest, own.q)
    for m in range(len(island.members)):
        own = member(island, m)
        if moved:
            motion.put_positions(own.tree, own.q, own.after)
        copy(kept[2 * own.first :][: len(own.q)], own.q)
    release(kept)
    return index + 1 if error > _BROKEN else 0
