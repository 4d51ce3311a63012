"""Paths and race tracks in CSV files: points, and optionally widths and speeds."""

from __future__ import annotations

import itertools
import math
import pathlib
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from robot_dynamics.files.table import LENGTH, SPEED, Table, axis_names, read_table
from robot_dynamics.geometry.rotations import wrap
from robot_dynamics.jit import Array, Indices
from robot_dynamics.references.planar.curves import MAX_SAMPLES, Curve, spline
from robot_dynamics.references.reference import MAX_VALUE


def _sided(side: str) -> tuple[str, ...]:
    short = side[0]
    return (f"w_tr_{side}", f"w_{side}", f"width_{side}", f"{side}_width", side, f"w{short}")


_SPELLINGS = {
    **{axis: (*axis_names(axis), f"{axis}_ref") for axis in "xy"},
    "right": _sided("right"),
    "left": _sided("left"),
    "width": ("width", "w", "track_width"),
    "speed": ("vx", "v", "speed", "velocity", "vel", "v_x", "vx_ref", "v_ref"),
}
_WANTED = "Name the columns x, y and optionally w_tr_right, w_tr_left and speed."
MAX_CUSPS, MAX_LENGTH = 1000, 1e6  # times that it doubles back, and [m]
_CUSP = math.radians(170)  # A path that turns by more than this at one point doubles back.
_LOOP_POINTS = 12  # A shorter list is a loop only if it says so.


@dataclass(frozen=True)
class PathFile:
    """The distinct points of a file. A closed path's last point repeats its first."""

    table: Table
    rows: Indices  # Each point's row in the table.
    points: Array  # (n, 2) [m]
    widths: Array | None  # (n, 2) [m] to the right and left edge
    speeds: Array | None  # (n,) [m/s]
    closed: bool

    def legs(self, spacing: float, min_radius: float) -> list[Curve]:
        """Return a curve for each stretch between the points where the path doubles back."""
        cusps = np.flatnonzero(np.abs(_turns(self.points)) > _CUSP) + 1
        if len(cusps) > MAX_CUSPS:
            problem = f"the path doubles back more often than the limit of {MAX_CUSPS:,} times."
            raise self.table.fault(f"{problem} Smooth it.", int(self.rows[cusps[MAX_CUSPS]]))
        length = float(np.linalg.norm(np.diff(self.points, axis=0), axis=1).sum())
        if length > MAX_LENGTH:
            problem = (
                f"it is {length / 1e3:,.0f} km long, above the limit of {MAX_LENGTH / 1e3:,.0f}"
            )
            raise self.table.fault(f"{problem} km. Name its unit in the header, as in 'x [mm]'.")
        spacing = max(spacing, length / MAX_SAMPLES)
        ends, curves = [0, *cusps.tolist(), len(self.points) - 1], []
        for first, last in itertools.pairwise(ends):
            curve = spline(self.points[first : last + 1], self.closed, spacing)
            curves.append(replace(curve, source=curve.source + first))
            worst = int(np.argmax(np.abs(curve.curvature)))
            if abs(curve.curvature[worst]) * min_radius > 1.02:
                raise self.table.fault(
                    f"the path turns here on a radius of {1 / abs(curve.curvature[worst]):.3g} m,"
                    f" tighter than the vehicle's R_min of {min_radius:.3g} m. Widen the turn, or"
                    " choose a vehicle that fits.",
                    int(self.rows[round(curves[-1].source[worst])]),
                )
        return curves

    def straying(self, legs: list[Curve], size: float) -> str:
        """Say so if the curves swing wide of the straight lines, for a vehicle of this size [m]."""
        steps = np.diff(self.points, axis=0)
        for leg in legs:
            index = np.minimum(leg.source.astype(int), len(self.points) - 2)
            (dx, dy), (ox, oy) = steps[index].T, (leg.points - self.points[index]).T
            offsets = np.abs(dx * oy - dy * ox) / np.hypot(dx, dy)
            if offsets[worst := int(np.argmax(offsets))] > size:
                line = self.table.lines[self.rows[index[worst]]]
                return (
                    f"{self.table.path.name}:{line}: the spline swings {offsets[worst]:.2g} m wide"
                    " of the straight line to the next point; add points to hold it closer"
                )
        return ""


