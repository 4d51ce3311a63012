"""The copies of a batch, as sensors read them."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.models.frames import Frame
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.true_world import PlantWorld
from robot_dynamics.sensors.states import States
from robot_dynamics.simulation.batch.copies import Copies
from robot_dynamics.simulation.batch.multibody import MultibodyCopies
from robot_dynamics.world.probes import Probe


class CopiesWorld(PlantWorld):
    """The worlds of some copies. Of `physics` it reads only what all copies share."""

    def __init__(self, physics: Physics, copies: Copies, rows: Any) -> None:
        """`rows` are indexes, or a slice."""
        self.copies, self.rows = copies, rows
        super().__init__(physics, len(copies.ticks[rows]))

    @property
    def states(self) -> Array:
        return np.asarray(self.copies.state[self.rows])

    def probe(self, probe: Probe) -> Array:
        assert isinstance(self.copies, MultibodyCopies)
        return self.copies.probe(probe, np.arange(len(self.copies.ticks))[self.rows])

    def contact_forces(self) -> tuple[tuple[str, ...], Array]:
        links, forces = self.copies.contact_forces()
        return links, forces[self.rows].copy()


class CopyStates(States):
    """Each copy has parameters of its own, so the batch works out the odometries."""

    def __init__(self, physics: Physics, copies: Copies, rows: Any) -> None:
        model, world = copies.model, CopiesWorld(physics, copies, rows)
        super().__init__(model, copies.x[rows], copies.u[rows], model.p, world)
        self._copies, self._rows = copies, rows

    def odometry(self, frame: Frame) -> Array:
        rows = np.arange(len(self._copies.x))[self._rows]
        return self._copies.odometries(frame, rows)
