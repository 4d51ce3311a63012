import subprocess
import sys

import numpy as np
import pytest
from helpers import SIMULATED, simulation, stack

import robot_dynamics as rd
from robot_dynamics.core.parts.schedule import schedule
from robot_dynamics.results.log import Log

OWN_CONTROLLER = """
import robot_dynamics as rd

class Lift(rd.Controller):
    class Settings(rd.Controller.Settings):
        height: float = 2.0

    def command(self, t, x):
        if t > 6:
            raise KeyError("boom")
        climb = 9 * (self.settings.height - x[2]) - 6 * x[9]
        return [self.model.parameters.mass * (9.81 + climb), 0, 0, 0]
"""


@pytest.mark.parametrize("name", SIMULATED)
def test_every_shipped_scenario_meets_its_expectations(name):
    log = rd.simulate(name, {"duration": 5} if name.endswith(("_teleop", "_base")) else {})
    assert log.expectations and log.passed, (log.failure, log.metrics)


def test_runs_repeat_exactly_in_any_pieces_and_differ_by_seed():
    overrides = {"duration": 3}
    first, run = rd.simulate("quadrotor_wind", overrides), simulation(overrides, "quadrotor_wind")
    run.advance(1.7)
    run.reset()
    while not run.finished:
        run.advance(0.0137)
    for group in ("truth", "estimate", "command"):
        np.testing.assert_equal(getattr(run.log(), group), getattr(first, group))
    other = rd.simulate("quadrotor_wind", overrides | {"seed": 1})
    assert not np.array_equal(other.truth["position"], first.truth["position"])


def test_a_part_fires_on_the_first_trigger_in_each_period():
    built = stack({"controller.rate": 40})
    events = schedule(built.plant, built.estimator_and_controllers, 100_000_000)
    assert [e.now // 10**6 for e in events if e.part is built.estimator_and_controllers[-1]] == [
        0,
        28,
        52,
        76,
        100,
    ]


def test_the_log_has_one_time_base_when_rates_do_not_line_up():
    log = rd.simulate(
        "quadrotor_figure8", {"duration": 5, "plant.truth_rate": 200, "estimator": "truth"}
    )
    groups = (log.truth, log.estimate, log.reference, log.command)
    assert {len(array) for group in groups for array in group.values()} == {1001}
    assert log.metrics["estimate_position_rmse"] < 1e-5


def test_a_missed_or_unmeasured_expectation_fails():
    for expect in ({"position_rmse": {"max": 1e-6}}, {"latency_p99": {"max": 1}}):
        assert not rd.simulate("quadrotor_hover", {"duration": 1, "expect": expect}).passed


def test_a_log_is_saved_whole(tmp_path):
    log = rd.simulate("quadrotor_hover", {"duration": 1})
    log.save(tmp_path)
    np.testing.assert_equal(vars(Log.load(tmp_path)), vars(log))


def test_the_users_own_controller_runs_and_its_exception_names_its_line(tmp_path):
    (tmp_path / "lift.py").write_text(OWN_CONTROLLER)
    log = rd.simulate(
        "quadrotor_hover", {"controller": {"type": f"{tmp_path}/lift.py:Lift", "height": 3}}
    )
    assert log.truth["position"][-1, 2] == pytest.approx(3, abs=0.03)
    assert "controller failed at t = 6.004 s: KeyError: 'boom'" in log.failure
    assert "lift.py:10" in log.failure


def test_offline_imports_no_ros():
    code = "import sys, robot_dynamics as rd; rd.simulate('quadrotor_hover', {'duration': 1});"
    subprocess.run([sys.executable, "-c", code + "assert 'rclpy' not in sys.modules"], check=True)
