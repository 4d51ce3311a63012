"""Small dense matrices inside kernels. At these sizes plain loops beat a call into BLAS."""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.vectors import Vec
from robot_dynamics.core.jit import Array, inline, kernel


@kernel
def product(A: Array, B: Array, out: Array) -> None:
    """Set out = A B. Zeros in A are skipped, since Jacobians are mostly zeros."""
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            out[i, j] = 0.0
        for k in range(A.shape[1]):
            a = A[i, k]
            if a != 0.0:
                for j in range(B.shape[1]):
                    out[i, j] += a * B[k, j]


@kernel
def transpose(A: Array, out: Array) -> None:
    """Set out = Aᵀ."""
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            out[j, i] = A[i, j]


@kernel
def sandwich(A: Array, P: Array, out: Array, scratch: Array) -> None:
    """Set out = A P Aᵀ, exactly symmetric, for square A and symmetric P. `out` may be P."""
    product(A, P, scratch)
    transpose(scratch, out)
    product(A, out, scratch)
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = 0.5 * (scratch[i, j] + scratch[j, i])


@kernel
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


@kernel
def solve(L: Array, B: Array) -> None:
    """Overwrite B with (L Lᵀ)⁻¹ B, reading only the lower triangle of L."""
    n, columns = B.shape
    for i in range(n):
        for k in range(i):
            for j in range(columns):
                B[i, j] -= L[i, k] * B[k, j]
        for j in range(columns):
            B[i, j] /= L[i, i]
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            for j in range(columns):
                B[i, j] -= L[k, i] * B[k, j]
        for j in range(columns):
            B[i, j] /= L[i, i]


@inline
def put_column(A: Array, row: int, column: int, values: Vec) -> None:
    """Write three values downwards from (row, column)."""
    A[row, column], A[row + 1, column], A[row + 2, column] = values
