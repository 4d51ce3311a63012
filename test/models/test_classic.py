import numpy as np
import pytest
from helpers import ROOT
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import robot_dynamics as rd
from robot_dynamics.core import registry

CLASSIC = [name for name in registry.TYPES["model"] if not name.startswith("quad")]
LINKAGES = ("pendulum", "cart_pole", "acrobot", "pendubot")


def somewhere(model, seed=0):
    """Return a state away from zero, at which a car drives forward, and an input."""
    random = np.random.default_rng(seed)
    x = model.space.plus(model.space.origin(), random.uniform(0.3, 1, model.space.tangent_size))[0]
    if "yaw_rate" in model.space.blocks:
        x[3] += 10
    return x, random.uniform(0.05, 0.3, model.nu)


@pytest.mark.parametrize("name", CLASSIC)
def test_the_stated_classes_hold(name):
    model = rd.model(name)
    (x, u), (y, v) = somewhere(model, 1), somewhere(model, 2)
    linear = np.allclose(
        model.f(x + 2 * y, u + 2 * v), model.f(x, u) + 2 * model.f(y, v), atol=1e-12
    )
    affine = np.allclose(2 * model.f(x, (u + v) / 2), model.f(x, u) + model.f(x, v), atol=1e-12)
    assert linear == ("linear" in model.classes) != ("nonlinear" in model.classes)
    assert affine == ("control-affine" in model.classes)
    if affine:
        assert_allclose(model.f(x) + model.g(x) @ u, model.f(x, u), atol=1e-12)
        assert model.g([x, y]).shape == (2, model.nx, model.nu)

    # Fully actuated: within a moment, the inputs move the configuration in every direction.
    placed = [
        i
        for block in ("position", "heading", "orientation", "joint_position")
        for i in range(model.space.tangent_size)[model.space.tangent_slices.get(block, slice(0))]
    ]
    rank = np.linalg.matrix_rank(model.linearize(x, u, 0.01)[1][placed], tol=1e-7)
    assert (rank == len(placed)) == ("fully actuated" in model.classes)
    assert (rank < len(placed)) == ("underactuated" in model.classes)

    # Nonholonomic: it never moves sideways, and yet it gets there.
    slides = "heading" not in model.space.blocks or any(
        abs(model.f(z, w)[:2] @ (-np.sin(z[2]), np.cos(z[2]))) > 1e-12 for z, w in ((x, u), (y, v))
    )
    assert slides != ("nonholonomic" in model.classes)
    if not slides:
        us = np.random.default_rng(0).normal(0, 0.5, (10, 4, model.nu))
        ends = model.rollout(x, us, 0.5)[:, -1, :3]
        assert np.linalg.matrix_rank(ends - ends.mean(axis=0), tol=1e-3) == 3


@pytest.mark.parametrize("name", registry.TYPES["model"])
def test_the_docs_give_the_same_classes(name):
    page = (ROOT / "docs" / "reference" / "models.md").read_text(encoding="utf-8")
    (row,) = (line for line in page.splitlines() if line.startswith(f"| `{name}` |"))
    assert f"| {rd.model(name).classification} |" in row and rd.model(name).formula


@pytest.mark.parametrize("name", ["unicycle", "dynamic_bicycle", "cart_pole", "rigid_body"])
@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("semi_implicit", 1), ("rk4", 4)])
def test_each_method_has_its_order(name, method, order):
    model = rd.model(name)
    x, u = somewhere(model)
    u = 10 * u if name == "unicycle" else u
    exact = solve_ivp(lambda t, x: model.f(x, u), (0, 0.2), x, "DOP853", rtol=1e-13, atol=1e-14)
    counts = (64, 128) if order == 1 or name == "dynamic_bicycle" else (4, 8)
    coarse, fine = (
        np.abs(model.rollout(x, [u] * n, 0.2 / n, method)[-1] - exact.y[:, -1]).max()
        for n in counts
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.25)


def test_the_semi_implicit_step_keeps_the_energy_that_eulers_gains():
    model = rd.model("pendulum")

    def gain(method):
        angle, rate = model.rollout([1, 0], np.zeros(5000), 0.01, method).T
        return np.ptp(rate**2 / 2 - 9.81 * np.cos(angle))

    assert gain("semi_implicit") < 0.2 < 10 < gain("euler")


def test_the_exact_hold_and_van_loan_give_the_closed_forms():
    model, dt, one = rd.model("double_integrator", dimensions=3), 0.7, np.eye(3)
    A, B = model.linearize(np.ones(6), np.ones(3), dt)
    assert_allclose(A, np.kron([[1, dt], [0, 1]], one), atol=1e-14)
    assert_allclose(B, np.kron([[dt**2 / 2], [dt]], one), atol=1e-14)
    x, u = somewhere(model)
    assert_allclose(model.step(x, u, dt), A @ x + B @ u, atol=1e-14)
    Q = model.noise_covariance(x, u, dt, {"velocity": 2.0})
    assert_allclose(Q, 4 * np.kron([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], one), atol=1e-14)


