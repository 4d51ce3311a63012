"""Keep simulated time in step with the steady clock."""

from __future__ import annotations

import time
from collections.abc import Callable

from robot_dynamics.core.signals import SECOND

_LONG_DELAY = SECOND // 10
_MAX_LAG = 3 * SECOND  # A longer lag is never made up, so that catching up ends soon.
_CATCH_UP_DIVISOR = 6  # Each step gains this fraction of itself, so time runs 20% fast.


class Pace:
    """Say when each step is due. A short delay is made up at once, and a long one gradually.

    Making up a long one at once would flood the other nodes, or leave the robot without commands.
    """

    def __init__(self, steady_clock: Callable[[], int] = time.monotonic_ns) -> None:
        self._steady_clock = steady_clock
        self._zero = steady_clock()  # Its reading [ns] at simulated time zero.
        self._now = self._lag = self._lost_time = 0

    def due(self) -> int:
        """Return the simulated time [ns] that should have been reached by now."""
        return self._steady_clock() - self._zero

    def resume(self) -> None:
        """Go on from the last time reached, since a pause is no delay."""
        self._zero = self._steady_clock() - self._now

    def reach(self, now: int) -> int:
        """Note that the plant steps to `now`. Return the delay [ns] if it is a long one, else 0."""
        step, self._now = now - self._now, now
        if (late := self.due() - now) > _LONG_DELAY:
            self._zero += late
            self._lost_time += max(0, self._lag + late - _MAX_LAG)
            self._lag = min(self._lag + late, _MAX_LAG)
            return late
        gained = min(self._lag, step // _CATCH_UP_DIVISOR)
        self._zero -= gained
        self._lag -= gained
        return 0

    def error(self) -> float:
        """Return the share by which simulated time is off the clock."""
        behind = self.due() - self._now + self._lag + self._lost_time
        return abs(behind) / self._now if self._now else 0.0
