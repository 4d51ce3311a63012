"""What a controller's nominal model adds to an estimate: hidden states, disturbances, and delay."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.control.corrections import Corrections
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, Indices, inline
from robot_dynamics.core.parts.buffers import OdometryBuffer
from robot_dynamics.core.records.fields import IndexMatrix, Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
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
_ROOM = 8  # for commands that are under way, at first


@inline
def _absorb(x: Array, estimate: Array, p: Array, dt: float, share: float, bounds: Array) -> None:
    """Move the wrench in p by `share` of what explains the prediction's miss."""
    for i in range(3):
        for state, inertia, at, axis in (
            (VELOCITY + i, p[MASS], FORCE + i, i),
            (SPIN + i, p[INERTIA + i], TORQUE + i, 3 + i),
        ):
            low, high = bounds[0, axis], bounds[1, axis]
            miss = inertia * (estimate[state] - x[state]) / dt
            miss = clamp(miss, _OUTLIER * (low - high), _OUTLIER * (high - low))
            p[at] = clamp(p[at] + share * miss, low, high)


class Observer(Record):
    """Runs the nominal model beside the estimates, on the commands that were sent.

    States that no estimate holds, such as rotor speeds, follow the model. What the model fails to
    predict becomes the external wrench in `p`. The model includes saturation, so a saturated
    command winds nothing up. With the `odometry` in which the estimates come, their noisy
    corrections are held back.
    """

    x: Array  # The whole state at the last estimate,
    ahead: Array  # and as `predict` left it.
    p: Array
    corrections: Corrections
    _t: float
    _times: Array  # [s] at which each command takes effect,
    _inputs: Matrix  # its input,
    _count: int  # and how many there are. The first is in force.
    _functions: Indices
    _layout: IndexMatrix
    _max_step: float
    _work: Matrix

    def __init__(self, model: Model, p: Array, odometry: OdometryBuffer | None = None) -> None:
        self.p, self.corrections = p, Corrections(odometry)
        self.x, self.ahead = np.zeros((2, model.nx))
        self._times, self._inputs = np.zeros(_ROOM), np.zeros((_ROOM, model.nu))
        self._functions, self._layout = model.functions, model.space.layout
        self._max_step, self._work = model.max_step, np.empty((discrete.WORK_ROWS, model.nx))

    def start(self, t: float, x: Array, u: Array) -> None:
        """Start afresh at time t [s], from the whole state x and under the input u."""
        self.corrections.clear()
        self._t, self.x[:] = t, x
        self._times[0], self._inputs[0], self._count = -math.inf, u, 1

    @method
    def sent(self, effective: float, u: Array) -> None:
        """Note a command that takes effect at this time [s]."""
        if self._count == len(self._times):
            self._make_room()
        self._times[self._count] = effective
        copy(u, self._inputs[self._count])
        self._count += 1

    @method
    def update(self, t: float, estimate: Array, bandwidth: float, bounds: Matrix) -> None:
        """Learn at this bandwidth [rad/s] from a body state, within the wrench bounds (2, 6)."""
        x, corrections, dt = self.x, self.corrections, t - self._t
        self._run(x, max(self._t, t - _MAX_GAP), t)
        if 0.0 < dt <= _MAX_GAP:
            share = -math.expm1(-bandwidth * dt)
            if corrections.update(x, estimate, dt):
                for i in range(3):
                    x[VELOCITY + i] += corrections.kick[i]  # No force caused that.
                corrections.absorb(share)
            _absorb(x, estimate, self.p, dt, share, bounds)
        for i in range(BODY_SIZE):
            x[i] = estimate[i]
        self._t = t

        times, inputs, over = self._times, self._inputs, 0
        while over + 1 < self._count and times[over + 1] <= t:
            over += 1
        self._count -= over
        for k in range(self._count):
            times[k] = times[k + over]
            copy(inputs[k + over], inputs[k])

    @method
    def predict(self, t: float) -> None:
        """Set `ahead` to the whole state at a time [s] no earlier than the last estimate."""
        copy(self.x, self.ahead)
        self._run(self.ahead, self._t, t)

    @method
    def _run(self, x: Array, start: float, stop: float) -> None:
        for k in range(self._count):
            until = min(stop, self._times[k + 1]) if k + 1 < self._count else stop
            if until > start + 1e-9:
                discrete.advance(
                    self._functions, self._layout, x, self._inputs[k], self.p,
                    until - start, self._max_step, discrete.RK4, self._work,
                )  # fmt: skip
                start = until

    def _make_room(self) -> None:
        self._times, self._inputs = np.tile(self._times, 2), np.tile(self._inputs, (2, 1))
