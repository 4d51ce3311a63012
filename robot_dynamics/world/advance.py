"""A whole world's step, for `stepper.loop`: the robots' actuators, and then the islands.

It reaches the large functions by their addresses, so the plant and batches share their code.
"""

from __future__ import annotations

import math

from robot_dynamics.core.jit import Array, Indices, call, inline
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.rows import copy
from robot_dynamics.multibody import layout as at
from robot_dynamics.world import tables as column
from robot_dynamics.world.tables import Tables, part, tables_in, tree_of


@inline
def _actuate(tables: Tables, robot: int, x: Array, u: Array, dt: float) -> None:
    """Set the force that a robot's actuators apply in a step, and move their states on."""
    row, p = tables.entities[robot], tree_of(tables, robot)
    nv, size, states = int(p[at.NV]), int(row[column.SIZE]), int(row[column.ACTUATOR_STATES])
    own, out = part(x, row[column.STATE], size + states), scratch(0.0, 1, nv + states)[0]
    out[0] = dt
    call(int(row[column.ACTUATORS]), own, u[int(row[column.INPUT]) :], p, out)
    for i in range(nv):
        tables.applied[int(row[column.DOF]) + i] = out[i]
    for i in range(states):
        own[size + i] = out[nv + i]
    release(out)


@inline
def _probed_step(functions: Indices, x: Array, u: Array, constants: Array, p: Array) -> None:
    states = scratch(0.0, 1, 2 * len(x))[0]
    copy(x, states)
    call(functions[0], x, u[:0], constants, p)
    if not math.isnan(x[0]):
        copy(x, states[len(x) :])
        call(functions[1], states, u, constants, p)
    release(states)


@inline
def advance(
    functions: Indices,
    layout: Indices,
    x: Array,
    u: Array,
    p: Array,
    dt: float,
    max_step: float,
    method: int,
    work: Array,
) -> None:
    """Move x on by dt [s], in equal steps of at most `max_step`. If one fails, x[0] is NaN.

    The one row of `work` is the world's constants, and the functions are its step and then
    `probes.record` or 0.
    """
    steps, constants = max(1, math.ceil(dt / max_step - 1e-6)), work[0]
    tables = tables_in(constants, p)
    tables.settings[column.DT] = dt / steps
    for _ in range(steps):
        if math.isnan(x[0]):
            break
        for robot in range(int(constants[column.ROBOTS])):
            if tables.entities[robot, column.ACTUATORS]:
                _actuate(tables, robot, x, u, dt / steps)
        if functions[1]:
            _probed_step(functions, x, u, constants, p)
        else:
            call(functions[0], x, u[:0], constants, p)
