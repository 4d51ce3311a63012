"""A run on real rclpy and DDS whose plant is the test itself."""

import json

import numpy as np
import pytest
from probe import diagnosed, seconds
from rosbags.highlevel import AnyReader

import robot_dynamics as rd
from robot_dynamics.ros.environment import message_type

EPOCH = 1_800_000_000


class Sensor:
    """Publishes a message at each call, with the time of day on its clock."""

    def __init__(self, probe, topic, message, readers, period):
        self.message, self._period, self._now = message, period, EPOCH * 10**9
        self._publisher = probe.node.create_publisher(type(message), topic, 10)
        probe.until(lambda: self._publisher.get_subscription_count() >= readers, "the nodes")

    def __call__(self):
        self._now += round(1e9 * self._period)
        self.message.header.stamp.sec, self.message.header.stamp.nanosec = divmod(self._now, 10**9)
        self._publisher.publish(self.message)


def scenario(tmp_path, model, **keys):
    path = tmp_path / "mine.yaml"
    plant = {"type": "external"} | keys.pop("plant", {})
    path.write_text(json.dumps({"model": {"type": model}, "plant": plant, **keys}))
    return path


def enable(probe, on=True):
    assert probe.call("enable", "std_srvs/srv/SetBool", data=on).success


def test_an_arm_is_held_where_it_is_then_let_go_and_all_is_recorded(run, probe, tmp_path):
    arm, pose = rd.model("urdf").robot, np.array((1.0, 0.6, 0.8, 0.0, 0.2, 0.0))
    gravity = arm.gravity_torque(pose)
    plant = {"torques": True, "remap": {"joint_states": "/arm/joints"}}
    program = run(scenario(tmp_path, "urdf", plant=plant), lockstep=False, flags=["--csv"])
    torques = probe.listen("cmd_torques", "std_msgs/Float64MultiArray")
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    joints = message_type("sensor_msgs/JointState")(name=list(arm.joint_names))
    joints.position, joints.velocity, joints.effort = pose.tolist(), [0.0] * 6, gravity.tolist()
    sense = Sensor(probe, "/arm/joints", joints, 3, 0.004)

    def on_the_plants_clock():
        stamped = (array for array in diagnostics if seconds(array.header.stamp) > EPOCH)
        return {array.status[0].name for array in stamped}

    probe.until(lambda: sense() or on_the_plants_clock() == {"ekf", "controller", "monitor"})
    assert not torques
    enable(probe)
    probe.until(lambda: sense() or sum(any(t.data) for t in torques) > 50, "torques")
    held = np.array([t.data for t in torques if any(t.data)])
    assert np.abs(held - gravity).max() < 1
    probe.until(lambda: not any(torques[-1].data), "the safe input")
    probe.until(lambda: diagnosed(diagnostics, "controller", "sample timeouts"))

    log = program.interrupt().log()
    assert log.outcome == "completed" and not log.truth
    assert np.abs(log.estimate["joint_position"] - pose).max() < 0.01
    assert np.isnan(log.reference["joint_position"][0]).all()
    assert log.metrics["joint_position_error_max"] < 0.01
    assert np.abs(log.command["effort"] - gravity).max(axis=1).min() < 1
    assert [what for _, what in log.events] == ["enabled"]
    assert {"report.html", "scenario.yaml", "bag"} <= {p.name for p in program.out.iterdir()}
    recorded = np.loadtxt(program.out / "csv" / "arm.joints.csv", delimiter=",", skiprows=1)
    assert recorded[0, 0] == pytest.approx(EPOCH, abs=1)
    np.testing.assert_allclose(recorded[-1, 1:7], pose)
    with AnyReader([program.out / "bag"]) as bag:
        assert {"/cmd_torques", "/enabled", "/reference/state"} <= set(bag.topics)


