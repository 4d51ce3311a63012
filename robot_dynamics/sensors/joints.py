"""Joint encoders: positions and speeds, and a URDF's motor efforts. Rotors have only speeds."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from robot_dynamics.actuators.motor import DELIVERED
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import Block, StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.record import method
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import EMPTY, JointState, finite, plausible
from robot_dynamics.models.frames import Joints
from robot_dynamics.models.model import Model, Multibody
from robot_dynamics.sensors.coordinates import (
    CoordinateSampler,
    CoordinateSensor,
    CoordinateTerm,
    Selection,
)
from robot_dynamics.sensors.measurement import named_values
from robot_dynamics.sensors.samplers import PythonSampler
from robot_dynamics.sensors.sampling import Noise, Sampler, TrueState
from robot_dynamics.sensors.sensor import TimingSettings

POSITION_STD = 1e-3  # [rad] or [m], about what an encoder gives
_JOINT_VELOCITY_STD = 0.02  # [rad/s] or [m/s]
_ROTOR_VELOCITY_STD = 5.0  # [rad/s], about what a motor controller's telemetry gives
_EFFORT_SHARE = 0.002
_FASTEST_START = 100.0  # [rad/s] or [m/s]
_LARGEST = 1e6  # A larger reading counts as missing.
_JOINT_RATE, _ROTOR_RATE = 250.0, 50.0  # [Hz]


class JointSettings(TimingSettings):
    """Joint positions, velocities and efforts, or rotor speeds, with white noise."""

    rate: float = setting(None, "sample rate; default: 250 Hz, or 50 Hz for rotors", "Hz", ge=0.01)
    position_std: float = setting(
        POSITION_STD, "standard deviation of the position noise", "rad or m", ge=0, le=10
    )
    velocity_std: float | None = setting(
        None,
        "standard deviation of the velocity noise; default: 0.02, or 5 for rotors",
        "rad/s or m/s",
        ge=0,
        le=1e4,
    )
    effort_std: float | None = setting(
        None,
        "for URDF robots: standard deviation of the effort noise; default: 0.2% of each joint's"
        " effort limit",
        "N·m or N",
        ge=0,
        le=1e6,
    )


def assumed_velocity_std(model: Model, given: float | None) -> float:
    """Return the noise of a joint's speed: that which is given, or the usual one."""
    usual = _JOINT_VELOCITY_STD if "joint_position" in model.space.blocks else _ROTOR_VELOCITY_STD
    return usual if given is None else given


def effort_stds(model: Multibody, given: Any) -> Array:
    """Return the noise of each joint's effort."""
    return model.tree.sizes(given, _EFFORT_SHARE * model.usable_efforts)


def exact_joints(joints: Joints, stamp: int, x: Array) -> JointState:
    """Return the noiseless joint state of a model's state."""
    names, positions, velocities = joints
    return JointState(stamp, names, x[positions].copy(), x[velocities].copy(), EMPTY)


class JointSampler(CoordinateSampler):
    """Adds each motor's mean effort since the last sample, which only the plant knows."""

    _efforts: Array  # That part of the buffer; empty without motors.
    _impulses: Array  # What each motor had given at the last sample.
    _effort_std: Array
    _effort_normals: Noise
    _rate: float

    def __init__(self, sensor: JointSensor, seed: int, period: int, truth: TrueState) -> None:
        super().__init__(sensor, seed, period, truth)
        if model := sensor.model.multibody:
            self._efforts = self.buffer.values[self.buffer.places["effort"]]
            self._impulses, self._rate = np.zeros_like(self._efforts), sensor.settings.rate
            self._effort_std = effort_stds(model, sensor.settings.effort_std)
            self._effort_normals = Noise(seed, f"{sensor.name} efforts", len(self._efforts))

    @method
    def measure(self, index: int) -> None:
        self.read_coordinates()
        self.read_efforts(index)

    @method
    def read_efforts(self, index: int) -> None:
        """Write the noisy efforts of the sample with this index into the buffer."""
        for i in range(len(self._efforts)):
            normals, impulse = self._effort_normals, self.truth.drives[i, DELIVERED]
            noise = self._effort_std[i] * normals.rows[normals.place(index), i]
            self._efforts[i] = self._rate * (impulse - self._impulses[i]) + noise
            self._impulses[i] = impulse


