"""A sequence of QPs with one sparsity pattern, solved by OSQP. All of its quirks are held here.

    minimise ½ zᵀ diag(P) z + qᵀ z    subject to    lower ≤ A z ≤ upper

Compiled code calls OSQP's C interface, which its Python extension exports.
"""

from __future__ import annotations

import ctypes
import functools
import math
import signal
import weakref
from typing import Any

import numpy as np
from llvmlite import binding
from numba import types
from numpy.typing import NDArray

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.records.record import Record, method

NO_BOUND = 1e30  # OSQP's infinity
_LARGEST = 1e9  # The entries of a valid problem, in sensible units, add up to far less.
# How a run of iterations ends: OSQP's own statuses, and one for a number that is not finite.
SOLVED, NEARLY_SOLVED, OUT_OF_ITERATIONS, NOT_FINITE = 1, 2, 7, -1

Integers = NDArray[np.int32]  # OSQP's


def _struct(fields: str) -> np.dtype[np.void]:
    """Return the layout of a C struct, from NumPy's code for a type and then its fields' names."""
    lines = (line.split() for line in fields.strip().splitlines())
    return np.dtype([(name, kind) for kind, *names in lines for name in names], align=True)


# These are as in osqp_api_types.h. Of OSQPInfo only the beginning is needed.
SETTINGS = _struct("""
    i4 device linsys_solver allocate_solution verbose profiler_level warm_starting scaling polishing
    f8 rho
    i4 rho_is_vec
    f8 sigma alpha
    i4 cg_max_iter cg_tol_reduction
    f8 cg_tol_fraction
    i4 cg_precond adaptive_rho adaptive_rho_interval
    f8 adaptive_rho_fraction adaptive_rho_tolerance
    i4 max_iter
    f8 eps_abs eps_rel eps_prim_inf eps_dual_inf
    i4 scaled_termination check_termination check_dualgap
    f8 time_limit delta
    i4 polish_refine_iter
""")
_INFO = _struct("""
    S32 status
    i4 status_val status_polish
    f8 obj_val dual_obj_val prim_res dual_res duality_gap
    i4 iter
""")
_MATRIX = _struct("i4 m n\n uintp p i x\n i4 nzmax nz owned")
_SOLVER = _struct("uintp settings solution info")
_SOLUTION = _struct("uintp x y")

_INT, _POINTER = types.int32, types.intp
_update_vectors = types.ExternalFunction("osqp_update_data_vec", _INT(*[_POINTER] * 4))
_update_matrices = types.ExternalFunction(
    "osqp_update_data_mat", _INT(_POINTER, *[_POINTER, _POINTER, _INT] * 2)
)
_update_settings = types.ExternalFunction("osqp_update_settings", _INT(_POINTER, _POINTER))
_update_rho = types.ExternalFunction("osqp_update_rho", _INT(_POINTER, types.float64))
_warm_start = types.ExternalFunction("osqp_warm_start", _INT(*[_POINTER] * 3))
_solve = types.ExternalFunction("osqp_solve", _INT(_POINTER))
_took_sigint = types.ExternalFunction("osqp_is_interrupted", _INT())


@functools.cache
def _library() -> Any:
    """Load OSQP, and tell the compiler where its functions are."""
    from osqp import ext_builtin

    library = ctypes.PyDLL(ext_builtin.__file__)
    updates = _update_vectors, _update_matrices, _update_settings, _update_rho
    for name in (function.symbol for function in (*updates, _warm_start, _solve, _took_sigint)):
        binding.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)
    return library


def _pointer(array: NDArray[Any]) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _view(address: int, kind: Any, count: int = 1) -> NDArray[Any]:
    """Return an array in OSQP's memory."""
    memory = ctypes.c_char * (count * np.dtype(kind).itemsize)
    return np.frombuffer(memory.from_address(int(address)), kind)


def _matrix(height: int, starts: Integers, rows: Integers, entries: Array) -> NDArray[np.void]:
    """Return an OSQPCscMatrix that points into these arrays."""
    arrays = (array.ctypes.data for array in (starts, rows, entries))
    return np.array([(height, len(starts) - 1, *arrays, len(entries), -1, 0)], _MATRIX)


