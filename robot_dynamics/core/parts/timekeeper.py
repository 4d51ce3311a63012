"""The time of an estimator or controller, from stamps that may be wrong.

A single stamp may be zero, late or in the future, so a sample with an odd stamp is held back.
If the next samples continue from it, time has jumped. If they continue from the earlier time, that
sample is dropped.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from robot_dynamics.core.parts.part import Part
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import SECOND

_JUMP_SAMPLES = 3  # samples in a row that make a jump real, if they also span _JUMP_SPAN
_JUMP_SPAN = SECOND // 10  # It is also how far back a stamp must be, to be anything but late.
_MIN_JUMP = 3 * SECOND // 100  # A step up to this is always accepted.
_LONGEST_STEP = 10 * SECOND  # between two samples in a row
_MAX_PAUSE = 24 * 3600 * SECOND  # A jump ahead by more than this is no pause.
_MAX_PENDING = 1000  # signals that are heard while a sample is held back


@dataclass
class _Stream:
    """A channel that moves time on. Its stamps are as they arrive."""

    name: str
    step: int  # [ns] between its samples, of late
    last: int | None = None
    held: list[Any] = field(default_factory=list)  # Samples in a row that are out of line.


class Timekeeper:
    """Gives a part its signals as they arrive, and says when to update it.

    `reset_part` resets the part when time has jumped back. An `external` clock may read anything,
    so the part's time counts from its first trigger, and until then it gets none of the `timed`
    channels. Only a part that `takes_late` gets triggers that are older than the last.
    """

    def __init__(
        self,
        part: Part,
        reset_part: Callable[[], None],
        external: bool = False,
        timed: Collection[str] = (),
        takes_late: bool = False,
    ) -> None:
        assert part.trigger
        self._part, self._source, self._reset_part = part, part.trigger, reset_part
        self._external, self._timed, self._takes_late = external, timed, takes_late
        self._forget()

    def restart(self) -> None:
        """Go back to time zero."""
        self._reset_part()
        self._forget()

    def take(self, channel: str, signal: Any, clock: int) -> Iterator[int]:
        """Pass on a signal that came at `clock` [ns, steady], and yield each time to update at."""
        stream = self._streams.get(channel)
        if stream and stream.held and not self._follows(stream, signal.stamp, clock):
            self._dismiss(stream)
        if stream and not self._in_line(stream, signal.stamp, clock):
            stream.held.append(signal)
        if self._pending or (stream and stream.held):
            self._pending.append((channel, signal))

        if stream is None:
            if self.origin is not None or channel not in self._timed:
                since = min(clock - self._heard, self._source.period - 1)
                self._part.receive(channel, self._local(signal), self.now + since)
        elif not stream.held:
            yield from self._accept(stream, signal, clock)
        elif len(stream.held) >= _JUMP_SAMPLES:
            first = stream.held[0].stamp
            if first < _JUMP_SPAN or signal.stamp - first >= _JUMP_SPAN:
                yield from self._jump(stream, clock)

    def _forget(self) -> None:
        part = self._part
        self.now = 0  # [ns] of the part's time
        self.origin = None if self._external else 0  # The stamp that is its time zero.
        self._latest: int | None = None  # The highest stamp that was believed,
        self._heard = 0  # and when it came.
        names = getattr(part, "clocks", (self._source.name,))
        self._streams = {c.name: _Stream(c.name, c.period) for c in part.inputs if c.name in names}
        self._trigger = Trigger(part.period)
        self._pending: deque[tuple[str, Any]] = deque(maxlen=_MAX_PENDING)

    def _ahead(self, stream: _Stream, stamp: int, silence: int) -> bool:
        """Tell whether a stamp is further ahead than the silence [ns] before it explains."""
        leap = max(_MIN_JUMP, 3 * stream.step // 2) + silence
        return self._latest is not None and stamp - self._latest > leap

    def _in_line(self, stream: _Stream, stamp: int, clock: int) -> bool:
        if stream.last is not None and stamp < stream.last - (
            _JUMP_SPAN if stamp >= _JUMP_SPAN else 0
        ):
            return False
        return not self._ahead(stream, stamp, clock - self._heard)

    def _follows(self, stream: _Stream, stamp: int, clock: int) -> bool:
        """Tell whether a stamp carries on from the held ones, and is as far out of line."""
        step = stamp - stream.held[-1].stamp
        return 0 < step <= _LONGEST_STEP and not self._in_line(stream, stamp, clock)

    def _dismiss(self, stream: _Stream) -> None:
        held, stream.held = stream.held, []
        if not any(other.held for other in self._streams.values()):
            self._pending.clear()
        for signal in held:
            if not signal.stamp:
                self._count("unstamped", stream, "stamped zero")
            elif self._latest is not None and signal.stamp > self._latest:
                self._count("early", stream, "stamped in the future")
            else:
                self._pass_late(stream, signal)

    def _jump(self, stream: _Stream, clock: int) -> Iterator[int]:
        assert self._latest is not None
        held, stream.held = stream.held, []
        heard, jump = list(self._pending), held[0].stamp - self._latest
        self._pending.clear()
        if 0 < jump < _MAX_PAUSE:
            for signal in held:
                yield from self._accept(stream, signal, clock)
            return
        self.restart()
        if (
            self._external or held[0].stamp >= _JUMP_SPAN
        ):  # Otherwise someone has asked for a reset.
            detail = f"time jumped by {jump / SECOND:+.3f} s, so this node started afresh"
            self._part.health.count("jumps in time", None, detail)
        for channel, signal in heard:
            if any(signal is own for own in held):
                yield from self._accept(self._streams[channel], signal, clock)
            elif self._latest is not None:
                yield from self.take(channel, signal, clock)

    def _accept(self, stream: _Stream, signal: Any, clock: int) -> Iterator[int]:
        stamp, last = signal.stamp, stream.last
        if last is not None and stamp <= last:
            if stamp == last:
                self._count("repeated", stream, "that repeats a stamp; stamp each with its time")
            else:
                self._pass_late(stream, signal)
            return
        if last is not None:
            stream.step += (min(stamp - last, 4 * stream.step) - stream.step) // 4
        stream.last = stamp
        if self.origin is None:
            self.origin = stamp
        if self._latest is None or stamp > self._latest:
            self._latest, self._heard = stamp, clock
        signal = self._local(signal)
        self.now = max(self.now, signal.stamp + self._source.delay)
        self._part.receive(stream.name, signal, self.now)
        if self._trigger.accepts(signal.stamp):
            yield self.now

    def _pass_late(self, stream: _Stream, signal: Any) -> None:
        if self._takes_late:
            self._part.receive(stream.name, self._local(signal), self.now)
        else:
            self._count("late", stream, "that came after a newer one")

    def _local(self, signal: Any) -> Any:
        """Return a signal on the part's clock. A stamp of zero means none, and stays zero."""
        if self.origin and signal.stamp:
            signal = copy.copy(signal)
            signal.stamp -= self.origin
        return signal

    def _count(self, fault: str, stream: _Stream, why: str) -> None:
        self._part.health.count(f"{fault} {stream.name}", self.now, f"dropped {stream.name} {why}")
