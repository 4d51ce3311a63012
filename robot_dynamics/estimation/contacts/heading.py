"""Keep the inertial process from learning a heading that its sensors do not show.

Turning the whole estimate about the vertical changes nothing that the IMU or the legs measure. But
that direction of the state moves with each correction. If the covariance does not follow it, the
next measurement seems to show the heading, and within a few samples the filter is sure of a wrong
one. Following it is what an invariant EKF does. `count` is the number of contact points.
"""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.matrices import put_column, transform
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import (
    about_z,
    inverse,
    log,
    multiply,
    put_quat,
    quat,
    rotate,
    unrotate,
)
from robot_dynamics.core.geometry.vectors import Vec, add, cross, put, scale, sub, vec
from robot_dynamics.core.jit import Array, inline, kernel, routine
from robot_dynamics.estimation.contacts.state import POINTS
from robot_dynamics.estimation.inertial.strapdown import unit
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY, ORIENTATION, VELOCITY

UP = (0.0, 0.0, 1.0)


@inline
def lever(x: Array, at: int) -> Vec:
    """Return the vector from the base to the contact point that begins at this index of x."""
    return sub(vec(x, at), vec(x, 0))


@inline
def _turn(before: Array, after: Array) -> float:
    """Return the angle [rad] about the vertical between two states."""
    return log(multiply(quat(after, ORIENTATION), inverse(quat(before, ORIENTATION))))[2]


def turned(belief: Belief, count: int, angle: float, std: float) -> Belief:
    """Return a belief turned about the vertical through the base, by an angle with a std [rad]."""
    x, T, direction = belief.x.copy(), np.eye(len(belief.P)), np.zeros(len(belief.P))
    R, speeds = pose_of((0, 0, 0), about_z(angle))[:3, :3], slice(D_VELOCITY, D_VELOCITY + 3)
    put_quat(x, ORIENTATION, multiply(about_z(angle), quat(x, ORIENTATION)))
    x[VELOCITY : VELOCITY + 3] = R @ vec(x, VELOCITY)
    put(direction, D_ORIENTATION, unrotate(quat(x, ORIENTATION), UP))
    T[speeds, speeds], direction[speeds] = R, cross(UP, vec(x, VELOCITY))
    for at in range(POINTS, POINTS + 3 * count, 3):
        rows = slice(at - 1, at + 2)
        x[at : at + 3] = x[:3] + R @ lever(x, at)
        T[rows, rows], T[rows, :3], direction[rows] = R, np.eye(3) - R, cross(UP, lever(x, at))
    return Belief(x, T @ belief.P @ T.T + std**2 * np.outer(direction, direction))


@routine
def follow(before: Array, after: Array, count: int, P: Array, work: Array) -> None:
    """Move P from one state to the other, so that it says the same as seen from the body.

    An error is taken as a rotation of the whole state, which now acts on the new velocity and
    points, and a rest, which turns with the heading. `work` holds two matrices like P, and the
    first begins as the identity.
    """
    turn, T = about_z(_turn(before, after)), work[0]
    for j in range(3):
        error = rotate(turn, rotate(quat(before, ORIENTATION), unit(j)))
        column, axis = D_ORIENTATION + j, rotate(turn, unit(j))
        put_column(T, D_ORIENTATION, column, unrotate(quat(after, ORIENTATION), error))
        change = sub(vec(after, VELOCITY), rotate(turn, vec(before, VELOCITY)))
        put_column(T, D_VELOCITY, column, cross(error, change))
        put_column(T, D_VELOCITY, D_VELOCITY + j, axis)
        for at in range(POINTS, POINTS + 3 * count, 3):
            change = sub(lever(after, at), rotate(turn, lever(before, at)))
            put_column(T, at - 1, column, cross(error, change))
            put_column(T, at - 1, at - 1 + j, axis)
            put_column(T, at - 1, j, sub(unit(j), axis))
    transform(T, P, work[1])


@inline
def _on_the_arc(old: Vec, new: Vec, angle: float) -> Vec:
    return rotate(about_z(angle), sub(new, scale(angle, cross(UP, old))))


@kernel
def follow_fix(before: Array, after: Array, count: int, P: Array, work: Array) -> None:
    """As `follow`, for a correction that may have turned the heading far.

    That moved the velocity and the points along tangents, so this first puts them on their arcs.
    """
    angle = _turn(before, after)
    put(after, VELOCITY, _on_the_arc(vec(before, VELOCITY), vec(after, VELOCITY), angle))
    for at in range(POINTS, POINTS + 3 * count, 3):
        put(after, at, add(vec(after, 0), _on_the_arc(lever(before, at), lever(after, at), angle)))
    follow(before, after, count, P, work)
