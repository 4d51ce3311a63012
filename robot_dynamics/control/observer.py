"""What a controller's nominal model adds to an estimate: hidden states, disturbances, and delay."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from robot_dynamics.control.corrections import Corrections
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.signals import Odometry
from robot_dynamics.models import discrete
from robot_dynamics.models.free_body import (
    BODY_SIZE,
    FORCE,
    INERTIA,
    MASS,
    SPIN,
    TORQUE,
    VELOCITY,
)
from robot_dynamics.models.model import Model

_MAX_GAP = 0.2  # [s] between two estimates, beyond which their difference teaches nothing
_OUTLIER = 2.0  # A miss above this many times the range of the bounds is a jump in the estimate.


@kernel
def _absorb(x: Array, estimate: Array, p: Array, dt: float, share: float, bounds: Array) -> None:
    """Move the wrench in p by `share` of what explains the prediction's miss; take the estimate."""
    for i in range(3):
        for state, inertia, at, axis in (
            (VELOCITY + i, p[MASS], FORCE + i, i),
            (SPIN + i, p[INERTIA + i], TORQUE + i, 3 + i),
        ):
            low, high = bounds[0, axis], bounds[1, axis]
            miss = inertia * (estimate[state] - x[state]) / dt
            miss = clamp(miss, _OUTLIER * (low - high), _OUTLIER * (high - low))
            p[at] = clamp(p[at] + share * miss, low, high)
    discrete.copy(estimate, x)


class Observer:
    """Runs the nominal model beside the estimates, on the commands that were sent.

    States that no estimate holds, such as rotor speeds, follow the model. What the model fails to
    predict becomes the external wrench in `p`. The model includes saturation, so a saturated
    command winds nothing up.
    """

    def __init__(self, model: Model, t: float, x: Array, u: Array, p: Array) -> None:
        self.p, self.corrections = p, Corrections()
        self._model = model
        self._t, self.x = t, x
        self._commands: deque[tuple[float, Array]] = deque([(-math.inf, u)])
        self._work = np.empty((discrete.WORK_ROWS, model.nx))

    def sent(self, effective: float, u: Array) -> None:
        """Note a command that takes effect at this time [s]."""
        self._commands.append((effective, u))

    def update(
        self,
        t: float,
        estimate: Array,
        bandwidth: float,
        bounds: Array,
        message: Odometry | None = None,
    ) -> None:
        """Learn at this bandwidth [rad/s] from a body state, within the wrench bounds (2, 6).

        With the `message` that the state came in, its noisy corrections are held back.
        """
        dt = t - self._t
        self._run(self.x, max(self._t, t - _MAX_GAP), t)
        if 0.0 < dt <= _MAX_GAP:
            share = -math.expm1(-bandwidth * dt)
            if (kick := self.corrections.update(self.x, estimate, dt, message)) is not None:
                self.x[VELOCITY : VELOCITY + 3] += kick  # No force caused that.
                self.corrections.absorb(share)
            _absorb(self.x, estimate, self.p, dt, share, bounds)
        else:
            self.x[:BODY_SIZE] = estimate
        self._t = t
        while len(self._commands) > 1 and self._commands[1][0] <= t:
            self._commands.popleft()

    def predict(self, t: float) -> Array:
        """Return the whole state at a time [s] no earlier than the last estimate."""
        if t <= self._t:
            return self.x
        x = self.x.copy()
        self._run(x, self._t, t)
        return x

    def _run(self, x: Array, start: float, stop: float) -> None:
        model, commands = self._model, self._commands
        for i, (_, u) in enumerate(commands, start=1):
            until = min(stop, commands[i][0]) if i < len(commands) else stop
            if until > start + 1e-9:
                discrete.advance(
                    model.functions, model.space.layout, x, u, self.p,
                    until - start, model.max_step, discrete.RK4, self._work,
                )  # fmt: skip
                start = until
