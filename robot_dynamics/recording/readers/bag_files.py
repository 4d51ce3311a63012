"""Opening a rosbag2 or a ROS 1 bag, even one whose recorder was killed."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.yaml_file import read_yaml
from robot_dynamics.recording.mcap_records import is_whole, repaired
from robot_dynamics.recording.readers.bag_reader import BagReader
from robot_dynamics.recording.readers.unpacking import unpacked_chunk, unpacked_file
from robot_dynamics.recording.rosbags_internals import decompressing_with

SUFFIXES = (".mcap", ".db3", ".bag")


def storage_files(path: Path) -> list[Path]:
    """Return the files of a bag that is given as one file or as a folder; none if it is no bag."""
    try:
        files = [f for f in path.iterdir() if f.name[0] != "."] if path.is_dir() else [path]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    found = [file for file in files if file.name.removesuffix(".zstd").endswith(SUFFIXES)]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(9), file.name))


@contextmanager
def opened(path: Path, counts: Counter[str]) -> Iterator[BagReader]:
    """Open a bag. Any exception while it is open is the file's fault, so becomes an InputError."""
    try:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            files = [_readable(file, scratch, counts) for file in _listed(path)]
            stack.enter_context(decompressing_with(unpacked_chunk))
            yield BagReader(files, stack)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        cause = str(error)[:300].rstrip(".") or type(error).__name__
        raise InputError(
            f"cannot read the bag {path}: {cause}. If it is damaged, try 'mcap recover',"
            " 'ros2 bag reindex' or 'rosbag reindex'."
        ) from None


def _listed(path: Path) -> list[Path]:
    """Return the files that metadata.yaml names, or else all. Nothing else in it is needed."""
    listing, files = path / "metadata.yaml", storage_files(path)
    fix = "Mend metadata.yaml, or remove it to read the files that are there."
    try:
        data: Any = read_yaml(listing)[0] if listing.is_file() else None
    except InputError as error:
        raise InputError(f"{error} {fix}") from None
    try:
        names = [Path(n).name for n in data["rosbag2_bagfile_information"]["relative_file_paths"]]
    except (KeyError, TypeError):  # Its recorder was killed.
        names = []
    present = {file.name.removesuffix(".zstd"): file for file in reversed(files)}
    stems = dict.fromkeys(n.removesuffix(".zstd") for n in names or [file.name for file in files])
    try:
        return [present[stem] for stem in stems]
    except KeyError as error:
        raise InputError(f"its file {error} is missing. {fix}") from None


def _readable(file: Path, scratch: Path, counts: Counter[str]) -> Path:
    """Return the file, or a copy in `scratch` that is unpacked and whole."""
    if not file.is_file():
        raise InputError(f"{file.name} is not a file, or is a link that leads nowhere.")
    if file.suffix == ".zstd":
        file = unpacked_file(file, scratch)
    if file.suffix != ".mcap" or is_whole(file):
        return file
    counts["file cut off"] += 1
    return repaired(
        file if file.parent == scratch else Path(shutil.copyfile(file, scratch / file.name))
    )
