"""The covariance covers the error, and no estimate is worse than its sensor."""

import numpy as np
import pytest
from faults import flight
from quadrupeds import walk
from urdf_text import joint, link, origin, write

import robot_dynamics as rd
from robot_dynamics.core.signals import SECOND
from robot_dynamics.results.body_errors import estimate_errors
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load
from robot_dynamics.simulation.offline import OfflineDriver

slow = pytest.mark.slow
JOINTS, IMU = "sensors.joint_states.", "sensors.imu."
BIASES = {IMU + "gyro_bias_std": 0.1, IMU + "accelerometer_bias_std": 0.5}
DRIFTS = {IMU + "gyro_bias_drift": 0.01, IMU + "accelerometer_bias_drift": 0.1}
DRIVING = {"reference": {"type": "velocity", "linear": 0.8, "angular": 0.5}}
WHEELS = {f"sensors.wheels.{name}_error_std": 0.1 for name in ("distance", "turn", "pull")}
PARTICLES = {"estimator": {"type": "particle", "particles": 500}}


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("arm_tracking", {JOINTS + "position_std": 0.02}),
        ("quadrotor_figure8", BIASES | DRIFTS),
        ("diff_drive_base", DRIVING | WHEELS | BIASES),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                ("arm_tracking", {JOINTS + "velocity_std": 0.3}),
                ("arm_tracking", {JOINTS + "effort_std": 1.0}),
                ("arm_tracking", {JOINTS + "position_std": 1e-4, JOINTS + "velocity_std": 2e-3}),
                ("pendulum_swingup", {JOINTS + "position_std": 0.02, JOINTS + "velocity_std": 0.3}),
                ("pendulum_swingup", {JOINTS + "position_std": 0.02} | PARTICLES),
                ("quadrotor_figure8", {"estimator.model": "vehicle", JOINTS + "velocity_std": 60}),
                ("quadrotor_fixes", BIASES | DRIFTS),
                ("spacecraft", {IMU + "gyro_bias_std": 0.1}),
                ("ragdoll", BIASES | {JOINTS + "position_std": 0.02}),
                ("quadruped_trot", {JOINTS + "position_std": 0.005, JOINTS + "velocity_std": 0.2}),
                ("quadruped_trot", BIASES),
            ]
        ),
    ],
)
def test_noise_that_no_message_carries_reaches_the_filter(scenario, overrides):
    log = rd.simulate(scenario, overrides | {"duration": 3, "score_after": 0, "expect": {}})
    assert 0.15 < log.metrics["nees"] < 2.5 and not any("gate" in w for w in log.warnings)


def test_a_filter_that_predicts_from_commands_allows_for_the_announced_latency():
    latency = 0.006
    late = {
        "plant.parameters.command_delay": latency,
        "duration": 4,
        "score_after": 0,
        "expect": {},
    }

    def metrics(announced):
        driver = OfflineDriver(build(load("cart_pole_swingup", late)))
        ekf = driver.stack.estimator_and_controllers[0]
        ekf.real_time = True
        driver.reset()
        ekf.allow_for(announced)
        driver.advance()
        return driver.log().metrics

    untold, told = metrics(0.0), metrics(latency)
    assert 0.6 < told["nees"] < 1.5 and untold["nees"] > 3
    error = "estimate_joint_velocity_rmse"
    assert told[error] < untold[error] / 2


def test_the_estimators_own_key_comes_first():
    noise = {JOINTS + "position_std": 1e-3, "estimator.joint_position_std": 1e-4}
    assert rd.simulate("arm_tracking", noise | {"duration": 1, "expect": {}}).metrics["nees"] > 5


@pytest.mark.parametrize(
    "damping", [0.2, pytest.param(0.0, marks=slow), pytest.param(2, marks=slow)]
)
def test_a_light_arm_with_placeholder_efforts_is_estimated_better_than_it_is_measured(
    tmp_path, damping
):
    inside = (
        f'<limit lower="-1" upper="1" effort="5000" velocity="9"/><dynamics damping="{damping}"/>'
    )
    inside += origin((0, 0, 0.08))
    links = (link(f"l{i}", 0.06, (1e-4,) * 3, at=origin((0, 0, 0.04))) for i in range(4))
    joints = (joint(f"j{i}", f"l{i}", f"l{i + 1}", "revolute", (0, 1, 0), inside) for i in range(3))
    overrides = {"model.path": write(tmp_path, *links, *joints), "duration": 3, "expect": {}}
    log = rd.simulate("arm_tracking", overrides)
    for block, raw in (("joint_position", 1e-3), ("joint_velocity", 0.02)):
        errors = log.estimate[block] - log.truth[block]
        assert np.sqrt(np.mean(errors**2, axis=0)).max() < (0.9 if raw < 0.01 else 1.15) * raw
    assert 0.5 < log.metrics["nees"] < 1.5


