"""The kernels that Python calls: each runs one algorithm over a batch.

An algorithm takes `(tree, links, q, v, w, work, out)` for one state. Its kernel takes flat arrays
with the values of each state in turn, and tells whether all results are finite.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from robot_dynamics.jit import Array, inline, kernel, view
from robot_dynamics.lanes import WIDTH, floats, release, scratch, zero_lanes
from robot_dynamics.multibody import layout as at

Algorithm = Callable[[Array, Array, Array, Array, Array, Array, Array], None]
Kernel = Callable[[Array, Array, Array, Array, Array, Array, int], bool]


@inline
def _finite(values: Array) -> bool:
    sound = True
    for i in range(len(values)):
        sound &= abs(values[i]) < math.inf
    return sound


@view
def _part(values: Array, index: int, count: int) -> Array:
    size = len(values) // count
    return values[index * size : (index + 1) * size]


@functools.cache
def singly(algorithm: Algorithm) -> Kernel:
    """Return the kernel that takes one state after the other."""

    def run(tree: Array, links: Array, q: Array, v: Array, w: Array, out: Array, n: int) -> bool:
        work = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE)
        for i in range(n):
            own_q, own_v, own_w = _part(q, i, n), _part(v, i, n), _part(w, i, n)
            algorithm(tree, links, own_q, own_v, own_w, work, _part(out, i, n))
        release(work)
        return _finite(out)

    run.__qualname__ = f"{algorithm.__name__}_singly"  # The name of its cache.
    return kernel(run)


@inline
def _gather(values: Array, first: int, n: int, lanes: Array) -> None:
    """Spare lanes, at the end of a batch, repeat its last state."""
    columns = floats(lanes)
    for lane in range(WIDTH):
        state = _part(values, min(first + lane, n - 1), n)
        for i in range(len(state)):
            columns[i, lane] = state[i]


@functools.cache
def in_lanes(algorithm: Algorithm) -> Kernel:
    """Return the kernel that takes WIDTH states at a time."""

    def run(tree: Array, links: Array, q: Array, v: Array, w: Array, out: Array, n: int) -> bool:
        like = zero_lanes()
        work = scratch(like, int(tree[at.AXES]), at.WORK_SIZE)
        qs, vs = scratch(like, 1, len(q) // n), scratch(like, 1, len(v) // n)
        ws, outs = scratch(like, 1, len(w) // n), scratch(like, 1, len(out) // n)
        columns = floats(outs)
        for first in range(0, n, WIDTH):
            _gather(q, first, n, qs)
            _gather(v, first, n, vs)
            _gather(w, first, n, ws)
            algorithm(tree, links, qs[0], vs[0], ws[0], work, outs[0])
            for lane in range(min(WIDTH, n - first)):
                result = _part(out, first + lane, n)
                for i in range(len(result)):
                    result[i] = columns[i, lane]
        for memory in (work, qs, vs, ws, outs):
            release(memory)
        return _finite(out)

    run.__qualname__ = f"{algorithm.__name__}_in_lanes"
    return kernel(run)
