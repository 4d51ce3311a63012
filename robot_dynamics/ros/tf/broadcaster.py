"""The transforms between a run's frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from robot_dynamics.core.geometry.rotations import exp, inverse, multiply, normalize, quat, rotate
from robot_dynamics.core.geometry.vectors import add, scale, sub, vec
from robot_dynamics.core.messages.objects import write_pose, write_time
from robot_dynamics.core.signals import Array, Odometry
from robot_dynamics.ros.environment import message_type

Transform = tuple[str, str, Sequence[float]]  # A parent frame, a child frame, and the child's pose.
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Broadcaster:
    """Publishes on /tf or /tf_static, where there is a tf2_msgs."""

    def __init__(self, node: Node, static: bool = False) -> None:
        self._publisher: Any = None
        topic, quality = ("/tf_static", LATCHED) if static else ("/tf", 100)
        try:
            self._publisher = node.create_publisher(
                message_type("tf2_msgs/TFMessage"), topic, quality
            )
        except ImportError:
            node.get_logger().debug(f"tf2_msgs is not installed, so there is no {topic}")
        self.available = self._publisher is not None

    def send(self, parent: str, child: str, stamp: int, pose: Sequence[float]) -> None:
        """Publish the pose of a child frame."""
        self.send_all(stamp, [(parent, child, pose)])

    def send_all(self, stamp: int, transforms: Sequence[Transform]) -> None:
        """Publish several in one message."""
        if not (self.available and transforms):
            return
        message = message_type("tf2_msgs/TFMessage")()
        for parent, child, pose in transforms:
            stamped = message_type("geometry_msgs/TransformStamped")(child_frame_id=child)
            stamped.header.frame_id = parent
            write_time(stamped.header.stamp, stamp)
            write_pose(stamped.transform.translation, stamped.transform.rotation, map(float, pose))
            message.transforms.append(stamped)
        self._publisher.publish(message)


def correction(truth: Array, estimate: Odometry, ahead: float) -> tuple[float, ...]:
    """Return the pose of the estimate's frame O in the map M, from the body's pose in each.

    The estimate is carried on by `ahead` [s], to the time of the truth.
    """
    q_OB = normalize(quat(estimate.pose, 3))
    p_OB = add(vec(estimate.pose, 0), rotate(q_OB, scale(ahead, vec(estimate.twist, 0))))
    q_OB = multiply(q_OB, exp(scale(ahead, vec(estimate.twist, 3))))
    q_MO = multiply(quat(truth, 3), inverse(q_OB))
    return *sub(vec(truth, 0), rotate(q_MO, p_OB)), *q_MO
