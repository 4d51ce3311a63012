"""Multiple shooting, against the plant's true parameters and SciPy's integrator."""

import json

import numpy as np
import pytest
from helpers import ROOT, robot
from model_logs import integrated, keep, made, recorded, swing

import robot_dynamics as rd
from robot_dynamics.analysis.shooting.identify import identify_model
from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.readers.series import INPUT, STATE

BOAT = ROOT / "examples" / "boat" / "boat.yaml"
# A scenario, its changes, the wrong start, and the truth.
PENDULUM = "pendulum_swingup", {}, {"damping": 0.075}, {"damping": 0.05}
QUADROTOR = (
    "quadrotor_figure8",
    {"duration": 6},
    {"thrust_coefficient": 3.3e-8, "motor_lag": 0.04},
    {"thrust_coefficient": 2.3e-8, "motor_lag": 0.072},
)
CAR = (
    "racing",
    {"duration": 12, "events": [], "model.friction": 1.0},
    {"front_stiffness": 80_000, "rear_stiffness": 150_000},
    {"front_stiffness": 129_696.7, "rear_stiffness": 105_400.3},
)
SAILING = (
    BOAT,
    {"controller": {"type": "lqr"}},
    {"mass": 18, "drag": [17, 35, 6]},
    {"mass": 30, "drag.0": 12, "drag.1": 60, "drag.2": 4},
)


def identified(case, change=lambda recording: recording, seed=0):
    scenario, overrides, start, _ = case
    recording = change(recorded(scenario, overrides | {"seed": seed}))
    believed = robot(overrides | {f"model.{key}": value for key, value in start.items()}, scenario)
    return identify_model(believed, list(start), [recording], [])


def of_pendulum(recording, names=("damping",), held_out=(), **start):
    believed = robot({f"model.{key}": value for key, value in start.items()}, "pendulum_swingup")
    return identify_model(believed, names, [recording], held_out)


def assert_finds(findings, truth, share):
    assert findings.data["converged"]
    for name, value in truth.items():
        found = findings.data["parameters"][name]
        assert found["value"] == pytest.approx(value, rel=share), name
        assert abs(found["value"] - value) < 4 * found["std"], name


def test_damping_of_a_pendulum_that_is_balanced_by_feedback():
    assert_finds(identified(PENDULUM), PENDULUM[3], 0.3)


def test_cornering_stiffness():
    findings = identified(CAR)
    assert_finds(findings, CAR[3], 0.05)
    gap = findings.data["validation"]["gaps"]["odom.angular_velocity"]
    assert gap["after"] < 1.3 * gap["noise"] < 0.5 * gap["before"]


def test_thrust_coefficient_and_lag_of_a_quadrotor_that_starts_on_the_ground(tmp_path):
    findings = identified(QUADROTOR)
    assert_finds(findings, QUADROTOR[3], 0.01)
    assert any("on the ground" in note for note in findings.notes)
    json.dumps(findings.data, allow_nan=False)
    (path := tmp_path / "scenario.yaml").write_text(findings.files["scenario.yaml"])
    fitted = findings.data["parameters"]["motor_lag"]["value"]
    assert robot(scenario=path).model.parameters.motor_lag == fitted
    assert not rd.simulate(path, {"duration": 1}).failure


@pytest.mark.slow
def test_rotor_speeds_that_were_not_measured_are_estimated():
    case = *QUADROTOR[:2], {"mass": 0.04, "motor_lag": 0.1}, {}
    sensors = {"odom": ("position", "orientation"), "imu": ("angular_velocity",)}
    findings = identified(case, lambda recording: keep(recording, **sensors))
    assert_finds(findings, {"mass": 0.03, "motor_lag": 0.072}, 0.06)  # The mass's error is 1.7%.


