"""A filter for each joint of a floating robot, which integrates its measured speed.

Contact makes a joint's acceleration unknown, so its speed is taken as it is measured. A missing
speed is found from the positions. A reading that the outlier gate holds back counts as missing.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.signals import EMPTY, SECOND, JointState, finite
from robot_dynamics.estimation.outliers import Limits, OutlierGate

_MEAN_SPEED_SHARE = 0.1  # of a change in speed between two samples, by which its mean may be off
_JUMP_SIGMAS = 4.0  # A position that misses by this many σ has jumped.
_OUTLIER_SIGMAS = 8.0  # σ by which a reading must be out of reach to be held back
# What a joint can do between two samples: the change of its speed [rad/s or m/s], and how far its
# mean speed may lie outside those at the two ends, at once and with time [1/s].
_SPEED_JUMP, _OVERSHOOT, _OVERSHOOT_RATE = 30.0, 3.0, 100.0
_GATE_SPEED = 10.0  # [rad/s or m/s]. A position that suddenly moves faster is held back.
_GATE_SIGMAS = 3.0  # times a reading's RMS step, on top of that
_SMOOTHING = 0.6  # Weight of the newest difference of positions, in a speed that is not measured.
_COASTING_TIME = 0.05  # [s] in which the speed of a joint without any reading dies away
_MAX_AGE = SECOND // 2  # The age from which a joint's speed says nothing about its position.


@kernel
def _blend(
    last: Array,
    dt: float,
    noise: Array,
    variances: Array,
    sample: Array,
    out: Array,
    counts: Array,
) -> None:
    """Set `out` to the posterior, and renew the variances of its positions.

    Each position in `sample` that has jumped becomes NaN. `counts` become the number of such
    positions, and of speeds that are not measured.
    """
    n = len(variances)
    counts[0] = counts[1] = 0.0
    for i in range(n):
        position, speed, before = sample[i], sample[n + i], last[n + i]
        measured = not math.isnan(speed)
        counts[1] += not measured
        speed = speed if measured else before

        # Compare the position with where these speeds could have taken the joint.
        expected = last[i] + 0.5 * dt * (before + speed)
        variance = variances[i] + dt**2 * (noise[n + i] + _MEAN_SPEED_SHARE * (speed - before) ** 2)
        leeway = 0.5 * abs(speed - before) + (_OVERSHOOT if measured else _SPEED_JUMP)
        reach = dt * (leeway + _OVERSHOOT_RATE * dt) + _OUTLIER_SIGMAS * math.sqrt(
            variance + noise[i]
        )
        residual = position - expected
        jumped = abs(residual) > reach
        if jumped:
            sample[i], counts[0] = math.nan, counts[0] + 1.0

        if math.isnan(position):
            speed *= 1.0 if measured else math.exp(-dt / _COASTING_TIME)
            position, variances[i] = expected, variance
        elif jumped or math.isnan(residual):
            variances[i] = noise[i]
        elif measured:
            variance = (
                residual**2 if residual**2 > _JUMP_SIGMAS**2 * (variance + noise[i]) else variance
            )
            gain = variance / (variance + noise[i])
            position, variances[i] = expected + gain * residual, (1.0 - gain) * variance
        else:
            speed, variances[i] = speed + _SMOOTHING * residual / dt, noise[i]
        out[i], out[n + i] = position, speed


class JointFilter:
    """Filters the joints that `term`, the encoders' measurement, picks out of a signal.

    It has no `position` or `velocity` until each joint's position has been measured.
    """

    def __init__(self, term: Any, names: tuple[str, ...]) -> None:
        self.term, self._names, self._noise, n = term, names, term.noise, len(names)
        self.position_std, self._measured_std = np.sqrt(term.noise.reshape(2, n).max(axis=1))
        steps = _OUTLIER_SIGMAS * np.sqrt(2.0 * term.noise) + np.repeat((0.0, _SPEED_JUMP), n)
        self._limits, self._counts = Limits(steps, np.repeat((_GATE_SPEED, 0.0), n)), np.zeros(2)

    def reset(self, rejected: list[str]) -> None:
        """Forget all samples. From now on, add "joint_states" to `rejected` for each outlier."""
        self._rejected, self._last = rejected, EMPTY
        self.stamp: int | None = None  # Of the newest sample.
        self.position = self.velocity = EMPTY
        self.speed_std = self._measured_std  # The noise of the least certain speed.

    def take(self, signal: JointState) -> JointState:
        """Learn from a sample, unless it is no newer than the last, and return its valid part.

        A position that is held back becomes NaN. A speed that is missing or held back gives way to
        the estimate.
        """
        n, stamp, sample = len(self._names), signal.stamp, self.term.values(signal)
        if self.stamp is None or stamp - self.stamp > _MAX_AGE:
            self._gate = OutlierGate(2 * n, self._limits, _GATE_SIGMAS)
            self._gate.check(signal, sample)
            self._variances = self._noise[:n].copy()
            state = np.concatenate((sample[:n], np.nan_to_num(sample[n:])))
            self.position = self.velocity = EMPTY
        elif stamp > self.stamp:
            dt, state = (stamp - self.stamp) / SECOND, np.empty(2 * n)
            accepted, outliers = self._gate.check(signal, sample)
            if outliers:
                self._rejected.append("joint_states")
            if not accepted:
                sample[self._gate.jumped()] = math.nan
            _blend(self._last, dt, self._noise, self._variances, sample, state, self._counts)
            (jumped, unmeasured), self.speed_std = self._counts.tolist(), self._measured_std
            if unmeasured:
                self.speed_std = max(self.speed_std, _SMOOTHING * 1.2 * self.position_std / dt)
            if jumped or unmeasured or not accepted:
                signal = JointState(stamp, self._names, sample[:n], state[n:])
        else:
            return signal
        self.stamp, self._last = stamp, state
        if len(self.position) or finite(state):
            self.position, self.velocity = state[:n], state[n:]
        return signal

    def report(self, stamp: int, speeds: Array | None) -> JointState:
        """Return the joints at another stamp, at which they have these speeds or else the last."""
        position, velocity = self.position, self.velocity if speeds is None else speeds
        if self.stamp is not None and stamp != self.stamp:
            age = min(stamp - self.stamp, _MAX_AGE) / SECOND
            position = position + 0.5 * age * (self.velocity + velocity)
        return JointState(stamp, self._names, position, velocity, EMPTY)
