"""Passing a foreign robot's twists and IMU readings through the spike gate and the noise meter."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, rotate
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Array, Imu, Odometry
from robot_dynamics.estimation.odom_imu.measurements import imu_variances
from robot_dynamics.estimation.spikes import NoiseMeter, SpikeGate

# What counts as much as 1 rad/s for the gate: of the gyro, of the accelerometer [m/s²], and of the
# body's x and z axes as the IMU's orientation has them.
_IMU_SCALES = np.repeat((1.0, 50.0, 0.3, 0.3), 3)
_PLACEHOLDER = 1.0  # [m²/s² or rad²/s²]. No twist is noisier, so a driver that says so is guessing.


class Screen:
    """The spike gate and the noise meter of one sensor.

    Only a `planar` robot has its IMU's noise measured. For any other, the process noise allows for
    vibration, and a brisk motion would be mistaken for noise.
    """

    def __init__(self, sigmas: float, planar: bool) -> None:
        self._planar = planar
        self._gate, self._meter = SpikeGate(sigmas), NoiseMeter(6)

    def take(self, signal: Odometry | Imu) -> tuple[list[Any], int]:
        """Return the samples that are now believed, and how many have proved to be outliers."""
        if isinstance(signal, Odometry):
            variances = signal.twist_covariance.diagonal()
            passed, outliers = self._gate.take(signal, _given(signal.twist, variances), variances)
            passed = [self._with_twist_noise(odometry) for odometry in passed]
        else:
            variances, values = imu_variances(signal), np.zeros(12)
            values[:6] = _given(_readings(signal), variances[:6])
            if len(signal.orientation):
                q_NB = quat(signal.orientation, 0)
                values[6:] = *rotate(q_NB, (1.0, 0.0, 0.0)), *rotate(q_NB, (0.0, 0.0, 1.0))
            variances = np.append(variances, variances[6:]) / _IMU_SCALES**2
            passed, outliers = self._gate.take(signal, values / _IMU_SCALES, variances)
            passed = [self._with_imu_noise(imu) for imu in passed] if self._planar else passed
        return passed, outliers

    def _with_twist_noise(self, odometry: Odometry) -> Odometry:
        C = odometry.twist_covariance
        claimed = C.diagonal()
        capped = np.where(claimed < UNKNOWN_VARIANCE, np.minimum(claimed, _PLACEHOLDER), claimed)
        variances = self._meter.variances(_given(odometry.twist, claimed), capped)
        return replace(odometry, twist_covariance=_with_variances(C, variances))

    def _with_imu_noise(self, imu: Imu) -> Imu:
        claimed = imu_variances(imu)[:6]
        variances = self._meter.variances(_given(_readings(imu), claimed), claimed)
        return replace(
            imu,
            angular_velocity_covariance=np.diag(variances[:3]),
            linear_acceleration_covariance=np.diag(variances[3:]),
        )


def _readings(imu: Imu) -> Array:
    return np.concatenate((imu.angular_velocity, imu.linear_acceleration))


def _given(values: Array, variances: Array) -> Array:
    return np.where(variances < UNKNOWN_VARIANCE, values, 0.0)


def _with_variances(C: Array, variances: Array) -> Array:
    """Return a covariance with the same correlations."""
    if math.dist(C.diagonal().tolist(), variances.tolist()) == 0:
        return C
    factors = np.sqrt(variances / C.diagonal())
    return C * np.outer(factors, factors)
