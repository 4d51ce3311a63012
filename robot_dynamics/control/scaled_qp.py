"""A solver for QPs whose inequalities are seldom active, such as those of a walking robot's MPC.

ADMM converges fastest with a large penalty ρ on each active constraint, and none on the others.
OSQP has one ρ for all inequalities, but scaling a row by s gives it the penalty s² ρ. So the rows
are scaled by whether they were active in the last iterate. With none active, one iteration from a
start that meets the equalities reaches the solution.

A residual r leaves an error of about r / w in a variable of weight w. So the tolerance and the
penalties shrink with the weight of the variables that must be accurate. Where many constraints
are active, that tolerance may be out of reach, so a long solve widens it to the usual one.
"""

from __future__ import annotations

import math
import time

from robot_dynamics.control.qp import (
    NEARLY_SOLVED,
    NOT_FINITE,
    OUT_OF_ITERATIONS,
    SOLVED,
    Problem,
    Solver,
)
from robot_dynamics.core.records.record import method

# These suit variables, rows and weights of the order of one.
_RHO = 10.0  # OSQP gives equalities a thousand times as much.
_ACTIVE_RHO, _INACTIVE_RHO = 0.5, 0.02  # of the inequalities, while any is active
_SLACK_RHO = 1e-4  # while none is
_TOLERANCE, _ZERO_DUAL = 2e-4, 1e-10
_SLACK_ITERATIONS, _ITERATIONS = 4, 21  # between two scalings, each of which factorises
_GROWTH, _MAX_GROWTH = 3.0, 10.0  # of the active rows' penalty, each time that a solve goes on
_USUAL_WEIGHT, _LEAST_WEIGHT = 0.1, 1e-6  # Below the least, rounding would exceed the tolerance.
_LONG_SOLVE = 200  # iterations
_RELAXATION = 1.0  # From a good start, the usual 1.6 only overshoots.
_CHECK_INTERVAL = 3  # A check for convergence costs about as much as an iteration.


class ScaledSolver(Solver):
    """Solves a problem that is always feasible, from a `z` that meets its equalities."""

    stop_at: float = math.inf  # The `time.thread_time` after which a solve gives up.
    _lightness: float  # The weight as a share of the usual one, and at most 1.

    def __init__(self, problem: Problem, weight: float) -> None:
        """`weight` is the entry of P for the variables that must be accurate."""
        self._lightness = min(max(weight, _LEAST_WEIGHT) / _USUAL_WEIGHT, 1.0)
        super().__init__(
            problem, scaling=0, rho=_RHO, alpha=_RELAXATION, adaptive_rho=False,
            check_dualgap=False,
            eps_prim_inf=1e-15, eps_dual_inf=1e-15,  # Small rows could pass for infeasible ones.
        )  # fmt: skip

    @method
    def _search(self) -> int:
        growth, tolerance = 1.0, _TOLERANCE * self._lightness
        is_slack = not self._scale_rows(growth)
        while self._hand_over():
            if self.iterations > _LONG_SOLVE:
                tolerance = min(_GROWTH * tolerance, _TOLERANCE)
            self._eps_abs[0] = self._eps_rel[0] = tolerance
            self._check_termination[0] = 1 if is_slack else _CHECK_INTERVAL
            status = self._iterate(_SLACK_ITERATIONS if is_slack else _ITERATIONS)
            growth = min(growth * _GROWTH, _MAX_GROWTH)
            was_slack, is_slack = is_slack, not self._scale_rows(growth)
            # The tolerance is too wide for a row that was scaled down so far, if it is active now.
            if status == SOLVED and was_slack and not is_slack:
                status = NEARLY_SOLVED
            if status != NEARLY_SOLVED and status != OUT_OF_ITERATIONS:
                return status
            if self.iterations >= self.max_iterations or self._is_out_of_time():
                return status
        return NOT_FINITE

    @method
    def _scale_rows(self, growth: float) -> bool:
        """Choose the inequalities' scales from `y`, and tell whether any of them is active."""
        lower, upper, y, scales = self.problem.lower, self.problem.upper, self.y, self._scales
        any_active = False
        for i in range(len(y)):
            any_active |= lower[i] < upper[i] and abs(y[i]) > _ZERO_DUAL
        active = math.sqrt(math.sqrt(self._lightness) * growth * _ACTIVE_RHO / _RHO)
        penalty = math.sqrt(growth) * _INACTIVE_RHO if any_active else _SLACK_RHO
        inactive = math.sqrt(self._lightness * penalty / _RHO)
        for i in range(len(y)):
            scale = active if abs(y[i]) > _ZERO_DUAL else inactive
            scales[i] = scale if lower[i] < upper[i] else 1.0
        return any_active

    def _is_out_of_time(self) -> bool:
        return time.thread_time() > self.stop_at
