"""LQR on any model: about the reference's goal, or along its trajectory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.control.tracking import Tracking, TrackingSettings
from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import SECOND
from robot_dynamics.planning.optimal import lqr


class Lqr(Tracking):
    """Along a trajectory it solves the Riccati recursion over the horizon, for each command."""

    usual_rate = 100.0

    def retune(self, settings: TrackingSettings) -> None:
        super().retune(settings)
        if goal := self.reference.goal:
            weights: Any = np.diag(self.Q), np.diag(self.R)
            self.gain = lqr.infinite_horizon(self.model, *goal, self.period / SECOND, *weights)[0]

    def track(self, t: float, x: Array) -> Array:
        if self.reference.goal and self.reference.settled(t):
            return self.hold(x, *self.reference.goal)
        problem, incomplete = self.problem(t, x)
        if not incomplete:
            problem.limits = problem.limits + np.array([[-math.inf], [math.inf]])
        policy = problem.policy(problem.xs, problem.us, gaps=incomplete)
        error = self.model.space.minus(x, problem.xs[0])[0]
        return problem.us[0] + policy.k[0] + policy.K[0] @ error

    def hold(self, x: Array, x_trim: Array, u_trim: Array) -> Array:
        """Return the input that brings x to a trim like the goal."""
        return u_trim - self.gain @ self.model.space.minus(x, x_trim)[0]
