import numpy as np
import pytest
import rotorpy_bridge
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.spatial.transform import Rotation

import robot_dynamics as rd
from robot_dynamics.core.geometry.space import minus, plus
from robot_dynamics.robots.multirotor import x_frame
from robot_dynamics.robots.multirotor.airframe import Airframe

BUG = rd.model("quadrotor", preset="crazyflie")
MOST = BUG.max_thrust / 4
MIXER = Airframe(BUG, BUG.state()).mixer


def moving_state(model, seed):
    random = np.random.default_rng(seed)
    x = model.state(**{name: random.normal(size=3) for name in list(model.space.blocks)[:4]})
    x[13:] = model.hover_speed * random.uniform(0.8, 1.2, model.nx - 13)
    return x


def test_the_ideal_model_is_the_textbook_equations():
    model = rd.model("quadrotor", preset="hummingbird", rotors=False)
    x, u, J = (
        moving_state(model, 0),
        np.array([6, 0.1, -0.2, 0.05]),
        np.diag([3.65, 3.68, 7.03]) / 1e3,
    )
    slope, w = model.f(x, u), x[10:]
    assert_allclose(slope[:3], x[7:10])
    assert_allclose(0.5 * slope[7:10], Rotation.from_quat(x[3:7]).apply([0, 0, 6]) - [0, 0, 4.905])
    assert_allclose(J @ slope[10:] + np.cross(w, J @ w), u[1:])


def test_a_free_tumble_keeps_energy_and_angular_momentum():
    model = rd.model("quadrotor", rotors=False, inertia=[2e-3, 3e-3, 4e-3])
    xs = model.rollout(model.state(angular_velocity=[0.1, 8, 0.1]), np.zeros((5000, 4)), 1e-3)
    spin = xs[:, 10:] * [2e-3, 3e-3, 4e-3]
    assert xs[:, 11].min() < -7  # It does flip about its middle axis.
    assert np.ptp(Rotation.from_quat(xs[:, 3:7]).apply(spin), axis=0).max() < 1e-10
    assert np.ptp(np.sum(spin * xs[:, 10:], axis=1)) < 1e-10
    assert_allclose(xs[-1, 2], -0.5 * 9.81 * 25)


@pytest.mark.parametrize(("method", "order"), [("euler", 1), ("rk4", 4)])
def test_order_of_accuracy(method, order):
    x, u = moving_state(BUG, 1), [0.3, 1e-4, -1e-4, 1e-5]

    def end(steps, method):
        return BUG.rollout(x, [u] * steps, 0.2 / steps, method)[-1, :13]

    errors = [np.linalg.norm(end(n, method) - end(2000, "rk4")) for n in (40, 80)]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.2)


def test_rotor_speed_follows_its_lag():
    xs = BUG.rollout(BUG.state(), [[BUG.weight, 0, 0, 0]] * 72, 1e-3)
    assert_allclose(xs[-1, 13:], BUG.hover_speed * (1 - np.exp(-1)), rtol=1e-8)


@pytest.mark.parametrize("preset", ["crazyflie", "hummingbird"])
@pytest.mark.parametrize("seed", range(2))
def test_matches_rotorpy_to_a_millimetre(preset, seed):
    pytest.importorskip("rotorpy")
    assert rotorpy_bridge.plants_differ(preset, seed) < 1e-3


@given(st.tuples(*[st.floats(0, MOST)] * 4))
def test_allocation_is_exact_when_it_can_be(thrusts):
    assert_allclose(x_frame.allocate(MIXER @ thrusts, BUG.p), thrusts, atol=1e-12)


@given(st.floats(-1, 2), st.floats(-0.03, 0.03), st.floats(-0.03, 0.03), st.floats(-0.1, 0.1))
def test_saturated_rotors_stay_in_range_and_tilt_the_right_way(thrust, roll, pitch, yaw):
    thrusts = x_frame.allocate((thrust, roll, pitch, yaw), BUG.p)
    assert min(thrusts) > -1e-12 and max(thrusts) < MOST + 1e-12
    _, got_roll, got_pitch, _ = MIXER @ thrusts
    assert got_roll * pitch == pytest.approx(got_pitch * roll, abs=1e-15)


@pytest.mark.parametrize("yaw", [-1.0, 1.0])
def test_yaw_gives_way_first_and_no_more_than_it_must(yaw):
    wanted = (0.4, 1e-3, -2e-3)
    got = MIXER @ x_frame.allocate((*wanted, yaw), BUG.p)
    best = linprog(-yaw * MIXER[3], A_eq=MIXER[:3], b_eq=wanted, bounds=(0, MOST))
    assert_allclose(got, [*wanted, MIXER[3] @ best.x], rtol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_linearize_predicts_a_nearby_step(seed):
    random, layout = np.random.default_rng(seed), BUG.space.layout
    x, u = moving_state(BUG, seed), np.array([0.3, 1e-4, -1e-4, 1e-5])
    dx, du = 1e-6 * random.normal(size=16), 1e-8 * random.normal(size=4)
    near, change = np.empty(17), np.empty(16)
    plus(layout, x, dx, near)
    minus(layout, BUG.step(near, u + du, 0.01), BUG.step(x, u, 0.01), change)
    A, B = BUG.linearize(x, u, 0.01)
    assert_allclose(A @ dx + B @ du, change, rtol=1e-3, atol=1e-11)


def test_batches_lists_and_odd_arrays_give_the_same():
    xs, u = np.array([moving_state(BUG, seed) for seed in range(3)]), [0.3, 0, 0, 0]
    singly = [BUG.step(x.tolist(), u, 0.01) for x in xs]
    assert np.array_equal(BUG.step(np.asfortranarray(xs), u, 0.01), singly)
    assert BUG.f(xs.astype(np.float32), [u] * 3).shape == (3, 17)
    assert BUG.rollout(xs, [u] * 5, 0.01).shape == (3, 6, 17)
    assert [m.shape for m in BUG.linearize(xs, u, 0.01)] == [(3, 16, 16), (3, 16, 4)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BUG.f(np.zeros(13), np.zeros(4)), r"x has shape \(13,\); pass \(17,\)"),
        (lambda: BUG.rollout(BUG.state(), np.zeros(4), 0.01), r"pass \(steps, 4\)"),
        (lambda: BUG.f(np.zeros((2, 17)), np.zeros((3, 4))), "batch of 2 and u of 3"),
        (lambda: BUG.step(BUG.state(), np.zeros(4), 0.01, method="rk5"), "Did you mean 'rk4'"),
        (lambda: BUG.step(BUG.state(), np.zeros(4), -1), "positive time"),
        (lambda: rd.model("quadroter"), "Did you mean 'quadrotor'"),
        (lambda: rd.model("quadrotor", mas=1), "Did you mean 'mass'"),
    ],
)
def test_bad_arguments_name_the_fix(call, message):
    with pytest.raises(rd.InputError, match=message):
        call()


def test_a_mass_alone_gives_a_similar_vehicle():
    big, bird = rd.model("quadrotor", mass=4.0), rd.model("quadrotor")
    assert big.parameters.arm_length == pytest.approx(2 * 0.17)
    assert big.max_thrust / big.weight == pytest.approx(bird.max_thrust / bird.weight)
