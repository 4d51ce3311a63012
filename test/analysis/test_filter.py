import numpy as np
import pytest
from helpers import ROOT, public_data, simulation, stack
from urdf_text import limbs, write

import robot_dynamics as rd
from robot_dynamics.analysis.filtering.noise import identify_noise
from robot_dynamics.analysis.filtering.replay import replay_filter
from robot_dynamics.recording.readers.reading import read_recording

NANOBENCH = str(ROOT / "examples" / "crazyflie" / "nanobench.yaml")
AIRBORNE = 3.34, 38.171  # [s]


def recorded(folder, scenario, overrides):
    run = simulation(overrides, scenario)
    run.record(folder)
    run.advance()
    return run.log()


def subject(scenario, path, overrides=None, *mapping):
    built = stack(overrides, scenario)
    return built.source, built.robots[""], read_recording(path, built.robots[""], mapping)


@pytest.mark.parametrize(
    ("scenario", "metric"),
    [
        ("quadrotor_figure8", "estimate_position_rmse"),
        ("quadrotor_fixes", "estimate_position_rmse"),
        ("bicycle_path", "estimate_position_rmse"),
        ("arm_tracking", "estimate_joint_position_rmse"),
    ],
)
def test_a_replay_gives_the_estimate_of_the_run(scenario, metric, tmp_path):
    log = recorded(tmp_path, scenario, {"duration": 2, "score_after": 0})
    found = replay_filter(*subject(scenario, tmp_path)[1:]).data
    assert found["metrics"][metric] == pytest.approx(log.metrics[metric], rel=0.01)
    assert all(0.6 < own["nis"] < 1.5 and not own["rejected"] for own in found["sensors"].values())


def test_without_truth_it_counts_rejections(tmp_path):
    recorded(tmp_path, "quadrotor_hover", {"duration": 2})
    _, robot, recording = subject("quadrotor_hover", tmp_path)
    recording.series = {name: recording.series[name] for name in ("imu", "odom")}
    recording.series["odom"].fields["position"][[50, 90, 130], 0] += 10
    findings = replay_filter(robot, recording)
    assert findings.data["sensors"]["odom"]["rejected"] == 3 and not findings.data["metrics"]
    assert "no ground truth" in findings.notes[0]


def test_a_pose_alone_is_odometry_too(tmp_path):
    recorded(tmp_path, "quadrotor_hover", {"duration": 2})
    _, robot, recording = subject("quadrotor_hover", tmp_path)
    odom = recording.series["odom"]
    odom.fields = {name: odom.fields[name] for name in ("position", "orientation")}
    found = replay_filter(robot, recording, (0.5, 2)).data
    assert 0.8 < found["sensors"]["odom"]["nis"] < 1.2
    assert found["metrics"]["estimate_velocity_rmse"] < 0.05


def test_the_true_noise_is_found_from_a_wrong_start(tmp_path):
    true = {"sensors.joint_states": {"position_std": 0.01, "velocity_std": 0.003, "rate": 100}}
    true |= {"plant.process_noise": {"joint_velocity": 0.2}, "duration": 8}
    recorded(tmp_path, "pendulum_swingup", true | {"estimator": "truth"})
    source, robot, recording = subject("pendulum_swingup", tmp_path)
    findings = identify_noise(source, robot, [recording], [])
    wanted = {"joint_position_std": 0.01, "process_noise.joint_velocity": 0.2}
    for name, value in wanted.items():
        found = findings.data["noise"][name]
        assert found["determined"] and found["relative_error"] < 0.1
        assert abs(np.log(found["value"] / value)) < 3 * found["relative_error"]
    assert findings.data["after"]["sensors"]["joint_states"]["nis"] == pytest.approx(1, abs=0.05)
    findings.save(tmp_path / "bag")
    assert not rd.simulate(tmp_path / "bag" / "scenario.yaml", {"duration": 0.1}).failure


@pytest.mark.slow
def test_wild_samples_do_not_inflate_the_noise(tmp_path):
    recorded(tmp_path, "unicycle_path", {"duration": 10})
    source, robot, recording = subject("unicycle_path", tmp_path)
    recording.series["odom"].fields["position"][10::20, 0] += 10
    found = identify_noise(source, robot, [recording], []).data["noise"]
    assert found["sensor_noise.odom.position_std"]["value"] == pytest.approx(0.02, rel=0.06)


def test_assumed_noise_replaces_that_of_the_messages():
    assumed = {"estimator.sensor_noise.odom": {"position_std": 0.2, "velocity_std": [1, 1, 1]}}
    logs = [rd.simulate("quadrotor_hover", {"duration": 1} | more) for more in ({}, assumed)]
    honest, wary = (log.estimate["pose_covariance"][-1, 0, 0] for log in logs)
    assert wary > 30 * honest
    with pytest.raises(rd.InputError, match=r"sensor_noise.odom.std: unknown key"):
        rd.simulate("quadrotor_hover", {"estimator.sensor_noise.odom.std": 1})


def test_an_accelerometer_in_g_is_named():
    path = public_data("flights/B3_figure8_medium_rep2.csv")
    with pytest.raises(rd.InputError, match="probably in g"):
        replay_filter(*subject("quadrotor_hover", path)[1:])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_a_real_crazyflie_is_tracked_with_fitted_noise(seed):
    path = public_data("flights/B3_figure8_medium_rep2.csv")
    source, robot, recording = subject("quadrotor_fixes", path, {"seed": seed}, NANOBENCH)
    metrics = identify_noise(source, robot, [recording], [], AIRBORNE).data["after"]["metrics"]
    print(metrics)
    assert metrics["estimate_position_rmse"] <= 0.03 and metrics["estimate_velocity_rmse"] <= 0.13


def test_a_replay_has_the_innovations_of_a_filter_by_joint(tmp_path):
    robot = {"model.path": write(tmp_path, *limbs(33, 3))}
    recorded(tmp_path / "run", "arm_tracking", robot | {"duration": 1, "score_after": 0})
    found = replay_filter(*subject("arm_tracking", tmp_path / "run", robot)[1:]).data
    assert 0.5 < found["sensors"]["joint_states"]["nis"] < 1.5
