"""Keep the first samples after a reset from being taken for late ones of the run before it."""

from __future__ import annotations

from collections.abc import Collection

from robot_dynamics.core.parts.part import Outputs
from robot_dynamics.core.signals import Signal

# samples of the trigger, within which its own stamps go back too after a reset
_MAX_HELD_SAMPLES = 10


class ResetOrder:
    """A part learns of a reset from its trigger, but other streams may start again just before it.

    So a stream whose stamps go back is held until those of the trigger have.
    """

    def __init__(self, trigger: str, streams: Collection[str]) -> None:
        self._trigger, self._streams = trigger, streams
        self.stamps: dict[str, int] = {}  # The last of each stream.
        self._held: Outputs = []
        self._since_held, self._since_reset = 0, _MAX_HELD_SAMPLES  # in samples of the trigger

    def take(self, channel: str, signal: Signal) -> Outputs:
        """Return the signals that can be passed on now, in order."""
        if channel not in self._streams:
            return [(channel, signal)]
        back, self.stamps[channel] = signal.stamp < self.stamps.get(channel, 0), signal.stamp
        if channel == self._trigger:
            self._since_reset = 0 if back else self._since_reset + 1
            self._since_held += bool(self._held)
            over = back or self._since_held >= _MAX_HELD_SAMPLES
            return [(channel, signal), *(self.release() if over else ())]
        if (back and self._since_reset >= _MAX_HELD_SAMPLES) or any(
            c == channel for c, _ in self._held
        ):
            self._held.append((channel, signal))
            return []
        return [(channel, signal)]

    def release(self) -> Outputs:
        """Return all that is held."""
        held, self._held, self._since_held = self._held, [], 0
        return held
