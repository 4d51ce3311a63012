import math
import tracemalloc

import numpy as np
import pytest
from helpers import ROBOTS
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

import robot_dynamics as rd
from robot_dynamics.core.registry import TYPES
from robot_dynamics.models.gradients import adjoint


class Spring(rd.Model):
    states = ("position [m]", "speed [m/s]")
    inputs = ("force [N]",)
    parameters = {"mass": 2.0, "gains": [3.0, 0.4], "hardening": 0.0}

    def f(x, u, p):
        spring = p.gains[0] * x[0] + p.hardening * x[0] ** 3
        return x[1], (u[0] - spring - p.gains[1] * x[1]) / p.mass


BY_JOINT = {"joint_damping": [0.5, 0.4, 0.3, 0.02, 0.01, 0.005], "rotor_inertia": [0.01] * 6}
ARM = {"payload": {"tool": 0.7}, "gravity": 9.0, **BY_JOINT}
LINKS = {"masses": [1.2, 0.8], "lengths": [0.9, 1.1], "damping": [0.1, 0.2]}
CAR = {"mass": 1200.0, "front_length": 1.1, "front_stiffness": 1.2e5}
CRAZYFLIE = {
    "mass": 0.03,
    "inertia": [1.43e-5, 1.43e-5, 2.89e-5],
    "thrust_coefficient": 2.3e-8,
    "moment_coefficient": 7.8e-10,
    "motor_lag": 0.07,
    "rotor_drag": [1e-6, 7e-7],
}
# The type, what is fixed, and the parameters to differentiate by.
CASES = {
    "single_integrator": ("single_integrator", {}, {}),
    "double_integrator": ("double_integrator", {"dimensions": 3}, {}),
    "unicycle": ("unicycle", {}, {}),
    "dubins": ("dubins", {}, {"speed": 1.3}),
    "kinematic_bicycle": ("kinematic_bicycle", {}, {"wheelbase": 2.6}),
    "dynamic_bicycle": ("dynamic_bicycle", {}, CAR),
    "pacejka": ("dynamic_bicycle", {"tyres": "pacejka"}, CAR | {"friction": 0.9}),
    "pendulum": ("pendulum", {}, {"mass": 0.8, "length": 0.6, "damping": 0.1, "gravity": 9.0}),
    "cart_pole": ("cart_pole", {}, {"pole_length": 0.8, "damping": [0.2, 0.01]}),
    "acrobot": ("acrobot", {}, LINKS),  # Its centres and inertias follow from these.
    "pendubot": ("pendubot", {}, LINKS | {"centers": [0.4, 0.6]}),
    "rigid_body": ("rigid_body", {}, {"inertia": [2.0, 3.0, 4.0]}),
    "quadrotor": ("quadrotor", {"preset": "crazyflie"}, CRAZYFLIE),
    "no_lag": ("quadrotor", {"preset": "hummingbird", "motor_lag": 0}, {"arm_length": 0.2}),
    "no_rotors": ("quadrotor", {"preset": "hummingbird", "rotors": False}, {"mass": 0.6}),
    "arm": ("urdf", {}, ARM),
    "passive": ("urdf", {"passive": ["elbow"], **BY_JOINT}, {"payload": {"*arm": 0.3}}),
    "links": ("urdf", {}, {"link_mass": {"hand": 0.4}, "link_length": {"upper_arm": 0.5}}),
    "floating": ("urdf", {"floating": True, **ARM}, {"payload": {"tool": 0.5, "turret": 1.0}}),
    "ball": ("urdf", {"path": ROBOTS / "ball.urdf", "floating": True}, {"gravity": 9.0}),
    "own_linear": (Spring, {}, {"mass": 1.5, "gains": [3.0, 0.4]}),
    "own": (Spring, {}, {"mass": 1.5, "hardening": 2.0}),
}
LINEAR = ("single_integrator", "double_integrator", "own_linear")
STEPS, DT = 20, 0.005


def build(kind, values):
    return rd.model(kind, **values) if isinstance(kind, str) else kind(**values)


