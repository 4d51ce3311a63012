"""The filter that keeps a covariance for each joint, beside the encoders and the dense filter."""

import numpy as np
import pytest
from urdf_text import chain, limbs, write

import robot_dynamics as rd
from robot_dynamics.results.charts import estimate
from robot_dynamics.sensors import reports

RAW = {"joint_position": 1e-3, "joint_velocity": 0.02}
BRIEF = {"duration": 1, "score_after": 0.2, "expect": {}}


def errors(log, block):
    """Return each joint's RMS error, as a share of its encoder's."""
    misses = (log.estimate[block] - log.truth[block])[log.time > 0.2]
    return np.sqrt(np.mean(misses**2, axis=0)) / RAW[block]


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"model.joint_friction": 0.3, "model.joint_damping": 2},
        {"plant.parameters.payload.l3": 1.0},
        {"sensors.joint_states.effort_std": 0},
        {"controller": "none", "initial.joint_position": 0.8},
    ],
)
def test_it_is_honest_and_beats_the_encoders(tmp_path, overrides):
    path = write(tmp_path, *limbs(33, 3))
    log = rd.simulate("arm_tracking", BRIEF | {"model.path": path} | overrides)
    assert log.estimate["joint_covariance"].shape[1:] == (33, 2, 2) and "ekf" not in log.counts
    assert 0.5 < log.metrics["nees"] < 1.3
    assert errors(log, "joint_position").max() < 0.6 and errors(log, "joint_velocity").mean() < 0.9


def test_it_is_nearly_as_accurate_as_the_dense_filter(monkeypatch):
    dense = rd.simulate("arm_tracking", BRIEF)
    monkeypatch.setattr(reports, "MAX_DENSE_JOINTS", 0)
    jointwise = rd.simulate("arm_tracking", BRIEF)
    for block in RAW:
        assert errors(jointwise, block).mean() < 1.25 * errors(dense, block).mean()
    for k, chart in enumerate(estimate.errors(jointwise)):
        variances = jointwise.estimate["joint_covariance"][-2, :, k, k]
        np.testing.assert_allclose(chart.std[-2] ** 2, variances)


def test_another_sensor_takes_the_dense_filter(tmp_path):
    overrides = {"model.path": write(tmp_path, *limbs(33, 3)), "sensors.imu.link": "l3"}
    log = rd.simulate("arm_tracking", BRIEF | overrides | {"duration": 0.4})
    assert 0.5 < log.metrics["nees"] < 1.3 and "ekf" not in log.counts


def test_the_longest_chain_holds_its_pose_at_default_settings(tmp_path):
    """The noise of its efforts alone would throw its light links about."""
    scenario = tmp_path / "chain.yaml"
    scenario.write_text(f"model: {{type: urdf, path: {write(tmp_path, *chain(200))}}}")
    log = rd.simulate(scenario, {"duration": 0.5})
    assert log.passed and log.metrics["joint_position_rmse"] < 1e-3
    assert 0.5 < log.metrics["nees"] < 1.3
    assert (
        errors(log, "joint_position").mean() < 0.7 and errors(log, "joint_velocity").mean() < 1.02
    )
