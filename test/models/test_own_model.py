import sys

import numpy as np
import pytest
from helpers import ROOT
from numpy.testing import assert_allclose

import robot_dynamics as rd

BOAT = ROOT / "examples" / "boat"
HEAD = """import math
import numpy as np
import robot_dynamics as rd

class Mine(rd.Model):
    states = ("angle [rad]", "rate")
    inputs = {"push": (-5, 5)}
    parameters = {"k": 4.0}

"""


def own(tmp_path, body, **parameters):
    (tmp_path / "mine.py").write_text(HEAD + body)
    return rd.model(f"{tmp_path}/mine.py:Mine", **parameters)


@pytest.mark.parametrize("controller", ["mpc", "lqr"])
def test_the_boat_is_short_and_sails(controller):
    assert len((BOAT / "boat.py").read_text().splitlines()) < 40
    assert rd.simulate(BOAT / "boat.yaml", {"controller.type": controller}).passed


@pytest.mark.parametrize(
    "value",
    ["x[1], u[0] - p.k * x[0]", "np.array([x[1], u[0] - p.k * x[0]])", "[x[1], pull(x, u, p.k)]"],
)
def test_a_linear_model_gets_the_exact_hold_and_the_other_steps(tmp_path, value):
    helper = "\ndef pull(x, u, k):\n    return u[0] - k * x[0]\n"
    model = own(tmp_path, f"    def f(x, u, p):\n        return {value}\n{helper}", k=9)
    assert model.classification == "linear, control-affine"
    assert_allclose(model.step([1, 0], [0], 2.0), [np.cos(6), -3 * np.sin(6)], atol=1e-12)
    assert_allclose(model.step([1, 0], [0], 0.1, "semi_implicit"), [0.91, -0.9], atol=1e-12)


def test_an_edit_of_a_constant_is_never_served_from_the_cache(tmp_path):
    for gain in (2, 3):
        model = own(tmp_path, f"    def f(x, u, p):\n        return 0, GAIN\n\nGAIN = {gain}\n")
        assert model.f([0, 0], [0]).tolist() == [0, gain]


@pytest.mark.parametrize(
    "helper",
    [
        "import numba\n@numba.njit\ndef gain(x):\n    return GAIN\n",
        "def gain(x):\n    return GAIN\n",
        "import numpy\nT = (numpy.zeros(5000),)\nT[0][2500] = GAIN\ngain = lambda x: T[0][2500]",
    ],
    ids=["compiled", "plain", "table"],
)
def test_nor_is_an_edit_of_a_helper_that_colcon_has_installed(tmp_path, monkeypatch, helper):
    package = tmp_path / "install" / "lib" / "python3.12" / "site-packages" / "my_arm"
    package.mkdir(parents=True)
    body = "    def f(x, u, p):\n        return 0, my_arm.helpers.gain(x[0])\n"
    (package / "model.py").write_text(f"import my_arm.helpers\n{HEAD}{body}")
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for gain in (2.0, 3.0):
        (package / "helpers.py").write_text(helper.replace("GAIN", str(gain)))
        model = rd.model("my_arm.model:Mine")
        for name in ("my_arm", "my_arm.model", "my_arm.helpers"):
            del sys.modules[name]
        assert model.f([0, 0], [0]).tolist() == [0, gain]


def test_each_file_gets_the_helper_that_is_beside_it_now(tmp_path):
    body = "    def f(x, u, p):\n        return 0, GAIN\n\nfrom my_gains import GAIN\n"
    for folder, gain in (("a", 2), ("b", 3), ("b", 2)):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "my_gains.py").write_text(f"GAIN = {gain}\n")
        assert own(tmp_path / folder, body).f([0, 0], [0]).tolist() == [0, gain]


