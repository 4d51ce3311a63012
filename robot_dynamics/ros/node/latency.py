"""The latency from a sample to its command. The plant measures it, and other nodes allow for it.

A controller on another host cannot tell by itself, and 20 ms are enough to topple a quadrotor.
"""

from __future__ import annotations

import statistics
from collections import deque
from typing import Any

from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import SECOND
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.node.part_node import PartNode
from robot_dynamics.ros.tf.broadcaster import LATCHED

_TOPIC, _TYPE = "command_latency", "std_msgs/Float64"
_MEDIAN_WINDOW = 51  # commands
_MIN_LATENCY = 3 * SECOND // 1000  # Every controller tolerates this much without compensation.
_MAX_LATENCY = SECOND // 4  # An older stamp is from another clock, or from before an outage.


class LatencyPublisher:
    """Publishes the median of the latest latencies [s], while it is or was worth allowing for."""

    def __init__(self, host: PartNode) -> None:
        self._type = message_type(_TYPE)
        topic = f"{host.topics.root}/{_TOPIC}"
        self._publisher = host.node.create_publisher(self._type, topic, LATCHED)
        self._announced = 0
        self.reset()

    def reset(self) -> None:
        """Go back to time zero."""
        self._latest: deque[int] = deque(maxlen=_MEDIAN_WINDOW)
        self._trigger = Trigger(SECOND // 20)

    def add(self, latency: int, now: int) -> None:
        """Note the simulated time [ns] from a sample's release to its command's arrival."""
        if 0 <= latency < _MAX_LATENCY:
            self._latest.append(latency)
        if self._latest and self._trigger.accepts(now):
            median, before = statistics.median_low(self._latest), self._announced
            if abs(median - before) > _MIN_LATENCY:
                self._announced = median if median > _MIN_LATENCY else 0
            if self._announced or before:
                self._publisher.publish(self._type(data=self._announced / SECOND))


def listen(host: PartNode) -> None:
    """Have a node's part allow for what is announced. An external plant may announce it too."""

    def hear(message: Any) -> None:
        if 0.0 <= message.data < _MAX_LATENCY / SECOND:
            host.part.allow_for(message.data)

    host.node.create_subscription(
        message_type(_TYPE), f"{host.topics.root}/{_TOPIC}", hear, LATCHED
    )
