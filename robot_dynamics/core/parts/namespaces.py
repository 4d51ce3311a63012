"""Several robots in one run: each one's parts in a namespace, and their plants on one clock."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.parts.buffers import Inbox, SignalBuffer, Updater
from robot_dynamics.core.parts.part import Channel, Clock, ExternalNode, Health, Outputs, Part
from robot_dynamics.core.records.record import method


def inside(namespace: str, name: str) -> str:
    """Return a name as it is seen from outside a namespace. "../" leads out of it."""
    return posixpath.normpath(posixpath.join(namespace, name))


def moved(namespace: str, channels: Sequence[Channel]) -> tuple[Channel, ...]:
    """Return channels as they are seen from outside a namespace."""
    return tuple(replace(channel, name=inside(namespace, channel.name)) for channel in channels)


def namespaced(namespace: str, part: Part) -> Part:
    """Return a part that updates on a trigger, as it is seen from outside a namespace."""
    assert part.trigger
    if isinstance(part, ExternalNode):
        trigger, *outputs = moved(namespace, (part.trigger, *part.outputs))
        return ExternalNode(inside(namespace, part.name), trigger, tuple(outputs))
    return _Namespaced(namespace, part)


class _Namespaced(Part):
    def __init__(self, namespace: str, part: Part) -> None:
        assert part.trigger
        self._part, self.name = part, inside(namespace, part.name)
        self.inputs, self.outputs = moved(namespace, part.inputs), moved(namespace, part.outputs)
        (self.trigger,), self.period = moved(namespace, [part.trigger]), part.period
        self.settings, self._prefix = part.settings, f"{namespace}/"
        self._inner = {o.name: i.name for o, i in zip(self.inputs, part.inputs, strict=True)}

    def prepare(self) -> None:
        self._part.prepare()

    def reset(self) -> None:
        self._part.real_time = self.real_time
        self._part.reset()
        self.health, self.updater = self._part.health, self._part.compiled_update()

    def receive(self, channel: str, signal: Any, now: int) -> None:
        self._part.receive(self._inner[channel], signal, now)

    def inbox(self, channel: str, sent: SignalBuffer) -> Inbox | None:
        return self._part.inbox(self._inner[channel], sent)

    def update_in_python(self, now: int) -> Outputs:
        return [(self._prefix + name, signal) for name, signal in self._part.update(now)]

    def retune(self, settings: Any) -> None:
        self._part.retune(settings)
        self.settings = self._part.settings


class Fleet(Clock):
    """The plants of all robots as one part, by namespace."""

    name = "plant"
    updater: _FleetUpdater | None

    def __init__(self, plants: Mapping[str, Clock]) -> None:
        self._plants = plants
        self.inputs, self.outputs, self.measurements = (
            tuple(c for name, plant in plants.items() for c in moved(name, getattr(plant, group)))
            for group in ("inputs", "outputs", "measurements")
        )
        self.phases = {phase for plant in plants.values() for phase in plant.phases}

    def releases(self, now: int) -> list[tuple[str, int]]:
        return [
            (f"{name}/{channel}", stamp)
            for name, plant in self._plants.items()
            for channel, stamp in plant.releases(now)
        ]

    def prepare(self) -> None:
        for plant in self._plants.values():
            plant.prepare()

    def reset(self) -> None:
        self.health = Health()
        for name, plant in self._plants.items():
            plant.reset()
            self.health.counts += plant.health.counts
            self.health.notices += [f"{name}: {notice}" for notice in plant.health.notices]
            plant.health = self.health
        del self.health.notices[Health.MAX_NOTICES // 2 :]
        self.updater = _FleetUpdater([p.updater for p in self._plants.values() if p.updater])

    def flush(self) -> None:
        for plant in self._plants.values():
            plant.flush()

    def receive(self, channel: str, signal: Any, now: int) -> None:
        name, _, inner = channel.partition("/")
        self._plants[name].receive(inner, signal, now)

    def inbox(self, channel: str, sent: SignalBuffer) -> Inbox | None:
        name, _, inner = channel.partition("/")
        return self._plants[name].inbox(inner, sent)

    def explain(self, error: RunError) -> str:
        updating = self.updater.updating if self.updater else -1
        return f"{list(self._plants)[updating]}: {error}" if updating >= 0 else str(error)


class _FleetUpdater(Updater):
    _plants: tuple[Updater, ...]
    before: tuple[Updater, ...]  # What runs ahead of the plants.
    updating: int = -1  # The index of the plant that is at work, if any.

    def __init__(self, plants: Sequence[Updater]) -> None:
        self._plants, self.before = tuple(plants), ()
        self.outputs = tuple(buffer for plant in plants for buffer in plant.outputs)

    @method
    def update(self, now: int) -> None:
        for updater in self.before:
            updater.update(now)
        for index in range(len(self._plants)):
            self.updating = index
            self._plants[index].update(now)
        self.updating = -1
