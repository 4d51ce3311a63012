"""Odometry: the body's pose in the world frame, and its twist in its own.

Twelve rows describe an odometry's error: position, rotation about the world's axes, and linear and
angular velocity.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import (
    heading,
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
from robot_dynamics.core.geometry.vectors import cross, put, sub, vec
from robot_dynamics.core.jit import Array, kernel, routine
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Mask, Odometry, finite
from robot_dynamics.models.frames import Frame
from robot_dynamics.models.free_body import (
    BODY_BLOCKS,
    D_ORIENTATION,
    D_POSITION,
    D_SPIN,
    D_VELOCITY,
    ORIENTATION,
    POSITION,
    SPIN,
    VELOCITY,
)
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.measurement import MIN_VARIANCE, NumericalTerm, neighbours, slopes
from robot_dynamics.sensors.samplers import FrameSampler
from robot_dynamics.sensors.sensor import Sensor, TimingSettings
from robot_dynamics.sensors.states import States


class OdometrySettings(TimingSettings):
    """The robot's pose and twist, with white noise on each axis and no drift."""

    position_std: float = setting(
        0.02, "standard deviation of the position noise", "m", ge=0, le=100
    )
    orientation_std: float = setting(
        0.02, "standard deviation of the orientation noise", "rad", ge=0, le=1
    )
    velocity_std: float = setting(
        0.05, "standard deviation of the linear velocity noise", "m/s", ge=0, le=100
    )
    angular_velocity_std: float = setting(
        0.02, "standard deviation of the angular velocity noise", "rad/s", ge=0, le=100
    )


def body_of(model: Model) -> Frame:
    """Return the frame of a model's body, or raise an InputError for a sensor that needs one."""
    if not model.body:
        raise InputError("this model has no position, heading or orientation. Remove this sensor.")
    return model.body


@kernel
def _differences(a: Array, bs: Array, out: Array) -> None:
    q_WA = normalize(quat(a, 3))
    for k in range(len(bs)):
        for i in range(3):
            out[k, i] = a[i] - bs[k, i]
        put(out[k], 3, log(multiply(q_WA, inverse(quat(bs[k], 3)))))
        for i in range(6):
            out[k, 6 + i] = a[7 + i] - bs[k, 7 + i]


def differences(a: Array, bs: Array) -> Array:
    """Return the twelve rows of a ⊖ b, for an odometry a and each of n others, shape (n, 12)."""
    out = np.empty((len(bs), 12))
    _differences(a, bs, out)
    return out


def body_jacobian(model: Model, x: Array, u: Array) -> tuple[Array, Array]:
    """Return the odometry of a model's body, and its Jacobian in the state, shape (12, n)."""
    values = body_of(model).odometries(neighbours(model.space, x), u, model.p)
    return values[0], -slopes(differences(values[0], values))


def moving_rows(model: Model) -> tuple[Mask, Mask]:
    """Tell which of the twelve rows change with a model's state, and which with its input."""
    random, body = np.random.default_rng(0), body_of(model)
    xs = model.space.plus(model.space.origin(), random.uniform(1, 2, (2, model.space.tangent_size)))
    us = random.uniform(0.1, 0.3, (2, model.nu))
    first, second = (body.odometries(xs, u, model.p) for u in us)
    by_state, by_input = np.abs(differences(first[0], np.array((first[1], second[0])))) > 1e-9
    return by_state, by_input


def usable_odometry(signal: Odometry) -> bool:
    """Tell whether odometry is usable, with its covariances."""
    return signal.usable() and finite(signal.pose_covariance, signal.twist_covariance)


