"""A ROS message's layout, from which its bytes are written and read, in little-endian CDR.

Going through rclpy's message objects takes longer than a filter's step. The bytes are the same, so
no other node can tell. After four bytes that name the encoding, each value is aligned to its size.
"""

from __future__ import annotations

import functools
import itertools
import math
import struct
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

NOT_GIVEN = -1.0  # as the first variance of an Imu's field
UNREADABLE = (ValueError, struct.error)  # What reading raises where the bytes do not fit.

_ENCODING = b"\x00\x01\x00\x00"
_TIME, _COUNT, _DOUBLE = struct.Struct("<iI"), struct.Struct("<I"), np.dtype("<f8")
_SECOND, _EMPTY = 10**9, np.empty(0)
_RECENT = 15  # earlier lists of names that are kept beside the latest
_AXES: dict[tuple[int, ...], tuple[str, ...]] = {
    (1,): ("",),
    (3,): ("x", "y", "z"),
    (4,): ("x", "y", "z", "w"),
}


def _padded(data: bytes, size: int) -> bytes:
    short = (4 - len(data)) % size
    return data + bytes(short) if short else data


@functools.lru_cache(maxsize=256)
def _strings(*texts: str) -> bytes:
    data = b""
    for text in texts:
        data = _padded(data, 4) + _COUNT.pack(len(encoded := text.encode()) + 1) + encoded + b"\0"
    return data


def with_text(data: bytes, text: str) -> bytes:
    """Return the bytes so far, followed by a string."""
    return _padded(data, 4) + _strings(text)


def with_array(data: bytes, dtype: str, values: Any) -> bytes:
    """Return the bytes so far, followed by one or more numbers of a type, without their count."""
    array = np.asarray(values, dtype)
    return _padded(data, array.itemsize) + array.tobytes()


class Reader:
    """A message's bytes, and how far they have been read."""

    _recent_lists: ClassVar[tuple[tuple[bytes, tuple[str, ...]], ...]] = ()

    def __init__(self, data: bytes) -> None:
        if data[:2] != _ENCODING[:2]:
            raise ValueError("another encoding")
        self._data, self._at = data, len(_ENCODING)

    def count(self) -> int:
        self._at += -self._at % 4 + 4
        return _COUNT.unpack_from(self._data, self._at - 4)[0]  # type: ignore[no-any-return]

    def time(self) -> int:
        self._at += -self._at % 4 + 8
        seconds, nanoseconds = _TIME.unpack_from(self._data, self._at - 8)
        return seconds * _SECOND + nanoseconds  # type: ignore[no-any-return]

    def text(self) -> str:
        start = self.skip_text()
        if self._at > len(self._data):
            raise ValueError("a string runs past the end")
        return self._data[start : self._at - 1].decode(errors="replace")

    def skip_text(self) -> int:
        """Pass a string, and return where its characters start."""
        start = self._at + -self._at % 4 + 4
        self._at = start + _COUNT.unpack_from(self._data, start - 4)[0]
        return start

    def texts(self) -> tuple[str, ...]:
        """Return a list of strings. A topic repeats its names, so recent lists are known whole."""
        data, start = self._data, self._at + -self._at % 4
        for encoded, texts in Reader._recent_lists:
            if data.startswith(encoded, start):
                self._at = start + len(encoded)
                return texts
        texts = tuple([self.text() for _ in range(self.count())])
        Reader._recent_lists = ((data[start : self._at], texts), *Reader._recent_lists[:_RECENT])
        return texts

    def array(self, dtype: str, count: int) -> NDArray[Any]:
        """Return a view of numbers of any type."""
        size = np.dtype(dtype).itemsize
        start = self._at + (4 - self._at) % size
        self._at = start + size * count
        return np.frombuffer(self._data, dtype, count, start)

    def numbers(self, count: int) -> NDArray[np.float64]:
        start = self._at + (4 - self._at) % 8
        self._at = start + 8 * count
        return np.frombuffer(self._data, _DOUBLE, count, start).astype(np.float64)


