"""The base class of failure detectors, what they are built from, and the samples that they take."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import EMPTY, Array, Mask
from robot_dynamics.models.free_body import ORIENTATION
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference
from robot_dynamics.world.fixed.geometry import Fixed
from robot_dynamics.world.terrain import Ground

CHECK_PERIOD = 0.02  # [s] the longest time between two samples that a detector is given


@dataclass(frozen=True)
class Criteria:
    """What a scenario says about failures."""

    allowed: frozenset[str]  # The kinds that do not count.
    distance: float  # [m] from the reference that is tolerated
    after: float  # [s] before which a lost reference may still be regained
    start: float  # [s] at which the controller takes over


@dataclass(frozen=True)
class Context:
    """The run or the batch of episodes that a detector watches."""

    model: Model  # The true one, as it is at the start.
    x0: Array
    terrain: Ground | None
    ground: float  # [m] the terrain's height at the origin
    reference: Reference
    criteria: Criteria
    dt: float  # [s] between two samples
    count: int = 1  # Copies of the robot.
    fixed: tuple[Fixed, ...] = ()  # What stands on the terrain.
    # For a model whose shape is swept, what gives each copy's `Sweep.memory`, and the names in it.
    hits: Callable[[], tuple[Array, list[str]]] | None = None


@dataclass
class Samples:
    """T evenly spaced samples of N copies of a robot. A run has N = 1, and an episode T = 1."""

    time: Array  # (T, N) [s]
    x: Array  # (T, N, nx)
    wanted: Array = field(default_factory=lambda: EMPTY)  # (T, N, nx + 4), by `Setpoint.row`
    final: bool = False  # Whether the run ends with the last of them.


class Detector(ABC):
    """Finds one kind of failure in true states."""

    kind: ClassVar[str]  # Its name in a scenario's `allow`.
    every_step: ClassVar[bool] = False  # Whether a run gives it all physics steps as samples.

    @abstractmethod
    def reset(self, rows: Indices, x: Array) -> None:
        """Start these copies afresh, in the states x, shape (len(rows), nx)."""

    @abstractmethod
    def update(self, samples: Samples) -> Mask:
        """Take the next samples, and tell which show the failure, shape (T, N)."""

    @abstractmethod
    def cause(self, k: int) -> str:
        """Describe the first copy's first failure in the last update, which is at sample k."""

    def metrics(self, scored: Mask) -> dict[str, Array]:
        """Return, by metric, the values of the last update. A run reports their extreme."""
        return {}

    def divert(self, channel: str) -> None:  # noqa: B027
        """Note that a live input on this channel has replaced the scenario's task."""


def previous(values: Array, last: Array) -> Array:
    """Return what came before each row of `values`. `last` precedes the first, and is updated."""
    before = np.concatenate((last[None], values[:-1]))
    last[:] = values[-1]
    return before


def up_in_body(x: Array) -> Array:
    """Return the world's z axis in the frame of each free body, shape (..., 3)."""
    return np.array(unrotate(quat(x.T, ORIENTATION), (0.0, 0.0, 1.0))).T.copy()


def tilt_cosine(x: Array) -> Array:
    """Return the cosine of each free body's tilt, shape (...)."""
    return 1.0 - 2.0 * (x[..., ORIENTATION] ** 2 + x[..., ORIENTATION + 1] ** 2)
