"""The base class of a failure's definition."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import EMPTY, Array, Mask
from robot_dynamics.models.free_body import ORIENTATION

CHECK_PERIOD = 0.02  # [s] the longest time between two samples that a detector is given


@dataclass
class Samples:
    """T evenly spaced samples of N copies of a robot. A run has one copy, and an episode one time.

    `wanted` has the state that the reference asks for, with NaN for what it leaves open, and then
    the velocity [m/s] that it asks of the body, in the world frame, and the turn rate [rad/s].
    """

    time: Array  # (T, N) [s]
    x: Array  # (T, N, nx)
    wanted: Array = field(default_factory=lambda: EMPTY)  # (T, N, nx + 4)
    final: bool = False  # Whether the run ends with the last of them.


class Detector(ABC):
    """Finds one kind of failure in true states."""

    kind: ClassVar[str]  # Its name in a scenario's `allow`.

    @abstractmethod
    def reset(self, rows: Indices, x: Array) -> None:
        """Start these copies afresh, in the states x, shape (len(rows), nx)."""

    @abstractmethod
    def update(self, samples: Samples) -> Mask:
        """Take the next samples, and tell which show the failure, shape (T, N)."""

    def divert(self, channel: str) -> None:  # noqa: B027
        """Learn that a live input on this channel has replaced the scenario's task."""

    @abstractmethod
    def cause(self, k: int) -> str:
        """Describe the first copy's first failure in the last update, which is at sample k."""


def previous(values: Array, last: Array) -> Array:
    """Return what came before each row of `values`. `last` precedes the first, and is updated."""
    before = np.concatenate((last[None], values[:-1]))
    last[:] = values[-1]
    return before


def vertical(x: Array) -> Array:
    """Return the world's z axis in the frame of each free body, shape (..., 3)."""
    return np.stack(unrotate(quat(np.moveaxis(x, -1, 0), ORIENTATION), (0.0, 0.0, 1.0)), axis=-1)


def upright(x: Array) -> Array:
    """Return the cosine of each free body's tilt, shape (...)."""
    return 1.0 - 2.0 * (x[..., ORIENTATION] ** 2 + x[..., ORIENTATION + 1] ** 2)
