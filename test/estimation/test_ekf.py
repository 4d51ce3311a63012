from dataclasses import replace

import numpy as np
import pytest
from helpers import plant_outputs, stack
from numpy.testing import assert_allclose

import robot_dynamics as rd

MODELS = ["inertial", "vehicle"]
# Thrown with a spin, and falling freely: the filter has motion to follow, with no controller.
THROWN = {
    "plant.ground": None,
    "initial": {"velocity": [2, 0, 10], "angular_velocity": [1, -2, 3]},
    "controller": "none",
}


@pytest.fixture(scope="module")
def heard():
    return plant_outputs(THROWN, 2)[0]


def filtered(heard, model, odometry, lateness=0):
    """Return the filter and its estimates, when odometry comes `lateness` [ns] late."""
    (ekf,) = stack(THROWN | {"estimator.model": model}).estimator_and_controllers
    ekf.reset()
    arrivals = [(s.stamp + lateness * (s.stamp < 1.5e9), 0, "odom", s) for s in odometry]
    arrivals += [(s.stamp, 1, "imu", s) for s in heard["imu"]]
    arrivals += [
        (s.stamp, 0, "joint_states", s) for s in heard["joint_states"] * (model == "vehicle")
    ]
    estimates = []
    for now, _, channel, signal in sorted(arrivals, key=lambda arrival: arrival[:2]):
        ekf.receive(channel, signal, now)
        if channel == "imu":
            estimates.append(ekf.update(now)[0][1])
    return ekf, estimates


def errors(heard, estimates):
    truth = np.array([odom.pose[:3] for odom in heard["ground_truth/odom"]])
    return np.linalg.norm([e.pose[:3] for e in estimates[::5]] - truth, axis=1)


def shifted(odom, x):
    return replace(odom, pose=odom.pose + np.array([x, 0, 0, 0, 0, 0, 0]))


@pytest.mark.parametrize("model", MODELS)
def test_a_late_measurement_counts_as_if_it_had_come_in_time(heard, model):
    prompt = filtered(heard, model, heard["odom"])[1][-1]
    _, estimates = filtered(heard, model, heard["odom"], lateness=200_000_000)
    assert not estimates[10].known
    assert_allclose(estimates[-1].pose, prompt.pose, atol=1e-12)
    assert_allclose(estimates[-1].pose_covariance, prompt.pose_covariance, atol=1e-15)


def test_a_measurement_older_than_the_history_is_counted(heard):
    ekf, estimates = filtered(heard, "inertial", heard["odom"], lateness=1_200_000_000)
    assert ekf.health.counts["late odom"] > 50
    assert errors(heard, estimates)[-1] < 0.03


@pytest.mark.parametrize("model", MODELS)
def test_outliers_are_rejected_and_counted_once_despite_replays(heard, model):
    odometry = [shifted(s, 10.0 * (i % 20 == 10)) for i, s in enumerate(heard["odom"])]
    ekf, estimates = filtered(heard, model, odometry, lateness=30_000_000)
    assert ekf.health.counts == {"rejected measurements": 10}
    assert errors(heard, estimates)[10:].max() < 0.03


@pytest.mark.parametrize("model", MODELS)
def test_the_gate_gives_in_when_the_robot_really_was_moved(heard, model):
    odometry = [shifted(s, 10.0 * (s.stamp > 1e9)) for s in heard["odom"]]
    ekf, estimates = filtered(heard, model, odometry)
    assert ekf.health.counts["restarts"] == 1
    assert_allclose(errors(heard, estimates)[75:], 10, atol=0.03)


@pytest.mark.parametrize("model", MODELS)
def test_nan_measurements_are_dropped_and_counted(heard, model):
    odometry = [shifted(s, np.nan if i % 50 == 7 else 0) for i, s in enumerate(heard["odom"])]
    imus = list(heard["imu"])
    imus[100] = replace(imus[100], angular_velocity=np.full(3, np.nan))
    ekf, estimates = filtered(heard | {"imu": imus}, model, odometry)
    assert ekf.health.counts == {"dropped odom": 4, "dropped imu": 1}
    assert errors(heard, estimates)[10:].max() < 0.03


def mean_nees(model, seeds, overrides=None):
    overrides = {"estimator.model": model, **(overrides or {})}
    logs = [rd.simulate("quadrotor_figure8", overrides | {"seed": seed}) for seed in seeds]
    return np.mean([log.metrics["nees"] for log in logs])


@pytest.mark.parametrize("model", MODELS)
def test_the_filter_is_consistent(model):
    assert 0.7 < mean_nees(model, range(3), {"duration": 10}) < 1.3


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_the_filter_is_consistent_over_twenty_seeds(model):
    assert 0.7 < mean_nees(model, range(20)) < 1.3


def test_the_logged_nees_is_the_textbook_one():
    from scipy.spatial.transform import Rotation

    log = rd.simulate("quadrotor_figure8", {"duration": 4})
    estimate, truth = ({k: v[-1] for k, v in group.items()} for group in (log.estimate, log.truth))
    R, R_true = (
        Rotation.from_quat(estimate["orientation"]),
        Rotation.from_quat(truth["orientation"]),
    )
    pose = np.r_[estimate["position"] - truth["position"], (R * R_true.inv()).as_rotvec()]
    twist = R.inv().apply(estimate["velocity"]) - R_true.inv().apply(truth["velocity"])
    total = pose @ np.linalg.solve(estimate["pose_covariance"], pose)
    total += twist @ np.linalg.solve(estimate["twist_covariance"][:3, :3], twist)
    assert estimate["nees"] == pytest.approx(total / 9)
