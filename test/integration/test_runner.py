"""Whole runs on real rclpy and DDS."""

import checks
import numpy as np
import psutil
import pytest
from helpers import ROOT, robot
from probe import diagnosed, seconds

import robot_dynamics as rd
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.ros.environment import message_type
from robot_dynamics.scenario.source import parse_overrides

EXAMPLE = ROOT / "examples" / "my_controller"
ENDLESS = ("duration=null", "expect={}")


def assert_repeats_offline(log, scenario, *overrides):
    offline = rd.simulate(scenario, parse_overrides(overrides))
    assert np.array_equal(log.time, offline.time)
    for group in ("truth", "estimate", "reference", "command"):
        for name, array in getattr(offline, group).items():
            np.testing.assert_allclose(getattr(log, group)[name], array, rtol=0, atol=1e-9)


def test_rates_tracking_and_clean_exit(run, probe):
    program = run("quadrotor_figure8", "duration=10")
    checks.check_rates(probe, checks.QUADROTOR_TOPICS)
    program.wait()
    checks.check_tracking(program.out, 10)
    checks.check_clean_exit([program.process.returncode], program.output)
    assert str(program.out / "report.html") in program.output
    assert_repeats_offline(program.log(), "quadrotor_figure8", "duration=10")
    series = read_recording(program.out, robot()).series
    assert [len(series[name].time) for name in ("odom", "imu", "input")] == [1001, 2501, 2501]


@pytest.mark.parametrize(
    "overrides",
    [
        (
            "estimator.model=vehicle",
            "sensors.imu={delay: 0.007, dropout: 0.1}",
            "controller.rate=100",
        ),
        ("estimator=truth", "controller=none", "allow=[lost_reference]"),
    ],
    ids=["delays and dropout", "nothing to wait for"],
)
def test_lockstep_equals_offline(run, overrides):
    overrides = ("duration=4", "expect={}", *overrides)
    assert_repeats_offline(
        run("quadrotor_wind", *overrides).wait().log(), "quadrotor_wind", *overrides
    )


def test_pause_step_and_reset_in_lockstep_repeat_the_run(run, probe):
    program = run("quadrotor_figure8", "duration=12")
    clock = probe.listen("/clock", "rosgraph_msgs/Clock")
    probe.until(lambda: clock and seconds(clock[-1].clock) > 0.2)
    probe.call("pause", "std_srvs/srv/SetBool", data=True)
    first, second = (
        float(probe.call("step", "std_srvs/srv/Trigger").message.split()[-2]) for _ in "ab"
    )
    assert second - first == pytest.approx(0.004)
    probe.until(lambda: seconds(clock[-1].clock) == pytest.approx(second), "the step")
    assert probe.call("reset", "std_srvs/srv/Trigger").success
    probe.until(lambda: seconds(clock[-1].clock) == 0, "time zero")
    probe.call("pause", "std_srvs/srv/SetBool", data=False)
    assert_repeats_offline(program.wait().log(), "quadrotor_figure8", "duration=12")


def test_goals_parameters_and_nans_reach_a_running_stack(run, probe):
    program = run("quadrotor_hover", *ENDLESS)
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    truth = probe.reach(2)

    node = "quadrotor_controller"
    assert probe.set_parameter(node, "controller.position_bandwidth", 4).successful
    assert (
        "greater than 0" in probe.set_parameter(node, "controller.position_bandwidth", -1.0).reason
    )
    assert not probe.set_parameter(node, "controller.rate", 50.0).successful
    assert probe.set_parameter("plant", "plant.wind.velocity", [0.0, 5.0, 0.0]).successful

    goal = message_type("geometry_msgs/PoseStamped")()
    goal.pose.position.x = 1.5
    publisher = probe.publish("goal_pose", goal, subscribers=3)

    def arrived_and_leaning_into_the_wind():
        pose = truth[-1].pose.pose
        there = abs(pose.position.x - 1.5) < 0.02 and abs(pose.position.z - 1) < 0.02
        return there and pose.orientation.x > 0.08

    probe.until(arrived_and_leaning_into_the_wind)
    goal.pose.position.x = float("nan")
    publisher.publish(goal)
    probe.until(lambda: diagnosed(diagnostics, node, "dropped goal_pose") == 1)
    goal.header.frame_id = "camera"
    publisher.publish(goal)
    probe.until(lambda: diagnosed(diagnostics, node, "goal_pose in another frame") == 1)
    assert program.interrupt().log().truth["position"][-1, 0] == pytest.approx(1.5, abs=0.05)


