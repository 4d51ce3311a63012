"""The true world of a plant, for its sensors."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.models.free_body import BODY_SIZE
from robot_dynamics.plant.physics import Physics
from robot_dynamics.sensors.true_world import TrueWorld


class PlantWorld(TrueWorld):
    """Reads the present of a `Physics`."""

    def __init__(self, physics: Physics, count: int = 1) -> None:
        super().__init__(count)
        self.physics = physics

    @property
    def states(self) -> Array:
        """The state of the robot and then of the objects, in `physics.space`."""
        return self.physics.state[None]

    def object_state(self, name: str) -> Array:
        loose = [entity.name for entity in self.physics.objects.moving if entity.loose]
        if name not in loose:
            fix = choices(name, loose) if loose else "Give an object a mass."
            raise InputError(f"there is no loose object '{name}'. {fix}")
        first = self.physics.space.slices[f"{name}_position"].start
        return self.states[:, first : first + BODY_SIZE].copy()

    def contact_forces(self) -> tuple[tuple[str, ...], Array]:
        if not (links := self.physics.contact_links):
            return super().contact_forces()
        return links, np.array([self.physics.world.contact_forces()])
