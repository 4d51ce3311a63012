"""What a batch needs of each kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.space import plus
from robot_dynamics.core.jit import Array, Indices, inline, kernel
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.signals import Mask
from robot_dynamics.models.frames import Frame
from robot_dynamics.plant.physics import Physics
from robot_dynamics.simulation.batch.draws import Keys, fill_normal, mixed

_PROCESS, _START = -2, -3  # Sources of noise. Any other is a CRC, which is not negative.


@inline
def kick(layout: Indices, factor: Array, key: Any, tick: int, x: Array, work: Array) -> None:
    """Add one tick's process noise to a state. Overwrites two rows of `work`."""
    noise, change = work[0][: factor.shape[1]], work[1]
    fill_normal(mixed(mixed(key, _PROCESS), tick), noise)
    for i in range(len(factor)):
        change[i] = 0.0
        for j in range(len(noise)):
            change[i] += factor[i, j] * noise[j]
    plus(layout, x, change, x)


@kernel
def restart(
    layout: Indices,
    start: Array,
    scatter: Array,
    rows: Indices,
    seeds: Keys,
    episodes: Indices,
    keys: Keys,
    ticks: Indices,
    xs: Array,
) -> None:
    """Give these copies the key of their next episode, and a state scattered about `start`."""
    change = scratch(0.0, 1, len(scatter))
    for n in rows:
        keys[n], ticks[n] = mixed(mixed(seeds[n], 0), episodes[n]), 0
        episodes[n] += 1
        fill_normal(mixed(keys[n], _START), change[0])
        for i in range(len(scatter)):
            change[0, i] *= scatter[i]
        plus(layout, start, change[0], xs[n])
    release(change)


@kernel
def _outside(xs: Array, columns: Indices, limits: Array, out: Mask) -> None:
    for i in columns:
        low, high = limits[0, i], limits[1, i]
        for n in range(len(xs)):
            out[n] |= not ((xs[n, i] > low) & (xs[n, i] < high))


def outside(xs: Array, columns: Indices, limits: Array) -> Mask:
    """Tell which rows are NaN, or not between the lowest and highest `limits`, in these columns."""
    found = np.zeros(len(xs), dtype=bool)
    _outside(xs, columns, limits, found)
    return found


class Copies(ABC):
    """Each array has a row for each copy. All start as the plant's `physics`, just reset."""

    grain = 1  # Threads share the copies out in multiples of this.
    cost = 1.0  # of a step, for each coordinate

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        self.model, self.dt, self.factor = physics.model, physics.dt, physics.noise_factor
        self.method = method
        self.x, self.u = np.zeros((count, self.model.nx)), np.zeros((count, self.model.nu))
        self.keys, self.ticks = np.zeros(count, np.uint64), np.zeros(count, np.int64)

    @staticmethod
    @abstractmethod
    def doubles(physics: Any) -> int:
        """Return how many numbers a copy holds beside its state and input."""

    @abstractmethod
    def parameters(self) -> dict[str, Array]:
        """Return the first copy's value of each parameter in which copies may differ."""

    @abstractmethod
    def check(self, name: str, value: Array) -> None:
        """Raise an InputError if a parameter cannot have this value, and get ready for it."""

    @abstractmethod
    def set(self, name: str, values: Array, rows: Indices) -> None:
        """Give a parameter these values in these copies."""

    def forget(self, rows: Indices) -> None:  # noqa: B027
        """Clear what these copies remember beyond their state."""

    @abstractmethod
    def command(self, inputs: dict[str, Array]) -> None:
        """Take the "effort", which is the model's input, and any "position" and "velocity"."""

    @abstractmethod
    def odometries(self, frame: Frame, rows: Indices) -> Array:
        """Return a frame's odometry in these copies, shape (n, 13)."""

    @abstractmethod
    def step(self, rows: slice, steps: int) -> None:
        """Move these copies on, without holding the interpreter's lock. It leaves `ticks`."""
