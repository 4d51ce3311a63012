"""A part's channels as ROS topics."""

from __future__ import annotations

import struct
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from robot_dynamics.messages.codecs import CODECS, write_time
from robot_dynamics.messages.wire import WIRES
from robot_dynamics.parts.namespaces import inside
from robot_dynamics.parts.part import ODOMETRY_ESTIMATE, Channel, Outputs, Outsider, Part
from robot_dynamics.parts.schedule import Trigger
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.frames import Broadcaster
from robot_dynamics.scenario.frames import Frames
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.signals import SECOND, JointTrajectory, Odometry, Signal, UncertainPose

# Fast DDS holds at most 400 samples of a topic by default.
DEPTH = 400
# In real time a node that was held up should not work through a long queue of stale samples.
_STREAM_DEPTH = 25
_TF_PERIOD = SECOND // 50
_WORLD_FRAMES = ("", "map", "odom", "world")


class Topics:
    """Publishes reliably, which reaches every kind of subscriber. What arrives goes to `inbox`.

    With `newest_only`, a stream's sample replaces any that has not been taken yet.
    """

    def __init__(
        self, node: Node, stack: Stack, part: Part, lockstep: bool, newest_only: bool = False
    ) -> None:
        self._node, self._part = node, part
        self.inbox: deque[tuple[str, Signal]] = deque()
        # Channel names count from the run's namespace. A robot's node lives one level below it.
        robot = part.name.rpartition("/")[0]
        self.root = node.get_namespace().removesuffix(robot).rstrip("/")
        self._prefix = f"{self.root}/" if robot else ""
        self.frames = Frames(stack, self.root)

        self._names = stack.scenario.plant.remap
        self.origin = 0  # What is added to the stamps that go out: an external clock's first.
        self.last_sent = 0.0  # When something urgent was, on the monotonic clock [s].
        self.publishers: dict[str, Any] = {}
        self._senders = {channel.name: self._sender(channel) for channel in part.outputs}

        sent = {channel.name for other in stack.parts for channel in other.outputs}
        streams = sent | {inside(r, port.name) for r in stack.robots for port in stack.model.ports}
        # A recorder must lose nothing. Only our own nodes are known to publish reliably.
        ours = stack.followers if stack.external else stack.parts
        recorded = {c.name for p in ours if not isinstance(p, Outsider) for c in p.outputs}
        records = part.name == "monitor" and not newest_only
        reliable = sent if lockstep else recorded if records else set()
        self.subscriptions: dict[str, Any] = {}
        for channel in part.inputs:
            quality = QoSProfile(depth=DEPTH)
            stream = channel.repeated or channel.name in streams
            if stream and channel.name not in reliable:
                depth = 1 if newest_only else _STREAM_DEPTH if part.outputs else DEPTH
                quality = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
            raw = stream and channel.signal in WIRES
            take = self._take_bytes if raw else self._take if stream else self._take_live
            self.subscriptions[channel.name] = node.create_subscription(
                message_type(CODECS[channel.signal].message),
                self._topic(channel),
                partial(take, channel),
                quality,
                raw=raw,
            )

        located = [n for n in self.publishers if n.endswith(ODOMETRY_ESTIMATE)]
        self._located = located if stack.scenario.ros.publish_tf else []
        self._tf = Broadcaster(node) if self._located else None
        self.reset()

    def reset(self) -> None:
        """Time starts again."""
        self._tf_triggers = {name: Trigger(_TF_PERIOD) for name in self._located}

    def publish(self, outputs: Outputs, urgent: bool = True) -> None:
        """Send signals. Urgent ones are those that the control loop is waiting for."""
        if urgent and outputs:
            self.last_sent = time.monotonic()
        for name, signal in outputs:
            self._senders[name](signal)
            trigger = self._tf_triggers.get(name)
            known = isinstance(signal, Odometry) and signal.known
            if trigger and self._tf and known and trigger.fires(signal.stamp):
                frames = self.frames.world(name), self.frames.body(name)
                stamp = signal.stamp + self.origin
                self._tf.send(*frames, stamp, cast(Odometry, signal).pose.tolist())

    def _topic(self, channel: Channel) -> str:
        return self._names.get(channel.name) or self._prefix + channel.name

    def _sender(self, channel: Channel) -> Callable[[Signal], None]:
        codec, frame = CODECS[channel.signal], self.frames.of(channel)
        message = message_type(codec.message)()
        publisher = self._node.create_publisher(type(message), self._topic(channel), DEPTH)
        self.publishers[channel.name] = publisher
        if wire := WIRES.get(channel.signal):
            pack, child = wire.pack, self.frames.body(channel.name)
            return lambda s: publisher.publish(pack(s, s.stamp + self.origin, frame, child))
        if stamped := hasattr(message, "header"):
            message.header.frame_id = frame

        def send(signal: Signal) -> None:
            if stamped:
                write_time(message.header.stamp, signal.stamp + self.origin)
            codec.write(signal, message, message_type)
            publisher.publish(message)

        return send

    def _take(self, channel: Channel, message: Any) -> None:
        self.inbox.append((channel.name, CODECS[channel.signal].read(message)))

    def _take_bytes(self, channel: Channel, data: bytes) -> None:
        try:
            self.inbox.append((channel.name, WIRES[channel.signal].unpack(data)))
        except (ValueError, struct.error):  # Such as from a big-endian machine.
            try:
                message = deserialize_message(data, message_type(CODECS[channel.signal].message))
            except RuntimeError:
                notice = f"dropped a {channel.name} that is no {CODECS[channel.signal].message}"
                self._part.health.count(f"unreadable {channel.name}", None, notice)
            else:
                self._take(channel, message)

    def _take_live(self, channel: Channel, message: Any) -> None:
        """We look up no transforms, so a goal in some other frame would be misread."""
        frame = message.header.frame_id.strip("/") if hasattr(message, "header") else ""
        world = self.frames.world(channel.name)
        # An initial pose in the map is meant for a localiser, which needs smooth odometry.
        others = ("",) if channel.signal is UncertainPose else (self.frames.truth, *_WORLD_FRAMES)
        if frame in (world, *others) or channel.signal is JointTrajectory:
            self._take(channel, message)
            return
        notice = f"dropped a {channel.name} in frame '{frame}', not '{world}'"
        self._part.health.count(f"{channel.name} in another frame", None, notice)
