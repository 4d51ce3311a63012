"""Estimate how a robot differs from its model, and detect when that changes.

A Kalman filter estimates the parameters of `Causes`. For each change and each recent onset, a
generalised likelihood ratio tests whether a jump then would explain the innovations since (the
method of Willsky and Jones). If so, the filter goes back, lets that group jump, and runs again.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.core.signals import Array
from robot_dynamics.robots.arm.twin.balance import Measurement
from robot_dynamics.robots.arm.twin.causes import Causes

_MAX_AGE = 30  # steps back that a jump is looked for
_SMEARED_STEPS = 3  # steps over which the window smears a jump, which are left out
_MIN_MARGIN = 8.0  # in squared sigmas, by which a jump must beat those of all other groups
_DRIFT = 0.005  # [units/√s] of each change
_JUMP_STD = 5.0  # A jump's prior deviation, in multiples of its first estimate, or of a unit.
_ROUGHNESS = 0.1  # Share of dry friction that varies from step to step.
_ADAPTATION_RATE = 0.02  # per step, at which the assumed noise follows that of the innovations


class _Belief(NamedTuple):
    x: Array  # The parameters, and then the last batch's error.
    P: Array
    excess: Array  # (joints,) how many times its predicted variance the noise has; at least 1
    steps: int


class Finding(NamedTuple):
    """The one change that best explains a group's."""

    cause: int  # In `Causes.changes`.
    size: float  # In its units.
    sigmas: float
    fit: float  # The share of the group's evidence that it explains.


