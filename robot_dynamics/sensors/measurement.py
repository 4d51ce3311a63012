"""Observations that suit any filter: they compare a signal with many states at once."""

from __future__ import annotations

import functools
from abc import abstractmethod
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import by_name
from robot_dynamics.sensors.sensor import Observation

_STEP = 1e-6


def neighbours(space: StateSpace, x: Array) -> Array:
    """Return x, and then x moved a little along each tangent coordinate, for `slopes`."""
    return space.plus(x, _offsets(space.tangent_size))


@functools.cache
def _offsets(n: int) -> Array:
    return _STEP * np.eye(n + 1, n, -1)


def slopes(values: Array) -> Array:
    """Return the Jacobian of a function from its values at `neighbours`."""
    return np.ascontiguousarray((values[1:] - values[0]).T) / _STEP


def named_values(values: Array, given: tuple[str, ...], wanted: tuple[str, ...]) -> Array:
    """Return the values named `given` in the order of `wanted`, with NaN for missing ones."""
    if (found := by_name(values, given, wanted)) is not None:
        return found
    known = dict(zip(given, values.tolist(), strict=True)) if len(values) == len(given) else {}
    return np.array([known.get(name, np.nan) for name in wanted])


class Measurement(Observation):
    """`space` is the filter's."""

    def __init__(self, space: StateSpace) -> None:
        self.space = space

    @abstractmethod
    def residuals(self, signal: Any, xs: Array, u: Array) -> Array:
        """Return z ⊖ h(x) for each row of xs, shape (n, m)."""

    @abstractmethod
    def covariance(self, signal: Any) -> Array:
        """Return R, shape (m, m)."""

    def linearize(self, signal: Any, x: Array, u: Array) -> tuple[Array, Array, Array]:
        residuals = self.residuals(signal, neighbours(self.space, x), u)
        return residuals[0], -slopes(residuals), self.covariance(signal)
