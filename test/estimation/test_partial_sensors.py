"""Sensors that give only a part of what they might, or nothing for a while."""

import numpy as np
import pytest
from faults import flight
from helpers import stack

import robot_dynamics as rd
from robot_dynamics.core.signals import EMPTY, SECOND

slow = pytest.mark.slow
JOINTED = [
    "arm",
    "many joints",
    pytest.param("legs alone", marks=slow),
    pytest.param("floating", marks=slow),
]


def joint_errors(run, estimates):
    """Return the RMS difference of the joints' positions, and of their speeds, from a sound run."""
    pairs = [
        (ours["joint_states/filtered"], sound["joint_states/filtered"])
        for ours, sound in zip(estimates[50:], run.clean[50:], strict=True)
    ]
    misses = np.array([(a.position - b.position, a.velocity - b.velocity) for a, b in pairs])
    return np.sqrt(np.mean(misses**2, axis=(0, 2)))


@pytest.mark.parametrize("kind", JOINTED)
def test_joint_states_without_speeds_are_enough(kind):
    run = flight(kind)

    def strip(arrival):
        arrival.signal.velocity = EMPTY

    estimates = run.run(run.spoilt(["joint_states"], strip, since=0))
    errors, nees = run.errors(estimates, 1)
    assert not run.counts and nees.mean() < 2.5
    assert kind in ("arm", "many joints") or errors.mean() < 3 * run.errors(run.clean, 1)[0].mean()
    position, speed = joint_errors(run, estimates)
    # Differences of the positions have 0.35 rad/s of noise, and lag behind a foot's landing.
    assert position < 1.2e-3 and speed < (0.12 if kind == "arm" else 0.7)


@pytest.mark.parametrize("kind", JOINTED)
def test_one_nan_in_every_joint_state_leaves_the_rest(kind):
    run, random = flight(kind), np.random.default_rng(0)

    def pierce(arrival):
        values = getattr(arrival.signal, random.choice(["position", "velocity", "effort"]))
        values[random.integers(len(values))] = np.nan

    estimates = run.run(run.spoilt(["joint_states"], pierce, since=0))
    errors, nees = run.errors(estimates, 1)
    assert set(run.counts) == {"incomplete joint_states"} and nees.mean() < 2.5
    assert errors.mean() < 2 * run.errors(run.clean, 1)[0].mean()
    assert joint_errors(run, estimates)[0] < 1e-3


def test_an_arm_does_not_start_from_a_guess_of_a_joint():
    run = flight("arm")

    def blind(arrival):
        arrival.signal.position[2] = np.nan

    estimates = run.run(run.spoilt(["joint_states"], blind, since=0, until=1)[:600])
    known = [e["state/filtered"].stamp for e in estimates if len(e["state/filtered"].position)]
    assert known[0] == SECOND


def test_a_silent_sensor_and_its_return_are_reported():
    run = flight("inertial")
    heard = [a for a in run.arrivals if a.channel != "odom" or not SECOND < a.time < 3 * SECOND]
    run.run([a for a in heard if a.time < 2 * SECOND])
    assert run.filter.health.alarm == "odom is silent"
    run.run(heard)
    assert run.counts == {"silences of odom": 1, "returns of odom": 1}
    assert not run.filter.health.alarm and "since 1.00 s" in run.filter.health.notices[0]


def test_so_is_the_sensor_that_the_filter_fires_on():
    run = flight("inertial")
    heard = [a for a in run.arrivals if a.channel != "imu" or not SECOND < a.time < 3 * SECOND]
    run.run([a for a in heard if a.time < 2 * SECOND])
    assert run.filter.health.alarm == "imu is silent"
    run.run(heard)
    assert run.counts["returns of imu"] == 1 and not run.filter.health.alarm


def test_so_are_all_sensors_at_once_by_the_wall_clock():
    ekf = stack().estimator_and_controllers[0]
    ekf.reset()
    ekf.check_silence(0.3)
    assert not ekf.health.counts
    ekf.check_silence(2.0)
    assert ekf.health.alarm == "odom and imu are silent"


@pytest.mark.parametrize(("dropout", "silent"), [(1.0, True), (0.8, False)])
def test_a_run_warns_of_a_dead_sensor_but_not_of_a_lossy_one(dropout, silent):
    gps = {"measures": "position", "rate": 10, "dropout": dropout}
    log = rd.simulate("quadrotor_hover", {"sensors.gps": gps, "duration": 4, "expect": {}})
    assert any("measurements/gps" in w and "silent" in w for w in log.warnings) == silent


@pytest.mark.parametrize("late", ["gps", pytest.param("height", marks=slow)])
def test_horizontal_fixes_and_a_height_sensor_are_enough_to_start(late):
    sensors = {
        "odom": None,
        "gps": {"measures": ["position.x", "position.y"], "rate": 10, "std": 0.05},
        "height": {"measures": "position.z", "rate": 50, "std": 0.05},
    }
    sensors[late]["delay"] = 0.2
    place = {"initial.position": [40, -30, 0], "reference.position": [40, -30, 1]}
    task = {"sensors": sensors, "duration": 5, "score_after": 4, "expect": {}}
    logs = [rd.simulate("quadrotor_hover", place | task | {"seed": seed}) for seed in range(15)]
    assert not any(log.warnings or log.failure for log in logs)
    median = {name: np.median([log.metrics[name] for log in logs]) for name in logs[0].metrics}
    assert median["position_rmse"] < 0.15 and median["nees"] < 2.5
    assert median["estimate_position_rmse"] < 0.05 * np.sqrt(3)
