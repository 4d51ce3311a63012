"""A spike in any column leaves a fit where it would be without it."""

import numpy as np
import pytest
from helpers import ROBOTS, robot, stack
from identified import recording, robot_of, swings
from model_logs import recorded, swing

import robot_dynamics as rd
from robot_dynamics.analysis.dataset.spikes import spike_heights
from robot_dynamics.analysis.filtering.noise import identify_noise
from robot_dynamics.analysis.prediction.replay import replay_model
from robot_dynamics.analysis.regression.identify import identify_urdf
from robot_dynamics.analysis.regression.joint_log import JointLog

PENDULUM = ROBOTS / "double_pendulum.urdf"
TIME = 0.004 * np.arange(3000)
NOISE = np.random.default_rng(0).normal(0.0, 1e-3, len(TIME))
SIGNALS = {
    "smooth": np.sin(5 * TIME),
    "noisy": np.sin(5 * TIME) + NOISE,
    "steps": np.sign(np.cos(5 * TIME)) + NOISE,
    "wrapped": (3 * TIME) % (2 * np.pi),
    "encoder": np.round((np.sin(TIME).clip(0) + 0.2 * NOISE) / 1e-3) * 1e-3,
    "random bits": np.sign(NOISE),
    "noise that grows": NOISE * np.where(TIME > 8, 30, 1),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_only_the_spikes_are_found(name):
    values, rows = SIGNALS[name].copy(), [0, 700, 1500, 1501, 1502, 1503, 2999]
    assert not spike_heights(TIME, values).any()
    values[rows] += 30
    assert np.flatnonzero(spike_heights(TIME, values)).tolist() == rows


def frictions(true, time, **fields):
    log = recording(true, time, **fields)
    found = identify_urdf(robot_of(PENDULUM), [log], [])
    return [joint["friction"] for joint in found.data["joints"].values()], log.counts


def test_a_urdfs_friction_with_spikes_in_efforts_and_positions():
    true = rd.model("urdf", path=str(PENDULUM), joint_damping=0.1, joint_friction=0.05)
    time, q, effort = swings(true, seconds=24)
    effort[1000, 0] += 100
    effort[2000:2005, 1] -= 5
    effort[3500, 1] = 1e9
    q[1500, 0] += np.pi
    q[2500, 1] -= 0.05
    q[5500, 1] = 65535
    found, counts = frictions(true, time, position=q, effort=effort)
    assert found == pytest.approx([0.05, 0.05], rel=0.1)
    assert counts == {"joint_states: spikes left out": 10}


def test_a_urdfs_friction_with_long_bursts():
    true = rd.model("urdf", path=str(PENDULUM), joint_damping=0.1, joint_friction=0.05)
    time, q, effort = swings(true, seconds=24)
    effort[1000:1015, 0] += 20
    effort[3000:3100, 1] = -327.68
    q[4500:4530, 0] = 65535
    found, counts = frictions(true, time, position=q, effort=effort)
    assert found == pytest.approx([0.05, 0.05], rel=0.1)
    assert counts == {"joint_states: spikes left out": 145}


def test_a_pulse_of_effort_that_moves_the_joint_is_kept():
    true = rd.model("urdf", path=str(PENDULUM))
    time, q, effort = swings(true)
    effort[[1000, 3000], 0] += 50
    kick = np.linalg.solve(true.robot.mass_matrix(q[1000]), (50 * 0.004, 0.0))
    q += np.outer(np.clip(time - time[1000], 0.0, 0.3), kick)
    log = JointLog(recording(true, time, position=q, effort=effort), true)
    assert set(range(len(time))) - set(log.stretches[0].rows.tolist()) == {3000}


def test_the_gaps_of_a_replay():
    pendulum, spiked = robot({"model.damping": 0.4}, "pendulum_swingup"), swing()
    spiked.series["joint_states"].fields["velocity"][300] = 1e4
    clean, found = (replay_model(pendulum, log, [0.2]).data["gaps"] for log in (swing(), spiked))
    for name, gaps in clean.items():
        assert found[name]["rms"] == pytest.approx(gaps["rms"], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("topic", "field", "height"),
    [("joint_states", "velocity", 1e6), ("joint_states", "position", 0.4), ("input", "input", 1e3)],
)
def test_the_fitted_noise(topic, field, height):
    true = {"sensors.joint_states": {"position_std": 0.01, "velocity_std": 0.003, "rate": 100}}
    true |= {"plant.process_noise": {"joint_velocity": 0.02}, "duration": 6, "estimator": "truth"}
    log, built = recorded("pendulum_swingup", true), stack(None, "pendulum_swingup")
    values = log.series[topic].fields[field]
    values[round(0.15 * len(values))] += height
    found = identify_noise(built.source, built.robots[""], [log], []).data["noise"]
    names = "process_noise.joint_velocity", "joint_position_std", "joint_velocity_std"
    assert [found[n]["value"] for n in names] == pytest.approx([0.02, 0.01, 0.003], rel=0.12)
