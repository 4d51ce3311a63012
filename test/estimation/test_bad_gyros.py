"""The EKF without a model, with a gyro that is far off, stuck, or mounted nobody knows how."""

import numpy as np
import pytest
from rover import Filtered, Rover, merged

from robot_dynamics.core.signals import SECOND

slow = pytest.mark.slow


def exact(t, v, w):
    return v, w


def skidding(t, v, w):
    return v, (1.9 + 0.5 * np.sin(0.8 * t)) * w


def bend(t):
    return np.clip(t - 2, 0, 1) * np.array((0.5 + 0 * t, 0.3 + 0 * t))


def weave(t):
    return 0.5, 0.4 * np.sin(t / 2)


def run_of(rover, imu):
    return Filtered(rover, merged(rover.odometry(20), imu))


@pytest.mark.parametrize(("bias", "noise"), [(0.2, (0, 0)), (-0.5, (0.01, 0.02))])
def test_a_parked_robot_does_not_turn_however_large_the_bias(bias, noise):
    rover = Rover(6, motion=lambda t: (0, 0))
    run = Filtered(rover, merged(rover.odometry(20, noise=noise), rover.imu(20, bias=bias)))
    assert abs(run.errors[-1, 2]) < 0.01 and run.nees < 3


def test_a_robot_that_is_turned_by_hand_from_the_start_shows_no_bias():
    rover = Rover(6, motion=lambda t: (0, 0.5 + 0.2 * np.sin(t)), wheels=lambda t, v, w: (v, 0 * w))
    errors = run_of(rover, rover.imu(20, bias=0)).errors
    assert abs(errors[-1, 2] - errors[10, 2]) < 0.02


@pytest.mark.parametrize(
    ("motion", "bias"),
    [(lambda t: (0.5, 0), 0.05), (weave, -0.2), pytest.param(weave, 0.08, marks=slow)],
)
def test_good_wheels_show_a_large_bias_without_a_rest(motion, bias):
    rover = Rover(20, motion=motion, wheels=exact)
    run = run_of(rover, rover.imu(20, bias=bias))
    assert abs(run.errors[-1, 2]) < 0.3 * abs(bias) * 20 and run.nees < 3


def one_way(t):
    return 0.5, 0.3 + 0.15 * np.sin(t / 2)


@pytest.mark.parametrize("bias", [0.04, pytest.param(-0.04, marks=slow)])
def test_a_turn_that_changes_its_rate_shows_a_bias_though_it_never_ends(bias):
    rover = Rover(20, motion=one_way, wheels=exact)
    run = run_of(rover, rover.imu(20, bias=bias))
    assert abs(run.errors[-1, 2]) < 0.4 * abs(bias) * 20 and run.nees < 3


@pytest.mark.parametrize(
    ("motion", "wheels"),
    [
        (lambda t: (0.5, 0.3), lambda t, v, w: (v, 1.7 * w)),
        pytest.param(one_way, skidding, marks=slow),
        pytest.param(
            lambda t: (0.5 + 0.3 * np.sin(t / 2), 0), lambda t, v, w: (v, 0.08 * v), marks=slow
        ),
    ],
    ids=["circles", "skids", "veers"],
)
def test_bad_wheels_that_never_rest_do_not_pull_a_good_gyro(motion, wheels):
    rover = Rover(20, motion=motion, wheels=wheels)
    run = run_of(rover, rover.imu(20, bias=0))
    assert abs(run.errors[-1, 2]) < 0.05 and run.nees < 3


def test_odometry_that_leaves_its_turn_rate_at_zero_shows_no_bias():
    rover = Rover(8, motion=lambda t: (0.5, 0.3), wheels=lambda t, v, w: (v, 0 * w))
    run = Filtered(rover, merged(rover.odometry(20, noise=(0, 0)), rover.imu(20, bias=0)))
    assert abs(run.errors[-1, 2]) < 0.1


@pytest.mark.parametrize(
    ("motion", "start", "end", "zeros"),
    [(bend, 5, 99, True), (weave, 0, 99, True), (weave, 3, 99, False), (bend, 4, 7, True)],
)
def test_a_stuck_gyro_is_reported_and_left_out_until_it_moves_again(motion, start, end, zeros):
    rover = Rover(10, motion=motion, wheels=exact)
    imu = list(rover.imu(20, bias=0))
    stuck = [a.signal for a in imu if start <= a.time / SECOND < end]
    for signal in stuck:
        signal.angular_velocity[:] = 0 if zeros else stuck[0].angular_velocity
    run = run_of(rover, imu)
    assert abs(run.errors[-1, 2]) < 0.08 and np.hypot(*run.errors[-1, :2]) < 0.2 and run.nees < 3
    assert ("the gyro is stuck" in run.health.alarm) == (end > 10)


@pytest.mark.parametrize(("noise", "resolution"), [(0, 1e-9), (0.003, 0.01)])
def test_a_simulated_or_coarse_gyro_that_repeats_itself_is_believed(noise, resolution):
    rover = Rover(10, motion=bend, wheels=skidding)
    imu = list(rover.imu(20, bias=0, noise=noise))
    for spin in (a.signal.angular_velocity for a in imu):
        spin[:] = resolution * np.round(spin / resolution)
    run = run_of(rover, imu)
    assert abs(run.errors[-1, 2]) < 0.04 and not run.health.alarm


@pytest.mark.parametrize(
    ("angles", "accelerometer", "wheels"),
    [
        ((np.pi / 2, 0, 0), "in g", exact),
        ((np.pi, 0, 1), "none", skidding),
        ((0, 0, 0), "none", skidding),
        pytest.param((0.4, -1.2, 2), "without gravity", exact, marks=slow),
    ],
)
def test_the_wheels_show_which_way_is_up_if_gravity_does_not(angles, accelerometer, wheels):
    rover = Rover(10, motion=bend, wheels=wheels)
    imu = list(rover.imu(20, angles, bias=0.01))
    at_rest = imu[0].signal.linear_acceleration.copy()
    for signal in (a.signal for a in imu):
        if accelerometer == "in g":
            signal.linear_acceleration /= 9.81
        elif accelerometer == "none":
            signal.linear_acceleration_covariance[0, 0] = -1
        else:
            signal.linear_acceleration -= at_rest
    run = run_of(rover, imu)
    assert abs(run.errors[-1, 2]) < 0.15 and run.nees < 3
