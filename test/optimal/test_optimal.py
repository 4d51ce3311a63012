import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear, minimize

import robot_dynamics as rd
from robot_dynamics.planning.optimal.ilqr import Plan, Problem
from robot_dynamics.planning.optimal.trim import trim


def test_the_double_integrators_gain_is_the_textbook_one():
    model = rd.model("double_integrator", dimensions=1)
    K = rd.lqr(model, [0, 0], [0], 1e-4, Q=np.eye(2), R=1)
    assert_allclose(K, [[1, np.sqrt(3)]], rtol=1e-3)
    along = rd.lqr(model, np.zeros((6, 2)), np.zeros((5, 1)), 1e-4, Q=[1, 1], R=[1])
    assert_allclose(along, [K] * 5, rtol=1e-6)


def test_lqr_along_a_trajectory_brings_a_car_back_to_it():
    car, us = rd.model("kinematic_bicycle"), np.tile([0.2, 0.1], (300, 1))
    xs = car.rollout(car.state(speed=5), us, 0.02)
    x = xs[0] + (0.5, -0.5, 0.1, 0.5)
    for wanted, u, K in zip(xs, us, rd.lqr(car, xs, us, 0.02), strict=False):
        x = car.step(x, u - K @ (x - wanted), 0.02)
    assert np.abs(x - xs[-1]).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("unicycle", {}, "not controllable.*position.y"),
        ("kinematic_bicycle", {}, "not controllable"),
        ("pendulum", {"R": 0}, "R: .* positive definite"),
        ("pendulum", {"Q": np.eye(3)}, r"Q: .*pass shape \(2,\)"),
    ],
)
def test_an_impossible_lqr_names_the_cause(name, options, message):
    model = rd.model(name)
    with pytest.raises(rd.InputError, match=message):
        rd.lqr(model, model.state(), np.zeros(model.nu), 0.01, **options)


def test_a_trim_has_its_closed_form():
    pendulum = rd.model("pendulum", max_torque=8)
    _, u = trim(pendulum, pendulum.state(joint_position=0.5), ["joint_position"])
    assert u == pytest.approx(9.81 * np.sin(0.5))
    with pytest.raises(rd.InputError, match="beyond its limits"):
        trim(pendulum, pendulum.state(joint_position=1.5), ["joint_position"])

    acrobot = rd.model("acrobot")
    x, u = trim(acrobot, acrobot.state(joint_position=[3.14, 0]), ["joint_position"])
    assert np.abs(acrobot.f(x, u)).max() < 1e-6 and x[0] == pytest.approx(3.14, abs=0.01)
    with pytest.raises(rd.InputError, match="no input holds this state"):
        trim(acrobot, acrobot.state(joint_position=[1, 0]), ["joint_position"])

    drone = rd.model("quadrotor")
    x, u = trim(drone, drone.state(position=[0, 0, 1]), ["position"])
    assert_allclose([u[0], x[-1]], [drone.weight, drone.hover_speed], rtol=1e-6)


def optimised(model, x0, steps, dt):
    n, zeros = model.nx, np.zeros((steps, model.nu))
    xs = np.zeros((steps + 1, n))
    problem = Problem(
        model, model.p, dt, dt, xs, zeros, np.ones(n), np.full(model.nu, 0.1), 5 * np.eye(n),
        model.input_limits,
    )  # fmt: skip
    guess = problem.roll_out(x0, Plan(xs, zeros, np.zeros((steps, model.nu, n))))
    plan, cost = problem.optimise(guess, 300, 1e-13)

    def residuals(us):
        xs = model.rollout(x0, us.reshape(steps, -1), dt, "rk4")
        return np.concatenate((dt**0.5 * xs[:-1].ravel(), (0.1 * dt) ** 0.5 * us, 5**0.5 * xs[-1]))

    return plan, cost, residuals


def test_on_a_linear_model_it_finds_the_bounded_least_squares_solution():
    model = rd.model("double_integrator", max_acceleration=1.0)
    plan, _, residuals = optimised(model, np.array([2, -0.3, 0, 1.0]), 20, 0.15)
    offset = residuals(np.zeros(40))
    matrix = np.column_stack([residuals(unit) - offset for unit in np.eye(40)])
    exact = lsq_linear(matrix, -offset, (-1, 1), "bvls", tol=1e-14).x
    assert np.isclose(np.abs(exact), 1).sum() > 5
    assert_allclose(plan.us.ravel(), exact, atol=1e-4)


def test_on_a_nonlinear_model_it_does_as_well_as_scipy():
    model = rd.model("unicycle", max_speed=0.8, max_yaw_rate=1.0)
    plan, cost, residuals = optimised(model, np.array([-2, 1, 0.3]), 15, 0.2)
    bounds = np.tile(model.input_limits.T, (15, 1))
    theirs = minimize(lambda us: np.sum(residuals(us) ** 2) / 2, np.zeros(30), bounds=bounds)
    assert cost == pytest.approx(theirs.fun, rel=1e-4)
    assert (np.abs(plan.us) <= model.input_limits[1]).all()
