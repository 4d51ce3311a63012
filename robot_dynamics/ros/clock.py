"""Driving the plant: starting time, keeping it, and the services that hold it."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

from robot_dynamics.errors import RunError
from robot_dynamics.messages.codecs import CODECS, write_time
from robot_dynamics.parts.durations import Durations
from robot_dynamics.parts.namespaces import inside
from robot_dynamics.parts.part import TRUE_STATE, Clock, Outputs, Outsider
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.lockstep import WINDOW, Rewound, Script
from robot_dynamics.ros.node import HEARTBEAT, PartNode
from robot_dynamics.sensors.reports import estimate_channel
from robot_dynamics.signals import SECOND, JointState
from robot_dynamics.simulation.shifts import Shifter

_FAR_BEHIND, _CAUGHT_UP = SECOND // 10, SECOND // 100
_OUTSIDER_GRACE = 5.0  # [s] that a real-time run waits for the user's node
_NEWCOMER = 1.0  # [s] after its start in which a plant gives way to another


class ClockDriver:
    """In real time it follows the steady clock and never waits; in lockstep, the script."""

    def __init__(self, host: PartNode, plant: Clock, paused: bool) -> None:
        self._host, self._plant = host, plant
        stack, node = host.stack, host.node
        sent = {channel.name: channel for part in stack.parts for channel in part.outputs}
        estimates = [
            inside(name, estimate_channel(stack.model, 0, 0).name) for name in stack.robots
        ]
        first = next(iter(stack.robots))
        self._step, self._truth = sent[estimates[0]].period, inside(first, TRUE_STATE)
        self._command = sent.get(inside(first, stack.model.ports[0].name))
        self._urgent = {*estimates, *(channel.name for channel in stack.plant.measurements)}
        self._hold = 0 if paused else None  # While paused, the time up to which it may run.
        self._latencies = Durations()
        self._answered: int | None = None  # The stamp of the last command.
        self._reset_wanted = False
        self._started = float("inf")
        self._script = Script(host) if host.lockstep else None

        self._clock_message = message_type("rosgraph_msgs/Clock")()
        self._clock = None
        if stack.scenario.ros.publish_clock:
            self._clock = node.create_publisher(type(self._clock_message), "/clock", 10)
        trigger, flag = message_type("std_srvs/srv/Trigger"), message_type("std_srvs/srv/SetBool")
        node.create_service(trigger, "reset", self._on_reset)
        node.create_service(flag, "pause", self._on_pause)
        node.create_service(trigger, "step", self._on_step)
        self._shifter, kind = Shifter(stack), message_type(CODECS[JointState].message)
        for channel in self._shifter.inputs:
            node.create_subscription(kind, channel.name, partial(self._on_shift, channel.name), 10)

    def run(self) -> None:
        """Run the scenario. With a monitor, stay until it ends the run."""
        host = self._host
        host.every(HEARTBEAT, self._look_for_rivals)
        host.every(1.0, self._report_latency)
        self._wait_for_everyone()
        self._started = time.monotonic()
        while True:
            try:
                if self._script:
                    self._in_lockstep(self._script)
                else:
                    self._in_real_time()
                break
            except Rewound:
                self._reset_wanted, host.now = False, 0
                self._hold = None if self._hold is None else 0
                self._plant.reset()
                host.topics.reset()
                if self._script:
                    self._script.rewind()
        host.board.own.state = "finished"
        host.beat()
        if "monitor" not in host.peers:
            host.node.get_logger().info(f"the scenario ended at t = {host.now / SECOND:g} s")
        while "monitor" in host.peers:
            host.spin()
            host.topics.inbox.clear()

    def _wait_for_everyone(self) -> None:
        host = self._host

        def unready() -> str:
            states = {name: status.state for name, status in host.board.peers.items()}
            late = [name for name in host.peers if states.get(name, "starting") == "starting"]
            return f"{' and '.join(late)} to start" if late else ""

        host.get_ready()
        host.wait(host.unmatched)
        host.wait(unready)
        deadline = time.monotonic() + _OUTSIDER_GRACE
        while absent := self._absent_outsider():
            if time.monotonic() > deadline:
                host.node.get_logger().warning(f"starting without {absent}")
                break
            host.spin(0.01)
        self._look_for_rivals()

    def _absent_outsider(self) -> str:
        node = self._host.node
        for part in self._host.stack.followers:
            for channel in part.outputs if isinstance(part, Outsider) else ():
                if not node.count_publishers(node.resolve_topic_name(channel.name)):
                    return f"{part.name}: no node publishes {channel.name} yet"
        return ""

    def _look_for_rivals(self) -> None:
        node, health = self._host.node, self._plant.health
        topic = self._host.topics.publishers[self._truth].topic_name
        writers = node.get_publishers_info_by_topic(topic)
        # DDS may know of a publisher a moment before it knows the name of its node.
        if len(writers) < 2 or any("_UNKNOWN_" in writer.node_name for writer in writers):
            return
        names = [f"{w.node_namespace.rstrip('/')}/{w.node_name}" for w in writers]
        if node.get_fully_qualified_name() in names:
            names.remove(node.get_fully_qualified_name())
        rival = f"a second plant, {names[0]}, publishes {topic}"
        if time.monotonic() < self._started + _NEWCOMER:
            raise RunError(f"{rival}. Stop it, or run with --isolated or in another namespace")
        health.count("second plant seen", self._host.now, rival)

    def _in_lockstep(self, script: Script) -> None:
        host = self._host

        def laggard() -> str:
            resets, count = host.board.own.progress
            for name in host.peers:
                theirs = host.board.peers[name].progress
                if count > WINDOW and theirs < (resets, count - WINDOW):
                    return f"{name} to catch up"
            return ""

        for now in script.firings():
            host.wait(laggard)
            host.spin(0.0)
            while self._held(now):
                host.spin()
            script.sort()
            self._publish(now, self._plant.fire(now))

    def _in_real_time(self) -> None:
        host, plant, inbox = self._host, self._plant, self._host.topics.inbox
        command = self._command
        latencies = self._latencies = Durations()
        self._answered = None
        zero = time.monotonic_ns()  # The steady clock's reading at simulated time zero.
        skipping = False
        later: Outputs = []  # What the loop doesn't need waits until the command is back.
        for now in plant.ticks(host.stack.end):
            while True:
                held = self._held(now)
                host.spin(1.0 if held else max(0.0, (zero + now - time.monotonic_ns()) / SECOND))
                if held:
                    zero = time.monotonic_ns() - host.now
                clock = time.monotonic_ns() - zero
                while inbox:
                    channel, signal = inbox.popleft()
                    plant.receive(channel, signal, clock if clock < now else host.now)
                    if command and channel == command.name:
                        if self._hold is None:
                            latencies.add(latency := clock - signal.stamp - command.delay)
                            self._count_missed(command.period, signal.stamp, latency)
                            self._flush(later)
                        self._answered = signal.stamp
                if held or clock >= now:
                    self._flush(later)
                if clock >= now and not self._held(now):
                    break

            # Far behind, it catches up in silence: a burst of stale samples would help nobody.
            if not skipping and clock - now > _FAR_BEHIND:
                detail = f"was held up for {(clock - now) / SECOND:.2f} s, and caught up"
                plant.health.count("hold-ups", now, detail)
            skipping = clock - now > (_CAUGHT_UP if skipping else _FAR_BEHIND)
            outputs = plant.fire(now)
            host.now = now
            if not skipping:
                later += [output for output in outputs if output[0] not in self._urgent]
                self._publish(now, [output for output in outputs if output[0] in self._urgent])
        self._flush(later)
        if host.now:
            plant.health.metrics["clock_error"] = abs((time.monotonic_ns() - zero) / host.now - 1)
        self._report_latency()

    def _count_missed(self, period: int, stamp: int, latency: int) -> None:
        """A period is missed if it gets no command, or gets it only after its end."""
        since = 0 if self._answered is None else round((stamp - self._answered) / period)
        metrics, missed = self._plant.health.metrics, max(0, since - 1) + (latency > period)
        metrics["missed_periods"] = metrics.get("missed_periods", 0) + missed

    def _report_latency(self) -> None:
        self._plant.health.metrics |= self._latencies.metrics("latency")

    def _flush(self, outputs: Outputs) -> None:
        self._host.topics.publish(outputs, urgent=False)
        outputs.clear()

    def _held(self, now: int) -> bool:
        if self._reset_wanted:
            raise Rewound
        return self._hold is not None and now > self._hold

    def _publish(self, now: int, outputs: Outputs) -> None:
        if self._clock:
            write_time(self._clock_message.clock, now)
            self._clock.publish(self._clock_message)
        self._host.topics.publish(outputs)

    def _on_shift(self, channel: str, message: Any) -> None:
        self._shifter.receive(channel, CODECS[JointState].read(message), self._host.now)

    def _on_reset(self, request: Any, response: Any) -> Any:
        over = self._host.board.own.state in ("finished", "failed")
        self._reset_wanted = not over and self._host.now > 0
        response.success, response.message = not over, "the run is over" if over else "t = 0"
        return response

    def _on_pause(self, request: Any, response: Any) -> Any:
        self._hold = self._host.now if request.data else None
        response.success = True
        response.message = (
            f"{'paused' if request.data else 'running'} at t = {self._host.now / SECOND:.3f} s"
        )
        return response

    def _on_step(self, request: Any, response: Any) -> Any:
        """Pause, if need be, and go on to the next estimate."""
        start = self._host.now if self._hold is None else self._hold
        self._hold = (start // self._step + 1) * self._step
        response.success, response.message = True, f"paused at t = {self._hold / SECOND:.3f} s"
        return response
