"""The part that runs a filter: measurements in, an estimate out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from robot_dynamics.core.errors import within
from robot_dynamics.core.parts.buffers import Updater
from robot_dynamics.core.parts.part import Channel, Health, Outputs
from robot_dynamics.core.records.record import method
from robot_dynamics.core.signals import SECOND, nanoseconds
from robot_dynamics.estimation.admission import BEGINNING, Admission
from robot_dynamics.estimation.estimator import EstimatorPart
from robot_dynamics.estimation.kalman.beliefs import Filter
from robot_dynamics.estimation.kalman.entries import NEVER, Entries
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kalman.timeline import Timeline
from robot_dynamics.estimation.kalman.verdicts import Gate, Verdicts
from robot_dynamics.estimation.processes.process import Drive, Process
from robot_dynamics.estimation.samples.assumed import agree_on_noise, assumptions
from robot_dynamics.estimation.settings import FilterSettings
from robot_dynamics.models.model import Model

_PAUSE_PERIODS = 8  # without a trigger, which dropouts seldom explain
_SPARE_SLOTS = 1.25  # times as many as the timeline's memory needs
_NOTICES = {
    "rejected measurements": "the gate rejected {} as an outlier",
    "restarts": "the filter lost track of {}, so it restarted from it",
}


class _Update(Updater):
    """A filter's update. It restarts the timeline after more than `pause` [ns] without a sample."""

    admission: Admission
    drive: Drive
    _pause: int
    _due: int  # The stamp of the next review, if nothing happens until then.

    def __init__(self, admission: Admission, drive: Drive, pause: int, health: Health) -> None:
        self.admission, self.drive, self.outputs = admission, drive, drive.outputs
        self._pause, self._health, self._in_python = pause, health, not drive.outputs

    @method
    def update(self, now: int) -> None:
        admission, timeline, stamp = self.admission, self.drive.timeline, self.admission.stamp
        admission.now = now
        if admission.has_early or stamp - timeline.end > self._pause:
            self._catch_up(now, stamp)
        if timeline.end != stamp:
            self.drive.extend(stamp)
        known = timeline.settle()
        if admission.eventful or not known or stamp >= self._due:
            self._review(now, stamp, known)
        self.drive.report(stamp, known)

    def _catch_up(self, now: int, stamp: int) -> None:
        """Admit the early samples that are due, and get ready for a start or a pause's end."""
        admission, process, timeline = self.admission, self.drive.process, self.drive.timeline
        admission.eventful = True
        admission.admit_early()
        if timeline.end == NEVER:
            if stamp > BEGINNING:
                process.resume(None)
        elif (gap := stamp - timeline.end) > self._pause:
            self._health.count("pauses", now, f"sensors paused for {gap / SECOND:.2f} s")
            process.resume(timeline.beliefs.last)
            timeline.verdicts.resumed = stamp
            admission.silences.resume(stamp)
            if gap > process.longest_gap * SECOND:
                timeline.clear()

    def _review(self, now: int, stamp: int, known: bool) -> None:
        """Bring the health up to date."""
        process, silences, health = self.drive.process, self.admission.silences, self._health
        if stamp >= silences.due:
            silences.check(stamp)
            self._due = silences.due
        alarm = process.alarm(self.drive.timeline.beliefs.last if known else None)
        health.alarm, self.admission.eventful = alarm or silences.alarm, self._in_python or alarm
        while process.rejected:
            _report(health, "rejected measurements", process.rejected.pop(), now)
        if process.settings_warning:
            health.count("implausible settings", now, process.settings_warning)
            process.settings_warning = ""


def _report(health: Health, what: str, channel: str, stamp: int) -> None:
    health.count(what, stamp, _NOTICES[what].format(channel))


class Filtering(EstimatorPart):
    """An estimator that checks each sample, and runs a recursive filter on those that pass.

    A subclass's constructor chooses the process and the filter, and passes them to `run`.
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

    @property
    def belief(self) -> Belief | None:
        """The last belief that it had."""
        return self._timeline.beliefs.last

    def prepare(self) -> None:
        self.reset()
        for stamp in (0, 2 * self.period, self.period):  # The last one comes late.
            for channel in self._sampled:
                self.receive(channel.name, channel.sensor.example(stamp), stamp)
            for port in self.model.ports if stamp else ():
                if any(channel.name == port.name for channel in self.inputs):
                    command = port.write(0, self.model.safe_input()[port.inputs])
                    self.receive(port.name, command, 0)
            self.update(stamp)

    def reset(self) -> None:
        super().reset()
        process, health = self.process, self.health
        process.restore_prior()
        process.robot_brakes = self.robot_brakes
        process.reset(self.real_time, self.command_timeout)
        self._timeline = timeline = self._new_timeline()
        drive = process.drive(timeline)
        self._admission = admission = Admission(
            process, timeline, self._sampled, self.trigger, self._assumed, health
        )
        for channel, inbox in drive.inboxes.items():
            admission.open(channel, inbox)
        pause = max(nanoseconds(process.shortest_pause), _PAUSE_PERIODS * self.period)
        self._update = _Update(admission, drive, pause, health)
        self.inboxes, self.updater = admission.inboxes, self._update if drive.outputs else None
        if process.clocks:  # Its topics are the user's, and may be misspelt.
            health.alarm = process.alarm(None)

    def retune(self, settings: FilterSettings) -> None:
        super().retune(settings)
        self._timeline.verdicts.gate = self._gate()

    def allow_for(self, latency: float) -> None:
        self.process.command_latency = nanoseconds(latency) + self.trigger.delay if latency else 0

    def check_silence(self, seconds: float) -> None:
        admission = self._admission
        alarm, admission.eventful = admission.silences.check_silence(seconds, admission.now), True
        self.health.alarm = alarm or self.health.alarm

    def as_assumed(self, channel: str, signal: Any) -> Any:
        """Return a signal with the noise that the settings give its sensor, if they give any."""
        return self._assumed[channel](signal) if channel in self._assumed else signal

    def receive(self, channel: str, signal: Any, now: int) -> None:
        inbox = self.inboxes.get(channel)
        if inbox and inbox.buffer.fits(signal):
            inbox.buffer.write(signal)
            inbox.take(now)
        else:
            self._admission.receive(channel, signal, now)

    def update_in_python(self, now: int) -> Outputs:
        self._update.update(now)
        return self._update.drive.signals

    def _gate(self) -> Gate:
        return Gate(self.settings.gate, nanoseconds(self.settings.recovery_time))

    def _new_timeline(self) -> Timeline:
        process = self.process
        memory = nanoseconds(self.settings.history) + max(c.delay for c in self.sensors)
        entered = (self.trigger, *(c for c in self._sampled if c.name in process.terms))
        capacity = round(_SPARE_SLOTS * sum(2 + memory / channel.period for channel in entered))
        size = max((process.sample_size, *(each.size for each in process.corrections.values())))
        beliefs = process.beliefs(self.core, Entries(capacity, size))
        verdicts = Verdicts(process, beliefs, self._gate(), partial(_report, self.health))
        timeline = Timeline(beliefs, verdicts, memory, self._drop_repeated)
        for name, term in process.terms.items():
            timeline.add_source(name, term, process.corrections.get(term))
        return timeline

    def _drop_repeated(self, channel: str) -> None:
        self._admission.drop("repeated", channel)
