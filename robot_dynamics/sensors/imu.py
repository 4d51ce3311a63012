"""An IMU at the origin of the body or of a link, with white noise and drifting biases.

The gyro reads the rate at the stamp. The accelerometer reads the mean specific force since its
last sample, as a real one's filter does, so an impact between two samples is not lost.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import (
    Quat,
    exp,
    from_angles,
    inverse,
    log,
    multiply,
    quat,
    rotate,
    unrotate,
)
from robot_dynamics.core.geometry.space import Block, StateSpace, plus
from robot_dynamics.core.geometry.vectors import Vec, add, put, scale, sub, vec
from robot_dynamics.core.jit import Array, Indices, call, kernel
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.settings import Settings, setting
from robot_dynamics.core.signals import Imu, finite, plausible
from robot_dynamics.models.discrete import DERIVATIVE
from robot_dynamics.models.frames import ODOMETRY_SIZE
from robot_dynamics.models.free_body import D_SPIN, GRAVITY, ORIENTATION, SPIN, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.measurement import MIN_VARIANCE, MeasurementTerm, NumericalTerm
from robot_dynamics.sensors.odometry import body_of, moving_rows
from robot_dynamics.sensors.samplers import FrameSampler
from robot_dynamics.sensors.sensor import Bias, Draw, Sensor, TimingSettings, sample_rate
from robot_dynamics.sensors.states import States

_STANDARD_GRAVITY = 9.81  # [m/s²], for a model that has no such parameter


class BiasSettings(Settings):
    """The initial size and the drift of an IMU's biases."""

    gyro_bias_std: float = setting(
        0.01, "standard deviation of the gyro's initial bias", "rad/s", ge=0, le=10
    )
    gyro_bias_drift: float = setting(
        2e-4, "random walk of the gyro's bias", "rad/s/√s", ge=0, le=10
    )
    accelerometer_bias_std: float = setting(
        0.05, "standard deviation of the accelerometer's initial bias", "m/s²", ge=0, le=10
    )
    accelerometer_bias_drift: float = setting(
        2e-3, "random walk of the accelerometer's bias", "m/s²/√s", ge=0, le=10
    )


class ImuSettings(BiasSettings, TimingSettings):
    """A gyro and an accelerometer, each with white noise and a drifting bias.

    The white noise is given as the standard deviation of one sample, not as a noise density.
    """

    rate: float = sample_rate(250.0, lowest=1)
    link: str | None = setting(
        None, "for URDF robots: link on which the IMU is mounted; default: the floating base"
    )
    gyro_std: float = setting(
        0.005, "standard deviation of the gyro's white noise", "rad/s", ge=0, le=10
    )
    accelerometer_std: float = setting(
        0.05, "standard deviation of the accelerometer's white noise", "m/s²", ge=0, le=100
    )


@kernel
def _measure(odometries: Array, gravity: float, dt: float, memory: Array, out: Array) -> None:
    """Set the rate, and the mean specific force since the odometry in memory. Replace that one."""
    for k in range(len(out)):
        now, last = odometries[k], memory[k][6:]
        q_now, q_last = quat(now, ORIENTATION), quat(last, ORIENTATION)
        change = sub(rotate(q_now, vec(now, VELOCITY)), rotate(q_last, vec(last, VELOCITY)))
        q_midway = multiply(q_last, exp(scale(0.5, log(multiply(inverse(q_last), q_now)))))
        put(out[k], 0, vec(now, SPIN))
        put(out[k], 3, unrotate(q_midway, add(scale(1.0 / dt, change), (0.0, 0.0, gravity))))
        for i in range(len(now)):
            last[i] = now[i]


class ImuSampler(FrameSampler):
    sensor: ImuSensor
    _odometry: Matrix
    _gravity: float

    def follow(self) -> None:
        super().follow()
        self._odometry = np.empty((1, ODOMETRY_SIZE))
        self._gravity = self.sensor.felt_gravity(self.truth.model)

    @method
    def measure(self, index: int) -> None:
        self.truth.odometry(self.frame, self._odometry[0])
        _measure(self._odometry, self._gravity, self.dt, self.memory, self.values)


