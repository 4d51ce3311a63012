"""The filter's recent past, so that a late measurement counts at its stamp."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import SECOND, finite
from robot_dynamics.estimation.kalman import Belief, widened
from robot_dynamics.sensors.sensor import Observation

_STAMP = attrgetter("stamp")
_MIN_REJECTIONS = 3  # in a row, before a restart
_DOUBT = 300.0  # Process noise grows by this factor from the second rejection in a row.
_MISSED = 4  # samples of a doubted sensor, beyond the gate's patience, after which it has gone
# An abrupt sensor's sample is held back if its normalised innovation squared is this many times the
# gate's limit, and that many times as large as the sensor's recent jumps.
_HELD, _COMPARABLE = 4.0, 9.0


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


class _Jumps(NamedTuple):
    """The recent past of an abrupt sensor. Sizes are normalised innovations squared."""

    held: tuple[tuple[_Moment, float], ...] = ()  # Samples that await a verdict, with their sizes.
    size: float = 0.0  # Of the last jumps that were believed,
    stamp: int = 0  # and when that was.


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
    jumps: Mapping[Observation, _Jumps] = field(default_factory=dict)
    confirmed: bool = False  # Whether a later sample has shown that this one is no outlier.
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
            moment.belief, moment.doubts, moment.jumps = before.belief, before.doubts, before.jumps
            if before.belief and moment.stamp > before.stamp:
                dt = (moment.stamp - before.stamp) / SECOND
                density = self._density_in_doubt(moment) if moment.doubts else moment.density
                moment.belief = self._core.predict(before.belief, moment.u, density, dt)
            if moment.observation:
                self._measure(moment, moment.observation)
        if not (moments and (last := moments[-1]).belief):
            return None
        belief = self._core.summary(last.belief)
        for observation, jumps in last.jumps.items():  # A sample that is held back may be true.
            if jumps.held and observation.reopens and jumps.held[-1][0].stamp == last.stamp:
                belief = widened(belief, observation, jumps.held[-1][0].signal, last.u)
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
        if observation.abrupt and surprise >= limit:
            self._jump(moment, observation, posterior, surprise, limit)
            return
        if surprise < limit:
            if observation in moment.jumps:
                self._after_jumps(moment, observation)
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

    def _jump(
        self, moment: _Moment, observation: Observation, posterior: Any, size: float, limit: float
    ) -> None:
        """Take a sample of an abrupt sensor that fails the gate, or hold it back."""
        jumps, patience = moment.jumps.get(observation, _Jumps()), self.gate.patience
        recent = jumps.size if moment.stamp - jumps.stamp < patience else 0.0
        if not moment.confirmed and size > max(_HELD * limit, _COMPARABLE * recent):
            lasted = moment.stamp - jumps.held[0][0].stamp if jumps.held else 0
            if not lasted or lasted < min(self._time_to_jump(moment, observation), patience):
                held = (*jumps.held, (moment, size))
                moment.jumps = {**moment.jumps, observation: jumps._replace(held=held)}
                return
            moment.confirmed = True
        for earlier, its_size in jumps.held:
            if its_size < _COMPARABLE * size and not earlier.confirmed:
                earlier.confirmed = True
                self._settled = min(
                    self._settled, bisect_left(self._moments, earlier.stamp, key=_STAMP)
                )
            elif not earlier.confirmed:
                self._tell("rejected measurements", earlier)
        if observation.reopens:
            posterior = self._core.reopen(moment.belief, observation, moment.signal, moment.u)
        moment.belief = posterior or moment.belief
        jumps = _Jumps((), max(size, 0.5 * recent), moment.stamp)
        moment.jumps = {**moment.jumps, observation: jumps}

    def _time_to_jump(self, moment: _Moment, observation: Observation) -> float:
        """Return the least time [ns] in which the robot could have come to give this sample."""
        x = self._core.summary(moment.belief).x
        residual = observation.linearize(moment.signal, x, moment.u)[0]
        return float(abs(residual).max()) / observation.max_rate * SECOND

    def _after_jumps(self, moment: _Moment, observation: Observation) -> None:
        """A sample that agrees with the prediction shows that the held ones were outliers."""
        jumps = moment.jumps[observation]
        for earlier, _ in jumps.held:
            self._tell("rejected measurements", earlier)
        moment.jumps = {k: v for k, v in moment.jumps.items() if k is not observation}
        if moment.stamp - jumps.stamp < self.gate.patience:
            moment.jumps[observation] = jumps._replace(held=())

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
            moment.belief, moment.doubts, moment.jumps = belief, {}, {}
        return bool(belief)