@pytest.mark.slow
def test_a_fitted_mass_does_not_resize_the_written_quadrotor(tmp_path):
    overrides = {"model": {"type": "quadrotor", "mass": 0.6}, "duration": 2}
    recording = recorded("quadrotor_hover", overrides | {"plant.parameters.mass": 0.7})
    findings = identify_model(believed := robot(overrides), ["mass"], [recording], [])
    (path := tmp_path / "scenario.yaml").write_text(findings.files["scenario.yaml"])
    written = robot(scenario=path).model.parameters
    assert written.mass == pytest.approx(0.7, rel=0.02)
    assert written.arm_length == believed.model.parameters.arm_length


def test_a_users_boat_from_its_pose_alone():
    def f(t, x, u):
        c, s, (surge, sway, r) = np.cos(x[2]), np.sin(x[2]), x[3:]
        ahead = (u[0] + u[1] - 12 * surge * abs(surge)) / 30 + sway * r
        turning = (0.35 * (u[1] - u[0]) - 4 * r) / 3
        return surge * c - sway * s, surge * s + sway * c, r, ahead, -2 * sway - surge * r, turning

    random, times = np.random.default_rng(0), 0.1 * np.arange(600)
    inputs = np.repeat(random.uniform(-10, 35, (30, 2)), 20, axis=0)
    xs = integrated(f, np.zeros(6), times, inputs) + random.normal(0, 0.02, (600, 6))
    xs[:, 2], xs[:, 3:] = np.angle(np.exp(1j * xs[:, 2])), np.nan
    believed = robot({"model.mass": 18, "model.drag": [17, 35, 6], "model.inertia": 4.5}, BOAT)
    recording = made(times, inputs, STATE, believed.model.space.names, position=xs)
    findings = identify_model(believed, ["mass", "drag", "inertia"], [recording], [])
    assert_finds(findings, SAILING[3] | {"inertia": 3}, 0.05)


def test_a_fit_uses_a_barometer_and_estimates_its_bias():
    air = {"sensors.air": {"type": "barometer", "std": 0.1, "bias_std": 50}}
    findings = identified(("quadrotor_figure8", {"duration": 4} | air, {"mass": 0.036}, {}))
    assert_finds(findings, {"mass": 0.03}, 0.01)
    assert "air.pressure" in findings.data["validation"]["gaps"]
    assert not any("residual of" in note for note in findings.notes)


def test_a_log_without_noise_gives_the_exact_values():
    findings = of_pendulum(swing(noise=0.0), ("damping", "length"), damping=0.0, length=1.5)
    found = [each["value"] for each in findings.data["parameters"].values()]
    assert found == pytest.approx([0.4, 1.0], rel=1e-4)


@pytest.mark.parametrize("start", [0.01, 10.0])
def test_a_start_that_is_far_off(start):
    assert_finds(of_pendulum(swing(), damping=start), {"damping": 0.4}, 0.02)


def test_outliers_empty_cells_a_gap_and_a_stretch_in_someones_hand():
    recording, random = keep(swing(), joint_states=("position",)), np.random.default_rng(0)
    angles = recording.series["joint_states"].fields["position"]
    angles[random.random(len(angles)) < 0.02] += 1.0
    angles[random.random(len(angles)) < 0.05] = np.nan
    angles[260:320] = 0.9 + random.normal(0.0, 1e-3, (60, 1))
    for series in recording.series.values():
        series.time = np.delete(series.time, np.s_[60:90])
        series.fields = {k: np.delete(v, np.s_[60:90], axis=0) for k, v in series.fields.items()}
    findings = of_pendulum(recording, held_out=[swing()], damping=0.6)
    assert_finds(findings, {"damping": 0.4}, 0.02)
    assert findings.data["segments"]["left_out"]
    assert not any("held out" in note or "Commands stop" in note for note in findings.notes)


def test_parameters_that_act_on_the_input():
    findings = of_pendulum(
        swing(2, 2.0), ("command_delay", "max_torque"), damping=0.4, max_torque=1
    )
    assert_finds(findings, {"command_delay": 0.04, "max_torque": 2.0}, 0.03)


