"""URDF robots on real rclpy and DDS."""

import numpy as np
import pytest
from test_runner import ENDLESS, assert_repeats_offline

import robot_dynamics as rd
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.ros.environment import message_type


@pytest.mark.parametrize(
    "scenario",
    [
        "ragdoll",
        *(
            pytest.param(s, marks=pytest.mark.slow)
            for s in ("arm_tracking", "arm_mpc", "bouncing_ball")
        ),
    ],
)
def test_lockstep_equals_offline(run, scenario):
    overrides = ("duration=1.5", "expect={}")
    assert_repeats_offline(run(scenario, *overrides).wait().log(), scenario, *overrides)


def test_an_arm_describes_itself_and_takes_a_trajectory(run, probe, tmp_path):
    from robot_dynamics.ros.tf.broadcaster import LATCHED

    program = run("arm_tracking", *ENDLESS, "reference=joint_trajectory")
    joints = probe.listen("joint_states/filtered", "sensor_msgs/JointState")
    trajectory = message_type("trajectory_msgs/JointTrajectory")(joint_names=["elbow"])
    trajectory.header.frame_id = "base_link"
    trajectory.points.append(message_type("trajectory_msgs/JointTrajectoryPoint")(positions=[1.0]))
    trajectory.points[0].time_from_start.sec = 1
    probe.publish("joint_trajectory", trajectory, subscribers=3)
    probe.until(lambda: joints and abs(joints[-1].position[2] - 1) < 2e-3, "the elbow")

    texts = probe.listen("robot_description", "std_msgs/String", LATCHED)
    (tmp_path / "heard.urdf").write_text(probe.until(lambda: texts, "the description")[0].data)
    assert rd.Robot.from_urdf(tmp_path / "heard.urdf").joint_names == joints[-1].name
    program.interrupt()


def test_the_transforms_lead_from_odom_to_the_tool(run, probe):
    pytest.importorskip("tf2_msgs", reason="tf2_msgs comes only with a ROS install")
    from robot_dynamics.ros.tf.broadcaster import LATCHED

    q = [0.3, 0.5, -0.7, 0.2, 0.9, 0.1]
    program = run(
        "arm_tracking", *ENDLESS, "reference=joint_trajectory", f"initial.joint_position={q}"
    )
    moving = probe.listen("/tf", "tf2_msgs/TFMessage")
    fixed = probe.listen("/tf_static", "tf2_msgs/TFMessage", LATCHED)
    probe.until(lambda: fixed and len(moving) > 10)
    edges = {t.child_frame_id: t for t in (*fixed[0].transforms, *moving[-1].transforms)}
    frame, T = "tool", np.eye(4)
    while frame != "odom":
        p, r = edges[frame].transform.translation, edges[frame].transform.rotation
        frame, T = edges[frame].header.frame_id, pose_of((p.x, p.y, p.z), (r.x, r.y, r.z, r.w)) @ T
    np.testing.assert_allclose(T, rd.model("urdf").robot.forward_kinematics(q, "tool"), atol=0.02)
    program.interrupt()
