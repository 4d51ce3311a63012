"""What LQR and MPC share: a quadratic cost about any reference, on any model."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from typing import Any

import numpy as np

from robot_dynamics.control.controller import Controller, ControllerSettings
from robot_dynamics.control.corrections import Corrections
from robot_dynamics.control.open_states import implied_states
from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.buffers import OdometryBuffer
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.records.record import methods_of
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import SECOND
from robot_dynamics.models.model import Model
from robot_dynamics.planning.optimal import lqr
from robot_dynamics.planning.optimal.ilqr import Problem
from robot_dynamics.references.reference import Reference

_POSE = ("position", "heading")
_FINAL_TIME = 0.25  # Without a goal, the last error counts as if it lasted this share of a horizon.


class TrackingSettings(ControllerSettings):
    """A linear-quadratic regulator that tracks the reference.

    The cost is ∫ eᵀ Q e + δuᵀ R δu dt, where e and δu are the deviations of the state and the input
    from the reference.
    """

    state_weights: dict[str, Any] = setting(
        {}, "diagonal of Q, by state block; default: the model's own weights"
    )
    input_weights: dict[str, Any] = setting(
        {}, "diagonal of R, by input block; default: 1 / limit² for each input"
    )
    aggression: float = setting(
        1.0,
        "factor that multiplies Q; a larger value tracks more tightly",
        live=True,
        ge=1e-6,
        le=1e6,
    )
    horizon: float | None = setting(
        None, "length of the prediction horizon; default: set by the model", "s", ge=0.01, le=1e3
    )
    steps: int = setting(30, "number of steps in the horizon", ge=2, le=1000)
    start: float = setting(
        0.0,
        "time at which control starts; until then the controller sends the safe input",
        "s",
        ge=0,
    )


class Tracking(Controller):
    """The base of controllers that minimise that cost. A subclass writes `track`."""

    Settings = TrackingSettings
    settings: TrackingSettings

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        super().__init__(settings, model, reference, estimate)
        if not model.smooth:
            raise InputError("this robot's contacts cannot be linearised. Choose another.", "type")
        self.step = (settings.horizon or model.horizon) / settings.steps  # [s]
        with within("input_weights"):
            self.R = lqr.input_weights(model, settings.input_weights)
        self.retune(settings)
        self._weighted = model.space.per_axis(settings.state_weights) > 0.0  # by the user
        self._pose = model.space.per_axis({n: 1.0 for n in _POSE if n in model.space.blocks}) > 0.0
        self._require_targets()

    def _require_targets(self) -> None:
        """Refuse a weight on the pose if the reference gives only speeds."""
        space = self.model.space
        for name in () if self.reference.goal else _POSE:
            if name in space.blocks and self._weighted[space.tangent_slices[name]].any():
                target = self.reference.target(0.0, space.origin(), self.model.p)
                if np.isnan(target[space.slices[name]]).any():
                    raise InputError(
                        f"this reference gives speeds and no {name} to follow, so the weight would"
                        " have no effect. Remove it, or follow a path or 'goal_pose'.",
                        "state_weights",
                        name,
                    )

    def retune(self, settings: TrackingSettings) -> None:
        super().retune(settings)
        with within("state_weights"):
            self.Q = settings.aggression * lqr.state_weights(self.model, settings.state_weights)
        self._final: Array | None = None
        # Weights that the user gave are followed whatever the estimate's noise.
        self._by_default = settings.aggression == 1.0 and not (
            settings.state_weights or settings.input_weights
        )

    @abstractmethod
    def track(self, t: float, x: Array) -> Array:
        """Return the input for the whole state x."""

    def prepare(self) -> None:
        super().prepare()
        self.reset()
        x = np.nan_to_num(self.reference.target(0.0, self.model.space.origin(), self.p))
        for t in (0.0, self.period / SECOND):
            self.track(t, x)
        if self.model.free_body:
            self._whole_state(0.0, x)
            for compiled in methods_of(self._corrections):
                compiled.compile()

    def reset(self) -> None:
        super().reset()
        self._state: Array | None = None
        odometry = self.updater.estimate.buffer
        self._t = 0.0
        self._corrections = Corrections(odometry if isinstance(odometry, OdometryBuffer) else None)

    def command(self, t: float, x: Array) -> Array:
        model = self.model
        if model.free_body:
            x = self._whole_state(t, x)
        self._t = t
        if t < self.settings.start:
            return model.safe_input()
        u = model.compensated(x, self.track(t, x), self.period / SECOND)
        return np.minimum(np.maximum(u, model.input_limits[0]), model.input_limits[1])

    def _whole_state(self, t: float, x: Array) -> Array:
        """Predict what a body's estimate lacks, such as rotor speeds, and hold back its noise."""
        model, dt = self.model, t - self._t
        if self._state is None:
            # The first estimate counts as a correction of the reference, since it may be one fix.
            whole = self.reference.target(t, model.space.origin(), self.p)
            dt = self.period / SECOND
        else:
            whole = self._state.copy()
            model.advance(whole, self._u, self.p, dt)
        predicted, corrections = np.array(whole), self._corrections
        self._state = state = np.concatenate((x, whole[len(x) :]))
        if dt > 0.0:
            corrections.enabled = self._by_default
            corrections.update(predicted, state, dt)
        corrections.smooth(smoothed := state.copy())
        return smoothed

    def problem(self, t: float, x: Array) -> tuple[Problem, bool]:
        """Return the problem over the horizon, and whether the reference leaves anything open."""
        model, steps = self.model, self.settings.steps
        xs, us = self.reference.horizon(t, x, self.p, self.step, steps)
        Q, final, left_open = self.Q, self._final_weights(), np.isnan(xs[0])
        if incomplete := any(left_open.tolist()):
            # Such a model has no rotation, so its coordinates are its tangent's.
            ignored = left_open & (self._pose | ~self._weighted)
            if np.count_nonzero(left_open & ~ignored):
                xs[:, left_open & self._pose] = x[left_open & self._pose]
                xs = implied_states(model, xs, us, self.step, left_open & ~self._pose)
            np.copyto(xs, x, where=ignored)
            kept = ~ignored
            Q, final = Q * kept, final * (kept[:, None] & kept)
        problem = Problem(
            model, self.p, self.step, model.longest_step(np.concatenate((x[None], xs))),
            xs, us[:-1], Q, self.R, final, model.input_limits,
        )  # fmt: skip
        return problem, incomplete

    def _final_weights(self) -> Array:
        """The cost to go about the reference's goal, if LQR can hold that."""
        if self._final is None:
            Q, goal = np.diag(self.Q), self.reference.goal
            self._final = _FINAL_TIME * self.step * self.settings.steps * Q
            if goal:
                with contextlib.suppress(InputError):
                    R = np.diag(self.R)
                    self._final = lqr.infinite_horizon(self.model, *goal, self.step, Q, R)[1]
        return self._final
