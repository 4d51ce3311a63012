"""Measurement terms: how a filter compares a sensor's message with its state."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import Mask, by_name, finite
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.states import States

if TYPE_CHECKING:
    from robot_dynamics.sensors.sensor import Sensor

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


class Observation(ABC):
    """A measurement term of a filter: z = h(x) + v, with v ~ N(0, R)."""

    gated = True  # Whether an unlikely measurement is rejected.
    # Whether what it measures can really jump, as a wheel's speed or a knocked joint does. The next
    # sample then tells a jump from an outlier, and the gate does not wait for `recovery_time`.
    abrupt = False
    max_rate = math.inf  # [unit/s]. A jump must last as long as it would take at this rate.
    starts = True  # Whether a filter may start from it.
    # Whether a filter that has lost track of it keeps all that this does not measure. That suits
    # dead reckoning, whose heading nothing would bring back.
    reopens = False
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


class Measurement(Observation):
    """A term that takes many states of `space` at once, so that it needs no Jacobian."""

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


class SensorTerm(Measurement):
    """The term of any sensor, from its `measure`. It uses those values that a message has."""

    def __init__(self, sensor: Sensor, model: Model, space: StateSpace, bias: str = "") -> None:
        """`bias` names the block of `space` that holds the sensor's bias, if there is one."""
        super().__init__(space)
        self.sensor, self.model, self._bias = sensor, model, space.slices.get(bias)
        self.values = sensor.values

    def expected(self, xs: Array, u: Array) -> Array:
        """Return h(x) for each row of xs."""
        return self.sensor.exact(States(self.model, xs, u, self.model.p))

    def usable(self, signal: Any) -> bool:
        return bool(np.isfinite(self.values(signal)).any())

    def complete(self, signal: Any) -> bool:
        return finite(self.values(signal))

    def residuals(self, signal: Any, xs: Array, u: Array) -> Array:
        values = self.values(signal)
        found = self.sensor.space.minus(values, self.expected(xs, u))
        if self._bias:
            found -= xs[:, self._bias]
        return np.ascontiguousarray(found[:, self.present(values)])

    def covariance(self, signal: Any) -> Array:
        return np.diag(self.variances(signal)[self.present(self.values(signal))])

    def variances(self, signal: Any) -> Array:
        """Return each tangent coordinate's variance: the message's, or else the scenario's."""
        sensor, claimed = self.sensor, self.sensor.variances(signal)
        variances = np.where(np.isfinite(claimed), claimed, sensor.declared_variances)
        return np.maximum(variances[sensor.tangent_indices], MIN_VARIANCE)

    def present(self, values: Array) -> Mask | slice:
        """Select the tangent coordinates that have a value."""
        return slice(None) if finite(values) else np.isfinite(values[self.sensor.tangent_indices])
