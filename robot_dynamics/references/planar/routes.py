"""Planned motions in the plane: a file's path, a tour of poses, a circle and a figure eight."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from robot_dynamics.errors import InputError, within
from robot_dynamics.jit import Array
from robot_dynamics.models.model import Model
from robot_dynamics.models.planar import HEADING, SPEED
from robot_dynamics.references.planar import circuit, curves
from robot_dynamics.references.planar.driving import Driving, DrivingSettings
from robot_dynamics.references.planar.path_file import read_path
from robot_dynamics.settings import REQUIRED, Coordinate, setting
from robot_dynamics.signals import Mask

RESOLUTION = 0.1  # In vehicle sizes: closer points of a file count as repeated.


class PathSettings(DrivingSettings):
    """A spline through a CSV file's points. Where it doubles back, a car changes gear."""

    path: str = setting(REQUIRED, "the file")
    closed: bool | None = setting(None, "whether it is a loop; default: if its ends meet")
    reverse: bool | None = setting(None, "start backwards; default: if its speeds are negative")


class TourSettings(DrivingSettings):
    """Shortest Dubins paths from each pose to the next."""

    poses: tuple[tuple[Coordinate, Coordinate, Coordinate], ...] = setting(
        REQUIRED, "a list of [x, y, heading]", "m, rad", min_length=2, max_length=10_000
    )
    closed: bool = setting(False, "go on to the first pose, and round again")


class LoopSettings(DrivingSettings):
    """A circle to the left of the start, or two that touch there."""

    radius: float | None = setting(
        None, "of each; default: what suits the vehicle", "m", gt=0, le=1e5
    )


class FilePath(Driving):
    Settings = PathSettings
    METRICS = (*Driving.METRICS, "track_margin_min")

    def __init__(self, settings: Any, model: Model, x0: Array, ground: float) -> None:
        super().__init__(settings, model, x0, ground)
        with within("path"):
            self._file = file = read_path(settings.path, settings.closed, RESOLUTION * model.size)
            self._legs = file.legs(self.planner.spacing, model.envelope.min_radius)
        self.planner = self.plan_within(has_speeds=file.speeds is not None)
        backwards = file.speeds is not None and bool(file.speeds[np.argmax(file.speeds != 0)] < 0)
        if warning := file.straying(self._legs, model.size):
            self.warnings.append(warning)
        self._reverse = backwards if settings.reverse is None else settings.reverse
        if self.planner.fixed_speed and (self._reverse or len(self._legs) > 1):
            raise InputError("this vehicle cannot stop or reverse, as the path asks.", "path")
        self._widths = circuit.widths(file, self._legs[0]) if len(self._legs) == 1 else None

    def tables(self, start: Array) -> tuple[list[Array], float]:
        planner, reverse, tables = self.planner, self._reverse, []
        for leg in self._legs:
            speeds = None if self._file.speeds is None else leg.spread(self._file.speeds)
            if self._file.closed:
                return planner.laps(leg, reverse, speeds)
            tables.append(planner.drive(leg, reverse, speeds))
            if len(tables) > 1 and not planner.radius:
                last = tables[-2][-1, :SPEED].tolist()
                tables.insert(-1, planner.pivot(last, tables[-1][0, HEADING]))
            reverse ^= bool(planner.radius)
        return tables, 0.0

    def scenery(self) -> dict[str, Array]:
        return circuit.scenery(self._legs[0], self._widths)

    def measure(self, time: Array, states: Array, p: Array, scored: Mask) -> dict[str, float]:
        found = super().measure(time, states, p, scored)
        if self._widths is not None and scored.any():
            curve, points = self._legs[0], states[scored, self.model.space.slices["position"]]
            located = curve.locate(points, self._file.closed, circuit.nearest(curve, points[0]))
            found["track_margin_min"] = circuit.margin(self.model, curve, self._widths, *located)
        return found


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
