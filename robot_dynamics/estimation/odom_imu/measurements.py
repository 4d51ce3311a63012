"""The odometry and the IMU of a robot that is not ours, as measurements of the odometric model.

The model's body is the IMU's place on the robot, in the axes of the robot's base. So a lever arm
needs no angular acceleration. A row whose variance is UNKNOWN_VARIANCE is not measured.
"""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.rotations import about_z, inverse, multiply, quat, rotate
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.geometry.vectors import cross, put, sub, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Imu, Mask, Odometry, finite
from robot_dynamics.estimation.odom_imu.model import FORCE, GYRO, NORTH, ODOM_SPIN, USES_ODOM, spin
from robot_dynamics.models.free_body import ORIENTATION, POSITION, VELOCITY
from robot_dynamics.sensors.imu import usable_imu
from robot_dynamics.sensors.measurement import Measurement, neighbours, slopes
from robot_dynamics.sensors.odometry import differences, usable_odometry

_ORIENTATION_STD = 0.02  # [rad], if an IMU gives no variance with it
_AT_REST = 25.0  # [m²/s²] a sample: how loosely an IMU alone is taken to stay where it is


def measured_rows(odometry: Odometry) -> Mask:
    """Return which of its twelve rows, of the pose and then the twist, an odometry measures."""
    variances = odometry.pose_covariance.diagonal(), odometry.twist_covariance.diagonal()
    return np.concatenate(variances) < UNKNOWN_VARIANCE


def imu_variances(imu: Imu) -> Array:
    """Return the variances of an IMU's angular velocity, specific force and orientation, (9,)."""
    variances = np.full(9, UNKNOWN_VARIANCE)
    variances[:3] = imu.angular_velocity_covariance.diagonal()
    variances[3:6] = imu.linear_acceleration_covariance.diagonal()
    if len(imu.orientation):
        claimed = imu.orientation_covariance.diagonal()
        variances[6:] = np.where(claimed > 0, claimed, _ORIENTATION_STD**2)
    return variances


@kernel
def _odometries(xs: Array, u: Array, p_BS: Array, out: Array) -> None:
    for k in range(len(xs)):
        x, row, arm = xs[k], out[k], vec(p_BS, 0)
        q_WB, w_B = quat(x, ORIENTATION), spin(x, u)
        put(row, 0, sub(vec(x, POSITION), rotate(q_WB, arm)))
        rotations.put_quat(row, 3, q_WB)
        put(row, 7, sub(vec(x, VELOCITY), cross(w_B, arm)))
        put(row, 10, w_B)


class ForeignOdometry(Measurement):
    """Its poses are in the filter's world. `p_BS` [m] is where the IMU is on the base."""

    reopens = True

    def __init__(self, space: StateSpace) -> None:
        super().__init__(space)
        self.p_BS = np.zeros(3)

    def odometries(self, xs: Array, u: Array) -> Array:
        """Return the base's pose (7) and its twist in its own frame (6) for each row of xs."""
        out = np.empty((len(xs), 13))
        _odometries(xs, u, self.p_BS, out)
        return out

    def usable(self, signal: Odometry) -> bool:
        return usable_odometry(signal) and bool(measured_rows(signal).any())

    def covariance(self, signal: Odometry) -> Array:
        R, rows = np.zeros((12, 12)), measured_rows(signal)
        R[:6, :6], R[6:, 6:] = signal.pose_covariance, signal.twist_covariance
        return np.ascontiguousarray(R[rows][:, rows])

    def residuals(self, signal: Odometry, xs: Array, u: Array) -> Array:
        expected = self.odometries(xs, u)
        expected[:, 10:] = xs[:, ODOM_SPIN : ODOM_SPIN + 3]
        measured = np.concatenate((signal.pose, signal.twist))
        return np.ascontiguousarray(differences(measured, expected)[:, measured_rows(signal)])


@kernel
def _imu_residuals(readings: Array, xs: Array, out: Array) -> None:
    q_NB = quat(readings, 6)
    for k in range(len(xs)):
        x, row = xs[k], out[k]
        put(row, 0, sub(vec(readings, 0), vec(x, GYRO)))
        put(row, 3, sub(vec(readings, 3), vec(x, FORCE)))
        q_WB = multiply(about_z(x[NORTH]), q_NB)
        put(row, 6, rotations.log(multiply(q_WB, inverse(quat(x, ORIENTATION)))))
        put(row, 9, sub((0.0, 0.0, 0.0), vec(x, VELOCITY)))


class ForeignImu(Measurement):
    """Its signals are in the base's axes. Without odometry it also says that the robot is slow.

    That lets gravity show the tilt.
    """

    rank = 2

    def usable(self, signal: Imu) -> bool:
        return usable_imu(signal) and finite(signal.orientation, signal.orientation_covariance)

    def covariance(self, signal: Imu) -> Array:
        return np.diag(np.append(imu_variances(signal), (_AT_REST,) * 3))

    def residuals(self, signal: Imu, xs: Array, u: Array) -> Array:
        q_NB = signal.orientation if len(signal.orientation) else (0.0, 0.0, 0.0, 1.0)
        readings = np.concatenate((signal.angular_velocity, signal.linear_acceleration, q_NB))
        out = np.empty((len(xs), 12))
        _imu_residuals(readings, xs, out)
        return out

    def linearize(self, signal: Imu, x: Array, u: Array) -> tuple[Array, Array, Array]:
        R = self.covariance(signal)
        rows = R.diagonal() < UNKNOWN_VARIANCE
        rows[9:] = rows[3:6] & (not u[USES_ODOM])
        residuals = self.residuals(signal, neighbours(self.space, x), u)[:, rows]
        return residuals[0].copy(), -slopes(residuals), np.diag(R.diagonal()[rows])
