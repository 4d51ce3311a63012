"""A part's channels as ROS topics."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from robot_dynamics.messages.codecs import CODECS, write_pose, write_time
from robot_dynamics.parts.part import ESTIMATE, Channel, Outputs, Part
from robot_dynamics.parts.schedule import Trigger
from robot_dynamics.ros.environment import message_type
from robot_dynamics.scenario.build import Stack
from robot_dynamics.signals import SECOND, Odometry, Signal

# Fast DDS holds at most 400 samples of a topic by default.
DEPTH = 400
# In real time a node that was held up should not work through a long queue of stale samples.
_STREAM_DEPTH = 25
_TF_PERIOD = SECOND // 50
_WORLD_FRAMES = ("", "map", "odom", "world")


class Topics:
    """Publishes reliably, which reaches every kind of subscriber. What arrives goes to `inbox`."""

    def __init__(self, node: Node, stack: Stack, part: Part, lockstep: bool) -> None:
        self._node, self._part = node, part
        self.inbox: deque[tuple[str, Signal]] = deque()
        settings = stack.scenario.ros
        prefix = f"{node.get_namespace().strip('/')}/".lstrip("/")
        self.world_frame, self._body_frame = (
            prefix + settings.world_frame,
            prefix + settings.body_frame,
        )

        self.last_sent = 0.0  # When something urgent was, on the monotonic clock [s].
        self.publishers: dict[str, Any] = {}
        self._senders = {channel.name: self._sender(channel) for channel in part.outputs}

        sent = {channel.name for other in stack.parts for channel in other.outputs}
        streams = sent | {port.name for port in stack.model.ports}
        self.subscriptions: dict[str, Any] = {}
        for channel in part.inputs:
            codec, quality = CODECS[channel.signal], QoSProfile(depth=DEPTH)
            stream = channel.repeated or channel.name in streams
            if stream and not (lockstep and channel.name in sent):
                depth = _STREAM_DEPTH if part.outputs else DEPTH
                quality = QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
            callback = partial(self._take if stream else self._take_live, channel, codec.read)
            self.subscriptions[channel.name] = node.create_subscription(
                message_type(codec.message), channel.name, callback, quality
            )

        self._tf = None
        if ESTIMATE in self.publishers and settings.publish_tf:
            try:
                self._tf = node.create_publisher(message_type("tf2_msgs/TFMessage"), "/tf", 100)
            except ImportError:
                node.get_logger().debug("tf2_msgs is not installed, so there is no /tf")
        self.reset()

    def reset(self) -> None:
        """Time starts again."""
        self._tf_trigger = Trigger(_TF_PERIOD)

    def publish(self, outputs: Outputs, urgent: bool = True) -> None:
        """Send signals. Urgent ones are those that the control loop is waiting for."""
        if urgent and outputs:
            self.last_sent = time.monotonic()
        for name, signal in outputs:
            self._senders[name](signal)
            if self._tf and name == ESTIMATE and isinstance(signal, Odometry):
                self._broadcast(self._tf, signal)

    def _sender(self, channel: Channel) -> Callable[[Signal], None]:
        codec = CODECS[channel.signal]
        message = message_type(codec.message)()
        message.header.frame_id = self._body_frame if channel.in_body_frame else self.world_frame
        if channel.signal is Odometry:
            message.child_frame_id = self._body_frame
        publisher = self._node.create_publisher(type(message), channel.name, DEPTH)
        self.publishers[channel.name] = publisher

        def send(signal: Signal) -> None:
            write_time(message.header.stamp, signal.stamp)
            codec.write(signal, message, message_type)
            publisher.publish(message)

        return send

    def _take(self, channel: Channel, read: Callable[[Any], Signal], message: Any) -> None:
        self.inbox.append((channel.name, read(message)))

    def _take_live(self, channel: Channel, read: Callable[[Any], Signal], message: Any) -> None:
        """We look up no transforms, so a goal in some other frame would be misread."""
        frame = message.header.frame_id.strip("/") if hasattr(message, "header") else ""
        if frame == self.world_frame or frame in _WORLD_FRAMES:
            self._take(channel, read, message)
            return
        notice = f"dropped a {channel.name} in frame '{frame}', not '{self.world_frame}'"
        self._part.health.count(f"{channel.name} in another frame", None, notice)

    def _broadcast(self, publisher: Any, estimate: Odometry) -> None:
        if not (estimate.known and self._tf_trigger.fires(estimate.stamp)):
            return
        stamped = message_type("geometry_msgs/TransformStamped")(child_frame_id=self._body_frame)
        stamped.header.frame_id = self.world_frame
        write_time(stamped.header.stamp, estimate.stamp)
        write_pose(
            stamped.transform.translation, stamped.transform.rotation, estimate.pose.tolist()
        )
        publisher.publish(message_type("tf2_msgs/TFMessage")(transforms=[stamped]))
