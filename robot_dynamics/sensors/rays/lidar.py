"""A spinning lidar, with one plane of beams or many."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Array, Signal
from robot_dynamics.sensors.rays.messages import LaserScan, PointCloud
from robot_dynamics.sensors.rays.sensor import (
    RaySensor,
    RaySettings,
    finite_or_nan,
    ray_count,
    ray_rate,
    ray_std,
)
from robot_dynamics.sensors.states import States
from robot_dynamics.world.rays.scene import Rays

_FIELDS = "x", "y", "z", "range", "time"
_ROUNDED_PI = 0.02  # [rad] by which angles may overshoot, since files write π as 3.15


class LidarSettings(RaySettings):
    """A lidar that turns about its z axis: one plane on the topic `scan`, or many on `points`."""

    rate: float = ray_rate(10.0)
    std: float = ray_std(0.01)
    beams: int = ray_count(360, "number of beams in a plane")
    angle_min: float = setting(
        -math.pi, "angle of the first beam, counterclockwise from x", "rad", ge=-7, le=7
    )
    angle_max: float | None = setting(
        None, "angle of the last beam; default: the beams share a full turn", "rad", ge=-7, le=7
    )
    planes: int = ray_count(1, "number of planes")
    elevation_min: float | None = setting(
        None,
        "upward angle of the lowest plane; default: -0.26, or 0 for one",
        "rad",
        ge=-1.6,
        le=1.6,
    )
    elevation_max: float | None = setting(
        None, "upward angle of the highest plane; default: 0.26", "rad", ge=-1.6, le=1.6
    )
    range_min: float = setting(0.1, "least range; what is nearer reads -inf", "m", ge=0, le=1e4)
    range_max: float = setting(
        30.0, "greatest range; what is further reads +inf", "m", gt=0, le=1e4
    )
    sweep: bool = setting(True, "whether each beam has its own time, at one turn in each period")
    sees_robot: bool = setting(True, "whether the robot's own links stop the beams")


class Lidar(RaySensor):
    Settings, kind, field = LidarSettings, "lidar", "ranges"

    def configure(self) -> None:
        s = self.settings
        self.signal, self.topic = (LaserScan, "scan") if s.planes == 1 else (PointCloud, "points")  # type: ignore[misc]
        shape = (s.beams,) if s.planes == 1 else (s.planes, s.beams)
        self.define(shape, "beams", (s.range_min, s.range_max))
        step = self._angle_increment()
        azimuths, elevations = np.meshgrid(s.angle_min + step * np.arange(s.beams), self._planes())
        level = np.cos(elevations)
        ways = np.dstack((level * np.cos(azimuths), level * np.sin(azimuths), np.sin(elevations)))
        # A scan ends before the next begins, even if rounded angles span more than a turn.
        interval = s.sweep * min(step / math.tau, 1 / s.beams) / s.rate
        self.sweep_time, times = (
            interval * (s.beams - 1),
            np.tile(interval * np.arange(s.beams), s.planes),
        )
        self.rays = Rays(ways.reshape(1, -1, 3), s.range_max, times=times, robot=s.sees_robot)
        last = s.angle_min + step * (s.beams - 1)
        self._geometry = np.array((s.angle_min, last, step, interval, 1 / s.rate, *self.limits))

    def measure(self, states: States) -> Array:
        return self.within_limits(self.distances(states))

    def message(self, stamp: int, values: Array) -> Signal:
        if self.signal is LaserScan:
            return LaserScan(stamp, self._geometry, values)
        points = np.column_stack((self.points(values), values, self.rays.times))
        return PointCloud(stamp, _FIELDS, points.reshape(*self.shape, -1))

    def values(self, signal: Any) -> Array:
        return np.asarray(signal.ranges if self.signal is LaserScan else signal.field("range"))

    def fields(self, rows: Array) -> dict[str, Array]:
        found = super().fields(rows)
        if self.signal is PointCloud:
            found["points"] = self.points(rows).reshape(*found[self.field].shape, 3)
        return found

    def points(self, values: Array) -> Array:
        return np.asarray(finite_or_nan(values)[..., None] * self.rays.directions[0])

    def _angle_increment(self) -> float:
        s = self.settings
        if s.angle_max is None:
            return float(math.tau / s.beams)
        span = s.angle_max - s.angle_min
        if not (0 <= span <= math.tau + _ROUNDED_PI and (span or s.beams == 1)):
            problem = f"got {s.angle_max:g}; give an angle above angle_min, by at most 2π."
            raise InputError(problem, "angle_max")
        return float(span / max(s.beams - 1, 1))

    def _planes(self) -> Array:
        s = self.settings
        if s.planes == 1:
            for key in ("elevation_min", "elevation_max"):
                if getattr(s, key):
                    fix = "Give more planes, or tilt the lidar with 'orientation'."
                    raise InputError(f"a single plane is level in the lidar's frame. {fix}", key)
            return np.zeros(1)
        low = -0.26 if s.elevation_min is None else s.elevation_min
        high = 0.26 if s.elevation_max is None else s.elevation_max
        if low >= high:
            problem = f"{high:g} rad is not above elevation_min, {low:g} rad. Raise it."
            raise InputError(problem, "elevation_max")
        return np.asarray(np.linspace(low, high, s.planes))
