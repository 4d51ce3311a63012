"""What ball joints, loops and cables do at each of the `stages` of an island's step."""

from __future__ import annotations

import functools
from typing import Any

import numba
import numpy as np

from robot_dynamics.core import jit
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.world import stages
from robot_dynamics.world.mechanisms import balls, closing, tension
from robot_dynamics.world.members import Island, member
from robot_dynamics.world.tables import DT, LINK_LENGTH, Tables

_TENSION_PASSES = 12  # in which a step may be solved again for a cable's tension


@inline
def _rows(island: Island, rows: Array, count: int, dt: float) -> int:
    count = balls.add_cones(island, dt, rows, count)
    if island.equations:
        closing.project(island, rows[:count])
    return count


def _step(stage: int, island: Island, rows: Array, given: int) -> int:
    """`given` is the number of rows, or of passes so far, or whether the step was RK4."""
    tables, dt, found = island.tables, island.tables.settings[DT], 0
    if stage == stages.ROWS:
        return _rows(island, rows, given, dt)
    if island.equations:
        if stage == stages.BEGIN:
            closing.build(island)
        elif stage == stages.CLOSE:
            closing.close_velocities(island, dt)
        elif stage == stages.SOLVED:
            closing.keep_forces(island, rows[:given], dt)
            found = int(closing.needs_first_order(island, dt))
    for k in range(len(island.members)):
        own = member(island, k)
        if stage == stages.BEGIN:
            balls.begin(own, dt)
            tension.begin(tables, own, dt)
        elif stage == stages.SOLVED:
            found |= balls.any_held(own) or tables.entities[own.entity, LINK_LENGTH] > 0.0
        elif stage == stages.REVISE:
            found |= tension.revise(tables, own, given < _TENSION_PASSES, dt)
        elif stage == stages.FINISH:
            balls.finish(own, given > 0, dt)
    if stage == stages.FINISH:
        found = closing.close_positions(island, dt) if island.equations else 0
        for k in range(len(island.members)):
            tension.finish(tables.status[member(island, k).entity])
    return found


def address(tables: Tables) -> int:
    """Compile the stages, and return their address. The tables only show their types."""
    row, rows = np.empty(0), np.empty((0, 0))
    return _compiled(numba.typeof(Island(tables, rows, row, rows, 0, 0, 0, 0, 0, row)))


@functools.cache
def _compiled(island: Any) -> int:
    return jit.entry_point(
        _step, numba.int64(numba.int64, island, numba.float64[:, ::1], numba.int64)
    )
