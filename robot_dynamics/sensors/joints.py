"""Joint speeds, such as those of rotors."""

from __future__ import annotations

import numpy as np

from robot_dynamics.geometry.space import StateSpace
from robot_dynamics.jit import Array
from robot_dynamics.models.model import Model
from robot_dynamics.parts.noise import Noise
from robot_dynamics.sensors.sensor import MIN_VARIANCE, Observation, Sensor, SensorSettings
from robot_dynamics.settings import setting
from robot_dynamics.signals import EMPTY, JointState, by_name, finite

VELOCITY_STD = 5.0  # [rad/s], about what a motor controller's telemetry gives


class JointSettings(SensorSettings):
    """White noise on each joint."""

    rate: float = setting(50.0, "samples a second; must divide the physics rate", "Hz", ge=0.01)
    velocity_std: float = setting(VELOCITY_STD, "speed noise", "rad/s", ge=0, le=1e4)


def exact_joints(model: Model, stamp: int, x: Array) -> JointState:
    """Return the noiseless joint state of a model's state."""
    velocity = x[model.space.slices[model.joint_velocity_block]].copy()
    return JointState(stamp, model.joint_names, EMPTY, velocity, EMPTY)


class JointSensor(Sensor):
    signal = JointState

    def reset(self) -> None:
        self._noise = Noise(self.seed, "joint_states", len(self.model.joint_names))

    def sample(self, stamp: int, index: int, states: Array, tick: int, p: Array) -> JointState:
        joints = exact_joints(self.model, stamp, states[tick % len(states)])
        joints.velocity += self.settings.velocity_std * self._noise.row(index)
        return joints


class JointObservation(Observation):
    """A JointState carries no covariance, so the filter is told `std`."""

    # Joint speeds settle within a few time constants, so rejecting them would gain nothing.
    gated = False
    rank = 1

    def __init__(self, model: Model, space: StateSpace, std: float) -> None:
        self._names = model.joint_names
        self._where = space.slices[model.joint_velocity_block]
        self._H = np.eye(space.tangent_size)[space.tangent_slices[model.joint_velocity_block]]
        self._R = max(std * std, MIN_VARIANCE) * np.eye(len(self._names))

    def usable(self, signal: JointState) -> bool:
        velocity = by_name(signal.velocity, signal.name, self._names)
        return velocity is not None and finite(velocity)

    def linearize(self, signal: JointState, x: Array, u: Array) -> tuple[Array, Array, Array]:
        velocity = by_name(signal.velocity, signal.name, self._names)
        assert velocity is not None
        return velocity - x[self._where], self._H, self._R
