"""Small dense matrices inside kernels. At these sizes plain loops beat a call into BLAS.

All matrices are C-contiguous.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import WIDTH, zero_lanes
from robot_dynamics.core.rows import copy, load, store


@routine
def add_rows(weights: Array, factor: float, B: Array, kept: float, out: Array) -> None:
    """Set the row out = kept out + factor Σ weights[k] B[k], over the first len(out) columns of B.

    Weights of zero are skipped, since Jacobians are mostly zeros.
    """
    n, first = len(out), 0
    while first < n:
        second, low, high = first + WIDTH, zero_lanes(), zero_lanes()
        if kept != 0.0:
            low, high = kept * load(out, first, n), kept * load(out, second, n)
        for k in range(len(weights)):
            if weights[k] != 0.0:
                weight, row = factor * weights[k], B[k]
                low += weight * load(row, first, n)
                high += weight * load(row, second, n)
        store(low, out, first, n)
        store(high, out, second, n)
        first = second + WIDTH


@routine
def add_row(factor: float, row: Array, out: Array) -> None:
    """Set out = out + factor row."""
    n, first = len(out), 0
    while first < n:
        store(load(out, first, n) + factor * load(row, first, n), out, first, n)
        first += WIDTH


@routine
def product(A: Array, B: Array, out: Array) -> None:
    """Set the first rows of `out` to A B, or to as many of its columns as they hold."""
    for i in range(len(A)):
        add_rows(A[i], 1.0, B, 0.0, out[i])


@routine
def transpose(A: Array, out: Array, rows: int, columns: int) -> None:
    """Write the transpose of the first rows and columns of A into the same corner of `out`."""
    for i in range(rows):
        for j in range(columns):
            out[j, i] = A[i, j]


@routine
def symmetrize(P: Array, size: int) -> None:
    """Make the first rows and columns of P exactly symmetric."""
    for i in range(size):
        for j in range(i):
            P[i, j] = P[j, i] = 0.5 * (P[i, j] + P[j, i])


@routine
def transform(A: Array, P: Array, scratch: Array) -> None:
    """Set the symmetric P to G P Gᵀ, where G is the identity but for the corner that A fills.

    A has no more rows than columns. `scratch` has as many rows as A, and is as wide as P.
    """
    rows = len(A)
    product(A, P, scratch)
    transpose(scratch, P, rows, len(P))
    product(A, P, scratch)
    for i in range(rows):
        copy(scratch[i], P[i])
    symmetrize(P, rows)


@routine
def sandwich(A: Array, P: Array, out: Array, scratch: Array) -> None:
    """Set out = A P Aᵀ, exactly symmetric, for square A and symmetric P."""
    for i in range(len(P)):
        copy(P[i], out[i])
    transform(A, out, scratch)


@routine
def cholesky(S: Array) -> bool:
    """Overwrite the lower triangle of S with L, where L Lᵀ = S. False if S isn't positive."""
    for j in range(len(S)):
        for i in range(j, len(S)):
            value = S[i, j]
            for k in range(j):
                value -= S[i, k] * S[j, k]
            if i == j and not value > 0.0:
                return False
            S[i, j] = math.sqrt(value) if i == j else value / S[j, j]
    return True


@routine
def solve(L: Array, B: Array) -> None:
    """Overwrite B with (L Lᵀ)⁻¹ B, and the upper triangle of L with the transpose of the lower."""
    n = len(B)
    for i in range(n):
        inverse = 1.0 / L[i, i]
        add_rows(L[i][:i], -inverse, B, inverse, B[i])
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            L[i, k] = L[k, i]
        inverse = 1.0 / L[i, i]
        add_rows(L[i][i + 1 :], -inverse, B[i + 1 :], inverse, B[i])


@inline
def put_column(A: Array, row: int, column: int, values: Vec) -> None:
    """Write three values downwards from (row, column)."""
    A[row, column], A[row + 1, column], A[row + 2, column] = values
