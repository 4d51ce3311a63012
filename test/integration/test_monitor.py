"""The monitor loses nothing: when it is short of CPU, is killed, or its terminal closes."""

import json
import os
import signal
import sys

import numpy as np
import psutil
import pytest
from helpers import robot
from probe import PATIENCE, seconds

from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.ros.environment import EXECUTABLES, message_type

ENDLESS = ("duration=null", "expect={}")
DROP = ("controller=none", "initial.position=[0, 0, 2]")  # It hits the ground after 0.64 s.
SPARSE = ("plant.truth_rate=10", *(f"sensors.{s}.rate=10" for s in ("odom", "imu", "joint_states")))
DIAGNOSTICS = "/diagnostics", "diagnostic_msgs/DiagnosticArray"
LAUNCH = """
import signal
from launch import LaunchDescription, LaunchService
from launch.actions import SetLaunchConfiguration
from robot_dynamics.ros.launching import description

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
given = {"out": "out", "set": "duration=null", "sigterm_timeout": "1", "sigkill_timeout": "1"}
settings = [SetLaunchConfiguration(*pair) for pair in given.items()]
service = LaunchService(noninteractive=True)
service.include_launch_description(LaunchDescription([*settings, description("quadrotor_hover")]))
raise SystemExit(service.run())
"""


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
def test_a_crash_just_before_ctrl_c_fails_an_endless_run(run, probe):
    program = run("quadrotor_hover", *ENDLESS, *DROP, lockstep=False)
    probe.reach(0.68)
    assert "crashed" in program.interrupt(status=1).log().failure


@pytest.mark.slow
def test_a_crash_fails_a_run_whose_streams_end_before_it_does(run):
    program = run("quadrotor_hover", *SPARSE, *DROP, "duration=0.85", "expect={}")
    assert "crashed" in program.wait(status=1).log().failure


@pytest.mark.slow
def test_a_monitor_that_lags_in_lockstep_does_not_fail_an_endless_run(run, probe):
    program = run("quadrotor_hover", *ENDLESS, *SPARSE, "controller=none", "allow=[lost_reference]")
    truth = probe.reach(25)  # The monitor is at most 200 updates behind, so it has recorded some.
    (monitor := program.nodes()["monitor"]).suspend()
    diagnostics = probe.listen(*DIAGNOSTICS)
    probe.until(lambda: sum("monitor to catch up" in a.status[0].message for a in diagnostics) > 1)
    monitor.send_signal(signal.SIGINT)
    log = program.interrupt().log()
    assert log.outcome == "completed" and log.time[-1] < seconds(truth[-1].header.stamp) - 2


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


@pytest.fixture
def launch(python, tmp_path, monkeypatch):
    """Start the shipped launch description, with this checkout as the installed package."""
    pytest.importorskip("launch_ros")
    (index := tmp_path / "share/ament_index/resource_index/packages").mkdir(parents=True)
    (index / "robot_dynamics").touch()
    (programs := tmp_path / "lib" / "robot_dynamics").mkdir(parents=True)
    for name in ("robot-dynamics", *EXECUTABLES):
        module = f"robot_dynamics.ros {name}" if name in EXECUTABLES else "robot_dynamics"
        (programs / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -m {module} "$@"\n')
        (programs / name).chmod(0o755)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("ROS_LOG_DIR", str(tmp_path / "log"))
    return python("-c", LAUNCH)


@pytest.mark.slow
def test_launch_gives_the_monitor_the_time_that_it_needs_to_save(launch, probe):
    probe.reach(2)
    nodes = launch.nodes()
    (monitor := nodes.pop("monitor")).suspend()
    launch.process.send_signal(signal.SIGINT)
    assert not psutil.wait_procs(nodes.values(), timeout=PATIENCE)[1]
    assert not psutil.wait_procs([monitor], timeout=3)[0]  # Any other node would be killed by now.
    monitor.resume()
    launch.process.wait(PATIENCE)
    assert launch.log().time[-1] > 1 and (launch.out / "report.html").exists()


@pytest.mark.slow
def test_under_launch_a_nodes_death_fails_the_saved_run(launch, probe):
    probe.reach(1)
    launch.nodes()["ekf"].kill()
    assert launch.process.wait(PATIENCE) == 1
    assert "node ekf died" in launch.log().failure and not list(launch.out.glob(".*"))


@pytest.mark.slow
def test_a_late_subscriber_gets_the_terrain(run, probe):
    run("bouncing_ball", *ENDLESS, "plant.ground={rough: 0.05, stairs: {}}", lockstep=False)
    probe.reach(2.5)
    arrays = probe.listen("markers", "visualization_msgs/MarkerArray")
    probe.until(lambda: any(m.ns == "ground" for array in list(arrays) for m in array.markers))
    ground = next(a.markers for a in list(arrays) if a.markers and a.markers[0].ns == "ground")
    assert sum(marker.type == marker.CUBE for marker in ground) == 8
    z = [point.z for marker in ground for point in marker.points]
    assert 30_000 < len(z) < 130_000 and 0.04 < np.ptp(z) <= 0.05
