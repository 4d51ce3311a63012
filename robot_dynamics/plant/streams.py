"""When the plant samples and releases each of its outputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND, Signal, nanoseconds
from robot_dynamics.plant.truth import Truth
from robot_dynamics.sensors.samplers import ConstantSampler, PythonSampler
from robot_dynamics.sensors.sampling import Noise, Sampler
from robot_dynamics.sensors.sensor import Sensor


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


def at_whole_steps(sensor: Sensor, physics_rate: int) -> Sensor:
    """Round the period of a sensor that reads the world, since cameras run at 15 or 30 Hz."""
    rate = physics_rate / max(1, round(physics_rate / sensor.settings.rate))
    changes = sensor.reads_world and rate != sensor.settings.rate
    return sensor.assuming(rate=rate) if changes else sensor


def sensor_streams(sensor: Sensor, physics_rate: int, seed: int) -> list[Stream]:
    """Return the stream of a sensor's samples, and those of its companions."""
    timing, tick = sensor.settings, SECOND // physics_rate
    period = period_of(timing.rate, physics_rate, "rate")
    lag = min(-(-nanoseconds(sensor.sweep_time) // tick) * tick, period)
    delay = lag + round(nanoseconds(timing.delay) / tick) * tick
    channel = Channel(
        sensor.topic, sensor.signal, period, delay, sensor.in_body_frame,
        link=sensor.link, mount=sensor.tf_frame, sensor=sensor,
    )  # fmt: skip
    sampler = partial(sensor.sampler_class() or PythonSampler, sensor, seed, period)
    streams = [Stream(channel, sampler, timing.dropout, seed, lag)]
    for topic, signal in sensor.companions().items():
        own = replace(channel, name=topic, signal=type(signal), sensor=None)
        constant = partial(ConstantSampler, signal)
        streams.append(Stream(own, constant, timing.dropout, seed, lost_with=channel.name))
    return streams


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
    lag: int  # [ns] of that delay which a sweep takes, so that the sample comes at its end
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
        lag: int = 0,
        lost_with: str = "",
    ) -> None:
        """It loses the same samples as the channel `lost_with`, if one is named."""
        self.channel, self.period, self.delay = channel, channel.period, channel.delay
        self._make_sampler, self._dropout, self.lag = make_sampler, dropout, lag
        if dropout:
            self._draws = Noise(seed, f"{lost_with or channel.name} dropout", 1, uniform=True)

    def reset(self, truth: Truth) -> None:
        """Start afresh on a new run's truth."""
        self.sampler = sampler = self._make_sampler(truth)
        self.output = sampler.buffer
        if self.delay > self.lag:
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
        line, index = self._line, (now - self.lag) // self.period
        if index >= 0 and index * self.period == now - self.lag:
            self.sampler.sample(now - self.lag)
            if line:
                line.keep(index)
        if self.lag and now % self.period == 0:
            self.sampler.begin(self.lag)
        sent = self.releases(now)
        if line and sent:
            line.release((now - self.delay) // self.period)
        self.output.stamp, self.output.sent = now - self.delay, sent