@pytest.mark.parametrize(
    ("slope", "duration"),
    [(0.2, 3), *(pytest.param(slope, 15, marks=slow) for slope in (0.004, -0.01, 0.02, -0.15))],
)
def test_legs_on_a_slope_know_how_unsure_their_height_is(slope, duration):
    for seed in range(3 if duration < 10 else 1):
        log = walk(None, (0.7, 0), duration=duration, seed=seed, **{"plant.ground.slope": slope})
        assert 0.15 < log.metrics["nees"] < 2


@pytest.mark.parametrize("slope", [0.2, *(pytest.param(s, marks=slow) for s in (0.15, 0.18, 0.22))])
def test_feet_that_slide_slowly_are_not_taken_to_stand(slope):
    """As the robot gets up on such a slope, its front feet slide back by some cm/s."""
    log = walk(None, (0.7, 0), duration=1.5, score_after=0, **{"plant.ground.slope": slope})
    assert np.nanmax(log.estimate["nees"]) < 5


@slow
def test_legs_alone_never_learn_their_heading():
    """A pause leaves it open, and nothing that the filter measures depends on it."""
    run = flight("legs alone")
    heard = [a for a in run.arrivals if not SECOND < a.time < 1.5 * SECOND]
    estimates = [signals["odometry/filtered"] for signals in run.run(heard)]
    variances = [e.pose_covariance[5, 5] for e in estimates if e.stamp > 1.6 * SECOND]
    assert 0.95 < min(variances) <= max(variances) < 1.05


@slow
def test_legs_that_circle_for_minutes_allow_for_their_drift():
    log = walk(None, (0.7, 0), 0.8, duration=240, **{"plant.truth_rate": 5})
    heading = estimate_errors(log.truth, log.estimate)[-1, 5]
    assert abs(heading) < 0.003 * 0.8 * 240  # Twice the share of the turn that it allows for.
    assert heading**2 < 4 * log.estimate["pose_covariance"][-1, 5, 5]
    assert 0.1 < np.nanmean(log.estimate["nees"][-100:]) < 2


@pytest.mark.parametrize(
    "yaw", [2.8, *(pytest.param(yaw, marks=slow) for yaw in (-0.6, 1.5, -2.1))]
)
def test_fixes_find_a_heading_that_is_far_from_the_guess(yaw):
    log = rd.simulate("quadrotor_fixes", {"initial.orientation": [0, 0, yaw], "duration": 6})
    assert log.passed and log.metrics["nees"] < 3
    assert abs(estimate_errors(log.truth, log.estimate)[-1, 5]) < 0.05


@slow
@pytest.mark.parametrize("yaw", [0.0, 1.3, 3.0])
def test_legs_with_fixes_may_start_anywhere(yaw):
    start = {"initial.position": [30, -8, 0.15], "initial.orientation": [0, 0, yaw]}
    gps = {"sensors.gps": {"measures": ["position.x", "position.y"], "rate": 10, "std": 0.05}}
    log = walk(None, (0.7, 0), duration=8, **start, **gps)
    assert np.abs(estimate_errors(log.truth, log.estimate)[-1, :6]).max() < 0.04
    assert log.metrics["nees"] < 3 and "ekf" not in log.counts


def test_allowing_for_the_legs_errors_does_not_move_the_estimate():
    """The legs cannot show them. A filter that fits them to noise drifts ever faster."""
    logs = [
        walk(None, (0.7, 0), 0.8, duration=2.6, **{"estimator.initial_std.leg_errors": std})
        for std in (0.0, 0.05)
    ]
    exact, doubtful = (log.estimate for log in logs)
    np.testing.assert_allclose(doubtful["orientation"][-1], exact["orientation"][-1], atol=1e-4)
    assert doubtful["pose_covariance"][-1, 5, 5] > 10 * exact["pose_covariance"][-1, 5, 5]
