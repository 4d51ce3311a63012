"""The files that hold a log: arrays in log.npz, and everything else in result.json."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.whole import drafting
from robot_dynamics.core.signals import Array

ARRAYS, RESULT = "log.npz", "result.json"
SWEEP = "sweep.json"  # It marks the folder of a sweep, which has a result.json of another kind.
MAX_BYTES, MAX_RATIO = 20_000_000, 20  # of a result; and by which arrays past that size may unpack
_RUN_BYTES = 16 << 20  # Enough for a report, and the log of a few minutes.


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """Do as np.savez does. NumPy 1's own leaves the archive open after an error."""
    with drafting(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def read_arrays(path: Path) -> dict[str, Array]:
    """Return an archive's arrays, or raise a ValueError if it is broken or unpacks too far."""
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError("it is not a complete archive")
        unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
        if unpacked > max(MAX_BYTES, MAX_RATIO * path.stat().st_size):
            raise ValueError(f"it unpacks to more than the limit of {MAX_RATIO} times its size")
        file.seek(0)
        return dict(np.load(file))


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Path]:
    """Turn any error in reading one of a run's files into an InputError."""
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


@contextlib.contextmanager
def reserved(directory: Path | None, size: int = _RUN_BYTES) -> Iterator[None]:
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
