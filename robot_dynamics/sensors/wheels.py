"""Wheel odometry on `odom`: a twist with errors of calibration and slip, and its integral.

v_measured = (1 + e₁) v + slip        ω_measured = (1 + e₂) ω + e₃ v + slip
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import about_z
from robot_dynamics.core.geometry.space import Block, StateSpace, scalar
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import Settings, setting
from robot_dynamics.core.signals import Odometry
from robot_dynamics.models.frames import IDENTITY
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.measurement import MIN_VARIANCE
from robot_dynamics.sensors.odometry import OdometrySensor, OdometrySettings, body_of
from robot_dynamics.sensors.sensor import Bias, Draw, Sensor, TimingSettings, sample_rate
from robot_dynamics.sensors.states import States

ERROR_BLOCK = Block("wheel_errors", "", ("distance", "turn", "pull"))
# A copy's memory: e₁ to e₃, the last slip's stds, the pose, and the covariance of pose and errors.
_ERRORS, _SLIP, _POSE, _COVARIANCE = slice(3), slice(3, 5), slice(5, 8), slice(8, 44)
_ORIGIN, _IDENTITY = np.array(IDENTITY), np.eye(6)
_LEAST_COVARIANCE = MIN_VARIANCE * _IDENTITY
_PLANAR = np.ravel_multi_index(np.ix_((0, 1, 5), (0, 1, 5)), (6, 6))  # In a flat covariance.


class WheelErrors(Settings):
    """The standard deviations of the constant errors of wheel odometry."""

    distance_error_std: float = setting(
        0.01,
        "standard deviation of the constant relative error in distance, as from a wrong wheel"
        " radius",
        ge=0,
        le=0.3,
    )
    turn_error_std: float = setting(
        0.02,
        "standard deviation of the constant relative error in yaw rate, as from a wrong wheel"
        " separation",
        ge=0,
        le=0.3,
    )
    pull_error_std: float = setting(
        0.01,
        "standard deviation of the constant heading drift per metre driven, as from unequal wheels",
        "rad/m",
        ge=0,
        le=1,
    )

    @property
    def wheel_error_stds(self) -> list[float]:
        return [self.distance_error_std, self.turn_error_std, self.pull_error_std]


class WheelSettings(WheelErrors, TimingSettings):
    """Wheel odometry that drifts. It replaces the sensor `odom`, and publishes on its topic."""

    rate: float = sample_rate(50.0, lowest=1)
    slip_std: float = setting(
        0.02,
        "standard deviation of the white noise from wheel slip, as a fraction of the speed",
        ge=0,
        le=1,
    )


class WheelSensor(Sensor):
    """Wheel odometry. It starts at the true pose, and does not drift while the robot stands."""

    Settings, kind, signal, topic = WheelSettings, "wheels", Odometry, "odom"
    space, in_body_frame = StateSpace((scalar("speed", "m/s"), scalar("yaw_rate", "rad/s"))), False

    def configure(self) -> None:
        if self.model.space.names[:3] != ("position.x", "position.y", "heading"):
            raise InputError("only a vehicle on the plane has wheels. Remove this sensor.")
        if self.name != self.kind:
            raise InputError("wheels take the place of odom. Name this sensor 'wheels'.")
        self.frame = body_of(self.model)

    def measure(self, states: States) -> Array:
        return states.odometry(self.frame)[:, 7::5]

    def start(self, states: States, noise: Draw) -> Array:
        stds, memory = self.settings.wheel_error_stds, np.zeros((len(states.x), _COVARIANCE.stop))
        memory[:, _ERRORS], memory[:, _POSE] = stds * noise("wheel errors", 3), states.x[:, :3]
        memory[:, _COVARIANCE] = np.diag(np.square([0, 0, 0, *stds])).ravel()
        return memory

    def sample(self, states: States, noise: Draw, memory: Array, dt: float) -> Array:
        twist, errors, slip = self.measure(states), memory[:, _ERRORS], memory[:, _SLIP]
        v, w = twist[:, 0], twist[:, 1]
        slip[:, 0], slip[:, 1] = np.abs(v), np.hypot(v, w)
        slip *= self.settings.slip_std
        values = (1.0 + errors[:, :2]) * twist + slip * noise("wheel slip", 2)
        values[:, 1] += errors[:, 2] * v
        return values

    def publish(self, stamp: int, states: States, noise: Draw, memory: Array) -> Odometry:
        dt, own = 1.0 / self.settings.rate, memory[0]
        values, P = self.sample(states, noise, memory, dt)[0], own[_COVARIANCE].reshape(6, 6)
        if stamp:
            _integrate(own[_POSE], P, values, own[_SLIP], dt)
        odometry, (x, y, yaw) = self.message(stamp, values), own[_POSE].tolist()
        odometry.pose[:] = x, y, 0.0, *about_z(yaw)
        odometry.pose_covariance.reshape(-1)[_PLANAR] += P[:3, :3]
        odometry.twist_covariance.flat[::35] += own[_SLIP] ** 2  # Of v_x and ω_z.
        return odometry

    def message(self, stamp: int, values: Array) -> Odometry:
        pose, twist = _ORIGIN.copy(), np.zeros(6)
        twist[::5] = values
        return Odometry(stamp, pose, twist, _LEAST_COVARIANCE.copy(), _LEAST_COVARIANCE.copy())

    def values(self, signal: Odometry) -> Array:
        return signal.twist[::5].copy()

    @property
    def noise_fields(self) -> dict[str, tuple[str, int, Any]]:
        """Its settings give no white noise, so that of `odom` stands in for a bad covariance."""
        return OdometrySensor(self.name, OdometrySettings(), self.model).noise_fields

    def biases(self, model: Model) -> tuple[Bias, ...]:
        return (Bias(ERROR_BLOCK, self.settings.wheel_error_stds, 0.0),)


def _integrate(pose: Array, P: Array, twist: Array, slip: Array, dt: float) -> None:
    """Move a pose (x, y, yaw) on by a twist, and with it the covariance of pose and errors."""
    (v, w), (x, y, yaw) = twist.tolist(), pose.tolist()
    c, s = math.cos(yaw + 0.5 * w * dt), math.sin(yaw + 0.5 * w * dt)
    dx, dy, turn = dt * c * v, dt * s * v, dt * w
    pose[:] = x + dx, y + dy, yaw + turn
    F, G = _IDENTITY.copy(), np.zeros((3, 2))  # G is ∂pose/∂twist.
    F[0, 2], F[1, 2] = -s * v * dt, c * v * dt
    F[0, 3], F[1, 3], F[2, 4], F[2, 5] = dx, dy, turn, dt * v
    G[0, 0], G[1, 0], G[2, 1] = dt * c, dt * s, dt
    P[:] = F.dot(P).dot(F.T)
    P[:3, :3] += (G * slip**2).dot(G.T)
