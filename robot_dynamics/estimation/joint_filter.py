"""A filter for each joint of a floating robot, which integrates its measured speed.

Contact makes a joint's acceleration unknown, so its speed is taken as it is measured. A missing
speed is found from the positions. A reading that the outlier gate holds back counts as missing.
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.signals import EMPTY, SECOND, Signal, finite
from robot_dynamics.estimation.outliers import Limits, OutlierGate

_JOLT = 0.1  # Share of a change in speed between two samples by which its mean may be off.
_JUMP = 4.0  # A position that misses by this many σ has jumped.
_OUTLIER = 8.0  # σ by which a reading must be out of reach to be held back
# What a joint can do between two samples: the change of its speed [rad/s or m/s], and how far its
# mean speed may lie outside those at the two ends, at once and with time [1/s].
_SPEED_JUMP, _OVERSHOOT, _OVERSHOOT_RATE = 30.0, 3.0, 100.0
_GATE_SPEED = 10.0  # [rad/s or m/s]. A position that suddenly moves faster is held back.
_GATE_SIGMAS = 3.0  # times a reading's RMS step, on top of that
_SMOOTHING = 0.6  # Weight of the newest difference of positions, in a speed that is not measured.
_COASTING = 0.05  # [s] in which the speed of a joint without any reading dies away
_STALE = SECOND // 2  # The age from which a joint's speed says nothing about its position.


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
        variance = variances[i] + dt**2 * (noise[n + i] + _JOLT * (speed - before) ** 2)
        leeway = 0.5 * abs(speed - before) + (_OVERSHOOT if measured else _SPEED_JUMP)
        reach = dt * (leeway + _OVERSHOOT_RATE * dt) + _OUTLIER * math.sqrt(variance + noise[i])
        miss = position - expected
        wild = abs(miss) > reach
        if wild:
            sample[i], counts[0] = math.nan, counts[0] + 1.0

        if math.isnan(position):
            speed *= 1.0 if measured else math.exp(-dt / _COASTING)
            position, variances[i] = expected, variance
        elif wild or math.isnan(miss):
            variances[i] = noise[i]
        elif measured:
            variance = miss**2 if miss**2 > _JUMP**2 * (variance + noise[i]) else variance
            gain = variance / (variance + noise[i])
            position, variances[i] = expected + gain * miss, (1.0 - gain) * variance
        else:
            speed, variances[i] = speed + _SMOOTHING * miss / dt, noise[i]
        out[i], out[n + i] = position, speed


class JointFilter:
    """A sample is the positions and then the speeds, and `noise` holds their variances.

    It has no `position` or `velocity` until each joint's position has been measured.
    """

    def __init__(self, noise: Array) -> None:
        self._noise, self._count = noise.copy(), len(noise) // 2
        self.stamp: int | None = None  # Of the newest sample.
        self._last = self.position = self.velocity = EMPTY
        self._counts = np.zeros(2)
        self._measured_std = math.sqrt(noise[self._count :].max())
        self._position_std = math.sqrt(noise[: self._count].max())
        self.speed_std = self._measured_std  # The noise of the least certain speed.
        self.outliers = 0  # How many samples the newest one has shown to be false.

    def take(self, stamp: int, sample: Array) -> bool:
        """Learn from a sample, unless it is no newer than the last. NaN stands for no reading.

        Return whether it changed the sample: a position that is in doubt becomes NaN, and a speed
        that is missing or in doubt gives way to the estimate.
        """
        n, self.outliers, changed = self._count, 0, False
        if self.stamp is None or stamp - self.stamp > _STALE:
            steps = _OUTLIER * np.sqrt(2.0 * self._noise) + np.repeat((0.0, _SPEED_JUMP), n)
            limits = Limits(steps, rate=np.repeat((_GATE_SPEED, 0.0), n))
            self._gate = OutlierGate(2 * n, limits, _GATE_SIGMAS)
            self._gate.check(Signal(stamp), sample)
            self._variances = self._noise[:n].copy()
            state = np.concatenate((sample[:n], np.nan_to_num(sample[n:])))
            self.position = self.velocity = EMPTY
        elif stamp > self.stamp:
            dt, state = (stamp - self.stamp) / SECOND, np.empty(2 * n)
            accepted, self.outliers = self._gate.check(Signal(stamp), sample)
            if not accepted:
                sample[self._gate.jumped()] = math.nan
            _blend(self._last, dt, self._noise, self._variances, sample, state, self._counts)
            (jumped, unmeasured), self.speed_std = self._counts.tolist(), self._measured_std
            if unmeasured:
                self.speed_std = max(self.speed_std, _SMOOTHING * 1.2 * self._position_std / dt)
            if changed := bool(jumped or unmeasured or not accepted):
                sample[n:] = state[n:]
        else:
            return False
        self.stamp, self._last = stamp, state
        if len(self.position) or finite(state):
            self.position, self.velocity = state[:n], state[n:]
        return changed

    def position_at(self, stamp: int, velocity: Array) -> Array:
        """Return the positions at another stamp, at which the joints have these speeds."""
        if self.stamp is None or stamp == self.stamp:
            return self.position
        age = min(stamp - self.stamp, _STALE) / SECOND
        return self.position + 0.5 * age * (self.velocity + velocity)
