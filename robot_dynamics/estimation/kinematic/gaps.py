"""Carry the pose across a gap in the odometry, which has counted on meanwhile."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.rotations import about_z, heading, multiply, quat, rotate, wrap
from robot_dynamics.core.geometry.vectors import Vec, scale, sub, vec
from robot_dynamics.core.signals import SECOND, Array
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.kinematic import model as at
from robot_dynamics.estimation.kinematic.readings import Reading

_DRIFT = 0.02  # [m or rad] a metre, and [rad] a radian, of odometry whose path was not seen
_MAX_ACCELERATION = 2.0  # [m/s²] by which a robot may have been faster in a gap than at its ends
_TWIST_STD = 0.3  # [m/s or rad/s] by which the twists at a gap's ends may miss the mean within it
_LONG_GAP = 10.0  # [s] after which the twists at a gap's ends say nothing of the turn within it
_GYRO_WALK = 1e-3  # [rad/√s]


def _motion(before: Array, after: Array, gap: float) -> tuple[Vec, float, float]:
    """Return the way [m] in the first frame, the turn [rad], and the std of a guess at either.

    The poses tell them, unless the driver leaves them empty or has started again from zero. The
    guess is then an arc at the mean of the two twists.
    """
    twist, distance = 0.5 * (before[7:13] + after[7:13]), math.dist(before[:3], after[:3])
    speed = max(math.hypot(*before[7:10]), math.hypot(*after[7:10]))
    restarted = math.hypot(*after[:3]) < 0.01 * distance
    possible = distance <= gap * (speed + _MAX_ACCELERATION * gap)
    if possible and not (restarted or np.array_equal(before[:7], after[:7])):
        way_B = rotations.unrotate(quat(before, 3), sub(vec(after, 0), vec(before, 0)))
        turn = twist[5] * min(gap, 3.0) * (gap < _LONG_GAP)  # to count the whole turns
        return way_B, turn + wrap(heading(quat(after, 3)) - heading(quat(before, 3)) - turn), 0.0
    parked, turn = before[:3].any() and not (speed or twist.any()), twist[5] * gap
    chord = scale(gap * np.sinc(turn / math.tau), vec(twist, 0))
    return rotate(about_z(0.5 * turn), chord), turn, 0.0 if parked else _TWIST_STD * min(gap, 100.0)


def bridge(
    then: Belief, now: Belief, ends: tuple[Reading, Reading], by_gyro: bool, skid: float
) -> Belief:
    """Return the belief after a gap, from that at its start and the odometry at its two ends.

    `now` gives all but the pose, and the orientation too if the gyro was heard throughout.
    """
    gap, x, q_then = (ends[1].stamp - ends[0].stamp) / SECOND, now.x.copy(), quat(then.x, 3)
    way_B, counted, guess_std = _motion(ends[0].values, ends[1].values, gap)
    distance, forward, s = math.hypot(*way_B), math.copysign(math.hypot(*way_B), way_B[0]), x[1:]
    slopes = np.zeros(len(s))  # of the turn, by the sensors' errors
    if by_gyro:
        turn = counted + wrap(heading(quat(x, 3)) - heading(q_then) - counted)
        slopes[[at.YAW_BIAS, at.GYRO_SCALE]], turn_variance = (-gap, -turn), _GYRO_WALK**2 * gap
    else:
        turn = (1.0 - s[at.TURN_ERROR]) * counted - s[at.PULL_ERROR] * forward
        slopes[[at.TURN_ERROR, at.PULL_ERROR]] = -counted, -forward
        turn_variance = (_DRIFT * distance) ** 2 + ((_DRIFT + skid) * turn) ** 2 + guess_std**2
        rotations.put_quat(x, 3, multiply(about_z(turn), q_then))

    # What the odometry missed of the turn is taken to have built up evenly along the way.
    missed = turn - counted
    way_W = np.array(rotate(multiply(about_z(0.5 * missed), q_then), way_B))
    x[:3] = then.x[:3] + (1.0 - s[at.DISTANCE_ERROR]) * way_W
    P, F = then.P.copy(), np.eye(len(s))
    at.transport(then.x, x, P)
    F[:3, at.DISTANCE_ERROR] = -way_W
    F[[0, 1, at.YAW]] += np.outer((-0.5 * way_W[1], 0.5 * way_W[0], 1.0), slopes)
    P = F @ P @ F.T
    way_variance = distance**2 * (_DRIFT**2 + 0.25 * turn_variance + 0.1 * missed**2) + guess_std**2
    added = (way_variance,) * 3 + (now.P[3, 3], now.P[4, 4], min(turn_variance, math.pi**2))
    P[:6, :6] += np.diag(added * (now.P.diagonal()[:6] > 0))  # On a plane some are certain.
    return Belief(x, P)
