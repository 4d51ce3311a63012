"""Planned motions in the plane: a file's path, a tour of poses, a circle and a figure eight."""

from __future__ import annotations

import math
from typing import Any

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import REQUIRED, Coordinate, setting
from robot_dynamics.models.model import Model
from robot_dynamics.models.planar import HEADING, SPEED
from robot_dynamics.planning.planar import curves
from robot_dynamics.planning.planar.path_file import read_path
from robot_dynamics.planning.planar.segments import deviation_warnings, drivable_segments
from robot_dynamics.robots.wheeled.references.driving import Driving, DrivingSettings

RESOLUTION = 0.1  # In vehicle sizes: closer points of a file count as repeated.


class PathSettings(DrivingSettings):
    """Follow a spline through the points of a CSV file.

    Where the path doubles back, a car changes between forward and reverse.
    """

    path: str = setting(REQUIRED, "path of the CSV file")
    closed: bool | None = setting(
        None, "whether the path is a loop; default: true if its ends meet"
    )
    reverse: bool | None = setting(
        None, "whether to start in reverse; default: true if the file's speeds start negative"
    )


class TourSettings(DrivingSettings):
    """Drive through a list of poses, along the shortest Dubins path from each to the next."""

    poses: tuple[tuple[Coordinate, Coordinate, Coordinate], ...] = setting(
        REQUIRED,
        "list of poses, each as [x, y, heading]",
        "m, rad",
        min_length=2,
        max_length=10_000,
    )
    closed: bool = setting(False, "whether to return to the first pose and repeat the tour")


class LoopSettings(DrivingSettings):
    """Drive in a circle or a figure eight.

    The circle lies to the left of the start. The figure eight is two circles that touch at the
    start.
    """

    radius: float | None = setting(
        None,
        "radius of each circle; default: the larger of 2.5 minimum turning radii and 4 times the"
        " vehicle's size",
        "m",
        gt=0,
        le=1e5,
    )


class FilePath(Driving):
    Settings = PathSettings
    METRICS = (*Driving.METRICS, "track_margin_min")

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        super().__init__(settings, model, ground)
        with within("path"):
            self._file = file = read_path(settings.path, settings.closed, RESOLUTION * model.size)
            segments = drivable_segments(file, model, self.planner.spacing)
        self.planner = self.plan_within(has_speeds=file.speeds is not None)
        self.warnings += file.warnings + deviation_warnings(file, segments, model.size)
        self._lines = [segment.line for segment in segments]
        self._reversed = self._gears()
        if self.planner.fixed_speed and (self._reversed[0] or len(segments) > 1):
            raise InputError("this vehicle cannot stop or reverse, as the path asks.", "path")
        self.corridor = file.corridor(segments[0].given) if len(segments) == 1 else None

    def tables(self, start: Array) -> tuple[list[Array], float]:
        planner, tables = self.planner, []
        for line, reverse in zip(self._lines, self._reversed, strict=True):
            speeds = None if self._file.speeds is None else line.interpolate(self._file.speeds)
            if self._file.closed:
                return planner.laps(line, reverse, speeds)
            tables.append(planner.drive(line, reverse, speeds))
            if len(tables) > 1 and not planner.radius:
                last = tables[-2][-1, :SPEED].tolist()
                tables.insert(-1, planner.pivot(last, tables[-1][0, HEADING]))
        return tables, 0.0

    def check(self, duration: float | None) -> None:
        super().check(duration)
        self.warn_if_cut_short("path", None if self._file.closed else self.end, duration)

    def _gears(self) -> list[bool]:
        """Tell for each segment whether it is driven backwards.

        A car changes gear at every cusp. A vehicle that can turn round does so where the speeds do.
        """
        speeds, first = self._file.speeds, self.settings.reverse
        signed = [
            speeds is not None and line.interpolate(speeds).mean() < 0 for line in self._lines
        ]
        flipped = first is not None and first != signed[0]
        if self.planner.radius:
            signed = [signed[0] ^ bool(i % 2) for i in range(len(signed))]
        return [bool(backwards ^ flipped) for backwards in signed]


class Tour(Driving):
    Settings = TourSettings

    def tables(self, start: Array) -> tuple[list[Array], float]:
        poses, planner = list(self.settings.poses), self.planner
        if not planner.radius:
            raise InputError("this vehicle has no R_min, so give one here.", "turning_radius")
        curve = planner.through([*poses, poses[0]] if self.settings.closed else poses)
        if not curve.length:
            raise InputError("these poses are all the same. Give two that differ.", "poses")
        return planner.laps(curve) if self.settings.closed else ([planner.drive(curve)], 0.0)


class Circle(Driving):
    Settings = LoopSettings
    TURNS: tuple[float, ...] = (1.0,)

    def tables(self, start: Array) -> tuple[list[Array], float]:
        least = self.model.envelope.min_radius
        radius = self.settings.radius or max(2.5 * least, 4.0 * self.model.size)
        self.require_turnable(radius, "radius")
        pieces = [(turn / radius, math.tau * radius) for turn in self.TURNS]
        return self.planner.laps(curves.arcs(start.tolist(), pieces, self.planner.spacing))


class Figure8(Circle):
    TURNS = (1.0, -1.0)
