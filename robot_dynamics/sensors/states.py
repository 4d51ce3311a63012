"""What a sensor reads: the states of one or many copies of a robot."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.models.frames import VELOCITY, Frame
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.true_world import TrueWorld

if TYPE_CHECKING:  # So that the kernels of other sensors do not depend on these files.
    from robot_dynamics.world.rays.scene import Poses, Rays


class NoWorldError(InputError):
    """A sensor has asked for the true world where there is none, as in a filter."""


class States:
    """The plant's true state, a batch's copies, or a filter's hypotheses; a row for each.

    The model is the one that these states belong to, which may differ from the sensor's own.
    """

    sweep: tuple[Poses, float] | None = None  # Where all was as a sweep began, and how long ago.

    def __init__(
        self, model: Model, x: Array, u: Array, p: Array, world: TrueWorld | None = None
    ) -> None:
        self.model, self.x, self.u, self.p, self._world = model, x, u, p, world

    @property
    def world(self) -> TrueWorld:
        """What surrounds the robot. Only the plant and batches have that."""
        if self._world is None:
            raise NoWorldError(
                "a sensor reads the true world in some states only, and a filter has none. Give"
                " its class `reads_world = True`."
            )
        return self._world

    def __getitem__(self, block: str) -> Array:
        """Return a copy of one block of each state, shape (n, its size)."""
        slices = self.model.space.slices
        if not isinstance(block, str):
            raise InputError(
                "states takes the name of a block, and no other index. Write"
                f" states[NAME][:, 0], for example. {choices('', slices)}"
            )
        if block not in slices:
            raise InputError(f"unknown state '{block}'. {choices(block, slices)}")
        return self.x[:, slices[block]].copy()

    def odometry(self, frame: Frame) -> Array:
        """Return a frame's position, quaternion and own linear and angular velocity, (n, 13)."""
        return self.model.same_frame(frame).odometries(self.x, self.u, self.p)

    def cast(self, frame: Frame, directions: ArrayLike, max_range: float = math.inf) -> Array:
        """Return how far [m] k rays travel from a frame's origin, shape (n, k).

        `directions` are in the frame's axes, shape (k, 3), or (n, k, 3) if each state has its own.
        A ray that meets nothing within `max_range` [m] gives infinity.
        """
        from robot_dynamics.world.rays.scene import Rays

        ways = np.array(directions, dtype=np.float64, ndmin=3, order="C")
        if ways.shape[2:] != (3,) or len(ways) not in (1, len(self.x)):
            raise InputError(f"the directions have shape {np.shape(directions)}; give (k, 3).")
        lengths = np.linalg.norm(ways, axis=2, keepdims=True)
        if (lengths == 0).any():
            raise InputError("a direction is zero. Give one such as [1, 0, 0].")
        return self.cast_rays(frame, Rays(ways / lengths, float(max_range)))

    def cast_rays(self, frame: Frame, rays: Rays) -> Array:
        """As `cast`. During a sweep, each ray starts from where the frame was at its time."""
        if self.sweep and len(rays.times):
            past = self.world.past(self.sweep[1])
            path = self.model.same_frame(frame).odometries(past, self.u, self.p)[None, :, :VELOCITY]
            return self.world.cast(rays, np.ascontiguousarray(path), frame.name, self.sweep)
        poses = np.ascontiguousarray(self.odometry(frame)[:, None, :VELOCITY])
        return self.world.cast(rays, poses, frame.name)
