"""The part that runs a filter: measurements in, an estimate out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from robot_dynamics.errors import within
from robot_dynamics.estimation.assumed import assumptions
from robot_dynamics.estimation.estimator import Estimator
from robot_dynamics.estimation.process import Process
from robot_dynamics.estimation.settings import FilterSettings
from robot_dynamics.estimation.timeline import Filter, Gate, Timeline
from robot_dynamics.parts.part import Channel, Outputs
from robot_dynamics.sensors.examples import example
from robot_dynamics.signals import SECOND, nanoseconds

_MAX_AHEAD = SECOND  # How far past the newest trigger a measurement may be stamped.
_MAX_GAP = 10 * SECOND  # After a longer silence a fresh start beats a prediction.
_NOTICES = {
    "rejected measurements": "the gate rejected a measurement",
    "restarts": "the filter lost track of a sensor, so it restarted from it",
}


class Filtering(Estimator):
    """A subclass's constructor chooses the process and the filter, and passes them to `run`."""

    settings: FilterSettings

    def run(self, process: Process, core: Filter, sensors: Sequence[Channel]) -> None:
        """Filter these sensors with `core`, as `process` says."""
        self.process, self._core, self._observations = process, core, process.observations
        wanted = [c for c in sensors if c.name in self._observations or c == self.trigger]
        self.inputs = tuple({c.name: c for c in (*wanted, *process.inputs)}.values())
        self.outputs = process.outputs
        self._sensors = wanted
        with within("sensor_noise"):
            self._assumed = assumptions(self.settings.sensor_noise, sensors)
        self._memory = nanoseconds(self.settings.history) + max(c.delay for c in sensors)

    def prepare(self) -> None:
        self.reset()
        for stamp in (0, self.period):
            for channel in self._sensors:
                self.receive(channel.name, example(self.model, channel, stamp), stamp)
            for port in self.model.ports if stamp else ():
                if any(channel.name == port.name for channel in self.inputs):
                    command = port.write(0, self.model.safe_input()[port.inputs])
                    self.receive(port.name, command, 0)
            self.fire(stamp)

    def reset(self) -> None:
        super().reset()
        self.process.reset(self.real_time, self.command_timeout)
        self._stamp = 0
        self._pending: list[tuple[str, Any]] = []
        self._timeline = self._new_timeline()

    def retune(self, settings: FilterSettings) -> None:
        super().retune(settings)
        self._timeline.gate = self._gate()

    def as_assumed(self, channel: str, signal: Any) -> Any:
        """Return a signal with the noise that the settings give its sensor, if they give any."""
        return self._assumed[channel](signal) if channel in self._assumed else signal

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if self._assumed:
            signal = self.as_assumed(channel, signal)
        if channel == self.trigger.name:
            self._stamp = max(self._stamp, signal.stamp)
        observation = self._observations.get(channel)
        if not (
            observation.usable(signal)
            if observation
            else self.process.receive(channel, signal, now)
        ):
            self.health.count(f"dropped {channel}", now, f"dropped a NaN or incomplete {channel}")
        elif observation and signal.stamp > self._stamp + _MAX_AHEAD + self.trigger.delay:
            self.health.count(f"early {channel}", now, f"dropped {channel} stamped in the future")
        elif observation:
            self.process.observe(channel, signal)
            self._pending.append((channel, signal))

    def fire(self, now: int) -> Outputs:
        stamp, end = self._stamp, self._timeline.end
        if end is not None and stamp - end > max(_MAX_GAP, 2 * self.period):
            self._timeline = self._new_timeline()
        if end != stamp:
            self.process.extend(self._timeline, stamp)
        if self._pending:
            pending, self._pending = self._pending, []
            for channel, signal in pending:
                if signal.stamp > stamp:
                    self._pending.append((channel, signal))
                elif not self._timeline.insert(self._observations[channel], signal):
                    self.health.count(
                        f"late {channel}", now, f"dropped {channel} that came too late"
                    )

        belief = self._timeline.belief()
        self.health.alarm = "" if belief else f"waiting for {next(iter(self._observations))}"
        return self.process.report(stamp, belief)

    def _gate(self) -> Gate:
        return Gate(self.settings.gate, nanoseconds(self.settings.recovery_time))

    def _new_timeline(self) -> Timeline:
        def report(what: str, stamp: int) -> None:
            self.health.count(what, stamp, _NOTICES[what])

        return Timeline(self._core, self._gate(), self._memory, report)
