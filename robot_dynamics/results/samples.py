"""The samples of one channel, kept on disk so that a long run's memory stays flat."""

from __future__ import annotations

import contextlib
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import SECOND, Array, by_name, finite
from robot_dynamics.results.resampling import interpolate

_BLOCK_NUMBERS = 1 << 13  # in the block of rows that is filled between two writes to disk
_MAPPED_BYTES = 1 << 25  # A larger file is mapped into memory, and not read.
# Returns the arrays that make up a signal's row, or None to leave the signal out.
RowOf = Callable[[Any], Any]


class Chunk:
    """Rows in memory, which follow those of the `earlier` chunk. A chunk never changes."""

    __slots__ = ("data", "earlier")

    def __init__(self, earlier: Chunk | None, data: bytes) -> None:
        self.earlier, self.data = earlier, data


class _Spool:
    """A temporary file that is closed with the last reference to it."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self.file.close)


class SampleBuffer(Record):
    """Keeps the samples on, or on either side of, each multiple of `period` [ns].

    Once the disk is full the rest stays in memory, since the run is judged by it.
    """

    row: Array  # The values that `add_row` takes.
    stamp: int  # Of the newest sample, or -1.
    _period: int
    _block: Matrix  # Times [s] and values. Its first `_count` rows are kept.
    _count: int
    _undecided: bool  # Whether the row after those is a sample that the next one may need.

    def __init__(self, period: int, width: int, row_of: RowOf) -> None:
        self._period, self.row_of, self.row = period, row_of, np.zeros(width)
        self._block = np.empty((2 + _BLOCK_NUMBERS // (1 + width), 1 + width))
        self._uses_disk = True
        self.clear()

    def clear(self) -> None:
        """Forget all samples."""
        self._spool: _Spool | None = None
        self._held: Chunk | None = None  # The last of the rows that the disk did not take.
        self.stamp, self._count, self._undecided = -1, 0, False

    def keep_in_memory(self) -> None:
        """Write no more to the disk. Runs that branch from here can then share the rows so far."""
        self._uses_disk = False

    def add(self, stamp: int, signal: Any) -> None:
        """Take a signal, unless it is no newer than the last."""
        if stamp > self.stamp:
            self.add_row(stamp, self.set_row(signal))

    def set_row(self, signal: Any) -> bool:
        """Write a signal's values into `row`, and tell whether it has just as many."""
        if not (arrays := self.row_of(signal)):
            return False
        try:
            np.concatenate(arrays, axis=None, out=self.row)
        except (TypeError, ValueError):
            return False
        return True

    @method
    def add_row(self, stamp: int, usable: bool) -> None:
        """As `add`, for the values in `row`. If they are not `usable`, only the stamp counts."""
        last, period, count = self.stamp, self._period, self._count
        if stamp <= last:
            return
        phase = stamp % period
        due = last < stamp - phase
        if due and self._undecided and (phase > 0 or stamp - last > period):
            count += 1
        row, block = self.row, self._block
        block[count, 0] = stamp / SECOND
        for i in range(len(row)):
            block[count, 1 + i] = row[i]
        if due and usable:
            count += 1
        self.stamp, self._count, self._undecided = stamp, count, usable and not due
        if count + 2 > len(block):
            self._spill()

    def read(self) -> tuple[Array, Array]:
        """Return the times [s], shape (n,), and the rows, shape (n, width)."""
        data: Any = b""
        if self._spool:
            file = self._spool.file
            if file.tell() > _MAPPED_BYTES:
                self._spill()
            if file.tell() > _MAPPED_BYTES and not self._held:
                data = np.memmap(file, mode="c")
            else:
                file.seek(0)
                data = file.read()
        if isinstance(data, bytes):
            later, chunk = [self._block[: self._count].tobytes()], self._held
            while chunk:
                later.append(chunk.data)
                chunk = chunk.earlier
            data = bytearray().join((data, *reversed(later)))
        rows = np.frombuffer(data).reshape(-1, 1 + len(self.row))
        return rows[:, 0], rows[:, 1:]

    def at(self, time: Array) -> Array:
        """Return the rows interpolated to these times [s]; NaN if there are none."""
        return interpolate(time, *self.read())

    def _spill(self) -> None:
        """Move the rows that are kept from the block to the disk."""
        block, data = self._block, self._block[: self._count].tobytes()
        if self._undecided:
            block[0] = block[self._count]
        self._count = 0
        if self._uses_disk and not self._held:
            with contextlib.suppress(OSError):
                self._spool = self._spool or _Spool()
                data = data[self._spool.file.write(data) :]
        if data:
            self._held = Chunk(self._held, data)


def finite_row(*arrays: Any) -> tuple[Array, ...] | None:
    """Return the arrays, or None if one of them is missing or not finite."""
    for array in arrays:
        if array is None or not finite(array):
            return None
    return arrays


def named_row(names: tuple[str, ...], *fields: str) -> RowOf:
    """Return the function that takes these fields of a JointState, in the order of `names`."""
    return lambda s: finite_row(*[by_name(getattr(s, field), s.name, names) for field in fields])
