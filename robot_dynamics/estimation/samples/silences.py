"""Reporting a sensor that has gone silent, and its return."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.signals import SECOND

_MIN_SILENCE = SECOND // 2  # A shorter gap is never a silence,
_MIN_PERIODS = 4  # and nor is one of fewer periods.
_FIRST_SILENCE = 3 * SECOND // 2  # The shortest one of a sensor whose rate has not shown yet.
_MIN_CHANCE = 1e-6  # below which a sensor's `dropout` does not explain a gap
_CHECK_PERIOD = SECOND // 20  # between two checks
_OTHER_SAMPLES = 3  # samples of another sensor that show that time has gone on


@dataclass
class _Watch:
    """One sensor. Times are in ns."""

    channel: Channel
    last: int | None = None  # The stamp of its newest sample, as of the last check.
    gaps: tuple[int, ...] = ()  # Before its last two samples: it may be slower than declared.
    silent: bool = False

    @property
    def limit(self) -> float:
        """The longest gap that is no silence."""
        channel, dropout = self.channel, self.channel.sensor.settings.dropout
        lost = math.log(_MIN_CHANCE) / math.log(dropout) if 0 < dropout < 1 else 0.0
        usual = max(_MIN_SILENCE, _MIN_PERIODS * min(self.gaps)) if self.gaps else _FIRST_SILENCE
        return channel.delay + max(usual, _MIN_PERIODS * channel.period) + lost * channel.period


class Silences:
    """Watches the sensors. `last(channel)` gives the stamp of one's last usable sample."""

    def __init__(
        self, sensors: Sequence[Channel], last: Callable[[str], int | None], health: Health
    ) -> None:
        self._watches = {channel.name: _Watch(channel) for channel in sensors}
        self._last, self._health = last, health
        self._since: int | None = None  # When the filter began, or came back from a pause.
        self._ahead: dict[str, list[int]] = {}  # Stamps that are ahead of the filter's.
        self.due = 0  # The stamp from which to call `check` again.
        self.alarm = ""

    def resume(self, stamp: int) -> None:
        """Give each sensor its time anew, after a pause of them all."""
        self._since = stamp

    def check(self, stamp: int) -> None:
        """Judge each sensor at the filter's present stamp."""
        self.due, self._since = stamp + _CHECK_PERIOD, stamp if self._since is None else self._since
        self._ahead.clear()
        for name, watch in self._watches.items():
            if (last := self._last(name)) is not None and last != watch.last:
                if watch.last is not None:
                    watch.gaps = (*watch.gaps[-1:], last - watch.last)
                watch.last = last
                if watch.silent:
                    watch.silent = False
                    self._health.count(f"returns of {name}", last, f"{name} is back")
            if stamp - max(watch.last or 0, self._since) > watch.limit:
                self._report(watch, stamp)
        self._update_alarm()

    def check_early(self, channel: str, stamp: int, own: int, clocks: Collection[str]) -> str:
        """Note a sample that is ahead of the filter's `own` stamp, and return the alarm.

        The filter cannot check its `clocks` itself, since it stands still when they do.
        """
        ahead = self._ahead.setdefault(channel, [])
        ahead[:] = *ahead[1 - _OTHER_SAMPLES :], stamp
        for watch in (self._watches[name] for name in clocks if name in self._watches):
            if len(set(ahead)) == _OTHER_SAMPLES and min(ahead) - own > watch.limit:
                self._report(watch, stamp)
        return self._update_alarm()

    def check_silence(self, seconds: float, now: int) -> str:
        """Note that no sensor has sent anything for this long, and return the alarm."""
        for watch in self._watches.values():
            if seconds * SECOND > watch.limit:
                self._report(watch, now)
        return self._update_alarm()

    def _report(self, watch: _Watch, now: int) -> None:
        if not watch.silent:
            name = watch.channel.name
            watch.silent, watch.last = True, self._last(name)
            since = "yet" if watch.last is None else f"since {watch.last / SECOND:.2f} s"
            detail = f"{name}, with no usable sample {since}, was found silent"
            self._health.count(f"silences of {name}", now, detail)

    def _update_alarm(self) -> str:
        silent = [name for name, watch in self._watches.items() if watch.silent]
        self.alarm = f"{' and '.join(silent)} {'are' if silent[1:] else 'is'} silent" * bool(silent)
        return self.alarm
