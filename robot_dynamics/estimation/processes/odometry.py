"""A free body's belief as odometry."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.signals import EMPTY, UNKNOWN_VARIANCE, Odometry
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.models.free_body import ORIENTATION, VELOCITY
from robot_dynamics.sensors.odometry import odometry_jacobian

# Wide enough that the first measurement decides, and narrow enough for double precision.
BODY_STDS = {"position": 300.0, "orientation": 3.0, "velocity": 100.0}
_UNKNOWN, _NO_NOISE = UNKNOWN_VARIANCE * np.eye(6), np.zeros((3, 3))
_RATE = 10  # Where x has the rate, or the gyro's bias. Its tangent coordinate is one less.


@kernel
def _describe(
    x: Array, P: Array, gyro: Array, noise: Array, out: Array, covariances: Array, work: Array
) -> None:
    J, C = work[0], work[1]
    for i in range(9):
        for j in range(9):
            C[i, j] = P[i, j]
    odometry_jacobian(x, J)
    matrices.sandwich(J, C, C, work[2])
    for i in range(7):
        out[i] = x[i]
    put(out, 7, unrotate(quat(x, ORIENTATION), vec(x, VELOCITY)))
    for i in range(6):
        for j in range(6):
            covariances[0, i, j] = C[i, j]
            covariances[1, i, j] = C[6 + i, 6 + j] if max(i, j) < 3 else 0.0
    for i in range(3):
        out[10 + i] = gyro[i] - x[_RATE + i] if len(gyro) else x[_RATE + i]
        for j in range(3):
            covariances[1, 3 + i, 3 + j] = noise[i, j] + P[_RATE - 1 + i, _RATE - 1 + j]


class OdometryReport:
    """Describes a state of a position, an orientation, a velocity, and a rate or a gyro's bias."""

    def __init__(self) -> None:
        self._work = np.zeros((3, 9, 9))

    def known(
        self, stamp: int, belief: Belief, gyro: Array = EMPTY, noise: Array = _NO_NOISE
    ) -> Odometry:
        """Return a belief. With a gyro's reading and covariance, the state has that gyro's bias."""
        values, covariances = np.empty(13), np.empty((2, 6, 6))
        _describe(*belief, gyro, noise, values, covariances, self._work)
        return Odometry(stamp, values[:7], values[7:], covariances[0], covariances[1])

    def unknown(self, stamp: int, prior: Belief) -> Odometry:
        """Return odometry which says that nothing is known yet."""
        return Odometry(stamp, prior.x[:7], np.zeros(6), _UNKNOWN, _UNKNOWN)