def test_an_importable_model_alone_is_a_scenario(tmp_path, monkeypatch):
    body = "    def f(x, u, p):\n        return x[1], u[0] + p.k * math.sin(x[0])\n"
    (tmp_path / "my_robots.py").write_text(HEAD + body)
    (tmp_path / "run.yaml").write_text("model: {type: 'my_robots:Mine'}\ninitial: {angle: 0.5}")
    monkeypatch.syspath_prepend(tmp_path)
    log = rd.simulate(tmp_path / "run.yaml", {"duration": 6})
    assert log.metrics["angle_error_max"] >= 0.5 > 0.02 > log.metrics["angle_error_final"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = 1\n        return x[1], float(str(a))", r"mine.py:12: Numba cannot compile 'return"),
        ("import os\n        return x[1], u[0]", r"mine.py:1[01]: Numba cannot compile"),
        ("return x[1], x[2]", r"IndexError.*mine.py:11.*x has 2 values"),
        ("return x[1], p.mass", r"mine.py:11.*p has p.k"),
        ("return x[1], 0, 0", r"mine.py:10: f returned .* return 2 numbers"),
        ("x[0] = 0\n        return x", "f changes x or u"),
    ],
)
def test_bad_equations_are_reported_with_their_line(tmp_path, body, message):
    with pytest.raises(rd.InputError, match=message):
        own(tmp_path, f"    def f(x, u, p):\n        {body}\n")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def f(self, x, u, p): return x", "without self"),
        ("pass", "Mine.f should be a function"),
        ("states = ('a', 'a')", "names 'a' twice"),
        ("angles = ('theta',)", "'theta', which is no state"),
        ("parameters = {'k': 'stiff'}", "gives k the value 'stiff'"),
        ("inputs = {'push': 5}\n    def f(x, u, p): return x", r"Give \(lowest, highest\)"),
    ],
)
def test_a_bad_declaration_names_the_fix(tmp_path, body, message):
    with pytest.raises(rd.InputError, match=message):
        own(tmp_path, f"    {body}\n")


def scenario(tmp_path, body, text, **overrides):
    (tmp_path / "mine.py").write_text(f"{HEAD}    def f(x, u, p):\n        {body}\n")
    (tmp_path / "run.yaml").write_text(f"model: {{type: mine.py:Mine}}\nduration: 8\n{text}")
    return rd.simulate(tmp_path / "run.yaml", overrides)


@pytest.mark.parametrize("controller", ["lqr", "mpc"])
def test_a_fast_mode_shortens_the_step(tmp_path, controller):
    motor = "return 50 * x[1], 1000 * (u[0] - x[1] - 0.05 * x[0])"
    text = "reference: {type: state, target: {angle: 40}}"
    log = scenario(tmp_path, motor, text, controller=controller, duration=2)
    assert log.metrics["angle_error_final"] < 0.5 and not log.warnings


def test_an_input_that_enters_squared_has_a_trim(tmp_path):
    log = scenario(tmp_path, "return x[1], u[0] ** 2 - 9.0", "controller: lqr", duration=3)
    assert np.abs(log.command["push"][-50:]).mean() == pytest.approx(3, abs=0.05)


def test_equations_may_have_a_domain_and_import_a_file_beside_them(tmp_path):
    (tmp_path / "gears.py").write_text("def gear(x):\n    return (1.0, 2.0, 3.0)[int(x)]\n")
    body = "    def f(x, u, p):\n        return x[1], gear(x[0])\n\nfrom gears import gear\n"
    assert own(tmp_path, body).f([1.5, 4], [0]).tolist() == [4, 2]


def test_the_barrier_allows_for_a_slope(tmp_path):
    text = """
reference: {type: state, target: {angle: -20}}
controller: [{type: lqr}, {type: barrier, bounds: {angle: [-9, null]}}]
"""
    log = scenario(tmp_path, "return x[1], u[0] - 3.5", text, duration=12)
    assert -9 < log.truth["angle"].min() < -8.5 and not log.warnings


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_exception_in_the_equations_fails_the_run(tmp_path):
    body = (
        "        if 0.3 < x[0] < 0.31:\n            raise ValueError\n        return x[1], u[0]\n"
    )
    own(tmp_path, f"    def f(x, u, p):\n{body}")
    (scenario := tmp_path / "mine.yaml").write_text(
        "model: mine.py:Mine\ninitial: {rate: 1}\ncontroller: none\nestimator: truth\nduration: 1\n"
    )
    assert "diverged at t = 0.30" in rd.simulate(scenario).failure
