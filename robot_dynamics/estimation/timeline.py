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
from robot_dynamics.estimation.kalman import Belief, widened
from robot_dynamics.estimation.outliers import Limits, OutlierGate
from robot_dynamics.sensors.measurement import Observation

_STAMP = attrgetter("stamp")
_MIN_REJECTIONS = 3  # in a row, before a restart
_DOUBT = 300.0  # Process noise grows by this factor from the second rejection in a row.
_MISSED = 4  # samples of a doubted sensor, beyond the gate's patience, after which it has gone
_HELD = 2.0  # times as far out as the NIS gate, from which an abrupt sensor's sample is held back


class Filter(Protocol):
    """A recursive filter, as `Kalman` describes it. A belief is never changed once made."""

    def predict(self, belief: Any, u: Array, density: Array, dt: float) -> Any: ...

    def measure(
        self, belief: Any, observation: Any, signal: Any, u: Array
    ) -> tuple[Any, float, int]: ...

    def start(self, observation: Any, signal: Any, u: Array) -> Any: ...

    def reopen(self, belief: Any, observation: Any, signal: Any, u: Array) -> Any: ...

    def summary(self, belief: Any) -> Belief: ...


class _Doubt(NamedTuple):
    """A run of rejections of one sensor."""

    first: int  # The stamps at its ends.
    last: int
    rejections: int

    def lapsed(self, stamp: int, patience: int) -> bool:
        """Tell whether the sensor has fallen silent since. One rejection does not show its rate."""
        if self.rejections == 1:
            return False
        period = (self.last - self.first) // (self.rejections - 1)
        return stamp - self.last > patience + _MISSED * period


@dataclass(slots=True)
class _Moment:
    stamp: int
    u: Array  # The input since the moment before.
    density: Array  # The process noise since then.
    observation: Observation | None = None
    signal: Any = None
    # What the filter makes of it:
    belief: Any = None
    doubts: Mapping[Observation, _Doubt] = field(default_factory=dict)
    # For an abrupt sensor: whether its outlier gate has accepted it. None until that has seen it.
    accepted: bool | None = None
    reported: bool = False


def _rank(moment: _Moment) -> int:
    return moment.observation.rank if moment.observation else -1


@dataclass(frozen=True)
class Gate:
    """Rejects outliers. If it rejects all for `patience` [ns], the filter is the one at fault."""

    sigmas: float
    patience: int

    def limit(self, dimension: int) -> float:
        """Return the χ² that is as unlikely as `sigmas` of a normal (Wilson-Hilferty)."""
        k = 2.0 / (9.0 * dimension)
        return dimension * (1.0 - k + self.sigmas * math.sqrt(k)) ** 3


