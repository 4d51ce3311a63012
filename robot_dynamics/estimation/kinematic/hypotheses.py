"""A bank of hypotheses on why the gyro and the wheels disagree.

Over a window of time T, in which the wheels count a turn Θ and a distance D,

    the gyro's turn - Θ = b T - e₂ Θ - e₃ D + noise.

The gyro's bias b and the wheels' errors e₂ and e₃ may be far larger than their priors say, and the
wheels may skid. Each such case gets a three-state Kalman filter, and is scored by the likelihood
of its innovations: multiple-model adaptive estimation. The main filter follows the likeliest.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.signals import Array

# Each row is a hypothesis: its log prior odds; the factors on the priors of b and e₃; the mean of
# e₂, what is added to its std, and its random walk [1/√rad]; the wheels' skid as a share of their
# motion; and their noise [rad/s] whenever they roll. Skid and a large bias are never combined,
# since a gyro that reads a constant could then explain any wheels.
_LOG_PRIOR, _BIAS, _PULL, _MEAN, _STD, WALK, SKID, _NOISE = np.transpose(
    [
        (0.0, 1, 1, 0.0, 0.0, 0.002, 0.005, 0.0),  # All is as the settings say.
        (-1.0, 1, 1, 0.25, 0.25, 0.005, 0.005, 0.0),  # The wheels overstate each turn alike.
        (-1.5, 1, 1, 0.25, 0.25, 0.02, 0.05, 0.005),  # They also slip a little.
        (-1.5, 1, 1, 0.35, 0.25, 0.05, 0.25, 0.03),  # They skid, as a tracked base does.
        (-4.0, 1, 1, 0.0, 0.0, 0.0, 0.5, 0.15),  # Their turn rate says nothing.
        (-3.0, 5, 5, 0.0, 0.0, 0.002, 0.005, 0.0),  # The bias or the pull is large,
        (-7.0, 30, 10, 0.0, 0.0, 0.002, 0.005, 0.0),  # or very large.
    ]
)
_TURN_PER_METRE = 0.2  # [rad/m] that skids as much as driving straight does
_STRAIGHT = 0.1  # [rad/s] above which wheels turn, however fast they roll
_OUTLIER_COST = -2.0 * math.log(0.01 / 0.1)  # One window in a hundred is off by about 0.1 rad.
_MIN_GRIP = 0.2  # The share of the wheels' turn that even a skidding base makes.
_SKID_WINDOWS = 8.0  # for which skid lasts, so that it averages out more slowly than noise
_SIGMAS = 3.0  # from which the wheels' turn is more than noise
_MAX_EVIDENCE = 12.0  # log odds against a hypothesis, so that it can return when the ground changes
_SWITCH_ODDS = 1.0  # log odds by which a hypothesis must lead to take over
_LARGE_BIAS_ODDS = 3.0  # more for a large bias: a false one is worse than no filter at all


class Window(NamedTuple):
    """What the wheels have counted in a short time. All but the duration are zero if they stood."""

    duration: float  # [s]
    turn: float = 0.0  # [rad]
    distance: float = 0.0  # [m] forward
    variance: float = 0.0  # of the turn
    turning: float = 0.0  # [rad] either way
    travel: float = 0.0  # [m] in any direction


class Bank(NamedTuple):
    """Each hypothesis's estimate of (b, e₂, e₃). It is never changed once made."""

    means: Array  # (hypotheses, 3)
    covariances: Array  # (hypotheses, 3, 3)
    log_weights: Array = _LOG_PRIOR
    best: int = 0
    # The best one's factors of (b, e₂, e₃) and its variance of the wheels' turn in the last
    # window. None if it took that window for an outlier.
    fit: tuple[Array, float] | None = None
    # What the other hypotheses add to the variance of the best one's bias.
    bias_variance: float = 0.0

    @staticmethod
    def from_prior(stds: Array) -> Bank:
        """Return the bank for these standard deviations of b, e₂ and e₃."""
        each = np.column_stack((stds[0] * _BIAS, stds[1] + _STD, stds[2] * _PULL))
        return Bank(np.outer(_MEAN, (0.0, 1.0, 0.0)), each[:, :, None] ** 2 * np.eye(3))

    def with_bias_step(self, variance: float) -> Bank:
        return self._replace(covariances=self.covariances + np.diag((variance, 0.0, 0.0)))

    def updated(self, window: Window, gyro_turn: float, variance: float, suspect: bool) -> Bank:
        """Learn from the gyro's turn [rad] in a window, given its variance.

        If the wheels' turn is `suspect`, only the hypothesis that it says nothing explains it.
        """
        duration, turn, distance, white, turning, travel = window
        motion, grips = (
            turning + _TURN_PER_METRE * travel,
            np.maximum(1.0 - self.means[:, 1], _MIN_GRIP),
        )
        floor = grips**2 * white + variance
        skids = (SKID * grips * motion) ** 2 + (_NOISE * duration * (motion > 0)) ** 2
        h = np.tile((duration, -turn, -distance), (len(grips), 1))
        residuals, P = gyro_turn - turn - (self.means * h).sum(axis=1), self.covariances.copy()
        P[:, 1, 1] += WALK**2 * abs(turn)
        S = np.einsum("ki,kij,kj->k", h, P, h) + floor + skids
        costs = residuals**2 / S + np.log(S)
        fits = (costs < _OUTLIER_COST) & ((_NOISE > 0) | (not suspect))
        # Each is scored against its own floor, or skid would win by shrinking the wheels' noise.
        scores = self.log_weights - 0.5 * (np.where(fits, costs, _OUTLIER_COST) - np.log(floor))
        scores = np.maximum(scores - scores.max(), _LOG_PRIOR - _MAX_EVIDENCE)

        # The wheels' noise must not stay in a factor, where it would seem to show that they skid.
        h[:, 1] -= residuals * (floor - variance + skids) / (S * grips)
        h[:, 1] *= turn**2 > _SIGMAS**2 * white
        noises, Ph = floor + _SKID_WINDOWS * skids, np.einsum("kij,kj->ki", P, h)
        S = (Ph * h).sum(axis=1) + noises
        gains = Ph * (fits / S)[:, None]
        # Skid may vary in any way, so a turn of wheels that skid must not move the bias (Schmidt).
        skidding = (_STD > 0) & (turning > min(_TURN_PER_METRE * travel, _STRAIGHT * duration))
        gains[skidding, 0] = 0.0
        shared = gains[:, :, None] * Ph[:, None]
        P += S[:, None, None] * gains[:, :, None] * gains[:, None] - shared - shared.swapaxes(1, 2)
        means, noises = self.means + gains * residuals[:, None], noises + skidding * turning**2

        merits = scores - _LARGE_BIAS_ODDS * (_BIAS > 1)
        merits[self.best] += _SWITCH_ODDS
        best = int(merits.argmax())
        errors = P[:, 0, 0] + (means[:, 0] - means[best, 0]) ** 2
        excess = np.average(errors, weights=np.exp(scores)) - errors[best]
        fit = (h[best], noises[best] - variance) if fits[best] else None
        return Bank(means, P, scores, best, fit, max(0.0, float(excess)))
