"""A part's channels as ROS topics."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message, serialize_message

from robot_dynamics.core.messages.layout import UNREADABLE, has_frames
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, Channel, ExternalNode, Outputs, Part
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import SECOND, Imu, Odometry, Signal
from robot_dynamics.core.tf.reframing import Reframer
from robot_dynamics.ros.environment import message_type
from robot_dynamics.ros.tf.broadcaster import Broadcaster
from robot_dynamics.ros.tf.listener import Listener
from robot_dynamics.scenario.frames import Frames, located
from robot_dynamics.scenario.stack import Stack

# Fast DDS holds at most 400 samples of a topic by default.
DEPTH = 400
# In real time a node that was held up should not work through a long queue of stale samples.
_STREAM_DEPTH = 25
_TF_PERIOD = SECOND // 50


class Topics:
    """The publishers and subscriptions of a part. What arrives goes to `inbox`.

    Publishers are reliable, since those reach every kind of subscriber.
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

        sent = set(stack.channels)
        streams = sent | stack.command_names
        # A recorder must lose nothing. Only our own nodes are known to publish reliably.
        ours = stack.estimator_and_controllers if stack.external else stack.parts
        recorded = {c.name for p in ours if not isinstance(p, ExternalNode) for c in p.outputs}
        records = part.name == "monitor" and not newest_only
        reliable = sent if lockstep else recorded if records else set()
        self._listener = Listener(node, part, self.frames, self._deliver)
        self._usual_frames = self._expected_frames(stack, part)
        if stack.external:  # Its transforms are then known by the time that its samples come.
            self._listener.subscribe()
        self.subscriptions: dict[str, Any] = {}
        for channel in part.inputs:
            quality = QoSProfile(depth=DEPTH)
            stream = channel.repeated or channel.name in streams
            if stream and channel.name not in reliable:
                depth = 1 if newest_only else _STREAM_DEPTH if part.outputs else DEPTH
                quality = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
            goal = not stream and issubclass(channel.signal, Reframer.GOALS)
            self.subscriptions[channel.name] = node.create_subscription(
                message_type(channel.signal.layout.message),
                self._topic(channel),
                partial(self._take, channel, goal),
                quality,
                raw=True,
            )

        estimates = [n for n in self.publishers if n.endswith(ODOMETRY_ESTIMATE)]
        self._located = estimates if stack.scenario.ros.publish_tf else []
        self._tf = Broadcaster(node) if self._located else None
        if stack.scenario.ros.publish_tf and (mounts := self.frames.mounts(part.outputs)):
            self._static_tf = Broadcaster(node, static=True)
            self._static_tf.send_all(0, mounts)
        self.reset()

    def reset(self) -> None:
        """Go back to time zero."""
        self._tf_triggers = {name: Trigger(_TF_PERIOD) for name in self._located}

    def publish(self, outputs: Outputs, urgent: bool = True) -> None:
        """Send signals. Urgent ones are those that the control loop is waiting for."""
        if urgent and outputs:
            self.last_sent = time.monotonic()
        for name, signal in outputs:
            self._senders[name](signal)
            trigger = self._tf_triggers.get(name)
            known = isinstance(signal, Odometry) and signal.known
            if trigger and self._tf and known and trigger.accepts(signal.stamp):
                frames = self.frames.world(name), self.frames.body(name)
                stamp = signal.stamp + self.origin
                self._tf.send(*frames, stamp, cast(Odometry, signal).pose.tolist())

    def _expected_frames(self, stack: Stack, part: Part) -> dict[str, tuple[str, ...]]:
        """Return the frames of the odometries and IMUs that go through tf if they have others."""
        names = {
            inside(name, channel)
            for name, robot in stack.robots.items()
            for channel in (*located(robot), ODOMETRY_ESTIMATE)
        }
        world, body = self.frames.world, self.frames.body
        return {
            c.name: (body(c.name),) if c.signal is Imu else (world(c.name), body(c.name))
            for c in part.inputs
            if c.name in names and c.signal in (Odometry, Imu)
        }

    def _topic(self, channel: Channel) -> str:
        return self._names.get(channel.name) or self._prefix + channel.name

    def _sender(self, channel: Channel) -> Callable[[Signal], None]:
        frames = self.frames.of(channel), self.frames.body(channel.name)
        kind = message_type(channel.signal.layout.message)
        publisher = self._node.create_publisher(kind, self._topic(channel), DEPTH)
        self.publishers[channel.name] = publisher
        return lambda signal: publisher.publish(signal.pack(*frames, self.origin))

    def _deliver(self, channel: str, signal: Signal) -> None:
        self.inbox.append((channel, signal))

    def _take(self, channel: Channel, goal: bool, data: bytes) -> None:
        """A goal goes through tf, and so does a sample in other frames than the usual ones."""
        name, layout = channel.name, channel.signal.layout
        usual = self._usual_frames.get(name)
        try:
            signal: Any = channel.signal.unpack(data)
        except UNREADABLE:  # Such as from a big-endian machine.
            try:
                data = serialize_message(deserialize_message(data, message_type(layout.message)))
                signal = channel.signal.unpack(data)
            except (RuntimeError, *UNREADABLE):
                notice = f"dropped a {name} that is no {layout.message}"
                self._part.health.count(f"unreadable {name}", None, notice)
                return
        if goal:
            self._listener.goal(name, signal, layout.read_frames(data)[0])
        elif (
            usual is None
            or has_frames(data, usual)
            or all(f in ("", own) for f, own in zip(layout.read_frames(data), usual, strict=False))
        ):
            self.inbox.append((name, signal))
        else:
            self._listener.sample(name, signal, *layout.read_frames(data))
