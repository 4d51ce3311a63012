"""Percentiles of measured durations, in constant memory."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.signals import SECOND

_BINS_A_DECADE = 200  # So a percentile is high by at most 1.2%.
_LONGEST = 10 * SECOND


class Durations:
    """A histogram with bins of equal ratio."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS_A_DECADE * 10 + 1, dtype=np.int64)

    def add(self, nanoseconds: int) -> None:
        """Count a duration, unless it is so absurd that its ends came from different clocks."""
        if 0 < nanoseconds < _LONGEST:
            self._counts[math.ceil(_BINS_A_DECADE * math.log10(nanoseconds))] += 1

    def metrics(self, name: str) -> dict[str, float]:
        """Return NAME_median and NAME_p99 [s], if anything was counted."""
        totals = np.cumsum(self._counts)
        bins = np.searchsorted(totals, np.array((0.5, 0.99)) * totals[-1])
        median, p99 = (10 ** (bins / _BINS_A_DECADE) / SECOND).tolist()
        return {f"{name}_median": median, f"{name}_p99": p99} if totals[-1] else {}
