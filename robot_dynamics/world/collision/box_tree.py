"""A balanced tree of axis-aligned boxes that move, for the broad phase.

Node k has the children 2k and 2k + 1, and the root is node 1. A box is its least corner and then
its greatest. A box that moves only enlarges the nodes above it, so the tree stays valid and gets
slower, until it is built again.
"""

from __future__ import annotations

import math

from robot_dynamics.core.jit import Array, inline, routine

# A row of `boxes` starts with the box. LEAF is its node.
LOW, HIGH, LEAF, BOX_SIZE = 0, 3, 6, 7
# A node is a box too. It holds the items of `order` from _BEGIN to before _END.
_BEGIN, _END, NODE_SIZE = 6, 7, 8


@inline
def node_count(boxes: int) -> int:
    """Return how many rows the nodes over so many boxes take."""
    count = 2
    while count < 2 * boxes:
        count *= 2
    return count


@inline
def _middle(boxes: Array, item: float, axis: int) -> float:
    return float(boxes[int(item), LOW + axis] + boxes[int(item), HIGH + axis])


@inline
def _split(boxes: Array, order: Array, begin: int, end: int) -> None:
    """Put the lower half of some items first, along the axis on which they are spread widest."""
    axis, widest = 0, 0.0
    for k in range(3):
        least, most = math.inf, -math.inf
        for i in range(begin, end):
            middle = _middle(boxes, order[i], k)
            least, most = min(least, middle), max(most, middle)
        if most - least > widest:
            axis, widest = k, most - least
    median, low, high = (begin + end) // 2, begin, end - 1
    while low < high:  # Hoare's selection.
        pivot, i, j = _middle(boxes, order[median], axis), low, high
        while i <= j:
            while _middle(boxes, order[i], axis) < pivot:
                i += 1
            while pivot < _middle(boxes, order[j], axis):
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                i, j = i + 1, j - 1
        low, high = i if j < median else low, j if median < i else high


@inline
def _enclose(node: Array, box: Array) -> bool:
    """Enlarge a node to hold a box, and tell whether it had to."""
    grew = False
    for k in range(3):
        grew |= box[LOW + k] < node[LOW + k] or box[HIGH + k] > node[HIGH + k]
        node[LOW + k] = min(node[LOW + k], box[LOW + k])
        node[HIGH + k] = max(node[HIGH + k], box[HIGH + k])
    return grew


@routine
def build(boxes: Array, first: int, order: Array, nodes: Array) -> None:
    """Build the tree of as many boxes from `first` on as `order` has items."""
    for i in range(len(order)):
        order[i] = first + i
    for k in range(1, len(nodes)):
        begin, end = 0, len(order)
        if k > 1:
            begin, end = int(nodes[k // 2, _BEGIN]), int(nodes[k // 2, _END])
            middle = (begin + end) // 2
            begin, end = (0, 0) if end - begin < 2 else (middle, end) if k % 2 else (begin, middle)
        node = nodes[k]
        node[_BEGIN], node[_END] = begin, end
        for axis in range(3):
            node[LOW + axis], node[HIGH + axis] = math.inf, -math.inf
        if end - begin > 2:
            _split(boxes, order, begin, end)
        elif end - begin == 1:
            boxes[int(order[begin]), LEAF] = k
            _enclose(node, boxes[int(order[begin])])
    for k in range(len(nodes) - 1, 1, -1):
        _enclose(nodes[k // 2], nodes[k])


@inline
def follow(box: Array, nodes: Array) -> None:
    """Keep the tree valid after one of its boxes has moved."""
    k = int(box[LEAF])
    for i in range(6):
        nodes[k, i] = box[i]
    while k > 1 and _enclose(nodes[k // 2], box):
        k //= 2


@inline
def overlapping(box: Array, order: Array, nodes: Array, found: Array) -> int:
    """List the boxes that overlap this one, and return how many there are."""
    k, count = 1, 0
    while k:
        node, meets = nodes[k], True
        for i in range(3):
            meets &= (node[LOW + i] <= box[HIGH + i]) & (box[LOW + i] <= node[HIGH + i])
        if meets and node[_END] - node[_BEGIN] > 1:
            k *= 2
            continue
        if meets:
            found[count], count = order[int(node[_BEGIN])], count + 1
        while k % 2:
            k //= 2
        k += k > 0
    return count
