"""The samples of a sensor that would fill the disk, kept within a fixed size."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.signals import SECOND, Array
from robot_dynamics.results.samples import RowOf, SampleBuffer


class ThinnedBuffer(SampleBuffer):
    """Keeps up to `most` samples. When full, it drops every other one and doubles `stride`."""

    def __init__(self, width: int, row_of: RowOf, most: int) -> None:
        self._most = max(most, 2)
        super().__init__(1, width, row_of)

    def clear(self) -> None:
        super().clear()
        self.stride, self._seen, self._kept = 1, 0, list[tuple[int, bytes]]()

    def add(self, stamp: int, signal: object) -> None:
        if stamp <= self.stamp:
            return
        self.stamp, self._seen = stamp, self._seen + 1
        if (self._seen - 1) % self.stride == 0 and self.set_row(signal):
            self._kept.append((stamp, self.row.tobytes()))
            if len(self._kept) > self._most:
                self._kept, self.stride = self._kept[::2], 2 * self.stride

    def read(self) -> tuple[Array, Array]:
        rows = np.frombuffer(bytearray().join(row for _, row in self._kept))
        times = np.array([stamp / SECOND for stamp, _ in self._kept])
        return times, rows.reshape(-1, len(self.row))