class Member(ABC):
    """A stretch of a message, which holds the signal's attribute `name`."""

    fields: tuple[Field, ...] = ()
    columns: Mapping[str, tuple[str, ...] | None] = {}  # See `Layout.columns`.

    def __init__(self, name: str = "") -> None:
        self.name = name

    @abstractmethod
    def write(self, data: bytes, signal: Any) -> bytes:
        """Return the bytes so far, followed by this member's."""

    @abstractmethod
    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        """Put the signal's attributes into `out`."""

    def stacked(self, items: list[Any]) -> Any:
        """Return the attribute of a list of `Items`, from the value of each."""
        return tuple(items)


class String(Member):
    def write(self, data: bytes, signal: Any) -> bytes:
        return with_text(data, getattr(signal, self.name))

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        out[self.name] = reader.text()


class Strings(Member):
    def write(self, data: bytes, signal: Any) -> bytes:
        texts = getattr(signal, self.name)
        return _padded(data, 4) + _COUNT.pack(len(texts)) + _strings(*texts)

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        out[self.name] = reader.texts()


class Duration(Member):
    """A time in nanoseconds."""

    def write(self, data: bytes, signal: Any) -> bytes:
        return _padded(data, 4) + _TIME.pack(*divmod(getattr(signal, self.name), _SECOND))

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        out[self.name] = reader.time()


class Header(Member):
    """The header of an item in a list. It repeats the message's own."""

    def write(self, data: bytes, signal: Any) -> bytes:
        start = len(_ENCODING) + _TIME.size
        end = start + _COUNT.size + _COUNT.unpack_from(data, start)[0]
        return _padded(data, 4) + data[len(_ENCODING) : end]

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        reader.time()
        reader.skip_text()


