"""Decompressing a bag within limits. The rosbags package unpacks whatever it is given."""

from __future__ import annotations

import bz2
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame  # type: ignore[import-untyped]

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


def unpacked_message(data: bytes) -> bytes:
    """Return a rosbag2's message, which may have been compressed on its own."""
    return unpacked_chunk("zstd", data) if data[:4] == _ZSTD else data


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


def unpacked_chunk(kind: str, data: bytes, _stated_size: int = 0) -> bytes:
    """Return data that was compressed with zstd, lz4 or bz2, if it is within the limit."""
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
