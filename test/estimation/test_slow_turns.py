"""A turn on the spot that is no faster than the wheels' noise is not the gyro's bias."""

import numpy as np
import pytest
from rover import Filtered, Rover, merged


def turned(rate, start, seed, overstated=1.0, noise=(0.01, 0.02)):
    rover = Rover(
        20,
        seed,
        motion=lambda t: (0, rate * np.clip(t - start, 0, 1)),
        wheels=lambda t, v, w: (v, overstated * w),
    )
    return Filtered(rover, merged(rover.odometry(20, noise=noise), rover.imu(20, bias=0.005)))


@pytest.mark.parametrize(("rate", "start"), [(0.02, 3), (-0.015, -1)])
@pytest.mark.parametrize("seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in (1, 2, 3))])
def test_most_of_a_slow_turn_is_kept_and_the_covariance_covers_the_rest(rate, start, seed):
    run = turned(rate, start, seed)
    assert abs(run.errors[-1, 2]) < 0.3 * abs(rate) * (20 - start) and run.nees < 4


def test_wheels_that_skid_in_a_slow_turn_do_not_pull_the_gyro():
    assert abs(turned(0.02, 3, 0, overstated=1.9, noise=(0.002, 0.005)).errors[-1, 2]) < 0.04
