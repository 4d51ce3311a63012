"""Slow a real-time plant down while our own nodes on its machine are short of CPU."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Mapping

from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import ExternalNode, Outputs, Part
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import SECOND
from robot_dynamics.ros.node.status import Status
from robot_dynamics.ros.processes import respawned
from robot_dynamics.scenario.stack import Stack

_LEAST_SLACK = 6 * SECOND // 1000  # A command may take this long, or its period if that is longer.
_PROCESS_POLL_PERIOD = 0.02  # [s] between two checks of the nodes' processes
# [s] without a heartbeat, after which a process is stuck, and not merely slow
_HEARTBEAT_TIMEOUT = 3.0
_DELIVERY_TIME = 0.2  # [s]; a later heartbeat without a command means that the sample was lost
_MAX_LOST = 3  # Lost samples in a row, after which time waits no more until a command comes.
_MONITOR_SLACK = 4 * SECOND // 10  # by which the record, and so rviz, may lag the plant
_MONITOR_SAMPLES = 250  # of one topic that may wait for the monitor; DDS keeps 400
_REMOTE_MONITOR_TIMEOUT = 5.0  # [s] for a monitor on another host to make any progress


def monitor_slack(stack: Stack) -> int:
    """Return how far [ns] the plant may run ahead of what the monitor has recorded."""
    periods = [c.period for c in stack.channels.values() if c.period]
    return min(_MONITOR_SLACK, _MONITOR_SAMPLES * min(periods))


class _MonitorProgress:
    """The monitor's progress. If the plant left it far behind, its queues would overflow."""

    def __init__(self, stack: Stack, peers: Mapping[str, Status]) -> None:
        self._peers, self._timeout = peers, stack.scenario.ros.timeout
        gap = min(channel.period for channel in stack.plant.outputs)
        delay = max(channel.delay for channel in stack.plant.outputs)
        self._slack = monitor_slack(stack) + gap + delay
        self._present = "monitor" in peers  # One that joins later has nothing to catch up with.
        self._stalled: tuple[int, float] | None = None  # At which progress, and since when.

    def lags(self, now: int, clock: float) -> bool:
        """Tell whether time should wait for the monitor before it goes on to `now`."""
        monitor = self._peers.get("monitor")
        if not monitor or now <= (recorded := monitor.progress[1]) + self._slack:
            self._stalled = None
            return False
        if not self._stalled or self._stalled[0] != recorded:
            self._stalled = recorded, clock
        # On this machine we can see that it lives, however slow or stopped it is.
        timeout = self._timeout if monitor.process else _REMOTE_MONITOR_TIMEOUT
        alive = monitor.state == "ready" and not monitor.restarting()
        return alive and clock < self._stalled[1] + timeout and (recorded > 0 or self._present)


class _Loop:
    """One robot's parts from a sample to a command, and the samples that await a command."""

    def __init__(self, chain: list[Part]) -> None:
        assert chain[0].trigger
        self.sample, self.names = chain[0].trigger.name, [part.name for part in chain]
        self._triggers = [Trigger(part.period) for part in chain]
        self._slack = max(_LEAST_SLACK, chain[-1].period)
        self.waiting: deque[tuple[int, int]] = deque()  # Stamps, and when their commands are late.
        self.lost = 0

    def sent(self, stamp: int, now: int) -> None:
        if all(trigger.accepts(stamp) for trigger in self._triggers) and self.lost < _MAX_LOST:
            self.waiting.append((stamp, now + self._slack))

    def give_up(self, lost: int) -> None:
        self.waiting.clear()
        self.lost += lost


class ClockThrottle:
    """Hold simulated time back while one of our nodes is short of CPU.

    A busy machine would otherwise make a good controller fail. Time also waits while a node in
    `ros.respawn` starts again, and for a monitor that has fallen behind. It never waits for the
    user's nodes, or for an estimator or controller that is stopped, dead or on another host,
    since a run must show those faults.
    """

    def __init__(self, stack: Stack, peers: Mapping[str, Status]) -> None:
        self._peers, self._timeout = peers, stack.scenario.ros.timeout
        self._loops = {name: _Loop(chain) for name, chain in _chains(stack).items()}
        self._by_sample = {loop.sample: loop for loop in self._loops.values()}
        self._respawned = [name for name in respawned(stack) if stack.keys[name][0] != "twin"]
        self._restarts: dict[str, float] = {}  # Since when each has been away.
        self._record = _MonitorProgress(stack, peers)
        self._polled = -math.inf
        self._held: tuple[_Loop, float] | None = None  # For which loop, and since when.

    def sent(self, outputs: Outputs, now: int) -> None:
        """Note the samples that the plant has sent at `now`."""
        for channel, signal in outputs:
            if loop := self._by_sample.get(channel):
                loop.sent(signal.stamp, now)

    def answered(self, channel: str, stamp: int) -> None:
        """Note what has reached the plant."""
        if loop := self._loops.get(channel):
            loop.lost = 0
            while loop.waiting and loop.waiting[0][0] <= stamp:
                loop.waiting.popleft()
            if self._held and self._held[0] is loop:
                self._held = None

    def awaited(self, now: int) -> str:
        """Say what must happen before time may go on to `now`; nothing, if it may."""
        clock = time.monotonic()
        if self._respawned and clock > self._polled + _PROCESS_POLL_PERIOD:
            self._polled = clock
            self._restarts = {
                name: self._restarts.get(name, clock)
                for name in self._respawned
                if name in self._peers and self._peers[name].restarting()
            }
        for name, since in self._restarts.items():
            if clock < since + self._timeout:
                for loop in self._loops.values():
                    loop.waiting.clear()
                    loop.lost = 0
                self._held = None
                return f"{name} to start again"
        for loop in self._loops.values():
            if loop.waiting and now > loop.waiting[0][1] and self._worth_waiting(loop, clock):
                return f"{' and '.join(loop.names)} to answer"
        self._held = None
        return "monitor to catch up" if self._record.lags(now, clock) else ""

    def _worth_waiting(self, loop: _Loop, clock: float) -> bool:
        since = self._held[1] if self._held and self._held[0] is loop else clock
        self._held = loop, since
        nodes = [self._peers.get(name, Status()) for name in loop.names]
        heard = min(node.heard for node in nodes)
        if (
            not all(node.running() for node in nodes)
            or clock > max(heard, since) + _HEARTBEAT_TIMEOUT
        ):
            # If one has just died and is to start again, `awaited` finds that at its next check.
            self._polled = -math.inf
            loop.give_up(_MAX_LOST)
        elif heard > since + _DELIVERY_TIME:
            loop.give_up(1)
        return bool(loop.waiting)


def _chains(stack: Stack) -> dict[str, list[Part]]:
    """Return by command the parts that compute it, in order, where all of them are ours."""
    senders = {
        channel.name: part for part in stack.estimator_and_controllers for channel in part.outputs
    }
    chains = {}
    for robot in stack.robots:
        command = channel = inside(robot, stack.model.ports[0].name)
        chain: list[Part] = []
        while (part := senders.get(channel)) and part.trigger:
            chain, channel = [part, *chain], part.trigger.name
        if chain and not any(isinstance(part, ExternalNode) for part in chain):
            chains[command] = chain
    return chains
