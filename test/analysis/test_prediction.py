"""Replaying a model: the true one stays near the sensors' noise, and a wrong one strays."""

import io
import json

import numpy as np
import pytest
from helpers import robot
from model_logs import keep, made, recorded, swing

from robot_dynamics.analysis.prediction.replay import replay_model
from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.readers.series import INPUT

FLIGHT = "quadrotor_figure8", {"duration": 4}
TIP = list(robot(scenario="arm_tracking").model.tree.links)[-1]
ARM = "arm_tracking", {"duration": 2, "controller": "joint_targets", "sensors.imu.link": TIP}


def gaps(case, changes, horizons, change=lambda recording: recording):
    scenario, overrides = case
    believed = robot(overrides | changes, scenario)
    findings = replay_model(believed, change(recorded(*case)), horizons)
    return {name: np.array(of["rms"]) for name, of in findings.data["gaps"].items()}


def test_the_gap_of_a_wrong_mass_is_that_of_its_acceleration():
    times = 0.01 * np.arange(1000)
    recording = made(
        times, np.ones((1000, 1)), "joint_states", ("pivot",),
        position=0.5 * times[:, None] ** 2, velocity=times[:, None],
    )  # fmt: skip
    believed = robot({"model": {"type": "pendulum", "mass": 2, "gravity": 0}}, "pendulum_swingup")
    found = replay_model(believed, recording, (1.0, 2.0)).data["gaps"]["joint_states.velocity"]
    assert np.diff(found["rms"])[0] == pytest.approx(0.5 * 0.9, rel=0.02)  # The last fifth counts.


def test_a_pendulum_with_default_horizons_and_its_plots():
    true, wrong = (
        replay_model(robot({"model.damping": b}, "pendulum_swingup"), swing()) for b in (0.4, 0.6)
    )
    near, far = (f.data["gaps"]["joint_states.position"]["rms"] for f in (true, wrong))
    assert len(near) >= 3
    assert max(near) < 3e-3
    assert far == sorted(far)
    assert far[-1] > 20 * near[-1]
    json.dumps(true.data, allow_nan=False)
    figure = true.page.finish()
    figure.savefig(io.BytesIO())
    assert len(figure.axes) == 4


def test_a_quadrotor_and_its_imu():
    true, heavy = (gaps(FLIGHT, c, (0.05, 0.3)) for c in ({}, {"model.mass": 0.036}))
    noises = {"odom.position": 0.02, "odom.velocity": 0.05, "joint_states.velocity": 5.0}
    for name, noise in noises.items():
        assert true[name] == pytest.approx(noise, rel=0.3), name
    assert (true["imu.linear_acceleration"] < 0.1).all()  # Its noise and bias are 0.05 each.
    assert heavy["odom.velocity"][1] > 1.5 * heavy["odom.velocity"][0] > 0.15
    assert heavy["imu.linear_acceleration"] == pytest.approx(9.81 / 6 / np.sqrt(3), rel=0.15)


def test_a_barometer_is_predicted_by_its_own_definition():
    air = {"type": "barometer", "std": 0.1, "bias_std": 0, "bias_drift": 0}
    case = FLIGHT[0], FLIGHT[1] | {"sensors.air": air}
    true, raised = (gaps(case, c, (0.05,)) for c in ({}, {"sensors.air.position": [0, 0, 1]}))
    assert true["air.pressure"] == pytest.approx(0.1, rel=0.5)
    assert raised["air.pressure"] > 5  # It falls by 12 Pa a metre.


def test_the_plants_own_parameters_are_not_used():
    secret = {"plant.parameters": {"joint_damping": 5.0}}
    assert gaps(ARM, secret, (0.1,))["joint_states.position"] < 1.5e-3


def test_the_delay_and_the_limit_of_commands_apply():
    def gap(**model):
        believed = robot({"model": {"damping": 0.4, **model}}, "pendulum_swingup")
        found = replay_model(believed, swing(2, 2.0), (0.5,))
        return found.data["gaps"]["joint_states.position"]["rms"][0]

    assert gap(command_delay=0.04, max_torque=2.0) < 3e-3
    assert min(gap(max_torque=2.0), gap(command_delay=0.04)) > 0.01


def test_the_watchdog_acts_when_commands_stop():
    times = 0.01 * np.arange(300)
    speeds = np.minimum(times, 1.0 + 0.25)[:, None]  # Its last command comes at 1 s.
    angles = np.cumsum(speeds, axis=0) * 0.01 - 0.005 * speeds
    recording = made(times, 1 + 0 * speeds, "joint_states", ("pivot",), position=angles)
    commands = recording.series[INPUT]
    commands.time, commands.fields = times[:101], {INPUT: commands.fields[INPUT][:101]}
    believed = robot({"model": {"type": "pendulum", "gravity": 0}}, "pendulum_swingup")
    found = replay_model(believed, recording, (1.0,))
    assert found.data["gaps"]["joint_states.position"]["rms"][0] < 1e-4


def test_without_a_controller_no_inputs_are_needed():
    falling = (
        "pendulum_swingup",
        {"controller": "none", "initial.joint_position": [1], "duration": 3},
    )
    assert INPUT not in recorded(*falling).series
    assert gaps(falling, {}, (0.2,))["joint_states.position"] < 3e-3


def test_an_arm_with_its_motors_and_an_imu():
    true, loaded = (gaps(ARM, c, (0.05, 0.3)) for c in ({}, {"model.payload": {TIP: 2.0}}))
    assert (true["joint_states.position"] < 1.5e-3).all()  # The noise is 1e-3.
    assert (true["joint_states.effort"] < 0.25).all()  # and 0.14
    assert (true["imu.linear_acceleration"] < 0.2).all()
    for name in ("joint_states.position", "joint_states.effort", "imu.angular_velocity"):
        assert loaded[name][1] > 3 * true[name][1], name


def test_an_arm_from_angles_alone():
    def angles_alone(recording):
        return keep(
            recording, joint_states=("position",), cmd_joints=recording.series["cmd_joints"].fields
        )

    assert gaps(ARM, {}, (0.2,), angles_alone)["joint_states.position"] < 2e-3


def test_an_arm_in_degrees():
    recording = recorded(*ARM)
    for name in ("position", "velocity"):
        recording.series["joint_states"].fields[name] *= 180 / np.pi
    with pytest.raises(InputError, match="likely in degrees"):
        replay_model(robot(*ARM[::-1]), recording)


@pytest.mark.slow
def test_a_quadruped_on_its_feet():
    trot = "quadruped_trot", {"duration": 5}
    true, icy = (gaps(trot, c, (0.3,)) for c in ({}, {"model.friction": 0.1}))
    assert true["joint_states.position"] < 0.01 < 0.05 < icy["joint_states.position"]
    assert icy["imu.linear_acceleration"] > 5 * true["imu.linear_acceleration"]
    with pytest.raises(InputError, match="needs its base's pose"):
        gaps(trot, {}, (), lambda recording: keep(recording, joint_states=("position",)))


@pytest.mark.parametrize(("horizon", "message"), [(60.0, "too short"), (-1.0, "positive time")])
def test_bad_horizons(horizon, message):
    with pytest.raises(InputError, match=message):
        replay_model(robot(scenario="pendulum_swingup"), swing(), (horizon,))