class OdometrySensor(Sensor):
    """A noisy pose and twist. What the model cannot change, such as a car's height, is exact."""

    Settings, kind, signal, topic = OdometrySettings, "odom", Odometry, "odom"
    space, in_body_frame = StateSpace(BODY_BLOCKS), False
    sampler = FrameSampler

    def configure(self) -> None:
        self.frame, self.position_std = body_of(self.model), self.settings.position_std
        self.position_axes = "xyz"[: self.frame.dimensions]
        self.std = np.repeat([std for *_, std in self.noise_fields.values()], 3)
        if not self.model.free_body:
            self.std *= np.logical_or(*moving_rows(self.model))

    def measure(self, states: States) -> Array:
        return states.odometry(self.frame)

    def message(self, stamp: int, values: Array) -> Odometry:
        return Odometry(stamp, values[:7], values[7:], *self._covariances)

    @functools.cached_property
    def _covariances(self) -> tuple[Array, Array]:
        variances = self.declared_variances[self.tangent_indices]
        return np.diag(variances[:6]), np.diag(variances[6:])

    def values(self, signal: Odometry) -> Array:
        return np.concatenate(self.row(signal))

    def row(self, signal: Odometry) -> tuple[Array, ...]:
        return signal.pose, signal.twist

    @property
    def noise_fields(self) -> dict[str, tuple[str, int, Any]]:
        s = self.settings
        return {
            "position_std": ("pose_covariance", 0, s.position_std),
            "orientation_std": ("pose_covariance", 3, s.orientation_std),
            "velocity_std": ("twist_covariance", 0, s.velocity_std),
            "angular_velocity_std": ("twist_covariance", 3, s.angular_velocity_std),
        }

    def term(self, model: Model, space: StateSpace) -> OdometryTerm:
        return (FreeBodyOdometryTerm if model.free_body else OdometryTerm)(model, space)


class OdometryTerm(NumericalTerm):
    """The odometry's term. It leaves out a twist that is simply the input, as a unicycle's is."""

    def __init__(self, model: Model, space: StateSpace) -> None:
        super().__init__(space)
        self._model, self._claim, self._R = model, b"", np.empty((0, 0))

    @functools.cached_property
    def _rows(self) -> Any:
        by_state, by_input = moving_rows(self._model)
        return np.flatnonzero(by_state & ~by_input)

    def usable(self, signal: Odometry) -> bool:
        return usable_odometry(signal)

    def covariance(self, signal: Odometry) -> Array:
        claim = signal.pose_covariance.tobytes() + signal.twist_covariance.tobytes()
        if claim != self._claim:  # Most sensors claim the same each time.
            R = np.zeros((12, 12))
            R[:6, :6], R[6:, 6:] = signal.pose_covariance, signal.twist_covariance
            R = R.take(self._rows, 0).take(self._rows, 1)
            self._claim, self._R = claim, 0.5 * (R + R.T)
            np.fill_diagonal(self._R, np.maximum(R.diagonal(), MIN_VARIANCE))
        return self._R

    def residuals(self, signal: Odometry, xs: Array, u: Array) -> Array:
        expected = body_of(self._model).odometries(xs, u, self._model.p)
        found = differences(np.concatenate((signal.pose, signal.twist)), expected)
        return found.take(self._rows, 1)

    def guess(self, signal: Odometry, x: Array) -> None:
        blocks, q_WB = self.space.split(x), normalize(quat(signal.pose, 3))
        if dimensions := body_of(self._model).dimensions:
            blocks["position"][:] = signal.pose[:dimensions]
        if "heading" in blocks:
            blocks["heading"][:] = heading(q_WB)
        elif body_of(self._model).turns:
            blocks["orientation"][:] = q_WB


@routine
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
def linearize_odometry(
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


class FreeBodyOdometryTerm(OdometryTerm):
    """The same term with its Jacobian in closed form, which is several times faster."""

    def __init__(self, model: Model, space: StateSpace) -> None:
        super().__init__(model, space)
        self._has_spin = "angular_velocity" in space.blocks
        m = 12 if self._has_spin else 9
        self._out = np.zeros(m), np.zeros((m, space.tangent_size)), np.zeros((m, m))

    def linearize(self, signal: Odometry, x: Array, u: Array) -> tuple[Array, Array, Array]:
        covariances = signal.pose_covariance, signal.twist_covariance
        linearize_odometry(x, signal.pose, signal.twist, *covariances, *self._out)
        return self._out

    def guess(self, signal: Odometry, x: Array) -> None:
        q_WB = normalize(quat(signal.pose, 3))
        put(x, POSITION, vec(signal.pose, 0))
        put_quat(x, ORIENTATION, q_WB)
        put(x, VELOCITY, rotate(q_WB, vec(signal.twist, 0)))
        if self._has_spin:
            put(x, SPIN, vec(signal.twist, 3))
