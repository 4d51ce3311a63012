"""The motors' implicit feedback and its limits, against closed forms and a finer step."""

import numpy as np
import pytest
from helpers import ROBOTS
from urdf_text import DT, joint, link, run, world_of, write

from robot_dynamics.actuators.motor import KD, KP, POSITION, VELOCITY
from robot_dynamics.multibody import layout
from robot_dynamics.world.world import World

both_integrators = pytest.mark.parametrize("rk4", [True, False])


def rotor(folder, inertia, limits="", **options):
    spin = joint("j", "base", "rotor", axis=(0, 0, 1), extra=limits)
    path = write(folder, link("base"), link("rotor", 1, (inertia,) * 3), spin)
    return world_of(path, False, **options)


def run_with_efforts(world, x, seconds):
    states = np.tile(x, (round(seconds / world.dt) + 1, 1))
    history = np.zeros((len(states), len(world.drives) + 1))
    assert world.run(states, 0, len(states) - 1, history) == len(states) - 1
    return states, history[1:, :-1]


@both_integrators
@pytest.mark.parametrize("inertia", [1e-4, 1e-8])
@pytest.mark.parametrize(
    "limits", ["", '<limit effort="30"/>', '<limit effort="5" velocity="99"/>']
)
def test_a_light_link_closes_on_its_target_at_the_rate_of_its_gains(tmp_path, inertia, limits, rk4):
    world, x = rotor(tmp_path, inertia, limits, rk4=rk4)
    world.drives[0, (POSITION, KP, KD)] = 1, 100, 2
    states = run(world, x, 0.3)
    np.testing.assert_allclose(states[:, 0], 1 - np.exp(-50 * DT * np.arange(301)), atol=0.04)
    assert states[:, 1].min() > -1e-3 and states[-1, 0] == pytest.approx(1, abs=1e-5)


def test_a_spring_without_damping_keeps_its_amplitude(tmp_path):
    world, x = rotor(tmp_path, 0.1)
    world.drives[0, (POSITION, KP)] = 1, 100
    angles = run(world, x, 2)[:, 0]
    np.testing.assert_allclose(angles, 1 - np.cos(1000**0.5 * DT * np.arange(2001)), atol=0.02)


@both_integrators
def test_a_saturated_motor_gives_its_whole_limit_whatever_its_gain(tmp_path, rk4):
    world, x = rotor(tmp_path, 0.5, '<limit effort="2"/>', rk4=rk4)
    world.drives[0, (VELOCITY, KD)] = 3, 1e9
    states, efforts = run_with_efforts(world, x, 1)
    np.testing.assert_allclose(states[:, 1], np.minimum(4 * DT * np.arange(1001), 3), atol=1e-6)
    assert efforts.max() <= 2 and np.abs(efforts[760:]).max() < 1e-5


def test_a_motor_beyond_its_top_speed_coasts_until_its_target_asks_it_to_brake(tmp_path):
    world, x = rotor(tmp_path, 0.5, '<limit effort="2" velocity="1"/>')
    world.drives[0, (VELOCITY, KD)], x[1] = (3, 100), 2.0
    assert run(world, x, 0.5)[-1, 1] == pytest.approx(2)
    x[1] = 4.0
    assert run(world, x, 0.5)[-1, 1] == pytest.approx(3, abs=1e-6)


@pytest.mark.parametrize(("kp", "kd"), [(100, 2), (2000, 100), (1e5, 1e3)])
def test_an_arm_whose_motors_saturate_moves_as_with_a_much_finer_step(kp, kd):
    coarse, x = world_of(ROBOTS / "arm.urdf", False)
    found = []
    for world in (coarse, World(coarse.tree, DT / 20)):
        world.drives[:, (KP, KD)], world.drives[:, POSITION] = (kp, kd), (1, 0.7, -1, 2, -1, 2)
        found.append(run_with_efforts(world, x, 1))
    (states, efforts), (fine, _) = found
    np.testing.assert_allclose(states[:, :6], fine[::20, :6], atol=0.02)
    assert (np.abs(efforts) <= coarse.tree.dofs[:, layout.EFFORT] + 1e-9).all()
