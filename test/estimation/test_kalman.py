import numpy as np
import pytest
from helpers import stack
from numpy.testing import assert_allclose
from scipy.stats import chi2, norm

import robot_dynamics as rd
from robot_dynamics.core.geometry.space import Block, plus
from robot_dynamics.core.signals import Odometry
from robot_dynamics.estimation.kalman.kalman import Kalman
from robot_dynamics.estimation.kalman.process_model import Belief, ProcessModel
from robot_dynamics.estimation.kalman.verdicts import Gate
from robot_dynamics.sensors.odometry import FreeBodyOdometryTerm


class Cart(rd.Model):
    states, inputs, parameters = ("position", "velocity"), ("push",), {"slope": 0.0}

    def f(x, u, p):
        return x[1], u[0] + p.slope


@pytest.mark.parametrize("van_loan", [True, False])
def test_any_model_with_an_estimated_parameter_matches_filterpy(van_loan):
    peer = pytest.importorskip("filterpy.kalman").KalmanFilter(3, 2, 1)
    kalman, dt, random = (
        Kalman(ProcessModel(Cart(), [Block("slope", "m/s²", ("x",))])),
        0.1,
        np.random.default_rng(0),
    )
    density = np.array([0.01, 0.2, 0.001])
    peer.F = np.array([[1, dt, dt**2 / 2], [0, 1, dt], [0, 0, 1]])
    peer.B, peer.H = np.array([[dt**2 / 2], [dt], [0]]), np.array([[1.0, 0, 0], [1, 2, 0]])
    peer.Q = 0.5 * dt * (peer.F @ np.diag(density) @ peer.F.T + np.diag(density))
    if van_loan:
        from filterpy.common import van_loan_discretization

        peer.Q = van_loan_discretization(np.eye(3, k=1), np.diag(density**0.5), dt)[1]
        density = np.diag(density)
    peer.R = np.array([[0.3, 0.1], [0.1, 0.2]])
    belief = Belief(np.zeros(3), np.eye(3))
    for _ in range(50):
        u, z = random.normal(size=1), random.normal(size=2)
        peer.predict(u[:, None])
        peer.update(z)
        belief = kalman.predict(belief, u, density, dt)
        belief, nis = kalman.correct(belief, z - peer.H @ belief.x, peer.H, peer.R)
        assert_allclose(belief.x, peer.x[:, 0], atol=1e-6)
        assert_allclose(belief.P, peer.P, atol=1e-6)
        assert nis == pytest.approx(peer.mahalanobis**2, rel=1e-5)
        assert np.array_equal(belief.P, belief.P.T)


def test_an_impossible_covariance_gives_no_posterior():
    belief = Belief(np.zeros(2), np.eye(2))
    kalman = Kalman(ProcessModel(Cart()))
    assert np.isnan(kalman.correct(belief, np.zeros(2), np.eye(2), -5 * np.eye(2))[1])


@pytest.mark.parametrize("seed", range(3))
def test_the_odometry_jacobian_predicts_its_residual(seed):
    model, random = rd.model("quadrotor"), np.random.default_rng(seed)
    x, near, d = model.state(), np.empty(17), 1e-6 * random.normal(size=16)
    plus(model.space.layout, x, random.normal(size=16), x)
    plus(model.space.layout, x, d, near)
    exact = model.body.odometries(near[None], model.safe_input(), model.p)[0]
    odometry = Odometry(0, exact[:7], exact[7:], np.zeros((6, 6)), np.zeros((6, 6)))
    residual, H, _ = FreeBodyOdometryTerm(model, model.space).linearize(odometry, x, None)
    assert_allclose(residual, H @ d, atol=1e-10)


@pytest.mark.parametrize("dimension", [6, 9, 12])
def test_the_gate_is_a_chi_square_quantile(dimension):
    assert Gate(5, 0).limit(dimension) == pytest.approx(chi2.isf(norm.sf(5), dimension), rel=0.07)


@pytest.mark.parametrize(("dt", "tolerance"), [(0.004, 1e-6), (0.05, 1e-3)])
def test_the_inertial_filters_jacobian_is_that_of_its_step(dt, tolerance):
    """Only the biases' columns are not exact. Their error grows with the cube of the step."""
    closed = stack().estimator_and_controllers[0].process
    numeric = ProcessModel(closed.model)
    random, space = np.random.default_rng(0), closed.space
    for _ in range(5):
        x, root = (
            space.plus(space.origin(), random.normal(size=15))[0],
            random.normal(size=(15, 15)),
        )
        belief = Belief(x, root @ root.T / 15)
        given = belief, random.normal(0, (1, 1, 1, 5, 5, 5)), random.uniform(size=15), dt
        for ours, theirs in zip(closed.predict(*given), numeric.predict(*given), strict=True):
            assert_allclose(ours, theirs, atol=tolerance)
