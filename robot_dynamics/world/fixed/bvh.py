"""Building a bounding volume hierarchy of axis-aligned boxes."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array, inline, kernel
from robot_dynamics.world.fixed.layout import COUNT, HIGH, LOW, MAX_DEPTH, NEXT, NODE_SIZE

_UNEVEN_DEPTH = 32  # below which a node is split by count, so that MAX_DEPTH is never reached


def build(leaves: Array, nodes: Array) -> None:
    """Fill the 2 n - 1 nodes over n leaves, which are rows as nodes are. They get reordered."""
    if len(leaves):
        _build(leaves, nodes, np.empty((MAX_DEPTH, 3)))


@inline
def _partition(leaves: Array, axis: int, middle: float) -> int:
    """Put first the leaves whose centres lie below `middle` on an axis, and return how many."""
    count = 0
    for i in range(len(leaves)):
        if 0.5 * (leaves[i, LOW + axis] + leaves[i, HIGH + axis]) < middle:
            for k in range(NODE_SIZE):
                leaves[i, k], leaves[count, k] = leaves[count, k], leaves[i, k]
            count += 1
    return count


@kernel
def _build(leaves: Array, nodes: Array, stack: Array) -> None:
    """Split each node across the middle of the longest side of the box around its centres."""
    index, start, stop, depth, waiting = 0, 0, len(leaves), 0, 0
    while True:
        node, own = nodes[index], leaves[start:stop]
        for k in range(NODE_SIZE):
            node[k] = own[0, k]
        node[NEXT] = index + 2 * len(own) - 1
        if len(own) == 1:
            if not waiting:
                break
            waiting -= 1
            later = stack[waiting]
            start, stop, depth = int(later[0]), int(later[1]), int(later[2])
        else:
            longest, middle, widest = 0, 0.0, -1.0
            for axis in range(3):
                least, most = math.inf, -math.inf
                for i in range(len(own)):
                    low, high = own[i, LOW + axis], own[i, HIGH + axis]
                    node[LOW + axis] = min(node[LOW + axis], low)
                    node[HIGH + axis] = max(node[HIGH + axis], high)
                    least, most = min(least, 0.5 * (low + high)), max(most, 0.5 * (low + high))
                if most - least > widest:
                    longest, middle, widest = axis, 0.5 * (least + most), most - least
            count, node[COUNT], depth = _partition(own, longest, middle), 0, depth + 1
            if count == 0 or depth > _UNEVEN_DEPTH:
                count = len(own) // 2
            stack[waiting, 0], stack[waiting, 1], stack[waiting, 2] = start + count, stop, depth
            stop, waiting = start + count, waiting + 1
        index += 1
