"""A constraint must not cost the step its accuracy, and one that cannot be kept stops the run."""

import numpy as np
import pytest
from helpers import ROBOTS
from scipy.integrate import solve_ivp
from urdf_text import DT, joint, link, origin, run, world_of, write

from robot_dynamics.actuators import motor
from robot_dynamics.core.errors import RunError
from robot_dynamics.multibody import layout
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.state import split
from robot_dynamics.world.terrain import Ground

G = 9.81


def energy(world, states):
    robot, (q, v) = Robot(world.tree, vectorised=False), split(world.tree, states)
    return robot.kinetic_energy(q, v) + robot.potential_energy(q)


def drift(energies):
    """Return the range of its means over 2 s, since semi-implicit Euler's energy ripples."""
    return np.ptp(energies[1:].reshape(-1, 2000).mean(axis=1))


def double_pendulum(extra=""):
    """Return two links that hang from 'base', and swing with about 5 J from (2, 1)."""
    return (
        link("upper", 0.5, (0.005, 0.005, 0.0005), origin((0, 0, -0.2))),
        link("lower", 0.5, (0.003, 0.003, 0.0005), origin((0, 0, -0.15))),
        joint("a", "base", "upper", extra=origin((0, 0, 0.7))),
        joint("b", "upper", "lower", extra=origin((0, 0, -0.3)) + extra),
    )


@pytest.mark.parametrize("friction", [1e-9, 1e-3])
def test_a_pendulum_loses_the_work_of_its_friction_and_no_more(friction):
    world, x = world_of(ROBOTS / "double_pendulum.urdf", False)
    world.tree.dofs[:, layout.FRICTION], x[:2] = friction, (2, 1)
    states = run(world, x, 10)
    work = friction * np.abs(np.diff(states[:, :2], axis=0)).sum()
    assert -np.diff(energy(world, states[[0, -1]]))[0] == pytest.approx(work, rel=0.01, abs=1e-4)


def test_sliding_friction_follows_an_adaptive_integrator():
    world, x = world_of(ROBOTS / "double_pendulum.urdf", False)
    world.tree.dofs[:, layout.FRICTION], x[:] = 0.01, (0, 0, 3, 9)
    robot = Robot(world.tree, vectorised=False)

    def slope(_, x):
        return *x[2:], *robot.forward_dynamics(x[:2], x[2:], -0.01 * np.sign(x[2:]))

    exact = solve_ivp(slope, (0, 0.05), x, rtol=1e-11, atol=1e-11).y
    assert (exact[2:] > 0).all()
    np.testing.assert_allclose(run(world, x, 0.05)[-1], exact[:, -1], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "extra"),
    [
        ("continuous", '<dynamics friction="100"/>'),
        ("continuous", '<dynamics damping="1e6"/>'),
        ("continuous", '<dynamics friction="1e-9"/><mimic joint="a" multiplier="0.5"/>'),
        ("revolute", '<limit lower="0" upper="1e-9"/>'),
    ],
)
def test_a_held_or_geared_third_joint_drains_nothing(tmp_path, kind, extra):
    tip = link("tip", 0.1, (1e-4,) * 3, origin((0.03, 0, 0)))
    third = joint("c", "lower", "tip", kind, extra=origin((0, 0, -0.2)) + extra)
    world, x = world_of(write(tmp_path, link("base"), *double_pendulum(), tip, third), False)
    x[:2] = 2, 1
    assert np.ptp(energy(world, run(world, x, 10))) < 0.02


def test_a_joint_on_its_end_stop_drains_nothing_from_another(tmp_path):
    flap = link("flap", at=origin((0.2, 0, 0)))
    hinge = joint("c", "base", "flap", "revolute", extra='<limit lower="-1" upper="0.1"/>')
    world, x = world_of(write(tmp_path, link("base"), *double_pendulum(), flap, hinge), False)
    x[:3] = 2, 1, 0.1
    states = run(world, x, 10)
    assert np.ptp(energy(world, states)) < 1e-4 and np.ptp(states[:, 2]) < 1e-6


def test_a_pendulum_on_a_stand_that_rests_on_the_ground_keeps_its_energy(tmp_path):
    stand = link("base", 50, (5, 5, 5), shape='<box size="1.5 1.5 0.1"/>')
    world, x = world_of(write(tmp_path, stand, *double_pendulum()), ground=Ground())
    x[2], x[13:15] = 0.05, (2, 1)
    assert drift(energy(world, run(world, x, 20))) < 0.02


def test_the_semi_implicit_step_keeps_a_pendulums_energy():
    world, x = world_of(ROBOTS / "double_pendulum.urdf", False, rk4=False)
    x[:2] = 2, 1
    assert drift(energy(world, run(world, x, 20))) < 0.1


def test_a_servo_drains_nothing_from_the_pendulum_that_it_holds(tmp_path):
    rail = joint("rail", "world", "base", "prismatic", (1, 0, 0))
    world, x = world_of(
        write(tmp_path, link("world"), link("base"), rail, *double_pendulum()), False
    )
    world.drives[0, (motor.POSITION, motor.KP, motor.KD)] = 0, 1e8, 1e6
    x[1:3] = 2, 1
    assert np.ptp(energy(world, run(world, x, 10))) < 0.01


def load_on_a_foot(folder, foot_mass, **options):
    """Return 100 kg on a slider, whose end stop is 0.15 m above a flat foot."""
    inertia = np.multiply(foot_mass, (0.0034, 0.0034, 0.0067))
    foot = link("foot", foot_mass, inertia, shape='<box size="0.2 0.2 0.02"/>')
    stops = origin((0, 0, 0.2)) + '<limit lower="-0.05" upper="0.05"/>'
    slider = joint("slider", "foot", "load", "prismatic", (0, 0, 1), stops)
    return world_of(write(folder, foot, link("load", 100, (0.2,) * 3), slider), **options)


@pytest.mark.parametrize("foot_mass", [1e-2, 1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize(("height", "slope"), [(0.5, 0.0), (0.0, 0.0), (0.03, 0.2)])
def test_a_very_light_foot_bears_a_heavy_load(tmp_path, foot_mass, height, slope):
    world, x = load_on_a_foot(tmp_path, foot_mass, ground=Ground(slope=slope))
    x[2], x[3:7] = height, (0, -np.sin(slope / 2), 0, np.cos(slope / 2))
    states = run(world, x, 1)
    assert world.penetration(states[-1]) < 2e-4 and states[-1, 13] == pytest.approx(-0.05, abs=2e-4)
    assert np.abs(states[-1, :3] - states[-round(0.2 / DT), :3]).max() < 2e-4
    # The solver accepts an error of 0.2 mm/s, which in one step is 20 N.
    np.testing.assert_allclose(world.contact_forces(), [(0, 0, 100 * G)], atol=25)


def test_a_contact_that_cannot_be_solved_stops_the_run_with_its_time_and_cause(tmp_path):
    world, x = load_on_a_foot(tmp_path, 1e-13, ground=Ground())
    x[2] = 0.5
    with pytest.raises(RunError, match=r"'(foot|slider)' could not be solved at t = 0\.3\d\d s"):
        run(world, x, 1)
