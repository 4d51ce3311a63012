"""Joint positions and speeds. Rotors have only speeds."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.parts.noise import Noise
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import EMPTY, JointState, finite, plausible
from robot_dynamics.models.model import Model
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.sensors.coordinates import CoordinateMeasurement
from robot_dynamics.sensors.measurement import named_values
from robot_dynamics.sensors.sensor import MIN_VARIANCE, Sensor, SensorSettings, Truth

POSITION_STD = 1e-3  # [rad] or [m], about what an encoder gives
_JOINT_VELOCITY_STD = 0.02  # [rad/s] or [m/s]
_ROTOR_VELOCITY_STD = 5.0  # [rad/s], about what a motor controller's telemetry gives
_EFFORT_SHARE = 0.002
_FASTEST_START = 100.0  # [rad/s] or [m/s]
_LARGEST = 1e6  # A larger reading counts as missing.
_JOINT_RATE, _ROTOR_RATE = 250.0, 50.0  # [Hz]
_POSITIONS, _SPEEDS, _EFFORTS = "joint positions", "joint_states", "joint efforts"  # of noise


class JointSettings(SensorSettings):
    """White noise on each joint."""

    rate: float = setting(None, "samples a second; default: 250, or 50 for rotors", "Hz", ge=0.01)
    position_std: float = setting(POSITION_STD, "position noise", "rad or m", ge=0, le=10)
    velocity_std: float | None = setting(
        None, "speed noise; default: 0.02, or 5 for rotors", "rad/s or m/s", ge=0, le=1e4
    )
    effort_std: float | None = setting(
        None, "URDF: effort noise; default: 0.2% of each limit", "N·m or N", ge=0, le=1e6
    )


def _placed(model: Model) -> bool:
    return "joint_position" in model.space.blocks


def assumed_velocity_std(model: Model, given: float | None) -> float:
    """Return the noise of a joint's speed: that which is given, or the usual one."""
    usual = _JOINT_VELOCITY_STD if _placed(model) else _ROTOR_VELOCITY_STD
    return usual if given is None else given


def exact_joints(model: Model, stamp: int, x: Array) -> JointState:
    """Return the noiseless joint state of a model's state."""
    slices = model.space.slices
    position = x[slices["joint_position"]].copy() if _placed(model) else EMPTY
    velocity = x[slices[model.joint_velocity_block]].copy()
    return JointState(stamp, model.joint_names, position, velocity, EMPTY)


class JointSensor(Sensor):
    signal = JointState
    topic = "joint_states"

    def configure(self) -> None:
        rate = self.settings.rate or (_JOINT_RATE if _placed(self.model) else _ROTOR_RATE)
        std = assumed_velocity_std(self.model, self.settings.velocity_std)
        self.settings = self.settings.model_copy(update={"rate": rate, "velocity_std": std})

    def reset(self) -> None:
        count = len(self.model.joint_names)
        self._noise = Noise(self.seed, _SPEEDS, count)
        self._position_noise = Noise(self.seed, _POSITIONS, count)

    def sample(self, stamp: int, index: int, truth: Truth) -> JointState:
        joints = exact_joints(self.model, stamp, truth.x)
        joints.velocity += self.settings.velocity_std * self._noise.row(index)
        if len(joints.position):
            joints.position += self.settings.position_std * self._position_noise.row(index)
        return joints


def effort_stds(model: Urdf, given: Any) -> Array:
    """Return the noise of each joint's effort."""
    return model.tree.sizes(given, _EFFORT_SHARE * model.strengths)


@kernel
def _read_motors(
    x: Array, given: Array, rate: float, stds: Array, noise: Array, last: Array, out: Array
) -> None:
    """Set the positions, speeds and efforts. `last` keeps the impulses `given` by each sample."""
    n = len(last)
    for i in range(2 * n):  # The joints end the state.
        out[i] = x[len(x) - 2 * n + i]
    for i in range(n):
        out[2 * n + i], last[i] = rate * (given[i] - last[i]), given[i]
    for i in range(3 * n):
        out[i] += stds[i] * noise[i]


class MotorSensor(JointSensor):
    """It also gives each motor's mean effort since the last sample."""

    model: Urdf

    def reset(self) -> None:
        settings, count = self.settings, len(self.model.joint_names)
        self._noise = Noise(self.seed, (_POSITIONS, _SPEEDS, _EFFORTS), count)
        stds = np.repeat((settings.position_std, settings.velocity_std), count)
        self._stds = np.append(stds, effort_stds(self.model, settings.effort_std))
        self._delivered = np.zeros(count)

    def sample(self, stamp: int, index: int, truth: Any) -> JointState:
        n, noise = len(self._delivered), self._noise.row(index)
        values, rate = np.empty(3 * n), self.settings.rate
        _read_motors(truth.x, truth.delivered(), rate, self._stds, noise, self._delivered, values)
        names = self.model.joint_names
        return JointState(stamp, names, values[:n], values[n : 2 * n], values[2 * n :])


class JointMeasurement(CoordinateMeasurement):
    """A JointState carries no covariance, so the filter is told the noise."""

    abrupt = reopens = True
    rank = 1

    def __init__(
        self, model: Model, space: StateSpace, position_std: float, velocity_std: float | None
    ) -> None:
        stds = {"joint_position": position_std} if _placed(model) else {}
        stds[model.joint_velocity_block] = assumed_velocity_std(model, velocity_std)
        super().__init__(space, list(stds))
        self._joints, self._placed = model.joint_names, _placed(model)
        self.noise = np.maximum(self._part.per_axis(stds) ** 2, MIN_VARIANCE)  # as variances
        self.max_rate = 1e4 if self._placed else 1e5

    def values(self, signal: JointState) -> Array:
        values = named_values(signal.velocity, signal.name, self._joints)
        if self._placed:
            position = named_values(signal.position, signal.name, self._joints)
            values = np.concatenate((position, values))
        return values if plausible(values) else np.where(np.abs(values) < _LARGEST, values, np.nan)

    def variances(self, signal: JointState) -> Array:
        return self.noise

    def guess(self, signal: JointState, x: Array) -> None:
        """A model cannot be run from an absurd speed, so one sample is not believed in that."""
        super().guess(signal, x)
        if self._placed:
            speeds = x[self._part.indices[len(self._joints) :]]
            x[self._part.indices[len(self._joints) :]] = speeds * (np.abs(speeds) < _FASTEST_START)

    def complete(self, signal: JointState) -> bool:
        """Many drivers give no speeds at all. That is no fault."""
        values, n = self.values(signal), len(self._joints)
        return finite(values) or (finite(values[:n]) and bool(np.isnan(values[n:]).all()))

    def can_start(self, signal: JointState) -> bool:
        """A controller must not act on a guess of where a joint is."""
        return self.starts and finite(self.values(signal)[: len(self._joints)])
