"""Compare the gyro with the wheels, to learn the gyro's bias and the wheels' errors.

The heading is the gyro's. The wheels' turn rate enters only here, summed over a short window.
Wheels that stand give a zero-velocity update. Wheels that roll count as much as `hypotheses` says.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.signals import Array
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kinematic.hypotheses import WALK, Bank, Window
from robot_dynamics.estimation.kinematic.model import (
    GYRO,
    GYRO_SCALE,
    GYRO_TURN,
    PULL_ERROR,
    TURN_ERROR,
    YAW,
    YAW_BIAS,
    reset_variances,
)

Correct = Callable[[Belief, Array, Array, Array], tuple[Belief, float]]

_ERRORS = np.array((YAW_BIAS, TURN_ERROR, PULL_ERROR))  # The states that the bank estimates.
_MIN_DURATION, _MIN_STEPS = 0.4, 4  # [s] and steps of a window
_LATENCY = 0.03  # [s] by which the two sensors' stamps may disagree
_STILL_SPEED, _MAX_NOISE = 0.002, 0.15  # [m/s or rad/s]: the mean and the peak of standing wheels
_SIGMAS = 4.0  # from which the wheels have moved, or refute a turn
_GYRO_SIGMAS = 3.0  # from which the gyro's reading has changed
_CREEP_NOISE_FACTOR = 3.0  # on the wheels' variance in a slow turn, so that noise is no skid
_STOP_MEMORY = 10.0  # [s] over which the turn of wheels that seem to stand is added up
# How far [rad/s] the bias of a standing robot's gyro may step, and how fast that grows with the
# time [s] for which it stays. More than this is a robot that is being turned.
_BIAS_STEP, _BIAS_STEP_GROWTH, _MAX_BIAS_STEP = 0.02, 0.002, 0.12
_STEADY_TIME = 1.0  # [s] for which nobody turns a robot at a rate that is constant within the noise


class _Stop(NamedTuple):
    """A time in which the wheels seem to stand and the gyro's reading is steady.

    Noise can hide a slow turn in each window, but not in the sum of many.
    """

    rate: float = math.nan  # [rad/s], the gyro's mean reading
    duration: float = 0.0  # [s]
    span: float = 0.0  # [s] that the following sums remember
    turn: float = 0.0  # [rad] of the wheels
    variance: float = 0.0
    held: bool = False  # Whether the heading has been held.

    def extended(self, window: Window, rate: float, std: float) -> _Stop:
        """Add a window in which the gyro read this rate, or begin a new stop with it."""
        old = self if abs(rate - self.rate) < _GYRO_SIGMAS * std else _Stop(rate)
        kept = math.exp(-window.duration / _STOP_MEMORY)
        span = kept * old.span + window.duration
        return _Stop(
            old.rate + (rate - old.rate) * window.duration / span,
            old.duration + window.duration,
            span,
            kept * old.turn + window.turn,
            kept**2 * old.variance + window.variance,
            old.held,
        )

    def creeps(self) -> bool:
        return abs(self.turn) > _STILL_SPEED * self.span + _SIGMAS * math.sqrt(self.variance)

    def refutes(self, rate: float) -> bool:
        """Tell whether the wheels show, beyond their noise, that they did not turn at this rate."""
        return (self.turn - rate * self.span) ** 2 - self.turn**2 > _SIGMAS**2 * self.variance


class Calibration(NamedTuple):
    """The open window, and what earlier ones have shown. It is never changed once made."""

    bank: Bank
    bias_walk: float  # [rad²/s³]
    samples: tuple[tuple[float, ...], ...] = ()  # The time [s], v_x, v_y and ω_z of each.
    at_rest: bool = False  # Whether they have all read exactly zero.
    noise: float = 0.0  # The variance of the wheels' turn in the last window.
    stop: _Stop = _Stop()
    has_stood: bool = False
    has_turned: bool = False  # Whether the wheels' turn rate has ever been other than zero.

    @staticmethod
    def from_prior(variances: Array, density: Array) -> Calibration:
        """Return the first one, for a filter with this prior and this process noise."""
        return Calibration(Bank.from_prior(np.sqrt(variances[_ERRORS])), density[YAW_BIAS])

    def restarted(self, belief: Belief, sample: tuple[float, ...]) -> Calibration:
        """Begin a window with a sample. This clears `gyro_turn` in the belief."""
        belief.x[1 + GYRO_TURN] = belief.P[GYRO_TURN] = belief.P[:, GYRO_TURN] = 0.0
        return self._replace(samples=(sample,), at_rest=not any(sample[1:]))

    def started_at_rest(
        self, belief: Belief, variance: float, correct: Correct
    ) -> tuple[Belief, Calibration]:
        """Take the gyro's first reading, of this variance, as a measurement of its bias."""
        rate, H = belief.x[1 + GYRO + 2], np.eye(1, len(belief.P), YAW_BIAS)
        bank = self.bank.updated(Window(1.0), rate, variance, suspect=False)
        if bank.best != self.bank.best or not bank.fit:
            return belief, self
        posterior = correct(belief, rate - H @ belief.x[1:], H, np.array([[variance]]))[0]
        return posterior, self._replace(bank=bank)

    def extended(
        self, belief: Belief, sample: tuple[float, ...], correct: Correct
    ) -> tuple[Belief, Calibration]:
        """Add a sample, and correct the belief if that fills the window. It may change `belief`."""
        samples = (*self.samples, sample)
        if len(samples) <= _MIN_STEPS or sample[0] - samples[0][0] < _MIN_DURATION:
            at_rest = self.at_rest and not any(sample[1:])
            return belief, self._replace(samples=samples, at_rest=at_rest)
        belief, learnt = self._closed(belief, np.transpose(samples), correct)
        return belief, learnt.restarted(belief, sample)

    def _closed(self, belief: Belief, rows: Array, correct: Correct) -> tuple[Belief, Calibration]:
        (x, P), twists, dt = belief[:2], rows[1:], np.diff(rows[0])
        duration, means = float(dt.sum()), 0.5 * (twists[:, 1:] + twists[:, :-1])
        sums, travels = means @ dt, np.abs(means) @ dt
        noises = 0.5 * np.mean(np.diff(twists) ** 2, axis=1) * (dt @ dt)
        variance = max(noises[2], self.noise) + (_LATENCY * (twists[2, -1] - twists[2, 0])) ** 2
        window = Window(duration, sums[2], sums[0], variance, travels[2], math.hypot(*travels[:2]))
        still = np.abs(sums) <= _STILL_SPEED * duration + _SIGMAS * np.sqrt(noises)

        bias, bias_variance = x[1 + YAW_BIAS], P[YAW_BIAS, YAW_BIAS] + 1e-16
        drift = x[1 + GYRO_TURN] / duration  # The gyro's mean reading, less its bias.
        gyro_variance = P[GYRO_TURN, GYRO_TURN] - P[GYRO_TURN, YAW_BIAS] ** 2 / bias_variance
        stop, step = _Stop(), 0.0
        if still[:2].all() and np.abs(twists).max() < _MAX_NOISE:
            scaling = P[GYRO_TURN, GYRO_SCALE] ** 2 / (P[GYRO_SCALE, GYRO_SCALE] + 1e-16)
            std = math.sqrt(max(gyro_variance - scaling, 0.0)) / duration
            stop = self.stop.extended(window, bias + drift, std)
        if stop.creeps():  # If this slow turn was taken for bias, that is learnt anew.
            step, stop = stop.held * stop.turn / stop.span, stop._replace(held=False)
            window = window._replace(variance=_CREEP_NOISE_FACTOR * variance)
        elif stop.duration and still[2]:
            if (drift * duration) ** 2 > _GYRO_SIGMAS**2 * P[GYRO_TURN, GYRO_TURN]:
                if not self._bias_has_stepped(stop, window, bias, math.sqrt(bias_variance)):
                    return belief, self._replace(stop=stop, noise=noises[2])
                step = drift
            window, stop = Window(duration), stop._replace(held=True)

        if step:
            effects = P[YAW_BIAS] / bias_variance  # of a bias that has been there from the start
            if self.has_stood:
                effects = np.zeros(len(P))
                effects[[YAW_BIAS, GYRO_TURN, YAW]] = 1.0, -duration, -stop.span
            P += (10.0 * step) ** 2 * np.outer(effects, effects)
        has_turned = self.has_turned or window.turning > 0
        # Some drivers leave the turn rate at zero.
        suspect = window.travel > 0 and not has_turned and abs(bias + drift) > _MAX_BIAS_STEP
        bank = self.bank.with_bias_step((10.0 * step) ** 2 + self.bias_walk * duration)
        bank = bank.updated(window, (bias + drift) * duration, gyro_variance, suspect)
        if bank.best != self.bank.best:
            belief = _switched(belief, bank, correct)
        elif bank.fit:
            belief.P[TURN_ERROR, TURN_ERROR] += WALK[bank.best] ** 2 * abs(window.turn)
            belief = _corrected(belief, window, *bank.fit, correct)
        has_stood = self.has_stood or stop.held
        return belief, self._replace(
            bank=bank, noise=noises[2], stop=stop, has_stood=has_stood, has_turned=has_turned
        )

    def _bias_has_stepped(self, stop: _Stop, window: Window, bias: float, std: float) -> bool:
        """Tell whether a standing robot's gyro reads a new bias, and not a turn by hand."""
        largest = min(_BIAS_STEP + _BIAS_STEP_GROWTH * stop.duration, _MAX_BIAS_STEP) + 10.0 * std
        small = abs(stop.rate - bias) < largest or abs(stop.rate) < abs(bias)
        first = not self.has_stood and stop.duration > _STEADY_TIME
        steady = stop.duration > window.duration
        return (small or first) and steady and stop.refutes(stop.rate - bias)


