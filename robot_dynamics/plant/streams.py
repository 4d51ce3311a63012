"""When the plant samples and releases each of its outputs."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND, Signal
from robot_dynamics.plant.truth import Truth
from robot_dynamics.sensors.sampling import Noise, Sampler


def period_of(rate: float, physics_rate: int, key: str, rounded: bool = False) -> int:
    """Return the period [ns] of a rate [Hz]. It is whole physics steps, or is `rounded` to them."""
    ticks = max(1, round(physics_rate / rate)) if rounded else physics_rate / rate
    if round(ticks) < 1 or abs(ticks - round(ticks)) > 1e-6 * ticks:
        divisors = [n for n in range(1, physics_rate + 1) if physics_rate % n == 0]
        near = [*[n for n in divisors if n < rate][-1:], *[n for n in divisors if n > rate][:1]]
        raise InputError(
            f"{rate:g} Hz does not divide the physics rate of {physics_rate} Hz."
            f" Use {' or '.join(map(str, near))}, or change plant.rate.",
            key,
        )
    return round(ticks) * (SECOND // physics_rate)


class _DelayLine(Record):
    """Keeps the latest `size` samples of a buffer, by their indexes."""

    output: SignalBuffer
    _source: SignalBuffer
    _rows: Matrix

    def __init__(self, source: SignalBuffer, size: int) -> None:
        self._source, self.output = source, SignalBuffer(source.read())
        self._rows = np.zeros((size, len(source.values)))

    @method
    def keep(self, index: int) -> None:
        copy(self._source.values, self._rows[index % len(self._rows)])

    @method
    def release(self, index: int) -> None:
        copy(self._rows[index % len(self._rows)], self.output.values)


class _SignalDelayLine(_DelayLine):
    """The same for a sampler that puts whole signals."""

    def __init__(self, source: SignalBuffer, size: int) -> None:
        super().__init__(source, size)
        self._signals: dict[int, Signal] = {}

    def keep(self, index: int) -> None:
        self._signals[index % len(self._rows)] = self._source.collect()

    def release(self, index: int) -> None:
        self.output.put(self._signals[index % len(self._rows)])


class Stream(Record):
    """One output: sampled each period, lost at random, and released after its delay."""

    period: int
    delay: int
    sampler: Sampler
    output: SignalBuffer
    _dropout: float
    _draws: Noise  # Only with a dropout.
    _line: _DelayLine | None

    def __init__(
        self,
        channel: Channel,
        make_sampler: Callable[[Truth], Sampler],
        dropout: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.channel, self.period, self.delay = channel, channel.period, channel.delay
        self._make_sampler, self._dropout = make_sampler, dropout
        if dropout:
            self._draws = Noise(seed, f"{channel.name} dropout", 1, uniform=True)

    def reset(self, truth: Truth) -> None:
        """Start afresh on a new run's truth."""
        self.sampler = sampler = self._make_sampler(truth)
        self.output = sampler.buffer
        if self.delay:
            kind = _SignalDelayLine if sampler.puts else _DelayLine
            self._line = line = kind(sampler.buffer, self.delay // self.period + 1)
            self.output = line.output

    @method
    def releases(self, now: int) -> bool:
        """Tell whether the sample stamped `now - delay` exists and is not lost."""
        stamp = now - self.delay
        index = stamp // self.period
        if stamp < 0 or index * self.period != stamp:
            return False
        if self._dropout == 0.0:
            return True
        return bool(self._draws.rows[self._draws.place(index), 0] >= self._dropout)

    @method
    def update(self, now: int) -> None:
        """Take a sample if one is due, and send the one that `releases` tells of."""
        line, index = self._line, now // self.period
        if index * self.period == now:
            self.sampler.sample(now)
            if line:
                line.keep(index)
        sent = self.releases(now)
        if line and sent:
            line.release((now - self.delay) // self.period)
        self.output.stamp, self.output.sent = now - self.delay, sent
