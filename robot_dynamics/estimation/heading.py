"""Keeping a quadruped's filter from learning a heading that its sensors do not show.

Turning the whole estimate about the vertical changes nothing that the IMU or the legs measure. But
that direction of the state moves with each correction. If the covariance does not follow it, the
next measurement seems to show the heading, and within a few samples the filter is sure of a wrong
one. Following it is what an invariant EKF does.
"""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.matrices import put_column, sandwich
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
from robot_dynamics.core.geometry.vectors import Vec, cross, put, sub, vec
from robot_dynamics.core.jit import Array, inline, kernel, routine
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.estimation.leg_state import FEET, TANGENT_SIZE
from robot_dynamics.models.free_body import D_ORIENTATION, D_VELOCITY, ORIENTATION, VELOCITY
from robot_dynamics.multibody.algorithms.spatial import step_along

_UP = (0.0, 0.0, 1.0)


@inline
def _lever(x: Array, foot: int) -> Vec:
    return sub(vec(x, FEET + 3 * foot), vec(x, 0))


@inline
def _turn(before: Array, after: Array) -> float:
    """Return the angle [rad] about the vertical between two states."""
    return log(multiply(quat(after, ORIENTATION), inverse(quat(before, ORIENTATION))))[2]


def turn_direction(x: Array) -> Array:
    """Return how the whole state changes as it turns about the vertical through the base."""
    direction = np.zeros(TANGENT_SIZE)
    put(direction, D_ORIENTATION, unrotate(quat(x, ORIENTATION), _UP))
    put(direction, D_VELOCITY, cross(_UP, vec(x, VELOCITY)))
    for foot in range(4):
        put(direction, FEET - 1 + 3 * foot, cross(_UP, _lever(x, foot)))
    return direction


@routine
def follow(before: Array, after: Array, P: Array) -> None:
    """Move P from one state to the other, so that it says the same as seen from the body.

    An error is taken as a rotation of the whole state, which now acts on the new velocity and
    feet, and a rest, which turns with the heading.
    """
    n, turn = len(P), about_z(_turn(before, after))
    T, work = scratch(0.0, n, n), scratch(0.0, n, n)
    for i in range(n):
        for j in range(n):
            T[i, j] = i == j
    for j in range(3):
        axis = (1.0 * (j == 0), 1.0 * (j == 1), 1.0 * (j == 2))
        error, turned = rotate(turn, rotate(quat(before, ORIENTATION), axis)), rotate(turn, axis)
        column = D_ORIENTATION + j
        put_column(T, D_ORIENTATION, column, unrotate(quat(after, ORIENTATION), error))
        change = sub(vec(after, VELOCITY), rotate(turn, vec(before, VELOCITY)))
        put_column(T, D_VELOCITY, column, cross(error, change))
        put_column(T, D_VELOCITY, D_VELOCITY + j, turned)
        for foot in range(4):
            row = FEET - 1 + 3 * foot
            change = sub(_lever(after, foot), rotate(turn, _lever(before, foot)))
            put_column(T, row, column, cross(error, change))
            put_column(T, row, row + j, turned)
            put_column(T, row, j, sub(axis, turned))
    sandwich(T, P, P, work)
    release(T)
    release(work)


@kernel
def _follow(before: Array, after: Array, P: Array) -> None:
    follow(before, after, P)


def turned(x: Array, P: Array, angle: float) -> tuple[Array, Array]:
    """Return a mean and its covariance, turned about the vertical through the base."""
    after, P, turn = x.copy(), P.copy(), about_z(angle)
    put_quat(after, ORIENTATION, multiply(turn, quat(x, ORIENTATION)))
    put(after, VELOCITY, rotate(turn, vec(x, VELOCITY)))
    for foot in range(4):
        put(after, FEET + 3 * foot, step_along(vec(x, 0), 1.0, rotate(turn, _lever(x, foot))))
    _follow(x, after, P)
    return after, P


@inline
def _on_the_arc(old: Vec, new: Vec, angle: float) -> Vec:
    return rotate(about_z(angle), step_along(new, -angle, cross(_UP, old)))


@kernel
def follow_fix(before: Array, after: Array, P: Array) -> None:
    """As `follow`, for a correction that may have turned the heading far.

    That moved the velocity and the feet along tangents, so this first puts them on their arcs.
    """
    angle = _turn(before, after)
    put(after, VELOCITY, _on_the_arc(vec(before, VELOCITY), vec(after, VELOCITY), angle))
    for foot in range(4):
        lever = _on_the_arc(_lever(before, foot), _lever(after, foot), angle)
        put(after, FEET + 3 * foot, step_along(vec(after, 0), 1.0, lever))
    follow(before, after, P)
