"""Plan footholds, ground forces and the motion that follows, for any number of feet."""

from __future__ import annotations

import numpy as np

from robot_dynamics.control.qp import Solver
from robot_dynamics.core.geometry.rotations import about_z, put_quat
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.robots.legged.control.contacts import ContactSchedule
from robot_dynamics.robots.legged.control.footholds import place_feet, shift_prediction
from robot_dynamics.robots.legged.control.problem import (
    PREDICTED_YAW,
    Horizon,
    MpcProblem,
    read_solution,
)
from robot_dynamics.robots.legged.control.settings import Weights
from robot_dynamics.robots.legged.references.walking_motion import AT_ANGLES

_SOLVER = {
    "scaling": 0,
    "eps_abs": 2e-4,
    "eps_rel": 2e-4,
    "check_dualgap": False,
    "alpha": 1.25,  # From a good start, the usual 1.6 overshoots and takes twice the iterations.
    "check_termination": 5,
    "adaptive_rho_interval": 25,  # The default goes by the clock, and would not repeat.
}


@kernel
def _write_poses(prediction: Array, poses: Array) -> None:
    for k in range(len(poses)):
        put(poses[k], 0, vec(prediction[k], 0))
        put_quat(poses[k], 3, about_z(prediction[k, PREDICTED_YAW]))


class Plan:
    """Solves for a `Horizon`, whose `reference` its owner fills before each update."""

    def __init__(self, horizon: Horizon) -> None:
        self.horizon = horizon
        self._weights: Weights | None = None

    def set_weights(self, w: Weights) -> None:
        """Set the problem and its solver up for these weights, if they are new."""
        if w != self._weights:
            (p_xy, p_z), (v_xy, v_z) = w.position, w.velocity
            Q = np.array((*w.orientation, *w.angular_velocity, p_xy, p_xy, p_z, v_xy, v_xy, v_z))
            self.problem = MpcProblem(self.horizon, Q, w.force)
            self.solver, self._weights = Solver(self.problem, **_SOLVER), w

    def begin(self, stance: Array) -> None:
        """Start with the feet at these places, and the reference as the prediction."""
        horizon = self.horizon
        horizon.feet[:] = stance
        horizon.prediction[:] = horizon.reference[:, [*range(AT_ANGLES), AT_ANGLES + 2]]

    def solve(self, x: Array, ticks: int, contacts: ContactSchedule) -> str:
        """Move on by some ticks to the body state x, place the feet, and solve for the forces.

        Return why that failed, if it did. Until `accept`, the last forces stay.
        """
        horizon, problem = self.horizon, self.problem
        shift_prediction(horizon.prediction, ticks, x, horizon.reference, horizon.tick)
        place_feet(contacts.rows, contacts.mean_contacts, *horizon[:-1])
        problem.update(x)
        self.solver.shift(ticks * problem.variables, ticks * problem.constraints)
        return self.solver.solve()

    def accept(self) -> None:
        """Take the forces and the prediction of the last solve."""
        horizon, z = self.horizon, self.solver.z.reshape(-1, self.problem.variables)
        read_solution(
            z, horizon.reference, horizon.shares, horizon.p, horizon.forces, horizon.prediction
        )

    def poses(self) -> Array:
        """Return the predicted poses, shape (stages + 1, 7)."""
        poses = np.empty((len(self.horizon.prediction), 7))
        _write_poses(self.horizon.prediction, poses)
        return poses
