"""A run's folder: the names of its files, creating and locking it, and saving its scenario."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.whole import write_whole
from robot_dynamics.core.version import VERSION
from robot_dynamics.results.storage import ARRAYS, RESULT, SWEEP, reserved
from robot_dynamics.scenario.files.snapshot import FILES, Snapshot
from robot_dynamics.scenario.files.trust import remember
from robot_dynamics.scenario.source import SAVED, Source

REPORT, BAG, CSV, VERSIONS = "report.html", "bag", "csv", "versions.json"
LIVE_INPUTS = "live_inputs.jsonl"
DEATH_NOTE = ".death"  # In it a launch file tells the monitor which node has died.
_RESULTS = (ARRAYS, RESULT, SAVED, REPORT, BAG, CSV, VERSIONS, FILES, LIVE_INPUTS, SWEEP)
_locks: dict[Path, int] = {}  # The folders that this process has claimed, and their descriptors.


def output_directory(
    wanted: str | os.PathLike[str] | None, name: str, files: Iterable[str] = ()
) -> Path:
    """Create and return the folder for a run's files: the one asked for, or a new one in runs/.

    It must hold none of a run's files yet, nor any of `files`. No other process can claim it until
    this one ends.
    """
    if not wanted:
        prefix = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-"
        try:
            Path("runs").mkdir(exist_ok=True)
            wanted = tempfile.mkdtemp(prefix=prefix, dir="runs")
        except OSError:
            try:
                wanted = tempfile.mkdtemp(prefix=prefix)
            except OSError as error:
                problem = f"cannot make a folder for the results: {error.strerror}"
                raise InputError(f"{problem}. Give one with --out.") from None
    directory = Path(wanted).expanduser().resolve()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory, buffering=0) as trial:
            trial.write(b" ")
        _lock(directory)
    except OSError as error:
        raise InputError(
            f"cannot write to {directory}: {error.strerror}. Choose another folder."
        ) from None
    for file in (*_RESULTS, *files):
        if os.path.lexists(directory / file):
            raise InputError(
                f"{directory} already holds a {file}. Choose another folder, or remove it."
            )
    return directory


def _lock(directory: Path) -> None:
    """The kernel ends the lock with the process, so a crash leaves nothing to clean up."""
    if directory not in _locks:
        _locks[directory] = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(_locks[directory], fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(
            f"another command is writing to {directory}. Choose another folder."
        ) from None
    except OSError:  # NFS cannot lock a folder. There the saved scenario marks it as taken.
        return


def save_scenario(scenario: Source | Snapshot, directory: Path) -> Path:
    """Save a scenario with copies of its files, and return the file for the run's nodes to load."""
    snapshot = Snapshot(scenario) if isinstance(scenario, Source) else scenario
    try:
        (directory / SAVED).touch(exist_ok=False)
        with reserved(directory):  # Meshes must not take the log's room.
            for_nodes = snapshot.save(directory)
    except FileExistsError:
        problem = f"{directory} already holds a {SAVED}"
    except OSError as error:
        discard(directory)
        problem = f"cannot write to {directory}: {error.strerror}"
    else:
        remember(directory)
        return for_nodes
    raise InputError(f"{problem}. Choose another folder.")


def save_versions(directory: Path) -> None:
    """Write down what the run's numbers depend on, besides its scenario."""
    from importlib import metadata

    versions = {"robot_dynamics": VERSION, "python": platform.python_version()}
    for package in ("numpy", "scipy", "numba", "osqp", "rosbags"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    versions["platform"] = platform.platform()
    with contextlib.suppress(OSError):  # The bag will fail too, and say so.
        write_whole(directory / VERSIONS, json.dumps(versions, indent=2) + "\n")


def discard(directory: Path) -> None:
    """Remove what was made for a run that never started, unless anything was recorded."""
    if any((directory / name).exists() for name in (BAG, ARRAYS, RESULT, LIVE_INPUTS)):
        return
    for name in (FILES, f".{FILES}"):
        shutil.rmtree(directory / name, ignore_errors=True)
    with contextlib.suppress(OSError):
        for name in (SAVED, VERSIONS):
            (directory / name).unlink(missing_ok=True)
        directory.rmdir()