@pytest.mark.parametrize("dt", [0.001, 0.3])
def test_van_loan_matches_filterpy_on_a_stiff_model(dt):
    discretize = pytest.importorskip("filterpy.common").van_loan_discretization
    model, G = rd.model("dynamic_bicycle"), np.random.default_rng(0).normal(size=(6, 6))
    x, u = somewhere(model)
    A = np.column_stack([model.f(x + d, u) - model.f(x - d, u) for d in 1e-5 * np.eye(6)]) / 2e-5
    expected = discretize(A, G, dt)[1]
    assert_allclose(model.noise_covariance(x, u, dt, G @ G.T), expected, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("method", ["euler", "semi_implicit", "rk4"])
def test_linearize_is_of_the_step_and_goes_the_short_way_round(method):
    model, x, u = rd.model("acrobot"), np.array([np.pi, -np.pi, 1, 2]), np.array([0.5])
    A, B = model.linearize(x, u, 0.02, method)
    dx, du = 1e-6 * np.array([1, -2, 3, 1]), np.array([2e-6])
    moved = model.step(x + dx, u + du, 0.02, method) - model.step(x, u, 0.02, method)
    assert_allclose(moved, A @ dx + B @ du, atol=1e-10)


def commonroad():
    pytest.importorskip("vehiclemodels")
    from vehiclemodels.parameters_vehicle2 import parameters_vehicle2
    from vehiclemodels.vehicle_dynamics_ks import vehicle_dynamics_ks
    from vehiclemodels.vehicle_dynamics_st import vehicle_dynamics_st

    return parameters_vehicle2(), vehicle_dynamics_ks, vehicle_dynamics_st


def test_the_kinematic_bicycle_is_commonroads():
    p, theirs, _ = commonroad()
    ours = rd.model("kinematic_bicycle").rollout([0, 0, 0.3, 4], [[0.5, 0.2]] * 5000, 1e-3)[-1]
    run = solve_ivp(
        lambda t, x: theirs(x, [0, 0.5], p), (0, 5), [0, 0, 0.2, 4, 0.3], "DOP853",
        rtol=1e-13, atol=1e-13,
    )  # fmt: skip
    assert_allclose(ours, run.y[[0, 1, 4, 3], -1], rtol=0, atol=1e-9)


def test_the_dynamic_bicycle_is_within_5_mm_of_commonroads_single_track():
    """Theirs holds its speed by definition, so ours is given the acceleration that does."""
    p, _, theirs = commonroad()
    car, x = rd.model("dynamic_bicycle"), np.array([0, 0, 0, 15.0, 0, 0])
    for _ in range(5000):
        coasting = car.f(x, [0, 0.02])
        x = car.step(x, [-coasting[3:5] @ x[3:5] / x[3], 0.02], 1e-3)
    start = [0, 0, 0.02, 15, 0, 0, 0]
    run = solve_ivp(lambda t, x: theirs(x, [0, 0], p), (0, 5), start, rtol=1e-10, atol=1e-10)
    assert np.hypot(*(x[:2] - run.y[:2, -1])) < 5e-3


@pytest.mark.parametrize("seed", range(5))
def test_the_linkages_accelerate_as_gymnasiums(seed):
    classic = pytest.importorskip("gymnasium.envs.classic_control")
    a, b, c, d = np.random.default_rng(seed).uniform(-2, 2, 4)

    env = classic.PendulumEnv(g=9.81)  # A rod, upright at zero, is a point mass 2/3 along it.
    env.state = np.array([a, b])
    env.step(np.array([c]))
    ours = rd.model("pendulum", mass=0.75, length=2 / 3).f([a + np.pi, b], [c])
    assert ours[1] == pytest.approx((env.state[1] - b) / env.dt, abs=1e-10)

    env = classic.CartPoleEnv()  # Its angle is from upright, the other way round.
    env.reset(seed=0)
    env.state = np.array([a, b, c, d])
    env.step(1)
    ours = rd.model("cart_pole", gravity=9.8).f([a, np.pi - c, b, -d], [10])
    assert_allclose(ours[2:] * (1, -1), (env.state[1::2] - (b, d)) / env.tau, rtol=0, atol=1e-10)

    ours = rd.model("acrobot", inertias=(1, 1), gravity=9.8).f([a, b, c, d], [0.7])
    assert_allclose(ours, classic.AcrobotEnv()._dsdt([a, b, c, d, 0.7])[:4], rtol=0, atol=1e-10)


def energy(name, xs):
    """Of each default model, from the positions and speeds of its masses."""
    if name == "rigid_body":
        return 0.5 * xs[:, 4:] ** 2 @ (2, 3, 4)
    if name == "pendulum":
        return 0.5 * xs[:, 1] ** 2 - 9.81 * np.cos(xs[:, 0])
    a, b, da, db = xs.T
    if name == "cart_pole":
        speed = np.abs(da + 0.5 * db * np.exp(1j * b))
        return 0.5 * da**2 + 0.1 * (0.5 * speed**2 + db**2 / 24 - 0.5 * 9.81 * np.cos(b))
    speed = np.abs(da * np.exp(1j * a) + 0.5 * (da + db) * np.exp(1j * (a + b)))
    kinetic = da**2 / 6 + 0.5 * speed**2 + (da + db) ** 2 / 24
    return kinetic - 9.81 * (1.5 * np.cos(a) + 0.5 * np.cos(a + b))


@pytest.mark.parametrize("name", [*LINKAGES, "rigid_body"])
def test_undamped_energy_drifts_less_than_1e_8_in_10_s(name):
    model = rd.model(name)
    xs = model.rollout(somewhere(model)[0], np.zeros((10_000, model.nu)), 1e-3)
    assert np.ptp(energy(name, xs)) < 1e-8


@pytest.mark.parametrize(("name", "joint"), [("acrobot", 3), ("pendubot", 2), ("cart_pole", 2)])
def test_the_motors_work_goes_into_energy(name, joint):
    xs = rd.model(name).rollout([0.3, 0.2, 0, 0], np.full(1000, 0.8), 1e-3)
    gained = np.diff(energy(name, xs)[[0, -1]])[0]
    assert gained == pytest.approx(0.8 * (xs[-1, joint - 2] - xs[0, joint - 2]), abs=1e-8)


def test_only_the_middle_axis_tumbles():
    model = rd.model("rigid_body")
    for axis in range(3):
        x = model.state(angular_velocity=0.01 + 2 * np.eye(3)[axis])
        spin = model.rollout(x, np.zeros((2000, 3)), 0.01)[:, 4 + axis]
        assert (spin.min() < -1.9) == (axis == 1)


@pytest.mark.parametrize("preset", ["saloon", "racer"])
@pytest.mark.parametrize("tyres", ["linear", "pacejka"])
def test_the_car_starts_stops_and_reverses_smoothly(preset, tyres):
    car = rd.model("dynamic_bicycle", preset=preset, tyres=tyres)
    us = np.repeat([[1, 0.1], [-1, 0.1], [-1, 0.1], [1, 0.1]], 2000, axis=0)
    xs = car.rollout(np.zeros(6), us, 1e-3)
    assert xs[:, 3].min() < -1.9 and xs[:, 3].max() > 1.9
    length = car.parameters.front_length + car.parameters.rear_length
    assert_allclose(xs[:, 5], xs[:, 3] * np.tan(0.1) / length, rtol=0.1, atol=0.002)
    assert np.abs(np.diff(xs[:, 4:], axis=0)).max() < 1e-3


def test_steering_drags_and_pacejka_tyres_run_out_of_grip():
    x, slips = [0, 0, 0, 20, 0, 0], np.linspace(0, 0.6, 200)
    us = np.column_stack((0 * slips, slips))
    linear, magic = (rd.model("dynamic_bicycle", tyres=t).f(x, us) for t in ("linear", "pacejka"))
    car = rd.model("dynamic_bicycle").parameters
    assert_allclose(linear[:, 3], -car.front_stiffness * slips * np.sin(slips) / car.mass)
    assert magic[1, 4] == pytest.approx(linear[1, 4], rel=0.01)
    load = 9.81 * car.rear_length / (car.front_length + car.rear_length)
    assert (magic[:, 4] / np.cos(slips)).max() == pytest.approx(car.friction * load, rel=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.f([0, 0], [0, 0]), r"shape \(2,\); pass \(4,\).*heading"),
        (lambda m: m.rollout(np.zeros(4), [0, 0], 0.1), r"pass \(steps, 2\)"),
        (lambda m: m.step(np.zeros(4), [0, 0], 0.1, "rk45"), "unknown method 'rk45'.*'rk4'"),
        (lambda m: m.step(np.zeros(4), [0, 0], 0.1, "zoh"), "not linear, so it has no exact"),
        (lambda m: m.g(np.zeros(4)), "not control-affine"),
        (lambda m: rd.model("unicycle", wheelbase=2), "wheelbase: unknown key"),
        (lambda m: m.noise_covariance(np.zeros(4), [0, 0], 0.1, -np.eye(4)), "no covariance"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(rd.InputError, match=message):
        call(rd.model("kinematic_bicycle"))
