"""Find which way is up in the axes of an IMU whose mount nobody has given."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.rotations import Quat
from robot_dynamics.core.messages.layout import NOT_GIVEN
from robot_dynamics.core.signals import SECOND, UNKNOWN_VARIANCE, Array, Imu

_AXIS_TOLERANCE, _MAX_LEAN = 0.1, 0.8  # [rad] from force to gyro axis: at rest, and at most
_SPIN = 0.2  # [rad/s] at which the gyro's axis counts as much as gravity does
_MAX_SAMPLE_WEIGHT = 25.0  # of one sample of the gyro
_FIRST_TOLERANCE, _TOLERANCE = 0.5, 0.03  # [rad] after one sample, and in the end
_MAX_WEIGHT = 400  # of weight, after which the tolerance falls no further
_MEMORY, _MIN_FELT = 100, 0.2  # samples, and the share of them in which gravity must be felt
_STRAIGHT = 0.03  # [rad/s] of the wheels, below which the gyro reads its bias
_TURN_MEMORY = 2.0  # [s] over which a turn is added up
_MIN_TURN = 0.05  # [rad]
_GRIP = 0.3, 2.0  # The gyro's turn, as a multiple of the wheels', if both show the same one.
_LARGE_BIAS = 0.1  # [rad/s]
_TURN_TOLERANCE = 0.1  # [rad] of the axis that the wheels show, at best


class _TurnAxis:
    """Find the axis about which the gyro turns while the wheels say that the robot does."""

    def __init__(self) -> None:
        self.wheels = 0, math.nan  # The stamp and the turn rate [rad/s] of the last odometry.
        self.sum_S, self.tolerance = np.zeros(3), math.inf
        self.turn = 0.0  # [rad] that the wheels have turned lately,
        self._turn_S = np.zeros(3)  # and the gyro.
        self._bias_S, self._straight = np.zeros(3), 0
        self._stamp: int | None = None

    def take(self, stamp: int, spin_S: Array) -> None:
        dt, self._stamp = (0 if self._stamp is None else stamp - self._stamp) / SECOND, stamp
        then, rate = self.wheels
        if not (0 < dt < 1 and abs(stamp - then) < SECOND and math.isfinite(rate + spin_S.sum())):
            return
        if abs(rate) < _STRAIGHT:
            self._straight = min(self._straight + 1, _MEMORY)
            self._bias_S += (spin_S - self._bias_S) / self._straight
        kept = math.exp(-dt / _TURN_MEMORY)
        self.turn = kept * self.turn + rate * dt
        self._turn_S = kept * self._turn_S + (spin_S - self._bias_S) * dt
        turn, read = abs(self.turn), math.hypot(*self._turn_S.tolist())
        if turn > _MIN_TURN and _GRIP[0] * turn < read < _GRIP[1] * turn:
            self.sum_S += self.turn * self._turn_S
            std = 0.5 * _MIN_TURN / read
            std += _LARGE_BIAS * turn / read / max(abs(rate), _STRAIGHT) / (1 + self._straight)
            self.tolerance = min(self.tolerance, _TURN_TOLERANCE + std)


class UpFinder:
    """Average the direction of the specific force, and the axis about which the robot turns.

    On level ground both are the vertical. The first is off in a bend, where the second is at its
    best. The answer changes only when it is clearly wrong, since the gyro's bias changes with it.
    If the accelerometer is missing, or does not read gravity in m/s², the wheels show the axis.
    """

    def __init__(self, gravity: float) -> None:
        self._gravity = gravity
        self._sum, self._weight = np.zeros(3), 0.0
        self.up_S = np.array((0.0, 0.0, 1.0))
        self._axis, self._samples, self._felt = _TurnAxis(), 0, 0.0
        self._speed = math.inf

    @property
    def missed_turn(self) -> float:
        """The turn [rad] that it has taken for the wheels to show the axis."""
        return 2.0 * self._axis.turn  # A gyro that is upside down has counted it backwards.

    def take_wheels(self, stamp: int, speed: float, turn_rate: float) -> None:
        """Take the speed [m/s] and the turn rate [rad/s] of the odometry."""
        self._speed, self._axis.wheels = speed, (stamp, turn_rate)

    def take(self, imu: Imu) -> float:
        """Take a sample, and return the angle [rad] by which it has changed `up_S`."""
        spin_S, force_S = imu.angular_velocity, imu.linear_acceleration
        force, given = math.hypot(*force_S.tolist()), imu.linear_acceleration_covariance[0, 0]
        felt = bool(given != NOT_GIVEN) and 0.5 * self._gravity < force < 1.5 * self._gravity
        self._samples = min(self._samples + 1, _MEMORY)
        self._felt += (felt - self._felt) / self._samples
        if self._felt < _MIN_FELT:
            variances = imu.angular_velocity_covariance.diagonal()
            if variances[0] != NOT_GIVEN and variances.max() < UNKNOWN_VARIANCE:
                self._axis.take(imu.stamp, spin_S)
            return self._moved(self._axis.sum_S, self._axis.tolerance)
        if not felt:  # A shock.
            return 0.0
        self._sum += force_S / force
        self._weight += 1.0
        spin, turning = math.hypot(*spin_S.tolist()), float(spin_S @ force_S) / force
        # An axis that is further from the force than the bend explains is the gyro's bias.
        lean = min(_MAX_LEAN, _AXIS_TOLERANCE + 2.0 * abs(self._speed * spin) / self._gravity)
        if abs(turning) > math.cos(lean) * spin > 0:
            weight = min((turning / _SPIN) ** 2, _MAX_SAMPLE_WEIGHT, self._weight)
            self._sum += math.copysign(weight / spin, turning) * spin_S
            self._weight += weight
        tolerance = _TOLERANCE + _FIRST_TOLERANCE / math.sqrt(min(self._weight, _MAX_WEIGHT))
        return self._moved(self._sum, tolerance)

    def _moved(self, sum_S: Array, tolerance: float) -> float:
        """Move `up_S` to a direction that is over the tolerance [rad] away, and say how far."""
        up_S = sum_S / max(math.hypot(*sum_S.tolist()), 1e-9)
        if not _angle(up_S, self.up_S) > tolerance:
            return 0.0
        # Most mounts are square to the base, and the ground is seldom quite level.
        axis_S = np.round(up_S)
        if np.abs(axis_S).sum() == 1 and _angle(up_S, axis_S) < tolerance:
            up_S = axis_S
        change, self.up_S = _angle(up_S, self.up_S), up_S
        return change

    @property
    def q_BS(self) -> Quat:
        """The smallest rotation that takes `up_S` to z. Gravity says nothing of the mount's yaw."""
        x, y, z = self.up_S.tolist()
        return rotations.normalize((y, -x, 0.0, 1.0 + z)) if z > -1 + 1e-9 else (1.0, 0.0, 0.0, 0.0)


def _angle(a: Array, b: Array) -> float:
    return math.acos(max(-1.0, min(1.0, float(a @ b))))