class _PythonJointSampler(PythonSampler):
    """Adds the efforts to the messages of a subclass that samples in its own way."""

    def __init__(self, sensor: JointSensor, seed: int, period: int, truth: TrueState) -> None:
        super().__init__(sensor, seed, period, truth)
        self._motors = JointSampler(sensor, seed, period, truth)

    def sample(self, now: int) -> None:
        super().sample(now)
        joints: Any = self.buffer.collect()
        if not len(joints.effort):
            self._motors.read_efforts(now // self.period)
            joints.effort = self._motors.buffer.read().effort
        self.buffer.put(joints)


class JointSensor(CoordinateSensor):
    """Joint encoders. Their messages add each motor's mean effort since the last sample."""

    Settings, kind, topic = JointSettings, "joint_states", "joint_states"  # type: ignore[assignment]
    sampler = JointSampler  # type: ignore[assignment]

    def configure(self) -> None:
        model, s = self.model, self.settings
        if not model.joint_names:
            raise InputError("this model has no joints. Remove this sensor.")
        self.has_positions = "joint_position" in model.space.blocks
        rate = s.rate or (_JOINT_RATE if self.has_positions else _ROTOR_RATE)
        velocity_std = assumed_velocity_std(model, s.velocity_std)
        self.settings = s.model_copy(update={"rate": rate, "velocity_std": velocity_std})
        stds = {model.joint_velocity_block: velocity_std}
        if self.has_positions:
            stds = {"joint_position": s.position_std} | stds
        self.space = Selection(model.space, list(stds))
        self.std, self.position_std = self.space.per_axis(stds), s.position_std
        self._motors = len(model.joint_names) if model.multibody else 0

    def sampler_class(self) -> Callable[..., Sampler]:
        return super().sampler_class() or _PythonJointSampler

    def message(self, stamp: int, values: Array) -> JointState:
        names = self.model.joint_names
        return JointState(stamp, names, values[: -len(names)], values[-len(names) :], EMPTY)

    def example(self, stamp: int) -> JointState:
        joints = super().example(stamp)
        assert isinstance(joints, JointState)
        joints.effort = np.zeros(self._motors)
        return joints

    def values(self, signal: JointState) -> Array:
        values = named_values(signal.velocity, signal.name, self.model.joint_names)
        if self.has_positions:
            position = named_values(signal.position, signal.name, self.model.joint_names)
            values = np.concatenate((position, values))
        return values if plausible(values) else np.where(np.abs(values) < _LARGEST, values, np.nan)

    @property
    def noise_fields(self) -> dict[str, tuple[str, int, Any]]:
        return {}

    @functools.cached_property
    def logged(self) -> StateSpace:
        efforts = [Block("joint_effort", "N·m or N", self.model.joint_names)] * bool(self._motors)
        return StateSpace([*self.space.blocks.values(), *efforts])

    def row(self, signal: JointState) -> tuple[Array, ...]:
        if not self._motors:
            return (self.values(signal),)
        return self.values(signal), named_values(signal.effort, signal.name, self.model.joint_names)

    def term(self, model: Model, space: StateSpace) -> JointTerm:
        return JointTerm(self, model, space)


class JointTerm(CoordinateTerm):
    """The encoders' term. A JointState has no covariance, so the settings give the noise."""

    abrupt = reacquires = True
    rank = 1
    sensor: JointSensor

    def __init__(self, sensor: JointSensor, model: Model, space: StateSpace) -> None:
        super().__init__(sensor, model, space)
        self.noise, self._count = sensor.declared_variances, len(sensor.model.joint_names)
        self.max_rate = 1e4 if sensor.has_positions else 1e5

    def variances(self, signal: JointState) -> Array:
        return self.noise

    def guess(self, signal: JointState, x: Array) -> None:
        """Start a joint at rest if its first speed is too high for the model to be run from."""
        super().guess(signal, x)
        speeds = self._part.indices[self._count :]  # There are none after a rotor's.
        x[speeds] *= np.abs(x[speeds]) < _FASTEST_START

    def complete(self, signal: JointState) -> bool:
        """Many drivers give no speeds at all. That is no fault."""
        values, n = self.values(signal), self._count
        return finite(values) or (finite(values[:n]) and bool(np.isnan(values[n:]).all()))

    def can_start(self, signal: JointState) -> bool:
        """A controller must not act on a guess of where a joint is."""
        return self.starts and finite(self.values(signal)[: self._count])
