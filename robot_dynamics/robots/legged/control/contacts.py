"""Which feet stand in each tick from now on, across changes of gait."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.core.jit import Indices, kernel
from robot_dynamics.planning.gaits import Gait

Contacts = NDArray[np.bool_]

_WAITING_COST = 0.01  # a tick, so that of two equally smooth changes the sooner wins


class _Stride(NamedTuple):
    """One period of a gait, in ticks."""

    rows: Contacts  # (ticks, feet)
    ahead: Indices  # (ticks, feet): how long each foot stays as it is, from that tick on
    stance: int  # 0 if it never steps
    swing: int

    @classmethod
    def of(cls, gait: Gait, tick: float) -> _Stride:
        rows = gait.contacts(tick)
        later = np.stack([np.roll(rows, -n, axis=0) for n in range(len(rows))])
        stance = int(rows[:, 0].sum())
        return cls(rows, np.argmax(later != rows, axis=0), stance % len(rows), len(rows) - stance)


@kernel
def _advance(rows: Contacts, following: Contacts, before: Contacts, lasted: Indices) -> None:
    for foot in range(len(before)):
        lasted[foot] = lasted[foot] + 1 if rows[0, foot] == before[foot] else 1
        before[foot] = rows[0, foot]
        for k in range(len(rows) - 1):
            rows[k, foot] = rows[k + 1, foot]
        rows[-1, foot] = following[foot]


class ContactSchedule:
    """`rows`, shape (length, feet), says which feet stand in this tick and those after it."""

    def __init__(self, gaits: list[Gait], standing: Gait, tick: float, stages: int) -> None:
        self._strides = {gait: _Stride.of(gait, tick) for gait in gaits}
        longest = max(len(stride.rows) for stride in self._strides.values())
        self.rows: Contacts = np.ones((stages + 2 * longest, len(standing.offsets)), dtype=bool)
        self.gait = standing
        self._stride = self._strides[standing]
        self._phase = 0  # The gait's tick that follows the last row.
        self._before = self.rows[0].copy()  # The contacts of the last tick,
        self._lasted = np.zeros(len(self._before), np.int64)  # and for how many ticks they held.

    @property
    def mean_contacts(self) -> float:
        """How many feet stand, on average over a stride."""
        feet = len(self._before)
        return feet - feet * self._stride.swing / len(self._stride.rows)

    def advance(self) -> None:
        """Go on by one tick."""
        stride = self._stride.rows
        _advance(self.rows, stride[self._phase], self._before, self._lasted)
        self._phase = (self._phase + 1) % len(stride)

    def change(self, gait: Gait, notice: int) -> None:
        """Join another gait, after at least `notice` ticks.

        Of every moment to leave and every phase to enter, it takes the pair at which the stances
        and swings across the seam come nearest to their usual lengths.
        """
        old, new = self._stride, self._strides[gait]
        moments = np.arange(notice, min(notice + len(old.rows), len(self.rows)))
        states, lasted = [self._before], [self._lasted]
        for row in self.rows[: moments[-1]]:
            lasted.append(lasted[-1] * (row == states[-1]) + 1)
            states.append(row)
        was, past = np.array(states)[moments, None], np.array(lasted)[moments, None]

        def mismatch(
            length: Indices, standing: Contacts, stance: float, swing: float
        ) -> NDArray[np.float64]:
            # Too short a swing and too long a stance both trip the robot; the reverse matters less.
            excess = length / np.where(standing, max(stance, 1), max(swing, 1)) - 1.0
            cost = excess**2 * np.where(standing == (excess > 0), 4.0, 1.0)
            return np.where(standing, cost * (stance > 0), cost)

        swings = [stride.swing for stride in (old, new) if stride.swing]
        stance = (old.stance + new.stance) / 2 * bool(old.stance and new.stance)
        swing = float(np.mean(swings or 1))
        joined = mismatch(past + new.ahead, was, stance, swing)
        if not old.stance:  # From standing, only the first steps count.
            joined = mismatch(np.maximum(new.ahead, new.stance), was, new.stance, new.swing)
        cut = mismatch(past, was, old.stance, old.swing)
        cut = cut + mismatch(new.ahead, new.rows, new.stance, new.swing)
        costs = np.where(was == new.rows, joined, cut).sum(axis=2)
        costs += _WAITING_COST * moments[:, None]
        costs += 0.1 * new.rows.all(axis=1) * bool(new.stance)  # Rather step at once than wait.

        index, phase = np.unravel_index(np.argmin(costs), costs.shape)
        count = len(self.rows) - moments[index]
        self.rows[moments[index] :] = new.rows[(phase + np.arange(count)) % len(new.rows)]
        self.gait, self._stride, self._phase = gait, new, int(phase + count) % len(new.rows)
