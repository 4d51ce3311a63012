"""An IMU at the centre of mass, with white noise and drifting biases.

The gyro reads the rate at the stamp. The accelerometer reads the mean specific force since its
last sample, as a real one's filter does, so an impact between two samples is not lost.
"""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import Quat, from_angles, quat, unrotate
from robot_dynamics.core.geometry.space import StateSpace, plus
from robot_dynamics.core.geometry.vectors import Vec, add, put, scale, sub, vec
from robot_dynamics.core.jit import Array, Indices, call, kernel
from robot_dynamics.core.parts.noise import Noise
from robot_dynamics.core.settings import Settings, setting
from robot_dynamics.core.signals import Imu, finite, plausible
from robot_dynamics.models.discrete import DERIVATIVE
from robot_dynamics.models.free_body import D_SPIN, GRAVITY, ORIENTATION, SPIN, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.sensor import MIN_VARIANCE, Observation, Sensor, SensorSettings, Truth


class BiasSettings(Settings):
    """The biases of an IMU: where they start, and how they wander."""

    gyro_bias_std: float = setting(0.01, "spread of the gyro's first bias", "rad/s", ge=0, le=10)
    gyro_bias_drift: float = setting(2e-4, "random walk of that bias", "rad/s/√s", ge=0, le=10)
    accelerometer_bias_std: float = setting(
        0.05, "spread of the accelerometer's first bias", "m/s²", ge=0, le=10
    )
    accelerometer_bias_drift: float = setting(
        2e-3, "random walk of that bias", "m/s²/√s", ge=0, le=10
    )


class ImuSettings(BiasSettings, SensorSettings):
    """White noise is given for one sample."""

    rate: float = setting(250.0, "samples a second; must divide the physics rate", "Hz", ge=1)
    link: str | None = setting(None, "URDF: the link that it is on; default: the floating base")
    gyro_std: float = setting(0.005, "gyro noise", "rad/s", ge=0, le=10)
    accelerometer_std: float = setting(0.05, "accelerometer noise", "m/s²", ge=0, le=100)


@kernel
def _spoil(noise: Array, scales: Array, bias: Array, values: Array) -> None:
    """Add the biases and white noise to a spin and a specific force, and let the biases wander."""
    for i in range(6):
        values[i] += bias[i] + scales[i] * noise[i]
        bias[i] += scales[6 + i] * noise[6 + i]


@kernel
def _measure(states: Array, tick: int, ticks: int, dt: float, p: Array, out: Array) -> None:
    total = (0.0, 0.0, 0.0)
    for k in range(tick - ticks, tick):
        before, after = states[k % len(states)], states[(k + 1) % len(states)]
        a_W = scale(1.0 / dt, sub(vec(after, VELOCITY), vec(before, VELOCITY)))
        f_W = add(a_W, (0.0, 0.0, p[GRAVITY]))
        total = add(total, unrotate(quat(before, ORIENTATION), f_W))
        total = add(total, unrotate(quat(after, ORIENTATION), f_W))
    put(out, 0, vec(states[tick % len(states)], SPIN))
    put(out, 3, scale(0.5 / ticks, total))


class ImuSensor(Sensor):
    signal = Imu
    topic = "imu"
    in_body_frame = True
    looks_back: ClassVar[bool] = True

    def configure(self) -> None:
        if self.settings.link:
            raise InputError("only a URDF robot has links. Remove this.", "link")

    def reset(self) -> None:
        s = self.settings
        self._ticks = round(1.0 / (s.rate * self.dt))
        root_period = math.sqrt(1.0 / s.rate)
        drifts = root_period * s.gyro_bias_drift, root_period * s.accelerometer_bias_drift
        self._scales = np.repeat((s.gyro_std, s.accelerometer_std, *drifts), 3)
        self._covariances = tuple(
            max(std**2, MIN_VARIANCE) * np.eye(3) for std in (s.gyro_std, s.accelerometer_std)
        )
        self._noise = Noise(self.seed, self.name, 12)
        spread = np.repeat((s.gyro_bias_std, s.accelerometer_bias_std), 3)
        self._bias = spread * Noise(self.seed, f"{self.name} bias", 6).row(0)

    def sample(self, stamp: int, index: int, truth: Truth) -> Imu:
        values = np.empty(6)
        _measure(truth.states, truth.tick, self._ticks, self.dt, truth.p, values)
        return self.noisy(stamp, index, values)

    def noisy(self, stamp: int, index: int, values: Array) -> Imu:
        """Return a sample of an exact spin and specific force, which it overwrites."""
        _spoil(self._noise.row(index), self._scales, self._bias, values)
        return Imu(stamp, values[:3], values[3:], *self._covariances)


