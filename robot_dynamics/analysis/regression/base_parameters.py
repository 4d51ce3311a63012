"""Base parameters: the combinations that a motion's efforts depend on (Gautier, 1991)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robot_dynamics.analysis.regression.regressor import Regressor
from robot_dynamics.core.signals import Array

# An effect below this share of the largest counts as none. Files write π as 3.1416, which tilts
# an axis by enough to give its mass a trace of one.
_RANK_TOLERANCE = 5e-5
_NEGLIGIBLE = 1e-4  # of a factor in a combination, between parameters of their natural sizes


@dataclass
class Base:
    """The base parameters are `matrix` θ. Each is a leading parameter plus shares of later ones."""

    leaders: list[int]
    matrix: Array

    @classmethod
    def of(cls, regressor: Regressor, gram: Array) -> Base:
        """`gram` is Yᵀ Y over the motion, with each joint's rows times its lever."""
        sizes = regressor.sizes
        G = gram * np.outer(sizes, sizes)
        rest, tolerance, leaders = G.copy(), _RANK_TOLERANCE**2 * G.diagonal().max(), []
        for k in range(len(G)):  # Cholesky in θ's order, so that links fold into their parents.
            if rest[k, k] > tolerance:
                leaders.append(k)
                rest -= np.outer(rest[k], rest[k] / rest[k, k])
        matrix = np.linalg.solve(G[np.ix_(leaders, leaders)], G[leaders])
        matrix[(np.abs(matrix) < _NEGLIGIBLE) | (G.diagonal() <= tolerance)] = 0.0
        matrix[:, leaders] = np.eye(len(leaders))
        return cls(leaders, matrix * sizes[leaders, None] / sizes)

    def terms(self, row: int, names: list[str]) -> dict[str, float]:
        """Return a base parameter's factors by name, the leader's first."""
        used = dict.fromkeys((self.leaders[row], *np.flatnonzero(self.matrix[row])))
        return {names[k]: float(self.matrix[row, k]) for k in used}
