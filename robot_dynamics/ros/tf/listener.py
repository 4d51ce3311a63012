"""Putting what a node hears into the run's frames, through /tf and /tf_static."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from robot_dynamics.core.parts.part import Part
from robot_dynamics.core.signals import SECOND, Imu, Odometry, Signal
from robot_dynamics.core.tf.reframing import Reframer
from robot_dynamics.core.tf.transforms import TF, TF_MESSAGE, TF_STATIC, TransformBuffer
from robot_dynamics.ros.environment import message_type
from robot_dynamics.scenario.frames import Frames

_HISTORY = 10 * SECOND
_TRANSFORM_TIMEOUT = 2.0  # [s] for a transform, which may be on its way or not yet discovered
_RETRY = 0.05  # [s]
_DEPTH = 100  # Each static broadcaster's last message must fit.
_QUALITIES = {
    TF: _DEPTH,
    TF_STATIC: QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}


class Listener:
    """Transform signals that come in other frames.

    It subscribes to /tf only when the first of them comes, since that is a busy topic.
    `deliver(channel, signal)` gets each signal that can be used.
    """

    def __init__(
        self, node: Node, part: Part, frames: Frames, deliver: Callable[[str, Signal], None]
    ) -> None:
        self._node, self._part, self._frames, self._deliver = node, part, frames, deliver
        self._buffer, self._reframers = TransformBuffer(_HISTORY), dict[str, Reframer]()
        self._timeout: float | None = None  # [s]; None before subscribing
        self._first_heard: dict[str, float] = {}  # When each frame of an odometry was.
        self._goals: deque[tuple[str, Signal, str, float]] = deque()  # Each with its deadline.
        self._timer: Any = None

    def subscribe(self) -> float:
        """Listen from now on. Return how long [s] a transform is worth waiting for."""
        if self._timeout is None:
            try:
                kind = message_type(TF_MESSAGE)
            except ImportError:  # The ROS from PyPI has no tf2_msgs.
                self._timeout = 0.0
                return 0.0
            for topic, quality in _QUALITIES.items():
                take = partial(self._buffer.add_message, static=topic == TF_STATIC)
                self._node.create_subscription(kind, topic, take, quality)
            self._timeout = _TRANSFORM_TIMEOUT
        return self._timeout

    def sample(self, channel: str, signal: Odometry | Imu, frame: str, child: str) -> None:
        """Take a sensor's sample. Odometry in a frame that tf does not know defines the world."""
        timeout, reframer = self.subscribe(), self._reframer(channel)
        if isinstance(signal, Imu):
            self._deliver(channel, reframer.imu(signal, frame))
            return
        odometry, known = reframer.odometry(signal, frame, child)
        if not known:
            now = time.monotonic()
            if now < self._first_heard.setdefault(frame, now) + timeout:
                return
            if (what := f"{channel} in another frame") not in self._part.health.counts:
                notice = f"no transform joins '{frame}' to '{reframer.world}', so {channel} is"
                self._part.health.count(what, None, f"{notice} used as it is; set ros.world_frame")
        self._deliver(channel, odometry)

    def goal(self, channel: str, signal: Signal, frame: str) -> None:
        """Take a goal. It waits for its transform, and later ones wait behind it."""
        if not self._goals and (moved := self._reframer(channel).goal(signal, frame)):
            self._deliver(channel, moved)
            return
        self._goals.append((channel, signal, frame, time.monotonic() + self.subscribe()))
        if self._timer is None:
            steady = Clock(clock_type=ClockType.STEADY_TIME)
            self._timer = self._node.create_timer(_RETRY, self._retry, clock=steady)
        self._timer.reset()
        self._retry()

    def _retry(self) -> None:
        while self._goals:
            channel, signal, frame, deadline = self._goals[0]
            reframer = self._reframer(channel)
            if moved := reframer.goal(signal, frame):
                self._deliver(channel, moved)
            elif time.monotonic() < deadline:
                return
            else:
                notice = f"dropped a {channel} in frame '{frame}', which no transform fixes in"
                what = f"{channel} in another frame"
                self._part.health.count(what, None, f"{notice} '{reframer.world}'")
            self._goals.popleft()
        self._timer.cancel()

    def _reframer(self, channel: str) -> Reframer:
        """Return the reframer of the robot that a channel belongs to."""
        world, body = self._frames.world(channel), self._frames.body(channel)
        if body not in self._reframers:
            self._reframers[body] = Reframer(self._buffer, world, body)
        return self._reframers[body]
