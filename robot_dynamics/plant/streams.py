"""When the plant samples and releases each of its outputs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.noise import Noise
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import SECOND, Array, Signal
from robot_dynamics.plant.physics import Physics
from robot_dynamics.sensors.sensor import Sensor
from robot_dynamics.sensors.states import States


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
        self._draws = Noise(seed, f"{channel.name} dropout", 1, uniform=True)

    def releases(self, now: int) -> bool:
        """Tell whether the sample stamped `now - delay` exists and is not lost."""
        stamp = now - self.delay
        if stamp % self.period or stamp < 0:
            return False
        return not (self.dropout and self._draws.row(stamp // self.period)[0, 0] < self.dropout)


class _TrueState(States):
    def __init__(self, physics: Physics) -> None:
        self.model, self.x, self.u, self.p = physics.model, physics.x[None], physics.u, physics.p
        self._physics = physics

    def impulses(self) -> Array:
        return self._physics.delivered()


class Sampler:
    """One sensor in one run: its random numbers and its memory."""

    def __init__(self, sensor: Sensor, seed: int, period: int) -> None:
        self._sensor, self._seed, self._period = sensor, seed, period
        self._tables: dict[str, Noise] = {}

    def reset(self) -> None:
        """Forget the past."""
        self._memory: Array | None = None

    def sample(self, physics: Physics, now: int) -> Signal:
        """Return the sensor's message on the present state."""
        truth = _TrueState(physics)
        self._index = now // self._period
        if self._memory is None:
            self._memory = self._sensor.start(truth, self._noise)
        return self._sensor.publish(now, truth, self._noise, self._memory)

    def _noise(self, source: str, width: int) -> Array:
        table = self._tables.get(source)
        if table is None:
            table = self._tables[source] = Noise(self._seed, source, width)
        return table.row(self._index)
