"""The filter's recent past, so that a late measurement counts at its stamp."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import SECOND, finite
from robot_dynamics.estimation.kalman.process_model import Belief, widened
from robot_dynamics.estimation.outliers import Limits, OutlierGate
from robot_dynamics.sensors.measurement import MeasurementTerm

_STAMP = attrgetter("stamp")
_MIN_REJECTIONS = 3  # in a row, before a restart
_NOISE_FACTOR = 300.0  # of the process noise, from the second rejection in a row
_MISSED_SAMPLES = 4  # of a rejected sensor, beyond the recovery time, after which it is silent
_HOLD_FACTOR = 2.0  # times as far out as the NIS gate, from which an abrupt sample is held back


class Filter(Protocol):
    """A recursive filter, as `Kalman` describes it. A belief is never changed once made."""

    def predict(self, belief: Any, u: Array, density: Array, dt: float) -> Any: ...

    def measure(self, belief: Any, term: Any, signal: Any, u: Array) -> tuple[Any, float, int]: ...

    def start(self, term: Any, signal: Any, u: Array) -> Any: ...

    def reacquire(self, belief: Any, term: Any, signal: Any, u: Array) -> Any: ...

    def summary(self, belief: Any) -> Belief: ...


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


@dataclass(slots=True)
class _Entry:
    stamp: int
    u: Array  # The input since the entry before.
    density: Array  # The process noise since then.
    term: MeasurementTerm | None = None
    signal: Any = None
    # What the filter makes of it:
    belief: Any = None
    rejections: Mapping[MeasurementTerm, _Rejections] = field(default_factory=dict)
    # For an abrupt sensor: whether its outlier gate has accepted it. None until that has seen it.
    accepted: bool | None = None
    reported: bool = False


def _rank(entry: _Entry) -> int:
    return entry.term.rank if entry.term else -1


@dataclass(frozen=True)
class Gate:
    """The NIS test. If a sensor fails it for `recovery` [ns], the filter restarts."""

    sigmas: float
    recovery: int

    def limit(self, dimension: int) -> float:
        """Return the χ² that is as unlikely as `sigmas` of a normal (Wilson-Hilferty)."""
        k = 2.0 / (9.0 * dimension)
        return dimension * (1.0 - k + self.sigmas * math.sqrt(k)) ** 3


class Timeline:
    """Inputs and measurements in the order of their stamps, with the belief after each.

    `report(what, term, stamp)` hears of each rejection and restart once, however often the
    past is replayed.
    """

    def __init__(
        self,
        core: Filter,
        gate: Gate,
        memory: int,
        report: Callable[[str, MeasurementTerm, int], None],
    ) -> None:
        self.gate = gate
        # The end of the last pause. What is rejected then shows that the prediction went wrong.
        self.resumed: int | None = None
        self._core, self._memory, self._report = core, memory, report
        self._entries: list[_Entry] = []
        self.end: int | None = None  # The latest stamp.
        self._settled = 0  # How many entries have an up-to-date belief.
        self._outlier_gates: dict[MeasurementTerm, OutlierGate] = {}

    def extend(self, stamp: int, u: Array, density: Array) -> None:
        """Go on to a later stamp, under this input and process noise."""
        entries = self._entries
        if entries and entries[0].stamp < entries[-1].stamp - 2 * self._memory:
            old = bisect_left(entries, entries[-1].stamp - self._memory, key=_STAMP) - 1
            old = max(0, min(old, self._settled - 1))
            del entries[:old]
            self._settled -= old
        entries.append(_Entry(stamp, u, density))
        self.end = stamp

    def insert(self, term: MeasurementTerm, signal: Any) -> bool:
        """Add a measurement that is no later than `end`. False if it has this one already.

        One from before the beginning is passed over.
        """
        entries, stamp = self._entries, signal.stamp
        if stamp < entries[0].stamp:
            return True
        index = len(entries) if stamp == self.end else bisect_right(entries, stamp, key=_STAMP)
        same = index
        while same and entries[same := same - 1].stamp == stamp:
            if entries[same].term is term:
                return False
        during = entries[index - 1] if entries[index - 1].stamp == stamp else entries[index]
        # Those with one stamp have a fixed order too, so that the order of arrival never matters.
        while entries[index - 1].stamp == stamp and _rank(entries[index - 1]) > term.rank:
            index -= 1
        entries.insert(index, _Entry(stamp, during.u, during.density, term, signal))
        self._settled = min(self._settled, index)
        return True

    def input_at(self, stamp: int) -> Array | None:
        """Return the input that leads up to a stamp, if that is between the beginning and `end`."""
        index = bisect_left(self._entries, stamp, key=_STAMP)
        return self._entries[index].u if 0 < index < len(self._entries) else None

    def before(self, stamp: int) -> int:
        """Return the last stamp before one that has an `input_at`."""
        return self._entries[bisect_left(self._entries, stamp, key=_STAMP) - 1].stamp

    def revise(self, since: int, stamp: int, u: Array, density: Array) -> None:
        """Change the input and the noise between two stamps. The second must have an `input_at`."""
        entries = self._entries
        first = max(1, bisect_right(entries, since, key=_STAMP))
        last = bisect_right(entries, stamp, key=_STAMP)
        for entry in entries[first:last]:
            entry.u, entry.density = u, density
        if entries[last - 1].stamp < stamp:
            entries.insert(last, _Entry(stamp, u, density))
        self._settled = min(self._settled, first)

    def belief(self) -> Belief | None:
        """Return the belief at `end`, or None until a measurement has given a start."""
        entries = self._entries
        while (index := self._settled) < len(entries):
            self._settled += 1  # A confirmed jump sets this back.
            if not index:
                continue
            before, entry = entries[index - 1], entries[index]
            entry.belief, entry.rejections = before.belief, before.rejections
            if before.belief and entry.stamp > before.stamp:
                dt = (entry.stamp - before.stamp) / SECOND
                density = self._inflated_density(entry) if entry.rejections else entry.density
                entry.belief = self._core.predict(before.belief, entry.u, density, dt)
            if entry.term:
                self._measure(entry, entry.term)
        if not (entries and (last := entries[-1]).belief):
            return None
        belief = self._core.summary(last.belief)
        for term, gate in self._outlier_gates.items():  # A held sample may be true.
            if term.reacquires and (held := gate.held) and held.stamp == last.stamp:
                belief = widened(belief, term, held.signal, last.u)
        return belief

    def _inflated_density(self, entry: _Entry) -> Array:
        """Forget the runs of rejections that have lapsed, and return the noise for the others."""
        stamp, recovery = entry.stamp, self.gate.recovery
        entry.rejections = {
            k: v for k, v in entry.rejections.items() if not v.lapsed(stamp, recovery)
        }
        repeated = any(run.length > 1 for run in entry.rejections.values())
        return _NOISE_FACTOR * entry.density if repeated else entry.density

    def _measure(self, entry: _Entry, term: MeasurementTerm) -> None:
        if entry.belief is None:
            self._start(entry, term)
            return
        posterior, nis, dimension = self._core.measure(entry.belief, term, entry.signal, entry.u)
        limit = self.gate.limit(dimension) if term.gated else math.inf
        if term.abrupt and not math.isnan(nis):
            if entry.accepted is None:
                self._check_jump(entry, term, nis / limit)
            if nis >= limit:
                if entry.accepted and term.reacquires:
                    posterior = self._core.reacquire(entry.belief, term, entry.signal, entry.u)
                entry.belief = (entry.accepted and posterior) or entry.belief
                return
        if nis < limit:
            entry.belief = posterior
            if term in entry.rejections:
                entry.rejections = {k: v for k, v in entry.rejections.items() if k is not term}
            return

        verdict = "rejected measurements"
        if math.isnan(nis) and not finite(*self._core.summary(entry.belief)):
            verdict = "restarts" if self._start(entry, term) else verdict
        elif term.gated:
            first, _, count = entry.rejections.get(term, (entry.stamp, entry.stamp, 0))
            entry.rejections = {
                **entry.rejections,
                term: _Rejections(first, entry.stamp, count + 1),
            }
            lost = entry.stamp - first >= self.gate.recovery and count + 1 >= _MIN_REJECTIONS
            lost = lost or entry.stamp == self.resumed
            if lost and self._start(entry, term, term.reacquires):
                verdict = "restarts"
        self._report_once(verdict, entry)

    def _check_jump(self, entry: _Entry, term: MeasurementTerm, excess: float) -> None:
        """Show the outlier gate a sample whose NIS is `excess` times the limit.

        The gate sees the innovation: its size in limits, and its largest residual.
        """
        if not (gate := self._outlier_gates.get(term)):
            steps = _HOLD_FACTOR, 0.0
            limits = Limits(steps, max_rate=(math.inf, term.max_rate), first=steps)
            gate = self._outlier_gates[term] = OutlierGate(2, limits, self.gate.sigmas)
        values = np.zeros(2)
        if excess > _HOLD_FACTOR**2:
            x = self._core.summary(entry.belief).x
            residual = term.linearize(entry.signal, x, entry.u)[0]
            longest = term.max_rate * self.gate.recovery / SECOND
            values[:] = math.sqrt(min(excess, 1e300)), min(abs(residual).max(), longest)
        entry.accepted = False
        accepted, rejected = gate.check(entry, values)
        gate.last.fill(0.0)  # The correction takes the innovation away.
        for each in accepted:
            each.accepted = True
        if len(accepted) > 1:
            first = bisect_left(self._entries, accepted[0].stamp, key=_STAMP)
            self._settled = min(self._settled, first)
        for _ in range(rejected):
            self._report("rejected measurements", term, entry.stamp)

    def _report_once(self, verdict: str, entry: _Entry) -> None:
        if entry.term and not entry.reported:
            entry.reported = True
            self._report(verdict, entry.term, entry.stamp)

    def _start(self, entry: _Entry, term: MeasurementTerm, reacquire: bool = False) -> bool:
        core, belief = self._core, None
        if reacquire:
            belief = core.reacquire(entry.belief, term, entry.signal, entry.u)
        if not belief and term.can_start(entry.signal):
            belief = core.start(term, entry.signal, entry.u)
        if belief:
            entry.belief, entry.rejections = belief, {}
        return bool(belief)
