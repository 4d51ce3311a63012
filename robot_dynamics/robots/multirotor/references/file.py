"""Paths from CSV files: waypoints, or Crazyswarm's polynomials."""

from __future__ import annotations

import pathlib
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.files.table import Table, axis_names, read_table
from robot_dynamics.core.files.units import ANGLE, LENGTH, TIME
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import REQUIRED, Vector3, setting
from robot_dynamics.planning.spatial import waypoints
from robot_dynamics.planning.spatial.paths import DEGREE, YAW, Path, Polynomial, sample, standing
from robot_dynamics.references.reference import MAX_VALUE
from robot_dynamics.robots.multirotor.references.flight import Flight, FlightSettings

_AXES = ("x", "y", "z", "yaw")
_POLYNOMIAL_COLUMNS = ["duration", *(f"{a}^{n}" for a in _AXES for n in range(DEGREE + 1))]
_SPELLINGS = {
    **{axis: axis_names(axis) for axis in "xyz"},
    "yaw": ("yaw", "psi", "heading"),
    "t": ("t", "time", "timestamp", "sec", "secs", "seconds"),
    "id": ("id", "vehicle", "vehicle_id", "drone", "drone_id"),
}
_WANTED = (
    "Name the columns x, y, z and optionally t, yaw and id, or use Crazyswarm's"
    " duration, x^0 … yaw^7."
)
_MAX_STAMP = 1e19  # A stamp may count nanoseconds since 1970.
_FLOOR_TOLERANCE = 0.01  # [m] A path whose z stays below this has z = 0, up to rounding.
_MAX_JUMP = 0.01  # [m] between two polynomial pieces


class FileSettings(FlightSettings):
    """Fly a trajectory from a CSV file of waypoints, or of polynomials in Crazyswarm's format."""

    path: str = setting(REQUIRED, "path of the CSV file")
    id: int | str | None = setting(
        None, "which vehicle's waypoints to fly, if the file has several; default: the first"
    )
    offset: Vector3 | None = setting(
        None,
        "offset that is added to every point; default: zero, or the hover position if the file's"
        " z is 0 throughout",
        "m",
    )
    time_scale: float = setting(
        1.0, "factor on the trajectory's duration; 2 flies it at half the speed", ge=0.01, le=100
    )


class FilePath(Flight):
    Settings = FileSettings

    def path(self, hover: Array) -> Path:
        with within("path"):
            table = read_table(pathlib.Path(self.settings.path), _is_header, _WANTED)
            table = table.named((_AXES[:3], _POLYNOMIAL_COLUMNS), _WANTED)
        table = self._one_vehicle(table)
        with within("path"):
            path = _polynomials(table) if "x^0" in table.names else self._waypoints(table, hover)

        k = self.settings.time_scale
        coefficients = path.coefficients / k ** np.arange(DEGREE + 1)[:, None]
        on_the_floor = np.abs(sample(path, 0, 12)[:, 2]).max() < _FLOOR_TOLERANCE
        coefficients[:, 0, :3] += self.settings.offset or (hover[:3] if on_the_floor else 0.0)
        return Polynomial(k * path.breaks, coefficients)

    def _one_vehicle(self, table: Table) -> Table:
        column, wanted = table.optional(*_SPELLINGS["id"]), self.settings.id
        if column is None:
            if wanted is not None:
                raise InputError(f"{table.path} has no id column. Remove this key.", "id")
            return table
        ids = [_identifier(text) for text in table.texts(column)]
        if "" in ids:
            error = table.fault(
                "the id is empty. Say which vehicle this row is for.", ids.index("")
            )
            raise InputError(error.problem, "path")
        present = list(dict.fromkeys(ids))
        if wanted is None and len(present) == len(ids):  # They number the rows, not vehicles.
            return table
        chosen = present[0] if wanted is None else _identifier(str(wanted))
        listing = ", ".join(present[:20])
        if chosen not in present:
            raise InputError(f"{table.path} has no vehicle {chosen}. Choose from: {listing}.", "id")
        if wanted is None and len(present) > 1:
            self.warnings.append(
                f"{table.path.name} holds the vehicles {listing}; flying {chosen}."
                " Choose one with reference.id"
            )
        rows = [i for i, name in enumerate(ids) if name == chosen]
        return replace(
            table, rows=[table.rows[i] for i in rows], lines=[table.lines[i] for i in rows]
        )

    def _waypoints(self, table: Table, hover: Array) -> Polynomial:
        points = np.full((len(table.rows), 4), hover[YAW])
        for i, axis in enumerate(_AXES[:3]):
            points[:, i] = _column(table, _SPELLINGS[axis], LENGTH)
        if (column := table.optional(*_SPELLINGS["yaw"])) is not None:
            points[:, YAW] = _yaws(table, column)
        unused = [
            name for name in table.names if name and not any(name in s for s in _SPELLINGS.values())
        ]
        if unused:
            self.warnings.append(
                f"{table.path.name}: ignoring {', '.join(unused[:10])}; the columns that count are"
                " x, y, z, t, yaw and id"
            )
        if len(points) == 1:
            return standing(points[0])
        if table.optional(*_SPELLINGS["t"]) is None:
            return waypoints.untimed_path(points, self.limits)

        times = _column(table, _SPELLINGS["t"], TIME, _MAX_STAMP)
        for row in np.flatnonzero(np.diff(times) < 1e-6)[:1] + 1:
            problem = f"t goes from {times[row - 1]:g} to {times[row]:g} s."
            raise table.fault(f"{problem} Give arrival times, in rising order.", int(row))
        if times[-1] - times[0] > MAX_VALUE:
            raise table.fault("t spans over 1e6 s. Name its unit in the header, as in 't [ms]'.")
        return waypoints.timed_path(
            times - times[0], waypoints.open_knots(points), self.limits, lead_in=True
        )


