"""A run's folder: the names of its files, making it, and keeping room in it."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from robot_dynamics import __version__
from robot_dynamics.errors import InputError
from robot_dynamics.scenario.source import SAVED

ARRAYS, RESULT, REPORT = "log.npz", "result.json", "report.html"
DRAFT = f".{RESULT}"
BAG, CSV, VERSIONS = "bag", "csv", "versions.json"
_FOR_A_RUN = 16 << 20  # [bytes]: a report, and the log of a few minutes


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
    with contextlib.suppress(OSError):  # The bag will fail too, and say so.
        (directory / VERSIONS).write_text(json.dumps(versions, indent=2) + "\n", encoding="utf-8")


def discard(directory: Path) -> None:
    """Remove what was made for a run that never started."""
    with contextlib.suppress(OSError):
        for name in (SAVED, VERSIONS):
            (directory / name).unlink(missing_ok=True)
        directory.rmdir()


@contextlib.contextmanager
def reserved(directory: Path | None, size: int = _FOR_A_RUN) -> Iterator[None]:
    """Set disk space aside, so that a run which fills the disk can still save its result.

    That is this many bytes, or else half of what is free, in a file without a name.
    """
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, AttributeError):  # macOS has no posix_fallocate.
            if directory:
                file = held.enter_context(tempfile.TemporaryFile(dir=directory))
                free = shutil.disk_usage(directory).free
                os.posix_fallocate(file.fileno(), 0, min(size, free // 2))
        yield