def test_real_time_drops_nans_resets_and_ends_on_ctrl_c(run, probe):
    program = run("quadrotor_hover", "duration=3600", "controller=none", lockstep=False)
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    truth = probe.reach(0.5)
    assert truth[-1].pose.pose.position.z == 0

    def send_until_dropped(node, topic, message):
        publisher = probe.publish(topic, message, subscribers=1)
        probe.until(
            lambda: publisher.publish(message) or diagnosed(diagnostics, node, f"dropped {topic}")
        )

    command, fix = (
        message_type("geometry_msgs/WrenchStamped")(),
        message_type("nav_msgs/Odometry")(),
    )
    command.wrench.force.z = fix.pose.pose.position.z = float("nan")
    send_until_dropped("plant", "cmd_wrench", command)
    send_until_dropped("ekf", "odom", fix)

    nodes, estimates = program.nodes(), probe.reach(3, "odometry/filtered")
    estimates.clear()
    probe.call("reset", "std_srvs/srv/Trigger")
    probe.until(lambda: any(seconds(message.header.stamp) < 2.5 for message in estimates))

    assert "interrupted" in program.interrupt(status=130).log().failure
    assert not psutil.wait_procs(nodes.values(), timeout=0)[1]


@pytest.mark.parametrize(("gain", "status"), [(9.0, 0), (-9.0, 1)], ids=["sound", "broken"])
def test_the_example_controller_passes_unless_it_is_broken(run, python, gain, status):
    controller = python(
        EXAMPLE / "my_controller" / "pd_controller.py", "--ros-args", "-p", f"position_gain:={gain}"
    )
    log = run(EXAMPLE / "config" / "circle.yaml").wait(status).log()
    controller.process.kill()  # An idle `rclpy.spin` can miss SIGTERM, and then waits for ever.
    assert log.time[-1] == 8 and (log.metrics["position_rmse"] < 0.1) == (status == 0)


def test_the_quadruped_has_its_rates_and_repeats_the_offline_run(run, probe):
    program = run("quadruped_srb", "duration=12")
    checks.check_rates(probe, checks.QUADRUPED_TOPICS)
    checks.check_tracking(program.wait().out, 12)
    assert_repeats_offline(program.log(), "quadruped_srb", "duration=12")


@pytest.mark.parametrize("kind", ["Twist", pytest.param("TwistStamped", marks=pytest.mark.slow)])
def test_the_quadruped_follows_cmd_vel_and_gait_and_stops_in_silence(run, probe, kind):
    program = run("quadruped_teleop", "duration=null", f"reference.stamped={kind != 'Twist'}")
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    plans = probe.listen("foot_plan", "trajectory_msgs/MultiDOFJointTrajectory")
    truth = probe.reach(0.5)

    def swinging():
        return [twist.linear.z != 0 for twist in plans[-1].points[0].velocities] if plans else []

    gait = message_type("std_msgs/String")
    probe.publish("gait", gait(data="moonwalk"), subscribers=3).publish(gait(data="Bound"))
    command = message_type(f"geometry_msgs/{kind}")()
    getattr(command, "twist", command).linear.x = 1.0
    publisher = probe.publish("cmd_vel", command, subscribers=3)

    def bounding_along():
        publisher.publish(command)
        return truth[-1].pose.pose.position.x > 1 and swinging() == [True, True, False, False]

    probe.until(bounding_along)
    probe.until(lambda: diagnosed(diagnostics, "quadruped_mpc", "refused gaits") == 1)
    probe.until(lambda: swinging() == [False] * 4 and abs(truth[-1].twist.twist.linear.x) < 0.05)
    for key, value in (("friction_margin", 1e-6), ("max_iterations", 1)):  # Too few for that.
        assert probe.set_parameter("quadruped_mpc", f"controller.{key}", value).successful
    probe.until(lambda: diagnosed(diagnostics, "quadruped_mpc", "updates without a plan"))
    assert program.interrupt().log().passed


def test_a_trajectory_message_is_flown_and_imports_nothing_in_the_loop(run, probe, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    program = run("quadrotor_hover", *ENDLESS)
    truth = probe.reach(1)
    trajectory = message_type("trajectory_msgs/MultiDOFJointTrajectory")()
    for second, x in ((2, 0.5), (4, 1.0)):
        point = message_type("trajectory_msgs/MultiDOFJointTrajectoryPoint")()
        point.transforms = [message_type("geometry_msgs/Transform")()]
        point.time_from_start.sec = second
        point.transforms[0].translation.x, point.transforms[0].translation.z = x, 1.0
        trajectory.points.append(point)
    before = len(program.output)
    probe.publish("trajectory", trajectory, subscribers=3)
    probe.until(lambda: truth[-1].pose.pose.position.x > 0.98)
    assert "scipy" not in program.output[before:]
