"""The offline loop: update each part at its time, and hand its signals to their receivers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from robot_dynamics.core.jit import Indices
from robot_dynamics.core.parts.buffers import Inbox, SignalBuffer, Updater
from robot_dynamics.core.parts.part import Clock, Part
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import SECOND, Signal


class _Route(Record):
    """A receiver of a channel. Without an inbox it gets each signal in Python."""

    part: int
    inbox: Inbox | None


class _Link(Record):
    """A channel, with its receivers."""

    name: str
    buffer: SignalBuffer | None = None  # That of a compiled sender.
    routes: tuple[_Route, ...] = ()
    sent_at: int = -1  # The time of its last signal,
    stamp: int  # and that signal's stamp.


class _Node(Record):
    """A part that sends. Without an updater it updates in Python."""

    part: int
    updater: Updater | None
    links: tuple[_Link, ...]
    source: _Link | None  # The channel that triggers it. The clock has none.
    trigger: Trigger


class Scheduler(Record):
    """Runs parts that have just been reset, in the order of `parts.schedule`.

    Between compiled parts a signal goes from the sender's buffer to the receiver's inbox.
    """

    now: int
    acting: int  # The index in `parts` of the one that is at work.
    _nodes: tuple[_Node, ...]
    _ticks: Indices  # The next times at which the clock updates,
    _done: int  # and how many of them have passed.

    def __init__(self, clock: Clock, triggered: Sequence[Part], end: int | None) -> None:
        self.parts: list[Part] = [clock, *triggered]
        self._links: defaultdict[str, _Link] = defaultdict(_Link)
        self._nodes = tuple(self._node(index) for index in range(len(self.parts)))
        for index in range(len(self.parts)):
            self._subscribe(index)
        self._clock, self._end = clock, end
        self._listed = 0  # [ns] before which `_ticks` end
        self._look_ahead()

    @property
    def finished(self) -> bool:
        return not len(self._ticks)

    def attach(self, listener: Part) -> None:
        """Give a part that sends nothing its inputs, in place of those that it had."""
        if listener not in self.parts:
            self.parts.append(listener)
        self._subscribe(self.parts.index(listener))

    def run(self, until: int) -> None:
        """Run all the ticks up to a time [ns]."""
        while len(self._ticks) and self._ticks[self._done] <= until:
            self._run(until)
            if self._done == len(self._ticks):
                self._look_ahead()
        self.now = until

    def deliver(self, channel: str, signal: Signal) -> None:
        """Hand a signal to all its receivers, now."""
        now, link = self.now, self._links[channel]
        link.sent_at, link.stamp = now, signal.stamp
        for route in link.routes:
            self.acting = index = route.part
            self.parts[index].receive(channel, signal, now)

    def _node(self, index: int) -> _Node:
        part, node = self.parts[index], _Node()
        node.part = index
        if part.trigger:
            node.source, node.trigger = self._links[part.trigger.name], Trigger(part.period)
        if updater := part.compiled_update():
            node.updater = updater
            node.links = tuple(self._links[channel.name] for channel in part.outputs)
            for channel, buffer in zip(part.outputs, updater.outputs, strict=True):
                link = self._links[channel.name]
                link.name, link.buffer = channel.name, buffer
        return node

    def _subscribe(self, index: int) -> None:
        part = self.parts[index]
        for channel in part.inputs:
            link, route = self._links[channel.name], _Route()
            route.part = index
            route.inbox = part.inbox(channel.name, link.buffer) if link.buffer else None
            others = (other for other in link.routes if other.part != index)
            link.routes = (*others, route)

    def _look_ahead(self) -> None:
        ticks: list[int] = []
        while not ticks and (self._end is None or self._listed <= self._end):
            ticks = self._clock.ticks_in_second(self._listed, self._end)
            self._listed += SECOND
        self._ticks, self._done = np.array(ticks, np.int64), 0

    @method
    def _run(self, until: int) -> None:
        while self._done < len(self._ticks) and self._ticks[self._done] <= until:
            now = self.now = self._ticks[self._done]
            for node in self._nodes:
                source = node.source
                if source and not (source.sent_at == now and node.trigger.accepts(source.stamp)):
                    continue
                self.acting = node.part
                if node.updater:
                    node.updater.update(now)
                    for link in node.links:
                        self._forward(link)
                else:
                    self._update_in_python(node.part)
            self._done += 1

    @method
    def _forward(self, link: _Link) -> None:
        sent = link.buffer
        if not (sent and sent.sent):
            return
        if sent.replaced:
            self._forward_in_python(link)
            return
        sent.sent, link.sent_at, link.stamp = False, self.now, sent.stamp
        for route in link.routes:
            self.acting = route.part
            inbox = route.inbox
            if inbox:
                values, copy = sent.values, inbox.buffer.values
                for i in range(len(values)):
                    copy[i] = values[i]
                inbox.buffer.stamp = sent.stamp
                inbox.take(self.now)
            else:
                self._receive_in_python(link, route.part)

    def _update_in_python(self, index: int) -> None:
        for channel, signal in self.parts[index].update(self.now):
            self.deliver(channel, signal)

    def _forward_in_python(self, link: _Link) -> None:
        assert link.buffer
        self.deliver(link.name, link.buffer.collect())

    def _receive_in_python(self, link: _Link, index: int) -> None:
        assert link.buffer
        self.parts[index].receive(link.name, link.buffer.read(), self.now)
