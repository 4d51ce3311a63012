"""Goals, odometry and an IMU in other frames, on real rclpy and DDS."""

import numpy as np
import pytest
from probe import diagnosed
from rover import EPOCH, Rover, merged
from scipy.spatial.transform import Rotation

from robot_dynamics.core.signals import SECOND, Odometry
from robot_dynamics.ros.environment import message_type

serialization = pytest.importorskip("rclpy.serialization")

ENDLESS = ("duration=null", "expect={}")
NO_TF = "tf2_msgs comes only with a ROS install"
QUARTER_TURN = (0, 0, np.sqrt(0.5), np.sqrt(0.5))


def goal_in(frame, x, y, z):
    goal = message_type("geometry_msgs/PoseStamped")()
    goal.header.frame_id, position = frame, goal.pose.position
    position.x, position.y, position.z = float(x), float(y), float(z)
    return goal


@pytest.mark.slow
def test_a_goal_in_the_map_is_refused_without_a_transform(run, probe):
    program = run("quadrotor_hover", *ENDLESS, lockstep=False)
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    truth = probe.reach(0.2)
    probe.publish("goal_pose", goal_in("map", 3, 0, 1), subscribers=2)
    probe.until(
        lambda: diagnosed(diagnostics, "quadrotor_controller", "goal_pose in another frame")
    )
    assert abs(truth[-1].pose.pose.position.x) < 0.2
    program.interrupt()


def test_a_goal_in_the_map_is_reached_in_odom(run, probe):
    pytest.importorskip("tf2_msgs", reason=NO_TF)
    from robot_dynamics.ros.tf.broadcaster import Broadcaster

    program, tf = run("quadrotor_hover", *ENDLESS, lockstep=False), Broadcaster(probe.node)
    truth = probe.reach(0.2)
    probe.publish("goal_pose", goal_in("map", 10, 6, 1), subscribers=2)

    def arrived():
        stamp, position = truth[-1].header.stamp.sec * SECOND, truth[-1].pose.pose.position
        tf.send("map", "odom", stamp, (10, 5, 0, *QUARTER_TURN))
        return np.hypot(position.x - 1, position.y) < 0.05

    probe.until(arrived, "the robot at the goal")
    program.interrupt()


def test_the_ekf_takes_its_mount_and_its_odometrys_frame_from_tf(run, probe):
    """The IMU is on its side and faces backwards, which gravity alone would not show."""
    pytest.importorskip("tf2_msgs", reason=NO_TF)
    from robot_dynamics.ros.tf.broadcaster import Broadcaster

    angles, rover = (np.pi / 2, 0, np.pi), Rover(5)
    edges = [
        ("odom", "wheel_odom", (2, 3, 0, 0, 0, 0, 1)),
        ("base_link", "plate", (0, 0, 0.1, *QUARTER_TURN)),
        (
            "plate",
            "imu_link",
            (0, 0, 0, *Rotation.from_euler("xyz", (np.pi / 2, 0, np.pi / 2)).as_quat()),
        ),
    ]
    for edge in edges:  # Each has a publisher of its own, and sends before the filter starts.
        Broadcaster(probe.node, static=True).send_all(0, [edge])
    program = run("external_ekf", "estimator.odom_fields=[velocity]", lockstep=False)
    estimates = probe.listen("odometry/filtered", "nav_msgs/Odometry")
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    kinds = {"odom": "nav_msgs/Odometry", "imu": "sensor_msgs/Imu"}
    publishers = {n: probe.node.create_publisher(message_type(k), n, 50) for n, k in kinds.items()}
    probe.until(lambda: all(p.get_subscription_count() for p in publishers.values()))
    probe.until(lambda: len(diagnostics) > 3 and probe.node.count_subscribers("/tf_static"))

    def last():
        return Odometry.unpack(serialization.serialize_message(estimates[-1]))

    for index, arrival in enumerate(merged(rover.odometry(), rover.imu(50, angles, bias=0))):
        frame, stamp = (
            "wheel_odom" if arrival.channel == "odom" else "imu_link",
            arrival.signal.stamp,
        )
        publishers[arrival.channel].publish(arrival.signal.pack(frame))
        if index >= 20 and index % 4 == 0:
            probe.until(lambda s=stamp: estimates and last().stamp > s - SECOND // 20, "an answer")
    assert last().stamp > EPOCH + 4.8 * SECOND
    assert rover.errors([last().stamp], [last().pose])[0] == pytest.approx((2, 3, 0), abs=0.08)
    assert not diagnosed(diagnostics, "ekf", "implausible settings")
    program.interrupt()
