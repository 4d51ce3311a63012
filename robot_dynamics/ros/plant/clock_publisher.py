"""Publish /clock, and detect a second plant on it or on this plant's topics."""

from __future__ import annotations

import math
import struct
import time
from typing import Any

from rclpy.node import Node

from robot_dynamics.core.errors import RunError
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import TRUE_STATE
from robot_dynamics.core.signals import SECOND
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.node.part_node import PartNode

_TYPE = "rosgraph_msgs/Clock"
_CDR = struct.Struct("<4siI")  # Its bytes: the encoding, seconds and nanoseconds.
_LITTLE_ENDIAN = b"\0\1\0\0"
_YIELD_TIME = 1.0  # [s] after its start in which a plant gives way to another


class ClockPublisher:
    """Publishes the time. A plant in a namespace has a `clock` there too, and can leave /clock."""

    def __init__(self, host: PartNode) -> None:
        self._host, self._started = host, math.inf
        truth = inside(next(iter(host.stack.robots)), TRUE_STATE)
        self._truth = host.topics.publishers[truth].topic_name
        self._own_clock = host.node.resolve_topic_name("clock")
        self._clocks: dict[str, Any] = {}
        if self._own_clock != "/clock":
            self._open(self._own_clock)

    def start(self) -> None:
        """Open /clock, unless another plant has it. Call this just before time starts."""
        host = self._host
        self.check_for_second_plant()
        if host.stack.scenario.ros.publish_clock:
            others = _other_publishers(host.node, "/clock")
            self._leave_clock(others[0]) if others and self._clocks else self._open("/clock")
        self._started = time.monotonic()

    def publish(self, now: int) -> None:
        """Publish the simulated time [ns]."""
        for publisher in self._clocks.values():
            publisher.publish(_CDR.pack(_LITTLE_ENDIAN, *divmod(now, SECOND)))

    def check_for_second_plant(self) -> None:
        """Give way to a plant that was there first, and warn of one that came later."""
        host, node = self._host, self._host.node
        if others := _other_publishers(node, self._truth):
            rival = f"a second plant, {others[0]}, publishes {self._truth}"
            if time.monotonic() < self._started + _YIELD_TIME:
                raise RunError(f"{rival}. Stop it, or run with --isolated or in another namespace")
            host.part.health.count("second plant seen", host.now, rival)
        # Of two that took /clock at the same moment, the one whose name sorts first keeps it.
        for other in _other_publishers(node, "/clock") if len(self._clocks) > 1 else ():
            if other.count("/") == 1 or other < node.get_fully_qualified_name():
                node.destroy_publisher(self._clocks.pop("/clock"))
                self._leave_clock(other)
                break

    def _open(self, topic: str) -> None:
        self._clocks[topic] = self._host.node.create_publisher(message_type(_TYPE), topic, 10)

    def _leave_clock(self, other: str) -> None:
        self._host.node.get_logger().info(
            f"{other} publishes /clock, so this plant's time is on {self._own_clock} alone"
        )


def _other_publishers(node: Node, topic: str) -> list[str]:
    writers = node.get_publishers_info_by_topic(topic)
    # DDS may know of a publisher a moment before it knows the name of its node.
    if any("_UNKNOWN_" in writer.node_name for writer in writers):
        return []
    names = [f"{w.node_namespace.rstrip('/')}/{w.node_name}" for w in writers]
    if any(publisher.topic_name == topic for publisher in node.publishers):
        own = node.get_fully_qualified_name()
        return [name for i, name in enumerate(names) if name != own or own in names[:i]]
    return names
