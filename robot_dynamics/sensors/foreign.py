"""The odometry and the IMU of a robot that is not ours, as measurements of the inertial model.

The model's body is the IMU's place on the robot, in the axes of the robot's base. So a lever arm
needs no angular acceleration. A row whose variance is UNKNOWN_VARIANCE is not measured.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.geometry import rotations
from robot_dynamics.geometry.rotations import about_z, heading, multiply, quat, rotate, unrotate
from robot_dynamics.geometry.space import StateSpace
from robot_dynamics.geometry.vectors import add, cross, put, sub, vec
from robot_dynamics.jit import Array, kernel
from robot_dynamics.models.free_body import D_ORIENTATION, ORIENTATION, POSITION, VELOCITY
from robot_dynamics.models.inertial import GYRO_BIAS, READINGS
from robot_dynamics.sensors.body import differences
from robot_dynamics.sensors.imu import tilted, usable_imu
from robot_dynamics.sensors.measurement import Measurement
from robot_dynamics.sensors.odometry import usable_odometry
from robot_dynamics.signals import UNKNOWN_VARIANCE, Imu, Odometry, finite

_WIDE = np.repeat((300.0, 3.0), 3) ** 2  # of a pose that the first measurement is to decide
_ORIENTATION_STD = 0.02  # [rad], if an IMU gives no variance with it
_LOITERING = 25.0  # [m²/s²] a sample: how loosely an IMU alone is taken to stay where it is


@kernel
def _odometries(xs: Array, p_BS: Array, out: Array) -> None:
    for k in range(len(xs)):
        x, row, arm = xs[k], out[k], vec(p_BS, 0)
        q_WB, w_B = quat(x, ORIENTATION), sub(vec(x, READINGS), vec(x, GYRO_BIAS))
        put(row, 0, sub(vec(x, POSITION), rotate(q_WB, arm)))
        rotations.put_quat(row, 3, q_WB)
        put(row, 7, sub(unrotate(q_WB, vec(x, VELOCITY)), cross(w_B, arm)))
        put(row, 10, w_B)


class ForeignOdometry(Measurement):
    """Its poses are in a frame O, which is turned about the vertical and shifted in the world."""

    reopens = True

    def __init__(self, space: StateSpace, p_BS: Array, gated: bool) -> None:
        super().__init__(space)
        self._p_BS, self.gated = p_BS, gated
        self._errors = space.slices["wheel_errors"]
        self.anchor(None)

    def anchor(self, p_WB: Array | None, yaw: float = 0.0, pose_O: Array | None = None) -> None:
        """Place O so that a pose in it has this position and heading; default: the next start's.

        Without a position, O is the world.
        """
        self._wanted = None if p_WB is None or pose_O is not None else (p_WB, yaw)
        self._q_WO, self._p_WO = about_z(0.0), (0.0, 0.0, 0.0)
        if p_WB is not None and pose_O is not None:
            self._q_WO = about_z(yaw - heading(rotations.normalize(quat(pose_O, 3))))
            self._p_WO = sub(vec(p_WB, 0), rotate(self._q_WO, vec(pose_O, 0)))

    def odometries(self, xs: Array) -> Array:
        """Return the base's pose (7) and its twist in its own frame (6) for each row of xs."""
        out = np.empty((len(xs), 13))
        _odometries(xs, self._p_BS, out)
        return out

    def usable(self, signal: Odometry) -> bool:
        return usable_odometry(signal) and bool(_told(signal).any())

    def covariance(self, signal: Odometry) -> Array:
        R, told = np.zeros((12, 12)), _told(signal)
        turn = np.kron(np.eye(2), _matrix(self._q_WO))
        R[:6, :6], R[6:, 6:] = signal.pose_covariance, signal.twist_covariance
        if told[:6].all():
            R[:6, :6] = turn @ R[:6, :6] @ turn.T
        return R[np.ix_(told, told)]

    def residuals(self, signal: Odometry, xs: Array, u: Array) -> Array:
        expected, errors = self.odometries(xs), xs[:, self._errors].T
        speed, turning = expected[:, 7].copy(), expected[:, 12]
        expected[:, 7] += errors[0] * speed
        expected[:, 12] += errors[1] * turning + errors[2] * speed
        measured = np.array((*self._in_world(signal.pose), *signal.twist))
        return np.ascontiguousarray(differences(measured, expected)[:, _told(signal)])

    def guess(self, signal: Odometry, x: Array) -> None:
        if self._wanted:
            self.anchor(*self._wanted, signal.pose)
        pose, twist = self._in_world(signal.pose), signal.twist * _told(signal)[6:]
        q_WB, arm = pose[3:], vec(self._p_BS, 0)
        put(x, POSITION, add(pose[:3], rotate(q_WB, arm)))
        rotations.put_quat(x, ORIENTATION, q_WB)
        put(x, VELOCITY, rotate(q_WB, add(vec(twist, 0), cross(vec(twist, 3), arm))))
        put(x, READINGS, add(vec(twist, 3), vec(x, GYRO_BIAS)))

    def doubt(self, signal: Odometry, P: Array) -> Array:
        """What it does not measure of the pose counts from the start, so it is known there."""
        P, turns = P.copy(), np.s_[D_ORIENTATION : D_ORIENTATION + 3]
        P[:6, :6] += np.diag(_WIDE * _told(signal)[:6])
        R_WB = _matrix(self._in_world(signal.pose)[3:])
        P[turns, turns] = R_WB.T @ P[turns, turns] @ R_WB
        return P

    def _in_world(self, pose_O: Array) -> Any:
        position = add(self._p_WO, rotate(self._q_WO, vec(pose_O, 0)))
        return *position, *multiply(self._q_WO, rotations.normalize(quat(pose_O, 3)))


