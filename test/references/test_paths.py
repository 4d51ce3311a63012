import numpy as np
import pytest
from helpers import stack
from numpy.testing import assert_allclose

from robot_dynamics.references import planning
from robot_dynamics.references.paths import hermite, sample, value_of

LIMITS = planning.Limits(2.0, 2.5)


def snap_cost(path):
    squares = np.sum(sample(path, 4, 400) ** 2, axis=1).reshape(-1, 400)
    return np.sum(squares.mean(axis=1) * np.diff(path.breaks))


def test_two_waypoints_give_the_known_minimum_snap_polynomial():
    path = planning.timed_path(np.array([0.0, 1.0]), np.array([[0.0] * 4, [1.0] * 4]), LIMITS)
    assert_allclose(path.coefficients[0, :, 0], [0, 0, 0, 0, 35, -84, 70, -20], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_no_other_path_through_the_waypoints_has_less_snap(seed):
    random = np.random.default_rng(seed)
    times, points = np.cumsum(random.uniform(0.8, 2, 6)), random.normal(size=(6, 4))
    path = planning.timed_path(times, points, LIMITS)
    knots = np.array([value_of(path, t)[:4] for t in times])
    assert_allclose(knots[:, 0], points, atol=1e-9)
    for _ in range(20):
        change = np.zeros_like(knots)
        change[1:-1, 1:] = 0.05 * random.normal(size=(4, 3, 4))
        assert snap_cost(hermite(times, knots + change)) > snap_cost(path)


def test_untimed_waypoints_just_keep_to_the_limits():
    points = np.array([[0, 0, 1, 0], [0, 0, 1, 0], [0.3, 0, 1, 0], [10, 0, 1, 0], [10, 3, 2, 1.0]])
    path = planning.untimed_path(points, LIMITS)
    assert LIMITS.stretch(path) == pytest.approx(1)
    assert_allclose(value_of(path, 1e3)[0], points[-1], atol=1e-9)


def test_dense_rounded_samples_of_a_moving_curve_give_a_gentle_path():
    t = np.arange(0, 6, 0.01)
    points = np.column_stack((np.cos(t), np.sin(t), 1 + 0 * t, 0 * t)).round(3)
    path = planning.timed_path(t, points, LIMITS, lead_in=True)
    assert np.linalg.norm(sample(path, 2, 20), axis=1).max() < 2.5
    assert_allclose(
        value_of(path, path.breaks[1] + 2.345)[0, :2], [np.cos(2.345), np.sin(2.345)], atol=2e-3
    )
    assert_allclose([value_of(path, t)[1] for t in (0.0, path.duration)], 0, atol=1e-9)


@pytest.mark.parametrize("scenario", ["quadrotor_figure8", "quadrotor_wind", "quadrotor_waypoints"])
def test_a_reference_starts_at_the_vehicle_and_each_derivative_integrates_to_the_last(scenario):
    course = stack({"initial.position": [1, 2, 0]}, scenario).reference.course
    values = np.array([course.at(t) for t in np.arange(0, 15, 1e-3).tolist()])
    assert_allclose(values[0, :2, :3], [[1, 2, 0], [0, 0, 0]], atol=1e-9)
    integrals = np.cumsum(0.5e-3 * (values[1:, 1:] + values[:-1, 1:]), axis=0)
    assert_allclose(values[1:, :3] - values[0, :3], integrals[:, :3], atol=2e-3)


def test_a_path_beyond_the_thrust_is_named_with_its_time():
    on_it = {"position": [1, 0, 1], "velocity": [0, np.pi * 2 / 1.3, 0]}
    for period, warned in ((1.3, True), (2.0, False)):
        circle = {"type": "circle", "period": period, "center": [0, 0, 1]}
        reference = stack({"reference": circle, "initial": on_it}, "quadrotor_figure8").reference
        reference.check(20)
        assert (
            any("more thrust" in text and "from t = " in text for text in reference.warnings)
            == warned
        )
