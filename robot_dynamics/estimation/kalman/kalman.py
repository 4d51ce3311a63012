"""The error-state Kalman filter."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.geometry.space import plus
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.estimation.kalman.process_model import Belief, ProcessModel, make_belief
from robot_dynamics.sensors.measurement import MeasurementTerm

_MAX_FIRST_NIS = 100.0  # against the prior, of a first sample that may be an outlier


@kernel
def _correct(
    layout: Indices,
    x: Array,
    P: Array,
    residual: Array,
    H: Array,
    R: Array,
    wide: Array,
    S: Array,
    square: Array,
    column: Array,
) -> float:
    """Make x and P the posterior. Return the normalised innovation squared, or NaN on failure."""
    m, n = H.shape
    gain_T, R_gain_T, A, scratch = wide[0], wide[1], square[0], square[1]

    # S = H P Hᵀ + R and Kᵀ = S⁻¹ H P.
    matrices.product(H, P, gain_T)
    for i in range(m):
        column[i, 0] = residual[i]
        for j in range(i + 1):
            S[i, j] = R[i, j]
            for k in range(n):
                S[i, j] += gain_T[i, k] * H[j, k]
    if not matrices.cholesky(S):
        return math.nan
    matrices.solve(S, gain_T)
    matrices.solve(S, column)

    # Joseph form: P = (I - K H) P (I - K H)ᵀ + K R Kᵀ.
    for i in range(n):
        for j in range(n):
            A[i, j] = 1.0 if i == j else 0.0
        for k in range(m):
            for j in range(n):
                A[i, j] -= gain_T[k, i] * H[k, j]
    matrices.sandwich(A, P, P, scratch)
    matrices.product(R, gain_T, R_gain_T)
    for i in range(n):
        for j in range(i + 1):
            for k in range(m):
                P[i, j] += gain_T[k, i] * R_gain_T[k, j]
            P[j, i] = P[i, j]

    correction, nis = scratch[0], 0.0
    for i in range(n):
        correction[i] = 0.0
    for k in range(m):
        nis += residual[k] * column[k, 0]
        for i in range(n):
            correction[i] += gain_T[k, i] * residual[k]
    plus(layout, x, correction, x)
    return nis


class Kalman:
    """Predicts with a process, and corrects with the measurement term of any sensor.

    NIS is the normalised innovation squared. It is NaN if a correction has failed.
    """

    def __init__(self, process: ProcessModel) -> None:
        self.process, self.predict, n = process, process.predict, process.space.tangent_size
        self._workspace = functools.cache(
            lambda m: (np.empty((2, m, n)), np.empty((m, m)), np.empty((2, n, n)), np.empty((m, 1)))
        )

    def correct(self, belief: Belief, residual: Array, H: Array, R: Array) -> tuple[Belief, float]:
        """Return the posterior and the NIS of a linearised measurement."""
        process, x, P = self.process, belief.x.copy(), belief.P.copy()
        nis = _correct(process.space.layout, x, P, residual, H, R, *self._workspace(len(residual)))
        return process.after_correction(belief, make_belief((x, P))), nis

    def measure(
        self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        """Return the posterior, the NIS and the dimension of a sensor's signal."""
        if update := self.process.updates.get(term):
            return update(self, belief, signal, u)
        residual, H, R = term.linearize(signal, belief.x, u)
        return *self.correct(belief, residual, H, R), len(residual)

    def start(self, term: MeasurementTerm, signal: Any, u: Array) -> Belief | None:
        """Return the belief from this signal alone, or None if that fails."""
        guess = self.process.first_belief(term, signal, u)
        posterior, nis, _ = self.measure(guess, term, signal, u)
        if term.abrupt and nis > _MAX_FIRST_NIS:  # The next samples will show if it was true.
            return guess
        return None if math.isnan(nis) else posterior

    def reacquire(
        self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array
    ) -> Belief | None:
        """Return a belief that follows this signal in all that it measures, and keeps the rest."""
        wide = self.process.widen(belief, term, signal, u)
        posterior, nis, _ = self.measure(wide, term, signal, u)
        return None if math.isnan(nis) else posterior

    def summary(self, belief: Belief) -> Belief:
        """Return a belief's mean and covariance. For a Gaussian, that is the belief itself."""
        return belief