def default_settings() -> NDArray[np.void]:
    """Return an OSQPSettings, shape (1,), with OSQP's defaults."""
    _library().osqp_set_default_settings(_pointer(settings := np.zeros(1, SETTINGS)))
    return settings


class Problem(Record):
    """A QP. `entries` holds A at (`rows`, `columns`); entries that are zero now must stay in it.

    Its owner changes `q`, `entries` and the bounds in place.
    """

    P: Array
    q: Array
    rows: Indices
    columns: Indices
    entries: Array
    lower: Array
    upper: Array

    def __init__(
        self, P: Array, q: Array, rows: Indices, columns: Indices, entries: Array, lower: Array,
        upper: Array,
    ) -> None:  # fmt: skip
        self.P, self.q, self.rows, self.columns = P, q, rows, columns
        self.entries, self.lower, self.upper = entries, lower, upper


class Solver(Record):
    """Set up once; P and the pattern never change. `z` and `y` are the next solve's start.

    A solve depends only on this record's fields, and on nothing that OSQP keeps from the last. So
    a copy of the fields is enough to save and restore it.
    """

    problem: Problem
    z: Array
    y: Array
    iterations: int  # of the last solve
    max_iterations: int
    _status: int
    _scales: Array  # OSQP gets each row of A and its bounds multiplied by this.
    _order: Integers  # For each entry in OSQP's order, where it is in the problem,
    _rows: Integers  # and its row.
    _entries: Array
    _lower: Array
    _upper: Array
    _duals: Array
    _zero_q: Array  # Empty unless OSQP equilibrates the problem.
    _rho: float  # The penalty at the end of the last solve, if OSQP adapts it. Otherwise 0.
    _osqp: int  # The addresses of its OSQPSolver,
    _settings: int  # and of the settings that the next four are part of.
    _max_iter: Integers
    _check_termination: Integers
    _eps_abs: Array
    _eps_rel: Array
    _adapted_rho: Array  # These five are in OSQP's memory.
    _status_val: Integers
    _iter: Integers
    _x: Array
    _y: Array

    def __init__(self, problem: Problem, **settings: Any) -> None:
        """The keywords are OSQP's settings."""
        self.problem, m, n = problem, len(problem.lower), len(problem.P)
        self.z, self._scales = np.zeros(n), np.ones(m)
        self.y, self._lower, self._upper, self._duals = np.zeros((4, m))
        self._order = order = np.lexsort((problem.rows, problem.columns)).astype(np.int32)
        self._rows, self._entries = problem.rows[order].astype(np.int32), problem.entries[order]

        chosen = default_settings()
        for name, value in {"verbose": False, **settings}.items():
            chosen[name] = value
        self._settings, self.max_iterations = chosen.ctypes.data, int(chosen["max_iter"][0])
        self._max_iter, self._check_termination = chosen["max_iter"], chosen["check_termination"]
        self._eps_abs, self._eps_rel = chosen["eps_abs"], chosen["eps_rel"]
        self._zero_q = np.zeros(n if chosen["scaling"][0] else 0)
        self._rho = chosen["rho"][0] if chosen["adaptive_rho"][0] else 0.0

        counts = np.arange(n + 1, dtype=np.int32)
        starts = np.searchsorted(problem.columns[order], counts).astype(np.int32)
        P, A = _matrix(n, counts, counts, problem.P), _matrix(m, starts, self._rows, self._entries)
        self._handle = handle = ctypes.c_void_p()  # A pointer, so that the solver cannot be copied.
        arrays = map(_pointer, (P, problem.q, A, problem.lower, problem.upper))
        error = _library().osqp_setup(ctypes.byref(handle), *arrays, m, n, _pointer(chosen))
        weakref.finalize(self, _library().osqp_cleanup, handle)
        if error or not handle.value:
            raise RunError(f"OSQP cannot set the problem up (its error {error})")
        self._osqp, (osqp,) = handle.value, _view(handle.value, _SOLVER)
        self._info, (solution,) = _view(osqp["info"], _INFO), _view(osqp["solution"], _SOLUTION)
        self._adapted_rho = _view(osqp["settings"], SETTINGS)["rho"]
        self._status_val, self._iter = self._info["status_val"], self._info["iter"]
        self._x, self._y = _view(solution["x"], float, n), _view(solution["y"], float, m)

    @property
    def failure(self) -> str:
        """Why the last solve failed. It is empty if `z` solves the problem."""
        if self._status == NOT_FINITE:
            return "the problem or its solution is not finite"
        if self._status == NEARLY_SOLVED:
            return "solved inaccurate"
        return (
            "" if self._status == SOLVED else str(self._info["status"][0].split(b"\0")[0].decode())
        )

    @method
    def solve(self) -> bool:
        """Solve the problem as it now is, and tell whether that succeeded."""
        self.iterations = 0
        self._status = self._search()
        if self._status != SOLVED:  # What it leaves is garbage, and would spoil the next start too.
            for i in range(len(self.z)):
                self.z[i] = 0.0
            for i in range(len(self.y)):
                self.y[i] = 0.0
        return self._status == SOLVED

    @method
    def _search(self) -> int:
        return self._iterate(self.max_iterations) if self._hand_over() else NOT_FINITE

    @method
    def _hand_over(self) -> bool:
        """Give OSQP the problem, which it factorises, and the start. False if that is not valid."""
        problem, scales, size, ordered = self.problem, self._scales, 0.0, True
        given, order, rows, entries = problem.entries, self._order, self._rows, self._entries
        for i in range(len(entries)):
            entries[i] = given[order[i]] * scales[rows[i]]
            size += abs(entries[i])
        q, y, lower, upper, duals = problem.q, self.y, self._lower, self._upper, self._duals
        for i in range(len(q)):
            size += abs(q[i])
        for i in range(len(scales)):
            low, high = problem.lower[i], problem.upper[i]
            ordered &= -NO_BOUND <= low <= high <= NO_BOUND
            lower[i] = low * scales[i] if low > -NO_BOUND else low
            upper[i] = high * scales[i] if high < NO_BOUND else high
            duals[i] = y[i] / scales[i]
        # Given a NaN, or bounds that cross, OSQP would keep the last problem and not say so.
        if not (ordered and size < _LARGEST):
            return False
        osqp, A = self._osqp, entries.ctypes.data
        if len(self._zero_q):  # OSQP would equilibrate the P and q that its last scaling rounded.
            _update_vectors(osqp, self._zero_q.ctypes.data, 0, 0)
            error = _update_matrices(osqp, problem.P.ctypes.data, 0, 0, A, 0, len(entries))
        else:
            error = _update_matrices(osqp, 0, 0, 0, A, 0, len(entries))
        error |= _update_vectors(osqp, q.ctypes.data, lower.ctypes.data, upper.ctypes.data)
        if self._rho > 0.0:
            error |= _update_rho(osqp, self._rho)
        error |= _warm_start(osqp, self.z.ctypes.data, duals.ctypes.data)
        return not error

    @method
    def _iterate(self, count: int) -> int:
        """Run at most so many iterations, take their result, and return the status."""
        osqp = self._osqp
        self._max_iter[0] = min(count, self.max_iterations - self.iterations)
        _update_settings(osqp, self._settings)
        _solve(osqp)
        # OSQP handles SIGINT itself while it solves. Its status misses one in the last iteration.
        while _took_sigint():
            self._interrupt()
            _update_vectors(osqp, 0, 0, 0)  # The program's handler has chosen to go on.
            _solve(osqp)
        self.iterations += self._iter[0]
        if self._rho > 0.0:
            self._rho = self._adapted_rho[0]
        z, y, primal, dual, scales, total = self.z, self.y, self._x, self._y, self._scales, 0.0
        for i in range(len(z)):
            z[i] = primal[i]
            total += primal[i]
        for i in range(len(y)):
            y[i] = dual[i] * scales[i]
        status = self._status_val[0]
        return NOT_FINITE if status == SOLVED and not math.isfinite(total) else int(status)

    def _interrupt(self) -> None:
        signal.raise_signal(signal.SIGINT)
