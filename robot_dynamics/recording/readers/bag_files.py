"""Opening a rosbag2 or a ROS 1 bag, even one whose recorder was killed."""

from __future__ import annotations

import re
import shutil
import struct
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from robot_dynamics.errors import InputError, RobotDynamicsError

SUFFIXES = (".mcap", ".db3", ".bag")
_MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # Its kind and length.
_DATA_END, _FOOTER = 0x0F, 0x02
# What makes a run of whole records a valid MCAP file, without an index (mcap.dev/spec).
ENDING = _RECORD.pack(_DATA_END, 4) + bytes(4) + _RECORD.pack(_FOOTER, 20) + bytes(20) + _MAGIC


def storage_files(path: Path) -> list[Path]:
    """Return the files of a bag that is given as one file or as a folder; none if it is no bag."""
    files = list(path.iterdir()) if path.is_dir() else [path]
    found = [file for file in files if file.name.removesuffix(".zstd").endswith(SUFFIXES)]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(9), file.name))


@contextmanager
def opened(path: Path, counts: Counter[str]) -> Iterator[AnyReader]:
    """Give a reader. Whatever goes wrong in it is the file's fault, so becomes an InputError."""
    try:
        with ExitStack() as stack:
            files = storage_files(path)
            broken = [file for file in files if file.suffix == ".mcap" and not _is_whole(file)]
            counts.update(["file cut off"] * len(broken))
            if broken:
                spare = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                files = [_mended(file, spare) if file in broken else file for file in files]
            elif (path / "metadata.yaml").is_file():
                files = [path]
            usual = get_typestore(Stores.ROS2_HUMBLE)  # Bags up to Humble's hold no definitions.
            yield stack.enter_context(AnyReader(files, default_typestore=usual))
    except RobotDynamicsError:
        raise
    except Exception as error:
        raise InputError(
            f"cannot read the bag {path}: {str(error).rstrip('.') or type(error).__name__}. If it"
            " is damaged, try 'mcap recover', 'ros2 bag reindex' or 'rosbag reindex'."
        ) from None


def _is_whole(file: Path) -> bool:
    with file.open("rb") as data:
        if data.read(len(_MAGIC)) != _MAGIC:
            return True  # The reader says what is wrong with it.
        data.seek(-len(_MAGIC), 2)
        return data.read() == _MAGIC and data.tell() > len(ENDING)


def _mended(file: Path, folder: Path) -> Path:
    """Return a copy that ends properly after its last whole record."""
    copy = Path(shutil.copyfile(file, folder / file.name))
    size, end = copy.stat().st_size, len(_MAGIC)
    with copy.open("r+b") as data:
        while data.seek(end) + _RECORD.size <= size:
            kind, length = _RECORD.unpack(data.read(_RECORD.size))
            if kind in (0, _DATA_END) or end + _RECORD.size + length > size:
                break
            end += _RECORD.size + length
        data.seek(end)
        data.write(ENDING)
        data.truncate()
    return copy
