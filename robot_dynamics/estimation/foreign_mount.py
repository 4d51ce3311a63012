"""Finding which way is up in the axes of an IMU whose mount nobody has given."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.geometry import rotations
from robot_dynamics.geometry.rotations import Quat
from robot_dynamics.signals import Array

_SPIN = 0.2  # [rad/s] at which the gyro's axis counts as much as gravity does
_MOST_WEIGHT = 25.0  # of one sample of the gyro
_FIRST_TOLERANCE, _TOLERANCE = 0.5, 0.03  # [rad] after one sample, and in the end
_LONGEST_WAIT = 400  # of weight, after which the tolerance falls no further


class UpFinder:
    """Average the direction of the specific force, and the axis about which the robot turns.

    On level ground both are the vertical. The first is off in a bend, where the second is at its
    best. The answer changes only when it is clearly wrong, since the gyro's bias changes with it.
    """

    def __init__(self, gravity: float) -> None:
        self._gravity = gravity
        self._sum, self._weight = np.zeros(3), 0.0
        self.up_S = np.array((0.0, 0.0, 1.0))

    def take(self, spin_S: Array, force_S: Array) -> float:
        """Take a sample, and return the angle [rad] by which it has changed `up_S`."""
        force = math.hypot(*force_S.tolist())
        if not 0.5 * self._gravity < force < 1.5 * self._gravity:  # A shock, or no gravity.
            return 0.0
        self._sum += force_S / force
        self._weight += 1.0
        spin, turning = math.hypot(*spin_S.tolist()), float(spin_S @ force_S) / force
        if abs(turning) > 0.7 * spin > 0:
            weight = min((turning / _SPIN) ** 2, _MOST_WEIGHT, self._weight)
            self._sum += math.copysign(weight / spin, turning) * spin_S
            self._weight += weight
        up_S = self._sum / max(math.hypot(*self._sum.tolist()), 1e-9)
        tolerance = _TOLERANCE + _FIRST_TOLERANCE / math.sqrt(min(self._weight, _LONGEST_WAIT))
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
