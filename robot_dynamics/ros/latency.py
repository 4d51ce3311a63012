"""Percentiles of latency, in constant memory."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.signals import SECOND

_BINS_A_DECADE = 200  # So a percentile is high by at most 1.2%.
_LONGEST = 10 * SECOND


class Latencies:
    """A histogram with bins of equal ratio."""

    def __init__(self) -> None:
        self._counts = np.zeros(_BINS_A_DECADE * 10 + 1, dtype=np.int64)

    def add(self, nanoseconds: int) -> None:
        """Count a latency, unless it shows that the stamp came from some other clock."""
        if 0 < nanoseconds < _LONGEST:
            self._counts[math.ceil(_BINS_A_DECADE * math.log10(nanoseconds))] += 1

    def metrics(self) -> dict[str, float]:
        """Return the median and the 99th percentile [s], if anything was counted."""
        totals = np.cumsum(self._counts)
        return {
            name: 10 ** (int(np.searchsorted(totals, share * totals[-1])) / _BINS_A_DECADE) / SECOND
            for name, share in (("latency_median", 0.5), ("latency_p99", 0.99))
            if totals[-1]
        }
