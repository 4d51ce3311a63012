"""Logs as other tools write them, through each analysis."""

import numpy as np
import pytest
from helpers import ROBOTS
from identified import recording, robot_of
from model_logs import integrated, swing

import robot_dynamics as rd
from robot_dynamics.analysis.filtering.noise import identify_noise
from robot_dynamics.analysis.filtering.replay import replay_filter
from robot_dynamics.analysis.prediction.replay import replay_model
from robot_dynamics.analysis.regression.identify import identify_urdf
from robot_dynamics.analysis.shooting.identify import identify_model
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.readers.series import INPUT
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import of_model

ARM = ROBOTS / "arm.urdf"


@pytest.fixture
def read(tmp_path):
    def read(model, header, *columns):
        built, path = build(of_model(model, False, {})), tmp_path / "log.csv"
        np.savetxt(path, np.column_stack(columns), delimiter=",", header=header, comments="")
        return built.source, built.robots[""], read_recording(path, built.robots[""])

    return read


def pendulum(read, scale=1.0, rows=None):
    series = swing().series
    joints, torques = series["joint_states"], series[INPUT].fields[INPUT]
    q, v = (scale * joints.fields[name] for name in ("position", "velocity"))
    return read(
        "pendulum", "t,theta,omega,torque", *(a[:rows] for a in (joints.time, q, v, torques))
    )


def waving(speed, duration):
    """Return an arm, and a log of it with 0.01 N·m of noise."""
    robot, rng = robot_of(ARM), np.random.default_rng(0)
    time, rates = np.arange(0.0, duration, 0.005), speed * rng.uniform(0.3, 1.0, (3, 6))
    phases = rates * time[:, None, None] + rng.uniform(0.0, 6.0, (3, 6))
    q, v, a = (0.4 * (rates**k * np.sin(phases + k * np.pi / 2)).sum(axis=1) for k in range(3))
    effort = robot.model.efforts(q, v, a) + robot.model.dry_friction(v)
    q, effort = q + rng.normal(0.0, 1e-4, q.shape), effort + rng.normal(0.0, 0.01, q.shape)
    return robot, recording(robot.model, time, position=q, velocity=v, effort=effort)


def test_one_joint_needs_no_name_and_measured_efforts_stand_in(read):
    _, robot, log = pendulum(read)
    findings = identify_model(robot, ["damping"], [log], [])
    assert findings.data["parameters"]["damping"]["value"] == pytest.approx(0.4, rel=0.02)
    for notes in (findings.notes, replay_filter(robot, log).notes):
        assert any("measured efforts stand in" in note for note in notes)


def test_the_filter_refuses_degrees(read):
    source, robot, log = pendulum(read, 180 / np.pi)
    with pytest.raises(rd.InputError, match="likely in degrees"):
        replay_filter(robot, log)
    with pytest.raises(rd.InputError, match="likely in degrees"):
        identify_noise(source, robot, [log], [])


def test_too_few_samples_are_not_called_missing(read):
    with pytest.raises(rd.InputError, match="too short: it has 3 samples"):
        replay_model(*pendulum(read, rows=3)[1:])


def test_a_replay_says_that_nothing_moved(read):
    noise = np.random.default_rng(0).normal(0.0, 1e-3, (200, 2))
    _, robot, log = read("pendulum", "t,q1,dq1,u1", 0.01 * np.arange(200), noise, np.zeros(200))
    for replay in (replay_model, replay_filter):
        assert any("no motion" in note for note in replay(robot, log).notes)


def test_scoring_outside_the_log_is_not_blamed_on_the_truth(read):
    time, rest = 0.01 * np.arange(50), np.zeros((50, 5))
    truth = "ground_truth_state_position_joint"
    header = f"t,q1,dq1,u1,{truth}_position_pivot,{truth}_velocity_pivot"
    _, robot, log = read("pendulum", header, time, rest)
    assert "Scoring starts at 9 s" in replay_filter(robot, log, (9.0, 10.0)).notes[0]


@pytest.mark.slow
def test_a_heading_and_a_speed_get_a_noise_each(read):
    time = 0.02 * np.arange(400)
    inputs = np.column_stack((0.5 * np.sin(time), 0.2 * np.sin(0.7 * time)))
    wheelbase = rd.model("kinematic_bicycle").parameters.wheelbase

    def f(t, x, u):
        return x[3] * np.cos(x[2]), x[3] * np.sin(x[2]), x[3] * np.tan(u[1]) / wheelbase, u[0]

    xs = integrated(f, (0, 0, 0, 4), time, inputs)
    xs += np.random.default_rng(0).normal(0.0, (0.02, 0.02, 0.005, 0.05), xs.shape)
    header = "t,x,y,heading,speed,acceleration,steering"
    source, robot, log = read("kinematic_bicycle", header, time, xs, inputs)
    found = identify_noise(source, robot, [log], []).data["noise"]
    for block, std in (("heading", 0.005), ("speed", 0.05)):
        assert found[f"sensor_noise.state.std.{block}"]["value"] == pytest.approx(std, rel=0.12)


def test_a_right_model_scores_near_the_noise_on_wide_swings():
    robot, log = waving(3.0, 20.0)
    scores = identify_urdf(robot, [log], []).data["validation"]
    assert scores["shoulder"]["rmse_after"] < 0.005 * scores["shoulder"]["effort_rms"]


def test_a_replay_names_joints_past_their_top_speed():
    for speed, past in ((1.0, False), (12.0, True)):
        notes = replay_model(*waving(speed, 2.0), [0.02]).notes
        assert any("velocity goes past the URDF's <limit>" in note for note in notes) == past
