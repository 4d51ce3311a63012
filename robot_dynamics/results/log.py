"""The Log class: the result of a run, with its plots, its table and its files."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, get_type_hints, overload

import numpy as np
from pydantic import TypeAdapter

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.files.whole import write_whole
from robot_dynamics.core.signals import Array
from robot_dynamics.results import storage, summary, table
from robot_dynamics.results.data import GROUPS, LogData, sensor_prefix
from robot_dynamics.results.storage import ARRAYS, RESULT, SWEEP

if TYPE_CHECKING:
    import pandas

    from robot_dynamics.results.plots.plot import Plot, Plots

_IN_ARRAYS = (*GROUPS, "scenery", "bounds", "measurements")  # All else is in result.json.
# Every result.json has these. One from an older release may lack the other fields.
_REQUIRED = ("name", "metrics", "expectations", "failure", "warnings", "counts", "units", "axes")
_SPARE_BYTES = 1 << 20  # The arrays leave this for the result and the report.


class Log(LogData):
    """The result of a run: its arrays, its metrics and its verdict.

    `rd.simulate` returns a log, and `Log.load` reads one from a run's folder. A log that is
    printed, or that ends a notebook's cell, shows its verdict and metrics.

    Each array in `truth`, `estimate`, `reference` and `command` has one row for each entry of
    `time`. With several `robots`, each of these arrays has a second axis for the robots.
    """

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)

    @overload
    def plot(
        self, name: None = None, *, robot: str | None = None, compare: Log | None = None,
        labels: Sequence[str] = ...,
    ) -> Plots: ...  # fmt: skip

    @overload
    def plot(
        self, name: str, *, robot: str | None = None, compare: Log | None = None,
        labels: Sequence[str] = ...,
    ) -> Plot: ...  # fmt: skip

    def plot(
        self,
        name: str | None = None,
        *,
        robot: str | None = None,
        compare: Log | None = None,
        labels: Sequence[str] = ("A", "B"),
    ) -> Plots | Plot:
        """Return the report's plots as a list of Matplotlib figures, or one figure by its name.

        - `name`: a single plot such as `"position_error"`, or a section of the report such as
          `"motion"`. `plot_names()` lists them. Without a name, the list has a figure for each
          section, and can also be indexed by the section's name.
        - `robot`: the name of the robot to show, in a team. By default most plots show the first.
        - `compare`: another log to draw in the same plots.
        - `labels`: what the legends call this log and the other one.

        A notebook displays the result. In a script, call its `show()`, or a figure's `savefig`.
        The figures do not belong to pyplot, so they need no display and no closing.
        """
        from robot_dynamics.results.plots import figures  # Matplotlib takes long to import.

        catalog = figures.draw_logs([self] if compare is None else [self, compare], robot, labels)
        return figures.section_figures(catalog) if name is None else catalog.figure(name)

    def plot_names(self) -> list[str]:
        """Return the names that `plot` takes: each section of the report, and then its plots."""
        from robot_dynamics.results.plots import figures

        return figures.draw_logs([self]).names

    def to_dataframe(self, sensor: str | None = None) -> pandas.DataFrame:
        """Return the log as a pandas table, with a `time` column [s] and a column a coordinate.

        Columns have names such as `truth.position.x`, or `truth.ROBOT.position.x` in a team.
        `attrs["units"]` of the table has each column's unit. Covariance matrices are left out.

        With the name of a `sensor`, the table has that sensor's samples at their own times, in
        columns such as `angular_velocity.x`. This method needs pandas to be installed.
        """
        columns = table.log_columns(self) if sensor is None else table.sensor_columns(self, sensor)
        return table.dataframe(columns)

    def save(self, directory: Path) -> None:
        """Write log.npz and result.json. On a full disk the arrays lose their end."""
        rows = len(self.time)
        with storage.reserved(directory, _SPARE_BYTES), self.warning_if_unwritten(ARRAYS):
            while True:
                try:
                    storage.write_arrays(directory / ARRAYS, self._arrays(rows))
                    break
                except OSError:
                    if not (rows := rows // 2):
                        raise
            if rows < len(self.time):
                end = self.time[rows - 1]
                self.warnings.append(f"the disk is full, so {ARRAYS} ends at t = {end:g} s")
        with self.warning_if_unwritten(RESULT):
            self.save_result(directory)

    def save_result(self, directory: Path) -> None:
        """Write result.json alone, all at once."""
        result = {"version": 1, "passed": self.passed, "outcome": self.outcome}
        result |= {name: getattr(self, name) for name in _IN_RESULT}
        result["expectations"] = [asdict(verdict) for verdict in self.expectations]
        write_whole(directory / RESULT, json.dumps(result, indent=2) + "\n")

    @classmethod
    def load(cls, directory: str | os.PathLike[str], need_arrays: bool = True) -> Log:
        """Return the log in a run's folder, such as the one that `--out` named.

        This reads result.json and log.npz, and runs none of the scenario's code. With
        `need_arrays=False`, log.npz may be missing. Any other folder raises `InputError`.
        """
        directory = Path(os.path.expanduser(directory))
        if not os.path.isdir(directory):
            raise InputError(f"{directory} is no folder. Give the folder of a run.")
        if os.path.isfile(directory / SWEEP):
            raise InputError(
                f"{directory} holds a sweep, which keeps no logs. Read its table with"
                f" pandas.read_csv({str(directory / 'sweep.csv')!r})."
            )
        with storage.reading(directory / RESULT) as path:
            result, types = json.loads(read_text(path, storage.MAX_BYTES)), get_type_hints(cls)
            if result["version"] != 1:
                raise ValueError(f"its version is {result['version']}, and this release reads 1")
            keys = (key for key in _IN_RESULT if key in result or key in _REQUIRED)
            values = {key: TypeAdapter(types[key]).validate_python(result[key]) for key in keys}
            log = cls(time=np.empty(0), truth={}, estimate={}, reference={}, command={}, **values)
            # An older release kept the commands' bounds here.
            log.bounds = {k: np.array(v, float) for k, v in result.get("limits", {}).items()}
        if need_arrays or (directory / ARRAYS).exists():
            with storage.reading(directory / ARRAYS) as path:
                log._set_arrays(storage.read_arrays(path))
        return log

    @contextlib.contextmanager
    def warning_if_unwritten(self, name: str) -> Iterator[None]:
        """Turn a failure to write a file into a warning, since the verdict still stands."""
        try:
            yield
        except OSError as error:
            self.warnings.append(f"could not write {name}: {error.strerror or error}")

    def _arrays(self, rows: int) -> dict[str, Array]:
        """Return the first rows of all arrays, by their names in log.npz."""
        found, end = {"time": self.time[:rows]}, np.append(self.time, np.inf)[rows]
        for group in (*GROUPS, "scenery", "bounds"):
            for name, array in getattr(self, group).items():
                found[f"{group}.{name}"] = array[:rows] if group in GROUPS else array
        for sensor, samples in self.measurements.items():
            count = np.searchsorted(samples["time"], end)
            found |= {sensor_prefix(sensor) + k: v[:count] for k, v in samples.items()}
        return found

    def _set_arrays(self, arrays: dict[str, Array]) -> None:
        self.time = arrays.pop("time")
        for key, array in arrays.items():
            group, _, name = key.partition(".")
            found = {known: getattr(self, known) for known in _IN_ARRAYS}[group]
            if array.dtype.kind not in "fb" or (group in GROUPS and len(array) != len(self.time)):
                raise ValueError(f"{key} is not a row of numbers for each time")
            if group == "measurements":
                sensor, _, name = name.partition(".")
                found = found.setdefault(sensor, {})
            found[name] = array


_IN_RESULT = tuple(f.name for f in fields(Log) if f.name not in ("time", *_IN_ARRAYS))