def _told(odometry: Odometry) -> Any:
    variances = odometry.pose_covariance.diagonal(), odometry.twist_covariance.diagonal()
    return np.concatenate(variances) < UNKNOWN_VARIANCE


def _matrix(q: rotations.Quat) -> Array:
    return np.array([unrotate(q, axis) for axis in ((1.0, 0, 0), (0, 1.0, 0), (0, 0, 1.0))])


class ForeignImu(Measurement):
    """Its signals are in the base's axes. While it `starts` the filter, there is no odometry."""

    gated = False
    rank = 2

    def __init__(self, space: StateSpace) -> None:
        super().__init__(space)
        self.north: float | None = None  # [rad] from its zero of heading to the filter's, if known

    def usable(self, signal: Imu) -> bool:
        return usable_imu(signal) and finite(signal.orientation, signal.orientation_covariance)

    def covariance(self, signal: Imu) -> Array:
        variances = self._variances(signal)
        return np.diag(variances[variances < UNKNOWN_VARIANCE])

    def residuals(self, signal: Imu, xs: Array, u: Array) -> Array:
        rows, readings = np.zeros((len(xs), 12)), xs[:, READINGS : READINGS + 6]
        rows[:, :3] = signal.angular_velocity - readings[:, :3]
        rows[:, 3:6] = signal.linear_acceleration - readings[:, 3:]
        if len(signal.orientation):
            measured = np.zeros(13)
            measured[3:7] = multiply(about_z(self.north or 0.0), quat(signal.orientation, 0))
            rows[:, 6:9] = differences(measured, np.ascontiguousarray(xs[:, :13]))[:, 3:6]
        rows[:, 9:] = -xs[:, VELOCITY : VELOCITY + 3]
        return np.ascontiguousarray(rows[:, self._variances(signal) < UNKNOWN_VARIANCE])

    def guess(self, signal: Imu, x: Array) -> None:
        if (signal.linear_acceleration_covariance.diagonal() < UNKNOWN_VARIANCE).all():
            q_WB = tilted(vec(signal.linear_acceleration, 0), heading(quat(x, ORIENTATION)))
            rotations.put_quat(x, ORIENTATION, q_WB)

    def _variances(self, signal: Imu) -> Array:
        variances = np.full(12, UNKNOWN_VARIANCE)
        variances[:3] = signal.angular_velocity_covariance.diagonal()
        variances[3:6] = signal.linear_acceleration_covariance.diagonal()
        if len(signal.orientation) and self.north is not None:
            claimed = signal.orientation_covariance.diagonal()
            variances[6:9] = np.where(claimed > 0, claimed, _ORIENTATION_STD**2)
        if self.starts:
            variances[9:] = _LOITERING
        return variances
