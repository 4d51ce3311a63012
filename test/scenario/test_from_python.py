"""Scenarios as dicts, and classes as types."""

import copy
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from helpers import ROOT

import robot_dynamics as rd
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load

CART = """
import robot_dynamics as rd

GAIN = {gain}

def pull(u):
    return GAIN * u

class Cart(rd.Model):
    states = ("position.x [m]", "speed [m/s]")
    inputs = {{"force [N]": (-5, 5)}}
    parameters = {{"mass [kg]": 2.0}}

    def f(x, u, p):
        return x[1], pull(u[0]) / p.mass
"""


class Push(rd.Controller):
    class Settings(rd.Controller.Settings):
        force: float = 1.0

    def command(self, t, x):
        return [self.settings.force] * self.model.nu


def cell(source, namespace=None):
    """Run code that has no file and no module."""
    namespace = {} if namespace is None else namespace
    exec(source, namespace)
    return namespace


def final_speed(scenario, overrides=None):
    log = rd.simulate(scenario, overrides)
    assert not log.failure
    return log.truth["velocity"][-1, 0]


POINT = {"model": {"type": "double_integrator"}, "estimator": "truth", "duration": 0.5}


@pytest.mark.parametrize(
    ("given", "force"),
    [
        ({"controller": Push}, 1.0),
        ({"controller": {"type": Push, "force": np.float32(0.5)}}, 0.5),
        ({"controller.force": 0.25, "controller.type": Push}, 0.25),
        ({"controller": [Push], "controller.0.force": 0.75}, 0.75),
    ],
)
def test_a_class_is_a_type_in_a_dict_and_in_overrides(given, force):
    assert final_speed(POINT | given) == pytest.approx(0.5 * force, rel=0.01)
    assert final_speed(POINT, given) == pytest.approx(0.5 * force, rel=0.01)


def test_a_dict_runs_as_its_file_does_and_is_left_unchanged(monkeypatch):
    monkeypatch.chdir(ROOT)
    given = {
        "model": "unicycle",
        "initial": {"position": np.array([0.1, 0.2])},
        "reference": {"type": "file", "path": Path("config/paths/warehouse.csv")},
        "obstacles": ({"center": (9, 9), "radius": np.float64(0.1)},),
        "duration": np.int64(1),
    }
    before = copy.deepcopy(given)
    log = rd.simulate(given, {"initial.position.0": 0.3})
    assert repr(given) == repr(before)
    assert log.truth["position"][0].tolist() == [0.3, 0.2]
    assert load(given).data["reference"]["path"] == str(ROOT / "config/paths/warehouse.csv")


def test_each_robot_may_have_its_own_class():
    robots = {"a": {"controller": Push}, "b": {"controller": {"type": Push, "force": -1}}}
    stack = build(load(POINT | {"robots": robots}))
    forces = [r.estimator_and_controllers[0].settings.force for r in stack.robots.values()]
    assert forces == [1, -1]


def test_sensors_and_actuators_are_classes():
    class Height(rd.Sensor):
        outputs = ("height [m]",)

        def measure(self, states):
            return states["position"][:, 2]

    class Jet(rd.Actuator):
        inputs = ("force [N]",)

        def wrench(x, u, p, frame):
            return 0, 0, u[0], 0, 0, 0

    given = {"sensors.h": Height, "sensors.h.rate": 10, "model.actuators": {"jet": Jet}}
    robot = build(load("quadrotor_hover", given)).robots[""]
    assert robot.plant.sensors["h"].settings.rate == 10
    assert robot.model.inputs.names[-1] == "jet_force"
    assert rd.model("quadrotor", actuators={"jet": Jet}).nu == 5