@pytest.mark.slow
def test_the_robot_stays_under_control_if_the_monitor_dies(run, probe, tmp_path):
    plant = {"remap": {"cmd": "/base/cmd"}}
    mine = scenario(tmp_path, "single_integrator", plant=plant, estimator={"type": "external"})
    program = run(mine, lockstep=False)
    commands = probe.listen("/base/cmd", "sensor_msgs/JointState")
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    state = message_type("sensor_msgs/JointState")(name=["position.x", "position.y"])
    state.position = [5.0, 3.0]
    sense = Sensor(probe, "state/filtered", state, 2, 0.01)

    def recorded():
        own = (array for array in diagnostics if array.status[0].name == "monitor")
        return max((seconds(array.header.stamp) for array in own), default=0) - EPOCH

    probe.until(lambda: sense() or recorded() > 0.1)
    enable(probe)
    enabled_at = seconds(state.header.stamp) - EPOCH
    probe.until(lambda: sense() or recorded() > enabled_at + 2.5)
    program.nodes()["monitor"].kill()
    probe.until(lambda: sense() or "node monitor died" in program.output)
    sent = len(commands)
    probe.until(lambda: sense() or len(commands) > sent + 100, "more commands")

    log = program.interrupt(status=1).log()
    assert log.failure == "node monitor died (killed by SIGKILL)" and log.time[-1] > 1
    assert (log.estimate["position"] == (5, 3)).all() and log.events[0][1] == "enabled"
    assert np.nanmean(log.reference["position"], axis=0) == pytest.approx((5, 3))
    assert (program.out / "report.html").exists()


@pytest.mark.slow
def test_a_chain_of_controllers_starts_afresh_at_each_enable(run, probe, tmp_path):
    chain = [{"type": "lqr"}, {"type": "barrier", "bounds": {"position.x": [None, 50]}}]
    keys = {"controller": chain, "estimator": {"type": "external"}}
    program = run(scenario(tmp_path, "single_integrator", **keys), lockstep=False)
    references = probe.listen("reference/state", "sensor_msgs/JointState")
    commands = probe.listen("cmd", "sensor_msgs/JointState")
    state = message_type("sensor_msgs/JointState")(name=["position.x", "position.y"])
    sense = Sensor(probe, "state/filtered", state, 3, 0.01)
    enabled = probe.listen("enabled", "std_msgs/Bool")
    for place in ([5.0, 3.0], [-4.0, 1.0]):
        state.position, start = place, len(references)
        for _ in range(10):
            sense()
        enable(probe)
        probe.until(lambda start=start: sense() or len(references) > start + 10, "a reference")
        assert list(references[-1].position) == place and enabled[-1].data
        assert np.abs([command.position for command in commands]).max() < 1e-3
        enable(probe, False)
    program.interrupt()


@pytest.mark.slow
def test_the_filter_alone_is_recorded(run, probe):
    program = run("external_ekf", lockstep=False)
    estimates = probe.listen("odometry/filtered", "nav_msgs/Odometry")
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    odometry = message_type("nav_msgs/Odometry")()
    odometry.pose.pose.position.x = 5.0
    odometry.pose.covariance = odometry.twist.covariance = 1e-4 * np.eye(6).ravel()
    sense = Sensor(probe, "odom", odometry, 2, 0.02)
    probe.until(lambda: sense() or len(estimates) > 50, "estimates")
    probe.until(
        lambda: (
            sense()
            or any(
                seconds(a.header.stamp) > EPOCH + 0.5
                for a in diagnostics
                if a.status[0].name == "monitor"
            )
        )
    )
    log = program.interrupt().log()
    assert log.time[-1] > 0.4 and log.estimate["position"][-1, 0] == pytest.approx(5, abs=0.01)
    assert (program.out / "report.html").exists()


@pytest.mark.slow
def test_a_respawned_controller_keeps_its_goal_and_its_settings(run, probe):
    overrides = "reference=joint_trajectory", "duration=null", "expect={}", "ros.respawn=true"
    program = run("arm_tracking", *overrides, lockstep=False)
    truth = probe.reach(0.5, "ground_truth/joint_states", "sensor_msgs/JointState")
    point = message_type("trajectory_msgs/JointTrajectoryPoint")(positions=[0.8])
    point.time_from_start.sec = 1
    trajectory = message_type("trajectory_msgs/JointTrajectory")(joint_names=["elbow"])
    trajectory.points = [point]
    assert probe.set_parameter("controller", "controller.bandwidth", 12.0).successful
    probe.publish("joint_trajectory", trajectory, 3)
    probe.until(lambda: truth[-1].position[2] > 0.799, "the goal")

    program.nodes()["controller"].kill()
    probe.until(lambda: "node controller died" in program.output)
    killed = len(truth)
    probe.until(lambda: len(truth) > killed + 75)
    assert min(state.position[2] for state in truth[killed:]) > 0.75
    kind, names = "rcl_interfaces/srv/GetParameters", ["controller.bandwidth"]
    assert probe.call("controller/get_parameters", kind, names=names).values[0].double_value == 12
    program.interrupt()
