"""Default gains on noisy estimates: calm, and still firm against real disturbances."""

import numpy as np
import pytest

import robot_dynamics as rd
from robot_dynamics.control.corrections import Corrections
from robot_dynamics.control.jitter import JitterLimiter
from robot_dynamics.core.parts.buffers import OdometryBuffer
from robot_dynamics.core.signals import Odometry

GPS = {"sensors.odom": None, "sensors.gps": {"measures": "position", "rate": 5, "std": 1.5}}
HOVER = {"reference.position": [0, 0, 10], "duration": 20, "score_after": 8, "expect": {}}
NO_IMU = {
    "sensors.imu": None,
    "sensors.odom": {"rate": 20, "position_std": 0.5, "velocity_std": 0.3},
}
slow = pytest.mark.slow


def hover(changes):
    log = rd.simulate("quadrotor_hover", HOVER | changes)
    assert not log.failure
    return log


@pytest.mark.parametrize(
    "changes",
    [
        {"seed": 11},
        *(pytest.param({"seed": seed}, marks=slow) for seed in (12, 13, 14)),
        pytest.param({"model.preset": "crazyflie"}, marks=slow),
        pytest.param({"controller": "lqr"}, marks=slow),
        pytest.param({"controller": "mpc"}, marks=slow),
    ],
)
def test_a_hover_on_gps_is_calm(changes):
    log = hover(GPS | {"duration": 30, "score_after": 10} | changes)
    assert log.metrics["tilt_max"] < 0.2
    assert log.metrics["position_rmse"] < 3 * log.metrics["estimate_position_rmse"]
    x, y, _, _ = log.truth["orientation"].T
    assert np.arccos(1 - 2 * (x * x + y * y)).max() < 0.5  # Nor does it lurch at lift-off.


@slow
@pytest.mark.parametrize(("rate", "std"), [(5, 1.5), (1, 3.0)])
def test_no_seed_lurches_or_strays_at_the_start(rate, std):
    gps = {"sensors.gps": {"measures": "position", "rate": rate, "std": std}}
    for seed in range(8):
        log = hover(GPS | gps | {"duration": 9, "score_after": 0, "seed": seed})
        assert log.metrics["tilt_max"] < 0.3
        assert np.abs(log.truth["position"][:, :2]).max() < 2 * std


def test_a_fly_away_on_gps_fails():
    gale = {"events": [{"at": 4, "push": [90, 0, 0], "duration": 6}], "duration": 10}
    assert "lost its reference" in rd.simulate("quadrotor_hover", HOVER | GPS | gale).failure


def test_without_an_imu_a_heavy_vehicle_is_calm_and_holds_its_height():
    log = hover(NO_IMU | {"plant.parameters.mass": 0.7, "score_after": 12})
    assert log.metrics["tilt_max"] < 0.15 and log.metrics["position_rmse"] < 0.5


def test_a_bandwidth_that_is_given_is_kept():
    stiff = hover(NO_IMU | {"controller.position_bandwidth": 5, "duration": 12})
    assert stiff.metrics["tilt_max"] > 0.3
    assert stiff.metrics["position_rmse"] < 1.3 * stiff.metrics["estimate_position_rmse"]


@slow
def test_a_push_is_resisted_better_than_by_lower_gains():
    def displacement(changes):
        push = {"events": [{"at": 15, "push": [0, 1.5, 0]}]}
        calm, pushed = (hover(GPS | changes | events) for events in ({}, push))
        return np.abs(pushed.truth["position"] - calm.truth["position"]).max()

    soft = {"controller.position_bandwidth": 0.5, "controller.observer_bandwidth": 0.5}
    assert displacement({}) < 0.5 * displacement(soft)


def test_a_large_covariance_without_jumps_changes_nothing():
    estimate = Odometry(0, np.zeros(7), np.zeros(6), 100 * np.eye(6), np.eye(6))
    corrections, x = Corrections(OdometryBuffer(estimate)), np.zeros(13)
    for _ in range(100):
        predicted, x = x, x + 0.01 * (np.arange(13) == 7)  # A force that the model lacks.
        corrections.update(predicted, x, 0.004)
    corrections.smooth(smoothed := x.copy())
    assert np.array_equal(smoothed, x)


def test_lasting_jitter_lowers_a_bandwidth_and_motion_or_a_step_does_not():
    def least_share(commands):
        limiter, shares = JitterLimiter(np.ones(1)), []
        for k, u in enumerate(commands):
            limiter.update(0.004 * k, np.array([u]))
            shares.append(limiter.share)
        return min(shares)

    time = 0.004 * np.arange(1000)
    assert least_share(np.sin(20 * time)) == 1.0
    assert least_share(np.sign(time - 2.001)) > 0.85
    assert least_share(np.random.default_rng(0).normal(0.0, 0.3, 1000)) < 0.3


@slow
def test_an_arms_torques_are_calmer_on_noisy_encoders_than_at_its_usual_bandwidth():
    noise = {"sensors.joint_states": {"position_std": 0.05, "velocity_std": 1.0}}
    noise |= {"estimator": {"joint_position_std": 0.05, "joint_velocity_std": 1.0}}
    default, given = (
        rd.simulate("arm_tracking", noise | {"duration": 4, "expect": {}} | changes)
        for changes in ({}, {"controller.bandwidth": 25})
    )
    calm, rough = (np.diff(log.command["effort"][70:], axis=0).std() for log in (default, given))
    assert calm < 0.6 * rough
    assert default.metrics["joint_position_rmse"] < 1.4 * given.metrics["joint_position_rmse"]
