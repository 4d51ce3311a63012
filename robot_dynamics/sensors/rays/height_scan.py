"""A height scan: the terrain's height on a level grid that moves and turns with a frame."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import headings
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Array, Signal
from robot_dynamics.sensors.rays.messages import PointCloud
from robot_dynamics.sensors.rays.sensor import (
    RaySensor,
    RaySettings,
    ray_rate,
    ray_std,
)
from robot_dynamics.sensors.sensor import Draw
from robot_dynamics.sensors.states import States
from robot_dynamics.world.rays.scene import Rays

_FIELDS = "x", "y", "z", "height"
_Side = Annotated[float, Field(ge=0, le=1e4)]


class HeightScanSettings(RaySettings):
    """Heights on a level grid around the sensor, on the topic `height_scan`."""

    rate: float = ray_rate(50.0)
    std: float = ray_std(0.005)
    size: tuple[_Side, _Side] = setting((1.6, 1.0), "length and width of the grid", "m")
    resolution: float = setting(0.1, "distance between the grid's points", "m", ge=1e-4, le=1e4)
    clearance: float = setting(
        0.5, "height above the sensor at which the rays start downward", "m", ge=0, le=1e4
    )
    range_max: float = setting(
        20.0, "greatest depth below the sensor; what is lower reads -inf", "m", gt=0, le=1e4
    )


class HeightScan(RaySensor):
    Settings, kind, signal = HeightScanSettings, "height_scan", PointCloud
    topic, field = "height_scan", "heights"

    def configure(self) -> None:
        s = self.settings
        shape = tuple(int(side / s.resolution + 1e-6) + 1 for side in s.size)
        self.define(shape, "resolution", (-s.range_max, s.clearance))
        x, y = (np.indices(shape).reshape(2, -1).T - 0.5 * np.subtract(shape, 1)).T * s.resolution
        origins = np.column_stack((x, y, np.full(len(x), s.clearance)))[None]
        down = np.tile((0.0, 0.0, -1.0), (1, len(x), 1))
        self.rays = Rays(down, s.clearance + s.range_max, origins, robot=False, solid=True)

    def measure(self, states: States) -> Array:
        level = self.ray_poses(states.odometry(self.frame))[:, None]
        return np.asarray(self.settings.clearance - states.world.cast(self.rays, level))

    def publish(self, stamp: int, states: States, noise: Draw, memory: Array) -> Signal:
        """The points are in the sensor's own frame, which tilts while the grid does not."""
        cloud: Any = super().publish(stamp, states, noise, memory)
        odometry = states.odometry(self.frame)
        R_WS, R_WG = (
            pose_of(p[0, :3], p[0, 3:7])[:3, :3] for p in (odometry, self.ray_poses(odometry))
        )
        cloud.points[..., :3] = cloud.points[..., :3] @ (R_WG.T @ R_WS)
        return cloud

    def message(self, stamp: int, values: Array) -> PointCloud:
        points = np.column_stack((self.points(values), values))
        return PointCloud(stamp, _FIELDS, points.reshape(*self.shape, -1))

    def values(self, signal: PointCloud) -> Array:
        return signal.field("height")

    def ray_poses(self, odometries: Array) -> Array:
        """The grid has the sensor's position and heading, and no tilt."""
        poses, half = np.zeros((len(odometries), 7)), 0.5 * headings(odometries[:, 3:7])
        poses[:, :3], poses[:, 5], poses[:, 6] = odometries[:, :3], np.sin(half), np.cos(half)
        return poses

    def points(self, values: Array) -> Array:
        points = np.column_stack((self.rays.origins[0, :, :2], values))
        points[np.isinf(values)] = np.nan
        return points
