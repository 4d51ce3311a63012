"""Hover, circle and figure eight."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import Vector3, setting
from robot_dynamics.planning.spatial.paths import Path, Sines, standing
from robot_dynamics.robots.multirotor.references.flight import Flight, FlightSettings

_HOVER_POINT = "default: the starting position, or 1 m above it for a start on the ground"


class HoverSettings(FlightSettings):
    """Hover at a point, until a message arrives on `goal_pose`, `trajectory` or `cmd_vel`."""

    position: Vector3 | None = setting(None, f"position at which to hover; {_HOVER_POINT}", "m")
    yaw: float | None = setting(None, "heading to hold; default: the starting heading", "rad")


class LoopSettings(FlightSettings):
    """A level, closed curve."""

    center: Vector3 | None = setting(None, f"centre of the curve; {_HOVER_POINT}", "m")
    period: float = setting(math.tau, "duration of one lap", "s", ge=0.1, le=1e5)
    yaw: float | None = setting(None, "heading to hold; default: the starting heading", "rad")


class CircleSettings(LoopSettings):
    """Fly a horizontal circle, anticlockwise seen from above."""

    radius: float = setting(1.0, "radius of the circle", "m", gt=0, le=1e4)


class Figure8Settings(LoopSettings):
    """Fly a horizontal figure eight: x = a sin ωt and y = (a / 2) sin 2ωt, with ω = 2π / period."""

    size: float = setting(
        1.0, "amplitude a along x, which is half the figure's length", "m", gt=0, le=1e4
    )


def _point(hover: Array, position: Vector3 | None, yaw: float | None) -> Array:
    return np.array((*(position or hover[:3]), hover[3] if yaw is None else yaw))


class Hover(Flight):
    Settings = HoverSettings

    def path(self, hover: Array) -> Path:
        return standing(_point(hover, self.settings.position, self.settings.yaw))


class Circle(Flight):
    Settings = CircleSettings

    def path(self, hover: Array) -> Path:
        s = self.settings
        w, center = math.tau / s.period, _point(hover, s.center, s.yaw)
        terms = [center, (s.radius, s.radius, 0, 0), (w, w, 0, 0), (math.pi / 2, 0, 0, 0)]
        return Sines(np.array(terms), s.period)


class Figure8(Flight):
    Settings = Figure8Settings

    def path(self, hover: Array) -> Path:
        s = self.settings
        w, center = math.tau / s.period, _point(hover, s.center, s.yaw)
        terms = [center, (s.size, s.size / 2, 0, 0), (w, 2 * w, 0, 0), (0, 0, 0, 0)]
        return Sines(np.array(terms), s.period)
