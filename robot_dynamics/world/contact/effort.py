"""How hard a step tries to solve its constraints: how many sweeps, and when Newton's method helps.

A robot, with the few objects that it touches, is solved in full at every step. A pile is not,
because that would take thousands of sweeps. Each step goes on from the last one's impulses, so its
error fades as the pile settles. It gets more where a contact gives way. A stack does need exact
steps, since it magnifies each error into a sway. It is slow and narrow, which makes them cheap.
"""

from __future__ import annotations

import math

from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.world.contact import newton, solver
from robot_dynamics.world.members import ENTITY, OLD, Island, member
from robot_dynamics.world.tables import DT, IS_ROBOT, SPENT

_MOST_IN_FULL = 100  # coordinates of a robot and its objects
_SWEEPS, _PILE_SWEEPS, _RECOVERY_SWEEPS, _FURTHER_SWEEPS = 100, 25, 20, 200
_ROW_BUDGET = 6000  # A problem of few rows may take more sweeps, up to this many rows in all.
_STALL_ERROR = 2e-4  # [m/s] or [rad/s] left after the sweeps, from which Newton's method takes over
_ITERATIONS, _PILE_ITERATIONS = 300, 60  # of Newton's method
_GIVING_DEPTH, _GIVING_SPEED = 3e-4, 5e-3  # [m], [m/s] from which a contact in a pile gives way
_SLOW = 0.5  # [m/s] or [rad/s] of any coordinate of a stack
_NARROW = 12.0  # sweeps, which take as long as one of Newton's iterations on a stack, at most
# The rows that could be swept in the time that Newton may take on a stack: at once, and each step.
_BURST, _ALLOWANCE = 2e6, 8e3
# In a heap of more entities than this, one of Newton's iterations can take seconds. If it would
# take longer than so many sweeps, the heap gets so many rounds of _FURTHER_SWEEPS instead.
_HEAP, _DEAREST, _HEAP_ROUNDS = 150, 100.0, 10


@inline
def _gives_way(rows: Array, z: Array, dt: float) -> bool:
    speed, worst = solver.violation(rows, z)
    depth = max(-rows[worst, solver.GAP], 0.0) + dt * speed
    return not (speed < _GIVING_SPEED or depth < _GIVING_DEPTH)


@inline
def _is_slow(island: Island) -> bool:
    slow = True
    for k in range(len(island.members)):
        for speed in member(island, k).velocities[OLD]:
            slow &= abs(speed) < _SLOW
    return slow


@routine
def solve(island: Island, rows: Array, z: Array, recovery: float) -> bool:
    """Improve each IMPULSE and set z. Tell whether the sweeps failed, so that Newton took over.

    `recovery` is the highest speed [m/s] at which the problem undoes an overlap, or else zero.
    """
    tables, first = island.tables, int(island.members[0, ENTITY])
    few = len(island.members) == 1 or len(z) <= _MOST_IN_FULL
    in_full = few and tables.entities[first, IS_ROBOT] + island.joints > 0.0
    sweeps = max(_SWEEPS if in_full else _PILE_SWEEPS, _ROW_BUDGET // max(len(rows), 1))
    limit = 0.25 * recovery if recovery else _STALL_ERROR
    error = solver.solve(rows, z, _RECOVERY_SWEEPS if recovery else sweeps)
    failed, exact, status = not error < limit, False, tables.status[first]
    if not in_full:
        dt = tables.settings[DT]
        if failed and _gives_way(rows, z, dt):
            failed = not solver.solve(rows, z, _FURTHER_SWEEPS) < limit
        failed = failed and _gives_way(rows, z, dt)
        status[SPENT] = max(status[SPENT] - _ALLOWANCE, 0.0)
        exact = error > solver.TOLERANCE and status[SPENT] < _BURST and not recovery
    if failed or (exact and _is_slow(island)):
        iterations = _ITERATIONS if few else _PILE_ITERATIONS
        heap = failed and len(island.members) > _HEAP
        dearest = _DEAREST if heap else math.inf if failed else _NARROW
        spent = newton.solve(rows, z, iterations, dearest)
        status[SPENT] += 0.0 if failed else spent * len(rows)
        for _ in range(_HEAP_ROUNDS if heap else 0):
            if not _gives_way(rows, z, tables.settings[DT]):
                break
            solver.solve(rows, z, _FURTHER_SWEEPS)
    return failed
