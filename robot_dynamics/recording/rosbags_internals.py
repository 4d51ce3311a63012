"""All our uses of what rosbags does not export. setup.py bounds its version for their sake.

Its public readers sort messages by the recorder's clock, and decompress without a limit. Its public
writer makes a bag readable only when it closes it.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rosbags.rosbag1 import reader as ros1
from rosbags.rosbag2 import storage_mcap
from rosbags.rosbag2.storage_mcap import McapReader, Schema

from robot_dynamics.recording.mcap_ending import ENDING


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


def checkpoint(writer: Any, version: int) -> None:
    """Make the bag of an open rosbag2 Writer readable. Its next chunk overwrites this ending."""
    storage = writer.storage
    storage.close_chunk()
    storage.bio.write(ENDING)
    storage.bio.seek(-len(ENDING), 1)
    storage.bio.flush()
    topics = [
        {
            "topic_metadata": {
                "name": c.topic, "type": c.msgtype, "serialization_format": "cdr",
                "offered_qos_profiles": "", "type_description_hash": c.digest,
            },
            "message_count": writer.counts[c.id],
        }
        for c in writer.connections
    ]  # fmt: skip
    span = {
        "starting_time": {"nanoseconds_since_epoch": writer.min_timestamp},
        "duration": {"nanoseconds": writer.max_timestamp - writer.min_timestamp},
        "message_count": sum(writer.counts.values()),
    }
    about = {
        "version": version, "storage_identifier": "mcap", **span,
        "relative_file_paths": [storage.path.name], "topics_with_message_count": topics,
        "files": [{"path": storage.path.name, **span}], "compression_format": "",
        "compression_mode": "", "custom_data": None, "ros_distro": "rosbags",
    }  # fmt: skip
    draft = writer.path / ".metadata"
    draft.write_text(json.dumps({"rosbag2_bagfile_information": about}), encoding="utf-8")
    draft.replace(writer.metapath)
