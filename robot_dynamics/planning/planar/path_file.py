"""Paths and race tracks in CSV files: points, and optionally widths and speeds."""

from __future__ import annotations

import math
import pathlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.files.table import Table, axis_names, read_table
from robot_dynamics.core.files.units import LENGTH, SPEED
from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.planning.planar.corridor import Corridor
from robot_dynamics.planning.planar.curves import Curve


def _sided(side: str) -> tuple[str, ...]:
    short = side[0]
    return (f"w_tr_{side}", f"w_{side}", f"width_{side}", f"{side}_width", side, f"w{short}")


_SPELLINGS = {
    **{axis: (*axis_names(axis), f"{axis}_ref") for axis in "xy"},
    "right": _sided("right"),
    "left": _sided("left"),
    "width": ("width", "w", "track_width"),
    "speed": (
        *("speed", "v", "velocity", "vel", "v_ref", "ref_v", "v_max", "v_target"),
        *(f"{a}_{b}" for a in ("target", "ref", "max") for b in ("speed", "velocity", "vel")),
        *("speed_ref", "speed_limit", "linear_velocity"),
    ),
    **{f"v{a}": (f"v{a}", f"v_{a}", f"v{a}_ref", f"vel_{a}", f"velocity_{a}") for a in "xy"},
}
_SPEEDS = ("speed", "vx", "vy")
# Columns that only repeat what the points or the speeds say.
_DERIVED = re.compile(
    r"(s|n|i|id|idx|index|distance|kappa|curvature|ax|psi)(_(rad|mps|ref|racetraj).*)?|"
)
_WANTED = "Name the columns x, y and optionally w_tr_right, w_tr_left and speed."
MAX_CUSPS, MAX_LENGTH = 1000, 1e6  # times that it doubles back, and [m]
_MAX_VALUE = 1e7  # UTM northings reach this.
CUSP = math.radians(170)  # A path that turns by more than this at one point doubles back.
_ALIGNED = 0.7  # The mean cosine from which velocities point along the path.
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
    warnings: list[str]

    def place(self, point: int) -> str:
        """Return the file's name and the line of a point."""
        return f"{self.table.path.name}:{self.table.lines[self.rows[point]]}"

    def corridor(self, curve: Curve) -> Corridor | None:
        """Return the track around a spline through the points, if the file has widths."""
        if self.widths is None:
            return None
        return Corridor(curve, np.array([curve.interpolate(side) for side in self.widths.T]))


def read_path(path: str, closed: bool | None, resolution: float) -> PathFile:
    """Read a path. Points within `resolution` [m] of the one before count as repeated."""
    table = read_table(pathlib.Path(path), _is_header, _WANTED).named([("x", "y")], _WANTED)
    columns = {key: _find(table, key) for key in _SPELLINGS}
    if columns["speed"] is not None:  # It says all that its components do.
        columns["vx"] = columns["vy"] = None
    elif columns["vx"] is None:
        columns["vy"] = None
    found = {key: None if i is None else _column(table, key, i) for key, i in columns.items()}
    points = np.column_stack([np.asarray(found[axis]) for axis in "xy"])
    widths = _widths(table, found["right"], found["left"], found["width"])

    rows = distinct = _distinct(points, resolution)
    if len(rows) < 2:
        raise table.fault("all of its points are at one place. Give at least two that differ.")
    gap = math.dist(points[rows[0]], points[rows[-1]])
    if closed is None:
        closed = _is_loop(points[rows], gap, resolution)
    if closed:
        rows = np.append(rows[:-1] if gap < resolution else rows, rows[0])
        around = points[np.append(rows, rows[1])]
        if len(rows) < 4 or np.abs(turns(around)).max() > CUSP:
            raise table.fault("a loop needs three points, and cannot double back. Leave it open.")
    speeds = _speeds(points, *(found[key] for key in _SPEEDS))
    if speeds is not None:  # A stop on a repeated point is kept.
        stops = np.searchsorted(distinct, np.flatnonzero(speeds == 0.0), "right") - 1
        speeds[distinct[stops]] = 0.0
    widths, speeds = (a if a is None else a[rows] for a in (widths, speeds))
    return PathFile(table, rows, points[rows], widths, speeds, closed, _unused(table, columns))


