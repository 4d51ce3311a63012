"""Writing a zstd-compressed MCAP file (mcap.dev/spec), in memory that does not grow with it."""

from __future__ import annotations

import io
import shutil
import struct
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from robot_dynamics.recording.mcap_records import ENDING, MAGIC, Op, footer, record

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_CHUNK_BYTES = 1 << 19  # before compression
# A message's record up to its data: its kind, length, channel, sequence number, and two times.
_MESSAGE = struct.Struct("<BQHIQQ")
_MESSAGE_FIELDS = struct.calcsize("<HIQQ")
_INDEX_ENTRY = struct.Struct("<QQ")  # A message's time, and its offset in the chunk.


@dataclass
class McapChannel:
    """A topic in the file."""

    id: int
    count: int = 0  # of its messages
    index: bytearray = field(default_factory=bytearray)  # Of those in the open chunk.


class McapWriter:
    """Writes ROS 2 messages. `first` and `last` are the times [ns] that they span."""

    def __init__(self, path: Path) -> None:
        # The index of all chunks goes at the file's end, and waits on disk until then.
        self._chunk_indexes = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
        self._file = path.open("xb")
        self._file.write(MAGIC + record(Op.HEADER, _text("ros2"), _text("robot_dynamics")))
        self._compressor, self._chunk, self._chunks = zstd.ZstdCompressor(), io.BytesIO(), 0
        self._schema_ids: dict[str, int] = {}
        self._channels: list[McapChannel] = []
        self._schema_records = self._channel_records = b""
        self._times: list[int] = []  # Of the messages in the open chunk.
        self.first = self.last = 0

    def add_channel(self, topic: str, kind: str, definition: str, qos: str = "") -> McapChannel:
        """Add a topic, with the name and the .msg definition of its type, and any QoS as YAML."""
        if kind not in self._schema_ids:
            number = self._schema_ids[kind] = len(self._schema_ids) + 1
            texts = map(_text, (kind, "ros2msg", definition))
            self._schema_records += (schema := record(Op.SCHEMA, struct.pack("<H", number), *texts))
            self._chunk.write(schema)
        self._channels.append(channel := McapChannel(len(self._channels) + 1))
        ids = struct.pack("<HH", channel.id, self._schema_ids[kind])
        metadata = _sized(_text("offered_qos_profiles") + _text(qos))
        added = record(Op.CHANNEL, ids, _text(topic), _text("cdr"), metadata)
        self._channel_records += added
        self._chunk.write(added)
        return channel

    def write(self, channel: McapChannel, time: int, data: bytes) -> None:
        """Add a message that arrived at `time` [ns]."""
        chunk, length = self._chunk, _MESSAGE_FIELDS + len(data)
        channel.index += _INDEX_ENTRY.pack(time, offset := chunk.tell())
        channel.count += 1
        self._times.append(time)
        chunk.write(_MESSAGE.pack(Op.MESSAGE, length, channel.id, 0, time, time))
        chunk.write(data)
        if offset + length > _CHUNK_BYTES:
            self._write_chunk()

    def flush(self) -> None:
        """Make the file whole on disk, without an index. The next chunk overwrites this ending."""
        self._write_chunk()
        self._file.write(ENDING)
        self._file.seek(-len(ENDING), io.SEEK_CUR)
        self._file.flush()

    def finish(self, name: str, key: str, value: str) -> None:
        """After a `flush`, write one entry of metadata under this name, and then the index."""
        file, channels = self._file, self._channels
        metadata = record(Op.METADATA, _text(name), _sized(_text(key) + _text(value)))
        place = struct.pack("<QQ", file.tell(), len(metadata))
        file.write(metadata + record(Op.DATA_END, bytes(4)))

        totals = sum(c.count for c in channels), len(self._schema_ids), len(channels)
        statistics = struct.pack("<QHIIIIQQ", *totals, 0, 1, self._chunks, self.first, self.last)
        counts = _sized(b"".join(struct.pack("<HQ", c.id, c.count) for c in channels))
        self._chunk_indexes.seek(0)
        summary, offsets = file.tell(), b""
        for op, group in (
            (Op.SCHEMA, io.BytesIO(self._schema_records)),
            (Op.CHANNEL, io.BytesIO(self._channel_records)),
            (Op.CHUNK_INDEX, self._chunk_indexes),
            (Op.METADATA_INDEX, io.BytesIO(record(Op.METADATA_INDEX, place, _text(name)))),
            (Op.STATISTICS, io.BytesIO(record(Op.STATISTICS, statistics, counts))),
        ):
            start = file.tell()
            shutil.copyfileobj(group, file)
            offsets += record(
                Op.SUMMARY_OFFSET, struct.pack("<BQQ", op, start, file.tell() - start)
            )
        file.write(offsets + footer(summary, file.tell()))

    def close(self) -> None:
        """Close the file as it is."""
        with self._chunk_indexes:
            self._file.close()

    def _write_chunk(self) -> None:
        if not self._times:
            return
        file, size, first, last = self._file, self._chunk.tell(), min(self._times), max(self._times)
        self.first = min(first, self.first) if self._chunks else first
        self.last, self._chunks = max(last, self.last), self._chunks + 1
        with self._chunk.getbuffer() as whole:
            packed = self._compressor.compress(whole[:size], zstd.ZstdCompressor.FLUSH_FRAME)
        self._chunk.seek(0)
        self._times.clear()

        span, start = struct.pack("<QQ", first, last), file.tell()
        method = _text("zstd") + struct.pack("<Q", len(packed))
        length = file.write(record(Op.CHUNK, span, struct.pack("<QI", size, 0), method, packed))
        offsets = b""
        for channel in self._channels:
            if channel.index:
                number = struct.pack("<H", channel.id)
                offsets += number + struct.pack("<Q", file.tell())
                file.write(record(Op.MESSAGE_INDEX, number, _sized(bytes(channel.index))))
                channel.index.clear()
        place = struct.pack("<QQ", start, length)
        indexes = _sized(offsets) + struct.pack("<Q", file.tell() - start - length)
        unpacked = struct.pack("<Q", size)
        self._chunk_indexes.write(record(Op.CHUNK_INDEX, span, place, indexes, method, unpacked))


def _sized(data: bytes) -> bytes:
    return struct.pack("<I", len(data)) + data


def _text(text: str) -> bytes:
    return _sized(text.encode())
