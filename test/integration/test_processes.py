"""What happens to real processes: late starts, kills, freezes, load and neighbours."""

import itertools
import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from probe import diagnosed, seconds

from robot_dynamics.ros.environment import message_type

ENDLESS = ("duration=null", "expect={}")
LOOP = ("plant", "ekf", "quadrotor_controller")
DIAGNOSTICS = "/diagnostics", "diagnostic_msgs/DiagnosticArray"


def now(truth):
    return seconds(truth[-1].header.stamp)


def height(truth):
    return truth[-1].pose.pose.position.z if truth else np.nan


def hovers(truth):
    return abs(height(truth) - 1) < 0.03 and abs(truth[-1].twist.twist.linear.z) < 0.05


def let_beat(probe, diagnostics, name, beats):
    """Let wall time pass, as told by a node's diagnostics, which come twice a second."""
    diagnostics.clear()
    probe.until(lambda: sum(array.status[0].name == name for array in diagnostics) >= beats, name)


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("order", "beats"),
    [
        pytest.param(("plant", "quadrotor_controller", "ekf"), 1, marks=pytest.mark.slow),
        *(
            pytest.param(order, 21, marks=pytest.mark.slow)
            for order in itertools.permutations(LOOP)
        ),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, tuple) else None,
)
def test_nodes_started_by_hand_in_any_order_fly_and_fly_again_after_a_kill(
    node, probe, order, beats
):
    diagnostics = probe.listen(*DIAGNOSTICS)
    truth, nodes = probe.listen("ground_truth/odom", "nav_msgs/Odometry"), {}
    for name in order:
        nodes[name] = node(name)
        let_beat(probe, diagnostics, name, beats)
    probe.until(lambda: hovers(truth), "a hover")

    nodes[order[-1] if order[-1] != "plant" else order[0]].process.kill()
    probe.until(lambda: diagnosed(diagnostics, "plant", "command timeouts") and height(truth) == 0)
    node(order[-1] if order[-1] != "plant" else order[0])
    probe.until(lambda: hovers(truth), "a second hover")