class ImuSensor(Sensor):
    """A gyro and an accelerometer. A body without a position is taken to be in free fall."""

    Settings, kind, signal, topic, sampler = ImuSettings, "imu", Imu, "imu", ImuSampler
    space = StateSpace((Block("angular_velocity", "rad/s"), Block("linear_acceleration", "m/s²")))

    def configure(self) -> None:
        s, model = self.settings, self.model
        if model.multibody and not (s.link or model.body):
            fix = "Name the link that it is on, or set model.floating: true."
            raise InputError(f"a fixed base does not move. {fix}", "link")
        self.frame = model.frame(s.link)
        if model.multibody:
            self.link = self.frame.name
        else:
            body_of(model)
        self.std = np.repeat((s.gyro_std, s.accelerometer_std), 3)
        self.bias_std = np.repeat((s.gyro_bias_std, s.accelerometer_bias_std), 3)
        self.bias_drift = np.repeat((s.gyro_bias_drift, s.accelerometer_bias_drift), 3)
        self._covariances = [np.diag(half) for half in np.split(self.declared_variances, 2)]

    def start(self, states: States, noise: Draw) -> Array:
        return np.hstack((super().start(states, noise), states.odometry(self.frame)))

    def sample(self, states: States, noise: Draw, memory: Array, dt: float) -> Array:
        values = np.empty((len(memory), 6))
        _measure(states.odometry(self.frame), self.felt_gravity(states.model), dt, memory, values)
        return self.add_errors(values, noise, memory, dt)

    def felt_gravity(self, model: Model) -> float:
        """Return what it reads [m/s²] at rest on this model of the robot."""
        gravity: float = getattr(model.parameters, "gravity", _STANDARD_GRAVITY)
        return gravity if self.frame.dimensions else 0.0

    def message(self, stamp: int, values: Array) -> Imu:
        return Imu(stamp, values[:3], values[3:], *self._covariances)

    def example(self, stamp: int) -> Imu:
        return self.message(stamp, np.zeros(6))

    def values(self, signal: Imu) -> Array:
        return np.concatenate(self.row(signal))

    def row(self, signal: Imu) -> tuple[Array, ...]:
        return signal.angular_velocity, signal.linear_acceleration

    @property
    def noise_fields(self) -> dict[str, tuple[str, int, Any]]:
        s = self.settings
        return {
            "gyro_std": ("angular_velocity_covariance", 0, s.gyro_std),
            "accelerometer_std": ("linear_acceleration_covariance", 0, s.accelerometer_std),
        }

    def biases(self, model: Model) -> tuple[Bias, ...]:
        """Filters use only the IMU on the topic `imu`, and only if their model has a body."""
        if self.topic != "imu" or not model.body:
            return ()
        s, axes = self.settings, "xyz" if model.free_body else ["xyz"[i] for i in gyro_axes(model)]
        gyro = Bias(Block("gyro_bias", "rad/s", tuple(axes)), s.gyro_bias_std, s.gyro_bias_drift)
        if not model.free_body:
            return (gyro,) if axes else ()
        block = Block("accelerometer_bias", "m/s²")
        return gyro, Bias(block, s.accelerometer_bias_std, s.accelerometer_bias_drift)

    def term(self, model: Model, space: StateSpace) -> MeasurementTerm | None:
        if not self.biases(model):
            return None
        return ImuTerm(model, space) if model.free_body else GyroTerm(model, space)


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
                p[targets[i]] = moved[nx + i]
        call(functions[DERIVATIVE], moved[:nx], u, p, slope[:nx])
        f_B = unrotate(quat(moved, ORIENTATION), add(vec(slope, VELOCITY), (0.0, 0.0, p[GRAVITY])))
        for i in range(3):
            if j < 0:
                h[i] = f_B[i]
            else:
                H[i, j] = (f_B[i] - h[i]) / step


class ImuTerm(MeasurementTerm):
    """The IMU as a measurement of a free body's equations, whose parameters may be estimated."""

    # An impact lasts for one sample, as an outlier does. `ImuGate` tells them apart beforehand.
    gated = False
    starts = False
    rank = 2

    def __init__(self, model: Model, space: StateSpace) -> None:
        self._model, self._space, self._p = model, space, model.p.copy()
        targets = np.full(space.size, -1)  # For each of the filter's states, its place in p.
        for name in set(model.p_slices) & set(space.slices):
            targets[space.slices[name]] = np.arange(len(model.p))[model.p_slices[name]]
        self._targets = targets[model.nx :]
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


def gyro_axes(model: Model) -> Indices:
    """Return the indexes of the axes on which a gyro says something about the state."""
    by_state, by_input = moving_rows(model)
    return np.flatnonzero((by_state & ~by_input)[D_SPIN:])


class GyroTerm(NumericalTerm):
    """The gyro alone. The filter's `gyro_bias` has a coordinate for each of `gyro_axes`."""

    abrupt = True
    max_rate = 200.0  # [rad/s²]
    starts = False
    rank = 2

    def __init__(self, model: Model, space: StateSpace) -> None:
        super().__init__(space)
        self._model, self._axes = model, gyro_axes(model)

    def usable(self, signal: Imu) -> bool:
        return usable_imu(signal)

    def covariance(self, signal: Imu) -> Array:
        variances = signal.angular_velocity_covariance.diagonal()[self._axes]
        return np.diag(np.maximum(variances, MIN_VARIANCE))

    def residuals(self, signal: Imu, xs: Array, u: Array) -> Array:
        spins = body_of(self._model).odometries(xs, u, self._model.p)[:, SPIN + self._axes]
        return signal.angular_velocity[self._axes] - spins - xs[:, self.space.slices["gyro_bias"]]
