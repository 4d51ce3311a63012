"""Smooth paths in x, y, z and yaw.

A path's value at one time is an array of shape (5, 4): position, velocity, acceleration, jerk and
snap, each of (x, y, z, yaw).
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from robot_dynamics.core.jit import Array, kernel

ORDERS = 5
DEGREE = 7
YAW = 3


class Path(Protocol):
    """Anything with a value at each time from zero on. `duration` [s] is one lap, or all of it."""

    @property
    def duration(self) -> float: ...

    def add_to(self, value: Array, t: float) -> None:
        """Add the path's value at time t [s] to `value`."""


def value_of(path: Path, t: float) -> Array:
    """Return a path's value at time t [s]."""
    value = np.zeros((ORDERS, 4))
    path.add_to(value, t)
    return value


@kernel
def _add_polynomial(breaks: Array, coefficients: Array, t: float, value: Array) -> None:
    low, high = 0, len(breaks) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if t >= breaks[middle] else (low, middle)
    s = min(max(t, breaks[0]), breaks[-1]) - breaks[low]
    for order in range(ORDERS if breaks[0] <= t <= breaks[-1] else 1):
        for axis in range(4):
            total = 0.0
            for power in range(DEGREE, order - 1, -1):
                term = coefficients[low, power, axis]
                for k in range(order):
                    term *= power - k
                total = total * s + term
            value[order, axis] += total


@dataclass(frozen=True)
class Polynomial:
    """Pieces of degree 7. Outside its breaks it stands still at the nearer end."""

    breaks: Array  # (n + 1,) [s]
    coefficients: Array  # (n, 8, 4), in rising powers of the time since each piece's break

    @functools.cached_property
    def duration(self) -> float:
        return float(self.breaks[-1])

    def add_to(self, value: Array, t: float) -> None:
        _add_polynomial(self.breaks, self.coefficients, t, value)


def standing(point: Array) -> Polynomial:
    """Return the path that stays at (x, y, z, yaw)."""
    coefficients = np.zeros((1, DEGREE + 1, 4))
    coefficients[0, 0] = point
    return Polynomial(np.zeros(2), coefficients)


def hermite(times: Array, knots: Array) -> Polynomial:
    """Return the path with the given value and three derivatives, shape (n, 4, 4), at each time.

    Between two knots no other path with those ends has less snap.
    """
    spans = np.diff(times)[:, None, None]
    orders = np.arange(4)[:, None]
    ends = np.concatenate((knots[:-1] * spans**orders, knots[1:] * spans**orders), axis=1)
    powers = range(DEGREE + 1)
    at_start = [[math.factorial(k) * (n == k) for n in powers] for k in range(4)]
    at_end = [[math.perm(n, k) for n in powers] for k in range(4)]
    unit_coefficients = np.linalg.inv(np.array(at_start + at_end, dtype=float)) @ ends
    coefficients = unit_coefficients / spans ** np.arange(DEGREE + 1)[:, None]
    return Polynomial(np.array(times, dtype=float), np.ascontiguousarray(coefficients))


def sample(path: Polynomial, order: int, count: int) -> Array:
    """Return one derivative at `count` even times in each piece, shape (pieces · count, 4)."""
    powers = np.arange(order, DEGREE + 1)
    s = np.diff(path.breaks)[:, None, None] * np.linspace(0, 1, count)[:, None]
    basis = s ** (powers - order) * np.array([math.perm(n, order) for n in powers])
    values: Array = (basis @ path.coefficients[:, order:]).reshape(-1, 4)
    return values


@kernel
def _add_sines(terms: Array, t: float, value: Array) -> None:
    for axis in range(4):
        center, amplitude, w, phase = terms[0, axis], terms[1, axis], terms[2, axis], terms[3, axis]
        now, turned = amplitude * math.sin(w * t + phase), amplitude * math.cos(w * t + phase)
        value[0, axis] += center
        for order in range(ORDERS):
            value[order, axis] += now
            now, turned = w * turned, -w * now


@dataclass(frozen=True)
class Sines:
    """On each axis, center + amplitude · sin(w t + phase)."""

    terms: Array  # (4, 4): center, amplitude, w [rad/s] and phase [rad] of each axis
    duration: float

    def add_to(self, value: Array, t: float) -> None:
        _add_sines(self.terms, t, value)
