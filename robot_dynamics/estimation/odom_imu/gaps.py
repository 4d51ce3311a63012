"""Carrying the pose across a gap in the odometry, which has counted on meanwhile."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import about_z, heading, multiply, normalize, quat, wrap
from robot_dynamics.core.signals import SECOND, Array, Odometry
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.odom_imu.model import (
    DISTANCE_ERROR,
    GYRO_BIAS,
    GYRO_SCALE,
    PULL_ERROR,
    TURN_ERROR,
)
from robot_dynamics.models.free_body import D_ORIENTATION, ORIENTATION

_DRIFT = 0.02  # [m or rad] a metre, and [rad] a radian, of odometry whose path was not seen
_SURGE = 2.0  # [m/s²] by which a robot may have been faster within a gap than at its ends
_GUESS = 0.3  # [m/s or rad/s] by which the twists at a gap's ends may miss the mean within it
_GYRO_WALK = 1e-3  # [rad/√s]
_TURNS = np.s_[D_ORIENTATION : D_ORIENTATION + 3]


def _counted(before: Odometry, after: Odometry, gap: float) -> tuple[Array, float] | None:
    """Return the way [m] in the first pose's frame, and the turn [rad], if the poses tell them.

    They do not if the driver leaves them empty, or has started again from zero.
    """
    speeds = [math.hypot(*odometry.twist[:3]) for odometry in (before, after)]
    distance = math.dist(before.pose[:3], after.pose[:3])
    frozen = np.array_equal(before.pose, after.pose)
    restarted = math.hypot(*after.pose[:3]) < 0.01 * distance
    if frozen or restarted or not distance <= gap * (max(speeds) + _SURGE * gap):
        return None
    q_before, q_after = normalize(quat(before.pose, 3)), normalize(quat(after.pose, 3))
    way = pose_of((0, 0, 0), q_before)[:3, :3].T @ (after.pose[:3] - before.pose[:3])
    guess = 0.5 * (before.twist[5] + after.twist[5]) * min(gap, 3.0)
    return way, guess + wrap(heading(q_after) - heading(q_before) - guess)


def _guessed(before: Odometry, after: Odometry, gap: float) -> tuple[Array, float]:
    """Return the same for an arc at the mean of the two twists."""
    twist = 0.5 * (before.twist + after.twist)
    turn = float(twist[5] * gap)
    chord = twist[:3] * gap * np.sinc(turn / math.tau)
    return pose_of((0, 0, 0), about_z(0.5 * turn))[:3, :3] @ chord, turn


def bridge(
    then: Belief,
    now: Belief,
    ends: tuple[Odometry, Odometry],
    by_gyro: bool,
    skid: float,
    p_BS: Array,
) -> Belief:
    """Return the belief after a gap, from that at its start and the odometry at its two ends.

    `now` gives all but the pose, and the orientation too if the gyro was heard throughout.
    """
    gap, x = (ends[1].stamp - ends[0].stamp) / SECOND, now.x.copy()
    counted = _counted(*ends, gap)
    way_B, counted_turn = counted or _guessed(*ends, gap)
    distance, q_then = math.hypot(*way_B), quat(then.x, ORIENTATION)
    parked = not (ends[0].twist.any() or ends[1].twist.any()) and ends[0].pose[:3].any()
    blind = 0.0 if counted or parked else _GUESS * min(gap, 100.0)

    # How the heading's error depends on the others'.
    by, forward = np.zeros(len(then.P)), math.copysign(distance, way_B[0])
    if by_gyro:
        turn = counted_turn + wrap(heading(quat(x, ORIENTATION)) - heading(q_then) - counted_turn)
        by[[GYRO_BIAS + 1, GYRO_SCALE - 1]] = -gap, -turn
        turn_variance = _GYRO_WALK**2 * gap
    else:
        turn = (1.0 - x[TURN_ERROR]) * counted_turn - x[PULL_ERROR] * forward
        by[[TURN_ERROR - 1, PULL_ERROR - 1]] = -counted_turn, -forward
        turn_variance = (_DRIFT * distance) ** 2 + ((_DRIFT + skid) * turn) ** 2 + blind**2
        rotations.put_quat(x, ORIENTATION, multiply(about_z(turn), q_then))

    # What the odometry missed of the turn is taken to have built up evenly along the way.
    missed = turn - counted_turn
    R_then, R_now = (pose_of((0, 0, 0), q)[:3, :3] for q in (q_then, quat(x, ORIENTATION)))
    way_W = pose_of((0, 0, 0), multiply(about_z(0.5 * missed), q_then))[:3, :3] @ way_B
    x[:3] = then.x[:3] + (1.0 - x[DISTANCE_ERROR]) * way_W + (R_now - R_then) @ p_BS

    F, sideways = np.eye(len(by)), np.cross((0.0, 0.0, 1.0), way_W)
    F[:3, _TURNS], F[:3, DISTANCE_ERROR - 1] = np.cross(R_then.T, way_W).T, -way_W
    F[:3] += 0.5 * np.outer(sideways, by)
    F[_TURNS, _TURNS] = R_now.T @ R_then
    F[_TURNS] += np.outer(R_now[2], by)
    P = F @ then.P @ F.T
    way_variance = distance**2 * (_DRIFT**2 + 0.25 * turn_variance + 0.1 * missed**2) + blind**2
    P[(0, 1), (0, 1)] += way_variance
    P[2, 2] += way_variance * (then.P[2, 2] > 0)  # On a plane the height is certain.
    level = np.eye(3) - np.outer(R_now[2], R_now[2])
    P[_TURNS, _TURNS] += level @ now.P[_TURNS, _TURNS] @ level
    P[_TURNS, _TURNS] += min(turn_variance, math.pi**2) * np.outer(R_now[2], R_now[2])
    return Belief(x, P)
