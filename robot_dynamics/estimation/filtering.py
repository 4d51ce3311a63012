"""The part that runs a filter: measurements in, an estimate out."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

from robot_dynamics.core.errors import within
from robot_dynamics.core.parts.part import Channel, Outputs
from robot_dynamics.core.signals import SECOND, Odometry, finite, nanoseconds
from robot_dynamics.estimation.estimator import Estimator
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kalman.timeline import Filter, Gate, Timeline
from robot_dynamics.estimation.processes.process import Process
from robot_dynamics.estimation.samples.assumed import agree_on_noise, assumptions
from robot_dynamics.estimation.samples.covariances import Covariances
from robot_dynamics.estimation.samples.silences import Silences
from robot_dynamics.estimation.settings import FilterSettings
from robot_dynamics.models.model import Model

_JITTER = 3 * SECOND // 100  # How much sooner than its turn a measurement may come.
_MAX_AHEAD = SECOND  # One that is still further ahead at an update is not waited for.
_MAX_WAITING = 1000
_PAUSE_PERIODS = 8  # without a trigger, which dropouts seldom explain
_BEGINNING = SECOND // 2  # After this a stamp of zero is none, and `initial` is out of date.
_NOTICES = {
    "rejected measurements": "the gate rejected {} as an outlier",
    "restarts": "the filter lost track of {}, so it restarted from it",
}
_REASONS = {
    "unstamped": "stamped zero",
    "early": "stamped in the future",
    "late": "that came too late",
    "repeated": "that repeats a stamp; stamp each with its time",
}


class Filtering(Estimator):
    """An estimator that checks each sample, and runs a recursive filter on those that pass.

    A subclass's constructor chooses the process and the filter, and passes them to `run`. The
    driver has checked the stamps of the `clocks`. Every other stamp is checked against those.
    """

    settings: FilterSettings

    def __init__(self, settings: FilterSettings, model: Model, sensors: Sequence[Channel]) -> None:
        settings, self.sensors = agree_on_noise(settings, sensors)
        super().__init__(settings, model, self.sensors)

    def run(self, process: Process, core: Filter) -> None:
        """Filter the sensors with `core`, as `process` says."""
        self.process, self.core, sensors = process, core, self.sensors
        wanted = [c for c in sensors if c.name in process.terms or c == self.trigger]
        self.inputs = tuple({c.name: c for c in (*wanted, *process.inputs)}.values())
        self.outputs, self.warnings = process.outputs, process.warnings
        self.clocks = process.clocks or (self.trigger.name,)
        self._sampled = [channel for channel in sensors if channel in self.inputs]
        with within("sensor_noise"):
            self._assumed = assumptions(self.settings.sensor_noise, sensors)
        self._delay = max(channel.delay for channel in sensors)
        self._memory = nanoseconds(self.settings.history) + self._delay
        self._lead = self.trigger.delay + self.period + _JITTER
        self._pause = max(nanoseconds(process.shortest_pause), _PAUSE_PERIODS * self.period)

    def prepare(self) -> None:
        self.reset()
        for stamp in (0, self.period):
            for channel in self._sampled:
                self.receive(channel.name, channel.sensor.example(stamp), stamp)
            for port in self.model.ports if stamp else ():
                if any(channel.name == port.name for channel in self.inputs):
                    command = port.write(0, self.model.safe_input()[port.inputs])
                    self.receive(port.name, command, 0)
            self.update(stamp)

    def reset(self) -> None:
        super().reset()
        self.process.restore_prior()
        self.process.robot_brakes = self.robot_brakes
        self.process.reset(self.real_time, self.command_timeout)
        self._stamp = self._now = 0
        self.belief: Belief | None = None  # The last that it had.
        self._stamps: dict[str, int] = {}  # Of each sensor's last sample.
        self._silences = Silences(self._sampled, self._stamps, self.health)
        self._pending: list[tuple[str, Any]] = []
        self._early: deque[tuple[str, Any]] = deque(maxlen=_MAX_WAITING)
        self._covariances = {
            c.name: Covariances(c.sensor, partial(self._report_covariance, c.name))
            for c in self._sampled
        }
        self._timeline = self._new_timeline()
        if self.process.clocks:  # Its topics are the user's, and may be misspelt.
            self.health.alarm = self.process.alarm(None)

    def retune(self, settings: FilterSettings) -> None:
        super().retune(settings)
        self._timeline.gate = self._gate()

    def check_silence(self, seconds: float) -> None:
        self.health.alarm = self._silences.check_silence(seconds, self._now) or self.health.alarm

    def as_assumed(self, channel: str, signal: Any) -> Any:
        """Return a signal with the noise that the settings give its sensor, if they give any."""
        return self._assumed[channel](signal) if channel in self._assumed else signal

    def receive(self, channel: str, signal: Any, now: int) -> None:
        self._now = now
        if channel in self.clocks:
            self._stamp = max(self._stamp, signal.stamp)
        elif channel not in self._covariances:  # A command, whose stamp does not matter.
            if not self.process.receive(channel, signal, now):
                self._drop_invalid(channel, signal)
            return
        elif signal.stamp > self._stamp + self._lead:
            self._early.append((channel, signal))
            if alarm := self._silences.check_early(channel, signal.stamp, self._stamp, self.clocks):
                self.health.alarm = alarm
            return
        if self._early:
            self._drop_early(channel, signal.stamp)
        self._admit(channel, signal)

    def update(self, now: int) -> Outputs:
        self._now, stamp, process = now, self._stamp, self.process
        if self._early:
            self._admit_early()
        end = self._timeline.end
        if end is None and stamp > _BEGINNING:
            process.resume(None)
        elif end is not None and stamp - end > self._pause:
            self.health.count("pauses", now, f"sensors paused for {(stamp - end) / SECOND:.2f} s")
            process.resume(self.belief)
            process.needs_restart |= stamp - end > process.longest_gap * SECOND
            self._timeline.resumed = stamp
            self._silences.resume(stamp)
        if process.needs_restart:
            process.needs_restart, self._timeline, end = False, self._new_timeline(), None
        if end != stamp:
            process.extend(self._timeline, stamp)
        if self._pending:
            pending, self._pending = self._pending, []
            for channel, signal in pending:
                if signal.stamp > stamp:
                    self._pending.append((channel, signal))
                elif not self._timeline.insert(self.process.terms[channel], signal):
                    self._drop("repeated", channel)

        belief = self._timeline.belief()
        if belief and not math.isfinite(sum(belief.x.tolist(), belief.P.item(0))):
            belief = None  # The next measurement restarts it.
        self.belief = belief or self.belief
        if stamp >= self._silences.due:
            self._silences.check(stamp)
        self.health.alarm = process.alarm(belief) or self._silences.alarm
        while process.rejected:
            self._report("rejected measurements", process.rejected.pop(), now)
        if process.settings_warning:
            self.health.count("implausible settings", now, process.settings_warning)
            process.settings_warning = ""
        return process.report(stamp, belief)

    def _admit(self, channel: str, signal: Any) -> None:
        process = self.process
        term = process.terms.get(channel)
        signal = process.adapt(channel, signal)
        if self._assumed:
            signal = self.as_assumed(channel, signal)
        signal = self._covariances[channel].repair(signal)
        complete = term.complete(signal) if term else process.complete(channel, signal)
        if term and not (complete or term.usable(signal)):
            self._drop_invalid(channel, signal)
        elif not signal.stamp and self._stamp > _BEGINNING + self._delay:
            self._drop("unstamped", channel)
        elif signal.stamp < self._stamp - self._memory:
            self._drop("late", channel)
        elif not term and signal.stamp == self._stamps.get(channel):
            self._drop("repeated", channel)
        elif not (term or process.receive(channel, signal, self._now)):
            self._drop_invalid(channel, signal)
        else:
            self._stamps[channel] = signal.stamp
            if not complete:
                detail = f"used the rest of a {channel} that has a NaN or lacks a value"
                self.health.count(f"incomplete {channel}", self._now, detail)
            for sample in process.screen(channel, signal) if term else ():
                self._pending.append((channel, sample))
            if signal.stamp < self._stamp and channel == self.trigger.name:
                process.revise(self._timeline, signal)

    def _drop_early(self, channel: str, stamp: int) -> None:
        """Drop the early samples of a sensor that is back at the present."""
        early = list(self._early)
        self._early.clear()
        for name, signal in early:
            if name == channel and signal.stamp > max(stamp, self._stamp) + self._lead:
                self._drop("early", name)
            else:
                self._early.append((name, signal))

    def _admit_early(self) -> None:
        for _ in range(len(self._early)):
            channel, signal = self._early.popleft()
            if signal.stamp <= self._stamp + self._lead:
                self._admit(channel, signal)
            elif signal.stamp > self._stamp + self._lead + _MAX_AHEAD:
                self._drop("early", channel)
            else:
                self._early.append((channel, signal))

    def _drop(self, fault: str, channel: str) -> None:
        self.health.count(f"{fault} {channel}", self._now, f"dropped {channel} {_REASONS[fault]}")

    def _drop_invalid(self, channel: str, signal: Any) -> None:
        whole = isinstance(signal, Odometry) and finite(signal.pose, signal.twist)
        if whole and not signal.usable():
            detail = f"dropped {channel} whose quaternion is zero"
            self.health.count(f"dropped {channel}", self._now, detail)
        else:
            self.health.drop(channel, self._now)

    def _report_covariance(self, channel: str, field: str, fault: str) -> None:
        detail = f"the {field} of {channel} {fault}, so the filter assumes the usual noise"
        self.health.count(f"bad covariances of {channel}", self._now, detail)

    def _report(self, what: str, channel: str, stamp: int) -> None:
        self.health.count(what, stamp, _NOTICES[what].format(channel))

    def _gate(self) -> Gate:
        return Gate(self.settings.gate, nanoseconds(self.settings.recovery_time))

    def _new_timeline(self) -> Timeline:
        names = {term: name for name, term in self.process.terms.items()}

        def report(what: str, term: Any, stamp: int) -> None:
            self._report(what, names[term], stamp)

        return Timeline(self.core, self._gate(), self._memory, report)
