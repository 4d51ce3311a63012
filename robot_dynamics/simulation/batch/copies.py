"""What a batch needs of each kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.lanes import table
from robot_dynamics.core.noise import Keys
from robot_dynamics.core.signals import Mask
from robot_dynamics.models.frames import Frame
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.swept.sweep import MEMORY_SIZE
from robot_dynamics.world.disturbances import begin

Rows = slice | Indices  # Some of the copies.
ALL = slice(0, None)


@kernel
def _restart(
    layout: Indices,
    start: Array,
    std: Array,
    rows: Indices,
    copies: tuple[Keys, Indices, Keys, Indices, Array, Array, Array],
) -> None:
    seeds, episodes, keys, ticks, airs, states, us = copies
    for n in rows:
        keys[n] = begin(layout, start, std, seeds[n], episodes[n], airs[n], states[n])
        ticks[n], episodes[n] = 0, episodes[n] + 1
        for i in range(us.shape[1]):
            us[n, i] = 0.0


@kernel
def _diverged(states: Array, nx: int, out: Mask) -> None:
    values, found = table(states, 0, 1, states.size), 0
    for i in range(states.size):  # Most often there is none, and this loop vectorises.
        found += not abs(values[0, i]) < DIVERGED
    for n in range(len(states) if found else 0):
        for i in range(nx):
            out[n] |= not abs(states[n, i]) < DIVERGED


class Copies(ABC):
    """Copies of a plant's `physics`, which has just been reset. Each array has a row for each.

    `models` has the true model at the start, and after each event that changes parameters. A copy's
    phase is the index of the one that it has now.
    """

    grain = 1  # Threads share the copies out in multiples of this.
    cost = 1.0  # of a step, for each coordinate

    def __init__(self, physics: Physics, count: int, method: int) -> None:
        self.model, self.dt, self.method = physics.model, physics.dt, method
        self.models = list({id(model): model for model in physics.models}.values())
        self.layout, self.factor, air, _ = physics.disturbances
        self._start, self._std = (
            np.append(physics.start, physics.objects.start),
            physics.initial_std,
        )
        self.state = np.zeros((count, physics.space.size))  # The robot's x, and the objects'.
        self.x, self.u = self.state[:, : self.model.nx], np.zeros((count, self.model.nu))
        self.air = np.tile(air, (count, 1))
        self.seeds, self.keys = np.zeros((2, count), np.uint64)
        self.episodes, self.ticks, self.phases = np.zeros((3, count), np.int64)
        self._set_down = physics.set_down if physics.scatters_on_terrain else None

    def restart(self, rows: Indices) -> None:
        """Begin these copies' next episode, with new noise and a newly scattered state."""
        own = self.seeds, self.episodes, self.keys, self.ticks, self.air, self.state, self.u
        _restart(self.layout, self._start, self._std, rows, own)
        if self._set_down:
            for n in rows.tolist():
                self._set_down(self.state[n])
        self.clear_memory(rows)

    def diverged(self) -> Mask:
        """Tell which copies have a coordinate of x that is NaN or huge."""
        found = np.zeros(len(self.state), dtype=bool)
        _diverged(self.state, self.model.nx, found)
        return found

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

    @abstractmethod
    def use(self, phase: int, rows: Indices) -> None:
        """Put these copies in a phase, and give them all the parameters of its model."""

    def push_links(self, wrenches: Array, rows: Indices) -> None:
        """Set the force and torque on each of the plant's `pushed_links` but the first."""
        raise NotImplementedError

    @abstractmethod
    def contact_forces(self) -> tuple[tuple[str, ...], Array]:
        """Return the links that can touch something, and a view of their forces, (count, k, 3)."""

    def hits(self) -> tuple[Array, list[str]]:
        """Return each copy's `Sweep.memory`, and the names of what can be hit."""
        return np.zeros((len(self.x), MEMORY_SIZE)), []

    def joint_efforts(self) -> Array:
        """Return what each joint's motor gave in the latest step. Only a URDF robot has motors."""
        raise NotImplementedError

    def clear_memory(self, rows: Indices) -> None:  # noqa: B027
        """Clear what these copies remember beyond their state."""

    @abstractmethod
    def command(self, inputs: dict[str, Array]) -> None:
        """Take the "effort", which is the model's input, and any "position" and "velocity"."""

    @abstractmethod
    def odometries(self, frame: Frame, rows: Indices) -> Array:
        """Return a frame's odometry in these copies, shape (n, 13)."""

    @abstractmethod
    def step(self, rows: Rows, steps: int, phase: int) -> None:
        """Move copies of one phase on, without holding the interpreter's lock. `ticks` stays."""
