"""What drives the filter's prediction: the IMU, or the commands to the vehicle's own model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.estimation.timeline import Timeline
from robot_dynamics.geometry.space import Block
from robot_dynamics.jit import Array, kernel
from robot_dynamics.models.free_body import D_ORIENTATION, D_SPIN, D_VELOCITY, SPIN
from robot_dynamics.models.inertial import BIAS_BLOCKS, D_GYRO_BIAS, GYRO_BIAS, Inertial
from robot_dynamics.models.model import Model
from robot_dynamics.parts.part import Channel
from robot_dynamics.sensors.imu import BiasSettings, resting_imu, usable_imu
from robot_dynamics.signals import SECOND, Imu, finite, nanoseconds

# Wide enough that the first measurement decides, and narrow enough for double precision.
_WIDE_PRIOR = {"position": 300.0, "orientation": 3.0, "velocity": 100.0, "angular_velocity": 30.0}
# How fast the rate [rad/s²] and the specific force [m/s³] may change while no IMU sample comes.
_UNSEEN_SPIN, _UNSEEN_JERK = 10.0, 20.0


class Process(ABC):
    """A model for the filter, with its prior, its process noise and the source of its input."""

    inputs: tuple[Channel, ...]

    def __init__(
        self,
        kalman: Kalman,
        spread: Mapping[str, Any],
        walks: Mapping[str, Any],
        bias: BiasSettings,
    ) -> None:
        self.kalman = kalman
        space = kalman.space
        spread = {
            **_WIDE_PRIOR,
            "gyro_bias": bias.gyro_bias_std,
            "accelerometer_bias": bias.accelerometer_bias_std,
            **spread,
        }
        drifts = {
            "gyro_bias": bias.gyro_bias_drift,
            "accelerometer_bias": bias.accelerometer_bias_drift,
        }
        spread, drifts = (
            {k: v for k, v in d.items() if k in space.blocks} for d in (spread, drifts)
        )
        self.prior = Belief(space.origin(), np.diag(space.spread(spread) ** 2))
        self.density = space.spread({**drifts, **walks}) ** 2

    @abstractmethod
    def reset(self) -> None:
        """Forget all input."""

    @abstractmethod
    def receive(self, channel: str, signal: Any, now: int) -> bool:
        """Take a signal from `inputs`. False if it is unusable."""

    @abstractmethod
    def extend(self, timeline: Timeline, stamp: int) -> None:
        """Lead the timeline on to a later stamp."""

    @abstractmethod
    def spin(self, belief: Belief, twist: Array, covariance: Array) -> None:
        """Write the angular velocity into a twist (6,), and its covariance into a (6, 6)."""


@kernel
def _inertial_input(
    gyro_before: Array,
    gyro: Array,
    accelerometer: Array,
    gyro_covariance: Array,
    accelerometer_covariance: Array,
    dt: float,
    unseen: float,
    u: Array,
    density: Array,
) -> None:
    """Set u for an interval of dt [s], of which `unseen` had no sample, and add its noise."""
    turning = pushing = 0.0
    for i in range(3):
        # The gyro samples the ends of the interval, and the accelerometer gives its mean.
        u[i], u[3 + i] = 0.5 * (gyro_before[i] + gyro[i]), accelerometer[i]
        turning = max(turning, gyro_covariance[i, i])
        pushing = max(pushing, accelerometer_covariance[i, i])
    for i in range(3):  # An input error of variance s², held for dt, adds s² dt² to its integral.
        density[D_ORIENTATION + i] += (turning + (0.5 * _UNSEEN_SPIN * unseen) ** 2) * dt
        density[D_VELOCITY + i] += (pushing + (0.5 * _UNSEEN_JERK * unseen) ** 2) * dt


@kernel
def _unbiased(
    x: Array, P: Array, gyro: Array, noise: Array, twist: Array, covariance: Array
) -> None:
    for i in range(3):
        twist[3 + i] = gyro[i] - x[GYRO_BIAS + i]
        for j in range(3):
            covariance[3 + i, 3 + j] = noise[i, j] + P[D_GYRO_BIAS + i, D_GYRO_BIAS + j]


class InertialProcess(Process):
    """Integrates the IMU. It needs to know nothing about the vehicle, so nothing can mislead it."""

    # The error of integration itself, which remains with a perfect IMU [unit/√s].
    _FLOOR = {"orientation": 5e-5, "velocity": 5e-4}  # noqa: RUF012

    def __init__(
        self, model: Model, imu: Channel, walks: Mapping[str, Any], bias: BiasSettings
    ) -> None:
        gravity = model.parameters.gravity
        super().__init__(Kalman(Inertial(gravity)), {}, {**self._FLOOR, **walks}, bias)
        self.inputs = (imu,)
        self._period = imu.period / SECOND
        self._at_rest = resting_imu(gravity)

    def reset(self) -> None:
        self._imu = self._previous = self._at_rest

    def receive(self, channel: str, signal: Imu, now: int) -> bool:
        if not usable_imu(signal):
            return False
        if signal.stamp >= self._imu.stamp:
            self._imu = signal
        return True

    def extend(self, timeline: Timeline, stamp: int) -> None:
        imu, end = self._imu, timeline.end
        dt = self._period if end is None else (stamp - end) / SECOND
        unseen = max(0.0, dt - self._period, (stamp - imu.stamp) / SECOND)
        u, density = np.empty(6), self.density.copy()
        _inertial_input(
            self._previous.angular_velocity, imu.angular_velocity, imu.linear_acceleration,
            imu.angular_velocity_covariance, imu.linear_acceleration_covariance,
            dt, unseen, u, density,
        )  # fmt: skip
        timeline.extend(stamp, u, density)
        self._previous = imu

    def spin(self, belief: Belief, twist: Array, covariance: Array) -> None:
        imu = self._imu
        _unbiased(*belief, imu.angular_velocity, imu.angular_velocity_covariance, twist, covariance)


class VehicleProcess(Process):
    """Runs the nominal model on the commands.

    An unknown force and torque are extra states. They stand for all that the model lacks: the
    ground, wind, pushes and wrong parameters.
    """

    # Their random walks, as accelerations: [m/s²/√s] and [rad/s²/√s].
    _FORCE_WALK, _TORQUE_WALK = 3.0, 10.0
    _JOINT_SPREAD, _JOINT_WALK = 2000.0, 20.0  # [rad/s] and [rad/s/√s]

    def __init__(
        self, model: Model, has_imu: bool, walks: Mapping[str, Any], bias: BiasSettings
    ) -> None:
        extra = (Block("external_force", "N"), Block("external_torque", "N·m"))
        mass, inertia = model.parameters.mass, np.array(model.parameters.inertia)
        spread = {"external_force": 10.0 * mass, "external_torque": (10.0 * inertia).tolist()}
        own = {
            "external_force": self._FORCE_WALK * mass,
            "external_torque": (self._TORQUE_WALK * inertia).tolist(),
        }
        if model.joint_names:
            spread[model.joint_velocity_block] = self._JOINT_SPREAD
            own[model.joint_velocity_block] = self._JOINT_WALK
        kalman = Kalman(model, (*extra, *(BIAS_BLOCKS if has_imu else ())))
        super().__init__(kalman, spread, {**own, **walks}, bias)
        self._ports = {port.name: port for port in model.ports}
        self._delay = nanoseconds(model.parameters.command_delay)
        self.inputs = tuple(Channel(port.name, port.signal) for port in model.ports)

    def reset(self) -> None:
        self._u = self._latest = self.kalman.model.safe_input()
        self._commands: deque[tuple[int, Array]] = deque(maxlen=100_000)

    def receive(self, channel: str, signal: Any, now: int) -> bool:
        port = self._ports[channel]
        values = port.read(signal)
        if values is None or not finite(values):
            return False
        self._latest = self._latest.copy()
        self._latest[port.inputs] = values
        self._commands.append((now + self._delay, self._latest))
        return True

    def extend(self, timeline: Timeline, stamp: int) -> None:
        while self._commands and self._commands[0][0] < stamp:
            since, u = self._commands.popleft()
            if timeline.end is not None and since > timeline.end:
                timeline.extend(since, self._u, self.density)
            self._u = u
        timeline.extend(stamp, self._u, self.density)

    def spin(self, belief: Belief, twist: Array, covariance: Array) -> None:
        twist[3:] = belief.x[SPIN : SPIN + 3]
        covariance[3:, 3:] = belief.P[D_SPIN : D_SPIN + 3, D_SPIN : D_SPIN + 3]
