"""Measurement terms: how a filter compares a sensor's message with its state."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import by_name

# No measurement is believed to be more exact than this, so that a filter's matrices stay positive.
# No sensor of ours claims less, since a variance of zero says that it is not known.
MIN_VARIANCE = 1e-8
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


class MeasurementTerm(ABC):
    """A measurement term of a filter: z = h(x) + v, with v ~ N(0, R)."""

    gated = True  # Whether an unlikely measurement is rejected.
    # Whether what it measures can really jump, as a wheel's speed or a knocked joint does. The next
    # sample then tells a jump from an outlier, and the gate does not wait for `recovery_time`.
    abrupt = False
    max_rate = math.inf  # [unit/s]. A jump must last as long as it would take at this rate.
    iterated = False  # Whether h may be so nonlinear that a large correction needs relinearising.
    starts = True  # Whether a filter may start from it.
    # Whether a filter that has lost track of it keeps all that this does not measure. That suits
    # dead reckoning, whose heading nothing would bring back.
    reacquires = False
    rank: ClassVar[int] = 0  # Of measurements with one stamp, the lowest is applied first.

    @abstractmethod
    def usable(self, signal: Any) -> bool:
        """Tell whether a signal holds any of this measurement, in finite numbers."""

    def complete(self, signal: Any) -> bool:
        """Tell whether a signal is usable, and lacks no value that it should have."""
        return self.usable(signal)

    def can_start(self, signal: Any) -> bool:
        """Tell whether a filter may start from this usable signal."""
        return self.starts

    @abstractmethod
    def linearize(self, signal: Any, x: Array, u: Array) -> tuple[Array, Array, Array]:
        """Return the residual z ⊖ h(x), H = ∂h/∂x in tangent coordinates, and R.

        The next call may overwrite them.
        """

    def guess(self, signal: Any, x: Array) -> None:  # noqa: B027
        """Write into x what the signal says of it outright."""

    def initial_covariance(self, signal: Any, P: Array) -> Array:
        """Return the covariance that goes with that guess, given the one before any measurement."""
        return P


class NumericalTerm(MeasurementTerm):
    """A term whose Jacobian comes from finite differences, over many states at once."""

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
