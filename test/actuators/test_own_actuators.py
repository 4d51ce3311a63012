"""A user's actuators and free bodies, against closed forms and our own quadrotor."""

import math

import numpy as np
import pytest
from drones import fly, ring
from helpers import ROOT, distance
from numpy.testing import assert_allclose
from urdf_text import joint, link, write

import robot_dynamics as rd
from robot_dynamics.actuators.actuator import Mount


class Thruster(rd.Actuator):
    inputs = {"force [N]": (0, 5)}

    def wrench(x, u, p, frame):
        return 0, 0, u[0], 0, 0, 0


class Spring(rd.JointActuator):
    class Settings(rd.JointActuator.Settings):
        stiffness: float = 8.0

    def torque(x, u, p, joint):
        return -p.stiffness * joint.position


class Cord(rd.Actuator):
    """A spring of no length between the base and a link, as a path over two frames."""

    def mounts(self):
        return [Mount(None, np.eye(4)), Mount(self.settings.link, np.eye(4))]

    def wrench(x, u, p, frame):
        pull = 8.0 * (frame.position[1] - frame.position[0])
        on = [(frame.rotation[i].T * pull).sum(axis=1) for i in range(2)]
        return (*(on[0][0], on[0][1], on[0][2], 0, 0, 0), -on[1][0], -on[1][1], -on[1][2], 0, 0, 0)


class Quad(rd.FreeBody):
    inputs = {"thrust [N]": (0, 20), **{f"moment.{axis} [N·m]": (-0.5, 0.5) for axis in "xyz"}}
    parameters = {"mass": 0.5, "inertia": (3.65e-3, 3.68e-3, 7.03e-3), "drag [kg/s]": 0.0}

    def wrench(x, u, p, frame):
        fx, fy, fz = -p.drag * frame.airspeed
        return fx, fy, fz + u[0], u[1], u[2], u[3]


class Lagged(rd.FreeBody):
    """Its thrust is the square of a state, as a rotor's is."""

    states = ("speed",)
    inputs = {"wanted": (0, 6), **{f"moment.{axis}": (-0.5, 0.5) for axis in "xyz"}}

    def wrench(x, u, p, frame):
        return 0, 0, x[0] ** 2, u[1], u[2], u[3], 20 * (u[0] - x[0])


class Frame(rd.FreeBody):
    parameters = {"mass": 2.0}


def named(kind, **settings):
    return {"type": f"{__name__}:{kind.__name__}", **settings}


def test_a_thruster_turns_a_rigid_body_by_its_lever():
    jet = named(Thruster, position=[0.5, 0, 0], axis=[0, 1, 0])
    model = rd.model("rigid_body", inertia=[2, 3, 4], actuators={"jet": jet})
    assert model.inputs.names[3:] == ("jet_force",)
    assert model.input_limits.tolist() == [[-1, -1, -1, 0], [1, 1, 1, 5]]
    x = model.state(orientation=[0.3, 0.5, -1])
    assert_allclose(model.f(x, [1, 0, 0, 2])[4:], [1 / 2, 0, 0.5 * 2 / 4], atol=1e-12)


@pytest.mark.parametrize("block", [named(Spring, joint="slide"), named(Cord, link="cart")])
def test_a_spring_in_a_joint_or_between_links_swings_at_its_frequency(tmp_path, block):
    slide = joint("slide", "base", "cart", "prismatic", (1, 0, 0), '<limit lower="-9" upper="9"/>')
    path = write(tmp_path, link("base"), link("cart", 2.0), slide)
    model = {"type": "urdf", "path": path, "passive": "slide", "actuators": {"spring": block}}
    log = fly(tmp_path, model, initial={"joint_position": [0.1]}, duration=2, estimator="truth")
    assert_allclose(log.truth["joint_position"][:, 0], 0.1 * np.cos(2 * log.time), atol=5e-4)


def test_a_free_body_is_the_ideal_quadrotor():
    ours, random = rd.model("quadrotor", rotors=False), np.random.default_rng(0)
    x = ours.state(**{name: random.normal(size=3) for name in ours.space.blocks})
    us = random.normal(size=(50, 4)) * (1, 0.01, 0.01, 0.01)
    assert_allclose(Quad().rollout(x, us, 0.01), ours.rollout(x, us, 0.01), atol=1e-12)


def test_wind_and_pushes_move_it_and_its_imu_feels_them(tmp_path):
    """With m v' = -d (v - wind), a fall from rest relaxes at the rate d / m."""
    blocks = {"controller": "none", "initial.position": [0, 0, 50], "plant.wind": [2, 0, 0]}
    push = [{"at": 0.5, "push": [0, 1, 0], "duration": 0.01}]
    log = fly(tmp_path, named(Quad, drag=0.5), events=push, duration=1.5, **blocks)
    settled = 1 - math.exp(-1.5)
    expected = 2 * settled, 2 * math.exp(-0.995), -9.81 * settled
    assert_allclose(log.truth["velocity"][-1], expected, atol=1e-3)
    assert log.metrics["estimate_velocity_rmse"] < 0.05


@pytest.mark.parametrize(
    "blocks",
    [
        {"model": named(Quad)},
        {"model": named(Lagged)},
        {"model": named(Frame, actuators=ring(6, link=None))},
        pytest.param({"model": named(Quad), "controller": "mpc"}, marks=pytest.mark.slow),
    ],
)
def test_it_takes_off_and_flies_a_circle(tmp_path, blocks):
    log = fly(tmp_path, reference="circle", **blocks)
    assert log.passed and log.truth["position"][-1, 2] > 0.9 and distance(log).max() < 0.06


@pytest.mark.slow
def test_the_blimp_example():
    assert rd.simulate(ROOT / "examples" / "blimp" / "blimp.yaml").passed


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"wrench": lambda x, u, p, frame: (0, 0, 0)}, "return 6 numbers, the force and torque"),
        ({"wrench": lambda x, u, p: 0}, r"wrench\(x, u, p, frame\)"),
        ({"wrench": lambda x, u, p, frame: frame.speed}, "has no attribute 'speed'"),
        ({"wrench": lambda x, u, p, frame: (u[0],) * 6}, "u 0"),
        ({"f": lambda x, u, p: 0}, "Write wrench instead"),
        ({"inputs": ("u",)}, "needs a wrench"),
        ({"states": ("velocity",)}, "every FreeBody has"),
        ({"parameters": {"mass": -1}}, "mass"),
        ({"parameters": {"wind": 1}}, "cannot hold the name"),
    ],
)
def test_mistakes_name_the_fix(members, message):
    with pytest.raises(rd.InputError, match=message):
        type("Mine", (rd.FreeBody,), members)()


def test_the_true_robot_must_take_the_same_inputs(tmp_path):
    """Otherwise each later actuator or motor would get its neighbour's command."""
    jets = {"type": "rigid_body", "actuators": {"a": named(Thruster), "b": named(Thruster)}}
    for model, change in ((jets, {"actuators": {"a": None}}), ("urdf", {"passive": "elbow"})):
        with pytest.raises(rd.InputError, match=r"plant\.parameters: .* the model's inputs"):
            fly(tmp_path, model, plant={"parameters": change}, controller="none")
