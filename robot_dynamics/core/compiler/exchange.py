"""A file in which a process and its workers leave their helpers' IR for each other."""

from __future__ import annotations

import fcntl
import os
import struct
import tempfile
import zlib

_HEADER = struct.Struct("III")  # The sizes of an entry's key and data, and their checksum.


class Exchange:
    """Entries are appended to a file with no name. Reading ends at the first incomplete one."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)
        self._entries: dict[bytes, bytes] = {}
        self._position, self._full = 0, False

    def put(self, key: str, data: bytes) -> None:
        name = key.encode()
        header = _HEADER.pack(len(name), len(data), zlib.crc32(name + data))
        try:
            if not self._full:
                os.write(self._file.fileno(), header + name + data)
        except OSError:
            self._full = True  # Later entries may depend on this one.

    def get(self, key: str) -> bytes | None:
        file = self._file.fileno()
        while len(header := os.pread(file, _HEADER.size, self._position)) == _HEADER.size:
            name_size, data_size, checksum = _HEADER.unpack(header)
            entry = os.pread(file, name_size + data_size, self._position + _HEADER.size)
            if zlib.crc32(entry) != checksum:
                break
            self._entries.setdefault(entry[:name_size], entry[name_size:])
            self._position += _HEADER.size + len(entry)
        return self._entries.get(key.encode())

    def close(self) -> None:
        self._file.close()
