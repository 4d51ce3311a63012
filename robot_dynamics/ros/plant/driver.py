"""The plant's node: it starts the simulated time, and serves pause, step and reset."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

from rclpy.serialization import serialize_message

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import Clock, ExternalNode, Outputs
from robot_dynamics.core.signals import SECOND, JointState
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.node.latency import LatencyPublisher
from robot_dynamics.ros.node.lockstep import WINDOW, Lockstep, PlantReset
from robot_dynamics.ros.node.part_node import HEARTBEAT, Interrupted, PartNode
from robot_dynamics.ros.plant.clock_publisher import ClockPublisher
from robot_dynamics.ros.plant.real_time import RealTime
from robot_dynamics.sensors.reports import estimate_channel
from robot_dynamics.simulation.shifts import Shifter

_EXTERNAL_NODE_TIMEOUT = 5.0  # [s] that a real-time run waits for the user's node


class PlantDriver:
    """Run the plant by the steady clock in real time, or by the schedule in lockstep."""

    def __init__(self, host: PartNode, plant: Clock, paused: bool) -> None:
        self._host, self._plant = host, plant
        stack, node = host.stack, host.node
        estimate = inside(next(iter(stack.robots)), estimate_channel(stack.model, 0, 0).name)
        self._step = stack.channels[estimate].period
        self._hold = 0 if paused else None  # While paused, the time up to which it may run.
        self._reset_wanted = False
        self._lockstep = Lockstep(host) if host.lockstep else None
        self._real_time: RealTime | None = None
        self._clock, self._latency_publisher = ClockPublisher(host), LatencyPublisher(host)

        trigger, flag = message_type("std_srvs/srv/Trigger"), message_type("std_srvs/srv/SetBool")
        node.create_service(trigger, "reset", self._on_reset)
        node.create_service(flag, "pause", self._on_pause)
        node.create_service(trigger, "step", self._on_step)
        self._shifter, kind = Shifter(stack), message_type(JointState.layout.message)
        for channel in self._shifter.inputs:
            node.create_subscription(kind, channel.name, partial(self._on_shift, channel.name), 10)

    def run(self) -> None:
        """Run the scenario. With a monitor, stay until it ends the run."""
        host = self._host
        host.every(HEARTBEAT, self._clock.check_for_second_plant)
        host.every(1.0, self._report)
        self._wait_for_everyone()
        self._clock.start()
        try:
            self._run_to_the_end()
        except Interrupted:  # The verdict on a run without a duration needs its last steps too.
            self._plant.flush()
            host.status.own.state = "interrupted"
            host.status.announce(self._plant.health)
            raise
        except RunError:
            self._plant.flush()
            raise
        self._plant.flush()
        self._real_time, host.status.own.state = None, "finished"
        host.heartbeat()
        if "monitor" not in host.peers:
            host.node.get_logger().info(f"the scenario ended at t = {host.now / SECOND:g} s")
        while "monitor" in host.peers:
            host.spin()
            host.topics.inbox.clear()

    def _run_to_the_end(self) -> None:
        """Run the scenario, and start it again after each reset."""
        host = self._host
        while True:
            try:
                if self._lockstep:
                    self._in_lockstep(self._lockstep)
                else:
                    self._real_time = RealTime(
                        host, self._held, self._publish, self._latency_publisher
                    )
                    self._real_time.run()
                break
            except PlantReset:
                self._reset_wanted, host.now = False, 0
                self._hold = None if self._hold is None else 0
                self._plant.reset()
                host.topics.reset()
                if self._lockstep:
                    self._lockstep.reset()

    def _wait_for_everyone(self) -> None:
        host = self._host

        def unready() -> str:
            states = {name: status.state for name, status in host.status.peers.items()}
            late = [name for name in host.peers if states.get(name, "starting") == "starting"]
            return f"{' and '.join(late)} to start" if late else ""

        host.get_ready()
        host.wait(host.unmatched)
        host.wait(unready)
        deadline = time.monotonic() + _EXTERNAL_NODE_TIMEOUT
        while absent := self._absent_external_node():
            if time.monotonic() > deadline:
                host.node.get_logger().warning(f"starting without {absent}")
                break
            host.spin(0.01)

    def _absent_external_node(self) -> str:
        node = self._host.node
        for part in self._host.stack.estimator_and_controllers:
            for channel in part.outputs if isinstance(part, ExternalNode) else ():
                if not node.count_publishers(node.resolve_topic_name(channel.name)):
                    return f"{part.name}: no node publishes {channel.name} yet"
        return ""

    def _in_lockstep(self, lockstep: Lockstep) -> None:
        host = self._host

        def slow_peer() -> str:
            resets, count = host.status.own.progress
            for name in host.peers:
                theirs = host.status.peers[name].progress
                if count > WINDOW and theirs < (resets, count - WINDOW):
                    return f"{name} to catch up"
            return ""

        for now in lockstep.update_times():
            host.wait(slow_peer)
            host.spin(0.0)
            while self._held(now):
                host.spin()
            lockstep.sort()
            self._publish(now, self._plant.update(now))

    def _report(self) -> None:
        if self._real_time:
            self._real_time.report()

    def _held(self, now: int) -> bool:
        if self._reset_wanted:
            raise PlantReset
        return self._hold is not None and now > self._hold

    def _publish(self, now: int, outputs: Outputs) -> None:
        self._clock.publish(now)
        self._host.topics.publish(outputs)

    def _on_shift(self, channel: str, message: Any) -> None:
        self._shifter.receive(
            channel, JointState.unpack(serialize_message(message)), self._host.now
        )

    def _on_reset(self, request: Any, response: Any) -> Any:
        over = self._host.status.own.state in ("finished", "failed")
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
