"""The true world around a robot, as its sensors may read it."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.models.frames import ODOMETRY_SIZE, VELOCITY


class TrueWorld:
    """The surroundings of `count` copies of a robot. Every array has a row for each copy.

    The plant and batches have subclasses. This class is an empty world, in which a sensor can be
    tried before a run.
    """

    def __init__(self, count: int = 1) -> None:
        self.count = count

    def object_state(self, name: str) -> Array:
        """Return a loose object's state, shape (n, 13).

        That is its position [m], quaternion and velocity [m/s] in the world, and its angular
        velocity [rad/s] in its own axes.
        """
        return np.tile(np.eye(ODOMETRY_SIZE)[VELOCITY - 1], (self.count, 1))

    def contact_forces(self) -> tuple[tuple[str, ...], Array]:
        """Return the links that can have contacts, and the force [N] on each, shape (n, links, 3).

        The forces are those of the latest step, in the world's axes.
        """
        return (), np.zeros((self.count, 0, 3))
