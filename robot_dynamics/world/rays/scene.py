"""All that a robot's rays can meet."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.world.fixed.geometry import StaticGeometry
from robot_dynamics.world.rays import casting
from robot_dynamics.world.rays.casting import POSE_SIZE
from robot_dynamics.world.rays.targets import Targets

_NONE = np.empty(0)


class Rays(NamedTuple):
    """k rays in a sensor's frame. With a first axis of n, each copy has rays of its own."""

    directions: Array  # (1 or n, k, 3), of unit length
    max_range: float  # [m]
    origins: Array = np.empty((1, 0, 3))  # (1 or n, k, 3) [m]; by default, the frame's
    times: Array = _NONE  # (k,) [s] from the start of a sweep
    robot: bool = True  # Whether they meet the robot that the sensor is on.
    solid: bool = False  # Whether one that starts inside something has the distance 0.


class Poses(NamedTuple):
    """Where the shapes of n copies are at one time, each of shape (n, shapes, 7)."""

    robot: Array
    others: Array


class RayScene(NamedTuple):
    """The static geometry, the shapes of the robot's own `links`, and all other shapes."""

    geometry: StaticGeometry
    robot: Targets
    others: Targets
    links: Sequence[str]

    def cast(
        self, rays: Rays, paths: Array, link: str, poses: tuple[Poses, Poses], duration: float
    ) -> Array:
        """Return how far [m] each ray travels, shape (n, k); infinity beyond its range.

        The sensor is on `link`. `paths` has its poses at even steps through a sweep that lasts
        `duration` [s], shape (n, m, 7), and `poses` are those at the sweep's start and end.
        """
        (before, after), limit = poses, math.nextafter(rays.max_range, math.inf)
        out = np.empty((len(paths), rays.directions.shape[1]))
        out.fill(limit)
        own = rays.origins, rays.directions, rays.times / duration if duration else _NONE
        others, g = (before.others, after.others), self.geometry.array
        casting.cast(g, *self.others.tables, others, paths, own, (rays.solid, -1), out)
        if rays.robot and after.robot.size:
            # In the sensor's frame, what is fixed to it stands exactly still.
            seen = _seen_from(paths[:, 0], before.robot), _seen_from(paths[:, -1], after.robot)
            still = np.tile(np.eye(POSE_SIZE)[-1], (len(paths), 1, 1))
            options = rays.solid, self.links.index(link) if link else len(self.links)
            casting.cast(_NONE, *self.robot.tables, seen, still, own, options, out)
        out[out == limit] = np.inf
        return out


def _seen_from(frames: Array, poses: Array) -> Array:
    out = np.empty_like(poses)
    casting.seen_from(np.ascontiguousarray(frames), poses, out)
    return out
