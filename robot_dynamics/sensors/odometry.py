"""Odometry: a free body's pose in the world frame, and its twist in its own."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.rotations import (
    exp,
    inverse,
    log,
    multiply,
    normalize,
    put_quat,
    quat,
    rotate,
    unrotate,
)
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.geometry.vectors import add, cross, put, sub, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.parts.noise import Noise
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Odometry, finite
from robot_dynamics.models.free_body import (
    D_ORIENTATION,
    D_POSITION,
    D_SPIN,
    D_VELOCITY,
    ORIENTATION,
    POSITION,
    SPIN,
    VELOCITY,
)
from robot_dynamics.sensors.sensor import MIN_VARIANCE, Observation, Sensor, SensorSettings, Truth

_NO_ERROR = np.zeros(12)
_NO_COVARIANCE = np.zeros((6, 6))


class OdometrySettings(SensorSettings):
    """White noise on each axis."""

    position_std: float = setting(0.02, "position noise", "m", ge=0, le=100)
    orientation_std: float = setting(0.02, "orientation noise", "rad", ge=0, le=1)
    velocity_std: float = setting(0.05, "linear velocity noise", "m/s", ge=0, le=100)
    angular_velocity_std: float = setting(0.02, "angular velocity noise", "rad/s", ge=0, le=100)


@kernel
def _measure(x: Array, error: Array, out: Array) -> None:
    q_WB = quat(x, ORIENTATION)
    put(out, 0, add(vec(x, POSITION), vec(error, 0)))
    put_quat(out, 3, multiply(exp(vec(error, 3)), q_WB))
    put(out, 7, add(unrotate(q_WB, vec(x, VELOCITY)), vec(error, 6)))
    put(out, 10, add(vec(x, SPIN), vec(error, 9)))


def exact_odometry(stamp: int, x: Array) -> Odometry:
    """Return the noiseless odometry of a free body's state."""
    values = np.empty(13)
    _measure(x, _NO_ERROR, values)
    return Odometry(stamp, values[:7], values[7:], _NO_COVARIANCE, _NO_COVARIANCE)


class OdometrySensor(Sensor):
    signal = Odometry
    topic = "odom"

    def reset(self) -> None:
        s = self.settings
        stds = (s.position_std, s.orientation_std, s.velocity_std, s.angular_velocity_std)
        self._std = np.repeat(stds, 3)
        variances = np.maximum(self._std**2, MIN_VARIANCE)
        self._covariances = np.diag(variances[:6]), np.diag(variances[6:])
        self._noise = Noise(self.seed, "odom", 12)

    def sample(self, stamp: int, index: int, truth: Truth) -> Odometry:
        values = np.empty(13)
        _measure(truth.x, self._std * self._noise.row(index), values)
        return Odometry(stamp, values[:7], values[7:], *self._covariances)


@kernel
def odometry_jacobian(x: Array, H: Array) -> None:
    """Write the nonzero entries of ∂(pose, linear twist)/∂x into the first nine rows of H."""
    q_WB = quat(x, ORIENTATION)
    v_B = unrotate(q_WB, vec(x, VELOCITY))
    for j in range(3):
        axis = (1.0 * (j == 0), 1.0 * (j == 1), 1.0 * (j == 2))
        H[j, D_POSITION + j] = 1.0
        for i in range(3):
            H[3 + i, D_ORIENTATION + j] = rotate(q_WB, axis)[i]
            H[6 + i, D_ORIENTATION + j] = cross(v_B, axis)[i]
            H[6 + i, D_VELOCITY + j] = unrotate(q_WB, axis)[i]


@kernel
def _linearize(
    x: Array,
    pose: Array,
    twist: Array,
    pose_covariance: Array,
    twist_covariance: Array,
    residual: Array,
    H: Array,
    R: Array,
) -> None:
    q_WB = quat(x, ORIENTATION)
    v_B = unrotate(q_WB, vec(x, VELOCITY))
    put(residual, 0, sub(vec(pose, 0), vec(x, POSITION)))
    put(residual, 3, log(multiply(normalize(quat(pose, 3)), inverse(q_WB))))
    put(residual, 6, sub(vec(twist, 0), v_B))
    odometry_jacobian(x, H)
    for j in range(len(residual) - 9):
        residual[9 + j] = twist[3 + j] - x[SPIN + j]
        H[9 + j, D_SPIN + j] = 1.0
    for i in range(6):
        for j in range(6):
            R[i, j] = 0.5 * (pose_covariance[i, j] + pose_covariance[j, i])
            if 6 + max(i, j) < len(R):
                R[6 + i, 6 + j] = 0.5 * (twist_covariance[i, j] + twist_covariance[j, i])
    for i in range(len(R)):
        R[i, i] = max(R[i, i], MIN_VARIANCE)


def usable_odometry(signal: Odometry) -> bool:
    """Tell whether odometry is usable, with its covariances."""
    return signal.usable() and finite(signal.pose_covariance, signal.twist_covariance)


class OdometryObservation(Observation):
    """Uses the angular velocity only if the filter has it as a state."""

    def __init__(self, space: StateSpace) -> None:
        self._has_spin = "angular_velocity" in space.blocks
        m = 12 if self._has_spin else 9
        self._rows = np.zeros(m), np.zeros((m, space.tangent_size)), np.zeros((m, m))

    def usable(self, signal: Odometry) -> bool:
        return usable_odometry(signal)

    def linearize(self, signal: Odometry, x: Array, u: Array) -> tuple[Array, Array, Array]:
        covariances = signal.pose_covariance, signal.twist_covariance
        _linearize(x, signal.pose, signal.twist, *covariances, *self._rows)
        return self._rows

    def guess(self, signal: Odometry, x: Array) -> None:
        q_WB = normalize(quat(signal.pose, 3))
        put(x, POSITION, vec(signal.pose, 0))
        put_quat(x, ORIENTATION, q_WB)
        put(x, VELOCITY, rotate(q_WB, vec(signal.twist, 0)))
        if self._has_spin:
            put(x, SPIN, vec(signal.twist, 3))
