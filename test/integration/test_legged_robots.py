"""A URDF quadruped on real rclpy and DDS: on our plant, and on others."""

import json

import checks
import pytest
from helpers import ROOT, public_data
from probe import seconds
from test_runner import assert_repeats_offline

import robot_dynamics as rd
from robot_dynamics.ros.environment import message_type

EXAMPLE = ROOT / "examples" / "mujoco"


def test_it_has_its_rates_and_repeats_the_offline_run(run, probe):
    program = run("quadruped_trot", "duration=4")
    checks.check_rates(probe, checks.LEGS_TOPICS)
    checks.check_tracking(program.wait().out, 4)
    checks.check_clean_exit([program.process.returncode], program.output)
    assert_repeats_offline(program.log(), "quadruped_trot", "duration=4")


@pytest.mark.slow
def test_a_go2_trots_in_mujoco(run, python):
    pytest.importorskip("mujoco")
    path = public_data("urdf/go2.urdf")
    stack = run(EXAMPLE / "stack.yaml", f"model.path={path}")
    plant = python(EXAMPLE / "mujoco_plant.py", path, "--seconds", 7).wait()
    result = json.loads(plant.output.splitlines()[-1])
    assert result["speed"] == pytest.approx(1.5, rel=0.1) and result["lowest"] > 0.24
    stack.interrupt()


def test_hardware_gets_nothing_until_it_is_enabled(run, probe):
    """It has topics of its own, the time of day on its clock, and another order of joints."""
    model = rd.model("quadruped")
    order = list(model.joint_names[::-1])
    plant = {"type": "external", "remap": {"imu": "/body/imu"}, "torques": order}
    program = run("quadruped_trot", f"plant={json.dumps(plant)}", lockstep=False)
    estimates = probe.listen("odometry/filtered", "nav_msgs/Odometry")
    commands = probe.listen("cmd_joints", "sensor_msgs/JointState")
    torques = probe.listen("cmd_torques", "std_msgs/Float64MultiArray")

    imu, joints = message_type("sensor_msgs/Imu")(), message_type("sensor_msgs/JointState")()
    imu.linear_acceleration.z, joints.name = 9.81, list(model.joint_names)
    joints.position, joints.velocity = model.standing.tolist(), [0.0] * 12
    publishers = (
        probe.publish("joint_states", joints, 1),
        probe.node.create_publisher(type(imu), "/body/imu", 10),
    )
    now = [1_800_000_000 * 10**9]

    def sense():
        now[0] += 4 * 10**6
        for publisher, message in zip(publishers, (joints, imu), strict=True):
            message.header.stamp.sec, message.header.stamp.nanosec = divmod(now[0], 10**9)
            publisher.publish(message)

    probe.until(lambda: sense() or len(estimates) > 50, "estimates")
    assert seconds(estimates[-1].header.stamp) > 1.8e9 and not commands and not torques
    assert set(program.nodes()) == {"ekf", "quadruped_mpc", "legs", "monitor"}

    assert probe.call("enable", "std_srvs/srv/SetBool", data=True).success
    probe.until(lambda: sense() or (len(commands) > 20 and torques), "commands")
    assert max(map(abs, commands[-1].effort)) > 1
    probe.until(lambda: list(torques[-1].data) in [list(c.effort)[::-1] for c in commands])

    assert probe.call("enable", "std_srvs/srv/SetBool", data=False).success
    # A late sample brings zero torques too, so wait until all that was under way has come.
    settled = len(estimates) + 30
    probe.until(lambda: sense() or (len(estimates) > settled and not any(torques[-1].data)))
    sent, estimated = len(torques), len(estimates)
    probe.until(lambda: sense() or len(estimates) > estimated + 30)
    assert len(torques) == sent
    program.interrupt()
