"""Samples of one channel, kept on disk so that a long run's memory stays flat."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from robot_dynamics.core.signals import SECOND, Array

_BUFFER = 1 << 16  # [bytes]


class Track:
    """Keeps the samples on, or on either side of, each multiple of `period` [ns].

    `row` gives a sample's arrays, or None to leave it out. Once the disk is full, the rest stays in
    memory, since the run is judged by it.
    """

    def __init__(self, period: int, width: int, row: Callable[[Any], Any]) -> None:
        self._period, self._width, self._row = period, width, row
        self._held = bytearray()  # The rows that are not on disk.
        self._file: IO[bytes] | None = None
        self._spills = True
        self._stamp = -1
        self._skipped: Any = None

    def add(self, stamp: int, sample: Any) -> None:
        """Take a sample, unless it is no newer than the last."""
        if stamp <= self._stamp:
            return
        if stamp // self._period == self._stamp // self._period:
            self._stamp, self._skipped = stamp, sample
            return
        on_time = stamp % self._period == 0 and stamp - self._stamp <= self._period
        if self._skipped is not None and not on_time:
            self._write(self._stamp, self._skipped)
        self._write(stamp, sample)
        self._stamp, self._skipped = stamp, None

    def read(self) -> tuple[Array, Array]:
        """Return the times [s], shape (n,), and rows, shape (n, width), that were kept."""
        stored = b""
        if self._file:
            self._file.seek(0)
            stored = self._file.read()
        rows = np.frombuffer(stored + self._held).reshape(-1, 1 + self._width)
        return rows[:, 0].copy(), rows[:, 1:].copy()

    def _write(self, stamp: int, sample: Any) -> None:
        if row := self._row(sample):
            self._held += np.concatenate(((stamp / SECOND,), *row), axis=None).data
            if self._spills and len(self._held) > _BUFFER:
                self._spill()

    def _spill(self) -> None:
        try:
            if not self._file:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            del self._held[: self._file.write(self._held)]
        except OSError:
            self._spills = False
