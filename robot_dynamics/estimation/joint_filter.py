"""A filter for each joint of a floating robot, which integrates its measured speed.

Contact makes a joint's acceleration unknown, so its speed is taken as it is measured.
"""

from __future__ import annotations

from robot_dynamics.jit import Array, kernel
from robot_dynamics.sensors.sensor import MIN_VARIANCE
from robot_dynamics.signals import EMPTY, SECOND

_JOLT = 0.1  # Share of a change in speed between two samples by which its mean may be off.
_JUMP = 4.0  # A position that misses by this many σ has jumped, and is believed.
_STALE = SECOND // 2  # The age from which a joint's speed says nothing about its position.


@kernel
def _blend(last: Array, dt: float, noise: Array, variances: Array, sample: Array) -> None:
    """Make the positions in `sample` the posterior, and renew their variances."""
    n = len(variances)
    for i in range(n):
        before, speed = last[n + i], sample[n + i]
        expected = last[i] + 0.5 * dt * (before + speed)
        variance = variances[i] + dt**2 * (noise[n + i] + _JOLT * (speed - before) ** 2)
        miss = sample[i] - expected
        if miss**2 > _JUMP**2 * (variance + noise[i]):
            variance = miss**2
        gain = variance / (variance + noise[i] + MIN_VARIANCE)
        sample[i], variances[i] = expected + gain * miss, (1.0 - gain) * variance


class JointFilter:
    """A sample is the positions and then the speeds, and `noise` holds their variances."""

    def __init__(self, noise: Array) -> None:
        self._noise, self._count = noise.copy(), len(noise) // 2
        self.stamp: int | None = None  # Of the newest sample.
        self._last = self.position = self.velocity = EMPTY

    def take(self, stamp: int, sample: Array) -> None:
        """Learn from a sample, unless it is no newer than the last. It keeps and changes it."""
        n = self._count
        if self.stamp is None or stamp - self.stamp > _STALE:
            self._variances = self._noise[:n].copy()
        elif stamp > self.stamp:
            _blend(self._last, (stamp - self.stamp) / SECOND, self._noise, self._variances, sample)
        else:
            return
        self.stamp, self._last, self.position, self.velocity = stamp, sample, sample[:n], sample[n:]

    def position_at(self, stamp: int, velocity: Array) -> Array:
        """Return the positions at another stamp, at which the joints have these speeds."""
        if self.stamp is None or stamp == self.stamp:
            return self.position
        age = min(stamp - self.stamp, _STALE) / SECOND
        return self.position + 0.5 * age * (self.velocity + velocity)