class Rows(Member):
    """Any number of doubles, or of rows of `width`. Without a name it is left empty."""

    def __init__(self, name: str = "", width: int = 1) -> None:
        self.name, self._width = name, width
        self.columns = {name: None} if name and width == 1 else {}

    def write(self, data: bytes, signal: Any) -> bytes:
        rows = getattr(signal, self.name, _EMPTY)
        data = _padded(data, 4) + _COUNT.pack(rows.size // self._width)
        return _padded(data, 8) + rows.astype(_DOUBLE, copy=False).tobytes() if rows.size else data

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        count, width = reader.count(), self._width
        rows = reader.numbers(count * width) if count else _EMPTY
        if self.name:
            out[self.name] = rows.reshape(count, width) if width > 1 and count else rows

    def stacked(self, items: list[Any]) -> Any:
        """It counts only if every item has it, for every frame or joint."""
        lengths = {len(item) for item in items}
        return np.array(items) if len(lengths) == 1 and 0 not in lengths else _EMPTY


class Field(NamedTuple):
    """A fixed number of doubles. Bags and tables are read and written by those with a `path`."""

    name: str
    shape: tuple[int, ...]
    path: str = ""  # Where it is in the message, such as pose.pose.position.
    within: str = ""  # The signal's attribute, if that holds the next or the last field too.

    @property
    def axes(self) -> tuple[str, ...]:
        """The last step of each value's path. A single value has none."""
        return _AXES.get(self.shape) or tuple(map(str, range(math.prod(self.shape))))


class Numbers(Member):
    """Fields that follow each other."""

    def __init__(self, *fields: Field) -> None:
        self.name, self.fields, self._size = fields[0].name, fields, 0
        self.columns = {f.name: f.axes for f in fields if f.path and len(f.shape) == 1}
        self._places: list[tuple[str, slice, tuple[int, ...]]] = []
        for name, group in itertools.groupby(fields, lambda field: field.within or field.name):
            shapes, start = [field.shape for field in group], self._size
            self._size += sum(map(math.prod, shapes))
            self._places.append((name, slice(start, self._size), shapes[0] * (len(shapes[0]) > 1)))

    def write(self, data: bytes, signal: Any) -> bytes:
        arrays = [getattr(signal, name) for name, _, _ in self._places]
        return _padded(data, 8) + np.concatenate(arrays, axis=None, dtype=_DOUBLE).tobytes()

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        values = reader.numbers(self._size)
        for name, where, shape in self._places:
            out[name] = values[where].reshape(shape) if shape else values[where]

    def stacked(self, items: list[Any]) -> Any:
        return np.array(items).reshape(-1, self._size)


class OptionalOrientation(Numbers):
    """A quaternion and its covariance, which begins with NOT_GIVEN if the signal has none."""

    _ABSENT = struct.pack("<13d", 0, 0, 0, 1, NOT_GIVEN, *[0] * 8)

    def __init__(self, quaternion: Field, covariance: Field) -> None:
        super().__init__(quaternion, covariance)
        self.columns = {}

    def write(self, data: bytes, signal: Any) -> bytes:
        if len(getattr(signal, self.name)):
            return super().write(data, signal)
        return _padded(data, 8) + self._ABSENT

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        values = reader.numbers(self._size)
        if values[4] != NOT_GIVEN:
            out[self.name], out[self.fields[1].name] = values[:4], values[4:].reshape(3, 3)


class Items(Member):
    """A list of nested messages. Each attribute of the signal has an entry for each, or none."""

    def __init__(self, *members: Member) -> None:
        self._members, self._named = members, [member for member in members if member.name]

    def write(self, data: bytes, signal: Any) -> bytes:
        lists = {member.name: getattr(signal, member.name) for member in self._named}
        count = max(map(len, lists.values()))
        data = _padded(data, 4) + _COUNT.pack(count)
        for i in range(count):
            item = SimpleNamespace(**{name: own[i] for name, own in lists.items() if len(own)})
            for member in self._members:
                data = member.write(data, item)
        return data

    def read(self, reader: Reader, out: dict[str, Any]) -> None:
        items: list[dict[str, Any]] = []
        for _ in range(reader.count()):
            items.append({})
            for member in self._members:
                member.read(reader, items[-1])
        for member in self._named:
            out[member.name] = member.stacked([item[member.name] for item in items])


class Layout:
    """A message's type, such as nav_msgs/Odometry, and its members after the header."""

    by_message: ClassVar[dict[str, Layout]] = {}

    def __init__(self, message: str, *members: Member, frames: int = 1) -> None:
        """`frames` is 0 without a header, and 2 if a child frame follows the header."""
        self.message, self.frames, self._members = message, frames, members
        self.fields = [field for member in members for field in member.fields if field.path]
        # What a table holds of it, with the axes. None stands for the names in the message.
        self.columns = {name: axes for member in members for name, axes in member.columns.items()}
        Layout.by_message[message] = self

    def write(self, signal: Any, stamp: int, frames: tuple[str, str]) -> bytes:
        """Return the bytes of a signal's message."""
        data = _ENCODING
        if self.frames:
            data += _TIME.pack(*divmod(stamp, _SECOND)) + _strings(*frames[: self.frames])
        for member in self._members:
            data = member.write(data, signal)
        return data

    def read(self, data: bytes) -> dict[str, Any]:
        """Return a signal's attributes, or raise one of UNREADABLE."""
        reader = Reader(data)
        out = {"stamp": reader.time() if self.frames else 0}
        for _ in range(self.frames):
            reader.skip_text()
        for member in self._members:
            member.read(reader, out)
        return out

    def split(self, signal: Any) -> dict[str, NDArray[np.float64]]:
        """Return the values of each of `fields` in a signal, flat."""
        found, starts = {}, Counter[str]()
        for field in self.fields:
            attribute = field.within or field.name
            start, starts[attribute] = starts[attribute], starts[attribute] + len(field.axes)
            found[field.name] = getattr(signal, attribute, _EMPTY).ravel()[
                start : starts[attribute]
            ]
        return found

    def join(self, values: Mapping[str, Any], missing: float) -> dict[str, Any]:
        """Return a signal's attributes, from the values of those `fields` that there are."""
        found: dict[str, Any] = {}
        for name, shape, _, within in self.fields:
            part = np.reshape(values[name], shape) if name in values else np.full(shape, missing)
            found[within or name] = np.append(found[within], part) if within in found else part
        return found

    def read_frames(self, data: bytes) -> tuple[str, str]:
        """Return a message's frame, and its child frame if it has one."""
        reader = Reader(data)
        reader.time()
        return reader.text(), reader.text() if self.frames > 1 else ""


def has_frames(data: bytes, frames: tuple[str, ...]) -> bool:
    """Tell quickly that a message's frame, and any child frame, are these. Padding may hide it."""
    return data.startswith(_strings(*frames), len(_ENCODING) + _TIME.size)