def read_path(path: str, closed: bool | None, resolution: float) -> PathFile:
    """Read a path. Points within `resolution` [m] of the one before count as repeated."""
    table = read_table(pathlib.Path(path), _is_header, _WANTED)
    if not table.names:
        if len(table.rows[0]) != 2:
            count = len(table.rows[0])
            raise table.fault(f"{count} columns without a header could mean anything. {_WANTED}", 0)
        table = replace(table, names=["x", "y"], units=["", ""])
    found = {key: _column(table, key) for key in _SPELLINGS}
    points = np.column_stack([np.asarray(found[axis]) for axis in "xy"])
    widths = _widths(table, found["right"], found["left"], found["width"])

    rows = _distinct(points, resolution)
    if len(rows) < 2:
        raise table.fault("all of its points are at one place. Give at least two that differ.")
    gap = math.dist(points[rows[0]], points[rows[-1]])
    if closed is None:
        closed = _is_loop(points[rows], gap, resolution)
    if closed:
        rows = np.append(rows[:-1] if gap < resolution else rows, rows[0])
        around = points[np.append(rows, rows[1])]
        if len(rows) < 4 or np.abs(_turns(around)).max() > _CUSP:
            raise table.fault("a loop needs three points, and cannot double back. Leave it open.")
    widths, speeds = (a if a is None else a[rows] for a in (widths, found["speed"]))
    return PathFile(table, rows, points[rows], widths, speeds, closed)


def _is_header(names: Collection[str]) -> bool:
    return all(set(_SPELLINGS[axis]) & set(names) for axis in "xy")


def _column(table: Table, key: str) -> Array | None:
    column = table.find(*_SPELLINGS[key])
    if column is None or (key == "speed" and table.find("vy", "v_y") is not None):
        return None
    values = table.numbers(column, SPEED if key == "speed" else LENGTH)
    lowest = -MAX_VALUE * 10 if key in ("x", "y", "speed") else 0.0  # UTM northings reach 1e7.
    for row in np.flatnonzero((values < lowest) | (values > MAX_VALUE * 10))[:1]:
        problem = f"'{table.names[column]}' is {values[row]:g}, which is out of range."
        raise table.fault(f"{problem} Check its sign and unit.", int(row))
    return values


def _widths(
    table: Table, right: Array | None, left: Array | None, whole: Array | None
) -> Array | None:
    if right is not None and left is not None:
        return np.column_stack((right, left))
    if right is not None or left is not None:
        raise table.fault(f"it gives the width on one side only. {_WANTED}")
    return None if whole is None else np.column_stack((whole, whole)) / 2


def _distinct(points: Array, resolution: float) -> Indices:
    kept, listed = [0], points.tolist()
    for row, point in enumerate(listed):
        if math.dist(point, listed[kept[-1]]) >= resolution:
            kept.append(row)
    if len(kept) > 1 and math.dist(listed[-1], listed[kept[-2]]) >= resolution:
        kept[-1] = len(listed) - 1  # The path ends where the file does.
    return np.array(kept)


def _turns(points: Array) -> Array:
    """Return the change of direction [rad] at each inner point."""
    dx, dy = np.diff(points, axis=0).T
    return wrap(np.diff(np.arctan2(dy, dx)))


def _is_loop(points: Array, gap: float, resolution: float) -> bool:
    """It is if it ends on its start, or one usual step before it and heading for it."""
    repeats = gap < resolution
    around = np.vstack((points[:-1] if repeats else points, points[:2]))
    turns = np.abs(_turns(around))
    if len(around) < 5 or turns.max() > _CUSP:
        return False
    longest = np.linalg.norm(np.diff(points, axis=0), axis=1).max()
    near = len(points) >= _LOOP_POINTS and gap <= 1.5 * longest and turns[-2:].max() < math.pi / 4
    return repeats or bool(near)
