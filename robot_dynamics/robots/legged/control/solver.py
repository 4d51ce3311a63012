"""The solver of the quadruped's MPC problem: an active-set method, and OSQP if that does not end.

An iteration solves the LQR problem in which a stiff penalty holds each active constraint. The
constraints that its solution violates are the next active set. If that is the same set, the
solution is the optimum, whatever the weights. In a steady gait the set is empty.
"""

from __future__ import annotations

import numpy as np

from robot_dynamics.control.qp import NOT_FINITE, OUT_OF_ITERATIONS, SOLVED
from robot_dynamics.control.scaled_qp import ScaledSolver
from robot_dynamics.core.geometry.vectors import dot, put, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.record import method
from robot_dynamics.robots.legged.control.problem import FOOT_ROWS, MpcProblem
from robot_dynamics.robots.legged.control.riccati import STATES, Riccati

_PENALTY = 1e6  # A constraint is violated by its multiplier over this.
_MAX_SETS = 12  # Active sets can come round in a cycle.
_LARGEST = 1e9  # A valid solution, in the problem's units, adds up to far less.


class MpcSolver(ScaledSolver):
    """A solve starts from the constraints whose entries in `y` are positive."""

    _mpc: MpcProblem
    _riccati: Riccati
    _error: Array

    def __init__(self, problem: MpcProblem) -> None:
        super().__init__(problem, problem.P[0])
        inputs = problem.gradient.shape[1] - STATES
        self._mpc, self._error = problem, np.zeros(STATES)
        self._riccati = Riccati(problem.P[-STATES:], problem.c, inputs)

    @method
    def solve(self) -> bool:
        self.iterations = 0
        status = self._search_sets()
        if status != SOLVED and self.iterations < self.max_iterations:
            self._forget()
            status = self._search()
        return self._end(status)

    @method
    def _search_sets(self) -> int:
        riccati = self._riccati
        last = len(riccati.counts) - 1  # The stages after this one need no new elimination.
        for k in range(last + 1):
            riccati.counts[k] = self._mpc.put_dynamics(k, riccati.dynamics[k])
        while self.iterations < min(self.max_iterations, _MAX_SETS):
            self.iterations += 1
            for k in range(last, -1, -1):
                self._put_cost(k)
                riccati.eliminate(k)
            last = self._roll_out()
            size = 0.0
            for value in self.z:
                size += abs(value)
            if not size < _LARGEST:
                return NOT_FINITE
            if last < 0:
                return SOLVED
        return OUT_OF_ITERATIONS

    @method
    def _put_cost(self, k: int) -> None:
        """Write the cost of a stage's forces, with the penalties of its active constraints."""
        problem, R, r, n = self._mpc, self._riccati.R[k], self._riccati.r[k], 0
        shares, first = problem.horizon.shares[k], k * problem.c.shape[1] + STATES
        for foot in range(len(shares)):
            if shares[foot] > 0.0:
                for i in range(3):
                    for m in range(n + i):
                        R[n + i, m] = 0.0
                    R[n + i, n + i], r[n + i] = problem.P[0], problem.gradient[k, 3 * foot + i]
                for face in range(FOOT_ROWS):
                    row = first + FOOT_ROWS * foot + face
                    if self.y[row] > 0.0:
                        normal = problem.face_normal(k, foot, face)
                        for i in range(3):
                            r[n + i] -= _PENALTY * problem.upper[row] * normal[i]
                            for j in range(i + 1):
                                R[n + i, n + j] += _PENALTY * normal[i] * normal[j]
                n += 3

    @method
    def _roll_out(self) -> int:
        """Write `z` and `y`, and return the last stage whose active set has changed, or -1."""
        problem, riccati, z, y, e = self._mpc, self._riccati, self.z, self.y, self._error
        (stages, variables), changed = problem.gradient.shape, -1
        for i in range(STATES):
            e[i] = 0.0
        for k in range(stages):
            riccati.roll_out(k, e)
            shares, first, n = problem.horizon.shares[k], k * problem.c.shape[1] + STATES, 0
            for i in range(STATES):
                z[(k + 1) * variables - STATES + i] = e[i]
            for foot in range(len(shares)):
                pushes = shares[foot] > 0.0
                force = (0.0, 0.0, -problem.gradient[k, 3 * foot + 2] / problem.P[0])
                if pushes:
                    force, n = vec(riccati.u, n), n + 3
                put(z, k * variables + 3 * foot, force)
                for face in range(FOOT_ROWS):
                    row = first + FOOT_ROWS * foot + face
                    excess = dot(problem.face_normal(k, foot, face), force) - problem.upper[row]
                    is_active = pushes and excess > 0.0
                    if pushes and is_active != (y[row] > 0.0):
                        changed = k
                    y[row] = _PENALTY * excess if is_active else 0.0
        return changed
