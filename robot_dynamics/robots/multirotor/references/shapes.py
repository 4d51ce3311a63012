"""Hover, circle and figure eight."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import Vector3, setting
from robot_dynamics.planning.spatial.paths import Path, Sines, standing
from robot_dynamics.robots.multirotor.references.flight import Flight, FlightSettings

_HOVER_POINT = "default: the start, or 1 m above it if that is on the ground"


class HoverSettings(FlightSettings):
    """Hold a point, until a goal, a trajectory or `cmd_vel` arrives."""

    position: Vector3 | None = setting(None, f"where to hover; {_HOVER_POINT}", "m")
    yaw: float | None = setting(None, "heading; default: as at the start", "rad")


class LoopSettings(FlightSettings):
    """A level, closed curve."""

    center: Vector3 | None = setting(None, f"its middle; {_HOVER_POINT}", "m")
    period: float = setting(math.tau, "time for one lap", "s", ge=0.1, le=1e5)
    yaw: float | None = setting(None, "heading; default: as at the start", "rad")


class CircleSettings(LoopSettings):
    """(r cos wt, r sin wt), anticlockwise."""

    radius: float = setting(1.0, "r", "m", gt=0, le=1e4)


class Figure8Settings(LoopSettings):
    """(a sin wt, a/2 sin 2wt)."""

    size: float = setting(1.0, "a, the reach along x", "m", gt=0, le=1e4)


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
