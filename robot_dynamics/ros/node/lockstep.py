"""Lockstep: a node takes exactly the signals, in exactly the order, of the offline run."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from robot_dynamics.core.parts.part import ExternalNode, Part
from robot_dynamics.core.parts.schedule import schedule
from robot_dynamics.core.signals import SECOND, Signal
from robot_dynamics.ros.node.part_node import PartNode

# The plant runs at most WINDOW updates ahead of the slowest node, so that no queue overflows.
WINDOW = 200
_REPORT_EVERY = 50


class PlantReset(Exception):
    """The plant was reset."""


class _Queue:
    """The signals of one channel, each with the number of times that its stamps have gone back."""

    def __init__(self, sender: Part) -> None:
        self.sender = sender
        self.signals: deque[tuple[int, Signal]] = deque()
        self.resets = 0
        self.last: int | None = None

    def add(self, signal: Signal) -> None:
        # An outside node may answer twice; ours repeat a stamp only after a reset.
        repeats = isinstance(self.sender, ExternalNode)
        if self.last is not None and signal.stamp + repeats <= self.last:
            self.resets += 1
        self.last = signal.stamp
        self.signals.append((self.resets, signal))


class Lockstep:
    """Deliver one node's signals in the order of the run's schedule."""

    def __init__(self, host: PartNode) -> None:
        self._host, self._part = host, host.part
        wanted = {channel.name for channel in host.part.inputs}
        self._queues = {
            channel.name: _Queue(sender)
            for sender in host.stack.parts
            for channel in sender.outputs
            if channel.name in wanted
        }
        self._resets = 0

    def update_times(self) -> Iterator[int]:
        """Deliver the part's signals, and yield each time at which to update it.

        Raises PlantReset when the signals start again from time zero.
        """
        host, stack, status = self._host, self._host.stack, self._host.status.own
        count = 0
        for now, sender, sent in schedule(stack.plant, stack.estimator_and_controllers, stack.end):
            if sender is stack.plant:
                count += 1
                status.progress = (self._resets, count)
                if count % _REPORT_EVERY == 0:
                    host.status.announce(self._part.health)
            if sender is self._part:
                yield now
                host.now = now
            for channel, stamp in sent:
                if channel in self._queues:
                    signal = self._await(channel, stamp)
                    host.now = now
                    self._part.receive(channel, signal, now)

    def sort(self) -> None:
        """Move the inbox to the queues. Live inputs are delivered at once."""
        inbox = self._host.topics.inbox
        while inbox:
            channel, signal = inbox.popleft()
            if channel in self._queues:
                self._queues[channel].add(signal)
            else:
                self._part.receive(channel, signal, self._host.now)

    def check_for_reset(self) -> None:
        """Raise PlantReset if any channel has started again."""
        self.sort()
        if any(queue.resets > self._resets for queue in self._queues.values()):
            raise PlantReset

    def reset(self) -> None:
        """Count a reset. What is still queued from before it will be passed over."""
        self._resets += 1
        for queue in self._queues.values():
            if queue.last is None or self._part is self._host.stack.plant:
                queue.signals.clear()
                queue.resets, queue.last = self._resets, None

    def _await(self, channel: str, stamp: int) -> Signal:
        queue, host = self._queues[channel], self._host
        signals = queue.signals

        def missing() -> str:
            self.sort()
            while signals and (signals[0][0], signals[0][1].stamp) < (self._resets, stamp):
                signals.popleft()
            if signals:
                return ""
            advice = " (an outside node must copy the stamp)" * isinstance(
                queue.sender, ExternalNode
            )
            return f"{channel} stamped {stamp / SECOND:.3f} s from {queue.sender.name}{advice}"

        # Only the plant gives up: the others cannot tell a silent peer from a paused run.
        is_plant = self._part is host.stack.plant
        host.wait(missing, forever=not is_plant)
        if signals[0][0] > self._resets and not is_plant:
            raise PlantReset
        return signals.popleft()[1]
