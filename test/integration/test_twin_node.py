"""The twin on real rclpy and DDS."""

import pytest

import robot_dynamics as rd
from robot_dynamics.scenario.source import parse_overrides

pytestmark = pytest.mark.slow
WEAR = "events=[{at: 5, parameters: {joint_friction: {elbow: 0.6}}}]"


def warning(probe, diagnostics):
    def heard():
        statuses = (status for array in diagnostics for status in array.status)
        return [s for s in statuses if s.name == "twin" and s.level == s.WARN]

    return probe.until(heard, "the twin's warning")[0]


def test_the_diagnostic_names_the_joint_and_repeats_the_offline_run(run, probe):
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    residuals = probe.listen("twin/residual", "sensor_msgs/JointState")
    overrides = WEAR, "duration=8", "expect={}"
    program = run("twin", *overrides)
    assert warning(probe, diagnostics).message.startswith("elbow: friction changed by +")
    assert list(residuals[-1].name)[2] == "elbow" and len(residuals[-1].effort) == 6
    offline = rd.simulate("twin", parse_overrides(overrides))
    assert program.wait().log().metrics["twin_alarm_time"] == offline.metrics["twin_alarm_time"]


def test_it_watches_a_robot_that_is_not_of_its_run(run, probe):
    diagnostics = probe.listen("/diagnostics", "diagnostic_msgs/DiagnosticArray")
    outside = "plant.type=external", "estimator=external", "controller=external"
    watcher = run("twin", *outside, "duration=null", lockstep=False)
    probe.until(lambda: diagnostics, "the twin")
    robot = run("twin", "twin=false", WEAR, "duration=null", "expect={}")
    assert warning(probe, diagnostics).message.startswith("elbow: ")
    robot.interrupt()
    watcher.interrupt()
