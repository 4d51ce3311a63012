"""The sparse matrix of Newton's method, I + Yᵀ K Y, and its Cholesky factor.

Each row is kept from its first entry to the diagonal, which is also where its factor lies. The
reverse Cuthill-McKee order keeps that envelope narrow (George and Liu, "Computer Solution of Large
Sparse Positive Definite Systems", ch. 4). So a stack costs in proportion to its height.
"""

from __future__ import annotations

import math

from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import WIDTH, release, scratch, zero_lanes
from robot_dynamics.core.rows import load, store
from robot_dynamics.world.contact.solver import ENTRIES, Y

# The rows of a `shape`. For each coordinate of z, its PLACE in the matrix. For each of the matrix's
# rows, its FIRST column, and the index that its column 0 would have among the values.
PLACE, FIRST, START, SHAPE_ROWS = range(4)


@inline
def _number(rows: Array, place: Array) -> None:
    """Set each coordinate's place by breadth-first searches along the constraints."""
    nv, entries = len(place), 0
    for i in range(len(rows)):
        entries += int(rows[i, ENTRIES])
    memory = scratch(0.0, 5, max(nv, entries, len(rows)))
    heads, queue, row_of, following, seen = memory[0], memory[1], memory[2], memory[3], memory[4]
    for i in range(nv):
        heads[i], place[i] = -1.0, -1.0
    for i in range(len(rows)):
        seen[i] = 0.0
        for k in range(Y, Y + 4 * int(rows[i, ENTRIES]), 4):
            entries -= 1
            row_of[entries], following[entries] = i, heads[int(rows[i, k])]
            heads[int(rows[i, k])] = entries
    done = 0
    for seed in range(nv):
        start, end = seed, done
        for search in range(1, 3 if place[seed] < 0.0 else 1):  # The first finds a far end.
            for n in range(done, end):
                place[int(queue[n])] = -1.0
            queue[done], place[start], n, end = start, nv - 1 - done, done, done + 1
            while n < end:
                entry, n = int(heads[int(queue[n])]), n + 1
                while entry >= 0:
                    i, entry = int(row_of[entry]), int(following[entry])
                    for k in range(Y, Y + 4 * int(rows[i, ENTRIES]) * (seen[i] < search), 4):
                        if place[int(rows[i, k])] < 0.0:
                            queue[end], place[int(rows[i, k])] = rows[i, k], nv - 1 - end
                            end += 1
                    seen[i] = search
            start = int(queue[end - 1])
        done = end
    release(memory)


@routine
def lay_out(rows: Array, shape: Array) -> tuple[int, float]:
    """Set the shape. Return the number of values, and the multiplications in factoring them."""
    place, first, size, work = shape[PLACE], shape[FIRST], 0, 0.0
    _number(rows, place)
    for i in range(len(first)):
        first[i] = i
    for i in range(len(rows)):
        least, end = math.inf, Y + 4 * int(rows[i, ENTRIES])
        for k in range(Y, end, 4):
            least = min(least, place[int(rows[i, k])])
        for k in range(Y, end, 4):
            own = int(place[int(rows[i, k])])
            first[own] = min(first[own], least)
    for i in range(len(first)):
        width = i + 1 - int(first[i])
        shape[START, i], size, work = size - first[i], size + width, work + 0.5 * width * width
    return size, work


@inline
def _dot(a: Array, i: int, b: Array, j: int, count: int, lanes: Array) -> float:
    total, found = zero_lanes(), 0.0
    for k in range(0, count, WIDTH):
        total += load(a, i + k, i + count) * load(b, j + k, j + count)
    store(total, lanes, 0, WIDTH)
    for k in range(WIDTH):
        found += lanes[k]
    return found


@routine
def solve(shape: Array, H: Array, x: Array) -> None:
    """Overwrite x, which is in the order of PLACE, with H⁻¹ x. H is at least I, and is lost."""
    lanes = scratch(0.0, 1, WIDTH)[0]
    for i in range(len(x)):
        first, row = int(shape[FIRST, i]), int(shape[START, i])
        for j in range(first, i + 1):
            common, other = max(first, int(shape[FIRST, j])), int(shape[START, j])
            rest = H[row + j] - _dot(H, row + common, H, other + common, j - common, lanes)
            H[row + j] = rest * H[other + j] if j < i else 1.0 / math.sqrt(max(rest, 1.0))
        x[i] = (x[i] - _dot(H, row + first, x, first, i - first, lanes)) * H[row + i]
    for i in range(len(x) - 1, -1, -1):
        row = int(shape[START, i])
        x[i] *= H[row + i]
        for k in range(int(shape[FIRST, i]), i):
            x[k] -= H[row + k] * x[i]
    release(lanes)