def problem(model, seed, steps=STEPS):
    """Return a start and inputs away from zero, and a cost that reads every coordinate."""
    random = np.random.default_rng(seed)
    x0 = model.space.plus(model.state(), random.normal(0, 0.5, model.space.tangent_size))[0]
    blocks = model.space.split(x0)
    if "rotor_speed" in blocks:
        blocks["rotor_speed"] += model.hover_speed
    if "yaw_rate" in blocks:
        blocks["velocity"][0] += 8.0
    us = model.typical_input() + 0.1 * model.input_sizes * random.uniform(-1, 1, (steps, model.nu))
    sizes, phases = np.maximum(np.abs(x0), 1.0), random.uniform(0, 6, (steps + 1, model.nx))

    def cost(xs, us):
        terms = np.sin(xs / sizes + phases).sum(axis=1)
        terms[:-1] += ((us / model.input_sizes) ** 2).sum(axis=1) * np.cos(xs[1:, 0])
        return terms

    return x0, us, cost


def slope(total, h=1e-3):
    """Five points, so that the oracle's error is far below the tolerance."""
    return (8 * (total(h) - total(-h)) - total(2 * h) + total(-2 * h)) / (12 * h)


def scaled(value, shares, h):
    if isinstance(value, dict):
        return {k: v * (1 + h * s) for (k, v), s in zip(value.items(), shares, strict=True)}
    return (value * (1 + h * shares.reshape(np.shape(value)))).tolist()


def flat(value):
    return np.ravel(list(value.values()) if isinstance(value, dict) else value)


def check_against_differences(case, method, seed):
    kind, fixed, values = CASES[case]
    model, random = build(kind, fixed | values), np.random.default_rng(seed + 1000)
    x0, us, cost = problem(model, seed)
    found = model.gradient(x0, us, DT, cost, method, parameters=values)

    def total(model=model, x0=x0, us=us):
        return cost(model.rollout(x0, us, DT, method), us).sum()

    # The oracle rounds near 1e-10. `linearize` moves a rotor's 2,000 rad/s by 1e-5, which leaves
    # each step's Jacobian with an error of 2e-8, and the 20 steps add up.
    floor = 4e-7 if "rotor_speed" in model.space.blocks else 1e-8

    def agrees(terms, expected):
        return abs(terms.sum() - expected) <= 1e-6 * np.linalg.norm(terms) + floor

    assert found.cost == pytest.approx(total(), rel=1e-13)
    for d, by_x0 in zip(np.eye(model.space.tangent_size), found.x0, strict=True):
        expected = slope(lambda h, d=d: total(x0=model.space.plus(x0, h * d)[0]))
        assert by_x0 == pytest.approx(expected, abs=1e-7 * np.linalg.norm(found.x0))
    for column in np.eye(model.nu):
        d = 0.1 * model.input_sizes * column * random.normal(size=us.shape)
        assert agrees(found.inputs * d, slope(lambda h, d=d: total(us=us + h * d)))
    for name, value in values.items():
        shares = random.uniform(-1, 1, len(flat(value)))

        def moved(h, name=name, value=value, shares=shares):
            return total(build(kind, fixed | values | {name: scaled(value, shares, h)}))

        assert np.shape(found.parameters[name]) == np.shape(value)
        assert agrees(flat(found.parameters[name]) * flat(value) * shares, slope(moved)), name


EVERY = [
    (case, method)
    for case in CASES
    for method in ("euler", "semi_implicit", "rk4", *["zoh"] * (case in LINEAR))
]


@pytest.mark.parametrize(("case", "method"), EVERY)
def test_it_matches_differences_of_the_rollout(case, method):
    check_against_differences(case, method, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("case", "method"), EVERY)
def test_it_matches_differences_at_many_seeds(case, method):
    for seed in range(1, 6):
        check_against_differences(case, method, seed)


@pytest.mark.parametrize("kind", sorted(set(TYPES["model"]) - {c[0] for c in CASES.values()}))
def test_every_other_model_switches_contacts_and_is_refused(kind):
    model = rd.model(kind)
    with pytest.raises(rd.InputError, match="switches contacts"):
        model.gradient(model.state(), np.zeros((3, model.nu)), DT, lambda xs, us: xs)