@pytest.mark.parametrize(
    ("scenario", "victims", "expectation"),
    [
        ("quadrotor_figure8", LOOP[1:], "position_error_max={max: 0.25}"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in (
                ("quadruped_trot", ("ekf", "quadruped_mpc", "legs"), "tilt_max={max: 0.5}"),
                ("quadruped_srb", ("ekf", "quadruped_mpc"), "tilt_max={max: 0.5}"),
                ("bicycle_path", ("ekf", "controller"), "position_error_max={max: 1}"),
                ("arm_tracking", ("ekf", "controller"), "joint_position_rmse={max: 0.02}"),
            )
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "=" not in value else "",
)
def test_the_robot_carries_on_when_its_nodes_are_killed_and_respawned(
    run, probe, scenario, victims, expectation
):
    overrides = *ENDLESS, "ros.respawn=true", f"expect.{expectation}"
    program = run(scenario, *overrides, lockstep=False)
    truth = probe.reach(3.5, "ground_truth/state", "sensor_msgs/JointState")
    for name in victims:
        program.nodes()[name].kill()
        probe.until(lambda name=name: f"node {name} died" in program.output)
        later = now(truth) + 1.5
        probe.until(lambda later=later: now(truth) > later)
    assert program.interrupt().log().passed
    assert "died (killed by SIGKILL); starting it again" in program.output


def test_a_frozen_plant_resumes_where_it_was_and_a_dead_node_ends_the_run(run, probe):
    program = run("quadrotor_figure8", *ENDLESS, lockstep=False)
    diagnostics, truth = probe.listen(*DIAGNOSTICS), probe.reach(3)
    nodes = program.nodes()
    nodes["plant"].suspend()
    let_beat(probe, diagnostics, "ekf", 6)
    thawed = time.monotonic()
    nodes["plant"].resume()
    later = now(truth) + 1.5
    probe.until(lambda: now(truth) > later)
    # A slow machine only makes this longer. In a burst it would take a fraction of a second.
    assert time.monotonic() - thawed > 1.0
    probe.until(lambda: diagnosed(diagnostics, "plant", "hold-ups"))

    nodes["ekf"].kill()
    assert "node ekf died (killed by SIGKILL)" in program.wait(status=1).output
    log = program.log()
    flown = (log.time > 2.5) & (log.time < later)
    assert np.abs(log.truth["position"] - log.reference["position"])[flown].max() < 0.1
    assert np.diff(log.time[flown]).max() < 0.5 and not log.passed
    assert "behind the clock, so time slowed" in program.output


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["quadrotor_figure8", "quadruped_trot", "cart_pole_swingup"])
def test_a_run_passes_while_other_work_loads_every_core(run, probe, scenario):
    duration, burners = 10, 5
    program = run(scenario, f"duration={duration}", "score_after=2", lockstep=False)
    probe.reach(0, "ground_truth/state", "sensor_msgs/JointState")
    burn = [sys.executable, "-c", "while True: pass"]
    others = [subprocess.Popen(burn) for _ in range(burners * os.cpu_count())]
    try:
        log = program.wait().log()
    finally:
        for other in others:
            other.kill()
            other.wait()
    kept_up = log.metrics["clock_error"] * duration < 0.2
    assert kept_up or "so time slowed" in program.output


@pytest.mark.parametrize(
    ("number", "status"),
    [
        (signal.SIGKILL, -signal.SIGKILL),
        pytest.param(signal.SIGTERM, 0, marks=pytest.mark.slow),
        pytest.param(signal.SIGINT, 0, marks=pytest.mark.slow),
    ],
    ids=["SIGKILL", "SIGTERM", "SIGINT"],
)
def test_a_run_stays_on_loopback_and_a_signal_leaves_nothing_behind(
    run, probe, monkeypatch, number, status
):
    monkeypatch.delenv("ROS_AUTOMATIC_DISCOVERY_RANGE")
    program = run("quadrotor_hover", *ENDLESS, lockstep=False)
    probe.reach(0.2)
    nodes = program.nodes().values()
    assert len(nodes) == 4
    for process in nodes:
        assert {socket.laddr.ip for socket in process.net_connections()} == {"127.0.0.1"}
        # ROS is built with LTTng, whose wait file all its programs on a machine share.
        used = [*process.memory_maps(), *process.open_files()]
        assert not [
            file.path for file in used if re.match("/dev/shm/(?!lttng-ust-wait)", file.path)
        ]
    program.process.send_signal(number)
    program.wait(status)
    probe.until(lambda: all(map(ended, nodes)), "the nodes to end")


@pytest.mark.slow
def test_a_node_that_is_stuck_in_the_users_code_ends_with_a_killed_runner(run, probe, tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import robot_dynamics as rd\n"
        "class Stuck(rd.Controller):\n"
        "    def command(self, t, x):\n"
        "        while t > 0.5: pass\n"
        "        return [0, 0, 0, 0]\n"
    )
    stuck = f"controller.type={tmp_path}/stuck.py:Stuck"
    program = run("quadrotor_hover", *ENDLESS, stuck, lockstep=False)
    probe.reach(1)
    nodes = program.nodes().values()
    program.process.kill()
    probe.until(lambda: all(map(ended, nodes)), "the nodes to end")


@pytest.mark.slow
def test_a_lockstep_peer_that_stops_answering_is_named(run, probe):
    program = run("quadrotor_hover", *ENDLESS, "ros.timeout=30")
    probe.reach(0.2)
    program.nodes()["ekf"].suspend()
    assert re.search("plant waited 30 s for .*; ekf is silent", program.wait(status=1).output)


@pytest.mark.slow
def test_a_silent_outside_node_is_named(run):
    program = run("quadrotor_hover", "controller=external", "ros.timeout=15")
    assert "external_controller to publish cmd_wrench" in program.wait(status=1).output


@pytest.mark.slow
def test_a_second_plant_is_named(run, probe, python):
    first = run("quadrotor_hover", *ENDLESS, lockstep=False)
    probe.reach(2)
    second = python("-m", "robot_dynamics.ros", "plant", "--ros-args", "-r", "__node:=intruder")
    probe.until(lambda: "a second plant, /plant, publishes" in second.output)
    # The newcomer may be gone before the first has looked, so leave a publisher that stays.
    probe.node.create_publisher(message_type("sensor_msgs/JointState"), "ground_truth/state", 1)
    probe.until(lambda: re.search("a second plant, /(intruder|probe), publishes", first.output))


def test_a_nodes_arguments_set_any_key_and_a_wrong_one_is_named(node, probe):
    wrong = node("plant", "plant.wind.velocty:=[1, 0, 0]")
    node("plant", "initial.position:=[3, 0, 0]", "sensors.odom.rate:=20", "out:=2024")
    odom = probe.reach(0.5, "odom")
    assert all(message.header.stamp.nanosec % 50_000_000 == 0 for message in odom)
    assert odom[-1].pose.pose.position.x == pytest.approx(3, abs=0.2)
    assert probe.set_parameter("plant", "plant.wind.velocity", [0, 5, 0]).successful
    assert probe.set_parameter("plant", "plant.command_timeout", 1).successful
    for bad in (float("nan"), "soon", [1, 2], True, -1):
        answer = probe.set_parameter("plant", "plant.command_timeout", bad)
        assert not answer.successful and answer.reason.startswith("plant.command_timeout: ")
    assert "Did you mean 'velocity'?" in wrong.wait(status=2).output


@pytest.mark.slow
def test_two_stacks_in_two_namespaces_mix_no_topics_frames_or_clocks(run, probe):
    starts, programs = {"a": 0, "b/c": 5}, {}
    for name, x in starts.items():
        place = f"initial.position=[{x}, 0, 0]"
        programs[name] = run("quadrotor_hover", *ENDLESS, place, flags=("--namespace", name))
    for name, x in starts.items():
        for topic in ("odom", "odometry/filtered"):
            heard = probe.reach(0.5, f"/{name}/{topic}")
            frames = {(message.header.frame_id, message.child_frame_id) for message in heard}
            assert frames == {(f"{name}/odom", f"{name}/base_link")}
            assert abs(heard[-1].pose.pose.position.x - x) < 0.2
        probe.until(lambda name=name: probe.node.count_publishers(f"/{name}/clock") == 1)
    probe.until(lambda: probe.node.count_publishers("/clock") == 1)
    topics = {topic for topic, _ in probe.node.get_topic_names_and_types()}
    shared = {topic for topic in topics if not topic.startswith(("/a/", "/b/c/"))}
    assert shared <= {"/clock", "/diagnostics", "/parameter_events", "/rosout", "/tf"}
    for program in programs.values():
        assert not program.interrupt().log().counts
