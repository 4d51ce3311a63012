"""The kernels that Python calls: each runs one algorithm over a batch.

An algorithm takes `(tree, links, q, v, w, work, out)` for one state. Its kernel takes flat arrays
with the values of each state in turn, and tells whether all results are finite.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, cast

from numba import types

from robot_dynamics.core.jit import Array, inline, kernel, routine
from robot_dynamics.core.lanes import WIDTH, floats, release, scratch, table, transpose, zero_lanes
from robot_dynamics.core.ndarrays import OBJECT, flat, is_vector
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import crba, kinematics

Algorithm = Callable[[Array, Array, Array, Array, Array, Array, Array], None]
Kernel = Callable[[Array, Array, Any, Any, Any, Array, int], bool]
OF_Q_ALONE = crba.crba, kinematics.jacobian, kinematics.poses


@inline
def _finite(values: Array) -> bool:
    sound = True
    for i in range(len(values)):
        sound &= abs(values[i]) < math.inf
    return sound


@functools.cache
def singly(algorithm: Algorithm) -> Kernel:
    """Return the kernel that takes one state after the other.

    It checks q, v and w itself, so they may be any objects. Unless those that the algorithm reads
    are flat arrays of the right size, it returns False. w ends with a wrench for each link. The
    other arguments must be contiguous arrays of float64, and `out` may have any shape.
    """
    moving = algorithm not in OF_Q_ALONE

    def run(tree_: Any, links_: Any, q: Any, v: Any, w: Any, out: Any, n: int) -> bool:
        tree, links, results = flat(tree_), flat(links_), flat(out)
        nv, count = int(tree[at.NV]), len(links) // at.LINK_SIZE
        nq, nw = nv + int(tree[at.FLOATING]), nv + 6 * count
        if not is_vector(q, out, n * nq):
            return False
        qs = vs = ws = table(flat(q), 0, n, nq)
        if moving:
            if not (is_vector(v, out, n * nv) and is_vector(w, out, n * nw)):
                return False
            vs, ws = table(flat(v), 0, n, nv), table(flat(w), 0, n, nw)
        rows, outs = table(links, 0, count, at.LINK_SIZE), table(results, 0, n, len(results) // n)
        work = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE)
        for i in range(n):
            algorithm(tree, rows, qs[i], vs[i], ws[i], work, outs[i])
        release(work)
        return _finite(results)

    run.__qualname__ = f"{algorithm.__name__}_singly"  # The name of its cache.
    return cast(Kernel, cast(Any, kernel(run)).compile((*[OBJECT] * 6, types.int64)))


@inline
def _in_squares(states: Array, first: int) -> int:
    """Return how many values of the states from `first` on can be moved a square at a time."""
    return states.shape[1] // WIDTH * WIDTH if first + WIDTH <= len(states) else 0


@routine
def _into_lanes(values: Array, first: int, n: int, lanes: Array) -> None:
    """Spare lanes, at the end of a batch, repeat its last state."""
    states, columns = table(values, 0, n, lanes.size), floats(lanes)
    for i in range(0, _in_squares(states, first), WIDTH):
        transpose(states, columns, (first, i), (i, 0))
    for i in range(_in_squares(states, first), len(columns)):
        for lane in range(WIDTH):
            columns[i, lane] = states[min(first + lane, n - 1), i]


@routine
def _out_of_lanes(lanes: Array, first: int, n: int, values: Array) -> bool:
    """Tell whether all that it has copied is finite."""
    states, columns = table(values, 0, n, lanes.size), floats(lanes)
    for i in range(0, _in_squares(states, first), WIDTH):
        transpose(columns, states, (i, 0), (first, i))
    for i in range(_in_squares(states, first), len(columns)):
        for lane in range(min(WIDTH, n - first)):
            states[first + lane, i] = columns[i, lane]
    return _finite(table(columns, 0, 1, columns.size)[0])


@functools.cache
def in_lanes(algorithm: Algorithm) -> Kernel:
    """Return the kernel that takes WIDTH states at a time."""

    def run(tree: Array, links: Array, q: Array, v: Array, w: Array, out: Array, n: int) -> bool:
        like = zero_lanes()
        work = scratch(like, int(tree[at.AXES]), at.WORK_SIZE)
        qs, vs = scratch(like, 1, len(q) // n), scratch(like, 1, len(v) // n)
        ws, outs = scratch(like, 1, len(w) // n), scratch(like, 1, len(out) // n)
        sound = True
        for first in range(0, n, WIDTH):
            _into_lanes(q, first, n, qs)
            _into_lanes(v, first, n, vs)
            _into_lanes(w, first, n, ws)
            algorithm(tree, links, qs[0], vs[0], ws[0], work, outs[0])
            sound &= _out_of_lanes(outs, first, n, out)
        for memory in (work, qs, vs, ws, outs):
            release(memory)
        return sound

    run.__qualname__ = f"{algorithm.__name__}_in_lanes"
    return kernel(run)