def test_a_double_integrator_matches_its_closed_form(monkeypatch):
    monkeypatch.setattr(adjoint, "_JACOBIAN_ENTRIES", 9 * 7)  # Seven steps at a time.
    n, dt, us = 50, 0.1, np.random.default_rng(0).normal(size=50)
    levers = dt**2 * (n - np.arange(n) - 0.5)
    end = 0.3 - 0.2 * n * dt + levers @ us
    model = rd.model("double_integrator", dimensions=1)
    found = model.gradient([0.3, -0.2], us, dt, lambda xs, us: xs[-1, 0] ** 2 + (us**2).sum())
    assert found.cost == pytest.approx(end**2 + us @ us)
    np.testing.assert_allclose(found.inputs[:, 0], 2 * end * levers + 2 * us, atol=1e-8)
    np.testing.assert_allclose(found.x0, [2 * end, 2 * end * n * dt], atol=1e-8)


def test_an_oscillators_parameters_match_their_closed_form():
    m, k, t = 2.0, 3.0, 4.0  # x = cos(ω t), with ω² = k / m.
    w, model = math.sqrt(k / m), Spring(mass=m, gains=[k, 0.0])
    names = ["mass", "gains.0"]
    found = model.gradient([1, 0], np.zeros(40), 0.1, lambda xs, us: xs[-1, 0], parameters=names)
    by_log_k = -0.5 * w * t * math.sin(w * t)
    assert found.parameters == pytest.approx({"mass": -by_log_k / m, "gains.0": by_log_k / k}, 1e-7)


def test_a_rotations_gradient_is_about_the_bodys_axes():
    body, a_B, b_W = rd.model("rigid_body"), np.array([1.0, 2.0, 3.0]), np.array([0.5, -1.0, 0.2])
    x0 = body.state(orientation=[0.4, -0.9, 2.0])

    def cost(xs, us):
        return Rotation.from_quat(xs[-1, :4]).apply(a_B) @ b_W

    found = body.gradient(x0, np.zeros((5, 3)), DT, cost)
    b_B = Rotation.from_quat(x0[:4]).inv().apply(b_W)
    np.testing.assert_allclose(found.x0[:3], np.cross(a_B, b_B), atol=1e-8)


@pytest.mark.parametrize("value", [0.0, 1e-13])
@pytest.mark.parametrize(
    ("name", "key", "h"),
    [
        ("rotor_inertia", "wrist_roll", 1e-8),
        ("joint_damping", "elbow", 1e-4),
        ("payload", "tool", 1e-5),
    ],
)
def test_a_parameter_at_its_bound(name, key, h, value):
    arm = rd.model("urdf", **{name: {key: value}})
    x0, us, cost = problem(arm, 0)
    found = arm.gradient(x0, us, DT, cost, parameters=f"{name}.{key}").parameters[f"{name}.{key}"]
    a, b, c = (
        cost(rd.model("urdf", **{name: {key: k * h}}).rollout(x0, us, DT), us).sum()
        for k in range(3)
    )
    assert found == pytest.approx((4 * b - 3 * a - c) / (2 * h), rel=1e-5)


def smoothness(xs, us):
    return (xs[1:-1] ** 2).sum(axis=1) + (np.diff(us, axis=0) ** 2).sum(axis=1)


def with_derivatives(xs, us):
    by_xs, jumps = np.zeros_like(xs), np.diff(us, axis=0)
    by_xs[1:-1] = 2 * xs[1:-1]
    return smoothness(xs, us), by_xs, -2 * np.diff(jumps, axis=0, prepend=0, append=0)


def in_place(xs, us):
    terms = smoothness(xs, us)
    xs *= 2.0
    return terms


@pytest.mark.parametrize(
    "cost",
    [
        smoothness,
        in_place,
        lambda xs, us: smoothness(xs, us).sum(),
        lambda xs, us: smoothness(xs, us)[::-1],  # Its rows read distant steps.
    ],
)
def test_every_form_of_a_cost_gives_the_same_gradient(cost):
    body = rd.model("rigid_body")
    x0, us, _ = problem(body, 1)
    exact, found = (body.gradient(x0, us, 0.05, c) for c in (with_derivatives, cost))
    np.testing.assert_allclose(found.inputs, exact.inputs, atol=1e-8)
    np.testing.assert_allclose(found.x0, exact.x0, atol=1e-7)


