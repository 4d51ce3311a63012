"""A sequence of QPs with one sparsity pattern, solved by OSQP. All of its quirks are held here.

minimise ½ zᵀ diag(P) z + qᵀ z    subject to    lower ≤ A z ≤ upper
"""

from __future__ import annotations

import ctypes
import math
import signal
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array, Indices, kernel

NO_BOUND = 1e30  # OSQP's infinity
_LARGEST = 1e9  # The entries of a valid problem, in sensible units, add up to far less.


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


@kernel
def _gather(
    entries: Array, order: Indices, out: Array, q: Array, lower: Array, upper: Array
) -> bool:
    """Put the entries into OSQP's order, and tell whether all is finite and no bounds cross."""
    size, ordered = 0.0, True
    for i in range(len(out)):
        out[i] = entries[order[i]]
        size += abs(out[i])
    for i in range(len(q)):
        size += abs(q[i])
    for i in range(len(lower)):
        ordered &= -NO_BOUND <= lower[i] <= upper[i] <= NO_BOUND
    return ordered and size < _LARGEST


@kernel
def _shift(z: Array, variables: int, y: Array, constraints: int) -> None:
    for i in range(len(z) - variables):
        z[i] = z[i + variables]
    for i in range(len(y) - constraints):
        y[i] = y[i + constraints]


class Solver:
    """Set up once; P and the pattern never change. `z` and `y` are the next solve's start."""

    def __init__(self, problem: Problem, **settings: Any) -> None:
        # OSQP's Python wrapper adds a third to each solve, so this uses the binding beneath it.
        from osqp import ext_builtin as osqp
        from scipy import sparse

        # OSQP handles SIGINT itself while it solves. Its status misses one in the last iteration.
        self._took_sigint = ctypes.CDLL(osqp.__file__).osqp_is_interrupted
        self._problem = problem
        shape = len(problem.lower), len(problem.P)
        self._order = np.lexsort((problem.rows, problem.columns))
        starts = np.searchsorted(problem.columns[self._order], np.arange(shape[1] + 1))
        A = sparse.csc_matrix(
            (problem.entries[self._order], problem.rows[self._order], starts), shape
        )
        P = sparse.csc_matrix(sparse.diags(problem.P))
        self._settings = osqp.OSQPSettings()
        osqp.osqp_set_default_settings(self._settings)
        for name, value in {"verbose": False, **settings}.items():
            setattr(self._settings, name, value)
        self._osqp = osqp.OSQPSolver(
            osqp.CSC(P), problem.q, osqp.CSC(A), problem.lower, problem.upper, *shape,
            self._settings,
        )  # fmt: skip
        self.z, self.y = np.zeros(shape[1]), np.zeros(shape[0])
        self._entries = np.empty(len(self._order))
        self.iterations, self._seconds = 0, math.inf

    def limit(self, iterations: int, seconds: float = math.inf) -> None:
        """Give up on a solve after this many iterations, or this much computing."""
        self._seconds = seconds
        self._settings.max_iter, self._settings.time_limit = iterations, min(seconds, 1e9)
        self._osqp.update_settings(self._settings)

    def shift(self, variables: int, constraints: int) -> None:
        """Move the next start forward by so many places. Its end stays as it is."""
        _shift(self.z, variables, self.y, constraints)

    def solve(self) -> str:
        """Solve the problem as it now is. Return why that failed, or nothing if `z` solves it."""
        problem = self._problem
        vectors = problem.q, problem.lower, problem.upper
        # Given a NaN, or bounds that cross, OSQP would keep the last problem and not say so.
        valid = _gather(problem.entries, self._order, self._entries, *vectors)
        failure = self._solve_in_time() if valid else "the problem is not finite"
        if failure:  # What a failed solve leaves is garbage, and would spoil the next start too.
            self.z[:], self.y[:] = 0.0, 0.0
        return failure

    def _solve_in_time(self) -> str:
        """Solve, and go on if OSQP's wall-clock limit ran out while other work had the core."""
        began, used = time.perf_counter(), time.thread_time()
        while (failure := self._solve()) and time.thread_time() - used < self._seconds:
            if time.perf_counter() - began < self._seconds:
                break
            began = time.perf_counter()
        return failure

    def _solve(self) -> str:
        problem = self._problem
        self._osqp.update_data_vec(q=problem.q, l=problem.lower, u=problem.upper)
        self._osqp.update_data_mat(P_x=None, P_i=None, A_x=self._entries, A_i=None)
        self._osqp.warm_start(self.z, self.y)
        self._osqp.solve()
        while self._took_sigint():
            signal.raise_signal(signal.SIGINT)
            self._osqp.solve()  # The program's handler has chosen to go on.
        info, solution = self._osqp.info, self._osqp.solution
        status, self.iterations = str(info.status), info.iter
        if status != "solved":
            return status
        self.z[:], self.y[:] = solution.x, solution.y
        return "" if math.isfinite(info.obj_val) else "the solution is not finite"
