"""One absurd sample does no lasting harm, and a real jump is still followed."""

import numpy as np
import pytest
from faults import flight
from helpers import stack

import robot_dynamics as rd
from robot_dynamics.core.signals import SECOND, Imu, Odometry

GYRO, FORCE = ("imu", "angular_velocity"), ("imu", "linear_acceleration")
POSITION, SPEED = ("joint_states", "position"), ("joint_states", "velocity")
FIELDS = {
    "wheels": [("odom", "twist"), GYRO],
    "arm": [POSITION, SPEED, ("joint_states", "effort")],
    "many joints": [POSITION, SPEED, ("joint_states", "effort")],
    "inertial": [GYRO, FORCE],
    "vehicle": [GYRO, FORCE, SPEED],
    "fixes": [GYRO, FORCE],
    "floating": [GYRO, FORCE, POSITION, SPEED],
    "legs alone": [GYRO, FORCE, POSITION, SPEED],
}
EVERY_FIELD = [(kind, *field) for kind, fields in FIELDS.items() for field in fields]


def spiked(run, channel, field, size, count=1, since=1.2):
    """Return the estimates when `count` samples in a row are off by `size`."""
    left = [count]

    def spoil(arrival):
        if left[0]:
            left[0] -= 1
            getattr(arrival.signal, field)[[0, -1]] += size

    return run.run(run.spoilt([channel], spoil, since=since, until=since + 0.2))


def assert_unharmed(run, estimates):
    errors, nees = run.errors(estimates, 2.5)
    assert errors.mean() < 1.6 * run.errors(run.clean, 2.5)[0].mean() and nees.mean() < 2.5


@pytest.mark.parametrize(
    ("kind", "channel", "field"),
    [
        pytest.param(*case, marks=[] if case[0] in ("wheels", "inertial") else pytest.mark.slow)
        for case in EVERY_FIELD
    ],
)
def test_an_absurd_sample_is_rejected_and_never_shows(kind, channel, field):
    run = flight(kind)
    estimates = spiked(run, channel, field, 2e4)
    assert run.counts == {"rejected measurements": 1} and channel in run.filter.health.notices[0]
    assert_unharmed(run, estimates)
    assert run.errors(estimates, 1, 2)[0].max() < 1


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "channel", "field"), EVERY_FIELD)
@pytest.mark.parametrize(("size", "count"), [(2, 1), (-60, 1), (170, 1), (-2e4, 3)])
def test_nor_does_a_smaller_one_or_a_burst_do_lasting_harm(kind, channel, field, size, count):
    run = flight(kind)
    assert_unharmed(run, spiked(run, channel, field, size, count))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "channel", "field"), EVERY_FIELD)
def test_nor_does_an_absurd_first_sample(kind, channel, field):
    run = flight(kind)
    assert_unharmed(run, spiked(run, channel, field, 2e4, since=0))


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("bouncing_ball", {"duration": 2}),
        pytest.param("ragdoll", {}, marks=pytest.mark.slow),
    ],
)
def test_real_impacts_pass_the_gate(scenario, overrides):
    log = rd.simulate(scenario, overrides | {"expect": {}})
    assert np.diff(log.truth["velocity"][:, 2]).max() > 1 and "ekf" not in log.counts
    assert log.metrics["estimate_velocity_rmse"] < 0.05 and log.metrics["nees"] < 2


def test_a_joint_that_is_moved_is_followed_from_its_second_sample():
    shift = {"at": 1, "shift": {"joint_position": 1.0}}
    overrides = {"events": [shift], "duration": 2, "controller": "none", "expect": {}}
    overrides["score_after"] = 0
    log = rd.simulate("pendulum_swingup", overrides)
    errors = np.abs(log.estimate["joint_position"] - log.truth["joint_position"])
    assert errors[log.time > 1.01].max() < 0.01 and log.metrics["nees"] < 2
    assert "ekf" not in log.counts


def reckoned(speeds, wheel_rates, gyro_rates, variance):
    """Filter 50 Hz of wheel twists and gyro readings. Return the last pose, and the filter."""
    ekf = stack({}, "diff_drive_base").estimator_and_controllers[0]
    ekf.reset()
    C, pose = variance * np.eye(6), np.array((0, 0, 0, 0, 0, 0, 1.0))
    noise = 0.005**2 * np.eye(3)
    for i, (v, w, rate) in enumerate(zip(speeds, wheel_rates, gyro_rates, strict=True)):
        stamp, twist = i * SECOND // 50, np.array((v, 0, 0, 0, 0, w))
        ekf.receive("odom", Odometry(stamp, pose, twist, C, C), stamp)
        ekf.receive("imu", Imu(stamp, np.array((0, 0, rate)), np.zeros(3), noise, noise), stamp)
        state = dict(ekf.update(stamp))["state/filtered"].position
    return state, ekf


@pytest.mark.parametrize("variance", [1e-6, 1e-3])
def test_exact_stop_and_go_odometry_adds_up(variance):
    speeds = np.append(np.tile(np.repeat((0.0, 1.5), 25), 12), np.zeros(25))
    pose, ekf = reckoned(speeds, 0 * speeds, 0 * speeds, variance)
    assert pose[0] == pytest.approx(speeds.sum() / 50, rel=1e-3) and not ekf.health.counts


@pytest.mark.parametrize("variance", [1e-4, 0.03])
def test_wheels_that_skid_do_not_turn_the_heading_away_from_the_gyros(variance):
    turns = np.tile(np.repeat((0.0, 0.6), (50, 200)), 4)
    gyro = turns + 0.005 * np.random.default_rng(0).standard_normal(len(turns))
    pose, _ = reckoned(0.5 * (turns > 0), 1.6 * turns, gyro, variance)
    assert pose[2] == pytest.approx(gyro.sum() / 50, abs=0.06)


def test_a_parked_robot_does_not_turn_with_its_gyros_bias():
    gyro = 0.05 + 0.005 * np.random.default_rng(0).standard_normal(500)
    pose, _ = reckoned(0 * gyro, 0 * gyro, gyro, 1e-8)
    assert abs(pose[2]) < 1e-3
