"""The names of a run's frames, and the transforms between them."""

from __future__ import annotations

from collections.abc import Sequence

from rclpy.node import Node

from robot_dynamics.geometry.rotations import exp, inverse, multiply, normalize, quat, rotate
from robot_dynamics.geometry.vectors import add, scale, sub, vec
from robot_dynamics.messages.codecs import write_pose, write_time
from robot_dynamics.parts.part import Channel
from robot_dynamics.ros.environment import message_type
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.signals import Array, Odometry


class Frames:
    """Robots share the world frame, unless there is a map for each one's odometry to drift in."""

    def __init__(self, stack: Stack, root: str) -> None:
        self._settings, self._robots = stack.scenario.ros, stack.robots
        self._prefix = f"{root}/".lstrip("/")
        self.truth = self._prefix + (self._settings.map_frame or self._settings.world_frame)

    def world(self, channel: str) -> str:
        """Return the frame of the poses of the robot that a channel, or a name, belongs to."""
        if self._settings.map_frame:
            return self._own(channel) + self._settings.world_frame
        return self.truth

    def body(self, channel: str) -> str:
        """Return that robot's own frame."""
        return self._own(channel) + self._settings.body_frame

    def of(self, channel: Channel) -> str:
        """Return the frame that a channel's messages are in."""
        if channel.in_body_frame:
            return self.body(channel.name)
        return self.truth if "ground_truth/" in channel.name else self.world(channel.name)

    def _own(self, channel: str) -> str:
        robot = channel.partition("/")[0]
        return f"{self._prefix}{robot}/" if robot in self._robots and robot else self._prefix


class Broadcaster:
    """Publishes on /tf, where there is a tf2_msgs."""

    def __init__(self, node: Node) -> None:
        self._publisher = None
        try:
            self._publisher = node.create_publisher(message_type("tf2_msgs/TFMessage"), "/tf", 100)
        except ImportError:
            node.get_logger().debug("tf2_msgs is not installed, so there is no /tf")

    def send(self, parent: str, child: str, stamp: int, pose: Sequence[float]) -> None:
        """Publish the pose of a child frame."""
        if self._publisher:
            stamped = message_type("geometry_msgs/TransformStamped")(child_frame_id=child)
            stamped.header.frame_id = parent
            write_time(stamped.header.stamp, stamp)
            write_pose(stamped.transform.translation, stamped.transform.rotation, map(float, pose))
            self._publisher.publish(message_type("tf2_msgs/TFMessage")(transforms=[stamped]))


def correction(truth: Array, estimate: Odometry, ahead: float) -> tuple[float, ...]:
    """Return the pose of the estimate's frame O in the map M, from the body's pose in each.

    The estimate is carried on by `ahead` [s], to the time of the truth.
    """
    q_OB = normalize(quat(estimate.pose, 3))
    p_OB = add(vec(estimate.pose, 0), rotate(q_OB, scale(ahead, vec(estimate.twist, 0))))
    q_OB = multiply(q_OB, exp(scale(ahead, vec(estimate.twist, 3))))
    q_MO = multiply(quat(truth, 3), inverse(q_OB))
    return *sub(vec(truth, 0), rotate(q_MO, p_OB)), *q_MO
