"""Unit quaternions (Hamilton, ordered x, y, z, w) as tuples. `q_WB` takes B's axes to W's."""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np

from robot_dynamics.core.geometry.vectors import Vec, add, cross, norm, scale
from robot_dynamics.core.jit import Array, inline

Quat = tuple[float, float, float, float]
Angle = TypeVar("Angle", float, Array)

# Below this angle [rad] the two-term series of exp and log are exact in double precision.
SMALL_ANGLE = 1e-4


@inline
def quat(array: Array, at: int) -> Quat:
    """Read four values, starting at index `at`."""
    return array[at], array[at + 1], array[at + 2], array[at + 3]


@inline
def put_quat(array: Array, at: int, q: Quat) -> None:
    """Write four values, starting at index `at`."""
    array[at], array[at + 1], array[at + 2], array[at + 3] = q


@inline
def multiply(a: Quat, b: Quat) -> Quat:
    return (
        a[3] * b[0] + a[0] * b[3] + a[1] * b[2] - a[2] * b[1],
        a[3] * b[1] - a[0] * b[2] + a[1] * b[3] + a[2] * b[0],
        a[3] * b[2] + a[0] * b[1] - a[1] * b[0] + a[2] * b[3],
        a[3] * b[3] - a[0] * b[0] - a[1] * b[1] - a[2] * b[2],
    )


@inline
def inverse(q: Quat) -> Quat:
    return -q[0], -q[1], -q[2], q[3]


@inline
def normalize(q: Quat) -> Quat:
    k = 1.0 / math.sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3])
    return k * q[0], k * q[1], k * q[2], k * q[3]


@inline
def rotate(q_WB: Quat, a_B: Vec) -> Vec:
    """Return R_WB a_B."""
    axis = (q_WB[0], q_WB[1], q_WB[2])
    t = scale(2.0, cross(axis, a_B))
    return add(add(a_B, scale(q_WB[3], t)), cross(axis, t))


@inline
def unrotate(q_WB: Quat, a_W: Vec) -> Vec:
    """Return R_WBᵀ a_W."""
    return rotate(inverse(q_WB), a_W)


@inline
def exp(rotation: Vec) -> Quat:
    """Return the quaternion of a rotation vector [rad]."""
    angle = norm(rotation)
    k = 0.5 - angle * angle / 48.0 if angle < SMALL_ANGLE else math.sin(0.5 * angle) / angle
    return k * rotation[0], k * rotation[1], k * rotation[2], math.cos(0.5 * angle)


@inline
def log(q: Quat) -> Vec:
    """Return the rotation vector [rad] of a unit quaternion, the short way round."""
    axis = (q[0], q[1], q[2])
    sine = norm(axis)
    if 2.0 * sine < SMALL_ANGLE:
        k = 2.0 + sine * sine / 3.0
    else:
        k = 2.0 * math.atan2(sine, abs(q[3])) / sine
    return scale(k if q[3] >= 0.0 else -k, axis)


@inline
def rate(q_WB: Quat, w_B: Vec) -> Quat:
    """Return the derivative of q_WB while the body spins at w_B [rad/s], in its own axes."""
    return multiply(q_WB, (0.5 * w_B[0], 0.5 * w_B[1], 0.5 * w_B[2], 0.0))


@inline
def turned(rotation: Vec, change: Vec) -> Vec:
    """Return the rotation vector after a further turn about the body's own axes."""
    return log(multiply(exp(rotation), exp(change)))


@inline
def turn_between(start: Vec, end: Vec) -> Vec:
    """Return the `change` for which `turned(start, change)` is the rotation vector `end`."""
    return log(multiply(inverse(exp(start)), exp(end)))


@inline
def vector_rate(rotation: Vec, w_B: Vec) -> Vec:
    """As `rate`, for a rotation vector that is shorter than a whole turn."""
    half, across = 0.5 * norm(rotation), cross(rotation, w_B)
    k = 1.0 / 12.0 if half < 10 * SMALL_ANGLE else 0.25 * (1.0 - half / math.tan(half)) / half**2
    return add(add(w_B, scale(0.5, across)), scale(k, cross(rotation, across)))


@inline
def about_z(angle: float) -> Quat:
    return 0.0, 0.0, math.sin(0.5 * angle), math.cos(0.5 * angle)


@inline
def from_angles(roll: float, pitch: float, yaw: float) -> Quat:
    """Turn by yaw about z, then by pitch about the new y, then by roll about the newest x."""
    about_y = (0.0, math.sin(0.5 * pitch), 0.0, math.cos(0.5 * pitch))
    about_x = (math.sin(0.5 * roll), 0.0, 0.0, math.cos(0.5 * roll))
    return multiply(about_z(yaw), multiply(about_y, about_x))


@inline
def heading(q: Quat) -> float:
    """Return the yaw [rad]: the direction of the body's x axis, seen from above."""
    forward = rotate(q, (1.0, 0.0, 0.0))
    return math.atan2(forward[1], forward[0])


def headings(quaternions: Array) -> Array:
    """As `heading`, for shape (n, 4) and any length. That of an unset, all-zero one is zero."""
    x, y, z, w = quaternions.T
    return np.arctan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


@inline
def wrap(angle: Angle) -> Angle:
    """Bring an angle into [-π, π)."""
    return (angle + math.pi) % math.tau - math.pi
