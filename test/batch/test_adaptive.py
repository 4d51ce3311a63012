"""The adaptive method, which environments use, against the plant that it stands in for."""

import numpy as np
import pytest
from helpers import ROOT, robot
from scipy.linalg import expm

import robot_dynamics as rd
from robot_dynamics.simulation.batch.adaptive import AdaptiveCopies

OTHERS = ["pendulum", "acrobot", "rigid_body", "dubins", "kinematic_bicycle"]
CRAZYFLIE = {"model.preset": "crazyflie"}  # Its motors are slow enough for long steps.


def test_the_registered_swing_up_stays_within_1e_4_of_its_plant():
    """Most copies pump the pole with saturated actions, to spins at which RK4 would be far off."""
    gymnasium = pytest.importorskip("gymnasium")
    rd.register_envs()
    quiet, random = {"model.process_noise": {}}, np.random.default_rng(0)
    envs = gymnasium.make_vec("robot_dynamics/CartPoleSwingUp-v0", 96, overrides=quiet)
    physics = robot(quiet, "cart_pole_swingup").plant.physics
    envs.reset(seed=0)
    x, (pump, spring, damper) = envs.batch.x, random.uniform(0, [[9], [6], [2]], (3, 96))
    over, worst, fastest = np.zeros(96, dtype=bool), 0.0, 0.0
    physics.reset()
    for step in range(400):
        swing = -np.sign(x[:, 3] * np.cos(x[:, 1]))
        actions, before = np.clip(pump * swing - spring * x[:, 0] - damper * x[:, 2], -1, 1), x + 0
        actions[:8] = random.choice((-1.0, 1.0), 8)
        restarted, over = over, np.logical_or(*envs.step(actions[:, None])[2:4])
        for i in np.flatnonzero(~restarted)[step % 4 :: 4]:
            physics.x[:], physics.u[:] = before[i], 10 * actions[i]
            physics.run_to(physics.tick + 20)
            worst, fastest = max(worst, abs(physics.x - x[i]).max()), max(fastest, abs(x[i, 3]))
    assert physics.dt == 1e-3 and fastest > 50 and worst < 1e-4


@pytest.mark.parametrize(
    "name",
    [
        *("cart_pole", "quadrotor", f"{ROOT}/examples/boat/boat.py:Boat"),
        *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS),
    ],
)
def test_any_equations_stay_within_1e_4_of_the_plants_steps(name):
    model = rd.model(name, **({"preset": "crazyflie"} if name == "quadrotor" else {}))
    random, count = np.random.default_rng(0), 2000
    batch = rd.Batch(model, count, {"ground": None}, method="adaptive")
    scatter = np.geomspace(0.1, 10, count)[:, None]
    offsets = scatter * random.normal(size=(count, model.space.tangent_size))
    x0 = batch.x[:] = model.space.plus(model.typical_state(), offsets)
    us = model.typical_input() + model.input_sizes * random.uniform(-1, 1, (count, model.nu))
    us = np.clip(us, *model.input_limits)
    wanted = model.rollout(x0, np.repeat(us[:, None], 20, axis=1), 1e-3, "rk4")[:, -1]
    errors = abs(batch.step(us, 20) - wanted) / np.maximum(abs(model.typical_state()), 1)
    assert errors.max() < 1e-4 and isinstance(batch.copies, AdaptiveCopies)


def test_a_landing_comes_in_the_plants_own_step():
    falling = CRAZYFLIE | {"initial": {"position": [0, 0, 1], "velocity": [3, 0, -4]}}
    exact, batch = (rd.Batch("quadrotor_hover", 40, falling, method=m) for m in ("rk4", "adaptive"))
    exact.x[:, 2] = batch.x[:, 2] = np.linspace(0.01, 0.15, 40)
    batch.step(steps=40), exact.step(steps=40)
    assert (exact.x[:, 2] == 0).all() and batch.x[:, :3] == pytest.approx(exact.x[:, :3], abs=3e-3)


def test_a_model_that_is_too_fast_for_long_steps_takes_the_plants():
    """A Hummingbird's motors lag by 5 ms."""
    exact, batch = (rd.Batch("quadrotor_hover", 2, method=m) for m in ("rk4", "adaptive"))
    assert np.array_equal(batch.step([8, 0.01, 0, 0], 20), exact.step([8, 0.01, 0, 0], 20))


def assert_covariance(samples, wanted):
    scale = np.sqrt(np.outer(wanted.diagonal(), wanted.diagonal()))
    assert np.cov(samples.T) / scale == pytest.approx(wanted / scale, abs=0.03)


@pytest.mark.parametrize("steps", [20, 50])
def test_process_noise_has_van_loans_covariance_with_each_copys_parameters(steps):
    model = rd.model("cart_pole", process_noise={"joint_velocity": [0.02, 0.005]})
    batch = rd.Batch(model, 40_000, method="adaptive")
    batch.set("damping", [30, 0], where=slice(20_000, None))
    x = batch.step(steps=steps)
    for rows, own in zip(np.split(x, 2), ({}, {"damping": [30, 0]}), strict=True):
        A = model.with_parameters(own).jacobians(np.zeros((1, 4)), np.zeros((1, 1)))[0][0]
        E = expm(np.block([[-A, model.noise_density], [0 * A, A.T]]) * steps * 1e-3)
        assert_covariance(rows, E[4:, 4:].T @ E[:4, 4:])


def test_noise_on_a_rotation_is_in_the_bodys_axes():
    noise = {"plant.process_noise": {"orientation": [0.1, 0.02, 0.05]}}
    start = {"initial": {"position": [0, 0, 5], "orientation": [0.5, -1, 2]}}
    batch = rd.Batch("quadrotor_hover", 20_000, CRAZYFLIE | noise | start, method="adaptive")
    x0 = batch.x[0].copy()
    turns = batch.model.space.minus(batch.step(batch.model.typical_input(), 20), x0)[:, 3:6]
    assert_covariance(turns, 0.02 * np.diag([0.1, 0.02, 0.05]) ** 2)


def test_a_copy_is_the_same_whatever_steps_its_neighbours_take():
    def after(rows, threads):
        batch = rd.Batch("cart_pole_swingup", len(rows), method="adaptive", threads=threads)
        batch.reset(seed=rows)
        batch.x[:, 3] = np.where(rows == 71, np.nan, rows * 37 % 90)
        return batch.step(3.0, 2000)

    whole = after(np.arange(99), 3)
    assert np.array_equal(whole, after(np.arange(99), 1), equal_nan=True)
    assert np.flatnonzero(np.isnan(whole).any(axis=1)).tolist() == [71]
    for row in (0, 70, 73, 98):
        assert np.array_equal(whole[row], after(np.array([row]), 1)[0])
