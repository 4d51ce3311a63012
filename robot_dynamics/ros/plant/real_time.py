"""The plant's loop in real time, and what it measures of the control loop."""

from __future__ import annotations

from collections.abc import Callable

from robot_dynamics.core.parts.durations import Durations
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import ExternalNode, Outputs
from robot_dynamics.core.signals import SECOND
from robot_dynamics.ros.node.latency import LatencyPublisher
from robot_dynamics.ros.node.part_node import PartNode
from robot_dynamics.ros.plant.clock_throttle import ClockThrottle
from robot_dynamics.ros.plant.pace import Pace
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.sensors.reports import estimate_channel

_HELD_SLEEP = 0.02  # [s] between two checks while time waits


class RealTime:
    """One run from time zero. `paused` tells whether the user holds time short of a tick."""

    def __init__(
        self,
        host: PartNode,
        paused: Callable[[int], bool],
        publish: Callable[[int, Outputs], None],
        latency_publisher: LatencyPublisher,
    ) -> None:
        self._host, self._paused, self._publish = host, paused, publish
        self._latency_publisher = latency_publisher
        latency_publisher.reset()
        stack = host.stack
        self._plant = stack.plant
        first = inside(next(iter(stack.robots)), stack.model.ports[0].name)
        self._command = stack.channels.get(first)
        estimate = estimate_channel(stack.model, 0, 0).name
        self._urgent = {inside(name, estimate) for name in stack.robots}
        self._urgent |= _awaited_samples(stack)
        self._later: Outputs = []  # What the loop doesn't need waits until the command is back.
        self._throttle, self._pace = ClockThrottle(stack, host.status.peers), Pace()
        self._latencies = Durations()
        self._answered: int | None = None  # The stamp of the last command.
        self._plant.defer_checks()

    def run(self) -> None:
        """Run to the scenario's end."""
        host, plant = self._host, self._plant
        for now in plant.ticks(host.stack.end):
            awaited = self._wait_for(now)
            if late := self._pace.reach(now):
                cause = f"waited for {awaited}" if awaited else "was held up"
                detail = f"{cause} and fell {late / SECOND:.2f} s behind the clock, so time slowed"
                plant.health.count("hold-ups", now, detail)
            outputs = plant.update(now)
            host.now = now
            urgent = [output for output in outputs if output[0] in self._urgent]
            self._later += [output for output in outputs if output[0] not in self._urgent]
            self._publish(now, urgent)
            self._throttle.sent(urgent, now)
            plant.catch_up()  # The plant would otherwise be idle until the command comes.
        self._flush()
        self.report()

    def report(self) -> None:
        """Bring the plant's metrics up to date."""
        metrics = self._plant.health.metrics
        metrics |= self._latencies.metrics("latency")
        if self._host.now:
            metrics["clock_error"] = self._pace.error()

    def _wait_for(self, now: int) -> str:
        """Take what arrives until the tick may be stepped. Return what held it up, if anything."""
        host, pace, awaited, cause = self._host, self._pace, "", ""
        while True:
            if paused := self._paused(now):
                host.spin()
                pace.resume()
            else:
                host.spin(_HELD_SLEEP if awaited else max(0.0, (now - pace.due()) / SECOND))
            due = pace.due()
            self._take_inbox(due, now, paused)
            if paused or due >= now:
                self._flush()
            if due >= now and not self._paused(now):
                awaited = self._throttle.awaited(now)
                host.status.own.detail = awaited and f"waiting for {awaited}"
                if not awaited:
                    return cause
                cause = awaited

    def _take_inbox(self, due: int, now: int, paused: bool) -> None:
        host, command = self._host, self._command
        while host.topics.inbox:
            channel, signal = host.topics.inbox.popleft()
            arrival = max(due, host.now) if due < now else host.now
            self._plant.receive(channel, signal, arrival)
            self._throttle.answered(channel, signal.stamp)
            if command and channel == command.name:
                if not paused:
                    self._latencies.add(latency := due - signal.stamp - command.delay)
                    self._count_missed(command.period, signal.stamp, latency)
                    self._flush()
                    self._latency_publisher.add(arrival - signal.stamp - command.delay, arrival)
                self._answered = signal.stamp

    def _count_missed(self, period: int, stamp: int, latency: int) -> None:
        """A period is missed if it gets no command, or gets it only after its end."""
        since = 0 if self._answered is None else round((stamp - self._answered) / period)
        metrics, missed = self._plant.health.metrics, max(0, since - 1) + (latency > period)
        metrics["missed_periods"] = metrics.get("missed_periods", 0) + missed

    def _flush(self) -> None:
        self._host.topics.publish(self._later, urgent=False)
        self._later.clear()


def _awaited_samples(stack: Stack) -> set[str]:
    """Return the sensors that the loop reads. A user's node may read any."""
    parts, sensors = stack.estimator_and_controllers, {c.name for c in stack.plant.measurements}
    if any(isinstance(part, ExternalNode) for part in parts):
        return sensors
    return sensors & {channel.name for part in parts for channel in part.inputs}
