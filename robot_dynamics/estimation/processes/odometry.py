"""A free body's belief as odometry, and its correction by odometry."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.buffers import OdometryBuffer
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Odometry
from robot_dynamics.estimation.inertial.imu_sample import RATE, RATE_COVARIANCE
from robot_dynamics.estimation.kalman.correction import Correction, Innovation
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.models.free_body import ORIENTATION, VELOCITY
from robot_dynamics.sensors.odometry import linearize_odometry, odometry_jacobian

# Wide enough that the first measurement decides, and narrow enough for double precision.
BODY_STDS = {"position": 300.0, "orientation": 3.0, "velocity": 100.0}
_UNKNOWN, _NO_IMU = UNKNOWN_VARIANCE * np.eye(6), np.empty(0)
EXAMPLE = Odometry(0, np.zeros(7), np.zeros(6), np.zeros((6, 6)), np.zeros((6, 6)))
_SPIN = 10  # Where x has the rate, or the gyro's bias. Its tangent coordinate is one less.
_ROWS = 9  # of a pose and a linear velocity


class OdometryReport(Record):
    """Describes a state of a position, an orientation, a velocity, and a rate or a gyro's bias."""

    output: OdometryBuffer
    _J: Matrix
    _C: Matrix
    _scratch: Matrix

    def __init__(self) -> None:
        self.output = OdometryBuffer(EXAMPLE)
        self._J, self._C, self._scratch = np.zeros((3, _ROWS, _ROWS))

    @method
    def write(self, x: Array, P: Matrix, imu: Array) -> None:
        """Write a belief into `output`. With an IMU's sample, the state has that gyro's bias."""
        out, C = self.output, self._C
        pose, twist = out.pose, out.twist
        pose_covariance, twist_covariance = out.pose_covariance, out.twist_covariance
        for i in range(_ROWS):
            for j in range(_ROWS):
                C[i, j] = P[i, j]
        odometry_jacobian(x, self._J)
        matrices.transform(self._J, C, self._scratch)
        for i in range(7):
            pose[i] = x[i]
        put(twist, 0, unrotate(quat(x, ORIENTATION), vec(x, VELOCITY)))
        for i in range(6):
            for j in range(6):
                pose_covariance[i, j], twist_covariance[i, j] = C[i, j], 0.0
        for i in range(3):
            twist[3 + i] = imu[RATE + i] - x[_SPIN + i] if len(imu) else x[_SPIN + i]
            for j in range(3):
                noise = imu[RATE_COVARIANCE + 3 * i + j] if len(imu) else 0.0
                twist_covariance[i, j] = C[6 + i, 6 + j]
                twist_covariance[3 + i, 3 + j] = noise + P[_SPIN - 1 + i, _SPIN - 1 + j]

    def known(self, stamp: int, belief: Belief) -> Odometry:
        """Return a belief whose state has the rate."""
        self.write(belief.x, belief.P, _NO_IMU)
        self.output.stamp = stamp
        odometry: Odometry = self.output.read()
        return odometry

    def unknown(self, stamp: int, prior: Belief) -> Odometry:
        """Return odometry which says that nothing is known yet."""
        return Odometry(stamp, prior.x[:7], np.zeros(6), _UNKNOWN, _UNKNOWN)


class OdometryCorrection(Correction):
    """Corrects a free body whose state has no rate by an odometry's pose and linear velocity."""

    _odometry: OdometryBuffer
    _innovation: Innovation

    def __init__(self, space: StateSpace) -> None:
        self._odometry, self._innovation = OdometryBuffer(EXAMPLE), Innovation(space, _ROWS)
        self.size, self.dimension = len(self._odometry.values), _ROWS

    @method
    def apply(self, stamp: int, sample: Array, u: Array, x: Array, P: Matrix) -> float:
        odometry, innovation = self._odometry, self._innovation
        copy(sample, odometry.values)
        linearize_odometry(
            x, odometry.pose, odometry.twist, odometry.pose_covariance, odometry.twist_covariance,
            innovation.residual, innovation.H, innovation.R,
        )  # fmt: skip
        return innovation.correct(x, P)

    def sample(self, signal: Odometry) -> Array:
        self._odometry.write(signal)
        return self._odometry.values

    def signal(self, stamp: int, sample: Array) -> Odometry:
        self._odometry.stamp, self._odometry.values[:] = stamp, sample
        odometry: Odometry = self._odometry.read()
        return odometry
