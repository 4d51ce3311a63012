"""3-vectors as tuples, which stay in registers inside kernels."""

from __future__ import annotations

import math

from robot_dynamics.core.jit import Array, inline

Vec = tuple[float, float, float]


@inline
def vec(array: Array, at: int) -> Vec:
    """Read three values, starting at index `at`."""
    return array[at], array[at + 1], array[at + 2]


@inline
def put(array: Array, at: int, a: Vec) -> None:
    """Write three values, starting at index `at`."""
    array[at], array[at + 1], array[at + 2] = a


@inline
def add(a: Vec, b: Vec) -> Vec:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def sub(a: Vec, b: Vec) -> Vec:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scale(k: float, a: Vec) -> Vec:
    return k * a[0], k * a[1], k * a[2]


@inline
def times(a: Vec, b: Vec) -> Vec:
    """Multiply by element, as the diagonal matrix `a` does."""
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inline
def over(a: Vec, b: Vec) -> Vec:
    """Divide by element."""
    return a[0] / b[0], a[1] / b[1], a[2] / b[2]


@inline
def dot(a: Vec, b: Vec) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vec, b: Vec) -> Vec:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def norm(a: Vec) -> float:
    return math.sqrt(dot(a, a))


@inline
def shorten(a: Vec, limit: float) -> Vec:
    """Scale `a` down, if need be, to a length of `limit`."""
    length = norm(a)
    return scale(limit / length, a) if length > limit else a


@inline
def clamp(value: float, low: float, high: float) -> float:
    return low if value < low else high if value > high else value