def _is_header(names: Collection[str]) -> bool:
    return "x^0" in names or all(set(_SPELLINGS[axis]) & set(names) for axis in "xy")


def _identifier(text: str) -> str:
    """Make '1', '01' and '1.0' the same vehicle."""
    try:
        return f"{float(text.replace(',', '.')):.15g}"
    except ValueError:
        return text.lower()


def _column(
    table: Table,
    spellings: tuple[str, ...],
    units: dict[str, float] | None,
    most: float = MAX_VALUE,
) -> Array:
    column = table.find(*spellings)
    if column is None:
        raise table.fault(f"there is no column '{spellings[0]}'. {_WANTED}")
    values = table.numbers(column, units)
    for row in np.flatnonzero(np.abs(values) > most)[:1]:
        problem = f"'{spellings[0]}' is {values[row]:g}, which is too large. Check its unit."
        raise table.fault(problem, int(row))
    return values


def _yaws(table: Table, column: int) -> Array:
    """Angles that all lie within one turn have been wrapped. Any others count turns, and stand."""
    yaw = _column(table, _SPELLINGS["yaw"], ANGLE)
    turned = np.abs(yaw).max() > 2.02 * np.pi
    leaps = np.abs(np.diff(yaw, prepend=0.0)).max() > 2.02 * np.pi
    if not table.units[column] and turned and (leaps or (yaw == yaw.round()).all()):
        raise table.fault("yaw looks like degrees. Name it 'yaw [deg]', or 'yaw [rad]'.")
    if np.abs(yaw).max() < 1.001 * np.pi:
        return np.unwrap(yaw, discont=1.002 * np.pi)
    if yaw.min() >= 0 and yaw.max() < 1.999 * np.pi:
        # 350° to 10° is a small turn, but 0° to 270° is not.
        return np.unwrap(yaw, discont=1.6 * np.pi)
    return yaw


def _polynomials(table: Table) -> Polynomial:
    if any(name.endswith(f"^{DEGREE + 1}") for name in table.names):
        raise table.fault(f"the polynomials are of a degree above {DEGREE}. Refit them.")
    spans = _column(table, ("duration",), TIME)
    for row in np.flatnonzero(spans <= 0)[:1]:
        raise table.fault(f"duration is {spans[row]:g}; it should be positive.", int(row))
    columns = np.array(
        [_column(table, (name,), None, MAX_VALUE**3) for name in _POLYNOMIAL_COLUMNS[1:]]
    )
    coefficients = np.ascontiguousarray(columns.reshape(4, DEGREE + 1, -1).transpose(2, 1, 0))
    path = Polynomial(np.concatenate(([0.0], np.cumsum(spans))), coefficients)

    ends = sample(path, 0, 2).reshape(-1, 2, 4)[:, :, :3]
    jumps = np.linalg.norm(ends[1:, 0] - ends[:-1, 1], axis=1)
    for row in np.flatnonzero(jumps > _MAX_JUMP)[:1] + 1:
        problem = f"this piece starts {jumps[row - 1]:.3g} m from where the one before it ends."
        raise table.fault(f"{problem} Check that no row is missing or out of order.", int(row))
    if np.abs(ends).max() > MAX_VALUE:
        raise table.fault("the path goes further than 1e6 m. Check the durations.")
    return path
