"""PD control of a Hummingbird's position and attitude. It imports nothing of robot_dynamics."""

import contextlib
from typing import Any

import numpy as np
import rclpy
from geometry_msgs.msg import WrenchStamped
from nav_msgs.msg import Odometry
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from scipy.spatial.transform import Rotation
from trajectory_msgs.msg import MultiDOFJointTrajectory

MASS, GRAVITY = 0.5, np.array([0.0, 0.0, 9.81])
INERTIA = np.array([3.65e-3, 3.68e-3, 7.03e-3])


def xyz(vector: Any) -> np.ndarray:
    return np.array([vector.x, vector.y, vector.z])


class PdController(Node):
    def __init__(self) -> None:
        super().__init__("pd_controller")
        self.gain = self.declare_parameter("position_gain", 9.0).value
        self.target: Any = None
        self.commands = self.create_publisher(WrenchStamped, "cmd_wrench", 10)
        self.create_subscription(MultiDOFJointTrajectory, "reference", self.on_reference, 10)
        self.create_subscription(Odometry, "odometry/filtered", self.on_estimate, 10)

    def on_reference(self, reference: MultiDOFJointTrajectory) -> None:
        self.target = reference.points[0]

    def on_estimate(self, estimate: Odometry) -> None:
        """Answer every estimate, with its stamp: that is all that lockstep asks of a node."""
        command = WrenchStamped()
        command.header.stamp = estimate.header.stamp
        if self.target is not None:
            thrust, moment = self.control(estimate.pose.pose, estimate.twist.twist)
            torque = command.wrench.torque
            command.wrench.force.z, (torque.x, torque.y, torque.z) = thrust, moment.tolist()
        self.commands.publish(command)

    def control(self, pose: Any, twist: Any) -> tuple[float, np.ndarray]:
        attitude = Rotation.from_quat([*xyz(pose.orientation), pose.orientation.w])
        velocity = attitude.apply(xyz(twist.linear))  # Odometry's twist is in the body frame.
        acceleration = (
            xyz(self.target.accelerations[0].linear)
            + self.gain * (xyz(self.target.transforms[0].translation) - xyz(pose.position))
            + 5.0 * (xyz(self.target.velocities[0].linear) - velocity)
        )
        force = attitude.inv().apply(MASS * (acceleration + GRAVITY))  # in the body frame
        tilt_error = np.cross([0.0, 0.0, 1.0], force / np.linalg.norm(force))
        return float(force[2]), INERTIA * (300.0 * tilt_error - 30.0 * xyz(twist.angular))


def main() -> None:
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(PdController())
    rclpy.try_shutdown()


if __name__ == "__main__":
    main()
