"""The quadruped's plan over the horizon: footholds, ground forces, and the motion that follows."""

from __future__ import annotations

import numpy as np

from robot_dynamics.control.qp import Solver
from robot_dynamics.core.geometry.rotations import about_z, put_quat
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.robots.legged.control.contacts import ContactSchedule
from robot_dynamics.robots.legged.control.footholds import carry_over, place_feet
from robot_dynamics.robots.legged.control.problem import (
    CONSTRAINTS,
    PREDICTED_YAW,
    PREDICTION_SIZE,
    VARIABLES,
    MpcProblem,
    read_solution,
)
from robot_dynamics.robots.legged.control.settings import Weights
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.references.walking_motion import AT_ANGLES, ROW_SIZE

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


@kernel
def _write_input(
    forces: Array, footholds: Array, landings: Array, start: float, tick: float, u: Array
) -> None:
    """`landings` counts ticks from `start` [s]. It is zero for a foot that stands."""
    u[feet.ACTIVE] = 1.0
    for foot in range(4):
        swings = landings[foot] > 0.0
        put(u, feet.FORCES + 3 * foot, (0.0, 0.0, 0.0) if swings else vec(forces[foot], 0))
        put(u, feet.FOOTHOLDS + 3 * foot, vec(footholds[foot], 0))
        u[feet.TOUCHDOWNS + foot] = start + landings[foot] * tick if swings else 0.0


class Plan:
    """It has so many `stages` of one `tick` [s]. `p` holds the parameters, as they are learnt.

    Its owner fills `reference`, which has a row for now and for the end of each stage.
    """

    feet: Array  # (4, 3) [m] where each foot stands, or is to land

    def __init__(self, stages: int, tick: float, p: Array) -> None:
        self._stages, self._tick, self._p = stages, tick, p
        self.reference = np.zeros((stages + 1, ROW_SIZE))
        self.forces = np.zeros((stages, 4, 3))  # [N]
        self.landings = np.zeros(4)  # Ticks until each foot lands; zero if it stands.
        self._prediction = np.zeros((stages + 1, PREDICTION_SIZE))
        self._footholds, self._shares = np.zeros((stages, 4, 3)), np.zeros((stages, 4))
        self._weights: Weights | None = None

    def weigh(self, w: Weights) -> None:
        """Set the problem and its solver up for these weights, if they are new."""
        if w != self._weights:
            (p_xy, p_z), (v_xy, v_z) = w.position, w.velocity
            Q = np.array((*w.orientation, *w.angular_velocity, p_xy, p_xy, p_z, v_xy, v_xy, v_z))
            self.problem = MpcProblem(self._stages, self._tick, Q, w.force)
            self.solver, self._weights = Solver(self.problem, **_SOLVER), w

    def begin(self, stance: Array) -> None:
        """Start with the feet at these places, and the reference as the prediction."""
        self.feet = stance
        self._prediction[:, :PREDICTED_YAW] = self.reference[:, :AT_ANGLES]
        self._prediction[:, PREDICTED_YAW] = self.reference[:, AT_ANGLES + 2]

    def solve(self, x: Array, ticks: int, contacts: ContactSchedule) -> str:
        """Move on by some ticks to the body state x, place the feet, and solve for the forces.

        Return why that failed, if it did. Until `accept`, the last forces stay.
        """
        reference, prediction, p, tick = self.reference, self._prediction, self._p, self._tick
        carry_over(prediction, ticks, x, reference, tick)
        place_feet(
            contacts.rows, contacts.mean_contacts, reference, prediction, p, tick,
            self.feet, self.landings, self._footholds, self._shares,
        )  # fmt: skip
        self.problem.update(x, reference, prediction, self._footholds, self._shares, p)
        self.solver.shift(ticks * VARIABLES, ticks * CONSTRAINTS)
        return self.solver.solve()

    def accept(self) -> None:
        """Take the forces and the prediction of the last solve."""
        z, p = self.solver.z, self._p
        read_solution(z, self.reference, self._shares, p, self.forces, self._prediction)

    def command(self, age: int, start: float) -> Array:
        """Return the model's input from `start` [s] on, `age` ticks after the last `accept`."""
        u = np.empty(feet.INPUT_SIZE)
        _write_input(self.forces[age], self.feet, self.landings, start, self._tick, u)
        return u

    def poses(self) -> Array:
        """Return the predicted poses, shape (stages + 1, 7)."""
        poses = np.empty((len(self._prediction), 7))
        _write_poses(self._prediction, poses)
        return poses
