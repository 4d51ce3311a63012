"""Plan footholds, ground forces and the motion that follows, for any number of feet."""

from __future__ import annotations

import numpy as np

from robot_dynamics.control.scaled_qp import ScaledSolver
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.robots.legged.control.contacts import ContactSchedule
from robot_dynamics.robots.legged.control.footholds import place_feet
from robot_dynamics.robots.legged.control.horizon import Horizon
from robot_dynamics.robots.legged.control.problem import MpcProblem
from robot_dynamics.robots.legged.control.settings import Weights


class Plan(Record):
    """Solves for a `Horizon`, whose `reference` its owner fills before each update."""

    horizon: Horizon
    problem: MpcProblem
    solver: ScaledSolver

    def __init__(self, horizon: Horizon) -> None:
        self.horizon = horizon
        self._weights: Weights | None = None

    def set_weights(self, w: Weights) -> None:
        """Set the problem and its solver up for these weights, if they are new."""
        if w != self._weights:
            (p_xy, p_z), (v_xy, v_z) = w.position, w.velocity
            Q = np.array((*w.orientation, *w.angular_velocity, p_xy, p_xy, p_z, v_xy, v_xy, v_z))
            self.problem = MpcProblem(self.horizon, Q, w.force)
            self.solver, self._weights = ScaledSolver(self.problem, self.problem.P[0]), w

    @method
    def solve(self, x: Array, ticks: int, contacts: ContactSchedule) -> bool:
        """Move on by some ticks to the body state x, place the feet, and solve for the forces.

        Tell whether that succeeded. Until `accept`, the last forces stay.
        """
        self.horizon.shift_prediction(ticks, x)
        place_feet(self.horizon, contacts)
        self.problem.update(x)
        self.problem.shift_solution(ticks, self.solver.z, self.solver.y)
        return self.solver.solve()

    @method
    def accept(self) -> None:
        """Take the forces and the prediction of the last solve."""
        self.problem.read_solution(self.solver.z)
