"""The inertial filter's start at rest, and starts that only look like one."""

import numpy as np
import pytest

import robot_dynamics as rd
from robot_dynamics.core.signals import SECOND, Imu
from robot_dynamics.estimation.inertial.rest import RestDetector

FIXES = {"sensors.odom": None, "sensors.gps": {"measures": "position", "rate": 5, "std": 1.5}}


def test_a_rest_is_averaged_until_the_body_turns():
    random, detector, bias = np.random.default_rng(0), RestDetector(), np.array((0.01, -0.02, 0))
    noise = 0.005**2 * np.eye(3), 0.05**2 * np.eye(3)
    for k in range(61):
        rate = bias + random.normal(0, 0.005, 3) + 0.05 * (k == 60)
        imu = Imu(k * SECOND // 250, rate, random.normal((0, 0, 9.81), 0.05), *noise)
        rest = detector.update(imu, started=True)
        assert (rest is None) == (k < 60)
    assert np.abs(rest.mean[:3] - bias).max() < 3 * 0.005 / np.sqrt(58)


def test_a_start_at_rest_shows_the_tilt_and_the_velocity():
    log = rd.simulate("quadrotor_hover", FIXES | {"duration": 3, "score_after": 0, "expect": {}})
    assert np.abs(log.estimate["orientation"] - log.truth["orientation"])[:, :2].max() < 0.01
    assert log.metrics["estimate_velocity_rmse"] < 0.3


@pytest.mark.parametrize(
    "start",
    [{"velocity": [2, 0, 0]}, {"angular_velocity": [0.02, 0, 0]}, {"orientation": [0.1, 0, 0]}],
)
def test_steady_motion_that_looks_like_rest_is_found_out(start):
    """With a constant thrust and no drag, the IMU's readings are as steady as at rest."""
    coasting = {
        "model.rotors": False,
        "controller": "none",
        "plant.safe_input": [0.5 * 9.81, 0, 0, 0],
        "sensors.gps": {"measures": "position", "rate": 10, "std": 0.05},
        "initial": {"position": [0, 0, 10], **start},
        "allow": ["lost_reference"],
    }
    task = {"duration": 5, "score_after": 3, "expect": {}}
    log = rd.simulate("quadrotor_hover", FIXES | coasting | task)
    assert log.truth["position"][-1, 2] > 9 and "ekf" not in log.counts
    assert log.metrics["estimate_position_rmse"] < 0.1 and log.metrics["nees"] < 5
