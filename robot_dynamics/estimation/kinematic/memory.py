"""What the kinematic filter remembers beside its mean and covariance.

It is part of each belief, so a late sample replays it with the rest.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.core.signals import SECOND, Array
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kinematic.calibration import Calibration
from robot_dynamics.estimation.kinematic.model import FORCE, GYRO, MEASURED, TRACKING, VELOCITY
from robot_dynamics.estimation.kinematic.readings import Reading

_IMU_TIMEOUT, _TWIST_TIMEOUT, POSITION_TIMEOUT = 0.15, 0.3, 1.5  # [s] of silence, at least
_MISSED_SAMPLES = 4.0  # that jitter and dropouts explain


def age(reading: Reading | None, stamp: int) -> float:
    """Return the time [s] from a reading to a stamp; zero if there is none."""
    return (stamp - reading.stamp) / SECOND if reading else 0.0


def _timeout(reading: Reading, least: float) -> float:
    return max(least, _MISSED_SAMPLES * reading.period or POSITION_TIMEOUT)


@dataclass
class Memory:
    """It is never changed once made."""

    calibration: Calibration
    position_timeout: float  # [s] without odometry, after which the position is given up
    stamp: int = 0  # of the belief
    gyro: Reading | None = None  # The last reading of each.
    force: Reading | None = None
    odom: Reading | None = None
    then: Belief | None = None  # The belief just after that odometry.
    gyro_lapsed: bool = False  # Whether the gyro has been silent at some time since then.
    paused: bool = False  # Whether all sensors have been.
    has_north: bool = False
    mount: Array | None = None  # The `setup` of the IMU's readings.

    def changed(self, **changes: Any) -> Memory:
        """Return a copy with other values, several times as fast as `dataclasses.replace`."""
        other = object.__new__(Memory)
        other.__dict__ = self.__dict__ | changes
        return other

    def odom_silent(self, least: float = _TWIST_TIMEOUT) -> bool:
        """Tell whether the odometry has missed too many samples for its twist to be held."""
        if (odom := self.odom) is None or self.paused:
            return True
        silence = (self.stamp - odom.stamp) / SECOND
        return silence > least and silence > _timeout(odom, least)

    def lost(self) -> bool:
        """Tell whether the position is unknown, for want of odometry."""
        return self.odom_silent(self.position_timeout)

    def gyro_silent(self, stamp: int) -> bool:
        """Tell whether the gyro's reading is so old at a stamp that the odometry's is better."""
        if (gyro := self.gyro) is None:
            return True
        if stamp - gyro.stamp <= _IMU_TIMEOUT * SECOND:
            return False
        longest = max(0.5, 2.0 * self.odom.period if self.odom else 0.0)
        return age(gyro, stamp) > min(_timeout(gyro, _IMU_TIMEOUT), longest)

    def has_yaw_rate(self, stamp: int) -> bool:
        """Tell whether the gyro gives the turn about z at a stamp."""
        return bool(self.gyro and self.gyro.mask[GYRO + 2] and not self.gyro_silent(stamp))

    def live(self) -> Array:
        """Return the model's input, which says which readings are live."""
        u, gyro, force, odom = np.zeros(MEASURED), self.gyro, self.force, self.odom
        if odom and not self.odom_silent():
            u[VELOCITY:GYRO] = odom.mask[VELOCITY:GYRO]
        if gyro and not (odom and self.gyro_silent(odom.stamp)):
            u[GYRO:FORCE] = gyro.mask[GYRO:FORCE]
        if force and age(force, self.stamp) <= _timeout(force, _IMU_TIMEOUT):
            u[FORCE:] = force.mask[FORCE:]
        u[TRACKING] = not self.lost()
        return u


class Tracked(Belief):
    """A belief with its memory."""

    memory: Memory


def tracked(belief: Belief, memory: Memory) -> Tracked:
    """Return a belief with this memory."""
    result = tuple.__new__(Tracked, belief)
    result.memory = memory
    return result
