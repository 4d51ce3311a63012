"""Take the chosen fields of any robot's messages, in the axes of its base."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import quat
from robot_dynamics.core.messages.layout import NOT_GIVEN
from robot_dynamics.core.signals import (
    EMPTY,
    UNKNOWN_VARIANCE,
    Array,
    Imu,
    Mask,
    Odometry,
    is_rotation,
)
from robot_dynamics.core.tf.reframing import mounted_imu
from robot_dynamics.estimation.kinematic.model import OFF_PLANE
from robot_dynamics.estimation.kinematic.mount import UpFinder
from robot_dynamics.estimation.settings import IMU_FIELDS, ODOMETRY_FIELDS, EkfSettings

_FLAT_VARIANCES = np.square((0.05, 0.05, 0.05, 0.02, 0.1, 0.1))  # It may be on a ramp.
_IMU_TILTS = [0, 1, 5, 6, 7]  # Of an IMU's nine rows, those that a plane leaves out.
_SIDE_SLIP_STD = 0.05  # [m/s]
_NEW_MOUNT_ANGLE = 0.25  # [rad] between two mounts that are not the same one
_MAX_TILT = 0.5  # [rad] by which no slope or acceleration tilts gravity for long
_MAX_POSITION = 1e9  # [m]
_PLACEHOLDER = 100.0  # The least variance that drivers give to an axis that they do not measure.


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


class Fields:
    """The choice of fields. What is not chosen gets UNKNOWN_VARIANCE, and may hold anything.

    The IMU's mount is the one in the settings. Without that it is the one from tf, which has then
    turned the samples already. Without that the vertical is found from the samples, if the robot
    is known to be level. Any but a planar filter keeps the base's axes unless they are far off.
    """

    def __init__(self, settings: EkfSettings, gravity: float) -> None:
        self.odometry_rows = _chosen(settings.odom_fields, ODOMETRY_FIELDS, "odom_fields")
        self.imu_rows = _chosen(settings.imu_fields, IMU_FIELDS, "imu_fields")
        self._planar, self._position = settings.planar, settings.imu_position
        if self._planar:
            self.imu_rows[_IMU_TILTS] = False
        self._T_BS: Array | None = None  # What turns the samples into the base's axes.
        if (angles := settings.imu_orientation) is not None:
            q_BS = rotations.from_angles(*angles) if len(angles) == 3 else quat(np.array(angles), 0)
            if not any(q_BS):
                raise InputError("a zero quaternion is no rotation.", "imu_orientation")
            self._T_BS = pose_of(np.zeros(3), rotations.normalize(q_BS))
        self._finder = UpFinder(gravity) if angles is None else None
        self._level = self._planar
        self.tilt = 0.0  # [rad] from the IMU's z axis to the vertical, as the samples have shown it
        self._lever_arm = EMPTY  # As tf has it.
        self._imu_rows = self.imu_rows

    @property
    def missed_turn(self) -> float:
        """The turn [rad] that the gyro may have missed before the wheels showed its mount."""
        return self._finder.missed_turn if self._finder else 0.0

    def odometry(self, given: Odometry) -> Odometry:
        """With `planar`, its pose is level and at a height of zero."""
        C = np.zeros((12, 12))
        C[:6, :6], C[6:, 6:] = given.pose_covariance, given.twist_covariance
        unwanted = ~self.odometry_rows | (C.diagonal() >= UNKNOWN_VARIANCE)
        # Nothing would hold the height of odometry that leaves out all but the plane.
        no_height = C[8, 8] >= _PLACEHOLDER and (unwanted[2] or C[2, 2] >= _PLACEHOLDER)
        level = not (given.pose[3:5].any() or given.twist[2:5].any())
        flat, self._level = no_height and level, self._planar or level
        unwanted[OFF_PLANE] |= self._planar or flat
        C, pose, twist = _without(C, unwanted), given.pose.copy(), given.twist.copy()
        pose[:3][unwanted[:3] & ~(np.abs(pose[:3]) < _MAX_POSITION)] = twist[unwanted[6:]] = 0.0
        if self._finder and not unwanted[11] and abs(twist[5]) < _PLACEHOLDER:
            self._finder.take_wheels(given.stamp, *twist[::5].tolist())
        valid = is_rotation(pose[3:])
        if unwanted[3:6].all() and not valid:
            pose[3:], valid = (0.0, 0.0, 0.0, 1.0), True
        if self._planar and valid:
            yaw = rotations.heading(rotations.normalize(quat(pose, 3)))
            pose[2:] = 0.0, *rotations.about_z(yaw)
        elif flat and valid:
            C[OFF_PLANE, OFF_PLANE] = _FLAT_VARIANCES
        if (self._planar or flat) and unwanted[[0, 1, 7]].all() and not unwanted[6]:
            C[7, 7] = _SIDE_SLIP_STD**2  # Wheels that give only their speed do not slide sideways.
        return Odometry(given.stamp, pose, twist, C[:6, :6].copy(), C[6:, 6:].copy())

    def remount(self, given: Imu) -> bool:
        """Learn the mount from a sample. Return whether earlier samples were in other axes."""
        if len(given.lever_arm) != len(self._lever_arm):
            self._lever_arm, self._imu_rows = given.lever_arm, self.imu_rows
            if self._finder:
                self._finder, self._T_BS, self.tilt = None, None, 0.0
            return True
        if not (self._finder and self._level and (change := self._finder.take(given))):
            return False
        tilt = math.acos(min(1.0, max(-1.0, self._finder.up_S[2])))
        self._imu_rows = self.imu_rows.copy()
        if not self._planar and tilt < _MAX_TILT:
            changed, self._T_BS, self.tilt = self._T_BS is not None, None, 0.0
            return changed
        change = change if self.tilt else tilt
        self._T_BS, self.tilt = pose_of(np.zeros(3), self._finder.q_BS), tilt
        if (
            tilt > _NEW_MOUNT_ANGLE
        ):  # Nothing says which way is forward, so only the vertical is of use.
            self._imu_rows[[0, 1, 3, 4, 5, 6, 7]] = False
        return change > _NEW_MOUNT_ANGLE

    def imu(self, given: Imu) -> Imu:
        """A first variance of -1 says that the IMU lacks that field."""
        imu = given if self._T_BS is None else mounted_imu(given, self._T_BS)
        rows = self._imu_rows
        spin = _wanted(imu.angular_velocity, imu.angular_velocity_covariance, rows[:3])
        force = _wanted(imu.linear_acceleration, imu.linear_acceleration_covariance, rows[3:6])
        q_WB = noise = EMPTY
        if rows[6:].any() and is_rotation(imu.orientation):
            q_WB = np.array(rotations.normalize(quat(imu.orientation, 0)))
            noise = _without(imu.orientation_covariance, ~rows[6:])
        p_BS = self._lever_arm if self._position is None else np.array(self._position)
        p_BS = p_BS if p_BS.any() and rows[3:6].any() else EMPTY  # Only a force depends on it.
        return Imu(given.stamp, spin[0], force[0], spin[1], force[1], q_WB, noise, p_BS)


def _wanted(values: Array, C: Array, rows: Mask) -> tuple[Array, Array]:
    if C[0, 0] == NOT_GIVEN:
        return np.zeros(3), UNKNOWN_VARIANCE * np.eye(3)
    unwanted = ~rows | (C.diagonal() >= UNKNOWN_VARIANCE)
    return np.where(unwanted & ~(np.abs(values) < _PLACEHOLDER), 0.0, values), _without(C, unwanted)
