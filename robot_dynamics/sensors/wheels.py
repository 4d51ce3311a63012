"""Wheel odometry on `odom`: a twist with errors of calibration and slip, and its integral.

v_measured = (1 + e₁) v + slip        ω_measured = (1 + e₂) ω + e₃ v + slip
"""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import about_z, heading, normalize, quat, rotate
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.noise import Noise
from robot_dynamics.core.settings import Settings, setting
from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Odometry, finite
from robot_dynamics.sensors.body import body_of
from robot_dynamics.sensors.measurement import Measurement
from robot_dynamics.sensors.sensor import MIN_VARIANCE, Sensor, SensorSettings, Truth

WHEELS = "wheels"  # The layout of its channel.
ERROR_BLOCK = Block("wheel_errors", "", ("distance", "turn", "pull"))
_PLANAR = np.ix_((0, 1, 5), (0, 1, 5))


class WheelErrors(Settings):
    """The spread of the constant errors of wheel odometry."""

    distance_error_std: float = setting(0.01, "e₁, from the wheels' radius", ge=0, le=0.3)
    turn_error_std: float = setting(0.02, "e₂, from their separation", ge=0, le=0.3)
    pull_error_std: float = setting(0.01, "e₃, from unequal wheels", "rad/m", ge=0, le=1)

    @property
    def wheel_spread(self) -> list[float]:
        return [self.distance_error_std, self.turn_error_std, self.pull_error_std]


class WheelSettings(WheelErrors, SensorSettings):
    """Odometry that drifts. It takes the place of `odom`, on that topic."""

    rate: float = setting(50.0, "samples a second; must divide the physics rate", "Hz", ge=1)
    slip_std: float = setting(0.02, "white noise, as a share of the speed", ge=0, le=1)


class WheelSensor(Sensor):
    """It starts at the true pose, and does not drift while the robot stands."""

    signal = Odometry
    topic = "odom"

    def configure(self) -> None:
        if self.model.space.names[:3] != ("position.x", "position.y", "heading"):
            raise InputError("only a vehicle on the plane has wheels. Remove this sensor.")
        self.layout = WHEELS

    def reset(self) -> None:
        spread = np.array(self.settings.wheel_spread)
        self._errors = spread * Noise(self.seed, "wheel errors", 3).row(0)
        self._noise = Noise(self.seed, "wheel slip", 2)
        self._pose: Array | None = None
        self._P = np.diag(np.concatenate((np.zeros(3), spread**2)))  # of the pose and the errors

    def sample(self, stamp: int, index: int, truth: Truth) -> Odometry:
        exact = body_of(self.model).odometries(truth.x[None], truth.u, truth.p)[0]
        v, w, (e1, e2, e3) = exact[7], exact[12], self._errors
        slip = self.settings.slip_std * np.array((abs(v), math.hypot(v, w)))
        v, w = ((1 + e1) * v, (1 + e2) * w + e3 * v) + slip * self._noise.row(index)
        if self._pose is None:
            self._pose = truth.x[:3].copy()
        else:
            self._integrate(self._pose, v, w, slip)
        x, y, yaw = self._pose.tolist()
        pose_covariance, twist_covariance = MIN_VARIANCE * np.array((np.eye(6), np.eye(6)))
        pose_covariance[_PLANAR] += self._P[:3, :3]
        twist_covariance[(0, 5), (0, 5)] += slip**2
        pose, twist = np.array((x, y, 0.0, *about_z(yaw))), np.array((v, 0, 0, 0, 0, w))
        return Odometry(stamp, pose, twist, pose_covariance, twist_covariance)

    def _integrate(self, pose: Array, v: float, w: float, slip: Array) -> None:
        dt = 1.0 / self.settings.rate
        c, s = math.cos(pose[2] + 0.5 * w * dt), math.sin(pose[2] + 0.5 * w * dt)
        G = dt * np.array(((c, 0.0), (s, 0.0), (0.0, 1.0)))  # ∂pose/∂twist
        pose += G @ (v, w)
        F = np.eye(6)
        F[:2, 2] = -s * v * dt, c * v * dt
        F[:3, 3:] = G @ ((v, 0.0, 0.0), (0.0, w, v))
        self._P = F @ self._P @ F.T
        self._P[:3, :3] += (G * slip**2) @ G.T


class WheelMeasurement(Measurement):
    """Uses the twist alone; the pose only says where to start."""

    abrupt = True
    max_rate = 100.0  # [m/s² or rad/s²]
    # An estimated pose, its covariance and the odometry of that time, for a start to carry on from.
    since: tuple[Array, Array, Odometry] | None = None

    def usable(self, signal: Odometry) -> bool:
        return signal.usable() and finite(signal.twist_covariance)

    def covariance(self, signal: Odometry) -> Array:
        variances = signal.twist_covariance.diagonal()[::5]
        return np.diag(np.maximum(variances, MIN_VARIANCE)[_rows(signal)])

    def residuals(self, signal: Odometry, xs: Array, u: Array) -> Array:
        blocks = self.space.split(xs)
        v, w, errors = blocks["speed"][:, 0], blocks["yaw_rate"][:, 0], blocks["wheel_errors"].T
        expected = np.column_stack(((1 + errors[0]) * v, (1 + errors[1]) * w + errors[2] * v))
        return (signal.twist[::5] - expected)[:, _rows(signal)]

    def guess(self, signal: Odometry, x: Array) -> None:
        x[:3] = pose = _planar(signal)
        if self.since:
            estimate, _, then = self.since
            way, turn = pose - _planar(then), estimate[2] - _planar(then)[2]
            x[:3] = estimate + rotate(about_z(turn), vec(way, 0))

    def doubt(self, signal: Odometry, P: Array) -> Array:
        """By the time of a late start, that pose has drifted."""
        drift, P = signal.pose_covariance[_PLANAR], P.copy()
        if self.since:
            _, known, then = self.since
            distance = math.dist(signal.pose[:2], then.pose[:2])
            grown = np.maximum(drift - then.pose_covariance[_PLANAR], 0.0).diagonal()
            drift = known + np.diag(grown + known[2, 2] * distance**2 * np.array((1, 1, 0)))
        if drift.diagonal().max() < UNKNOWN_VARIANCE:
            P[:3, :3] += drift
        return P


def _rows(odometry: Odometry) -> slice:
    """Select the speed, and the rate of turn unless its variance says that it is unknown."""
    return slice(2 if odometry.twist_covariance[5, 5] < UNKNOWN_VARIANCE else 1)


def _planar(odometry: Odometry) -> Array:
    return np.array((*odometry.pose[:2], heading(normalize(quat(odometry.pose, 3)))))
