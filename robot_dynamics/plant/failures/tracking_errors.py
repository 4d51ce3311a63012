"""The errors from a reference by which `LostReference` judges a robot."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.jit import Indices, kernel
from robot_dynamics.core.signals import Array
from robot_dynamics.plant.failures.detector import Context, Samples, previous

DISTANCE, ANGLE = 1.0, 0.5  # The least tolerance of a position [m], and that of an angle [rad].
MIN_SPEED, _MIN_TURN_RATE = 0.15, 0.3  # The least that are judged, and their least tolerances.
_RATE_TOLERANCE = 0.7  # as a share of the velocity or turn rate that is asked for
_SMOOTHING_TIME = 0.5  # [s] of their errors, which is about one stride of a walking robot


@dataclass(frozen=True)
class Coordinates:
    """Tangent coordinates whose distance from the reference is judged as one error."""

    name: str
    where: slice
    tolerance: float
    unit: str


def position_coordinates(context: Context) -> list[Coordinates]:
    """Return a vehicle's position alone. Its attitude is only a means to reach that."""
    where = context.model.space.tangent_slices["position"]
    return [Coordinates("position", where, context.criteria.distance, "m")]


def configuration_coordinates(context: Context) -> list[Coordinates]:
    """Return all lengths, angles and rotations of the state, which their units identify."""
    space, distance, found = context.model.space, context.criteria.distance, []
    for name, block in space.blocks.items():
        where = space.tangent_slices[name]
        if block.kind == ROTATION:
            found.append(Coordinates(name, where, ANGLE, "rad"))
        elif block.unit == "m":
            found.append(Coordinates(name, where, distance, "m"))
        elif block.unit in ("rad", "m, rad"):
            for i, (axis, own) in enumerate(zip(block.axes, block.names, strict=True), where.start):
                turns = block.unit == "rad" or axis in block.angles
                tolerance = (ANGLE, "rad") if turns else (distance, "m")
                found.append(Coordinates(own, slice(i, i + 1), *tolerance))
    return found


class TrackingError(ABC):
    """An error that is not a distance between states, such as that of a measured velocity."""

    description: ClassVar[str]  # For the failure's message, with # in place of the value.

    def __init__(self, context: Context) -> None:
        self.context = context

    def reset(self, rows: Indices, x: Array) -> None:  # noqa: B027
        """Start these copies afresh, in the states x."""

    @abstractmethod
    def update(self, samples: Samples) -> tuple[Array, Array | float]:
        """Return the error at each sample, shape (T, N), and its tolerance."""

    def reference_steps(self, samples: Samples) -> Array | float:
        """Return how far the reference moves in each sample, in tolerances."""
        return 0.0

    def divert(self, channel: str) -> None:  # noqa: B027
        """Note that a live input on this channel has replaced the scenario's task."""


class VelocityError(TrackingError):
    """The error of the horizontal velocity, where the reference waits or leaves the position open.

    With `at_rest` it also counts while the reference asks for no velocity.
    """

    description = "its velocity is # m/s off"

    def __init__(self, context: Context, at_rest: bool) -> None:
        super().__init__(context)
        first = context.model.space.slices["position"].start
        self._xy, self._at_rest = slice(first, first + 2), at_rest
        self._position, self._error = np.zeros((2, context.count, 2))

    def reset(self, rows: Indices, x: Array) -> None:
        self._position[rows], self._error[rows] = x[:, self._xy], 0.0

    def update(self, samples: Samples) -> tuple[Array, Array]:
        position, wanted = samples.x[..., self._xy], samples.wanted[..., -4:-2]
        error = (position - previous(position, self._position)) / self.context.dt - wanted
        speed = norms(wanted)
        if not self._at_rest:
            error[~(speed > MIN_SPEED)] = 0.0
        _low_pass(error, self.context.dt, self._error)
        return norms(error), np.fmax(_RATE_TOLERANCE * speed, MIN_SPEED)


class TurnRateError(TrackingError):
    """The error of the yaw rate, for a twist, which leaves the heading open.

    `heading` returns that of each state in an array.
    """

    description = "its turn rate is # rad/s off"

    def __init__(self, context: Context, heading: Callable[[Array], Array]) -> None:
        super().__init__(context)
        self._heading_of = heading
        self._heading, self._error = np.zeros(context.count), np.zeros((context.count, 1))

    def reset(self, rows: Indices, x: Array) -> None:
        self._heading[rows], self._error[rows] = self._heading_of(x), 0.0

    def update(self, samples: Samples) -> tuple[Array, Array]:
        heading, wanted, dt = self._heading_of(samples.x), samples.wanted[..., -1], self.context.dt
        turned = (heading - previous(heading, self._heading) + math.pi) % math.tau - math.pi
        error = np.where(np.abs(wanted) > _MIN_TURN_RATE, turned / dt - wanted, 0.0)[..., None]
        _low_pass(error, dt, self._error)
        return norms(error), np.fmax(_RATE_TOLERANCE * np.abs(wanted), _MIN_TURN_RATE)

    def reference_steps(self, samples: Samples) -> Array:
        return np.abs(samples.wanted[..., -1]) * self.context.dt / ANGLE


def norms(vectors: Array) -> Array:
    """Return the length of each vector in an array of shape (T, N, K)."""
    return np.asarray(np.sqrt(np.einsum("tni,tni->tn", vectors, vectors)))


@kernel
def _low_pass(values: Array, dt: float, state: Array) -> None:
    """Filter `values`, shape (T, N, K), in place. `state` is the output before the first."""
    share = min(1.0, dt / _SMOOTHING_TIME)
    for k in range(len(values)):
        for n in range(values.shape[1]):
            for i in range(values.shape[2]):
                state[n, i] += share * (values[k, n, i] - state[n, i])
                values[k, n, i] = state[n, i]
