"""The monitor loses nothing: when it is short of CPU, is killed, or its terminal closes."""

import json
import os
import signal

import numpy as np
import pytest
from helpers import robot
from probe import seconds

from robot_dynamics.recording.reading import read_recording
from robot_dynamics.ros.environment import message_type

ENDLESS = ("duration=null", "expect={}")
DIAGNOSTICS = "/diagnostics", "diagnostic_msgs/DiagnosticArray"


def test_time_waits_for_a_monitor_that_gets_no_cpu_and_its_record_is_whole(run, probe):
    program = run("quadrotor_figure8", "duration=4", "expect={}", lockstep=False)
    markers = probe.listen("markers", "visualization_msgs/MarkerArray")
    diagnostics, truth = probe.listen(*DIAGNOSTICS), probe.reach(1)
    monitor = program.nodes()["monitor"]
    monitor.suspend()
    diagnostics.clear()
    probe.until(lambda: any("monitor to catch up" in a.status[0].message for a in diagnostics))
    diagnostics.clear()
    probe.until(lambda: sum(array.status[0].name == "plant" for array in diagnostics) > 4)
    assert seconds(truth[-1].header.stamp) < 4
    monitor.resume()
    probe.until(lambda: program.process.poll() is not None)
    log = program.wait().log()
    assert log.time == pytest.approx(np.arange(201) / 50)
    series = read_recording(program.out, robot()).series
    assert [len(series[name].time) for name in ("odom", "imu")] == [401, 1001]
    body = next(marker for marker in markers[-1].markers if marker.ns == "vehicle").pose.position
    assert (body.x, body.y, body.z) == pytest.approx(log.truth["position"][-1], abs=1e-6)


@pytest.mark.slow
def test_a_killed_monitor_leaves_the_scenario_and_a_failed_log_from_its_bag(run, probe):
    program = run("quadrotor_figure8", *ENDLESS)
    probe.reach(4)
    program.nodes()["monitor"].kill()
    log = program.wait(status=1).log()
    assert "node monitor died (killed by SIGKILL)" in log.failure and log.time[-1] > 1
    assert {"scenario.yaml", "versions.json", "bag", "report.html"} <= set(os.listdir(program.out))


@pytest.mark.slow
def test_a_hang_up_saves_the_run_with_its_goals_pushes_and_changed_settings(run, probe):
    program = run("quadrotor_hover", *ENDLESS, lockstep=False)
    truth = probe.reach(1)
    goal = message_type("geometry_msgs/PoseStamped")()
    push = message_type("geometry_msgs/WrenchStamped")()
    goal.pose.position.x, goal.pose.position.z, push.wrench.force.y = 1.0, 1.0, 2.0
    probe.publish("goal_pose", goal, subscribers=3)
    probe.publish("push", push, subscribers=2)
    assert probe.set_parameter("plant", "plant.wind.velocity", [0.0, 2.0, 0.0]).successful
    probe.until(lambda: truth[-1].pose.pose.position.x > 0.9)
    program.process.send_signal(signal.SIGHUP)
    events = [what for _, what in program.wait().log().events]
    assert set(events) == {"goal (1, 0, 1)", "push 2 N", "plant.wind.velocity = [0.0, 2.0, 0.0]"}
    lines = (program.out / "live_inputs.jsonl").read_text().splitlines()
    kept = {entry["topic"]: entry for entry in map(json.loads, lines)}
    assert kept["push"]["force"] == [0, 2, 0] and kept["goal_pose"]["pose"][:3] == [1, 0, 1]
