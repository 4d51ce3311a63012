"""The monitor's loop in real time. It records everything that has arrived before it draws."""

from __future__ import annotations

import time
from typing import NoReturn

from robot_dynamics.core.parts.reset_order import ResetOrder
from robot_dynamics.ros import triggered
from robot_dynamics.ros.node.part_node import PartNode
from robot_dynamics.ros.plant.clock_throttle import monitor_slack

_BATCH_PERIOD = 0.02  # [s]; waking for each message would cost more than recording it
_LONGEST_BATCH = 0.1  # [s] of recording, after which markers and signals get their turn
_EMPTY_POLLS = 4  # in a row mean an empty queue. One may have brought a status.
_REPORTS = 4  # of its progress, in the time by which the plant may be ahead


class MonitorLoop:
    """Tells the plant how far it has recorded, so that its `ClockThrottle` can wait."""

    def __init__(self, host: PartNode) -> None:
        self._host, self._keeper = host, triggered.timekeeper(host)
        self._timed = {channel.name for channel in host.stack.plant.outputs}
        self._report_period = monitor_slack(host.stack) // _REPORTS
        self._stamp = 0  # Of the plant's last signal that was recorded.
        self._streams = [c for c in host.stack.channels.values() if c.period]
        assert host.part.trigger
        # An external plant's bag is to have its samples as they came.
        ordered = () if host.stack.external else {channel.name for channel in self._streams}
        self._order = ResetOrder(host.part.trigger.name, ordered)
        self.idle = False  # Whether the last batch emptied the queue.

    def run(self) -> NoReturn:
        """Run until an exception ends it."""
        host, own = self._host, self._host.status.own
        host.get_ready()
        while True:
            if own.state == "starting":
                host.unmatched()
            self._take_batch(_LONGEST_BATCH)
            if self.idle and abs(self._stamp - own.progress[1]) >= self._report_period:
                own.progress = (0, self._stamp)
                host.status.announce(host.part.health)
            began = time.monotonic()
            host.spin(0.0)
            if self.idle:
                time.sleep(max(0.0, began + _BATCH_PERIOD - time.monotonic()))

    def heard_up_to(self, end: int) -> bool:
        """Tell whether each stream has reached this time [ns], give or take a few dropouts."""
        heard = self._order.stamps
        return all(heard.get(c.name, end) > end - c.delay - 4 * c.period for c in self._streams)

    def finish(self, longest: float) -> None:
        """Record what is still waiting, for at most this long [s]."""
        self._take_batch(longest)
        self._host.topics.inbox.extend(self._order.release())
        triggered.deliver(self._host, self._keeper)

    def _take_batch(self, longest: float) -> None:
        """Record what has arrived, for at most this long [s]."""
        host, inbox = self._host, self._host.topics.inbox
        deadline, polls = time.monotonic() + longest, 0
        while polls < _EMPTY_POLLS and time.monotonic() < deadline:
            host.poll()
            polls = 0 if inbox else polls + 1
            stamps = [signal.stamp for channel, signal in inbox if channel in self._timed]
            for _ in range(len(inbox)):
                inbox.extend(self._order.take(*inbox.popleft()))
            triggered.deliver(host, self._keeper)
            # The node's time moves only with the ground truth, which may be rare. A stamp that is
            # far from it is not the plant's.
            near = (s for s in (self._stamp, *stamps) if s < host.now + host.part.period)
            self._stamp = max(host.now, *near, 0)
        self.idle = polls == _EMPTY_POLLS
