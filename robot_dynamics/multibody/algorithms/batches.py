"""The kernels that Python calls: each runs one algorithm over a batch.

An algorithm takes `(tree, links, q, v, w, work, out)` for one state. Its kernel takes flat arrays
with the values of each state in turn, and tells whether all results are finite.

A call for one state costs less than checking its arguments in Python would. So the kernels of
`singly` and `singly_at` check q, v and w themselves: they raise one of REFUSALS for an array that
is not of float64, flat and contiguous, and return False for one of the wrong size.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, cast

from numba import types
from numba.core.errors import NumbaError

from robot_dynamics.core.jit import Array, inline, kernel, routine
from robot_dynamics.core.lanes import WIDTH, floats, release, scratch, table, transpose, zero_lanes
from robot_dynamics.multibody import layout as at

Algorithm = Callable[[Array, Array, Array, Array, Array, Array, Array], None]
Kernel = Callable[..., bool]
REFUSALS = TypeError, ValueError, NumbaError
_VECTOR, _MATRIX = types.float64[::1], types.float64[:, ::1]


@inline
def _finite(values: Array) -> bool:
    sound = True
    for i in range(len(values)):
        sound &= abs(values[i]) < math.inf
    return sound


def _only_for(run: Kernel, name: str, *arrays: Any) -> Kernel:
    """Compile a kernel for a tree, links, these arrays and a count, and for no other types."""
    run.__qualname__ = name  # The name of its cache.
    compiled: Any = kernel(run)
    compiled.compile((_VECTOR, _MATRIX, *arrays, types.int64))
    compiled.disable_compile()
    return cast(Kernel, compiled)


@functools.cache
def singly(algorithm: Algorithm) -> Kernel:
    """Return the kernel that takes each state in turn. w ends with a wrench for each link."""

    def run(tree: Array, links: Array, q: Array, v: Array, w: Array, out: Array, n: int) -> bool:
        nv = int(tree[at.NV])
        nq, nw = nv + int(tree[at.FLOATING]), nv + 6 * len(links)
        if len(q) != n * nq or len(v) != n * nv or len(w) != n * nw:
            return False
        qs, vs, ws = table(q, 0, n, nq), table(v, 0, n, nv), table(w, 0, n, nw)
        work, outs = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), table(out, 0, n, len(out) // n)
        for i in range(n):
            algorithm(tree, links, qs[i], vs[i], ws[i], work, outs[i])
        release(work)
        return _finite(out)

    return _only_for(run, f"{algorithm.__name__}_singly", *[_VECTOR] * 4)


@functools.cache
def singly_at(algorithm: Algorithm) -> Kernel:
    """As `singly`, for an algorithm that makes a matrix from q alone. `out` stacks their rows."""

    def run(tree: Array, links: Array, q: Array, out: Array, n: int) -> bool:
        nq = int(tree[at.NV] + tree[at.FLOATING])
        if len(q) != n * nq:
            return False
        qs, outs = table(q, 0, n, nq), table(out, 0, n, out.size // n)
        work = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE)
        for i in range(n):
            algorithm(tree, links, qs[i], q, q, work, outs[i])
        release(work)
        return _finite(table(out, 0, 1, out.size)[0])

    return _only_for(run, f"{algorithm.__name__}_singly", _VECTOR, _MATRIX)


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
