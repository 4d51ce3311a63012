"""Pass an estimator's corrections on to a flying controller no faster than their noise allows.

An estimate changes for two reasons. The vehicle moves, which an IMU shows at once and with little
noise. And each position fix corrects the estimate by a jump, which on a GPS is mostly noise.
Lowering all gains would calm the vehicle, but leave it to gusts and to errors in its model. So the
jumps get a low bandwidth of their own: they are held back in an offset, which then decays.
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.vectors import Vec, clamp, norm, put, sub, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.parts.buffers import OdometryBuffer
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.models.free_body import POSITION, VELOCITY

_MAX_BANDWIDTH, _MIN_BANDWIDTH = 5.0, 0.5  # [rad/s]. At the first, nothing needs to be held back.
_NOISE_BUDGET = (0.7, 0.7, 1.2)  # [m/s²] along x, y and z, for an error of one σ
_MAX_DECAY = (0.95, 0.95, 2.0)  # [m/s²] with which the offset decays at a low bandwidth
_DAMPING = 0.7
_DRIFT_BANDWIDTH = 0.25  # of the bandwidth, at which lasting corrections count as a disturbance
_GATE = 5.0  # σ, beyond which a correction is no noise, and is passed on at once
_SUM_TIME, _PEAK_TIME = 2.0, 10.0  # [s] over which jumps add up, and their sum's peak is kept
_MIN_GROWTH_RATE = 0.02  # [1/s] at which the position's variance grows between fixes, at least
_INTEGRATION_ERROR = 10.0  # [m/s²] by which an estimator's integration may differ from the model's


class Corrections(Record):
    """Holds back the jumps in a free body's position and velocity, in the world frame.

    The covariances in `odometry` say how noisy the estimates are. Without it, all is passed on.
    """

    enabled: bool = True  # If not, all is passed on too.
    bandwidths: Array  # [rad/s] along x, y and z
    kick: Array  # [m/s] of the velocity's last residual that is a correction, and is held back
    _odometry: OdometryBuffer | None
    _active: bool
    _variance: float  # [m²] of the last estimate's position
    _position: Array  # The offset [m],
    _velocity: Array  # and [m/s].
    _decay: Array  # [m/s²] with which the offset decays
    _drift: Array  # [m/s²] of real acceleration that the model does not predict
    _recent: Array  # [m] sums of jumps
    _largest: Array

    def __init__(self, odometry: OdometryBuffer | None) -> None:
        self._odometry, self.bandwidths, self._memory = odometry, np.empty(3), np.empty((7, 3))
        self.kick, self._position, self._velocity, self._decay = self._memory[:4]
        self._drift, self._recent, self._largest = self._memory[4:]
        self.clear()

    def clear(self) -> None:
        """Forget all estimates so far."""
        self.bandwidths[:], self._memory[:] = _MAX_BANDWIDTH, 0.0
        self._active, self._variance = False, math.inf

    @method
    def update(self, predicted: Array, x: Array, dt: float) -> bool:
        """Take the state x of an estimate, and what the model made of the one dt [s] before it.

        Return whether anything is held back, and so whether `kick` counts.
        """
        estimate = self._odometry
        if not (estimate and self.enabled and (self._active or _is_noisy(estimate))):
            self._active, self._variance = False, math.inf
            return False
        jump = sub(vec(x, POSITION), vec(predicted, POSITION))
        residual = sub(vec(x, VELOCITY), vec(predicted, VELOCITY))
        C, drift = estimate.pose_covariance, self._drift
        before, self._variance = self._variance, C[0, 0] + C[1, 1] + C[2, 2]
        # An estimate that was only predicted is less sure than the last one. And no force moves the
        # position by more than the change of velocity times the step.
        grew = self._variance > before * (1.0 + _MIN_GROWTH_RATE * dt)
        if grew and norm(jump) <= dt * (norm(residual) + _INTEGRATION_ERROR * dt):
            jump = 0.0, 0.0, 0.0
            put(drift, 0, (residual[0] / dt, residual[1] / dt, residual[2] / dt))

        # A large covariance alone shakes nothing: dead reckoning has one, and makes no jumps.
        recent, largest = self._recent, self._largest
        for i in range(3):
            recent[i] += jump[i] - recent[i] * min(dt / _SUM_TIME, 1.0)
            largest[i] = max(abs(recent[i]), largest[i] * math.exp(-dt / _PEAK_TIME))
        largest[0] = largest[1] = max(largest[0], largest[1])

        self._active = False
        for i in range(3):
            position, velocity = std(C[i, i]), std(estimate.twist_covariance[i, i])
            self.bandwidths[i] = _bandwidth(largest[i], position, velocity, _NOISE_BUDGET[i])
            self.kick[i] = 0.0
            if self.bandwidths[i] < _MAX_BANDWIDTH:
                self._active, most = True, _GATE * velocity
                self.kick[i] = clamp(residual[i] - drift[i] * dt, -most, most)
                self._position[i] += clamp(jump[i], -_GATE * position, _GATE * position)
                self._velocity[i] += self.kick[i]
        self._let_decay(dt)
        return self._active

    @method
    def absorb(self, share: float) -> None:
        """Note that the model has taken over this share of the unpredicted acceleration."""
        for i in range(3):
            self._drift[i] *= 1.0 - share

    @method
    def hold(self, position: Vec, velocity: Vec) -> None:
        """Hold these horizontal errors back too, where the estimate is noisy."""
        # They show the noise as a jump would, and slow fixes may have made none yet.
        offset = self._position
        shown = max(abs(offset[0] + position[0]), abs(offset[1] + position[1]))
        for i in range(2):
            self._largest[i] = max(self._largest[i], shown)
            if self._active and self.bandwidths[i] < _MAX_BANDWIDTH:
                offset[i] += position[i]
                self._velocity[i] += velocity[i]

    @method
    def smooth(self, x: Array) -> None:
        """Take the corrections that are still held back out of a state."""
        for i in range(3 if self._active else 0):
            x[POSITION + i] -= self._position[i]
            x[VELOCITY + i] -= self._velocity[i]

    @method
    def _let_decay(self, dt: float) -> None:
        """Move the offset on by dt [s]. It stays active while it decays noticeably."""
        position, velocity, decay = self._position, self._velocity, self._decay
        distances = _sizes(position)
        for i in range(3):
            w = self.bandwidths[i]
            # Far out the offset closes at a speed from which half of the limit stops it.
            rate = min(w / (2.0 * _DAMPING), math.sqrt(_max_decay(w, i) / (distances[i] + 1e-9)))
            decay[i] = 2.0 * _DAMPING * w * (rate * position[i] + velocity[i])
            decay[i] /= 1.0 + w * dt * (2.0 * _DAMPING + w * dt)  # Implicit Euler, for a long dt.
        sizes = _sizes(decay)
        for i in range(3):
            w = self.bandwidths[i]
            decay[i] /= max(1.0, sizes[i] / _max_decay(w, i))
            self._drift[i] += _DRIFT_BANDWIDTH * w * decay[i] * dt
            velocity[i] -= decay[i] * dt
            position[i] += velocity[i] * dt
            self._active |= abs(decay[i]) > 1e-3


@inline
def std(variance: float) -> float:
    """Return the standard deviation. For a negative or NaN variance it is next to nothing."""
    return math.sqrt(variance if variance > 1e-18 else 1e-18)


@inline
def _bandwidth(jumps: float, position: float, velocity: float, budget: float) -> float:
    """Return the w for which w² σ_p + 2 ζ w σ_v is the budget, as far as jumps show both σ."""
    shown = clamp(2.0 * jumps / position, 1e-9, 1.0)
    a, b = shown * position, shown * _DAMPING * velocity
    return clamp(budget / (b + math.sqrt(b * b + a * budget)), _MIN_BANDWIDTH, _MAX_BANDWIDTH)


@inline
def _max_decay(bandwidth: float, axis: int) -> float:
    share = bandwidth / _MAX_BANDWIDTH
    return _MAX_DECAY[axis] / (1.0 + 1e-6 - share * share)


@inline
def _sizes(vector: Array) -> Vec:
    """Return the length of the horizontal part for x and y, and that of the vertical one for z."""
    level = math.hypot(vector[0], vector[1])
    return level, level, abs(vector[2])


@inline
def _is_noisy(estimate: OdometryBuffer) -> bool:
    """Tell quickly whether the covariances could call for a lower bandwidth."""
    position, velocity, w = 0.0, 0.0, _MAX_BANDWIDTH
    for i in range(3):
        position = max(position, std(estimate.pose_covariance[i, i]))
        velocity = max(velocity, std(estimate.twist_covariance[i, i]))
    return w * (w * position + 2.0 * _DAMPING * velocity) > _NOISE_BUDGET[0]
