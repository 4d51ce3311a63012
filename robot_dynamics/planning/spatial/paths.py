"""Smooth paths in x, y, z and yaw.

A path's value at one time is an array of shape (5, 4): position, velocity, acceleration, jerk and
snap, each of (x, y, z, yaw).
"""

from __future__ import annotations

import functools
import math

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.fields import Matrices, Matrix
from robot_dynamics.core.records.record import Record, method

ORDERS = 5
DEGREE = 7
YAW = 3

# Differentiating sⁿ k times gives _FACTORS[k, n] · sⁿ⁻ᵏ.
_FACTORS = np.array([[math.perm(n, k) for n in range(DEGREE + 1)] for k in range(ORDERS)], float)
# From a value and three derivatives at s = 0, and then at s = 1, to the coefficients.
_FROM_ENDS = np.linalg.inv(np.vstack((_FACTORS[:4] * np.eye(4, DEGREE + 1), _FACTORS[:4])))


class Path(Record):
    """Anything with a value at each time from zero on."""

    duration: float  # [s] of one lap, or of all of it

    def add_to(self, value: Matrix, t: float) -> None:
        """Add the path's value at time t [s] to `value`. This must be a compiled method."""
        raise NotImplementedError

    @method
    def add_to_each(self, values: Matrices, times: Array) -> None:
        """Do so for each of several times."""
        for i in range(len(times)):
            self.add_to(values[i], times[i])


def value_of(path: Path, t: float) -> Array:
    """Return a path's value at time t [s]."""
    value = np.zeros((ORDERS, 4))
    path.add_to(value, float(t))
    return value


def values_of(path: Path, times: Array) -> Array:
    """Return a path's value at each time [s], shape (n, 5, 4)."""
    values = np.zeros((len(times), ORDERS, 4))
    path.add_to_each(values, np.array(times, dtype=np.float64))
    return values


class Polynomial(Path):
    """Pieces of degree 7. Outside its breaks it stands still at the nearer end."""

    breaks: Array  # (n + 1,) [s]
    coefficients: Matrices  # (n, 8, 4), in rising powers of the time since each piece's break

    def __init__(self, breaks: Array, coefficients: Array) -> None:
        self.breaks, self.coefficients, self.duration = breaks, coefficients, breaks[-1]

    @method
    def add_to(self, value: Matrix, t: float) -> None:
        breaks, low, high = self.breaks, 0, len(self.breaks) - 1
        first, last = breaks[low], breaks[high]
        while high - low > 1:
            middle = (low + high) >> 1
            low, high = (middle, high) if t >= breaks[middle] else (low, middle)
        s, piece = min(max(t, first), last) - breaks[low], self.coefficients[low]
        for order in range(ORDERS if first <= t <= last else 1):
            for axis in range(4):
                total = 0.0
                for power in range(DEGREE, order - 1, -1):
                    total = total * s + _FACTORS[order, power] * piece[power, axis]
                value[order, axis] += total


def standing(point: Array) -> Polynomial:
    """Return the path that stays at (x, y, z, yaw)."""
    coefficients = np.zeros((1, DEGREE + 1, 4))
    coefficients[0, 0] = point
    return Polynomial(np.zeros(2), coefficients)


def hermite(times: Array, knots: Array) -> Polynomial:
    """Return the path with the given value and three derivatives, shape (n, 4, 4), at each time.

    Between two knots no other path with those ends has less snap.
    """
    coefficients = hermite_pieces(np.diff(times), knots[:-1], knots[1:])
    return Polynomial(np.array(times, dtype=float), np.ascontiguousarray(coefficients))


def hermite_pieces(spans: Array, starts: Array, ends: Array) -> Array:
    """Return the coefficients, shape (n, 8, 4), of pieces that last `spans` [s] between knots."""
    powers = spans[:, None, None] ** np.arange(DEGREE + 1)[:, None]
    unit_ends = np.concatenate((starts * powers[:, :4], ends * powers[:, :4]), axis=1)
    coefficients: Array = _FROM_ENDS @ unit_ends / powers
    return coefficients


def sample(path: Polynomial, order: int, count: int) -> Array:
    """Return one derivative at `count` even times in each piece, shape (pieces · count, 4)."""
    return sample_pieces(np.diff(path.breaks), path.coefficients, order, count).reshape(-1, 4)


def sample_pieces(spans: Array, coefficients: Array, order: int, count: int) -> Array:
    """As `sample`, for pieces that last `spans` [s]. The shape is (pieces, count, 4)."""
    scales = spans[:, None, None] ** np.arange(DEGREE + 1 - order)[:, None]
    values: Array = _unit_basis(order, count) @ (scales * coefficients[:, order:])
    return values


@functools.cache
def _unit_basis(order: int, count: int) -> Array:
    """Return one derivative of each power of s that has one, at even s from 0 to 1."""
    powers = np.linspace(0, 1, count)[:, None] ** np.arange(DEGREE + 1 - order)
    basis: Array = powers * _FACTORS[order, order:]
    return basis


class Sines(Path):
    """On each axis, center + amplitude · sin(w t + phase)."""

    terms: Matrix  # (4, 4): center, amplitude, w [rad/s] and phase [rad] of each axis

    def __init__(self, terms: Array, duration: float) -> None:
        self.terms, self.duration = terms, duration

    @method
    def add_to(self, value: Matrix, t: float) -> None:
        terms = self.terms
        for axis in range(4):
            value[0, axis] += terms[0, axis]
            amplitude, w, phase = terms[1, axis], terms[2, axis], terms[3, axis]
            if amplitude == 0.0:
                continue
            now, turned = amplitude * math.sin(w * t + phase), amplitude * math.cos(w * t + phase)
            for order in range(ORDERS):
                value[order, axis] += now
                now, turned = w * turned, -w * now
