"""What must hold of a running stack, whether launch or the built-in runner started it."""

import numpy as np
import pytest
from probe import seconds

from robot_dynamics.results.log import Log

QUADROTOR_TOPICS = {
    "odom": ("nav_msgs/Odometry", 100),
    "imu": ("sensor_msgs/Imu", 250),
    "joint_states": ("sensor_msgs/JointState", 50),
    "ground_truth/odom": ("nav_msgs/Odometry", 50),
    "ground_truth/joint_states": ("sensor_msgs/JointState", 50),
    "reference": ("trajectory_msgs/MultiDOFJointTrajectory", 50),
    "odometry/filtered": ("nav_msgs/Odometry", 250),
    "cmd_wrench": ("geometry_msgs/WrenchStamped", 250),
}
QUADRUPED_TOPICS = {
    **{k: v for k, v in QUADROTOR_TOPICS.items() if "joint" not in k and k != "cmd_wrench"},
    "foot_forces": ("sensor_msgs/MultiDOFJointState", 40),
    "foot_plan": ("trajectory_msgs/MultiDOFJointTrajectory", 40),
    "predicted_path": ("nav_msgs/Path", 40),
}
LEGS_TOPICS = {
    **{topic: kind for topic, kind in QUADRUPED_TOPICS.items() if topic != "odom"},
    **dict.fromkeys(("joint_states", "cmd_joints", "footing"), ("sensor_msgs/JointState", 250)),
}


def check_rates(probe, topics):
    """Rates are judged by stamps, so that a busy machine cannot fail them."""
    heard = {topic: probe.listen(topic, kind) for topic, (kind, _) in topics.items()}
    clock = probe.listen("/clock", "rosgraph_msgs/Clock")
    markers = probe.listen("markers", "visualization_msgs/MarkerArray")
    probe.until(
        lambda: markers and clock and all(len(m) > 40 for m in heard.values()), "every topic"
    )
    for topic, (_, rate) in topics.items():
        gaps = np.diff([seconds(message.header.stamp) for message in heard[topic]])
        assert np.median(gaps) == pytest.approx(1 / rate, rel=0.05), topic

    odom, imu = (heard.get("odom") or heard["odometry/filtered"])[-1], heard["imu"][-1]
    assert (odom.header.frame_id, odom.child_frame_id) == ("odom", "base_link")
    assert odom.pose.covariance[0] > 0
    assert imu.header.frame_id == "base_link" and imu.orientation_covariance[0] == -1
    groups = {"vehicle", "reference", "trail", "estimate"}
    if "foot_forces" in topics and "footing" not in topics:
        groups |= {"feet", "forces", "cones", "prediction"}
    probe.until(
        lambda: markers[-1].markers and groups <= {m.ns for m in markers[-1].markers}, "markers"
    )


def check_tf(probe):
    transforms = probe.listen("/tf", "tf2_msgs/TFMessage")

    def parents():
        edges = (stamped for message in transforms for stamped in message.transforms)
        return {edge.header.frame_id for edge in edges if edge.child_frame_id == "base_link"}

    assert probe.until(parents, "/tf") == {"odom"}


def check_tracking(directory, duration):
    log = Log.load(directory)
    assert log.expectations and log.passed, (log.failure, log.metrics)
    assert log.time[-1] == duration


def check_clean_exit(statuses, output):
    assert set(statuses) == {0}
    assert "Traceback" not in output
