"""End an MCAP file properly where its writer has not, or not yet."""

from __future__ import annotations

import struct
from pathlib import Path

_MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # Its kind and length.
_DATA_END, _FOOTER = 0x0F, 0x02
# What makes a run of whole records a valid MCAP file, without an index (mcap.dev/spec).
ENDING = _RECORD.pack(_DATA_END, 4) + bytes(4) + _RECORD.pack(_FOOTER, 20) + bytes(20) + _MAGIC


def is_whole(file: Path) -> bool:
    with file.open("rb") as data:
        if data.read(len(_MAGIC)) != _MAGIC:
            return True  # The reader says what is wrong with it.
        data.seek(-len(_MAGIC), 2)
        return data.read() == _MAGIC and data.tell() > len(ENDING)


def repaired(copy: Path) -> Path:
    """Make a file end properly after its last whole record."""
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
