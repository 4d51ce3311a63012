"""What the filter without a model remembers beside its mean and covariance.

It is part of each belief, so a late sample replays it with the rest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robot_dynamics.core.signals import SECOND, Array, Mask, Odometry
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.odom_imu.calibration import Calibration
from robot_dynamics.estimation.odom_imu.stuck import Repeats

_LOST = 1.5  # [s] without odometry, after which the position is given up
_NO_AXES = np.zeros(3, dtype=bool)


class Heard(NamedTuple):
    """When a reading last came, how often it comes, and on which axes."""

    stamp: int | None = None
    period: float = 0.0  # [s]; zero until two have come
    axes: Mask = _NO_AXES

    def age(self, stamp: int) -> float:
        """Return the time [s] from the reading to a stamp; zero if there has been none."""
        return 0.0 if self.stamp is None else (stamp - self.stamp) / SECOND

    def again(self, stamp: int, axes: Mask) -> Heard:
        if not axes.any():
            return self
        step, period = self.age(stamp), self.period
        return Heard(
            stamp, period + 0.2 * (min(step, 3 * period) - period) if period else step, axes
        )

    def patience(self, least: float) -> float:
        """Return the silence [s] that jitter and a lost sample or two do not explain."""
        return max(least, 4.0 * self.period) if self.period else _LOST


class Placement(NamedTuple):
    """An initial pose. It holds for the first odometry from its stamp on."""

    stamp: int
    pose: Array  # (7,)
    variances: Array  # (6,)


class Memory(NamedTuple):
    stamp: int = 0  # of the belief
    gyro: Heard = Heard()
    force: Heard = Heard()
    odom: Heard = Heard(axes=np.zeros(12, dtype=bool))  # Its axes are the twelve rows.
    odometry: Odometry | None = None  # The last, as it came,
    then: Belief | None = None  # and the belief just after it.
    gyro_lapsed: bool = False  # Whether the gyro has been silent at some time since then.
    paused: bool = False  # Whether all has been.
    has_north: bool = False
    placement: Placement | None = None  # The last that was applied,
    T_WO: Array | None = None  # and the pose in the world that it gave the odometry's frame.
    calibration: Calibration = Calibration()
    repeats: Repeats = Repeats()

    @property
    def lost(self) -> bool:
        """Whether the position is unknown, for want of odometry."""
        late = self.odom.age(self.stamp) > self.odom.patience(_LOST)
        return self.odometry is None or self.paused or late

    @property
    def in_gap(self) -> bool:
        """Whether the odometry has missed too many samples for its twist to be interpolated."""
        return self.lost or self.odom.age(self.stamp) > self.odom.patience(0.3)

    @property
    def gyro_patience(self) -> float:
        """The age [s] from which the gyro's reading is worse than the odometry's newer one."""
        return min(self.gyro.patience(0.15), max(0.5, 2.0 * self.odom.period))

    def switches(self) -> Array:
        """Return the model's input, which says which sensors are being heard."""
        u = np.zeros(7)
        if self.odom.stamp is None or self.gyro.age(self.odom.stamp) <= self.gyro_patience:
            u[:3] = self.gyro.axes
        if self.force.age(self.stamp) <= self.force.patience(0.15):
            u[3:6] = self.force.axes
        u[6] = not self.lost
        return u


class Tracked(Belief):
    """A belief with its memory."""

    memory: Memory


def tracked(belief: Belief, memory: Memory) -> Tracked:
    """Return a belief with this memory."""
    result = Tracked(*belief)
    result.memory = memory
    return result
