"""A verdict rests on the whole run and on every robot, and says what was checked."""

import pytest
from helpers import SIMULATED, simulation, stack

import robot_dynamics as rd
from robot_dynamics.results.data import INTERRUPTED
from robot_dynamics.results.log import Log
from robot_dynamics.view.report.report import report

SHORT = {"duration": 2, "estimator": "truth"}


def test_a_run_that_checked_nothing_is_completed(tmp_path):
    log = rd.simulate("quadrotor_hover", SHORT | {"expect": {}})
    assert log.passed and log.outcome == log.summary == "completed"
    log.save(tmp_path)
    assert Log.load(tmp_path).outcome == "completed"
    assert b">completed<" in report([log]) and b">passed<" not in report([log])
    assert rd.simulate("quadrotor_hover", SHORT).outcome == "passed"


@pytest.mark.parametrize(
    ("channel", "first", "last", "failure"),
    [
        ("", 1.5, 2.0, "the log ends at t = 1.48 s of 2 s"),
        ("", 0.0, 0.5, "the log lacks 26 samples, most between t = 0.00 s and t = 0.52 s"),
        ("ground_truth/state", 1.0, 1.2, "the log lacks 11 samples"),
        ("reference", 1.5, 2.0, "the log of the reference ends at t = 1.48 s"),
        ("odometry/filtered", 0.5, 2.0, "the estimate ends at t = 0.48 s"),
        ("", 1.0, 1.0, ""),
    ],
)
def test_a_log_that_lacks_part_of_the_run_does_not_pass(channel, first, last, failure):
    run = simulation(SHORT | {"expect.estimate_position_rmse.max": 0.01})
    receive = run._recorder.receive

    def lossy(name, signal, now):
        if not (channel in ("", name) and first <= now / 1e9 <= last):
            receive(name, signal, now)

    run._recorder.receive, run._recorder.inbox = lossy, lambda *_: None
    run.reset()
    run.advance()
    log = run.log()
    assert log.failure.startswith(failure) and log.passed == (not failure)


def test_a_crash_is_still_told_if_the_run_is_interrupted():
    run = simulation({"controller": "none", "initial.position": [0, 0, 1]})
    run.advance(0.48)
    run.failure = INTERRUPTED
    assert run.log().outcome == "interrupted" and "crashed" in run.log().failure


def test_one_robot_that_crashes_fails_its_team():
    robots = {"a": {}, "b": {"controller": "none", "initial": {"position": [1, 0, 2]}}}
    log = rd.simulate("quadrotor_hover", SHORT | {"robots": robots, "expect": {}})
    assert log.failure.startswith("b: the robot crashed")


@pytest.mark.slow
def test_one_robot_that_stands_still_fails_its_team():
    walk = {"reference": {"type": "velocity", "linear": [1, 0]}, "duration": 3, "score_after": 2}
    walk["robots"] = {"a": {}, "b": {"reference": {"linear": [0, 0]}}}
    log = rd.simulate("quadruped_teleop", walk | {"expect.forward_velocity.min": 0.8})
    assert log.summary == "failed: forward_velocity of b is not ≥ 0.8"
    assert abs(log.metrics["forward_velocity"]) < 0.05


@pytest.mark.parametrize(("bounds", "robot"), [({"min": 0.5}, "low"), ({"max": 1.5}, "high")])
def test_each_bound_is_held_against_the_robot_that_is_worst_for_it(bounds, robot):
    robots = {"low": {"reference": {"position": [0, 0, 5]}, "initial": {"position": [0, 0, 5]}}}
    robots["high"] = {"reference": {"position": [0, 0, 3]}, "initial": {"position": [0, 0, 5]}}
    expect = {"expect": {}, "expect.height_loss": bounds, "duration": 4}
    (verdict,) = rd.simulate("quadrotor_hover", SHORT | {"robots": robots} | expect).expectations
    assert verdict.robot == robot and not verdict.passed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "weak"), [("diff_drive_base", "max_yaw_rate"), ("ackermann_base", "max_steering")]
)
def test_a_base_that_does_not_turn_as_commanded_misses_its_expectation(name, weak):
    changes = {"reference": {"type": "velocity", "linear": 0.8, "angular": 0.8}, "duration": 5}
    assert rd.simulate(name, changes).outcome == "passed"
    log = rd.simulate(name, changes | {f"plant.parameters.{weak}": 0.1})
    assert "turn_rate_rmse" in [v.metric for v in log.expectations if not v.passed]


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATED)
def test_no_shipped_scenario_expects_what_a_limit_ensures(name):
    expect = stack({}, name).scenario.expect
    assert all(expect[peak].max < 1 for peak in {"input_peak", "effort_peak"} & set(expect))
