import numpy as np
import pytest
from helpers import robot
from numpy.testing import assert_allclose
from scipy.interpolate import make_interp_spline

from robot_dynamics.planning.spatial import transitions, waypoints
from robot_dynamics.planning.spatial.paths import sample, value_of

LIMITS = transitions.Limits(2.0, 2.5)


def timed(times, points, lead_in=False):
    return waypoints.timed_path(times, waypoints.open_knots(points), LIMITS, lead_in)


def test_two_waypoints_give_the_known_minimum_snap_polynomial():
    path = timed(np.array([0.0, 1.0]), np.array([[0.0] * 4, [1.0] * 4]))
    assert_allclose(path.coefficients[0, :, 0], [0, 0, 0, 0, 35, -84, 70, -20], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_evenly_timed_waypoints_give_scipys_spline_of_degree_seven(seed):
    """The least ∫ snap² through given points is that spline, with three derivatives at each end."""
    random, rest = np.random.default_rng(seed), [(n, np.zeros(4)) for n in (1, 2, 3)]
    times, points = (
        np.cumsum(random.uniform(1.6, 2, 6)),
        np.cumsum(random.uniform(0.5, 1, (6, 4)), axis=0),
    )
    path, spline = (
        timed(times, points),
        make_interp_spline(times, points, k=7, bc_type=(rest, rest)),
    )
    for t in np.linspace(times[0], times[-1], 20).tolist():
        assert_allclose(value_of(path, t), [spline(t, n) for n in range(5)], atol=1e-8)


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 0, 0, 0], [2, 0, 0, 1], [12, 0, 0, 1], [14, 1, 0, 1], [24, 1, 0, 1], [26, 1, 0, 0]],
        [[0, 0, 0, 1], [1, 1, 0, 1], [21, 1.2, 0, 1], [22, 1, 1, 1]],
        [*([t, 0.5 * t, 0, 1] for t in np.arange(0, 4.01, 0.05)), [14, 3, 1, 1]],
    ],
    ids=["holds", "a slow leg", "a gap after dense samples"],
)
def test_uneven_timing_makes_no_wild_detour(rows):
    rows = np.array(rows, dtype=float)
    points = np.column_stack((rows[:, 1:], 0 * rows[:, 0]))
    path = timed(rows[:, 0], points)
    flown = sample(path, 0, 50)
    assert (flown > points.min(axis=0) - 0.8).all() and (flown < points.max(axis=0) + 0.8).all()
    assert_allclose(
        [value_of(path, t)[0] for t in rows[[0, -1], 0].tolist()], points[[0, -1]], atol=1e-6
    )


@pytest.mark.parametrize("spacing", [0.01, 0.2, 0.25, 0.5])
def test_rounded_samples_of_a_moving_curve_give_a_gentle_path(spacing):
    t = np.arange(0, 6, spacing)
    points = np.column_stack((np.cos(t), np.sin(t), 1 + 0 * t, 0 * t)).round(3)
    path = timed(t, points, lead_in=True)
    assert np.linalg.norm(sample(path, 2, 20), axis=1).max() < 2.5
    assert_allclose(
        value_of(path, path.breaks[1] + 2.345)[0, :2], [np.cos(2.345), np.sin(2.345)], atol=2e-3
    )
    assert_allclose([value_of(path, t)[1] for t in (0.0, path.duration)], 0, atol=1e-9)


def test_untimed_waypoints_just_keep_to_the_limits():
    points = np.array([[0, 0, 1, 0], [0, 0, 1, 0], [0.3, 0, 1, 0], [10, 0, 1, 0], [10, 3, 2, 1.0]])
    path = waypoints.untimed_path(points, LIMITS)
    assert LIMITS.slowdown(path) == pytest.approx(1)
    assert_allclose(value_of(path, 1e3)[0], points[-1], atol=1e-9)


@pytest.mark.parametrize("scenario", ["quadrotor_figure8", "quadrotor_wind", "quadrotor_waypoints"])
def test_a_reference_starts_at_the_vehicle_and_each_derivative_integrates_to_the_last(scenario):
    course = robot({"initial.position": [1, 2, 0]}, scenario).reference.course
    values = np.array([course.at(t) for t in np.arange(0, 15, 1e-3).tolist()])
    assert_allclose(values[0, :2, :3], [[1, 2, 0], [0, 0, 0]], atol=1e-9)
    integrals = np.cumsum(0.5e-3 * (values[1:, 1:] + values[:-1, 1:]), axis=0)
    assert_allclose(values[1:, :3] - values[0, :3], integrals[:, :3], atol=2e-3)


def test_a_path_beyond_the_thrust_is_named_with_its_time():
    on_it = {"position": [1, 0, 1], "velocity": [0, np.pi * 2 / 1.3, 0]}
    for period, warned in ((1.3, True), (2.0, False)):
        circle = {"type": "circle", "period": period, "center": [0, 0, 1]}
        reference = robot({"reference": circle, "initial": on_it}, "quadrotor_figure8").reference
        reference.check(20)
        assert (
            any("more thrust" in text and "from t = " in text for text in reference.warnings)
            == warned
        )
