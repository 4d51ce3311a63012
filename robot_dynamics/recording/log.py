"""The result of a run, and how it is saved and loaded."""

from __future__ import annotations

import contextlib
import json
import math
import os
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
from pydantic import TypeAdapter, ValidationError

from robot_dynamics.errors import InputError
from robot_dynamics.files.text import read_text
from robot_dynamics.recording.folder import ARRAYS, DRAFT, RESULT, reserved
from robot_dynamics.signals import Array

INTERRUPTED = "it was interrupted"  # How the failure of a run that the user cut short begins.
GROUPS = ("truth", "estimate", "reference", "command")
_RESULTS = ("name", "metrics", "failure", "warnings", "counts", "units", "axes", "limits", "robots")
_CONTEXT = ("description", "score_after", "events", "rates", "deadlines")  # May be absent.
MAX_BYTES, MAX_RATIO = 20_000_000, 20  # of a result; and by which arrays past that size may unpack
_TABLES = (*GROUPS, "scenery", "bounds")
_FOR_THE_REST = 1 << 20  # [bytes] that the arrays leave for the result and the report


@dataclass(frozen=True)
class Verdict:
    """One line of a scenario's `expect` block, judged. A metric that was not measured fails."""

    metric: str
    value: float | None
    min: float | None
    max: float | None

    @property
    def passed(self) -> bool:
        low = -math.inf if self.min is None else self.min
        high = math.inf if self.max is None else self.max
        return self.value is not None and low <= self.value <= high

    @property
    def wanted(self) -> str:
        bounds = (("≥", self.min), ("≤", self.max))
        return ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)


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
    metrics: dict[str, float] = field(default_factory=dict)
    expectations: list[Verdict] = field(default_factory=list)
    failure: str = ""  # Why the run broke down, if it did.
    warnings: list[str] = field(default_factory=list)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # Faults, by part.
    units: dict[str, str] = field(default_factory=dict)  # Of the blocks.
    axes: dict[str, list[str]] = field(default_factory=dict)  # Of the blocks.
    limits: dict[str, list[list[float]]] = field(default_factory=dict)  # Of the commands.
    scenery: dict[str, Array] = field(default_factory=dict)  # Edges, obstacles and beacons.
    robots: list[str] = field(default_factory=list)
    # By block, true or commanded: its lowest and highest values, shape (2, n); may be infinite.
    bounds: dict[str, Array] = field(default_factory=dict)
    description: str = ""
    score_after: float = 0.0  # [s]
    events: list[tuple[float, str]] = field(default_factory=list)  # The scenario's: when, and what.
    # The topics of the control loop: sender, topic, period [s] and delay [s].
    rates: list[tuple[str, str, float, float]] = field(default_factory=list)
    deadlines: dict[str, float] = field(default_factory=dict)  # [s] for latency and mpc_update

    @property
    def passed(self) -> bool:
        """Whether the run went to its end and met every expectation."""
        return not self.failure and all(verdict.passed for verdict in self.expectations)

    @property
    def outcome(self) -> str:
        """One word: passed, failed or interrupted."""
        stopped = self.failure.startswith(INTERRUPTED)
        return "interrupted" if stopped else "passed" if self.passed else "failed"

    def __repr__(self) -> str:
        return f"<Log of {self.name}: {len(self.time)} rows, {self.outcome}>"

    def save(self, directory: Path) -> None:
        """Write log.npz and result.json. On a full disk the arrays lose their tail."""
        with reserved(directory, _FOR_THE_REST), self.unless_the_disk_fails(ARRAYS, directory):
            rows = self._save_arrays(directory / ARRAYS)
            if rows < len(self.time):
                end = self.time[rows - 1]
                self.warnings.append(f"the disk is full, so {ARRAYS} ends at t = {end:g} s")
        with self.unless_the_disk_fails(DRAFT, directory):
            self.save_result(directory)

    @contextlib.contextmanager
    def unless_the_disk_fails(self, name: str, directory: Path) -> Iterator[None]:
        """Turn a failure to write a file into a warning, since the verdict still stands."""
        try:
            yield
        except OSError as error:
            self.warnings.append(f"could not write {name.lstrip('.')}: {error.strerror or error}")
            with contextlib.suppress(OSError):
                (directory / name).unlink()

    def _save_arrays(self, path: Path) -> int:
        """Return how many rows there was room for."""
        rows = len(self.time)
        while True:
            arrays: dict[str, Any] = {
                f"{group}.{name}": array[:rows] if group in GROUPS else array
                for group in _TABLES
                for name, array in getattr(self, group).items()
            }
            try:
                # As np.savez does, but NumPy 1's leaves the archive open after an error.
                with zipfile.ZipFile(path, "w") as archive:
                    for key, array in {"time": self.time[:rows], **arrays}.items():
                        with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                            np.save(file, array)
                return rows
            except OSError:
                path.unlink(missing_ok=True)
                if not (rows := rows // 2):
                    raise

    def save_result(self, directory: Path) -> None:
        """Write result.json, all at once."""
        result = {
            "version": 1,
            "passed": self.passed,
            "expectations": [asdict(verdict) for verdict in self.expectations],
            **{key: getattr(self, key) for key in (*_RESULTS, *_CONTEXT)},
        }
        draft = directory / DRAFT
        draft.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
        draft.replace(directory / RESULT)

    @classmethod
    def load(cls, directory: Path, need_arrays: bool = True) -> Log:
        """Read what `save` wrote. A folder that holds anything else raises InputError."""
        with _reading(directory / RESULT) as path:
            result, types = json.loads(read_text(path, MAX_BYTES)), get_type_hints(cls)
            if result["version"] != 1:
                raise ValueError(f"its version is {result['version']}, and this release reads 1")
        times = np.empty(0)
        tables: dict[str, Any] = {group: {} for group in _TABLES}
        if need_arrays or (directory / ARRAYS).exists():
            times = _read_arrays(directory / ARRAYS, tables)
        with _reading(directory / RESULT):
            keys = (*_RESULTS, "expectations", *(key for key in _CONTEXT if key in result))
            fields = {key: TypeAdapter(types[key]).validate_python(result[key]) for key in keys}
        return cls(time=times, **tables, **fields)


def _read_arrays(path: Path, tables: dict[str, Any]) -> Array:
    """Fill the tables, and return the times."""
    with _reading(path), path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("it is no whole archive")
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
        if unpacked > max(MAX_BYTES, MAX_RATIO * path.stat().st_size):
            raise ValueError(f"it unpacks to more than the limit of {MAX_RATIO} times its size")
        file.seek(0)
        arrays = dict(np.load(file))
        times: Array = arrays.pop("time")
        for key, array in arrays.items():
            group, _, name = key.partition(".")
            if array.dtype.kind not in "fb" or (group in GROUPS and len(array) != len(times)):
                raise ValueError(f"{key} is not a row of numbers for each time")
            tables[group][name] = array
    return times


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[Path]:
    if not os.path.isfile(path):
        raise InputError(f"{path.parent} holds no {path.name}. Give the folder of a finished run.")
    try:
        yield path
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}.") from None
    except Exception as error:  # NumPy, zipfile and each decompressor have errors of their own.
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
        if isinstance(error, ValidationError):
            problem = f"it has {error.errors()[0]['input']!r:.40} where that makes no sense"
        raise InputError(
            f"{path} is damaged, or not from a run: {problem}. Run the scenario again."
        ) from None
