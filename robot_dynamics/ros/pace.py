"""How simulated time follows the steady clock."""

from __future__ import annotations

import time
from collections.abc import Callable

from robot_dynamics.core.signals import SECOND

_FAR_BEHIND = SECOND // 10
_MOST_DEBT = 3 * SECOND  # More is written off, so that a slow spell is not raced after for long.
_REPAYMENT = 6  # One part in this many of each step repays the debt, so time runs 20% fast.


class Pace:
    """A short delay is made up at once. A long one becomes a debt, which is repaid gently.

    Making that up at once too would flood the other nodes, or leave the robot without commands.
    """

    def __init__(self, steady_clock: Callable[[], int] = time.monotonic_ns) -> None:
        self._steady_clock = steady_clock
        self._zero = steady_clock()  # Its reading [ns] at simulated time zero.
        self._now = self._debt = self._written_off = 0

    def due(self) -> int:
        """Return the simulated time [ns] that should have been reached by now."""
        return self._steady_clock() - self._zero

    def resume(self) -> None:
        """Go on from the last time reached, since a pause is no delay."""
        self._zero = self._steady_clock() - self._now

    def reach(self, now: int) -> int:
        """Note that the plant steps to `now`. Return the delay [ns] if it is a long one, else 0."""
        step, self._now = now - self._now, now
        if (late := self.due() - now) > _FAR_BEHIND:
            self._zero += late
            self._written_off += max(0, self._debt + late - _MOST_DEBT)
            self._debt = min(self._debt + late, _MOST_DEBT)
            return late
        repaid = min(self._debt, step // _REPAYMENT)
        self._zero -= repaid
        self._debt -= repaid
        return 0

    def error(self) -> float:
        """Return the share by which simulated time is off the clock."""
        behind = self.due() - self._now + self._debt + self._written_off
        return abs(behind) / self._now if self._now else 0.0
