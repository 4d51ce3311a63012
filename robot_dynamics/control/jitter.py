"""Lower a default bandwidth while the estimate's noise makes the commands jitter."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.signals import Array

_PERIOD = 0.02  # [s] between the commands that are compared
_MAX_JITTER = 0.06  # of an input's limit, as the standard deviation of white noise
_FALL_RATE, _RISE_RATE = 2.0, 1.0  # [1/s]; it settles where a third of the commands jitter
_MIN_SHARE = 0.25


class JitterLimiter:
    """`share` is the factor on the bandwidth. A single knock or step hardly lowers it."""

    def __init__(self, input_sizes: Array) -> None:
        self.share, self._sizes = 1.0, input_sizes
        self._t, self._last = -math.inf, list[Array]()

    def update(self, t: float, u: Array) -> None:
        """Take the command for time t [s]."""
        dt = t - self._t
        if dt < _PERIOD - 1e-9:
            return
        self._t, self._last = t, [*self._last[-3:], u]
        if len(self._last) == 4:
            # A third difference leaves little of a smooth command, and √20 times white noise.
            a, b, c, d = self._last
            jitter = np.abs((d - a + 3.0 * (b - c)) / self._sizes).max() / math.sqrt(20.0)
            change = math.exp((-_FALL_RATE if jitter > _MAX_JITTER else _RISE_RATE) * min(dt, 0.1))
            self.share = min(max(self.share * change, _MIN_SHARE), 1.0)
