"""Making a covariance of whatever a message claims for one."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import EMPTY, UNKNOWN_VARIANCE, Array, Imu, Odometry
from robot_dynamics.sensors import coordinates
from robot_dynamics.sensors.measurement import MIN_VARIANCE
from robot_dynamics.sensors.odometry import OdometrySettings

_ROUNDING = 1e-5  # of a correlation, as single precision leaves it


class _Field:
    """One covariance of a sensor's messages, or its variances alone."""

    def __init__(self, name: str, *stds: float) -> None:
        self.name = name
        self._usual = np.maximum(np.repeat(stds, 3 if len(stds) > 1 else 1) ** 2, MIN_VARIANCE)
        self.seen, self.claim = EMPTY, b""  # The last claim, and its bytes.
        self.mended: Array | None = None  # What stands for it, if it is bad.
        self._sound = EMPTY  # The last variances that were.

    def judge(self, C: Array) -> str:
        """Take a new claim, and say what is wrong with it."""
        self.claim, self.mended = C.tobytes(), None
        claimed = C.diagonal() if C.ndim == 2 else C
        if not C.size or np.isnan(C).any():  # The signal is then dropped as a whole.
            return ""
        good, fault = claimed > 0, ""
        if len(self._sound) != len(claimed):
            self._sound = np.resize(self._usual, len(claimed))
        self._sound = variances = np.where(good, np.minimum(claimed, UNKNOWN_VARIANCE), self._sound)
        if not good.all():
            fault = "has a negative variance" if claimed.min() < 0 else "has a zero variance"
        told = good & (claimed < UNKNOWN_VARIANCE)
        mended = np.diag(variances) if C.ndim == 2 else variances
        if np.count_nonzero(C) > np.count_nonzero(claimed) and told.any():
            square, stds = np.ix_(told, told), np.sqrt(variances[told])
            if flaw := _flaw(C[square] / np.outer(stds, stds)):
                fault = fault or flaw
            else:
                mended[square] = C[square]
        if fault or not told.all():
            self.mended = mended
        return fault


def _flaw(correlations: Array) -> str:
    if not np.abs(correlations).max() < 1.0 + _ROUNDING:
        return "is not positive definite"
    if np.abs(correlations - correlations.T).max() > _ROUNDING:
        return "is not symmetric"
    return "is not positive definite" * bool(np.linalg.eigvalsh(correlations)[0] < -_ROUNDING)


class Covariances:
    """Mends those of one sensor. `report(field, fault)` hears of each new claim that is wrong.

    A variance that is zero, which in ROS says that it is not known, or negative gives way to the
    last sound one, or else to the noise that the scenario gives the sensor. Correlations that
    cannot be are left out.
    """

    def __init__(self, channel: Channel, report: Callable[[str, str], None]) -> None:
        self._report, self._fields, declared = report, [], channel.sensor.settings
        if channel.signal is Odometry:
            odom = declared if isinstance(declared, OdometrySettings) else None
            odom = odom or OdometrySettings()
            self._fields += [
                _Field("pose_covariance", odom.position_std, odom.orientation_std),
                _Field("twist_covariance", odom.velocity_std, odom.angular_velocity_std),
            ]
        elif channel.signal is Imu:
            imu = declared
            self._fields += [
                _Field("angular_velocity_covariance", imu.gyro_std),
                _Field("linear_acceleration_covariance", imu.accelerometer_std),
            ]
        elif channel.sensor.noise_fields:
            std = declared.std
            self._fields.append(
                _Field("effort", std if isinstance(std, float) else coordinates.STD)
            )

    def mended(self, signal: Any) -> Any:
        """Return the signal, or a copy with sound covariances."""
        for field in self._fields:
            C = getattr(signal, field.name)
            if C is not field.seen:  # Offline, a sensor sends one array again and again.
                field.seen = C
                if C.tobytes() != field.claim and (fault := field.judge(C)):
                    self._report(field.name, fault)
            if field.mended is not None:
                signal = copy.copy(signal)
                setattr(signal, field.name, field.mended)
        return signal
