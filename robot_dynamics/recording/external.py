"""Recording a run whose plant is external, and so sends no ground truth."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import SECOND, Array
from robot_dynamics.recording.recorder import NO_ESTIMATE, Recorder
from robot_dynamics.results.log import Log
from robot_dynamics.results.samples import finite_row
from robot_dynamics.scenario.external import ENABLED, MESSAGES, TORQUES, torque_order
from robot_dynamics.scenario.stack import Stack

_NO_TRUTH = "An external plant sends no ground truth, so errors are those of the estimate."


class ExternalRecorder(Recorder):
    """The log has a row for each of the estimates that it keeps, from the first one on.

    Its `truth` is empty, and its `reference` is NaN while no controller follows one. The bag has
    the plant's own stamps.
    """

    has_truth = False

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        (self._logger,) = self.loggers.values()
        self._resumed = 0  # The log's time [ns] after the last jump in the plant's time.
        self._events: list[tuple[float, str]] = []
        self._torque_order, commands = torque_order(self._logger.robot), self._logger.commands
        self._torques = commands.keep(TORQUES, len(self._torque_order), finite_row)
        if self._torque_order:
            commands.sources = {TORQUES: self._torque_order}

    def reset(self) -> None:
        """After a jump in the plant's time the log goes on, and only the bag starts again."""
        self._bag_time = 0
        if self.now:
            self._close_bag()
            self._resumed = self.now + self._logger.period
            self._events.append((self._resumed / SECOND, "the plant's time jumped"))
        else:
            super().reset()
            self._torques.clear()
            self._rows, self._events = Trigger(self._logger.period), []

    def inbox(self, channel: str, sent: SignalBuffer) -> None:
        """All signals go through `receive`, which moves them to the log's clock."""

    def keep(self, channel: str, signal: Any, plant_time: int) -> None:
        """Write a signal to the bag as it came, even if its stamp is wrong.

        `plant_time` is the stamp of the latest estimate, or zero if there was none.
        """
        if self._bag and channel in self._bag.channels:
            timed = self._bag.channels[channel].period
            if timed and (not plant_time or signal.stamp - plant_time < SECOND):
                self._bag_time = max(self._bag_time, signal.stamp)
            self._bag_time = max(self._bag_time, plant_time)
            if timed or self._bag_time:
                self._bag.write(channel, signal, self._bag_time, self.health)

    def note_enabled(self, enabled: bool) -> None:
        """Mark in the log that commands were enabled, or disabled again."""
        if enabled or self._events:
            self._events.append((self.now / SECOND, "enabled" if enabled else "disabled"))
            self._keep_data(ENABLED, enabled)

    def note_torques(self, torques: Array) -> None:
        """Take a message on `cmd_torques`. The log has these whole torques as the command."""
        self._keep_data(TORQUES, torques)
        if len(torques) == len(self._torque_order):
            self._torques.add(self.now, torques)

    def receive(self, channel: str, signal: Any, now: int) -> None:
        stamp = signal.stamp
        if channel in self.live.channels:
            self.live.add(channel, signal, self._resumed + now)
        elif channel == self.trigger.name:
            self._logger.now = self._resumed + stamp
            if not self._rows.accepts(self.now):
                return
        elif not 0 < stamp <= now + SECOND:  # A user's controller may stamp nothing.
            stamp = now
        for buffer in self._logger.buffers.get(channel, ()):
            buffer.add(self._resumed + stamp, signal)

    def _judged(self, healths: Mapping[str, Health], failure: str) -> Log:
        logger = self._logger
        log, times = logger.log(self._stack.source.name), logger.motion.references()[0]
        if len(times) and len(log.time):
            nearest = times[np.rint(np.interp(log.time, times, range(len(times)))).astype(int)]
            absent = np.abs(nearest - log.time) > max(logger.period, self.period) / SECOND
            for values in log.reference.values():
                values[absent] = np.nan
            log.metrics = logger.motion.tracking(log.estimate, log.reference)
        else:
            log.reference = {}
        if not any(port.name in logger.robot.channels for port in logger.model.ports):
            log.command = {}
        for health in healths.values():
            log.metrics |= health.metrics
        log.description = f"{_NO_TRUTH} {log.description}".strip()
        log.events, log.failure = self._events, failure
        log.warnings = [] if len(log.time) or failure else [NO_ESTIMATE]
        return log

    def _keep_data(self, topic: str, data: Any) -> None:
        if self._bag and self._bag_time:
            self._bag.write_data(topic, MESSAGES[topic], data, self._bag_time, self.health)
