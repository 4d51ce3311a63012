"""A URDF robot's motors and sensors, in the plant alone."""

import numpy as np
import pytest
from helpers import ROBOTS, stack
from urdf_text import joint, link, origin, write

from robot_dynamics.core.signals import EMPTY, JointState

QUIET_IMU = dict.fromkeys(("gyro_std", "gyro_bias_std", "gyro_bias_drift", "accelerometer_std"), 0)
QUIET_IMU |= {"accelerometer_bias_std": 0, "accelerometer_bias_drift": 0}


def drive(tmp_path, model, duration, command, until=None, **blocks):
    """Repeat a command for some time; return the signals by channel, and the plant."""
    (tmp_path / "run.yaml").write_text("estimator: truth\ncontroller: none\nmodel: urdf")
    plant = stack({"model": model, "plant.truth_rate": 1000, **blocks}, tmp_path / "run.yaml").plant
    plant.reset()
    heard = {channel.name: [] for channel in plant.outputs}
    for now in plant.ticks(round(duration * 1e9)):
        for channel, signal in plant.update(now):
            heard[channel].append(signal)
        if now % 10**7 == 0 and now <= (duration if until is None else until) * 1e9:
            plant.receive("cmd_joints", command, now)
    return heard, plant


def command(names=(), **arrays):
    keys = ("position", "velocity", "effort")
    return JointState(0, names, *(np.array(arrays.get(key, EMPTY), dtype=float) for key in keys))


def truth(heard, field):
    return np.array([getattr(signal, field) for signal in heard["ground_truth/joint_states"]])


@pytest.fixture
def wheel(tmp_path):
    """0.5 kg·m² about the vertical, with a frame 0.2 m from its axis."""
    rim = link("rim", 0), joint("mount", "wheel", "rim", "fixed", extra=origin((0.2, 0, 0)))
    spin = joint("j", "base", "wheel", axis=(0, 0, 1))
    return {"path": write(tmp_path, link("base"), link("wheel", 1, (0.3, 0.3, 0.5)), spin, *rim)}


def test_the_torque_is_the_stated_law(tmp_path, wheel):
    gains = {"kp": 8, "kd": 2, "ki": 0}
    heard, _ = drive(
        tmp_path, wheel | gains, 1, command(position=[1], velocity=[0.5], effort=[0.3])
    )
    q, v, tau = (truth(heard, field)[:, 0] for field in ("position", "velocity", "effort"))
    halfway = q[:-1] + 0.0005 * v[1:]
    np.testing.assert_allclose(tau[1:], 0.3 + 8 * (1 - halfway) + 2 * (0.5 - v[1:]), atol=1e-12)
    np.testing.assert_allclose(tau[1:], 0.5 * np.diff(v) / 0.001, atol=1e-9)


def test_the_torque_comes_late_and_lags(tmp_path, wheel):
    heard, _ = drive(
        tmp_path, wheel | {"motor_lag": 0.05, "command_delay": 0.02}, 0.2, command(effort=[2])
    )
    expected = 2 * (1 - np.exp(-np.maximum(np.arange(201) - 20, 0) / 50))
    np.testing.assert_allclose(truth(heard, "effort")[:, 0], expected, atol=1e-12)


@pytest.mark.parametrize("limit", [{"max_effort": 1}, {"max_velocity": 0.5}])
def test_the_integral_does_not_wind_up_against_a_limit(tmp_path, wheel, limit):
    heard, _ = drive(
        tmp_path, wheel | limit | {"kp": 20, "kd": 20, "ki": 10}, 8, command(position=[2])
    )
    assert 1.99 < truth(heard, "position").max() < 2.4  # Winding up would pass 3.


def test_a_velocity_target_is_reached_against_friction(tmp_path, wheel):
    heard, _ = drive(tmp_path, wheel | {"joint_friction": 20}, 3, command(velocity=[2]))
    assert truth(heard, "velocity")[-1] == pytest.approx(2, abs=1e-3)


def test_named_joints_go_to_their_targets_untuned_and_hold_when_commands_stop(tmp_path):
    names = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_pitch", "wrist_roll")[::-1]
    target = np.array([0.5, 1.0, -0.8, 1.0, 0.7, -1.0])
    heard, plant = drive(
        tmp_path, {"type": "urdf"}, 3, command(names, position=target[::-1]), until=0
    )
    np.testing.assert_allclose(truth(heard, "position")[-1], target, atol=0.01)
    assert plant.health.counts == {"command timeouts": 1}


@pytest.mark.parametrize(("mode", "end_speed"), [("hold", 0), ("damp", 0), ("limp", 0.5)])
def test_what_a_motor_does_without_commands(tmp_path, wheel, mode, end_speed):
    heard, _ = drive(
        tmp_path,
        wheel | {"on_timeout": mode},
        30 if mode == "damp" else 2,
        command(effort=[1]),
        until=0,
    )
    assert truth(heard, "velocity")[-1] == pytest.approx(end_speed, abs=1e-3)


@pytest.mark.parametrize(
    "bad", [command(("k",), effort=[1]), command(effort=[1, 2]), command(position=[np.nan])]
)
def test_a_broken_command_is_dropped(tmp_path, wheel, bad):
    heard, plant = drive(tmp_path, wheel, 0.05, bad)
    assert not truth(heard, "velocity").any() and plant.health.counts["dropped cmd_joints"] == 6


def test_an_imu_on_a_link_feels_its_circle(tmp_path, wheel):
    sensors = {"imu": QUIET_IMU | {"link": "rim"}, "hub": QUIET_IMU | {"link": "wheel"}}
    heard, _ = drive(tmp_path, wheel, 1, command(effort=[1]), sensors=sensors)
    np.testing.assert_allclose(heard["imu"][-1].angular_velocity, (0, 0, 2), atol=1e-9)
    np.testing.assert_allclose(heard["imu"][-1].linear_acceleration, (-0.8, 0.4, 9.81), atol=5e-3)
    np.testing.assert_allclose(heard["measurements/hub"][-1].linear_acceleration, (0, 0, 9.81))


def test_a_push_on_a_link_gives_its_impulse(tmp_path, wheel):
    events = [{"at": 0.1, "push": [0, 0.05, 0], "link": "rim"}, {"at": 0.15, "twist": [0, 0, 0.01]}]
    heard, _ = drive(tmp_path, wheel, 0.5, command(effort=[0]), events=events)
    assert truth(heard, "velocity")[-1] == pytest.approx((0.2 * 0.05 + 0.01) / 0.5, rel=1e-4)


def test_the_contact_force_is_the_weight_with_a_payload_that_comes_later(tmp_path):
    ball = {"path": ROBOTS / "ball.urdf", "floating": True}
    events = [{"at": 0.1, "parameters": {"payload": {"base_link": 1.5}}}]
    forces = drive(tmp_path, ball, 0.2, command(), events=events)[0]["ground_truth/contact_forces"]
    assert forces[-1].name == ("base_link",)
    np.testing.assert_allclose(
        [forces[i].wrench[0, 2] for i in (90, -1)], (0.5 * 9.81, 2 * 9.81), rtol=1e-6
    )
