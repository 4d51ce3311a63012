"""What a timeline does with a measurement that does not simply pass: hold, reject or restart."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import SECOND, finite
from robot_dynamics.estimation.kalman.beliefs import Beliefs
from robot_dynamics.estimation.kalman.entries import ACCEPTED, HELD, NEVER, UNSEEN, Entries, Source
from robot_dynamics.estimation.kalman.process_model import ProcessModel
from robot_dynamics.estimation.outliers import Limits, OutlierGate

_MIN_REJECTIONS = 3  # in a row, before a restart
_NOISE_FACTOR = 300.0  # of the process noise, from the second rejection in a row
_MISSED_SAMPLES = 4  # of a rejected sensor, beyond the recovery time, after which it is silent
_HOLD_FACTOR = 2.0  # times as far out as the NIS gate, from which an abrupt sample is held back


class Gate(Record):
    """The NIS test. If a sensor fails it for `recovery` [ns], the filter restarts."""

    sigmas: float
    recovery: int

    def __init__(self, sigmas: float, recovery: int) -> None:
        self.sigmas, self.recovery = sigmas, recovery

    @method
    def limit(self, dimension: int) -> float:
        """Return the χ² that is as unlikely as `sigmas` of a normal (Wilson-Hilferty)."""
        k = 2.0 / (9.0 * dimension)
        root = 1.0 - k + self.sigmas * math.sqrt(k)
        return dimension * root * root * root


class _Rejections(NamedTuple):
    """A run of rejections of one sensor."""

    first: int  # The stamps at its ends.
    last: int
    length: int

    def lapsed(self, stamp: int, recovery: int) -> bool:
        """Tell whether the sensor has fallen silent since. One rejection does not show its rate."""
        if self.length == 1:
            return False
        period = (self.last - self.first) // (self.length - 1)
        return stamp - self.last > recovery + _MISSED_SAMPLES * period


class _Jump(NamedTuple):
    """A sample of an abrupt sensor, as its outlier gate holds it."""

    stamp: int
    slot: int
    signal: Any


class Verdicts(Record):
    """Judges the entries of a timeline, as that comes to them.

    `report(what, channel, stamp)` hears of each rejection and restart once, however often the
    past is replayed.
    """

    gate: Gate
    holding: bool  # Whether an outlier gate may hold a sample.

    def __init__(
        self,
        process: ProcessModel,
        beliefs: Beliefs,
        gate: Gate,
        report: Callable[[str, str, int], None],
    ) -> None:
        self._process, self._beliefs, self.gate, self._report = process, beliefs, gate, report
        # The end of the last pause. What is rejected then shows that the prediction went wrong.
        self.resumed = NEVER
        self._rejections: dict[
            int, dict[Source, _Rejections]
        ] = {}  # For each slot that is doubted.

    @property
    def _entries(self) -> Entries:
        return self._beliefs.entries

    def carry(self, before: int, slot: int, predicts: bool) -> float:
        """Hand on the runs of rejections that have not lapsed. Return their factor of the noise."""
        runs, stamp = self._rejections[before], self._entries.stamps.item(slot)
        if predicts:
            runs = {k: v for k, v in runs.items() if not v.lapsed(stamp, self.gate.recovery)}
        self._doubt(slot, runs)
        return _NOISE_FACTOR if any(run.length > 1 for run in runs.values()) else 1.0

    def start(self, slot: int, reacquire: bool) -> bool:
        """Start from a measurement, or else `reacquire` it in the prior. Tell whether it worked."""
        entries, core, belief = self._entries, self._beliefs.core, None
        source = entries.source(slot)
        given = source.term, entries.signal(slot, source), entries.inputs[slot]
        if reacquire:
            belief = core.reacquire(self._beliefs.prior, *given)
        if not belief and source.term.can_start(given[1]):
            belief = core.start(*given)
        if belief:
            self._beliefs.put(slot, belief)
            entries.known[slot], entries.doubted[slot] = True, False
        return bool(belief)

    def judge(self, slot: int, nis: float, limit: float) -> int:
        """Keep, change or take back the posterior that the beliefs' last step has left in a slot.

        Return the stamp from which the timeline must be replayed, or else NEVER.
        """
        entries, beliefs, replay = self._entries, self._beliefs, NEVER
        source = entries.source(slot)
        if source.term.abrupt and not math.isnan(nis):
            if entries.screened.item(slot) == UNSEEN:
                replay = self._check_jump(slot, source, nis / limit)
            if nis >= limit:
                if entries.screened.item(slot) != ACCEPTED:
                    beliefs.put(slot, beliefs.prior)
                elif source.term.reacquires:
                    given = source.term, entries.signal(slot, source), entries.inputs[slot]
                    prior = beliefs.prior
                    beliefs.put(slot, beliefs.core.reacquire(prior, *given) or prior)
                return replay
        runs = dict(self._rejections[slot]) if entries.doubted.item(slot) else {}
        if nis < limit:
            runs.pop(source, None)
            self._doubt(slot, runs)
        else:
            self._reject(slot, source, nis, runs)
        return replay

    def allow_for_held(self, slot: int) -> bool:
        """Show a slot's belief, widened for each held sample of its stamp, which may be true."""
        entries, beliefs = self._entries, self._beliefs
        held = [(s.term, s.outliers.held) for s in entries.table if s.outliers and s.outliers.held]
        self.holding, belief = bool(held), beliefs.core.summary(beliefs.get(slot))
        for term, jump in held:
            if term.reacquires and jump.stamp == entries.stamps[slot]:
                belief = self._process.allow_for(belief, term, jump.signal, entries.inputs[slot])
        return beliefs.show(belief)

    def _doubt(self, slot: int, runs: dict[Source, _Rejections]) -> None:
        self._entries.doubted[slot] = bool(runs)
        if runs:
            self._rejections[slot] = runs

    def _reject(self, slot: int, source: Source, nis: float, runs: dict[Any, _Rejections]) -> None:
        entries, beliefs, verdict = self._entries, self._beliefs, "rejected measurements"
        stamp, prior = entries.stamps.item(slot), beliefs.prior
        beliefs.put(slot, prior)
        if math.isnan(nis) and not finite(*beliefs.core.summary(prior)):
            verdict = "restarts" if self.start(slot, False) else verdict
        elif source.gated:
            first, _, count = runs.get(source, (stamp, stamp, 0))
            self._doubt(slot, runs | {source: _Rejections(first, stamp, count + 1)})
            lost = stamp - first >= self.gate.recovery and count + 1 >= _MIN_REJECTIONS
            if (lost or stamp == self.resumed) and self.start(slot, source.term.reacquires):
                verdict = "restarts"
        if not entries.reported[slot]:
            entries.reported[slot] = True
            self._report(verdict, source.name, stamp)

    def _check_jump(self, slot: int, source: Source, excess: float) -> int:
        """Show the outlier gate a sample whose NIS is `excess` times the limit, for `judge`.

        The gate sees the innovation: its size in limits, and its largest residual.
        """
        entries, term, gate, values = self._entries, source.term, source.outliers, np.zeros(2)
        jump = _Jump(entries.stamps.item(slot), slot, entries.signal(slot, source))
        assert gate
        if excess > _HOLD_FACTOR**2:
            x = self._beliefs.core.summary(self._beliefs.prior).x
            residual = term.linearize(jump.signal, x, entries.inputs[slot])[0]
            longest = term.max_rate * self.gate.recovery / SECOND
            values[:] = math.sqrt(min(excess, 1e300)), min(abs(residual).max(), longest)
        entries.screened[slot] = HELD
        accepted, rejected = gate.check(jump, values)
        gate.last[:] = gate.values[:] = 0.0  # The correction takes the innovation away.
        self.holding |= bool(gate.held)
        for each in accepted:
            if entries.stamps[each.slot] == each.stamp and entries.source(each.slot) is source:
                entries.screened[each.slot] = ACCEPTED
        for _ in range(rejected):
            self._report("rejected measurements", source.name, jump.stamp)
        return accepted[0].stamp if len(accepted) > 1 else NEVER

    def outlier_gate(self, term: Any) -> OutlierGate | None:
        """Return a new gate for a term's innovations, if the term is abrupt."""
        steps = _HOLD_FACTOR, 0.0
        limits = Limits(steps, max_rate=(math.inf, term.max_rate), first=steps)
        return OutlierGate(2, limits, self.gate.sigmas) if term.abrupt else None