def test_a_long_rollout_needs_no_more_calls_of_its_cost_and_little_memory():
    model, calls = rd.model("double_integrator", dimensions=10), []

    def cost(xs, us):
        calls.append(len(us))
        return xs**2

    model.gradient(np.ones(20), np.ones((10, 10)), DT, cost)
    tracemalloc.start()
    found = model.gradient(np.ones(20), np.ones((3000, 10)), DT, cost)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert calls.count(3000) == calls.count(10)
    assert peak < 20 * found.xs.nbytes  # All of the Jacobians would take 30 times that.


def test_each_copy_in_a_batch_is_as_if_alone():
    pole, names = rd.model("cart_pole"), ["damping", "pole_mass"]
    x0, us, cost = problem(pole, 2)
    starts = np.array([x0, x0 * np.nan, -x0])
    batch = pole.gradient(starts, us, DT, cost, parameters=names)
    assert np.isnan(batch.cost[1]) and np.isnan(batch.inputs[1]).all()
    for b in (0, 2):
        alone = pole.gradient(starts[b], us, DT, cost, parameters=names)
        for field in ("cost", "inputs", "x0", "xs"):
            np.testing.assert_array_equal(getattr(batch, field)[b], getattr(alone, field))
        for name in names:
            np.testing.assert_array_equal(batch.parameters[name][b], alone.parameters[name])


def test_no_steps_leave_the_cost_of_the_start():
    found = Spring().gradient([1, 2], np.empty((0, 1)), DT, lambda xs, us: xs**2, parameters="mass")
    assert found.x0 == pytest.approx([2, 4]) and found.parameters == {"mass": 0.0}


def test_scipy_recovers_parameters_and_the_start():
    us, names = np.sin(0.1 * np.arange(150)), ["length", "damping"]
    measured = rd.model("pendulum", length=0.7, damping=0.15).rollout([0.5, -0.3], us, 0.02)

    def misfit(z):
        model = rd.model("pendulum", length=z[0], damping=z[1])
        found = model.gradient(z[2:], us, 0.02, lambda xs, us: (xs - measured) ** 2, None, names)
        return found.cost, [*found.parameters.values(), *found.x0]

    bounds = [(0.1, 2), (0, 1), (None, None), (None, None)]
    best = minimize(misfit, [0.8, 0.0, 0.3, 0.0], jac=True, bounds=bounds, tol=1e-12)
    np.testing.assert_allclose(best.x, [0.7, 0.15, 0.5, -0.3], atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "values", "given", "message"),
    [
        ("pendulum", {}, {"cost": 3}, "pass a function"),
        ("pendulum", {}, {"cost": lambda xs, us: None}, "cost returned null"),
        ("pendulum", {}, {"cost": lambda xs, us: (1.0, xs)}, "by_xs, by_us"),
        ("pendulum", {}, {"cost": lambda xs, us: (1.0, xs[1:], us)}, r"shape of xs, \(4, 2\)"),
        ("pendulum", {}, {"cost": lambda xs, us: xs[xs > 0]}, "changing length"),
        ("pendulum", {}, {"us": np.zeros(20_000), "cost": lambda xs, us: xs.sum()}, "60,003"),
        ("pendulum", {}, {"method": "zoh"}, "not linear"),
        ("pendulum", {}, {"parameters": ["lenght"]}, "Did you mean 'length'"),
        ("pendulum", {}, {"parameters": ["max_torque"]}, "no gradient in 'max_torque'"),
        ("pendulum", {}, {"parameters": 3}, "list of names"),
        ("cart_pole", {}, {"parameters": ["damping.2"]}, "Choose from: 0, 1"),
        ("rigid_body", {}, {"x0": np.zeros(7)}, "x0.orientation: .* not a unit quaternion"),
        ("quadrotor", {"motor_lag": 0}, {"parameters": "motor_lag"}, "no value near"),
        ("urdf", {}, {"parameters": ["joint_friction"]}, "no gradient in 'joint_friction'"),
        ("urdf", {}, {"parameters": ["payload"]}, "as in 'payload.tool'"),
        (Spring, {}, {"parameters": ["hardening"]}, "parameters.hardening: .* Use rk4"),
    ],
)
def test_bad_input_names_the_fix(kind, values, given, message):
    model = build(kind, values)
    usual = {"x0": model.state(), "us": np.zeros((3, model.nu)), "cost": lambda xs, us: xs**2}
    with pytest.raises(rd.InputError, match=message):
        model.gradient(dt=DT, **(usual | given))
