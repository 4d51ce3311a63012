"""What a batch needs of each kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.noise import Keys
from robot_dynamics.core.signals import Mask
from robot_dynamics.models.frames import Frame
from robot_dynamics.plant.physics import Physics
from robot_dynamics.world.disturbances import begin


@kernel
def _restart(
    layout: Indices,
    start: Array,
    std: Array,
    rows: Indices,
    copies: tuple[Keys, Indices, Keys, Indices, Array, Array],
) -> None:
    seeds, episodes, keys, ticks, airs, states = copies
    for n in rows:
        keys[n] = begin(layout, start, std, seeds[n], episodes[n], airs[n], states[n])
        ticks[n], episodes[n] = 0, episodes[n] + 1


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
    """Copies of a plant's `physics`, which has just been reset. Each array has a row for each."""

    grain = 1  # Threads share the copies out in multiples of this.
    cost = 1.0  # of a step, for each coordinate

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        self.model, self.dt, self.method = physics.model, physics.dt, method
        self.layout, self.factor, air, _ = physics.disturbances
        self._start, self._std = (
            np.append(physics.start, physics.objects.start),
            physics.initial_std,
        )
        self.state = np.zeros((count, physics.space.size))  # The robot's x, and the objects'.
        self.x, self.u = self.state[:, : self.model.nx], np.zeros((count, self.model.nu))
        self.air = np.tile(air, (count, 1))
        self.seeds, self.keys = np.zeros((2, count), np.uint64)
        self.episodes, self.ticks = np.zeros((2, count), np.int64)

    def restart(self, rows: Indices) -> None:
        """Begin these copies' next episode, with new noise and a newly scattered state."""
        own = self.seeds, self.episodes, self.keys, self.ticks, self.air, self.state
        _restart(self.layout, self._start, self._std, rows, own)
        self.u[rows] = 0.0
        self.clear_memory(rows)

    @staticmethod
    @abstractmethod
    def doubles(physics: Physics) -> int:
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

    def clear_memory(self, rows: Indices) -> None:  # noqa: B027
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
