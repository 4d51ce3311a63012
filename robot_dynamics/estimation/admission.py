"""The checks that a signal must pass on its way to a filter."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from robot_dynamics.core.parts.part import Channel, Health
from robot_dynamics.core.signals import SECOND, Odometry, finite
from robot_dynamics.estimation.kalman.entries import NEVER
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.processes.process import Process
from robot_dynamics.estimation.samples.covariances import Covariances
from robot_dynamics.estimation.samples.inbox import Receiver, SampleInbox
from robot_dynamics.estimation.samples.silences import Silences

BEGINNING = SECOND // 2  # After this a stamp of zero is none, and `initial` is out of date.
_JITTER = 3 * SECOND // 100  # How much sooner than its turn a measurement may come.
_MAX_AHEAD = SECOND  # One that is still further ahead at an update is not waited for.
_MAX_WAITING = 1000
_REASONS = {
    "unstamped": "stamped zero",
    "early": "stamped in the future",
    "late": "that came too late",
    "repeated": "that repeats a stamp; stamp each with its time",
}


class Admission(Receiver):
    """Checks each signal, and gives it to the process or the timeline, or counts it as dropped.

    The driver has checked the stamps of the process's clocks. Every other stamp is checked against
    those. `assumed` gives a channel's signals the noise that the settings name.
    """

    def __init__(
        self,
        process: Process,
        timeline: Timeline,
        sensors: Sequence[Channel],
        trigger: Channel,
        assumed: Mapping[str, Callable[[Any], Any]],
        health: Health,
    ) -> None:
        self._process, self._timeline, self._health = process, timeline, health
        self._trigger, self._assumed = trigger.name, assumed
        self._clocks = process.clocks or (trigger.name,)
        self._delay = max(channel.delay for channel in sensors)
        self.memory, self.lead = timeline.memory, trigger.delay + trigger.period + _JITTER
        self.eventful, self.stamps = True, np.full(len(sensors), NEVER)
        self._indices = {channel.name: i for i, channel in enumerate(sensors)}
        self.silences = Silences(sensors, self._last_stamp, health)
        self._early: deque[tuple[str, Any]] = deque(maxlen=_MAX_WAITING)
        self._covariances = {
            c.name: Covariances(c.sensor, partial(self._report_covariance, c.name)) for c in sensors
        }
        self.inboxes: dict[str, SampleInbox] = {}

    def open(self, channel: str, inbox: SampleInbox) -> None:
        """Let a sensor's ordinary samples pass in compiled code, unless they have to be changed."""
        if channel not in self._assumed:
            inbox.receiver, inbox.channel, inbox.index = self, channel, self._indices[channel]
            inbox.is_clock, self.inboxes[channel] = channel in self._clocks, inbox

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        self.now = now
        if channel not in self._indices:  # A command, which is not refused for its stamp.
            if not self._process.receive(channel, signal, now):
                self._drop_invalid(channel, signal)
            return False
        self.eventful, present = True, self.stamp
        if channel in self._clocks:
            self.stamp = present = max(present, signal.stamp)
        elif signal.stamp > present + self.lead:
            self._early.append((channel, signal))
            self.has_early = True
            if alarm := self.silences.check_early(channel, signal.stamp, present, self._clocks):
                self._health.alarm = alarm
            return False
        if self._early:
            self._drop_early(channel, signal.stamp)
        return self._admit(channel, signal, present)

    def admit_early(self) -> None:
        """Admit the early samples whose time has come, and drop those that are too far ahead."""
        present, due = self.stamp, self.stamp + self.lead
        for _ in range(len(self._early)):
            channel, signal = self._early.popleft()
            if signal.stamp <= due:
                self._admit(channel, signal, present)
            elif signal.stamp > due + _MAX_AHEAD:
                self.drop("early", channel)
            else:
                self._early.append((channel, signal))
        self.has_early = bool(self._early)

    def drop(self, fault: str, channel: str) -> None:
        """Count a sample whose stamp has this fault."""
        self._health.count(f"{fault} {channel}", self.now, f"dropped {channel} {_REASONS[fault]}")

    def _admit(self, channel: str, signal: Any, present: int) -> bool:
        process, index = self._process, self._indices[channel]
        if inbox := self.inboxes.get(channel):
            inbox.vetted = False
        term = process.terms.get(channel)
        signal = process.adapt(channel, signal)
        if channel in self._assumed:
            signal = self._assumed[channel](signal)
        claimed, signal = signal, self._covariances[channel].repair(signal)
        complete = term.complete(signal) if term else process.complete(channel, signal)
        if term and not (complete or term.usable(signal)):
            self._drop_invalid(channel, signal)
        elif not signal.stamp and present > BEGINNING + self._delay:
            self.drop("unstamped", channel)
        elif signal.stamp < present - self._timeline.memory:
            self.drop("late", channel)
        elif not term and signal.stamp == self.stamps.item(index):
            self.drop("repeated", channel)
        elif not (term or process.receive(channel, signal, self.now)):
            self._drop_invalid(channel, signal)
        else:
            self.stamps[index] = signal.stamp
            if not complete:
                detail = f"used the rest of a {channel} that has a NaN or lacks a value"
                self._health.count(f"incomplete {channel}", self.now, detail)
            if term:
                for sample in process.screen(channel, signal):
                    self._timeline.insert(term, sample)
            if signal.stamp < present and channel == self._trigger:
                process.revise(self._timeline, signal)
            return signal is claimed
        return False

    def _drop_early(self, channel: str, stamp: int) -> None:
        """Drop the early samples of a sensor that is back at the present."""
        early = list(self._early)
        self._early.clear()
        for name, signal in early:
            if name == channel and signal.stamp > max(stamp, self.stamp) + self.lead:
                self.drop("early", name)
            else:
                self._early.append((name, signal))

    def _drop_invalid(self, channel: str, signal: Any) -> None:
        whole = isinstance(signal, Odometry) and finite(signal.pose, signal.twist)
        if whole and not signal.usable():
            detail = f"dropped {channel} whose quaternion is zero"
            self._health.count(f"dropped {channel}", self.now, detail)
        else:
            self._health.drop(channel, self.now)

    def _report_covariance(self, channel: str, field: str, fault: str) -> None:
        detail = f"the {field} of {channel} {fault}, so the filter assumes the usual noise"
        self._health.count(f"bad covariances of {channel}", self.now, detail)

    def _last_stamp(self, channel: str) -> int | None:
        stamp: int = self.stamps.item(self._indices[channel])
        return None if stamp == NEVER else stamp
