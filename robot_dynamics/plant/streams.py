"""When the plant samples and releases each of its outputs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from statistics import NormalDist

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.noise import Noise
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import SECOND, Signal


def period_of(rate: float, physics_rate: int, key: str) -> int:
    """Return the period [ns] of a rate [Hz] that is a whole number of physics steps."""
    ticks = physics_rate / rate
    if round(ticks) < 1 or abs(ticks - round(ticks)) > 1e-6 * ticks:
        divisors = [n for n in range(1, physics_rate + 1) if physics_rate % n == 0]
        near = [*[n for n in divisors if n < rate][-1:], *[n for n in divisors if n > rate][:1]]
        raise InputError(
            f"{rate:g} Hz does not divide the physics rate of {physics_rate} Hz."
            f" Use {' or '.join(map(str, near))}, or change plant.rate.",
            key,
        )
    return round(ticks) * (SECOND // physics_rate)


class Stream:
    """One output: sampled each period, lost at random, and released after its delay."""

    def __init__(
        self, channel: Channel, sample: Callable[[int], Signal], dropout: float = 0.0, seed: int = 0
    ) -> None:
        self.channel = channel
        self.name, self.period, self.delay = channel.name, channel.period, channel.delay
        self.sample = sample
        self.waiting: deque[Signal] = deque()
        self.dropout = dropout
        self._threshold = NormalDist().inv_cdf(dropout) if 0 < dropout < 1 else float("inf")
        self._luck = Noise(seed, f"{channel.name} dropout", 1)

    def releases(self, now: int) -> bool:
        """Tell whether the sample stamped `now - delay` exists and is not lost."""
        stamp = now - self.delay
        if stamp % self.period or stamp < 0:
            return False
        return not (self.dropout and self._luck.row(stamp // self.period)[0] < self._threshold)
