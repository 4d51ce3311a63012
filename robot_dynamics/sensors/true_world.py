"""The true world around a robot, as its sensors may read it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.models.frames import ODOMETRY_SIZE, VELOCITY

if TYPE_CHECKING:  # So that the kernels of other sensors do not depend on these files.
    from robot_dynamics.world.rays.scene import Poses, Rays
from robot_dynamics.world.probes import READING_SIZE, Probe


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

    def cast(
        self, rays: Rays, paths: Array, link: str = "", sweep: tuple[Poses, float] | None = None
    ) -> Array:
        """Return how far [m] each ray travels, shape (n, k); infinity if it meets nothing.

        `paths` has the poses of a sensor on `link`, shape (n, m, 7). With a `sweep`, they lie at
        even steps from the time of its `shape_poses` until now, which is that long [s] after.
        """
        return np.full((len(paths), rays.directions.shape[1]), np.inf)

    def shape_poses(self, robot: bool = True) -> Poses:
        """Return where all shapes are now, with or without the robot's own."""
        raise NotImplementedError

    def past(self, duration: float) -> Array:
        """Return one robot's states at each step of the last `duration` [s], and now."""
        raise NotImplementedError

    def probe(self, probe: Probe) -> Array:
        """Return the reading of one of the sensors' probes, as `world.probes` lays it out."""
        return np.zeros((self.count, READING_SIZE))

    def contact_forces(self) -> tuple[tuple[str, ...], Array]:
        """Return the links that can have contacts, and the force [N] on each, shape (n, links, 3).

        The forces are those of the latest step, in the world's axes.
        """
        return (), np.zeros((self.count, 0, 3))
