"""Pass an estimator's corrections on to a flying controller no faster than their noise allows.

An estimate changes for two reasons. The vehicle moves, which an IMU shows at once and with little
noise. And each position fix corrects the estimate by a jump, which on a GPS is mostly noise.
Lowering all gains would calm the vehicle, but leave it to gusts and to errors in its model. So the
jumps get a low bandwidth of their own: they are held back in an offset, which then decays.
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.signals import Array, Odometry
from robot_dynamics.models.free_body import POSITION, VELOCITY

_MAX_BANDWIDTH, _MIN_BANDWIDTH = 5.0, 0.5  # [rad/s]. At the first, nothing needs to be held back.
_NOISE_BUDGET = np.array((0.7, 0.7, 1.2))  # [m/s²] along x, y and z, for an error of one σ
_MAX_DECAY = np.array((0.95, 0.95, 2.0))  # [m/s²] with which the offset decays at a low bandwidth
_DAMPING = 0.7
_DRIFT_BANDWIDTH = 0.25  # of the bandwidth, at which lasting corrections count as a disturbance
_GATE = 5.0  # σ, beyond which a correction is no noise, and is passed on at once
_SUM_TIME, _PEAK_TIME = 2.0, 10.0  # [s] over which jumps add up, and their sum's peak is kept
_MIN_GROWTH_RATE = 0.02  # [1/s] at which the position's variance grows between fixes, at least
_INTEGRATION_ERROR = 10.0  # [m/s²] by which an estimator's integration may differ from the model's
_P, _V = slice(POSITION, POSITION + 3), slice(VELOCITY, VELOCITY + 3)


class Corrections:
    """Holds back the jumps in a free body's position and velocity, in the world frame."""

    def __init__(self) -> None:
        self.bandwidths = np.full(3, _MAX_BANDWIDTH)  # [rad/s] along x, y and z
        self._active, self._variance = False, math.inf
        self._position, self._velocity = np.zeros((2, 3))  # The offset [m] and [m/s].
        self._drift = np.zeros(3)  # [m/s²] of real acceleration that the model does not predict
        self._recent, self._largest = np.zeros((2, 3))  # [m] sums of jumps

    def update(
        self, predicted: Array, x: Array, dt: float, estimate: Odometry | None
    ) -> Array | None:
        """Take the state x of an estimate, and what the model made of the one dt [s] before it.

        Return the part of the velocity's residual [m/s] that is a correction, if any is held back.
        """
        if estimate is None or not (self._active or _is_noisy(estimate)):
            self._active, self._variance = False, math.inf
            return None
        jump, residual = x[_P] - predicted[_P], x[_V] - predicted[_V]
        variance, before = float(estimate.pose_covariance[:3, :3].trace()), self._variance
        self._variance = variance
        # An estimate that was only predicted is less sure than the last one. And no force moves the
        # position by more than the change of velocity times the step.
        if variance > before * (1.0 + _MIN_GROWTH_RATE * dt) and math.hypot(*jump) <= dt * (
            math.hypot(*residual) + _INTEGRATION_ERROR * dt
        ):
            jump[:], self._drift = 0.0, residual / dt
        covariances = estimate.pose_covariance, estimate.twist_covariance
        stds = np.sqrt(np.fmax([C.diagonal()[:3] for C in covariances], 1e-18))
        self._choose_bandwidths(jump, dt, *stds)
        held = self.bandwidths < _MAX_BANDWIDTH
        jump, correction = held * np.clip(
            (jump, residual - self._drift * dt), -_GATE * stds, _GATE * stds
        )
        self._position += jump
        self._velocity += correction

        decay = self._decay(dt)
        self._drift += _DRIFT_BANDWIDTH * self.bandwidths * decay * dt
        self._velocity -= decay * dt
        self._position += self._velocity * dt
        self._active = bool(held.any() or np.abs(decay).max() > 1e-3)
        return correction if self._active else None

    def absorb(self, share: float) -> None:
        """Note that the model has taken over this share of the unpredicted acceleration."""
        self._drift *= 1.0 - share

    def hold(self, position: Array, velocity: Array) -> None:
        """Hold these horizontal errors back too, where the estimate is noisy."""
        # They show the noise as a jump would, and slow fixes may have made none yet.
        shown = np.abs(self._position + position)[:2].max()
        self._largest[:2] = np.maximum(self._largest[:2], shown)
        for offset, error in ((self._position, position), (self._velocity, velocity)):
            offset[:2] += (self.bandwidths[:2] < _MAX_BANDWIDTH) * self._active * error[:2]

    def smoothed(self, x: Array) -> Array:
        """Return a state without the corrections that are still held back."""
        if self._active:
            x = x.copy()
            x[_P] -= self._position
            x[_V] -= self._velocity
        return x

    def _decay(self, dt: float) -> Array:
        """Return the acceleration [m/s²] with which the offset decays during this step."""
        w = self.bandwidths
        limit = _MAX_DECAY / (1.0 + 1e-6 - (w / _MAX_BANDWIDTH) ** 2)
        # Far out the offset closes at a speed from which half of the limit stops it.
        rate = np.minimum(w / (2.0 * _DAMPING), np.sqrt(limit / (_sizes(self._position) + 1e-9)))
        decay = 2.0 * _DAMPING * w * (rate * self._position + self._velocity)
        decay /= 1.0 + w * dt * (2.0 * _DAMPING + w * dt)  # Implicit Euler, for slow estimates.
        limited: Array = decay / np.maximum(1.0, _sizes(decay) / limit)
        return limited

    def _choose_bandwidths(self, jump: Array, dt: float, position: Array, velocity: Array) -> None:
        """Choose each bandwidth w for both σ, so that w² σ_p + 2 ζ w σ_v is `_NOISE_BUDGET`."""
        # A large covariance alone shakes nothing: dead reckoning has one, and makes no jumps.
        self._recent += jump - self._recent * min(dt / _SUM_TIME, 1.0)
        self._largest = np.maximum(np.abs(self._recent), self._largest * math.exp(-dt / _PEAK_TIME))
        self._largest[:2] = self._largest[:2].max()
        shown = np.clip(2.0 * self._largest / position, 1e-9, 1.0)
        a, b = shown * position, shown * _DAMPING * velocity
        w = _NOISE_BUDGET / (b + np.sqrt(b * b + a * _NOISE_BUDGET))
        self.bandwidths = np.clip(w, _MIN_BANDWIDTH, _MAX_BANDWIDTH)


def _sizes(vector: Array) -> Array:
    """Return the length of the horizontal part for x and y, and that of the vertical one for z."""
    x, y, z = vector.tolist()
    return np.array((math.hypot(x, y), math.hypot(x, y), abs(z)))


def _is_noisy(estimate: Odometry) -> bool:
    """Tell quickly whether the covariances could call for a lower bandwidth."""
    position = _largest_std(estimate.pose_covariance)
    velocity = _largest_std(estimate.twist_covariance)
    w = _MAX_BANDWIDTH
    return w * (w * position + 2.0 * _DAMPING * velocity) > float(_NOISE_BUDGET[0])


def _largest_std(covariance: Array) -> float:
    """Return the largest standard deviation of the first three coordinates."""
    return math.sqrt(max(0.0, covariance.item(0, 0), covariance.item(1, 1), covariance.item(2, 2)))
