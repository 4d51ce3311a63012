"""Read a bag's messages in the order in which they were written.

The rosbags package's own `AnyReader` sorts them by the recorder's clock, which mixes two parts of a
recording if that clock was set back. It also parses every topic's type when it opens a bag, so one
type that it cannot parse, such as a service event, would make all topics unreadable.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from rosbags.interfaces import (
    Connection,
    ConnectionExtRosbag2,
    MessageDefinition,
    MessageDefinitionFormat,
)
from rosbags.typesys import (
    Stores,
    TypesysError,
    get_types_from_idl,
    get_types_from_msg,
    get_typestore,
)
from rosbags.typesys.store import Typestore

from robot_dynamics.core.errors import InputError
from robot_dynamics.recording.readers.unpacking import unpacked_message
from robot_dynamics.recording.rosbags_internals import McapFile, open_ros1

Message = tuple[Connection, int, bytes]  # Its topic, when it was recorded [ns], and its data.

_FORMATS = {
    "ros2msg": MessageDefinitionFormat.MSG,
    "ros2idl": MessageDefinitionFormat.IDL,
    "omgidl": MessageDefinitionFormat.IDL,
}
# The library writes a type's name into Python code, which it then runs.
_TYPE_NAME = re.compile(r"[A-Za-z]\w*(/[A-Za-z]\w*){1,2}", re.ASCII)
_IDL_HEADING = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)


class BagReader:
    """The files of one bag, which stay open as long as `stack`."""

    def __init__(self, files: Sequence[Path], stack: ExitStack) -> None:
        self.is2 = any(file.suffix != ".bag" for file in files)
        self.typestore = get_typestore(Stores.ROS2_HUMBLE)  # Older bags hold no definitions.
        self._files = [_STORAGES[file.suffix](file, stack) for file in files]
        if not self.is2:  # Nothing lists the order of a folder of ROS 1 bags.
            self._files.sort(key=lambda file: file.start_time)
        self.connections: list[Connection] = [c for file in self._files for c in file.connections]
        self._stores: dict[str, Typestore] = {}

    def messages(self, connections: Collection[Connection]) -> Iterator[Message]:
        """Yield the messages of these connections."""
        wanted = {id(connection) for connection in connections}
        for file in self._files:
            if own := [c for c in file.connections if id(c) in wanted]:
                yield from file.messages(own)

    def deserialize(self, data: bytes, kind: str) -> Any:
        """Return a message of this type as an object."""
        store = self._stores.get(kind) or self._stores.setdefault(kind, self._store(kind))
        if self.is2:
            return store.deserialize_cdr(unpacked_message(data), kind)
        return store.deserialize_ros1(data, kind)

    def _store(self, kind: str) -> Typestore:
        """Return the bag's own definition of a type, or else the standard one."""
        connections = [c for c in self.connections if c.msgtype == kind]
        for connection in connections if _TYPE_NAME.fullmatch(kind) else ():
            with suppress(TypesysError, KeyError):
                store = get_typestore(Stores.EMPTY)
                store.register(_types(connection.msgdef, kind))
                store.get_msgdef(kind)  # This fails if it lacks a type that it contains.
                return store
        if self.is2 and kind in self.typestore.fielddefs:
            return self.typestore
        raise InputError(
            f"{connections[0].topic} has the type {kind!r}, of which the bag holds no usable"
            " definition. Record it with its package sourced, or take another topic with --map."
        )


def _types(definition: MessageDefinition, kind: str) -> Any:
    if definition.format == MessageDefinitionFormat.IDL:
        parts = filter(str.strip, _IDL_HEADING.split(definition.data))
        return {name: fields for part in parts for name, fields in get_types_from_idl(part).items()}
    given = definition.format == MessageDefinitionFormat.MSG and definition.data.strip()
    return get_types_from_msg(definition.data, kind) if given else {}


class _Sqlite:
    """A .db3 file, whose `messages` come in the order in which they were written."""

    def __init__(self, file: Path, stack: ExitStack) -> None:
        address = f"{file.resolve().as_uri()}?immutable=1"
        self._query = stack.enter_context(closing(sqlite3.connect(address, uri=True))).execute
        definitions = {}
        if self._query("PRAGMA table_info(message_definitions)").fetchall():
            columns = "topic_type, encoding, encoded_message_definition"
            for kind, encoding, text in self._query(f"SELECT {columns} FROM message_definitions"):
                if encoding in _FORMATS:
                    definitions[kind] = MessageDefinition(_FORMATS[encoding], text)
        absent = MessageDefinition(MessageDefinitionFormat.NONE, "")
        counts = dict(self._query("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        self.connections = [
            Connection(
                key, topic, kind, definitions.get(kind, absent), "", counts.get(key, 0),
                ConnectionExtRosbag2("cdr", []), self,
            )
            for key, topic, kind in self._query("SELECT id, name, type FROM topics")
        ]  # fmt: skip

    def messages(self, connections: Collection[Connection]) -> Iterator[Message]:
        own = {connection.id: connection for connection in connections}
        wanted = f"topic_id IN ({','.join('?' * len(own))})"
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE {wanted} ORDER BY id"
        return ((own[key], time, data) for key, time, data in self._query(query, list(own)))


_STORAGES: dict[str, Any] = {".mcap": McapFile, ".db3": _Sqlite, ".bag": open_ros1}