class Timeline:
    """Inputs and measurements in the order of their stamps, with the belief after each.

    `report(what, observation, stamp)` hears of each rejection and restart once, however often the
    past is replayed.
    """

    def __init__(
        self,
        core: Filter,
        gate: Gate,
        memory: int,
        report: Callable[[str, Observation, int], None],
    ) -> None:
        self.gate = gate
        # The end of the last pause. What is rejected then shows that the prediction went wrong.
        self.resumed: int | None = None
        self._core, self._memory, self._report = core, memory, report
        self._moments: list[_Moment] = []
        self.end: int | None = None  # The latest stamp.
        self._settled = 0  # How many moments have an up-to-date belief.
        self._outlier_gates: dict[Observation, OutlierGate] = {}

    def extend(self, stamp: int, u: Array, density: Array) -> None:
        """Go on to a later stamp, under this input and process noise."""
        moments = self._moments
        if moments and moments[0].stamp < moments[-1].stamp - 2 * self._memory:
            old = bisect_left(moments, moments[-1].stamp - self._memory, key=_STAMP) - 1
            old = max(0, min(old, self._settled - 1))
            del moments[:old]
            self._settled -= old
        moments.append(_Moment(stamp, u, density))
        self.end = stamp

    def insert(self, observation: Observation, signal: Any) -> bool:
        """Add a measurement that is no later than `end`. False if it has this one already.

        One from before the beginning is passed over.
        """
        moments, stamp = self._moments, signal.stamp
        if stamp < moments[0].stamp:
            return True
        index = len(moments) if stamp == self.end else bisect_right(moments, stamp, key=_STAMP)
        same = index
        while same and moments[same := same - 1].stamp == stamp:
            if moments[same].observation is observation:
                return False
        during = moments[index - 1] if moments[index - 1].stamp == stamp else moments[index]
        # Those with one stamp have a fixed order too, so that the order of arrival never matters.
        while moments[index - 1].stamp == stamp and _rank(moments[index - 1]) > observation.rank:
            index -= 1
        moments.insert(index, _Moment(stamp, during.u, during.density, observation, signal))
        self._settled = min(self._settled, index)
        return True

    def input_at(self, stamp: int) -> Array | None:
        """Return the input that leads up to a stamp, if that is between the beginning and `end`."""
        index = bisect_left(self._moments, stamp, key=_STAMP)
        return self._moments[index].u if 0 < index < len(self._moments) else None

    def before(self, stamp: int) -> int:
        """Return the last stamp before one that has an `input_at`."""
        return self._moments[bisect_left(self._moments, stamp, key=_STAMP) - 1].stamp

    def revise(self, since: int, stamp: int, u: Array, density: Array) -> None:
        """Change the input and the noise between two stamps. The second must have an `input_at`."""
        moments = self._moments
        first = max(1, bisect_right(moments, since, key=_STAMP))
        last = bisect_right(moments, stamp, key=_STAMP)
        for moment in moments[first:last]:
            moment.u, moment.density = u, density
        if moments[last - 1].stamp < stamp:
            moments.insert(last, _Moment(stamp, u, density))
        self._settled = min(self._settled, first)

    def belief(self) -> Belief | None:
        """Return the belief at `end`, or None until a measurement has given a start."""
        moments = self._moments
        while (index := self._settled) < len(moments):
            self._settled += 1  # A confirmed jump sets this back.
            if not index:
                continue
            before, moment = moments[index - 1], moments[index]
            moment.belief, moment.doubts = before.belief, before.doubts
            if before.belief and moment.stamp > before.stamp:
                dt = (moment.stamp - before.stamp) / SECOND
                density = self._density_in_doubt(moment) if moment.doubts else moment.density
                moment.belief = self._core.predict(before.belief, moment.u, density, dt)
            if moment.observation:
                self._measure(moment, moment.observation)
        if not (moments and (last := moments[-1]).belief):
            return None
        belief = self._core.summary(last.belief)
        for observation, gate in self._outlier_gates.items():  # A held sample may be true.
            if observation.reopens and (held := gate.held) and held.stamp == last.stamp:
                belief = widened(belief, observation, held.signal, last.u)
        return belief

    def _density_in_doubt(self, moment: _Moment) -> Array:
        """Forget the doubts that have lapsed, and return the noise that suits the others."""
        stamp, patience = moment.stamp, self.gate.patience
        moment.doubts = {k: v for k, v in moment.doubts.items() if not v.lapsed(stamp, patience)}
        doubtful = any(doubt.rejections > 1 for doubt in moment.doubts.values())
        return _DOUBT * moment.density if doubtful else moment.density

    def _measure(self, moment: _Moment, observation: Observation) -> None:
        if moment.belief is None:
            self._start(moment, observation)
            return
        posterior, surprise, dimension = self._core.measure(
            moment.belief, observation, moment.signal, moment.u
        )
        limit = self.gate.limit(dimension) if observation.gated else math.inf
        if observation.abrupt and not math.isnan(surprise):
            if moment.accepted is None:
                self._check_jump(moment, observation, surprise / limit)
            if surprise >= limit:
                if moment.accepted and observation.reopens:
                    posterior = self._core.reopen(
                        moment.belief, observation, moment.signal, moment.u
                    )
                moment.belief = (moment.accepted and posterior) or moment.belief
                return
        if surprise < limit:
            moment.belief = posterior
            if observation in moment.doubts:
                moment.doubts = {k: v for k, v in moment.doubts.items() if k is not observation}
            return

        verdict = "rejected measurements"
        if math.isnan(surprise) and not finite(*self._core.summary(moment.belief)):
            verdict = "restarts" if self._start(moment, observation) else verdict
        elif observation.gated:
            first, _, count = moment.doubts.get(observation, (moment.stamp, moment.stamp, 0))
            moment.doubts = {**moment.doubts, observation: _Doubt(first, moment.stamp, count + 1)}
            lost = moment.stamp - first >= self.gate.patience and count + 1 >= _MIN_REJECTIONS
            lost = lost or moment.stamp == self.resumed
            if lost and self._start(moment, observation, observation.reopens):
                verdict = "restarts"
        self._tell(verdict, moment)

    def _check_jump(self, moment: _Moment, observation: Observation, excess: float) -> None:
        """Show the outlier gate a sample whose NIS is `excess` times the limit.

        The gate sees the innovation: its size in limits, and its largest residual.
        """
        if not (gate := self._outlier_gates.get(observation)):
            steps = _HELD, 0.0
            limits = Limits(steps, max_rate=(math.inf, observation.max_rate), first=steps)
            gate = self._outlier_gates[observation] = OutlierGate(2, limits, self.gate.sigmas)
        values = np.zeros(2)
        if excess > _HELD**2:
            x = self._core.summary(moment.belief).x
            residual = observation.linearize(moment.signal, x, moment.u)[0]
            longest = observation.max_rate * self.gate.patience / SECOND
            values[:] = math.sqrt(min(excess, 1e300)), min(abs(residual).max(), longest)
        moment.accepted = False
        accepted, rejected = gate.check(moment, values)
        gate.last.fill(0.0)  # The correction takes the innovation away.
        for each in accepted:
            each.accepted = True
        if len(accepted) > 1:
            first = bisect_left(self._moments, accepted[0].stamp, key=_STAMP)
            self._settled = min(self._settled, first)
        for _ in range(rejected):
            self._report("rejected measurements", observation, moment.stamp)

    def _tell(self, verdict: str, moment: _Moment) -> None:
        if moment.observation and not moment.reported:
            moment.reported = True
            self._report(verdict, moment.observation, moment.stamp)

    def _start(self, moment: _Moment, observation: Observation, reopen: bool = False) -> bool:
        core, belief = self._core, None
        if reopen:
            belief = core.reopen(moment.belief, observation, moment.signal, moment.u)
        if not belief and observation.can_start(moment.signal):
            belief = core.start(observation, moment.signal, moment.u)
        if belief:
            moment.belief, moment.doubts = belief, {}
        return bool(belief)