def resting_imu(gravity: float) -> Imu:
    """Return what a level IMU at rest reads, with little trust in it."""
    return Imu(0, np.zeros(3), np.array((0.0, 0.0, gravity)), np.eye(3), np.eye(3))


def tilted(force_B: Vec, yaw: float) -> Quat:
    """Return the orientation with this heading [rad] in which a specific force points up."""
    x, y, z = force_B
    return from_angles(math.atan2(y, z), math.atan2(-x, math.hypot(y, z)), yaw)


def usable_imu(imu: Imu) -> bool:
    """Tell whether an IMU sample holds numbers that an IMU could read."""
    return (
        plausible(imu.angular_velocity)
        and plausible(imu.linear_acceleration)
        and finite(imu.angular_velocity_covariance, imu.linear_acceleration_covariance)
    )


@kernel
def _specific_force(
    functions: Indices,
    layout: Indices,
    z: Array,
    u: Array,
    p: Array,
    targets: Indices,
    h: Array,
    H: Array,
    work: Array,
) -> None:
    """Set h to the specific force that the model predicts, and H to its Jacobian in z."""
    nx, size, step = len(z) - len(targets), H.shape[1], 1e-6
    d, moved, slope = work[0], work[1], work[2]
    for j in range(-1, size):  # The first pass perturbs nothing.
        for i in range(size):
            d[i] = step * (i == j)
        plus(layout, z, d, moved)
        for i in range(len(targets)):
            if targets[i] >= 0:
                p[targets[i] - len(u)] = moved[nx + i]
        call(functions[DERIVATIVE], moved[:nx], u, p, slope[:nx])
        f_B = unrotate(quat(moved, ORIENTATION), add(vec(slope, VELOCITY), (0.0, 0.0, p[GRAVITY])))
        for i in range(3):
            if j < 0:
                h[i] = f_B[i]
            else:
                H[i, j] = (f_B[i] - h[i]) / step


class ImuObservation(Observation):
    """The IMU as a measurement of a vehicle's model. `targets` is as in `discrete.transition`."""

    # An impact lasts for one sample, as an outlier does. `ImuGate` tells them apart beforehand.
    gated = False
    starts = False
    rank = 2

    def __init__(self, model: Model, space: StateSpace, targets: Indices) -> None:
        self._model, self._space, self._targets = model, space, targets
        self._p = model.p.copy()
        self._work = np.empty((3, space.size))
        self._biases = slice(
            space.slices["gyro_bias"].start, space.slices["accelerometer_bias"].stop
        )
        self._bias_column = space.tangent_slices["gyro_bias"].start
        self._h, self._H, self._R = np.zeros(6), np.zeros((6, space.tangent_size)), np.zeros((6, 6))
        self._H[:3, D_SPIN : D_SPIN + 3] = np.eye(3)
        self._identity = np.eye(6)

    def usable(self, signal: Imu) -> bool:
        return usable_imu(signal)

    def linearize(self, signal: Imu, x: Array, u: Array) -> tuple[Array, Array, Array]:
        h, H, R = self._h, self._H, self._R
        h[:3] = x[SPIN : SPIN + 3]
        _specific_force(
            self._model.functions, self._space.layout, x, u, self._p, self._targets,
            h[3:], H[3:], self._work,
        )  # fmt: skip
        H[:, self._bias_column : self._bias_column + 6] = self._identity
        R[:3, :3] = signal.angular_velocity_covariance
        R[3:, 3:] = signal.linear_acceleration_covariance
        measured = np.concatenate((signal.angular_velocity, signal.linear_acceleration))
        return measured - h - x[self._biases], H, R + MIN_VARIANCE * self._identity
