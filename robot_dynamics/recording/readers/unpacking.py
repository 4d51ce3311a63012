"""Decompressing a bag within limits. The rosbags package unpacks whatever it is given."""

from __future__ import annotations

import bz2
import functools
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame  # type: ignore[import-untyped]
from rosbags.rosbag1 import reader as ros1
from rosbags.rosbag2 import storage_mcap

from robot_dynamics.core.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BYTES = 100_000_000  # of one chunk or message
MAX_RATIO = 1000  # by which a whole file may grow, once it is past that size
_PIECE = 2**16
_ZSTD = b"\x28\xb5\x2f\xfd"  # No message in CDR starts like this.
_FORMATS: dict[str, Any] = {"zstd": zstd, "lz4": lz4.frame, "bz2": bz2}


@contextmanager
def limited_chunks() -> Iterator[None]:
    """Make rosbags unpack chunks within the limit."""
    tables: tuple[dict[str, Any], ...] = storage_mcap.DECOMPRESSORS, ros1.decompressors
    before = [dict(table) for table in tables]
    for table in tables:
        table.update({k: functools.partial(_unpacked, k) for k in _FORMATS if k in table})
    try:
        yield
    finally:
        for table, entries in zip(tables, before, strict=True):
            table.update(entries)


def unpacked_message(data: bytes) -> bytes:
    """Return a rosbag2's message, which may have been compressed on its own."""
    return _unpacked("zstd", data) if data[:4] == _ZSTD else data


def unpacked_file(file: Path, folder: Path) -> Path:
    """Return a copy of a .zstd file, unpacked."""
    with file.open("rb") as packed, (folder / file.stem).open("wb") as copy:
        for piece in _pieces("zstd", packed):
            if copy.tell() > max(MAX_BYTES, MAX_RATIO * packed.tell()):
                raise InputError(
                    f"{file.name} unpacks to more than the limit of {MAX_RATIO:,} times its size."
                    " If you trust it, unpack it with unzstd."
                )
            copy.write(piece)
    return folder / file.stem


def _unpacked(kind: str, data: bytes, _stated: int = 0) -> bytes:
    whole = io.BytesIO()
    for piece in _pieces(kind, io.BytesIO(data)):
        whole.write(piece)
        if whole.tell() > MAX_BYTES:
            raise InputError(
                f"a chunk or message unpacks to more than the limit of {MAX_BYTES / 1e6:g} MB."
                " Write the bag again with smaller chunks, or without its largest topics."
            )
    return whole.getvalue()


def _pieces(kind: str, packed: BinaryIO) -> Iterator[bytes]:
    with _FORMATS[kind].open(packed) as stream:
        while piece := stream.read(_PIECE):
            yield piece
