"""The order of events in a run, which is what makes lockstep on ROS repeat an offline run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from robot_dynamics.core.parts.part import Clock, Part
from robot_dynamics.core.records.record import Record, method


class Trigger(Record):
    """Accept the first stamp in each period: 40 Hz on 250 Hz gives 0, 28, 52, 76, 100 ms."""

    _period: int
    _due: int

    def __init__(self, period: int) -> None:
        self._period = period

    @method
    def accepts(self, stamp: int) -> bool:
        if stamp < self._due:
            return False
        self._due = (stamp // self._period + 1) * self._period
        return True


class Event(NamedTuple):
    """A part updates at `now` and sends signals, given by channel and stamp."""

    now: int
    part: Part
    sent: list[tuple[str, int]]


def schedule(clock: Clock, parts: Sequence[Part], end: int | None) -> Iterator[Event]:
    """Yield every update of a run in order, without running anything.

    At each tick the clock updates first, then each part whose trigger has been sent in that
    tick. A signal reaches its receivers before the next update, so the loop cannot deadlock.
    """
    triggered = [(part, part.trigger.name, Trigger(part.period)) for part in parts if part.trigger]
    for now in clock.ticks(end):
        sent = clock.releases(now)
        yield Event(now, clock, sent)
        stamps = dict(sent)
        for part, channel, trigger in triggered:
            if channel in stamps and trigger.accepts(stamps[channel]):
                sent = [(output.name, stamps[channel]) for output in part.outputs]
                yield Event(now, part, sent)
                stamps.update(sent)
