"""Both filters on models that are no free body."""

import numpy as np
import pytest
from helpers import simulation
from numpy.testing import assert_allclose
from scipy.linalg import solve_discrete_are

import robot_dynamics as rd
from robot_dynamics.core.parts.part import Part

LINEAR = {
    "model": {"type": "double_integrator", "dimensions": 1, "process_noise": {"velocity": 0.3}},
    "sensors": {"state": {"rate": 10, "std": 0.1}},
    "reference": {"type": "state", "target": {"position": 2}},
    "obstacles": [],
    "controller": "lqr",
    "expect": {},
    "plant.truth_rate": 10,
}


def test_the_ekf_settles_at_the_kalman_filters_covariance():
    log, dt = rd.simulate("safe_braking", LINEAR), 0.1
    Q = 0.09 * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
    P = solve_discrete_are(np.array([[1, 0], [dt, 1]]), np.eye(2, 1), Q, [[0.01]])
    expected = P - np.outer(P[0], P[0]) / (P[0, 0] + 0.01)
    assert_allclose(log.estimate["covariance"][-1], expected, rtol=1e-5)


def test_on_a_linear_model_the_particle_filter_agrees_with_the_ekf():
    overrides = {**LINEAR, "controller": "none", "duration": 8}
    exact = rd.simulate("safe_braking", overrides).estimate
    sampled = rd.simulate("safe_braking", {**overrides, "estimator": "particle"}).estimate
    sigma = np.sqrt(exact["covariance"][-1, 0, 0])
    assert np.abs(sampled["position"] - exact["position"])[20:].mean() < 0.1 * sigma
    assert_allclose(sampled["covariance"][20:].mean(axis=0), exact["covariance"][-1], rtol=0.15)


@pytest.mark.slow
def test_from_an_unknown_start_the_ekf_is_often_lost():
    """That the particle filter never is, the test of ten seeds shows."""
    logs = [rd.simulate("range_localization", {"estimator": "ekf", "seed": s}) for s in range(10)]
    assert sum(log.metrics["estimate_position_rmse"] > 1 for log in logs) >= 3


@pytest.mark.parametrize("estimator", ["ekf", "particle"])
def test_the_heading_crosses_pi_and_a_moved_robot_is_found_again(estimator):
    overrides = {
        "estimator": {"type": estimator} | ({"particles": 500} if estimator == "particle" else {}),
        "reference": {"type": "velocity", "linear": 0.5, "angular": 2.0},
        "sensors.odom": {"rate": 20, "delay": 0.03, "dropout": 0.1},
        "events": [{"at": 4, "shift": {"position": [10, 0]}}],
        "duration": 6,
    }
    log = rd.simulate("unicycle_path", overrides)
    assert log.truth["heading"][-1] > 3 * np.pi
    calm = log.estimate["known"] & ((log.time < 3.9) | (log.time > 4.6))
    assert np.abs(log.estimate["error"][calm]).max() < 0.08


@pytest.mark.parametrize(
    ("scenario", "parameter", "value"),
    [
        ("bicycle_path", "wheelbase", 2.9),
        ("cart_pole_swingup", "cart_mass", 1.2),
        ("spacecraft", "inertia", [2.3, 3.2, 4.4]),
    ],
)
def test_a_parameter_is_found_and_the_controller_uses_it(scenario, parameter, value):
    overrides = {"estimator.parameters": [parameter], "plant.parameters": {parameter: value}}
    running = simulation({**overrides, "duration": 15}, scenario)
    running.advance()
    assert_allclose(running.log().estimate[parameter][-1], value, rtol=0.04)
    controller = running.stack.estimator_and_controllers[1]
    assert_allclose(controller.p[controller.model.p_slices[parameter]], value, rtol=0.04)


class Ear(Part):
    name = "ear"

    def __init__(self, running, channel):
        self.heard, self.inputs = [], (running.stack.channels[channel],)
        running.attach(self)

    def receive(self, channel, signal, now):
        self.heard.append(signal)


def test_wheel_odometry_drifts_as_its_covariance_says_and_not_at_rest():
    errors, variances = [], []
    for seed in range(30):
        overrides = {"seed": seed, "duration": 6, "estimator": "truth", "sensors.wheels.rate": 10}
        overrides |= {"estimator.rate": 10, "reference": {"type": "velocity", "linear": 1.0}}
        ear = Ear(running := simulation(overrides, "diff_drive_base"), "odom")
        running.advance()
        errors.append(ear.heard[-1].pose[1] - running.log().truth["position"][-1, 1])
        variances.append(ear.heard[-1].pose_covariance[1, 1])
    assert np.std(errors) > 0.1
    assert np.std(errors) == pytest.approx(np.sqrt(np.mean(variances)), rel=0.35)

    running = simulation({"duration": 2}, "diff_drive_base")
    ear, imu = Ear(running, "odom"), Ear(running, "imu")
    running.advance()
    assert ear.heard[-1].pose.tolist() == [0, 0, 0, 0, 0, 0, 1]
    gravity = np.mean([sample.linear_acceleration for sample in imu.heard], axis=0)
    assert_allclose(gravity, (0, 0, 9.81), atol=0.2)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sensors.odon": {"rate": 5}}, "sensors.odon: unknown sensor. Did you mean 'odom'"),
        ({"sensors.gps.measures": "place"}, "sensors.gps.measures: unknown state 'place'"),
        ({"sensors.gps": {"measures": "position", "std": [1]}}, "one each for position.x"),
        ({"sensors.uwb.beacons": [[0, 0, 0]]}, r"beacons.0: .* give \[x, y\]"),
        ({"sensors.joint_states": {}}, "has no joints"),
        ({"sensors.odom": None}, "no sensor to estimate from"),
        ({"estimator.parameters": ["mass"]}, "parameters.mass: cannot estimate.*wheelbase"),
    ],
)
def test_bad_input_names_the_cause(overrides, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate("bicycle_path", overrides)


@pytest.mark.parametrize("seed", range(3))
def test_the_filter_knows_that_commands_time_out(seed):
    gps = {"measures": "position", "rate": 10, "std": 0.05, "dropout": 0.3}
    overrides = {"sensors": {"odom": None, "gps": gps}, "reference": "circle", "duration": 15}
    log = rd.simulate("bicycle_path", {**overrides, "seed": seed, "score_after": 10})
    assert log.counts["plant"]["command timeouts"] > 3
    assert log.metrics["nees"] < 3 and log.metrics["position_error_max"] < 1
