"""A sequence of QPs with one sparsity pattern, solved by OSQP. All of its quirks are held here.

minimise ½ zᵀ diag(P) z + qᵀ z    subject to    lower ≤ A z ≤ upper
"""

from __future__ import annotations

import math
import signal
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.jit import Array, Indices

NO_BOUND = 1e30  # OSQP's infinity
_LARGEST = 1e9  # No entry of a sound problem, in sensible units, comes near this.


@dataclass
class Problem:
    """A QP. `entries` holds A at (`rows`, `columns`); entries that are zero now must stay in it."""

    P: Array
    q: Array
    rows: Indices
    columns: Indices
    entries: Array
    lower: Array
    upper: Array


class Solver:
    """Set up once; P and the pattern never change. `z` and `y` are the next solve's start."""

    def __init__(self, problem: Problem, **settings: Any) -> None:
        import osqp
        from scipy import sparse

        self._problem = problem
        shape = len(problem.lower), len(problem.P)
        self._order = np.lexsort((problem.rows, problem.columns))
        starts = np.searchsorted(problem.columns[self._order], np.arange(shape[1] + 1))
        A = sparse.csc_matrix(
            (problem.entries[self._order], problem.rows[self._order], starts), shape
        )
        self._osqp = osqp.OSQP(algebra="builtin")
        self._osqp.setup(
            sparse.csc_matrix(sparse.diags(problem.P)), problem.q, A, problem.lower, problem.upper,
            verbose=False, **settings,
        )  # fmt: skip
        self.z, self.y = np.zeros(shape[1]), np.zeros(shape[0])
        self.iterations = 0

    def limit(self, iterations: int, seconds: float = math.inf) -> None:
        """Give up on a solve after this many iterations, or this long."""
        self._osqp.update_settings(max_iter=iterations, time_limit=min(seconds, 1e9))

    def solve(self) -> str:
        """Solve the problem as it now is. Return why that failed, or nothing if `z` solves it."""
        problem = self._problem
        entries = problem.entries[self._order]  # A copy: OSQP misreads arrays with strides.
        # Given a NaN, or bounds that cross, update() would keep the last problem and not say so.
        sound = (
            entries @ entries + problem.q @ problem.q < _LARGEST
            and (problem.lower <= problem.upper).all()
        )
        failure = self._solve(entries) if sound else "the problem is not finite"
        if failure:  # What a failed solve leaves is garbage, and would spoil the next start too.
            self.z[:], self.y[:] = 0.0, 0.0
        return failure

    def _solve(self, entries: Array) -> str:
        problem = self._problem
        self._osqp.update(q=problem.q, l=problem.lower, u=problem.upper, Ax=entries)
        self._osqp.warm_start(self.z, self.y)
        # OSQP takes SIGINT for itself while it solves. Hold the signal back, and pass it on if
        # another thread lets it through.
        held = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT,))
        try:
            result = self._osqp.solve(raise_error=False)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, held)
        status, self.iterations = str(result.info.status), result.info.iter
        if status == "interrupted":
            signal.raise_signal(signal.SIGINT)
        if status != "solved":
            return status
        self.z[:], self.y[:] = result.x, result.y
        return "" if self.z @ self.z < _LARGEST else "the solution is not finite"
