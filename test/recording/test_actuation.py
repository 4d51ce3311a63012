"""Energy, peak effort and saturation, against closed forms."""

import math

import numpy as np
import pytest
from helpers import ROBOTS

import robot_dynamics as rd

G = 9.81
ROTOR = """<robot name="rotor"><link name="base"/>
<link name="disc"><inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="2"/></inertial></link>
<joint name="spin" type="continuous"><parent link="base"/><child link="disc"/><axis xyz="0 0 1"/>
<limit effort="4" velocity="100"/></joint></robot>"""


@pytest.fixture
def run(tmp_path):
    def simulate(model, u=None, **blocks):
        """With `u`, that input is commanded throughout."""
        (tmp_path / "constant.py").write_text(
            "import numpy as np, robot_dynamics as rd\n"
            "class Constant(rd.Controller):\n"
            f"    def command(self, t, x): return np.array({u}, dtype=float)\n"
        )
        (tmp_path / "run.yaml").write_text("{estimator: truth, duration: 2}")
        blocks |= {"controller": f"{tmp_path}/constant.py:Constant"} if u else {}
        log = rd.simulate(tmp_path / "run.yaml", {"model": model, **blocks})
        assert not log.failure
        return log

    return simulate


def test_a_hovering_quadrotor_spends_its_rotors_drag(run):
    hover = {"initial.position": [0, 0, 1], "expect.energy_used.max": 1e3}
    log = run({"type": "quadrotor", "preset": "hummingbird"}, [0.5 * G, 0, 0, 0], **hover)
    speed = math.sqrt(0.5 * G / (4 * 5.57e-6))
    assert log.metrics["energy_used"] == pytest.approx(2 * 4 * 1.36e-7 * speed**3, rel=1e-3)
    assert log.metrics["effort_peak"] == pytest.approx((speed / 1500) ** 2, rel=1e-3)
    assert log.metrics["saturation_time"] == 0 and log.passed


def test_rotors_saturate_once_the_true_ones_are_too_slow(run):
    events = [{"at": 1.5, "parameters": {"max_rotor_speed": 400}}]
    blocks = {"initial.position": [0, 0, 9], "events": events}
    log = run({"type": "quadrotor", "preset": "hummingbird"}, [0.5 * G, 0, 0, 0], **blocks)
    assert log.metrics["saturation_time"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(("true_limit", "torque", "saturated"), [(4, 3, 0), (1, 1, 2)])
def test_a_motor_s_work_is_the_kinetic_energy(run, tmp_path, true_limit, torque, saturated):
    (tmp_path / "rotor.urdf").write_text(ROTOR)
    model = {"type": "urdf", "path": tmp_path / "rotor.urdf"}
    metrics = run(model, [3], **{"plant.parameters.max_effort": true_limit}).metrics
    assert metrics["energy_used"] == pytest.approx((2 * torque) ** 2 / (2 * 2), rel=0.01)
    assert metrics["effort_peak"] == pytest.approx(torque / true_limit)
    assert metrics["saturation_time"] == pytest.approx(saturated, abs=0.02)


def test_braking_wins_nothing_back(run):
    """From -1 to 3 rad/s under 2 N·m, only the way up from rest costs."""
    model = {"type": "pendulum", "mass": 1, "length": 1, "gravity": 0, "damping": 0}
    metrics = run(model | {"max_torque": 2}, [5], **{"initial.joint_velocity": [-1]}).metrics
    assert metrics["energy_used"] == pytest.approx(3**2 / 2, rel=0.01)
    assert metrics["effort_peak"] == 1
    assert metrics["saturation_time"] == pytest.approx(2, abs=0.02)


def test_a_car_s_work_is_its_kinetic_energy(run):
    log = run({"type": "dynamic_bicycle", "mass": 1200}, [1, 0])
    assert log.metrics["energy_used"] == pytest.approx(1200 * 2**2 / 2, rel=0.01)


def test_a_rigid_body_s_work_is_its_kinetic_energy(run):
    log = run({"type": "rigid_body", "inertia": [2, 3, 4], "max_torque": 2}, [0, 0, -1])
    assert log.metrics["energy_used"] == pytest.approx(2**2 / (2 * 4), rel=0.01)
    assert log.metrics["effort_peak"] == 0.5


def test_legs_that_raise_a_body_do_the_work_of_lifting_it(run):
    blocks = {"reference.height": 0.32, "initial.position": [0, 0, 0.24]}
    log = run({"type": "quadruped_srb", "mass": 12, "standing_height": 0.3}, **blocks)
    rise = log.truth["position"][-1, 2] - 0.24
    assert rise > 0.05
    assert log.metrics["energy_used"] == pytest.approx(12 * G * rise, rel=0.1)


def test_what_makes_no_sense_is_not_measured(run):
    metrics = run({"type": "unicycle", "max_speed": 2}, [1, 0]).metrics
    assert "energy_used" not in metrics and metrics["effort_peak"] == 0.5
    limp = run({"type": "urdf", "path": ROBOTS / "ball.urdf", "floating": True}).metrics
    assert not {"energy_used", "effort_peak", "saturation_time"} & set(limp)
    assert np.isfinite(list(limp.values())).all()
