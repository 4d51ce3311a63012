"""The classic models on real rclpy and DDS."""

import numpy as np
import pytest
from helpers import ROOT
from probe import seconds
from test_runner import ENDLESS, assert_repeats_offline
from urdf_text import link, write

from robot_dynamics.core.geometry.rotations import about_z, rotate
from robot_dynamics.core.signals import Odometry
from robot_dynamics.ros.environment import message_type

SHORT = ("duration=1.5", "expect={}")
QUICK = ["cart_pole_swingup"]
OTHERS = ["unicycle_path", "dubins_tour", "bicycle_path", "pendulum_swingup", "acrobot_swingup"]
OTHERS += ["pendubot_swingup", "spacecraft", "range_localization", "ackermann_base", "formation"]
OTHERS += ["racing", "safe_braking", str(ROOT / "examples" / "boat" / "boat.yaml")]


@pytest.mark.parametrize(
    "scenario", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS)]
)
def test_lockstep_equals_offline(run, scenario):
    assert_repeats_offline(run(scenario, *SHORT).wait().log(), scenario, *SHORT)


@pytest.mark.slow
def test_robots_have_their_own_topics_and_frames(run, probe):
    overrides = ("robots=[ann, bob]", "duration=40", "expect={}")
    estimates = probe.listen("bob/odometry/filtered", "nav_msgs/Odometry")
    commands = probe.listen("ann/cmd", "sensor_msgs/JointState")
    program = run("formation", *overrides)
    probe.until(lambda: estimates and commands, "both robots")
    assert (estimates[-1].header.frame_id, estimates[-1].child_frame_id) == (
        "odom",
        "bob/base_link",
    )
    assert commands[-1].name == ["velocity.x", "velocity.y"]
    assert_repeats_offline(program.wait().log(), "formation", *overrides)


@pytest.mark.slow
def test_robots_share_a_world_as_they_do_offline(run, tmp_path):
    path = write(tmp_path, link("body", 2, shape='<box size="0.4 0.4 0.2"/>'))
    (scenario := tmp_path / "stack.yaml").write_text(
        f"model: {{type: urdf, path: {path}, floating: true}}\ncontroller: none\nduration: 1\n"
        "robots: {low: {}, high: {initial: {position: [0, 0, 0.35]}}}\n"
        "world: {objects: {ball: {sphere: 0.05, position: [0, 0, 0.6], mass: 0.1}}}\n"
    )
    log = run(str(scenario)).wait().log()
    assert_repeats_offline(log, str(scenario))
    assert log.truth["ball_position"][-1, 0, 2] == pytest.approx(0.45, abs=1e-3)


def test_the_base_follows_cmd_vel_and_shows_in_rviz(run, probe):
    program = run("diff_drive_base", *ENDLESS, "reference.timeout=1e6", "ros.map_frame=map")
    odom, truth = (probe.listen(t, "nav_msgs/Odometry") for t in ("odom", "ground_truth/odom"))
    imu = probe.listen("imu", "sensor_msgs/Imu")
    markers = probe.listen("markers", "visualization_msgs/MarkerArray")
    twist = message_type("geometry_msgs/Twist")()
    twist.linear.x, twist.angular.z = 0.5, 0.3
    publisher = probe.publish("cmd_vel", twist, subscribers=3)

    def up_to_speed():
        publisher.publish(twist)  # cmd_vel is read best-effort, so any one message may be lost.
        return truth and abs(truth[-1].twist.twist.linear.x - 0.5) < 1e-9

    probe.until(up_to_speed, "the speed")
    later = seconds(truth[-1].header.stamp) + 1
    probe.until(lambda: markers and imu and odom and seconds(odom[-1].header.stamp) > later)
    assert odom[-1].twist.twist.angular.z == pytest.approx(0.3, abs=0.08)
    assert (odom[-1].header.frame_id, truth[-1].header.frame_id) == ("odom", "map")
    assert {"vehicle", "trail"} <= {marker.ns for marker in markers[-1].markers}
    program.interrupt()


def test_the_maps_transform_puts_the_estimate_on_the_truth():
    pytest.importorskip("rclpy")
    from robot_dynamics.ros.tf.broadcaster import correction

    estimate = Odometry(
        0, np.array([1, 2, 0, *about_z(0.5)]), np.array([2.0, 0, 0, 0, 0, 0]), *[0] * 2
    )
    pose = correction(np.array([4, -1, 0, *about_z(2.0)]), estimate, 0.5)
    there = (1 + np.cos(0.5), 2 + np.sin(0.5), 0.0)
    np.testing.assert_allclose(np.add(pose[:3], rotate(pose[3:], there)), (4, -1, 0), atol=1e-12)
    np.testing.assert_allclose(pose[3:], about_z(1.5), atol=1e-12)
