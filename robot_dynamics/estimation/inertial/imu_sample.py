"""An IMU's sample as one row of numbers, in the order of its signal's arrays."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.signals import Array, Imu

# Where each array begins. The covariances are 3 × 3.
RATE, FORCE, RATE_COVARIANCE, FORCE_COVARIANCE, SIZE = 0, 3, 6, 15, 24


def write_sample(imu: Imu, out: Array) -> Array:
    """Write a signal into a row, and return that."""
    covariances = imu.angular_velocity_covariance, imu.linear_acceleration_covariance
    arrays = imu.angular_velocity, imu.linear_acceleration, *covariances
    return np.concatenate(arrays, axis=None, out=out)


def read_sample(stamp: int, sample: Array) -> Imu:
    """Return a new signal with the values of a row."""
    own = sample[:SIZE].copy()
    covariances = own[RATE_COVARIANCE:].reshape(2, 3, 3)
    return Imu(stamp, own[RATE:FORCE], own[FORCE:RATE_COVARIANCE], covariances[0], covariances[1])
