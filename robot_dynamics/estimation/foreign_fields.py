"""Taking the chosen fields of a foreign robot's messages, in the axes of its base."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from robot_dynamics.errors import InputError, choices
from robot_dynamics.estimation.settings import IMU_FIELDS, ODOMETRY_FIELDS, EkfSettings
from robot_dynamics.geometry import rotations
from robot_dynamics.geometry.rotations import quat
from robot_dynamics.signals import (
    EMPTY,
    UNKNOWN_VARIANCE,
    Array,
    Imu,
    Mask,
    Odometry,
    finite,
    is_rotation,
)

# Of an odometry's twelve rows, those that stay zero on a plane, and how nearly they do.
_OFF_PLANE, _FLAT = [2, 3, 4, 8, 9, 10], 1e-3**2
_FAIRLY_FLAT = np.square((0.05, 0.05, 0.05, 0.02, 0.1, 0.1))  # It may be on a ramp.
_SHARE = 1e-3  # of an IMU's axis in one of the base's, below which it does not count
_HUGE = 100.0  # The least variance that drivers give to an axis that they do not measure.


def _chosen(given: Sequence[str], fields: Sequence[str], key: str) -> Mask:
    """Return, for each axis of each field, whether it is named."""
    axes = [f"{field}.{axis}" for field in fields for axis in "xyz"]
    for name in set(given) - {*fields, *axes}:
        raise InputError(f"unknown field '{name}'. {choices(name, [*fields, *axes])}", key)
    if not given:
        sensor = key.removesuffix("_fields")
        raise InputError(f"no field is chosen. To do without it, set sensors.{sensor}: null.", key)
    return np.array([axis in given or axis[:-2] in given for axis in axes])


def _without(C: Array, unwanted: Mask) -> Array:
    """Return a covariance that says nothing on these axes."""
    C = C.copy()
    C[unwanted] = C[:, unwanted] = 0.0
    C[unwanted, unwanted] = UNKNOWN_VARIANCE
    return C


class Chooser:
    """What is not chosen gets UNKNOWN_VARIANCE, and may hold anything."""

    def __init__(self, settings: EkfSettings) -> None:
        self.odometry_rows = _chosen(settings.odom_fields, ODOMETRY_FIELDS, "odom_fields")
        self.imu_rows = _chosen(settings.imu_fields, IMU_FIELDS, "imu_fields")
        self._planar, angles = settings.planar, settings.imu_orientation
        q_BS = rotations.from_angles(*angles) if len(angles) == 3 else quat(np.array(angles), 0)
        if not any(q_BS):
            raise InputError("a zero quaternion is no rotation.", "imu_orientation")
        self._q_SB = rotations.inverse(rotations.normalize(q_BS))
        self._R_BS = np.array([rotations.rotate(self._q_SB, tuple(axis)) for axis in np.eye(3)])

    def odometry(self, given: Odometry) -> Odometry:
        """With `planar`, it also says that the robot is level, and at a height of zero."""
        C = np.zeros((12, 12))
        C[:6, :6], C[6:, 6:] = given.pose_covariance, given.twist_covariance
        unwanted = ~self.odometry_rows | (C.diagonal() >= UNKNOWN_VARIANCE)
        # Nothing would hold the height of odometry that leaves out all but the plane.
        no_height = C[8, 8] >= _HUGE and (unwanted[2] or C[2, 2] >= _HUGE)
        flat = no_height and not (given.pose[3:5].any() or given.twist[2:5].any())
        unwanted[_OFF_PLANE] |= self._planar or flat
        C, pose, twist = _without(C, unwanted), given.pose.copy(), given.twist.copy()
        pose[:3][unwanted[:3] & ~np.isfinite(pose[:3])] = twist[unwanted[6:]] = 0.0
        sound = is_rotation(pose[3:])
        if unwanted[3:6].all() and not sound:
            pose[3:], sound = (0.0, 0.0, 0.0, 1.0), True
        if self._planar and sound:
            yaw = rotations.heading(rotations.normalize(quat(pose, 3)))
            pose[2:], C[_OFF_PLANE, _OFF_PLANE] = (0.0, *rotations.about_z(yaw)), _FLAT
        elif flat and sound:
            C[_OFF_PLANE, _OFF_PLANE] = _FAIRLY_FLAT
        return Odometry(given.stamp, pose, twist, C[:6, :6].copy(), C[6:, 6:].copy())

    def imu(self, given: Imu) -> Imu:
        """A first variance of -1 says that the IMU lacks that field."""
        spin, spin_noise = self._turned(
            given.angular_velocity, given.angular_velocity_covariance, self.imu_rows[:3]
        )
        force, force_noise = self._turned(
            given.linear_acceleration, given.linear_acceleration_covariance, self.imu_rows[3:6]
        )
        q_WB = noise = EMPTY
        if self.imu_rows[6:].any() and is_rotation(given.orientation):
            q_WS = rotations.normalize(quat(given.orientation, 0))
            q_WB = np.array(rotations.multiply(q_WS, self._q_SB))
            noise = _without(given.orientation_covariance, ~self.imu_rows[6:])
        return Imu(given.stamp, spin, force, spin_noise, force_noise, q_WB, noise)

    def _turned(self, values: Array, C: Array, wanted: Mask) -> tuple[Array, Array]:
        R = self._R_BS
        if C[0, 0] == -1.0:
            return np.zeros(3), UNKNOWN_VARIANCE * np.eye(3)
        lacking = C.diagonal() >= UNKNOWN_VARIANCE
        if not finite(values, C):  # A NaN would spread to all axes, even from one that is unused.
            unused = wanted @ np.abs(R) < _SHARE
            lacking |= unused & ~np.isfinite(values + C.diagonal())
        if lacking.any():  # An axis of the base that has a share of such an axis is lost with it.
            wanted = wanted & (np.abs(R) @ lacking < _SHARE)
            values, C = np.where(lacking, 0.0, values), np.where(lacking | lacking[:, None], 0.0, C)
        values = R @ values
        values[~wanted & ~np.isfinite(values)] = 0.0
        return values, _without(R @ C @ R.T, ~wanted)
