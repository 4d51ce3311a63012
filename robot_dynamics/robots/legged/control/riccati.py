"""The Riccati recursion of a finite-horizon LQR problem with twelve states, in square-root form.

    minimise    Σ ½ e_{k+1}ᵀ diag(Q) e_{k+1} + ½ u_kᵀ R_k u_k + r_kᵀ u_k
    subject to  e_{k+1} = A_k e_k + B_k u_k + c_k,   e_0 = 0

The number of inputs may differ from stage to stage.
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.vectors import put, scale, vec
from robot_dynamics.core.jit import Array, Indices, inline, routine
from robot_dynamics.core.records.fields import Matrices, Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.multibody.algorithms.spatial import step_along

STATES = 12


@inline
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(STATES):
        total += a[i] * b[i]
    return total


@routine
def _combine(
    out: Array, factor: float, start: Array, weights: Array, rows: Matrix, count: int
) -> None:
    """Set `out` to factor · (start - Σ weights[i] rows[i]), over the first `count` rows."""
    a, b, c, d = vec(start, 0), vec(start, 3), vec(start, 6), vec(start, 9)  # kept in registers
    for i in range(count):
        weight, row = -weights[i], rows[i]
        if weight != 0.0:
            a, b = step_along(a, weight, vec(row, 0)), step_along(b, weight, vec(row, 3))
            c, d = step_along(c, weight, vec(row, 6)), step_along(d, weight, vec(row, 9))
    put(out, 0, scale(factor, a))
    put(out, 3, scale(factor, b))
    put(out, 6, scale(factor, c))
    put(out, 9, scale(factor, d))


class Riccati(Record):
    """Its owner describes the stages, eliminates them from the last, and then rolls them out."""

    counts: Indices  # (stages,): the number of inputs
    dynamics: Matrices  # (stages, STATES + inputs, STATES): -[A B]ᵀ
    R: Matrices  # (stages, inputs, inputs): the lower triangle, which `eliminate` factorises
    r: Matrix  # (stages, inputs), which `eliminate` overwrites
    u: Array  # (inputs,) of the stage that was rolled out last
    _Q: Array
    _c: Matrix
    _S: Matrices  # The cost from e_{k+1} on is ½ eᵀ S e + sᵀ e.
    _s: Matrix
    _W: Matrices  # With L the factor in R, the best input is u = -L⁻ᵀ (W e + r).
    _AS: Matrix  # The rest is room to work in.
    _SA: Matrix
    _row: Array
    _column: Array
    _zero: Array

    def __init__(self, Q: Array, c: Matrix, inputs: int) -> None:
        """Each row of `c` begins with a stage's c, which may change in place."""
        self._Q, self._c, stages = Q, c, len(c)
        self.counts = np.zeros(stages, dtype=np.int64)
        self.dynamics = np.zeros((stages, STATES + inputs, STATES))
        self.R, self.r = np.zeros((stages, inputs, inputs)), np.zeros((stages, inputs))
        self._S, self._s = np.tile(np.diag(Q), (stages, 1, 1)), np.zeros((stages, STATES))
        self._W = np.zeros((stages, inputs, STATES))
        self._AS, self._SA = np.zeros((2, STATES, STATES))
        self._row, self._zero = np.zeros((2, STATES))
        self.u, self._column = np.zeros((2, inputs))

    @method
    def eliminate(self, k: int) -> None:
        """Find stage k's feedback, and the cost from its start on. Later stages come first."""
        F, L, r, W, S = self.dynamics[k], self.R[k], self.r[k], self._W[k], self._S[k]
        AS, SA, row, zero, count = self._AS, self._SA, self._row, self._zero, self.counts[k]
        slope, column = self._s[k], self._column
        for i in range(STATES):
            _combine(AS[i], 1.0, zero, F[i], S, STATES)
            for j in range(STATES):
                SA[j, i] = AS[i, j]
        for n in range(count):  # A row each of L Lᵀ = R + Bᵀ S B, and of W = L⁻¹ Bᵀ S A.
            b = F[STATES + n]
            _combine(row, 1.0, zero, b, S, STATES)
            gradient = r[n] + _dot(row, self._c[k]) - _dot(b, slope)
            for m in range(n + 1):
                entry = L[n, m] - _dot(row, F[STATES + m])
                for j in range(m):
                    entry -= L[n, j] * L[m, j]
                if m < n:
                    L[n, m] = entry * L[m, m]
                    gradient -= L[n, m] * r[m]
                else:  # The diagonal is kept as its inverse.
                    L[n, n] = 1.0 / math.sqrt(entry) if entry > 0.0 else math.nan
            r[n] = gradient * L[n, n]
            _combine(row, 1.0, zero, b, SA, STATES)
            _combine(W[n], L[n, n], row, L[n], W, n)
        for i in range(STATES if k > 0 else 0):
            gradient = _dot(AS[i], self._c[k]) - _dot(F[i], slope)
            for n in range(count):
                column[n] = W[n, i]
                gradient -= W[n, i] * r[n]
            _combine(row, 1.0, zero, F[i], SA, STATES)
            _combine(self._S[k - 1, i], 1.0, row, column, W, count)
            self._S[k - 1, i, i] += self._Q[i]
            self._s[k - 1, i] = gradient

    @method
    def roll_out(self, k: int, e: Array) -> None:
        """Set `u` to stage k's best input from the state e, and move e on to the stage's end."""
        F, L, W, u, count = self.dynamics[k], self.R[k], self._W[k], self.u, self.counts[k]
        for n in range(count - 1, -1, -1):
            total = self.r[k, n] + _dot(W[n], e)
            for m in range(n + 1, count):
                total += L[m, n] * u[m]
            u[n] = -total * L[n, n]
        _combine(e, 1.0, self._c[k], e, F, STATES)
        _combine(e, 1.0, e, u, F[STATES:], count)
