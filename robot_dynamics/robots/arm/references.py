"""An arm's joint positions as the equilibrium to reach, counting whole turns."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.models.model import Multibody
from robot_dynamics.planning.joints import joint_moves
from robot_dynamics.planning.joints.joint_motion import Spline
from robot_dynamics.references.states import Maneuver, State

_TURNING_SPEED = math.tau  # [rad/s] at most, toward a target that is whole turns away


class JointGoal(State):
    """Plans a move to the target if feedback alone would cut a turn short, or after a take-over."""

    model: Multibody
    _move: Spline | None = None

    def begin(self, x0: Array, placed: bool) -> Array:
        if self._choose_turns(x0):
            self._move = self._move_from(x0, _TURNING_SPEED)
            self.end = self._move.end
        return x0

    def take_over(self, x: Array) -> None:
        super().take_over(x)
        self._choose_turns(x)
        self._move = self._move_from(x, joint_moves.GENTLE)

    def settled(self, t: float) -> bool:
        return self._move is None or t >= self._move.end

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        model, (xs, us) = self.model, super().horizon(t, x, p, dt, steps)
        if self._move and t < self._move.end:
            q, v, a = self._move.sample(t + dt * np.arange(steps + 1))
            xs[:, model.joints.positions], xs[:, model.joints.velocities] = q, v
            us[:, : model.own_inputs] = model.efforts(q, v, a)[:, model.driven]
        return xs, us

    def _choose_turns(self, x0: Array) -> bool:
        """Put each continuous joint's goal on its nearest turn, unless the target counts turns.

        Return whether any joint is then over half a turn away.
        """
        model, goal = self.model, self._first_goal[0].copy()
        joints = model.space.slices["joint_position"]
        turns = joint_moves.turns_between(model, x0[joints], goal[joints])
        counted = np.zeros(len(turns), dtype=bool)
        written = model.state(**self.settings.target)[joints]
        counted[model.driven] = joint_moves.counts_turns(written)[model.driven]
        goal[joints] += np.where(counted, 0.0, turns)
        self._first_goal = goal, self._first_goal[1]
        return bool(turns[counted].any())

    def _move_from(self, x0: Array, speed: float) -> Spline:
        """A passive joint has to be balanced from the start, so it gets no move."""
        model, joints = self.model, self.model.space.slices["joint_position"]
        start, end = self._first_goal[0][joints].copy(), self._first_goal[0][joints]
        start[model.driven] = x0[joints][model.driven]
        return joint_moves.move(model, start, end, speed)


class JointManeuver(Maneuver, JointGoal):
    """A manoeuvre whose goal lies on the same turn as that of a `JointGoal`."""
