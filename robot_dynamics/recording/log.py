"""The result of a run, and its files."""

from __future__ import annotations

import contextlib
import json
import math
import os
import platform
import tempfile
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from robot_dynamics import __version__
from robot_dynamics.errors import InputError
from robot_dynamics.scenario.source import SAVED
from robot_dynamics.signals import Array

ARRAYS, RESULT, REPORT = "log.npz", "result.json", "report.html"
BAG, CSV, VERSIONS = "bag", "csv", "versions.json"
INTERRUPTED = "it was interrupted"  # How the failure of a run that the user cut short begins.
GROUPS = ("truth", "estimate", "reference", "command")
_RESULTS = ("name", "metrics", "failure", "warnings", "counts", "units", "axes", "limits", "robots")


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
        """Write log.npz and result.json."""
        arrays: dict[str, Any] = {
            f"{group}.{name}": array
            for group in (*GROUPS, "scenery")
            for name, array in getattr(self, group).items()
        }
        np.savez(directory / ARRAYS, time=self.time, **arrays)
        self.save_result(directory)

    def save_result(self, directory: Path) -> None:
        """Write result.json, all at once."""
        result = {
            "version": 1,
            "passed": self.passed,
            "expectations": [asdict(verdict) for verdict in self.expectations],
            **{key: getattr(self, key) for key in _RESULTS},
        }
        draft = directory / f".{RESULT}"
        draft.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
        draft.replace(directory / RESULT)

    @classmethod
    def load(cls, directory: Path) -> Log:
        """Read what `save` wrote."""
        result = json.loads((directory / RESULT).read_text(encoding="utf-8"))
        del result["version"], result["passed"]
        result["expectations"] = [Verdict(**verdict) for verdict in result["expectations"]]
        groups: dict[str, Any] = {group: {} for group in (*GROUPS, "scenery")}
        with np.load(directory / ARRAYS) as arrays:
            for key in (key for key in arrays if key != "time"):
                group, _, name = key.partition(".")
                groups[group][name] = arrays[key]
            return cls(time=arrays["time"], **groups, **result)


def output_directory(
    wanted: str | os.PathLike[str] | None, name: str, files: Iterable[str] = ()
) -> Path:
    """Create and return the folder for a run's files: the one asked for, or a new one in runs/.

    It must hold none of a run's files yet, nor any of `files`.
    """
    if not wanted:
        prefix = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-"
        try:
            Path("runs").mkdir(exist_ok=True)
            return Path(tempfile.mkdtemp(prefix=prefix, dir="runs")).resolve()
        except OSError:
            return Path(tempfile.mkdtemp(prefix=prefix))
    directory = Path(wanted).expanduser().resolve()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise InputError(
            f"cannot write to {directory}: {error.strerror}. Choose another folder."
        ) from None
    for file in (ARRAYS, RESULT, SAVED, REPORT, BAG, CSV, VERSIONS, *files):
        if (directory / file).exists():
            raise InputError(
                f"{directory} already holds a {file}. Choose another folder, or remove it."
            )
    return directory


def save_versions(directory: Path) -> None:
    """Write down what the run's numbers depend on, besides its scenario."""
    from importlib import metadata

    versions = {"robot_dynamics": __version__, "python": platform.python_version()}
    for package in ("numpy", "scipy", "numba", "osqp", "rosbags"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    versions["platform"] = platform.platform()
    (directory / VERSIONS).write_text(json.dumps(versions, indent=2) + "\n", encoding="utf-8")


def discard(directory: Path) -> None:
    """Remove what was made for a run that never started."""
    with contextlib.suppress(OSError):
        for name in (SAVED, VERSIONS):
            (directory / name).unlink(missing_ok=True)
        directory.rmdir()
