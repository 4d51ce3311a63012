"""What a scenario asks for takes effect, or is refused."""

import numpy as np
import pytest
from helpers import public_data, stack

import robot_dynamics as rd
from robot_dynamics.scenario.checks import check_stack
from robot_dynamics.scenario.source import load

PUSH = {"at": 25, "push": [0.5, 0, 0]}
SCHEDULE = {"type": "schedule", "commands": [{"at": at, "linear": [0.2, 0]} for at in (1, 31)]}


@pytest.mark.parametrize(
    ("scenario", "overrides", "duration"),
    [
        ("quadrotor_hover", {"events": [PUSH]}, 27),
        ("quadrotor_hover", {"events": [PUSH | {"at": 20}]}, 22),
        ("quadrotor_hover", {"events": [PUSH | {"at": 19}]}, 20),
        ("quadrotor_hover", {"robots": {"a": {}, "b": {"events": [PUSH]}}}, 27),
        ("quadrotor_hover", {"score_after": 30}, 32),
        ("quadrotor_waypoints", {"events": [PUSH | {"at": 100}]}, 102),
        ("quadruped_srb", {"reference": SCHEDULE}, 33),
    ],
)
def test_a_run_without_a_duration_reaches_all_that_is_timed(scenario, overrides, duration):
    assert stack(overrides, scenario).duration == duration


def test_a_late_event_happens(tmp_path):
    text = "model: pendulum\ncontroller: none\nestimator: truth\nreference: state\n"
    (tmp_path / "s.yaml").write_text(text + "events: [{at: 25, shift: {joint_velocity: 1}}]")
    log = rd.simulate(tmp_path / "s.yaml")
    speed = np.abs(log.truth["joint_velocity"][:, 0])
    assert speed[log.time < 25].max() < 0.1 and speed.max() > 0.9


@pytest.mark.parametrize(
    ("scenario", "overrides", "message"),
    [
        ("quadrotor_hover", {"duration": 25, "events": [PUSH]}, "events.0: it is due at 25 s"),
        ("twin", {"events.1.at": 21}, "events.1: .* ends at 20 s"),
        ("quadruped_srb", {"duration": 9, "reference": SCHEDULE}, "reference.commands.1: it is"),
        ("arm_tracking", {"score_after": 11}, "score_after: .* nothing would be scored"),
        (
            "quadrotor_hover",
            {"duration": 9, "robots": {"a": {}, "b": {"events": [PUSH]}}},
            "robots.b.events.0: it is due",
        ),
        (
            "quadrotor_hover",
            {"events": [{"at": 1, "wind": [3, 0, 0], "duration": 2}]},
            "events.0.duration: .* add a second event",
        ),
        (
            "quadrotor_hover",
            {"events": [{"at": 1, "parameters": {"process_noise": {"velocity": 1}}}]},
            "process_noise: .* cannot change",
        ),
        ("arm_tracking", {"events": [PUSH | {"at": 1, "link": "turret"}]}, "no joint can move"),
        ("quadrotor_hover", {"plant.type": "external", "events": [PUSH]}, "events: .* external"),
        ("quadrotor_hover", {"plant": {"type": "external", "wind": [1, 0, 0]}}, "plant.wind: "),
    ],
)
def test_a_key_that_cannot_take_effect_is_refused(scenario, overrides, message):
    with pytest.raises(rd.InputError, match=message):
        check_stack(stack(overrides, scenario))


def test_an_event_after_the_files_own_end_is_refused_with_its_line(tmp_path):
    text = "model: quadrotor\nduration: 5\nevents:\n- {at: 6, push: [1, 0, 0]}"
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(rd.InputError, match=r"s.yaml:4: events.0: it is due at 6 s"):
        rd.simulate(tmp_path / "s.yaml")


def test_a_shortened_scenario_runs_and_so_does_its_saved_copy(tmp_path):
    shorter = {"duration": 0.2}
    for arguments in (
        ("quadrotor_wind", shorter),
        (load("quadrotor_wind", shorter).save(tmp_path),),
    ):
        log = rd.simulate(*arguments)
        assert log.time[-1] == pytest.approx(0.2)
        assert "events.0 is left out: it is due at 10 s, and the run ends at 0.2 s" in log.warnings


def test_a_push_on_a_ur5_acts_at_its_tool():
    def velocities(**link):
        event = {"at": 0.05, "push": [0, 2, 1], **link}
        model = {"type": "urdf", "path": public_data("urdf/ur5.urdf"), "gravity": 0}
        overrides = {"model": model, "events": [event], "duration": 0.2, "estimator": "truth"}
        limp = {"controller": "none", "reference": "joint_trajectory"}
        return rd.simulate("arm_tracking", overrides | limp).truth["joint_velocity"][-1]

    usual = velocities()
    assert np.abs(usual).max() > 0.1
    np.testing.assert_array_equal(usual, velocities(link="tool0"))


def test_all_that_a_list_loses_is_one_warning():
    built = stack({"duration": 4}, "quadruped_srb")
    check_stack(built)
    assert built.warnings == [
        "reference.commands.2 is left out: it is due at 5 s, and the run ends at 4 s; the same goes"
        " for 5 more of that list"
    ]


def test_a_controller_that_would_start_after_the_end_is_refused(tmp_path):
    (tmp_path / "run.yaml").write_text(
        "model: {type: pendulum}\ncontroller: {type: lqr, start: 5}\nduration: 3\n"
    )
    with pytest.raises(rd.InputError, match=r"run\.yaml:2.*controller\.start.*due at 5 s"):
        rd.simulate(tmp_path / "run.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sensors: {odometry: null}", "sensors.odometry: null turns .* Did you mean 'odom'"),
        ("sensors: {barometer: true}", "sensors.barometer: got true; .* {} for the defaults"),
        ("plant: {objects: {ball: null}}", "plant.objects.ball: .* none of this name"),
        ("actuators: {}", "actuators: .* Move it under 'model'"),
        ("objects: {}", "objects: .* Move it under 'world'"),
    ],
)
def test_a_key_under_a_wrong_name_or_in_a_wrong_place_is_refused(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(f"model: quadrotor\n{text}")
    with pytest.raises(rd.InputError, match=f"s.yaml:2: {message}"):
        rd.simulate(tmp_path / "s.yaml")


def test_a_sensor_without_a_value_is_said_to_be_off_unless_an_override_asks_for_that(tmp_path):
    text = "model: quadrotor\nduration: 0.1\nsensors: {barometer: , imu2: {type: imu}}"
    (tmp_path / "s.yaml").write_text(text)
    (warning,) = rd.simulate(tmp_path / "s.yaml", {"sensors.imu2": None}).warnings
    assert "sensors.barometer is left out" in warning and "{} turns one on" in warning
