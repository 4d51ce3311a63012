"""The node of any part: its topics, its status, and its executor."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.parts.part import ExternalNode, Part
from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.recording.external import ExternalRecorder
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.ros.node.status import Diagnostics, StatusExchange
from robot_dynamics.ros.node.topics import Topics
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.view.scene.scene import Scene

HEARTBEAT = 0.5  # [s] between two announcements of the status, and two diagnostics
_TASK_DELAY, _PLANT_TASK_DELAY = 1.0e-3, 2.2e-3  # [s] from a sample to its command
_TASK_GAP = 0.01  # [s] between two periodic tasks of a node in the control loop
_LONGEST_SLEEP = 0.05  # [s], so that a signal is noticed soon


class Interrupted(BaseException):
    """SIGINT or SIGTERM arrived."""


def monitor_of(stack: Stack) -> Recorder:
    """Return the part that the monitor runs."""
    return ExternalRecorder(stack) if stack.external else Scene(stack)


@dataclass
class _PeriodicTask:
    period: float
    work: Callable[[], None]
    due: float = 0.0


class PartNode:
    """The ROS node of one part.

    Callbacks only queue what arrives. The part runs in the driver's loop, between two `spin`s.
    `peers` names the nodes of the run. Without it a node stands alone, and waits for nobody.
    """

    def __init__(
        self,
        node: Node,
        stack: Stack,
        part: Part,
        lockstep: bool,
        peers: Sequence[str],
        run: str,
        stop: threading.Event,
    ) -> None:
        # With an external plant, lockstep only says that the wall clock must change no result.
        part.real_time, lockstep = not lockstep, lockstep and not stack.external
        self.node, self.stack, self.part, self.lockstep = node, stack, part, lockstep
        self.now = 0  # Simulated time [ns], as far as this node knows it.
        self.plant_time = 0  # The same on an external plant's clock, which may start anywhere.
        self.timeout = stack.scenario.ros.timeout
        self._tasks: list[_PeriodicTask] = []
        self._next_task = 0.0
        self._task_delay = _PLANT_TASK_DELAY if part is stack.plant else _TASK_DELAY
        if lockstep and not peers:
            peers = [other.name for other in stack.parts if not isinstance(other, ExternalNode)]
        self.peers = [name for name in peers if name != part.name]

        self.topics = Topics(node, stack, part, lockstep)
        listen = part is stack.plant or isinstance(part, Recorder)
        self.status = StatusExchange(
            node, self.topics.root, part.name, run if peers else "", listen
        )
        self._diagnostics = Diagnostics(node)
        self._stop = stop
        self.every(HEARTBEAT, self.heartbeat)
        self._executor = _executor()
        self._executor.add_node(node)

    def spin(self, timeout: float = _LONGEST_SLEEP) -> None:
        """Handle one event, or none for `timeout` [s]. Raises Interrupted after a signal."""
        if self._stop.is_set():
            raise Interrupted
        if (clock := time.monotonic()) >= self._next_task:
            # Periodic tasks wait, so that they do not delay the command that answers a sample.
            quiet = min(self.topics.last_sent + self._task_delay, self._next_task + HEARTBEAT / 5)
            if clock < quiet:
                timeout = min(timeout, quiet - clock)
            else:
                self._do_tasks(clock)
                timeout = max(0.0, timeout - (time.monotonic() - clock))
        self._executor.spin_once(min(timeout, _LONGEST_SLEEP))

    def poll(self, timeout: float = 0.0) -> None:
        """As `spin`, but this runs no periodic task and never raises."""
        self._executor.spin_once(timeout)

    def keep_time(self, keeper: Timekeeper) -> None:
        """Take the time from the part's timekeeper, unless that has had no sample yet."""
        if keeper.origin is not None:
            self.now, self.topics.origin = keeper.now, keeper.origin
            self.plant_time = keeper.origin + keeper.now

    def reset_part(self) -> None:
        """Go back to time zero."""
        self.now = 0
        self.part.reset()
        self.topics.reset()

    def every(self, period: float, work: Callable[[], None]) -> None:
        """Have `spin` do some work about once a period [s] of the wall clock."""
        self._tasks.append(_PeriodicTask(period, work))

    def heartbeat(self) -> None:
        """Announce the status, and publish diagnostics."""
        self.status.announce(self.part.health)
        stamp = self.plant_time if self.stack.external else self.now
        self._diagnostics.publish(self.part.health, self.status.own, stamp)

    def wait(self, missing: Callable[[], str], forever: bool = False) -> None:
        """Spin until `missing` names nothing, or raise a RunError at the scenario's timeout."""
        deadline = math.inf if forever else time.monotonic() + self.timeout
        while what := missing():
            self.status.own.detail = f"waiting for {what}"
            if time.monotonic() > deadline:
                raise RunError(
                    f"{self.part.name} waited {self.timeout:g} s for {what}{self._peer_states()}"
                )
            self.spin(0.01)
        self.status.own.detail = ""

    def get_ready(self) -> None:
        """Note which edges to the peers must be matched; `ready` is announced once they are."""
        stack, topics = self.stack, self.topics
        others = [
            other
            for other in (*stack.parts, monitor_of(stack))
            if other.name in self.peers or (self.lockstep and isinstance(other, ExternalNode))
        ]
        self._edges: list[tuple[Callable[[], int], int, str]] = []
        for name, publisher in topics.publishers.items():
            readers = [other.name for other in others if any(c.name == name for c in other.inputs)]
            what = f"{' and '.join(readers)} to subscribe to {name}"
            self._edges.append((publisher.get_subscription_count, len(readers), what))
        for other in others:
            for name in {channel.name for channel in other.outputs} & set(topics.subscriptions):
                self._edges.append((self._writers(name), 1, f"{other.name} to publish {name}"))

    def unmatched(self) -> str:
        """Name an edge that is not matched yet. When there is none, announce that we are ready."""
        for count, needed, what in self._edges:
            if count() < needed:
                self.status.own.detail = f"waiting for {what}"
                return what
        self.status.own.state, self.status.own.detail = "ready", ""
        self.heartbeat()
        return ""

    def fail(self, reason: str) -> None:
        """Say why the run cannot go on, and stay until the others have surely heard."""
        self.status.own.state, self.status.own.detail = "failed", reason
        del self._tasks[1:]
        if "monitor" not in self.peers:
            self.node.get_logger().error(reason)
        if not hasattr(self.part, "health"):
            Part.reset(self.part)
        self.heartbeat()
        deadline = time.monotonic() + (self.timeout if "monitor" in self.peers else 4 * HEARTBEAT)
        with contextlib.suppress(Interrupted):
            while time.monotonic() < deadline:
                self.spin()
                self.topics.inbox.clear()

    def close(self) -> None:
        self._executor.remove_node(self.node)
        self._executor.shutdown()

    def _do_tasks(self, clock: float) -> None:
        for task in sorted(self._tasks, key=lambda task: task.due):
            if clock >= task.due:
                task.due = clock + task.period
                task.work()
                if self.part.outputs:  # Several in a row would delay the control loop.
                    break
        soonest = min(task.due for task in self._tasks)
        self._next_task = max(soonest, clock + _TASK_GAP * bool(self.part.outputs))

    def _writers(self, name: str) -> Callable[[], int]:
        subscription = self.topics.subscriptions[name]
        if hasattr(subscription, "get_publisher_count"):
            return subscription.get_publisher_count
        return lambda: self.node.count_publishers(subscription.topic_name)  # Humble

    def _peer_states(self) -> str:
        """Describe what the other nodes were doing, since one of them may be the cause."""
        notes = []
        for name in self.peers:
            status = self.status.peers.get(name)
            if status is None or time.monotonic() - status.heard > min(0.5 * self.timeout, 5.0):
                notes.append(f"{name} is silent")
            elif status.detail:
                notes.append(f"{name} is {status.detail}")
        return "".join(f"; {note}" for note in notes)


def _executor() -> Any:
    """Return the events executor, which wakes several times more cheaply. Humble has none."""
    try:
        from rclpy.experimental import EventsExecutor
    except ImportError:
        return SingleThreadedExecutor()
    return EventsExecutor()
