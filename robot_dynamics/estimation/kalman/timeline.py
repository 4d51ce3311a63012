"""The filter's recent past, so that a late measurement counts at its stamp."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND
from robot_dynamics.estimation.kalman.beliefs import Beliefs
from robot_dynamics.estimation.kalman.correction import Correction
from robot_dynamics.estimation.kalman.entries import ACCEPTED, INPUT, NEVER, UNSEEN, Entries, Source
from robot_dynamics.estimation.kalman.verdicts import Verdicts
from robot_dynamics.sensors.measurement import MeasurementTerm

_FREE_SHARE = 0.1  # of the slots. If forgetting the old entries frees fewer, there will be more.
_GROWTH = 1.5


class Timeline(Record):
    """Inputs and measurements in the order of their stamps, with the belief after each.

    It keeps those of the last `memory` [ns]. `repeated(channel)` hears of each measurement that it
    has already.
    """

    entries: Entries
    beliefs: Beliefs
    verdicts: Verdicts
    end: int = NEVER  # The latest stamp.
    _settled: int  # How many entries have an up-to-date belief.

    def __init__(
        self, beliefs: Beliefs, verdicts: Verdicts, memory: int, repeated: Callable[[str], None]
    ) -> None:
        self.entries, self.beliefs, self.verdicts = beliefs.entries, beliefs, verdicts
        self.memory, self._repeated = memory, repeated
        self.sources: dict[MeasurementTerm, int] = {}  # The number of each, for `reserve`.

    def add_source(self, name: str, term: MeasurementTerm, correction: Correction | None) -> None:
        """Get ready for the measurements of a channel."""
        source, entries = Source(), self.entries
        source.name, source.term, source.correction = name, term, correction
        source.rank, source.gated = term.rank, term.gated
        source.outliers = self.verdicts.outlier_gate(term)
        self.sources[term] = len(entries.table)
        entries.table += (source,)

    def clear(self) -> None:
        """Forget the past, but not the measurements that wait."""
        self.entries.forget(self.entries.count)
        self.end, self._settled, self.verdicts.resumed = NEVER, 0, NEVER
        for source in self.entries.table[INPUT + 1 :]:
            source.outliers = self.verdicts.outlier_gate(source.term)

    @method
    def reserve(self, stamp: int, source: int) -> int:
        """Return the slot of a new entry, which waits for its place. The caller fills it."""
        entries = self.entries
        if entries.count + entries.waiting == len(entries.order):
            self._make_room()
        slot = entries.order[entries.count + entries.waiting]
        entries.waiting += 1
        entries.stamps[slot], entries.sources[slot], entries.screened[slot] = stamp, source, UNSEEN
        entries.known[slot] = entries.doubted[slot] = entries.reported[slot] = 0
        return int(slot)

    @method
    def extend(self, stamp: int, u: Array, density: Array) -> int:
        """Go on to a later stamp, under this input and flat process noise. Return the slot."""
        entries, slot = self.entries, self.reserve(stamp, INPUT)
        if len(u) != entries.inputs.shape[1] or len(density) != entries.noises.shape[1]:
            self._set_sizes(len(u), len(density))
        copy(u, entries.inputs[slot])
        copy(density, entries.noises[slot])
        self._place(entries.count + entries.waiting - 1, entries.count)
        self.end = stamp
        return slot

    def insert(self, term: MeasurementTerm, signal: Any) -> None:
        """Add a measurement. It counts once `end` has reached it, unless it is before the start."""
        entries, source = self.entries, self.sources[term]
        slot = self.reserve(signal.stamp, source)
        if correction := entries.table[source].correction:
            entries.samples[slot, : correction.size] = correction.sample(signal)
        else:
            entries.signals[slot] = signal

    def input_at(self, stamp: int) -> Array | None:
        """Return the input that leads up to a stamp, if that is between the beginning and `end`."""
        entries, index = self.entries, self.entries.find(stamp)
        return entries.inputs[entries.order[index]].copy() if 0 < index < entries.count else None

    def before(self, stamp: int) -> int:
        """Return the last stamp before one that has an `input_at`."""
        entries = self.entries
        return int(entries.stamps[entries.order[entries.find(stamp) - 1]])

    def revise(self, since: int, stamp: int, u: Array, density: Array) -> int:
        """Change the input and the noise between two stamps, and return the slot at the second.

        That one must have an `input_at`.
        """
        entries = self.entries
        slot = entries.order.item(entries.find(stamp))
        if entries.stamps[slot] != stamp or entries.sources[slot] != INPUT:
            slot = self.reserve(stamp, INPUT)
            self._place(entries.count + entries.waiting - 1, entries.find(stamp))
        first = max(1, entries.find(since + 1))
        slots = entries.order[first : entries.find(stamp + 1)]
        entries.inputs[slots], entries.noises[slots] = u, density
        self._settled = min(self._settled, first)
        return int(slot)

    @method
    def settle(self) -> bool:
        """Bring the beliefs up to `end`. Tell whether `beliefs.last` is now the belief there."""
        self._insert_waiting()
        entries, beliefs, verdicts = self.entries, self.beliefs, self.verdicts
        order, stamps, known, doubted = (
            entries.order,
            entries.stamps,
            entries.known,
            entries.doubted,
        )
        self._settled = max(self._settled, 1)
        while self._settled < entries.count:
            before, slot = order[self._settled - 1], order[self._settled]
            self._settled += 1
            known[slot], doubted[slot], measures = known[before], 0, entries.sources[slot] != INPUT
            if not known[slot]:
                if measures:
                    verdicts.start(slot, False)
                continue
            dt = (stamps[slot] - stamps[before]) / SECOND
            factor = verdicts.carry(before, slot, dt > 0.0) if doubted[before] else 1.0
            nis = beliefs.step(before, slot, dt, factor)
            if not measures:
                continue
            source = entries.table[entries.sources[slot]]
            limit = verdicts.gate.limit(beliefs.dimension) if source.gated else math.inf
            passes, outliers = nis < limit and not doubted[slot], source.outliers
            if passes and outliers and entries.screened[slot] == UNSEEN:
                passes = outliers.passes(stamps[slot])
                entries.screened[slot] = ACCEPTED if passes else UNSEEN
            if not passes:
                self._judge(slot, nis, limit)
        last = order[entries.count - 1]
        if not known[last]:
            return False
        return verdicts.allow_for_held(last) if verdicts.holding else beliefs.summarize(last)

    @method
    def _insert_waiting(self) -> None:
        """Put each measurement that is no later than `end` in its place."""
        entries, position = self.entries, self.entries.count
        order, stamps, sources, table = (
            entries.order,
            entries.stamps,
            entries.sources,
            entries.table,
        )
        while position < entries.count + entries.waiting:
            slot = order[position]
            if stamps[slot] > self.end:
                position += 1
                continue
            # Those with one stamp go by rank, so that the order of arrival never matters.
            index, rank, repeated = entries.count, table[sources[slot]].rank, False
            during = slot
            for earlier in range(entries.count - 1, -1, -1):
                other = order[earlier]
                if stamps[other] < stamps[slot]:
                    break
                during = other
                repeated |= stamps[other] == stamps[slot] and sources[other] == sources[slot]
                if stamps[other] > stamps[slot] or table[sources[other]].rank > rank:
                    index = earlier
            if repeated or index == 0:
                entries.waiting -= 1
                entries.move(position, entries.count + entries.waiting)
                if repeated:
                    self._report_repeated(slot)
            else:
                copy(entries.inputs[during], entries.inputs[slot])
                copy(entries.noises[during], entries.noises[slot])
                self._place(position, index)
                position += 1

    @method
    def _place(self, position: int, index: int) -> None:
        """Make the one that waits at a position of the order the entry at this index."""
        entries = self.entries
        entries.move(position, index)
        entries.count += 1
        entries.waiting -= 1
        self._settled = min(self._settled, index)

    def _judge(self, slot: int, nis: float, limit: float) -> None:
        if (stamp := self.verdicts.judge(slot, nis, limit)) != NEVER:
            self._settled = min(self._settled, max(1, self.entries.find(stamp)))

    def _report_repeated(self, slot: int) -> None:
        self._repeated(self.entries.source(slot).name)

    def _set_sizes(self, inputs: int, noises: int) -> None:
        entries, capacity = self.entries, len(self.entries.order)
        entries.inputs, entries.noises = np.zeros((capacity, inputs)), np.zeros((capacity, noises))

    def _make_room(self) -> None:
        """Forget the entries that no measurement can come before any more, or else grow."""
        entries, old = self.entries, 0
        if self._settled:
            horizon = entries.stamps.item(entries.order[self._settled - 1]) - self.memory
            old = max(0, entries.find(horizon) - 1)
            while entries.sources[entries.order[old]] != INPUT:
                old -= 1
        entries.forget(old)
        self._settled -= old
        if old < _FREE_SHARE * len(entries.order):
            entries.grow(capacity := math.ceil(_GROWTH * len(entries.order)))
            self.beliefs.grow(capacity)
