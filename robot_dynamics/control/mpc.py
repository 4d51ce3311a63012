"""Nonlinear MPC on any model: a few iterations of iLQR for each command, from the last plan."""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from robot_dynamics.control.braking import FADE
from robot_dynamics.control.tracking import Tracking, TrackingSettings
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.durations import Durations
from robot_dynamics.core.parts.part import PREDICTION, Channel, Outputs
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import SECOND, Poses
from robot_dynamics.models.model import Model
from robot_dynamics.planning.optimal.ilqr import Plan, Problem
from robot_dynamics.references.reference import Reference

_TOLERANCE = 0.01
_PATH_POSES = 11  # poses of the prediction
_RANGE_SHARE, _PENALTY = 0.85, 1e3


class MpcSettings(TrackingSettings):
    """Nonlinear model predictive control, with the same cost as `lqr`.

    It predicts with RK4. Input limits are hard constraints. State limits and obstacles are soft
    constraints.
    """

    iterations: int = setting(
        3, "maximum number of solver iterations for each command", live=True, ge=1, le=1000
    )
    margin: float = setting(
        0.05, "distance that the MPC tries to keep from obstacles", "m", live=True, ge=0, le=1e3
    )


class Mpc(Tracking):
    """Model predictive control. It also sends the path that it predicts."""

    Settings = MpcSettings
    settings: MpcSettings
    usual_rate = 50.0

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        super().__init__(settings, model, reference, estimate)
        self._frame = None  # The one whose predicted path it sends: an arm's tool, or the body.
        if multibody := model.multibody:
            self._frame = model.frame(multibody.tool)
        elif model.body and model.body.dimensions:
            self._frame = model.body
        if self._frame:
            self.outputs += (Channel(PREDICTION, Poses, self.period, estimate.delay),)

    def prepare(self) -> None:
        super().prepare()
        self.update(0)

    def update(self, now: int) -> Outputs:
        outputs, poses = super().update(now), np.empty((0, 7))
        if self._frame is None:
            return outputs
        if self._plan:
            xs = self._plan.xs[np.linspace(0, len(self._plan.us), _PATH_POSES).astype(int)]
            poses = self._frame.odometries(xs, self._u, self.p)[:, :7]
        return [*outputs, (PREDICTION, Poses(self._stamp, poses))]

    def reset(self) -> None:
        super().reset()
        self._plan: Plan | None = None
        self._planned_at = 0.0
        self._durations, self._reported = Durations(), 0.0

    def track(self, t: float, x: Array) -> Array:
        began = time.perf_counter_ns()
        problem, _ = self.problem(t, x)
        if np.isfinite(self.model.state_limits).any():
            problem.state_bounds = _soft_bounds(self.model.state_limits, problem.xs)
        problem.obstacles, problem.margin = self.reference.obstacles, self.settings.margin
        problem.penalty = _PENALTY * self.Q.max()
        guess = problem.roll_out(x, self._shifted(problem, t))
        if not problem.cost(guess) < math.inf:
            guess = problem.roll_out(x, Plan(problem.xs, problem.us, np.zeros_like(guess.K)))
        plan, cost = problem.optimise(guess, self.settings.iterations, _TOLERANCE)
        self._plan, self._planned_at = plan if cost < math.inf else None, t
        if self.real_time:
            self._durations.add(time.perf_counter_ns() - began)
            if t >= self._reported + 1.0:
                self._reported = t
                self.health.metrics |= self._durations.metrics("mpc_update")
        if self._plan is None:
            self.health.count("failed plans", round(t * SECOND), "the prediction diverged")
            return self.model.braking_input(x, FADE)
        return plan.us[0]

    def _shifted(self, problem: Problem, t: float) -> Plan:
        """Return the last plan, moved on to time t; at first, LQR along the reference."""
        if self._plan is None:
            policy = problem.policy(problem.xs, problem.us, gaps=True)
            return Plan(problem.xs, problem.us + policy.k, policy.K)
        (xs, us, K), steps = self._plan, len(problem.us)
        whole, share = divmod((t - self._planned_at) / self.step, 1.0)
        rows: Any = np.arange(steps + 2) + int(whole)
        xs, us = xs[np.minimum(rows, steps)], us[np.minimum(rows[:-1], steps - 1)]
        K = K[np.minimum(rows[:-2], steps - 1)]
        return Plan(xs[:-1] + share * np.diff(xs, axis=0), us[:-1] + share * np.diff(us, axis=0), K)


def _soft_bounds(limits: Array, wanted: Array) -> Array:
    """Return bounds somewhat inside the limits, but not so far in that the reference is out."""
    low, high = limits
    with np.errstate(invalid="ignore"):
        inset = np.nan_to_num(0.5 * (1.0 - _RANGE_SHARE) * (high - low), posinf=0.0)
    inner = (
        np.minimum(low + inset, wanted.min(axis=0)),
        np.maximum(high - inset, wanted.max(axis=0)),
    )
    return np.clip(inner, low, high)
