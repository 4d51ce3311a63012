"""How the nodes of one run tell each other, and the user, how they are."""

from __future__ import annotations

import json
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from robot_dynamics.messages.codecs import write_time
from robot_dynamics.parts.part import Health
from robot_dynamics.ros.environment import message_type

_TOPIC = "_run_status"  # Hidden by its underscore, and no part of the public interface.


@dataclass
class Status:
    """One node's latest word."""

    state: Literal["starting", "ready", "finished", "failed"] = "starting"
    detail: str = ""  # What it is waiting for, or why it failed.
    progress: tuple[int, int] = (0, 0)  # In lockstep: resets, and the plant's firings since.
    health: Health = field(default_factory=Health)
    heard: float = 0.0  # When it arrived, on the monotonic clock [s].


class StatusBoard:
    """Announces `own`, and keeps what the others with the same `run` announce in `peers`."""

    def __init__(self, node: Node, root: str, name: str, run: str, listen: bool) -> None:
        self._name, self._run = name, run
        self.own = Status()
        self.peers: dict[str, Status] = {}
        self._type = message_type("std_msgs/String")
        topic = f"{root}/{_TOPIC}"
        lasting = DurabilityPolicy.TRANSIENT_LOCAL
        self._publisher = node.create_publisher(
            self._type, topic, QoSProfile(depth=1, durability=lasting)
        )
        if listen:
            node.create_subscription(
                self._type, topic, self._hear, QoSProfile(depth=100, durability=lasting)
            )

    def announce(self, health: Health) -> None:
        own = self.own
        words = [self._run, self._name, own.state, own.detail, own.progress, vars(health)]
        self._publisher.publish(self._type(data=json.dumps(words)))

    def _hear(self, message: Any) -> None:
        run, name, state, detail, (resets, firings), health = json.loads(message.data)
        if run == self._run and name != self._name:
            health = Health(**health | {"counts": Counter(health["counts"])})
            self.peers[name] = Status(state, detail, (resets, firings), health, time.monotonic())


class Diagnostics:
    """Shows a part's health on /diagnostics, and each new notice in the node's log."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._type = message_type("diagnostic_msgs/DiagnosticArray")
        self._publisher = node.create_publisher(self._type, "/diagnostics", 10)
        self._logged: set[str] = set()
        self._faults = 0

    def publish(self, health: Health, status: Status, now: int) -> None:
        for notice in health.notices:
            if notice not in self._logged:
                self._node.get_logger().warning(notice)
        self._logged = set(health.notices)

        entry = message_type("diagnostic_msgs/DiagnosticStatus")()
        entry.name = self._node.get_fully_qualified_name().lstrip("/")
        entry.hardware_id = "robot_dynamics"
        faults, before = health.counts.total(), self._faults
        self._faults = faults
        if status.state == "failed":
            entry.level, entry.message = entry.ERROR, status.detail
        elif health.alarm or faults > before:
            entry.level, entry.message = entry.WARN, health.alarm or ", ".join(health.counts)
        else:
            entry.level, entry.message = entry.OK, status.detail or status.state
        pair = message_type("diagnostic_msgs/KeyValue")
        values = {**health.counts, **health.metrics}
        entry.values = [pair(key=key, value=f"{value:.6g}") for key, value in values.items()]
        array = self._type(status=[entry])
        write_time(array.header.stamp, now)
        self._publisher.publish(array)
