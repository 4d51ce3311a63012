"""Laps of a track at a share of the grip that the car is believed to have."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.jit import Array, inline, kernel
from robot_dynamics.core.parts.part import Health
from robot_dynamics.core.settings import REQUIRED, setting
from robot_dynamics.core.signals import SECOND, Mask
from robot_dynamics.models import planar
from robot_dynamics.models.model import Model
from robot_dynamics.planning.planar.curves import Curve
from robot_dynamics.planning.planar.motion import limit_speeds
from robot_dynamics.planning.planar.path_file import read_path
from robot_dynamics.planning.planar.segments import deviation_warnings, drivable_segments
from robot_dynamics.references.live_inputs import read_twist
from robot_dynamics.references.reference import Reference
from robot_dynamics.references.twist import cmd_vel
from robot_dynamics.robots.cars.dynamic_bicycle import DynamicBicycle
from robot_dynamics.robots.wheeled.references.routes import RESOLUTION
from robot_dynamics.robots.wheeled.references.teleop import Teleop, TwistSettings

# The columns of the line. REACH is the highest v² / (μ g) from which the car can still brake.
DISTANCE, X, Y, HEADING, CURVATURE, REACH, TOP_SPEED = range(7)
_SMOOTHING_TIME = 0.2  # as a share of the model's horizon
_LEAST_DRIVE = 0.15  # of the longitudinal share, even where cornering takes all the grip
_APEX_TIME = 0.1  # [s] either side of a moment, over which lateral acceleration is averaged
_NEAR_APEX = np.linspace(-0.4, 0.4, 9)  # [s] from an apex, where its peak is looked for
_DEFAULT_WIDTH = 1.25  # The room either side of a line that has no widths, in vehicle sizes.


class TrackSettings(TwistSettings):
    """Race along a closed centre line or race line from a CSV file.

    Any speeds in the file are upper limits.
    """

    path: str = setting(REQUIRED, "path of the CSV file")
    cornering: float = setting(
        0.92, "lateral acceleration in corners, as a fraction of the grip μ g", ge=0.01, le=1
    )
    braking: float = setting(
        0.55,
        "acceleration for braking and speeding up, as a fraction of the grip μ g; the rest is a"
        " reserve in case μ drops",
        ge=0.01,
        le=1,
    )
    max_speed: float | None = setting(
        None, "maximum speed; default: model.max_speed", "m/s", ge=0.1
    )
    max_acceleration: float = setting(
        2.0, "acceleration limit while following cmd_vel", "m/s²", gt=0, le=1e3
    )
    laps: float = setting(
        1.0,
        "number of laps that the run allows time for, if the scenario has no `duration`",
        gt=0,
        le=1e3,
    )


@inline
def _spare_grip(lateral: float, cornering: float) -> float:
    """Return the share of its longitudinal grip that a car has left, on the friction ellipse."""
    return max(math.sqrt(max(1.0 - (lateral / cornering) ** 2, 0.0)), _LEAST_DRIVE)


@kernel
def _brake_backwards(line: Array, cornering: float, braking: float) -> None:
    n = len(line) - 1
    for k in range(2 * n - 1, -1, -1):  # Twice round, so that the end sees the first corner.
        i = k % n
        after = line[(i + 1) % n, REACH]
        slowing = braking * _spare_grip(after * line[i, CURVATURE], cornering)
        step = line[i + 1, DISTANCE] - line[i, DISTANCE]
        line[i, REACH] = min(line[i, REACH], after + 2.0 * slowing * step)
    line[n, REACH] = line[0, REACH]


@kernel
def _look_ahead(
    line: Array, s: float, v: float, grip: float, shares: Array, dt: float, out: Array
) -> None:
    """Fill rows of motion from distance s and speed v on. `shares` are cornering and driving."""
    n, length, i = len(line) - 1, line[-1, DISTANCE], 0
    for k in range(len(out)):
        s %= length
        i = min(int(s / length * n), n - 1)
        while line[i, DISTANCE] > s:
            i -= 1
        while line[i + 1, DISTANCE] < s:
            i += 1
        a, b, row = line[i], line[i + 1], out[k]
        share = (s - a[DISTANCE]) / (b[DISTANCE] - a[DISTANCE])
        for j in range(3):
            row[j] = a[X + j] + share * (b[X + j] - a[X + j])
        v = min(v, math.sqrt(grip * (a[REACH] + share * (b[REACH] - a[REACH]))), a[TOP_SPEED])
        row[planar.SPEED], row[planar.ACCELERATION] = v, 0.0
        row[planar.YAW_RATE], row[planar.CURVATURE] = v * a[CURVATURE], a[CURVATURE]
        if k:
            out[k - 1, planar.ACCELERATION] = (v - out[k - 1, planar.SPEED]) / dt
        s += v * dt
        v += dt * grip * shares[1] * _spare_grip(v * v * a[CURVATURE] / grip, shares[0])


def _as_driven(curve: Curve, model: DynamicBicycle, shares: Array, top: Array) -> Array:
    """Return the curvature as a car drives it: smoothed over a short time."""
    from scipy.ndimage import gaussian_filter1d

    grip = model.grip(model.p)
    squares = np.minimum(shares[0] * grip / np.maximum(np.abs(curve.curvature), 1e-9), top**2)
    limit_speeds(curve.distance, shares[1] * grip, squares)
    times = np.append(0.0, np.cumsum(np.diff(curve.distance) / np.sqrt(squares[1:])))
    even = np.linspace(0.0, times[-1], len(times), endpoint=False)
    width = _SMOOTHING_TIME * model.horizon / even[1]
    smooth = gaussian_filter1d(np.interp(even, times, curve.curvature), width, mode="wrap")
    return np.interp(times, even, smooth, period=times[-1])


class Track(Reference):
    """Looks ahead from the car's own place and speed, as fast as the estimated grip allows."""

    Settings = TrackSettings
    METRICS = ("laps", "lap_time", "track_margin_min", "cornering_grip", "cornering_grip_min")
    model: DynamicBicycle

    def __init__(self, settings: Any, model: Model, ground: float) -> None:
        super().__init__(settings, model, ground)
        if not isinstance(model, DynamicBicycle):
            raise InputError("racing takes a dynamic_bicycle. For others, use 'file'.", "type")
        self.inputs = (cmd_vel(settings),)
        with within("path"):
            file = read_path(settings.path, None, RESOLUTION * model.size)
            if not file.closed:
                raise file.table.fault("its ends do not meet, so it is no track. Use type 'file'.")
            self.warnings += file.warnings
            if file.widths is None:
                file = replace(
                    file, widths=np.full((len(file.points), 2), _DEFAULT_WIDTH * model.size)
                )
                self.warnings.append(
                    f"{file.table.path.name} has no widths, so the track is taken to reach"
                    f" {_DEFAULT_WIDTH * model.size:.2g} m either side of it"
                )
            (segment,) = drivable_segments(file, model, model.size / 20)
        self.warnings += deviation_warnings(file, [segment], model.size)
        # The car follows the curve. The edges belong to the file's own line.
        self._curve = curve = segment.line
        self.corridor = file.corridor(segment.given)

        top = np.full(len(curve.distance), min(settings.max_speed or 1e9, model.envelope.max_speed))
        if file.speeds is not None:
            top = np.clip(curve.interpolate(file.speeds), 0.5, top)
        strongest = model.envelope.max_acceleration / (1.5 * model.grip(model.p))
        self._shares = np.array((settings.cornering, min(settings.braking, strongest)))
        curvature = _as_driven(curve, model, self._shares, top)
        self._cornering_reach = settings.cornering / np.maximum(np.abs(curvature), 1e-9)
        geometry = curve.distance, curve.points, curve.heading, curve.curvature
        self._line = np.column_stack((*geometry, self._cornering_reach, top))
        _brake_backwards(self._line, *self._shares)

    def begin(self, x0: Array, placed: bool) -> Array:
        if not placed:
            x0 = np.concatenate((self._line[0, X:CURVATURE], x0[3:]))
        self._first = self._curve.nearest(x0[:2])
        self.end = self._lap_time() * max(self.settings.laps, 1.0)
        return x0

    def prepare(self) -> None:
        self._curve.locate(self._curve.points[:1], 0)

    def reset(self) -> None:
        self._near, self._row = self._first, np.zeros(planar.MOTION_SIZE)
        self._teleop: Teleop | None = None

    def receive(self, channel: str, signal: Any, now: int, health: Health) -> None:
        if (twist := read_twist(signal, now, health)) is not None:
            t, acceleration = now / SECOND, self.settings.max_acceleration
            if self._teleop is None:
                self._teleop = Teleop(self.model, self.settings, acceleration, t, self._row)
            self._teleop.receive(twist, t)

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        if self._teleop:
            return self._teleop.horizon(t, x, p, dt, steps)
        curve, motion = self._curve, np.empty((steps + 1, planar.MOTION_SIZE))
        s = curve.locate(x[None, :2], self._near)[0][0] % curve.length
        self._near = int(np.searchsorted(curve.distance, s))
        speed = math.hypot(x[3], x[4]) * (x[3] > 0)
        _look_ahead(self._line, s, speed, self.model.grip(p), self._shares, dt, motion)
        self._row = motion[0]
        return self.model.along(motion, p)

    def preview(self, now: float) -> Array:
        points = self._curve.points
        return np.pad(points[np.linspace(0, len(points) - 1, 1000).astype(int)], ((0, 0), (0, 1)))

    def measure(self, time: Array, states: Array, p: Array, scored: Mask) -> dict[str, float]:
        curve = self._curve
        along = curve.locate(states[:, :2], self._first)[0]
        laps = np.maximum.accumulate(along - along[0]) / curve.length
        found = {"laps": laps[-1], "lap_time": np.interp(1.0, laps, time, right=math.nan)}
        if used := self._grip_at_apexes(time, states, p, np.where(scored, along, math.nan)):
            found |= {"cornering_grip": np.median(used), "cornering_grip_min": min(used)}
        return found

    def _lap_time(self) -> float:
        """Time up to one lap with less grip than the model has, in case that is all there is."""
        grip, step = 0.7 * self.model.grip(self.model.p), self.model.horizon / 10
        t, way, rows = 0.0, 0.0, np.zeros((2, planar.MOTION_SIZE))
        while way < min(self.settings.laps, 1.0) * self._curve.length:
            _look_ahead(self._line, way, rows[1, planar.SPEED], grip, self._shares, step, rows)
            t, way = t + step, way + step * rows[0, planar.SPEED]
            step = max(step, t / 10_000)  # So that a lap at a crawl is timed as quickly.
        return t

    def _grip_at_apexes(self, time: Array, states: Array, p: Array, along: Array) -> list[float]:
        """Return the peak lateral acceleration over the true μ g in each corner.

        A bend that the car reaches below its cornering speed, flat out, is no corner.
        """
        line, reach = self._line, self._line[:, REACH].copy()
        for i in range(1, 2 * len(reach)):
            here, before = i % len(reach), (i - 1) % len(reach)
            spare = _spare_grip(reach[before] * line[before, CURVATURE], self._shares[0])
            step = max(line[here, DISTANCE] - line[before, DISTANCE], 0.0)
            reach[here] = min(reach[here], reach[before] + 2.0 * self._shares[1] * spare * step)
        lowest = (reach < np.roll(reach, 1)) & (reach <= np.roll(reach, -1))
        apexes = line[lowest & (reach >= 0.999 * self._cornering_reach)]

        course = np.unwrap(states[:, 2] + np.arctan2(states[:, 4], states[:, 3]))
        speed, used = np.hypot(states[:, 3], states[:, 4]), []
        for apex in apexes:
            lap = np.floor((along - apex[DISTANCE]) / self._curve.length)
            for row in np.flatnonzero(np.diff(lap) > 0):
                grip = self.model.grip(p[row])
                if grip * apex[REACH] < apex[TOP_SPEED] ** 2:
                    times = time[row] + _NEAR_APEX
                    before, after = np.interp(
                        (times - _APEX_TIME, times + _APEX_TIME), time, course
                    )
                    turning = np.abs(after - before) / (2 * _APEX_TIME)
                    used.append((np.interp(times, time, speed) * turning).max() / grip)
        return used