def _is_header(names: Collection[str]) -> bool:
    return all(set(_SPELLINGS[axis]) & set(names) for axis in "xy")


def _find(table: Table, key: str) -> int | None:
    spellings = _SPELLINGS[key]
    if key == "width" and {"v", "z", "qz"} & set(table.names):
        # Beside these, w is a yaw rate or part of a quaternion.
        spellings = tuple(name for name in spellings if name != "w")
    return table.find(*spellings) if key in ("x", "y") else table.optional(*spellings)


def _unused(table: Table, columns: Mapping[str, int | None]) -> list[str]:
    """Return a warning if a column that holds anything is not read."""
    components = () if columns["speed"] is None else (*_SPELLINGS["vx"], *_SPELLINGS["vy"])
    names = [
        name
        for i, name in enumerate(table.names)
        if not (i in columns.values() or name in components or _DERIVED.fullmatch(name))
        and any(table.texts(i))
    ]
    counted = "the columns that count are x, y, the widths and speed"
    return [f"{table.path.name}: ignoring {', '.join(names[:10])}; {counted}"] * bool(names)


def _speeds(points: Array, speed: Array | None, vx: Array | None, vy: Array | None) -> Array | None:
    """Return the speed at each row, which is negative in reverse.

    A velocity that points along the path is in the world's axes, so its signs say nothing of the
    gear. Any other is in the vehicle's.
    """
    if vx is None or vy is None:
        return vx if speed is None else speed
    size, (dx, dy) = np.hypot(vx, vy), np.gradient(points, axis=0).T
    in_world = np.sum(vx * dx + vy * dy) > _ALIGNED * np.sum(size * np.hypot(dx, dy))
    return size if in_world else np.copysign(size, vx)


def _column(table: Table, key: str, column: int) -> Array:
    values = table.numbers(column, SPEED if key in _SPEEDS else LENGTH)
    lowest = -_MAX_VALUE if key in ("x", "y", *_SPEEDS) else 0.0
    for row in np.flatnonzero((values < lowest) | (values > _MAX_VALUE))[:1]:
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
    """Return rows that are `resolution` [m] or more apart. Where the path turns back, its tip."""
    kept, listed = [0], points.tolist()
    tip, reach = 0, math.inf  # The row that is furthest from the last but one, and how far [m].
    for row, point in enumerate(listed):
        if len(kept) > 1 and (distance := math.dist(point, listed[kept[-2]])) > reach:
            tip, reach = row, distance
        if tip != row and math.dist(point, listed[tip]) >= resolution:
            kept[-1] = tip
        if (distance := math.dist(point, listed[kept[-1]])) >= resolution:
            kept.append(row)
            tip, reach = row, distance
    if len(kept) > 1 and math.dist(listed[-1], listed[kept[-2]]) >= resolution:
        kept[-1] = len(listed) - 1  # The path ends where the file does.
    return np.array(kept)


def turns(points: Array) -> Array:
    """Return the change of direction [rad] at each inner point."""
    dx, dy = np.diff(points, axis=0).T
    return wrap(np.diff(np.arctan2(dy, dx)))


def _is_loop(points: Array, gap: float, resolution: float) -> bool:
    """It is if it ends on its start, or one usual step before it and heading for it."""
    repeats = gap < resolution
    around = np.vstack((points[:-1] if repeats else points, points[:2]))
    angles = np.abs(turns(around))
    if len(around) < 5 or angles.max() > CUSP:
        return False
    longest = np.linalg.norm(np.diff(points, axis=0), axis=1).max()
    near = len(points) >= _LOOP_POINTS and gap <= 1.5 * longest and angles[-2:].max() < math.pi / 4
    return repeats or bool(near)
