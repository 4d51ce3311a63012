"""The status that the nodes of a run send to each other, and their /diagnostics."""

from __future__ import annotations

import json
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from robot_dynamics.core.messages.objects import write_time
from robot_dynamics.core.parts.part import Health
from robot_dynamics.ros.environment import message_type

_TOPIC = "_run_status"  # Hidden by its underscore, and no part of the public interface.


@dataclass
class Status:
    """The latest status of one node."""

    state: Literal["starting", "ready", "finished", "interrupted", "failed"] = "starting"
    detail: str = ""  # What it is waiting for, or why it failed.
    progress: tuple[int, int] = (0, 0)  # In lockstep: resets, and the plant's updates since.
    health: Health = field(default_factory=Health)
    heard: float = 0.0  # When it arrived, on the monotonic clock [s].
    process: int = 0  # Its id, if it is on this machine.

    def running(self) -> bool:
        """Tell whether it is at work in a process on this machine that is not stopped."""
        return self.state == "ready" and _process_state(self.process) not in "TtZX"

    def restarting(self) -> bool:
        """Tell whether it has died on this machine, and no successor is ready yet."""
        dead = self.state == "starting" or _process_state(self.process) in "ZX"
        return bool(self.process) and dead


def _process_state(process: int) -> str:
    """Return the letter that proc_pid_stat(5) gives, or X if there is no such process."""
    try:
        with open(f"/proc/{process}/stat", "rb") as file:
            return chr(file.read().rpartition(b") ")[2][0])
    except (OSError, IndexError):
        return "X"


def _machine() -> str:
    """Return an id of this machine, with its process and network namespaces."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return boot + os.readlink("/proc/self/ns/pid") + os.readlink("/proc/self/ns/net")
    except OSError:
        return ""


class StatusExchange:
    """Announces `own`, and keeps what the others with the same `run` announce in `peers`."""

    def __init__(self, node: Node, root: str, name: str, run: str, listen: bool) -> None:
        self._name, self._run, self._machine = name, run, _machine()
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
        self._publisher.publish(self._type(data=json.dumps([*words, self._machine, os.getpid()])))

    def _hear(self, message: Any) -> None:
        run, name, state, detail, (resets, updates), health, *place = json.loads(message.data)
        if run == self._run and name != self._name:
            health = Health(**health | {"counts": Counter(health["counts"])})
            process = place[1] if self._machine and place[0] == self._machine else 0
            heard = time.monotonic()
            self.peers[name] = Status(state, detail, (resets, updates), health, heard, process)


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
