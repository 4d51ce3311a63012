"""All our uses of what rosbags does not export. setup.py bounds its version for their sake.

Its public readers sort messages by the recorder's clock, and decompress without a limit.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rosbags.rosbag1 import reader as ros1
from rosbags.rosbag2 import storage_mcap
from rosbags.rosbag2.storage_mcap import McapReader, Schema


class _Schemas(dict[int, Schema]):
    """An MCAP file's schemas. One in an encoding such as rosbag2's "unknown" counts as absent."""

    def __setitem__(self, key: int, schema: Schema) -> None:
        known = schema.encoding in ("ros2msg", "ros2idl", "omgidl")
        super().__setitem__(key, schema if known else Schema(key, schema.name, "ros2msg", ""))


class McapFile:
    """An MCAP file, whose `messages` come in the order in which they were written."""

    def __init__(self, file: Path, stack: ExitStack) -> None:
        reader = McapReader(file)
        reader.schemas = _Schemas()
        reader.open()
        stack.callback(reader.close)
        self.connections, self.messages = list(reader.connections), reader.messages_scan


def open_ros1(file: Path, stack: ExitStack) -> ros1.Reader:
    """Open a ROS 1 bag, whose `messages` then come in the order in which they were written."""
    reader = stack.enter_context(ros1.Reader(file))
    for index in reader.indexes.values():
        index.sort(key=lambda entry: (entry.chunk_pos, entry.offset))
    return reader


@contextmanager
def decompressing_with(decompress: Callable[..., bytes]) -> Iterator[None]:
    """Make rosbags unpack each chunk with `decompress(format, data, …)`."""
    tables: tuple[dict[str, Any], ...] = storage_mcap.DECOMPRESSORS, ros1.decompressors
    before = [dict(table) for table in tables]
    for table in tables:
        table |= {k: functools.partial(decompress, k) for k in ("zstd", "lz4", "bz2") if k in table}
    try:
        yield
    finally:
        for table, entries in zip(tables, before, strict=True):
            table.update(entries)
