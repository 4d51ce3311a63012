"""The Controller base: what runs in Python, and what a subclass may override."""

import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import stack

import robot_dynamics as rd
from robot_dynamics.core.signals import Odometry

SUBCLASSES = """
import robot_dynamics as rd
from robot_dynamics.robots.multirotor.cascade import Cascade


class Commands(Cascade):
    def command(self, t, x):
        self.health.counts["calls"] += 1
        return super().command(t, x)


class Receives(Cascade):
    def receive(self, channel, signal, now):
        self.health.counts["calls"] += channel == self.trigger.name
        super().receive(channel, signal, now)


class Updates(Cascade):
    def update(self, now):
        self.health.counts["calls"] += 1
        return super().update(now)
"""


def hovering(stamp, height=1.0):
    pose = np.array([0, 0, height, 0, 0, 0, 1.0])
    return Odometry(stamp, pose, np.zeros(6), np.zeros((6, 6)), np.zeros((6, 6)))


@pytest.fixture
def cascade():
    controller = stack({"initial.position": [0, 0, 1]}).estimator_and_controllers[-1]
    controller.reset()
    return controller


@pytest.mark.parametrize("name", ["Commands", "Receives", "Updates"])
def test_an_override_in_a_subclass_of_ours_is_called_and_the_flight_is_the_same(tmp_path, name):
    (tmp_path / "mine.py").write_text(SUBCLASSES)
    ours = rd.simulate("quadrotor_hover", {"duration": 1})
    mine = {"type": f"{tmp_path}/mine.py:{name}"}
    log = rd.simulate("quadrotor_hover", {"duration": 1, "controller": mine})
    assert log.counts["quadrotor_controller"] == {"calls": 251}
    assert np.array_equal(log.truth["position"], ours.truth["position"])


def test_a_controller_may_keep_and_change_its_x_and_its_command(cascade):
    kept, u = [], np.zeros(4)

    class Keeper(rd.Controller):
        def command(self, t, x):
            kept.append(x)
            u[0], x[0] = x[2], np.nan
            return u

    keeper = Keeper(Keeper.Settings(), cascade.model, cascade.reference, cascade.trigger)
    keeper.reset()
    sent = []
    for k in range(3):
        keeper.receive(keeper.trigger.name, hovering(k, height=k + 1.0), k)
        sent.append(keeper.update(k)[0][1])
    assert [x[2] for x in kept] == [wrench.force[2] for wrench in sent] == [1, 2, 3]
    assert keeper.informed_state[:3].tolist() == [0, 0, 3]


def test_a_compiled_law_refuses_an_x_of_another_size(cascade):
    with pytest.raises(rd.RobotDynamicsError, match="takes 13 numbers"):
        cascade.command(0.0, np.zeros(7))


def test_an_ordinary_update_of_the_cascade_calls_no_python(cascade):
    files = set()
    for k in range(3):  # The first takes over, and loads the methods.
        cascade.receive(cascade.trigger.name, hovering(k * 4_000_000), 0)
        files.clear()
        sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
        try:
            cascade.updater.update(k * 4_000_000)
        finally:
            sys.setprofile(None)
    assert {Path(file).parent.name for file in files - {__file__}} == {"records"}  # The way in.
    assert cascade.updater.outputs[0].collect().force[2] == pytest.approx(0.5 * 9.81, rel=0.01)


CART = """
import numpy as np
import robot_dynamics as rd

REST = np.zeros(1)


class Cart(rd.Model):
    states, inputs = ("position.x", "speed"), ("force",)

    def f(x, u, p):
        return x[1], u[0]


class Kept(Cart):
    def safe_input(self):
        return REST


class Ramp(rd.Controller):
    def command(self, t, x):
        return 0.5 + t + self.model.safe_input()


class Restarts(Ramp):
    def command(self, t, x):
        if 0.1 <= t < 0.15:
            self.reset()
        return super().command(t, x)
"""


@pytest.mark.parametrize(
    ("model", "controller", "estimator"),
    [("Kept", "Ramp", "truth"), ("Cart", "Restarts", "ekf")],
)
def test_commands_survive_a_kept_safe_input_and_a_controller_that_resets_itself(
    tmp_path, model, controller, estimator
):
    (tmp_path / "cart.py").write_text(CART)
    (scenario := tmp_path / "cart.yaml").write_text(
        f"version: 1\nduration: 0.5\nmodel: {{type: 'cart.py:{model}'}}\nestimator: {estimator}\n"
        f"controller: {{type: 'cart.py:{controller}'}}\n"
    )
    log = rd.simulate(scenario)
    assert not log.failure
    assert log.command["force"][-1] == pytest.approx(1.0, abs=0.03)


@pytest.mark.parametrize("value", ["None", "'up'", "{'torque': 1}"])
def test_a_command_that_is_no_numbers_stops_the_run(tmp_path, value):
    code = f"class Mine(rd.Controller):\n    def command(self, t, x):\n        return {value}\n"
    (tmp_path / "mine.py").write_text(f"import robot_dynamics as rd\n{code}")
    log = rd.simulate("pendulum_swingup", {"controller": {"type": f"{tmp_path}/mine.py:Mine"}})
    assert f"Mine.command returned {value}; it should return 1 number" in log.failure
