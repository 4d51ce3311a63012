"""Which feet stand in each tick from now on, across changes of gait."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.core.jit import Indices
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.planning.gaits import Gait

Contacts = Annotated[NDArray[np.bool_], 2]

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
        ticks = np.arange(len(rows))
        later = rows[(ticks[:, None] + ticks) % len(rows)]
        stance = int(rows[:, 0].sum())
        return cls(rows, np.argmax(later != rows, axis=0), stance % len(rows), len(rows) - stance)


class ContactSchedule(Record):
    """`rows`, shape (length, feet), says which feet stand in this tick and those after it.

    A gait goes by its index in `gaits`.
    """

    rows: Contacts
    gait: int
    steps: bool  # Whether that gait lifts any foot.
    mean_contacts: float  # How many feet stand, on average over a stride.
    _cycle: Contacts  # The rows of its stride,
    _phase: int  # and the one that follows the last of `rows`.
    _before: NDArray[np.bool_]  # The contacts of the last tick,
    _lasted: Indices  # and for how many ticks they held.

    def __init__(self, gaits: list[Gait], tick: float, stages: int) -> None:
        self.gaits, self._strides = gaits, [_Stride.of(gait, tick) for gait in gaits]
        longest, feet = max(len(stride.rows) for stride in self._strides), len(gaits[0].offsets)
        self.rows = np.ones((stages + 2 * longest, feet), dtype=bool)
        self._before, self._lasted = np.ones(feet, dtype=bool), np.zeros(feet, np.int64)
        self._standing = [gait.duty for gait in gaits].index(1.0)
        self.stand()

    def stand(self) -> None:
        """Start afresh, on all feet."""
        self.rows[:], self._before[:], self._lasted[:] = True, True, 0
        self._enter(self._standing, 0)

    @method
    def advance(self) -> None:
        """Go on by one tick."""
        rows, before, lasted, last = self.rows, self._before, self._lasted, len(self.rows) - 1
        for foot in range(len(before)):
            lasted[foot] = lasted[foot] + 1 if rows[0, foot] == before[foot] else 1
            before[foot] = rows[0, foot]
            for k in range(last):
                rows[k, foot] = rows[k + 1, foot]
            rows[last, foot] = self._cycle[self._phase, foot]
        self._phase = self._phase + 1 if self._phase + 1 < len(self._cycle) else 0

    def change(self, gait: int, notice: int) -> None:
        """Join another gait, after at least `notice` ticks.

        Of every moment to leave and every phase to enter, it takes the pair at which the stances
        and swings across the seam come nearest to their usual lengths.
        """
        old, new = self._strides[self.gait], self._strides[gait]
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
        self._enter(gait, int(phase + count) % len(new.rows))

    def _enter(self, gait: int, phase: int) -> None:
        stride, feet = self._strides[gait], len(self._before)
        self.gait, self._cycle, self._phase = gait, stride.rows, phase
        self.steps = stride.swing > 0
        self.mean_contacts = feet - feet * stride.swing / len(stride.rows)
