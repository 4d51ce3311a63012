"""The records of an MCAP file (mcap.dev/spec), and ending one where its writer has not."""

from __future__ import annotations

import struct
from enum import IntEnum
from pathlib import Path

MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # Its kind and length.


class Op(IntEnum):
    """The kinds of record that we write."""

    HEADER, FOOTER, SCHEMA, CHANNEL, MESSAGE, CHUNK, MESSAGE_INDEX, CHUNK_INDEX = range(0x01, 0x09)
    STATISTICS, METADATA, METADATA_INDEX, SUMMARY_OFFSET, DATA_END = range(0x0B, 0x10)


def record(op: Op, *fields: bytes) -> bytes:
    """Return a record with these fields."""
    return b"".join((_RECORD.pack(op, sum(map(len, fields))), *fields))


def footer(summary: int, summary_offsets: int) -> bytes:
    """Return a file's last bytes, given where these two sections start; 0 if they are absent."""
    return record(Op.FOOTER, struct.pack("<QQI", summary, summary_offsets, 0)) + MAGIC


# What makes a run of whole records a valid MCAP file, without an index.
ENDING = record(Op.DATA_END, bytes(4)) + footer(0, 0)


def is_whole(file: Path) -> bool:
    with file.open("rb") as data:
        if data.read(len(MAGIC)) != MAGIC:
            return True  # The reader says what is wrong with it.
        data.seek(-len(MAGIC), 2)
        return data.read() == MAGIC and data.tell() > len(ENDING)


def repaired(copy: Path) -> Path:
    """Make a file end properly after its last whole record."""
    size, end = copy.stat().st_size, len(MAGIC)
    with copy.open("r+b") as data:
        while data.seek(end) + _RECORD.size <= size:
            kind, length = _RECORD.unpack(data.read(_RECORD.size))
            if kind in (0, Op.DATA_END) or end + _RECORD.size + length > size:
                break
            end += _RECORD.size + length
        data.seek(end)
        data.write(ENDING)
        data.truncate()
    return copy
