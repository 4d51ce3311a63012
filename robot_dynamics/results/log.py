"""The result of a run: its arrays, metrics and verdict."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
from pydantic import TypeAdapter

from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.files.whole import write_whole
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.signals import Array
from robot_dynamics.results import storage
from robot_dynamics.results.storage import ARRAYS, RESULT

INTERRUPTED = "it was interrupted"  # How the failure of a run that the user cut short begins.
GROUPS = ("truth", "estimate", "reference", "command")
_IN_ARRAYS = (*GROUPS, "scenery", "bounds", "measurements")  # All else is in result.json.
# Every result.json has these. One from an older release may lack the other fields.
_REQUIRED = ("name", "metrics", "expectations", "failure", "warnings", "counts", "units", "axes")
_SPARE_BYTES = 1 << 20  # The arrays leave this for the result and the report.


@dataclass(frozen=True)
class Verdict:
    """One line of a scenario's `expect` block, judged. A metric that was not measured fails."""

    metric: str
    value: float | None
    min: float | None
    max: float | None
    robot: str = ""  # Of several robots, the one that does worst.

    @property
    def passed(self) -> bool:
        low = -math.inf if self.min is None else self.min
        high = math.inf if self.max is None else self.max
        return self.value is not None and low <= self.value <= high

    @property
    def wanted(self) -> str:
        bounds = (("≥", self.min), ("≤", self.max))
        return ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)

    @property
    def violation(self) -> str:
        """What is wrong if it has not passed, such as "position_rmse is not ≤ 0.03"."""
        whose = f" of {self.robot}" * bool(self.robot)
        return f"{self.metric}{whose} is not {'measured' if self.value is None else self.wanted}"


@dataclass(repr=False)
class Log:
    """Arrays by name, each with one row for every entry of `time` [s].

    With several `robots`, each array has a second axis for them.
    """

    name: str
    time: Array
    truth: dict[str, Array]  # The model's state blocks.
    estimate: dict[str, Any]  # Those, its covariance, and where it is `known`.
    reference: dict[str, Array]
    command: dict[str, Array]  # The model's input blocks, as last commanded.
    # By sensor: the `time` [s] of each of its samples, and their values by field.
    measurements: dict[str, dict[str, Array]] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    expectations: list[Verdict] = field(default_factory=list)
    failure: str = ""  # The time and cause of a fall, a crash, a breakdown or the like.
    warnings: list[str] = field(default_factory=list)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # Faults, by part.
    units: dict[str, str] = field(default_factory=dict)  # Of the blocks.
    axes: dict[str, list[str]] = field(default_factory=dict)  # Of the blocks.
    scenery: dict[str, Array] = field(default_factory=dict)  # Edges, obstacles and beacons.
    robots: list[str] = field(default_factory=list)
    # By block, true or commanded: its lowest and highest values, shape (2, n); may be infinite.
    bounds: dict[str, Array] = field(default_factory=dict)
    family: str | None = None  # Its name in the registry; None in a log from before families.
    description: str = ""
    score_after: float = 0.0  # [s]
    events: list[tuple[float, str]] = field(default_factory=list)  # The scenario's: when, and what.
    # The topics of the control loop: sender, topic, period [s] and delay [s].
    rates: list[tuple[str, str, float, float]] = field(default_factory=list)
    deadlines: dict[str, float] = field(default_factory=dict)  # [s] for latency and mpc_update

    @property
    def passed(self) -> bool:
        """Whether the run went to its end without a failure, and met every expectation."""
        return not self.failure and all(verdict.passed for verdict in self.expectations)

    @property
    def outcome(self) -> str:
        """One word: passed, failed, interrupted, or completed if nothing was expected."""
        if self.failure.startswith(INTERRUPTED):
            return "interrupted"
        return "failed" if not self.passed else "passed" if self.expectations else "completed"

    @property
    def summary(self) -> str:
        """The outcome with its reason, such as "failed: the robot fell at t = 3.200 s"."""
        unmet = ", ".join(v.violation for v in self.expectations if not v.passed)
        return ": ".join(filter(None, (self.outcome, self.failure or unmet)))

    def __repr__(self) -> str:
        return f"<Log of {self.name}: {len(self.time)} rows, {self.outcome}>"

    def select(self, index: Any) -> Log:
        """Return the log with this index applied to each array of its four groups."""
        groups: Any = {g: {k: v[index] for k, v in getattr(self, g).items()} for g in GROUPS}
        return replace(self, **groups)

    def of_robot(self, index: int) -> Log:
        """Return the arrays of one of several robots."""
        return self.select(np.s_[:, index]) if self.robots else self

    def describe(self, space: StateSpace) -> None:
        """Note the units and axes of a space's blocks."""
        self.units |= {name: block.unit for name, block in space.blocks.items()}
        self.axes |= {name: list(block.axes) for name, block in space.blocks.items()}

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
    def load(cls, directory: Path, need_arrays: bool = True) -> Log:
        """Read what `save` wrote. A folder that holds anything else raises InputError."""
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
            found |= {f"measurements.{sensor}.{k}": v[:count] for k, v in samples.items()}
        return found

    def _set_arrays(self, arrays: dict[str, Array]) -> None:
        self.time = arrays.pop("time")
        for key, array in arrays.items():
            group, _, name = key.partition(".")
            table = {known: getattr(self, known) for known in _IN_ARRAYS}[group]
            if array.dtype.kind not in "fb" or (group in GROUPS and len(array) != len(self.time)):
                raise ValueError(f"{key} is not a row of numbers for each time")
            if group == "measurements":
                sensor, _, name = name.partition(".")
                table = table.setdefault(sensor, {})
            table[name] = array


_IN_RESULT = tuple(f.name for f in fields(Log) if f.name not in ("time", *_IN_ARRAYS))
