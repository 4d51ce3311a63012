"""The compiled steps of a Kalman filter, which change a mean and a covariance in place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.geometry.matrices import add_rows
from robot_dynamics.core.geometry.space import StateSpace, plus
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.fields import IndexMatrix, Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy


class Prediction(Record):
    """The compiled form of a process's `predict`."""

    def predict(self, u: Array, density: Array, dt: float, x: Array, P: Matrix) -> None:
        """Move x and P on by dt [s]."""
        raise NotImplementedError


class Correction(Record):
    """The compiled correction by one sensor, whose samples are rows of `size` values."""

    size: int
    dimension: int  # of its NIS

    def apply(self, stamp: int, sample: Array, u: Array, x: Array, P: Matrix) -> float:
        """Make x and P the posterior. Return the NIS, or NaN on failure."""
        raise NotImplementedError

    def sample(self, signal: Any) -> Array:
        """Return the row of a usable signal."""
        raise NotImplementedError

    def signal(self, stamp: int, sample: Array) -> Any:
        """Return a new signal with the values of a row."""
        raise NotImplementedError


class Innovation(Record):
    """A linearised measurement of m rows. Its owner writes `residual`, `H` and `R`."""

    residual: Array
    H: Matrix
    R: Matrix
    _layout: IndexMatrix
    _S: Matrix
    _H_T: Matrix
    _HP: Matrix
    _gain: Matrix
    _solved: Matrix  # S⁻¹ [H P, residual], which begins with the transposed gain.
    _row: Array
    _shift: Array

    def __init__(self, space: StateSpace, m: int) -> None:
        n, self._layout = space.tangent_size, space.layout
        self.residual, self._row = np.zeros((2, m))
        self.H, self._HP = np.zeros((2, m, n))
        self.R, self._S = np.zeros((2, m, m))
        self._H_T, self._gain = np.zeros((2, n, m))
        self._solved, self._shift = np.zeros((m, n + 1)), np.zeros(n + 1)

    @method
    def correct(self, x: Array, P: Matrix) -> float:
        """Make x and P the posterior. Return the normalised innovation squared; NaN on failure."""
        residual, R, S, H_T, HP = self.residual, self.R, self._S, self._H_T, self._HP
        gain, solved, row, shift = self._gain, self._solved, self._row, self._shift
        m, n = len(residual), len(P)

        # S = H P Hᵀ + R and Kᵀ = S⁻¹ H P.
        matrices.product(self.H, P, HP)
        matrices.transpose(self.H, H_T, m, n)
        for i in range(m):
            copy(R[i], S[i])
            add_rows(HP[i], 1.0, H_T, 1.0, S[i])
            copy(HP[i], solved[i])
            solved[i, n] = residual[i]
        if not matrices.cholesky(S):
            return math.nan
        matrices.solve(S, solved)
        matrices.transpose(solved, gain, m, n)

        # The Joseph form (I - K H) P (I - K H)ᵀ + K R Kᵀ, a row at a time. With M = P - K H P it
        # is M - (M Hᵀ - K R) Kᵀ, which takes no product of two square matrices.
        for i in range(n):
            add_rows(gain[i], -1.0, HP, 1.0, P[i])
            add_rows(P[i], 1.0, H_T, 0.0, row)
            add_rows(gain[i], -1.0, R, 1.0, row)
            add_rows(row, -1.0, solved, 1.0, P[i])
        matrices.symmetrize(P, n)

        add_rows(residual, 1.0, solved, 0.0, shift)
        plus(self._layout, x, shift, x)
        return float(shift[n])
