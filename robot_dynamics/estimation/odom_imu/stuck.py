"""Noticing a gyro that has died but goes on sending one value."""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.rotations import about_z, heading, multiply, quat
from robot_dynamics.core.signals import SECOND, Array, Imu, Odometry
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.odom_imu.model import GYRO_BIAS, TURN_ERROR
from robot_dynamics.models.free_body import D_ORIENTATION, ORIENTATION

_SHORTEST = 3 * SECOND // 10  # for which a stuck gyro has repeated itself,
_RUNS = 8.0  # and for this many times as many samples as it usually does
_MEMORY = 10  # changes of the reading, over which its habits are averaged
_NOISY = 0.25  # The share of changes that reverse the one before. White noise has two in three.
_DEADBAND = 0.05  # [rad/s] that a driver may round to zero
_SKID = 0.5, 3.0  # The wheels' turn rate, as a multiple of the true one.
_CONTRADICTION, _CONTRADICTION_IF_EXACT = 0.02, 0.5  # [rad]
_DOUBT = 0.5  # The standard deviation of a correction by the wheels, as a share of it.


class Repeats(NamedTuple):
    """For how long the gyro has repeated its reading exactly, and what the wheels did meanwhile.

    It is stuck once the wheels contradict it. A gyro that has shown no noise may be a simulated
    one that is right, so the wheels must then contradict it by far more than any skid.
    """

    reading: float = 0.0  # [rad/s] about z
    since: int = 0
    samples: int = 0
    step: float = 0.0  # [rad/s] by which it came to this reading
    usual_samples: float = 1.0
    reversals: float = 0.0
    contradiction: float = 0.0  # [rad] of the wheels' turn that nothing explains
    missed_turn: float = 0.0  # [rad]
    missed_way: complex = 0j  # [m], as x + iy in the world
    stuck: bool = False

    @property
    def suspect(self) -> bool:
        return self.contradiction != 0 and self.samples > 2.0 * self.usual_samples

    def after_imu(self, imu: Imu) -> Repeats:
        reading = imu.angular_velocity.item(2)
        if reading == self.reading:
            return self._replace(samples=self.samples + 1)
        step = reading - self.reading
        reverses = step * self.step < 0 and imu.stamp - self.since < _SHORTEST
        # A coarse gyro flickers between two counts, and may rest on either for long.
        reverses = reverses and not math.isclose(step, -self.step, rel_tol=1e-3)
        usual = self.usual_samples + (min(self.samples, _MEMORY) - self.usual_samples) / _MEMORY
        reversals = self.reversals + (reverses - self.reversals) / _MEMORY
        return Repeats(reading, imu.stamp, 1, step, usual, reversals)

    def after_odometry(self, odometry: Odometry, dt: float, x: Array) -> Repeats:
        """Compare the reading with a twist that has held for dt [s]. The filter's state is x."""
        gyro = self.reading - x.item(GYRO_BIAS + 2)
        wheels, noisy = (1.0 - x.item(TURN_ERROR)) * odometry.twist.item(5), self.reversals > _NOISY
        low, high = (gyro, gyro) if noisy else sorted(share * gyro for share in _SKID)
        excess = wheels - min(max(wheels, low), high) if noisy or abs(wheels) > _DEADBAND else 0.0
        total = self.contradiction + excess * dt
        total = math.copysign(max(0.0, abs(total) - _DEADBAND * dt), total)
        turn = self.missed_turn + (wheels - gyro) * dt
        way = complex(*odometry.twist[:2]) * cmath.rect(dt, heading(quat(x, ORIENTATION)))
        return self._replace(
            contradiction=total,
            missed_turn=turn,
            missed_way=self.missed_way + way * (cmath.rect(1.0, turn) - 1.0),
            stuck=abs(total) > (_CONTRADICTION if noisy else _CONTRADICTION_IF_EXACT)
            and odometry.stamp - self.since > _SHORTEST
            and self.samples > _RUNS * self.usual_samples,
        )

    def made_up(self, belief: Belief) -> Belief:
        """Return the belief as if the wheels had given the heading since the gyro stuck."""
        x, P = belief.x.copy(), belief.P.copy()
        x[:2] += self.missed_way.real, self.missed_way.imag
        q_WB = multiply(about_z(self.missed_turn), quat(x, ORIENTATION))
        rotations.put_quat(x, ORIENTATION, q_WB)
        rows, way = [0, 1, D_ORIENTATION + 2], abs(self.missed_way)
        P[rows, rows] += np.square(_DOUBT * np.array((way, way, self.missed_turn)))
        return Belief(x, P)