def _corrected(belief: Belief, window: Window, h: Array, noise: float, correct: Correct) -> Belief:
    """Measure that gyro_turn = (1 - e₂) Θ - e₃ D, with a hypothesis's factors and noise."""
    s, H = belief.x[1:], np.zeros((1, len(belief.P)))
    H[0, GYRO_TURN], H[0, _ERRORS[1:]] = 1.0, -h[1:]
    turn = (1.0 - s[TURN_ERROR]) * window.turn - s[PULL_ERROR] * window.distance
    return correct(belief, np.array([turn - s[GYRO_TURN]]), H, np.array([[noise + 1e-14]]))[0]


def _switched(belief: Belief, bank: Bank, correct: Correct) -> Belief:
    """Take the best hypothesis's errors, and revise all that the gyro's bias has caused."""
    P, covariance = belief.P, bank.covariances[bank.best] + 1e-14 * np.eye(3)
    reset_variances(P, _ERRORS[1:], 1e3)
    effects = P[YAW_BIAS] / (P[YAW_BIAS, YAW_BIAS] + 1e-16)
    P += 1e3 * covariance[0, 0] * np.outer(effects, effects)
    residual = bank.means[bank.best] - belief.x[1 + _ERRORS]
    return correct(belief, residual, np.eye(len(P))[_ERRORS], covariance)[0]
