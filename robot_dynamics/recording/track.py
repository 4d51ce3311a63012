"""Samples of one channel, kept on disk so that a long run's memory stays flat."""

from __future__ import annotations

import tempfile
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from robot_dynamics.signals import SECOND, Array


class Track:
    """Keeps the samples on, or on either side of, each multiple of `period` [ns].

    `row` gives a sample's arrays, or None to leave it out.
    """

    def __init__(self, period: int, width: int, row: Callable[[Any], Any]) -> None:
        self._period, self._width, self._row = period, width, row
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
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
        self._file.seek(0)
        rows = np.frombuffer(self._file.read()).reshape(-1, 1 + self._width)
        return rows[:, 0].copy(), rows[:, 1:].copy()

    def _write(self, stamp: int, sample: Any) -> None:
        if row := self._row(sample):
            self._file.write(np.concatenate(((stamp / SECOND,), *row), axis=None).data)
