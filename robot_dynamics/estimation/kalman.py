"""The error-state Kalman filter's two steps, for any Model."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_dynamics.geometry import matrices
from robot_dynamics.geometry.space import Block, StateSpace, plus
from robot_dynamics.jit import Array, Indices, kernel
from robot_dynamics.models import discrete
from robot_dynamics.models.model import Model


class Belief(NamedTuple):
    """A mean, and a covariance in tangent coordinates. Neither is changed once made."""

    x: Array
    P: Array


@kernel
def _propagate(F: Array, P: Array, density: Array, dt: float, out: Array, scratch: Array) -> None:
    """Set out = F P Fᵀ + Q. Half of the noise enters before the step, and half after it."""
    for i in range(len(P)):
        discrete.copy(P[i], out[i])
        out[i, i] += 0.5 * dt * density[i]
    matrices.sandwich(F, out, out, scratch)
    for i in range(len(P)):
        out[i, i] += 0.5 * dt * density[i]


@kernel
def _correct(
    layout: Indices,
    x: Array,
    P: Array,
    residual: Array,
    H: Array,
    R: Array,
    x_out: Array,
    P_out: Array,
    wide: Array,
    S: Array,
    square: Array,
    column: Array,
) -> float:
    """Write the posterior, and return the normalised innovation squared: NaN if there is none."""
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
    matrices.sandwich(A, P, P_out, scratch)
    matrices.product(R, gain_T, R_gain_T)
    for i in range(n):
        for j in range(i + 1):
            for k in range(m):
                P_out[i, j] += gain_T[k, i] * R_gain_T[k, j]
            P_out[j, i] = P_out[i, j]

    correction, surprise = scratch[0], 0.0
    for i in range(n):
        correction[i] = 0.0
    for k in range(m):
        surprise += residual[k] * column[k, 0]
        for i in range(n):
            correction[i] += gain_T[k, i] * residual[k]
    plus(layout, x, correction, x_out)
    return surprise


class Kalman:
    """Predicts with x+ = F(x, u) + w, and corrects with any linearised measurement.

    The filter's state is the model's, followed by `extra` blocks that follow a random walk. An
    extra block that is named as one of the model's parameters estimates that parameter.
    """

    def __init__(self, model: Model, extra: Sequence[Block] = ()) -> None:
        self.model = model
        self.space = StateSpace((*model.space.blocks.values(), *extra))
        targets: list[int] = []
        for block in extra:
            where = model.p_slices.get(block.name)
            targets += [model.nu + where.start + i if where else -1 for i in range(block.size)]
        self.targets: Indices = np.array(targets, dtype=np.int64)
        n = self.space.tangent_size
        self._arguments = np.concatenate((np.zeros(model.nu), model.p))
        self._work = np.empty((discrete.WORK_ROWS, self.space.size))
        self._F, self._scratch = np.empty((2, n, n))
        self._space_for_correcting = functools.cache(
            lambda m: (np.empty((2, m, n)), np.empty((m, m)), np.empty((2, n, n)), np.empty((m, 1)))
        )

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        """Hold u for dt [s]. `density` is the variance a second of w, by tangent coordinate."""
        model = self.model
        x, P = np.empty_like(belief.x), np.empty_like(belief.P)
        self._arguments[: model.nu] = u
        discrete.transition(
            model.functions, self.space.layout, belief.x, self._arguments, model.nu, self.targets,
            dt, model.max_step, discrete.RK4, x, self._F, self._work,
        )  # fmt: skip
        _propagate(self._F, belief.P, density, dt, P, self._scratch)
        return Belief(x, P)

    def correct(self, belief: Belief, residual: Array, H: Array, R: Array) -> tuple[Belief, float]:
        """Return the posterior and the normalised innovation squared, which is NaN on failure."""
        x, P = np.empty_like(belief.x), np.empty_like(belief.P)
        scratch = self._space_for_correcting(len(residual))
        surprise = _correct(self.space.layout, *belief, residual, H, R, x, P, *scratch)
        return Belief(x, P), surprise
