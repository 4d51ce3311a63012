"""The examples of a user's sensor, actuator, estimator and reference, offline."""

import numpy as np
import pytest
from helpers import ROOT

import robot_dynamics as rd


def run(part, overrides=None):
    (scenario,) = (ROOT / "examples" / part).glob("*.yaml")
    assert len(scenario.with_suffix(".py").read_text().splitlines()) < 40
    log = rd.simulate(scenario, overrides)
    assert log.passed, (log.failure, log.metrics)
    return log


def test_the_rangefinder_improves_the_height():
    logs = run("sensor"), run("sensor", {"sensors.laser": None})
    fused, without = (np.std((g.estimate["position"] - g.truth["position"])[:, 2]) for g in logs)
    assert fused < 0.4 * without


def test_the_fans_keep_the_quadrotor_level():
    """On its rotors alone it would tilt by atan(1 / 9.81)."""
    log = run("actuator", {"duration": 6})
    tilt = 2 * np.linalg.norm(log.truth["orientation"][log.time > 4, :2], axis=1)
    assert tilt.mean() < 0.3 / 9.81


def test_the_complementary_filter_beats_its_odometry():
    metrics = run("estimator").metrics
    assert metrics["estimate_position_rmse"] < 0.5 * metrics["sensor_position_rmse"]


def test_the_quadrotor_climbs_the_helix():
    wanted = 1.5 * np.sin(10), 1.5 - 1.5 * np.cos(10), 3
    assert run("reference").truth["position"][-1] == pytest.approx(wanted, abs=0.05)