def test_a_parameter_stops_at_its_bound():
    recording = swing()
    fields = recording.series["joint_states"].fields
    recording.series[INPUT].fields[INPUT] -= 0.6 * fields["velocity"]  # as if damping were -0.2
    findings = of_pendulum(recording, damping=0.3, max_torque=None)
    assert findings.data["parameters"]["damping"]["value"] == pytest.approx(0.0, abs=1e-9)
    assert findings.tables[0].rows[0][-1] == "at a bound"


def test_what_the_data_cannot_determine_is_named_and_held():
    names = "damping", "length", "mass", "gravity", "max_torque"  # Only m l² and g / l matter.
    findings = of_pendulum(swing(), names, damping=0.2, length=1.3, gravity=9.0)
    found = findings.data["parameters"]
    assert findings.data["undetermined"] == ["length", "mass", "gravity", "max_torque"]
    assert (found["gravity"]["value"], found["max_torque"]["value"]) == (9.0, 3.0)
    assert found["length"]["value"] == pytest.approx(9.0 / 9.81, rel=0.01)
    assert_finds(findings, {"damping": 0.4}, 0.02)
    assert any("gravity only in combination with length, mass" in n for n in findings.notes)


@pytest.mark.parametrize("names", [(), ("dampin",), ("process_noise",)])
def test_wrong_names_get_the_list(names):
    with pytest.raises(InputError, match=r"Choose from: .*mass, length, damping"):
        of_pendulum(swing(), names)


@pytest.mark.parametrize(
    ("topic", "message"), [(INPUT, "found no inputs"), ("joint_states", "found no measurements")]
)
def test_missing_topics(topic, message):
    recording = swing()
    del recording.series[topic]
    with pytest.raises(InputError, match=message):
        of_pendulum(recording)


@pytest.mark.parametrize("fields", [("position",), ("velocity",), ("position", "velocity")])
def test_degrees(fields):
    recording = swing()
    for name in fields:
        recording.series["joint_states"].fields[name] *= 180 / np.pi
    with pytest.raises(InputError, match=f"{fields[0]} is likely in degrees"):
        of_pendulum(recording)


def test_many_turns_are_no_degrees():
    recording = swing()
    recording.series["joint_states"].fields["position"] += 20 * np.pi
    assert_finds(of_pendulum(recording, damping=0.2), {"damping": 0.4}, 0.02)


@pytest.mark.parametrize("noise", [0.0, 1e-3])
def test_no_motion(noise):
    angles = np.random.default_rng(0).normal(0.0, noise, (2000, 1))
    still = made(0.01 * np.arange(2000), 0 * angles, "joint_states", ("pivot",), position=angles)
    with pytest.raises(InputError, match="no motion"):
        of_pendulum(still)


@pytest.mark.parametrize("count", [5, 30, 55])
def test_too_short(count):
    recording = swing()
    for series in recording.series.values():
        series.time = series.time[:count]
        series.fields = {name: values[:count] for name, values in series.fields.items()}
    with pytest.raises(InputError, match="too short"):
        of_pendulum(recording)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "seeds"),
    [(PENDULUM, 40), (QUADROTOR, 20), (CAR, 20), (SAILING, 12)],
    ids=["pendulum", "quadrotor", "car", "boat"],
)
def test_standard_errors_are_honest(case, seeds):
    scores = []
    for seed in range(seeds):
        found = identified(case, seed=seed).data["parameters"]
        scores += [(found[k]["value"] - true) / found[k]["std"] for k, true in case[3].items()]
    inside, spread = np.mean(np.abs(scores) < 1.96), np.sqrt(np.mean(np.square(scores)))
    print(f"{inside:.0%} of {len(scores)} inside; RMS score {spread:.2f}")
    assert inside >= 0.85  # Of 40 with a chance of 95%, fewer are inside once in 300 times.
    assert 0.5 < spread < 1.4
