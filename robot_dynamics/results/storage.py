"""Write a Log to a run's folder, and read it back."""

from __future__ import annotations

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
from pydantic import TypeAdapter, ValidationError

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.files.whole import drafting, write_whole
from robot_dynamics.core.signals import Array
from robot_dynamics.recording.folder import ARRAYS, DRAFT, RESULT, reserved
from robot_dynamics.results.log import GROUPS, Log

MAX_BYTES, MAX_RATIO = 20_000_000, 20  # of a result; and by which arrays past that size may unpack
_TABLES = (*GROUPS, "scenery", "bounds")
_RESULTS = ("name", "metrics", "failure", "warnings", "counts", "units", "axes", "limits", "robots")
# Every other field of a Log is also kept in result.json. An older folder may lack it.
_CONTEXT = tuple(
    f.name for f in fields(Log) if f.name not in ("time", "expectations", *_TABLES, *_RESULTS)
)
_FOR_THE_REST = 1 << 20  # [bytes] that the arrays leave for the result and the report


def save(log: Log, directory: Path) -> None:
    """Write log.npz and result.json. On a full disk the arrays lose their tail."""
    with reserved(directory, _FOR_THE_REST), log.unless_the_disk_fails(ARRAYS, directory):
        rows = _save_arrays(log, directory / ARRAYS)
        if rows < len(log.time):
            end = log.time[rows - 1]
            log.warnings.append(f"the disk is full, so {ARRAYS} ends at t = {end:g} s")
    with log.unless_the_disk_fails(DRAFT, directory):
        save_result(log, directory)


def _save_arrays(log: Log, path: Path) -> int:
    """Return how many rows there was room for."""
    rows = len(log.time)
    while True:
        arrays: dict[str, Any] = {
            f"{group}.{name}": array[:rows] if group in GROUPS else array
            for group in _TABLES
            for name, array in getattr(log, group).items()
        }
        try:
            # As np.savez does, but NumPy 1's leaves the archive open after an error.
            with drafting(path) as draft, zipfile.ZipFile(draft, "w") as archive:
                for key, array in {"time": log.time[:rows], **arrays}.items():
                    with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                        np.save(file, array)
            return rows
        except OSError:
            if not (rows := rows // 2):
                raise


def save_result(log: Log, directory: Path) -> None:
    """Write result.json, all at once."""
    result = {
        "version": 1,
        "passed": log.passed,
        "outcome": log.outcome,
        "expectations": [asdict(verdict) for verdict in log.expectations],
        **{key: getattr(log, key) for key in (*_RESULTS, *_CONTEXT)},
    }
    write_whole(directory / RESULT, json.dumps(result, indent=2) + "\n")


def load(directory: Path, need_arrays: bool) -> Log:
    """Read what `save` wrote. A folder that holds anything else raises InputError."""
    with _reading(directory / RESULT) as path:
        result, types = json.loads(read_text(path, MAX_BYTES)), get_type_hints(Log)
        if result["version"] != 1:
            raise ValueError(f"its version is {result['version']}, and this release reads 1")
    times = np.empty(0)
    tables: dict[str, Any] = {group: {} for group in _TABLES}
    if need_arrays or (directory / ARRAYS).exists():
        times = _read_arrays(directory / ARRAYS, tables)
    with _reading(directory / RESULT):
        keys = (*_RESULTS, "expectations", *(key for key in _CONTEXT if key in result))
        values = {key: TypeAdapter(types[key]).validate_python(result[key]) for key in keys}
    return Log(time=times, **tables, **values)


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