class ChangeDetector:
    """The filter and its tests for a jump.

    `residual` is the latest effort [N·m] that the baseline leaves over; NaN where unknown.
    """

    def __init__(self, causes: Causes) -> None:
        self._causes, n, count = causes, len(causes.friction), len(causes.changes)
        variances = np.concatenate((np.full(count, _DRIFT**2), np.ones(causes.size - count + n)))
        self._belief = _Belief(np.zeros(len(variances)), np.diag(variances), np.ones(n), 0)
        self._history: deque[tuple[_Belief, Measurement]] = deque(maxlen=_MAX_AGE + 1)
        self._forget_jumps()
        self.residual = np.full(n, np.nan)

    @property
    def frictions(self) -> Array:
        """Each joint's dry friction at the start, as learnt."""
        return self._causes.frictions(self._belief.x, self._belief.P)[0]

    def take(self, measured: Measurement, sigmas: float) -> None:
        """Learn from one step, and accept a jump that stands out by so many sigmas."""
        self._step(measured)
        ratios = self._ratios()
        scores = np.array([ratios[:, group].max() for group in self._causes.groups])
        second, best = np.sort(scores)[-2:]
        age, index = np.unravel_index(ratios.argmax(), ratios.shape)
        clear = best - second > _MIN_MARGIN or best > 4.0 * sigmas**2
        if best > sigmas**2 and clear and age >= _SMEARED_STEPS:
            size = self._correlation[age, index] / self._information[age, index]
            self._jump(self._causes.groups[scores.argmax()], int(age), size)

    def unsettled(self, sigmas: float) -> bool:
        """Tell whether a jump stands out that is too young, or too ambiguous, to be accepted."""
        return bool(self._ratios().max() > sigmas**2)

    def finding(self, group: NDArray[np.intp]) -> Finding:
        """Return the change that best explains a group's estimate."""
        x, precision = self._belief.x[group], np.linalg.inv(self._belief.P[np.ix_(group, group)])
        weighted, weights = precision @ x, np.abs(precision.diagonal())
        ratios = weighted**2 / weights
        # Until a joint turns round its causes look alike, and the first is the likeliest.
        best = np.argmax(ratios > ratios.max() - _MIN_MARGIN)
        fit = ratios[best] / max(x @ weighted, 1e-12)
        return Finding(int(group[best]), weighted[best] / weights[best], ratios[best] ** 0.5, fit)

    def _ratios(self) -> Array:
        """Return each jump's evidence in squared sigmas, by age and cause."""
        return self._correlation**2 / (self._information + 1e-9)

    def _forget_jumps(self) -> None:
        """By a jump's age and cause: the error that it leaves in x, and its test's two sums."""
        shape = _MAX_AGE, len(self._causes.changes)
        self._errors = np.zeros((*shape, len(self._belief.x)))
        self._correlation, self._information = np.zeros(shape), np.zeros(shape)

    def _jump(self, group: NDArray[np.intp], age: int, size: float) -> None:
        again = list(self._history)[-age - 2 :]
        self._belief = again[0][0]
        self._belief.P[group, group] += (_JUMP_STD * max(abs(size), 1.0)) ** 2
        self._history.clear()
        self._forget_jumps()
        for i, (_, measured) in enumerate(again):
            self._step(measured._replace(unobserved=measured.unobserved | (i < _SMEARED_STEPS)))

    def _step(self, measured: Measurement) -> None:
        causes, (x, P, excess, steps) = self._causes, self._belief
        self._history.append((self._belief, measured))
        n, count, size, span = len(excess), len(causes.changes), causes.size, measured.span
        P, changes = P.copy(), np.arange(count)
        P[changes, changes] += _DRIFT**2 * span
        P[causes.torques, causes.torques] += measured.walk / causes.torque_unit**2
        H = np.hstack((measured.columns, -np.eye(n)))
        innovation = measured.impulse - H @ x

        _, friction, margin = causes.frictions(x, P)
        rough = _ROUGHNESS * span * np.maximum(friction, causes.friction_unit)
        band = (friction + margin) * measured.stuck
        white = measured.variance + rough**2
        white += (excess - 1.0) / np.linalg.inv(measured.error + np.diag(white)).diagonal()
        prior, noise = H @ P @ H.T, measured.error + np.diag(white)
        S = prior + noise + np.diag(band**2)
        # Stiction holds any effort within its band for good, which no averaging would remove.
        resting = measured.stuck > 0.5 * span
        held = resting & (prior.diagonal() < band**2 + noise.diagonal())
        held &= np.abs(innovation) < 2.0 * band + 4.0 * np.sqrt(noise.diagonal())
        innovation -= resting * np.clip(innovation, -band, band)
        seen = ~(measured.unobserved | held)
        left = measured.impulse - measured.columns[:, count:] @ x[count:size]
        self.residual = np.where(measured.unobserved, np.nan, left / span)

        H, innovation = H[seen], innovation[seen]
        precision = np.asarray(np.linalg.inv(S[np.ix_(seen, seen)]), dtype=np.float64)
        cross = np.vstack((P[:size] @ H.T, measured.error[:, seen]))
        gain, weighted = cross @ precision, precision @ innovation
        P[size:], P[:, size:] = 0.0, 0.0
        P[size:, size:] = measured.error
        P -= gain @ cross.T
        x = np.concatenate((x[:size], np.zeros(n))) + gain @ innovation
        nis, excess = np.minimum(weighted**2 / precision.diagonal(), 9.0), excess.copy()
        excess[seen] *= 1.0 + max(_ADAPTATION_RATE, 1.0 / (steps + 5)) * (nis - 1.0)
        self._belief = _Belief(x, 0.5 * (P + P.T), np.maximum(excess, 1.0), steps + 1)
        self._test(H, gain, precision, weighted)

    def _test(self, H: Array, gain: Array, precision: Array, weighted: Array) -> None:
        """Age each jump by a step, start a new one for each cause, and update each one's test."""
        for sums in (self._errors, self._correlation, self._information):
            sums[1:], sums[0] = sums[:-1], 0.0
        self._errors[0] = np.eye(*self._errors.shape[1:])
        signatures = self._errors @ H.T
        self._correlation += signatures @ weighted
        self._information += ((signatures @ precision) * signatures).sum(axis=2)
        self._errors[:, :, self._causes.size :] = 0.0
        self._errors -= signatures @ gain.T
