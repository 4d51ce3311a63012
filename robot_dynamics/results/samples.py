"""The samples of one channel, kept on disk so that a long run's memory stays flat."""

from __future__ import annotations

import struct
import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from robot_dynamics.core.signals import SECOND, Array, by_name, finite
from robot_dynamics.results.resampling import interpolate

_TIME, _FLOAT = struct.Struct("d"), np.dtype(np.float64)
_BUFFER_BYTES = 1 << 16
_MAPPED_BYTES = 1 << 25  # A larger file is mapped into memory, and not read.
# Returns the arrays that make up a signal's row, or None to leave the signal out.
RowOf = Callable[[Any], Any]


class SampleBuffer:
    """Keeps the samples on, or on either side of, each multiple of `period` [ns].

    Once the disk is full the rest stays in memory, since the run is judged by it.
    """

    def __init__(self, period: int, width: int, row: RowOf) -> None:
        self._period, self._width, self._row = period, width, row
        self._close: Callable[[], object] = lambda: None
        self.clear()

    def clear(self) -> None:
        """Forget all samples."""
        self._close()
        self._held = bytearray()  # The rows that are not on disk.
        self._file: IO[bytes] | None = None
        self._disk_works = True
        self._stamp = -1
        self._skipped: Any = None

    def add(self, stamp: int, signal: Any) -> None:
        """Take a signal, unless it is no newer than the last."""
        last, period = self._stamp, self._period
        if stamp <= last:
            return
        if stamp // period == last // period:
            self._stamp, self._skipped = stamp, signal
            return
        if self._skipped is not None and (stamp % period or stamp - last > period):
            self._write(last, self._skipped)
        self._write(stamp, signal)
        self._stamp, self._skipped = stamp, None

    def read(self) -> tuple[Array, Array]:
        """Return the times [s], shape (n,), and the rows, shape (n, width)."""
        data: Any = self._held[:]
        if self._file:
            self._spill()
            if self._file.tell() > _MAPPED_BYTES and not self._held:
                data = np.memmap(self._file, mode="c")
            else:
                self._file.seek(0)
                data = bytearray(self._file.read()) + self._held
        rows = np.frombuffer(data).reshape(-1, 1 + self._width)
        return rows[:, 0], rows[:, 1:]

    def at(self, time: Array) -> Array:
        """Return the rows interpolated to these times [s]; NaN if there are none."""
        return interpolate(time, *self.read())

    def _write(self, stamp: int, signal: Any) -> None:
        if row := self._row(signal):
            held = self._held
            held += _TIME.pack(stamp / SECOND)
            for array in row:
                held += np.asarray(array, _FLOAT).tobytes()
            if len(held) > _BUFFER_BYTES and self._disk_works:
                self._spill()

    def _spill(self) -> None:
        try:
            if not self._file:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                self._close = weakref.finalize(self, self._file.close)
            del self._held[: self._file.write(self._held)]
        except OSError:
            self._disk_works = False


def finite_row(*arrays: Any) -> tuple[Array, ...] | None:
    """Return the arrays, or None if one of them is missing or not finite."""
    for array in arrays:
        if array is None or not finite(array):
            return None
    return arrays


def named_row(names: tuple[str, ...], *fields: str) -> RowOf:
    """Return the function that takes these fields of a JointState, in the order of `names`."""
    return lambda s: finite_row(*(by_name(getattr(s, field), s.name, names) for field in fields))