def test_a_built_model_keeps_its_parameters():
    for model in (
        rd.model("quadrotor", mass=2.5),
        rd.model("pendulum", mass=3),
        rd.model("urdf", path=ROOT / "config/robots/arm.urdf"),
    ):
        for source in (load(model), load({"model": "unicycle"}, {"model": model})):
            assert np.array_equal(build(source).model.p, model.p)
    model.input_limits[1] *= 0.5
    with pytest.raises(rd.InputError, match="model: this model's input_limits was changed"):
        load({"model": model})


def test_equations_are_never_stale():
    def acceleration(namespace):
        return rd.model(namespace["Cart"], mass=1).f([0, 0], [1])[1]

    namespace = cell(CART.format(gain=2.0))
    assert acceleration(namespace) == 2
    assert acceleration(cell("GAIN = 3.0", namespace)) == 3
    assert acceleration(cell("def pull(u):\n    return -u", namespace)) == -1
    namespace["helpers"] = helpers = ModuleType("helpers")
    cell("def pull(u):\n    return helpers.pull(u)", namespace)
    cell("K = 4.0\ndef pull(u):\n    return K * u", vars(helpers))
    assert acceleration(namespace) == 4
    helpers.K = 5.0
    assert acceleration(namespace) == 5
    assert acceleration(cell(CART.format(gain=6.0), namespace)) == 6


@pytest.mark.slow
def test_classes_of_one_name_in_several_scripts():
    for gain in (2.0, 3.0, 2.0):
        script = CART.format(gain=gain) + (
            "batch = rd.Batch(Cart, 2)\n"
            "batch.step([1.0], 1000)\n"
            "print(batch.x[0, 1], Cart().f([0, 0], [1])[1])"
        )
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        assert list(map(float, done.stdout.split())) == pytest.approx([gain / 2] * 2), done.stderr


class Idle(rd.Controller):
    pass


class Unrelated(Push):
    class Settings:
        force: float = 1.0


class Matrix(Push):
    class Settings(Push.Settings):
        gains: np.ndarray


def test_a_reset_that_forgets_its_base_is_named():
    kind = type("Forgetful", (Push,), {"reset": lambda self: None})
    failure = rd.simulate(POINT, {"controller": kind}).failure
    assert failure == "Forgetful.reset must call super().reset() first"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"duraton": 1}, "^duraton: unknown key. Did you mean 'duration'"),
        ({"sensors": {"state": {"rate": -1}}}, "^sensors.state.rate: got -1"),
        ({"controller": {"type": Push, "forse": 1}}, "^controller.forse: unknown key"),
        (
            {"controller": dict},
            "^controller.type: the class dict is not derived from rd.Controller",
        ),
        ({"controller": Idle}, "^controller.type: Idle needs a method command"),
        (
            {"controller": Unrelated},
            "Unrelated.Settings is not derived from rd.Controller.Settings",
        ),
        ({"controller": Matrix}, "^controller.type: Matrix.Settings has a key whose type cannot"),
        ({"controller": lambda t, x: x}, "^controller.type: got a function. Pass a class"),
        ({"controller": "__main__:Push"}, "exists only in that Python process"),
        ({"sensors": {"own": Push}}, "^sensors.own.type: .* not derived from rd.Sensor"),
        ({"model": Push}, "^model.type: .* not derived from rd.Model"),
        ({"controller": {"type": 3}}, "^controller.type: got 3. Choose from"),
        ({"events": [{"at": 9, "shift": {"position": [1, 0]}}]}, "^events.0: it is due at 9 s"),
        ({7: 1}, "^7: unknown key"),
    ],
)
def test_errors_name_the_key(given, message):
    with pytest.raises(rd.InputError, match=message):
        rd.simulate(POINT | given)


def test_a_class_cannot_be_saved(tmp_path):
    with pytest.raises(rd.InputError, match=r"controller.type: the class Push .* file.py:Push"):
        load(POINT, {"controller": Push}).save(tmp_path)
    assert not list(tmp_path.iterdir())
    assert load(load({"model": rd.model("pendulum", mass=3)}).save(tmp_path)).data["model"] == {
        "type": "pendulum",
        "mass": 3,
    }
