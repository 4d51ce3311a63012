"""The filter's recent past, so that a late measurement counts at its stamp."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from robot_dynamics.estimation.kalman import Belief, Kalman
from robot_dynamics.jit import Array
from robot_dynamics.sensors.sensor import Observation
from robot_dynamics.signals import SECOND

_STAMP = attrgetter("stamp")
_MIN_REJECTIONS = 3  # in a row, before a restart
_DOUBT = 300.0  # Process noise grows by this factor from the second rejection in a row.


@dataclass(slots=True)
class _Moment:
    stamp: int
    u: Array  # The input since the moment before.
    density: Array  # The process noise since then.
    observation: Observation | None = None
    signal: Any = None
    # What the filter makes of it:
    belief: Belief | None = None
    doubt: tuple[int, int] | None = None  # When the gate began to reject, and how often it has.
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

    `prior` is what is believed before any measurement. `report(what, stamp)` hears of each
    rejection and restart once, however often the past is replayed.
    """

    def __init__(
        self,
        kalman: Kalman,
        prior: Belief,
        gate: Gate,
        memory: int,
        report: Callable[[str, int], None],
    ) -> None:
        self.gate = gate
        self._kalman, self._prior, self._memory, self._report = kalman, prior, memory, report
        self._moments: list[_Moment] = []
        self._settled = 0  # How many moments have an up-to-date belief.

    @property
    def end(self) -> int | None:
        """The latest stamp."""
        return self._moments[-1].stamp if self._moments else None

    def extend(self, stamp: int, u: Array, density: Array) -> None:
        """Go on to a later stamp, under this input and process noise."""
        moments = self._moments
        if moments and moments[0].stamp < moments[-1].stamp - 2 * self._memory:
            old = bisect_left(moments, moments[-1].stamp - self._memory, key=_STAMP) - 1
            old = max(0, min(old, self._settled - 1))
            del moments[:old]
            self._settled -= old
        moments.append(_Moment(stamp, u, density))

    def insert(self, observation: Observation, signal: Any) -> bool:
        """Add a measurement that is no later than `end`. False if it is older than the memory."""
        moments, stamp = self._moments, signal.stamp
        if stamp < max(moments[0].stamp, moments[-1].stamp - self._memory):
            return False
        index = bisect_right(moments, stamp, key=_STAMP)
        during = moments[index - 1] if moments[index - 1].stamp == stamp else moments[index]
        # Those with one stamp have a fixed order too, so that the order of arrival never matters.
        while moments[index - 1].stamp == stamp and _rank(moments[index - 1]) > observation.rank:
            index -= 1
        moments.insert(index, _Moment(stamp, during.u, during.density, observation, signal))
        self._settled = min(self._settled, index)
        return True

    def belief(self) -> Belief | None:
        """Return the belief at `end`, or None until a measurement has given a start."""
        moments = self._moments
        for index in range(max(self._settled, 1), len(moments)):
            before, moment = moments[index - 1], moments[index]
            moment.belief, moment.doubt = before.belief, before.doubt
            if before.belief and moment.stamp > before.stamp:
                dt = (moment.stamp - before.stamp) / SECOND
                doubtful = before.doubt and before.doubt[1] > 1
                density = _DOUBT * moment.density if doubtful else moment.density
                moment.belief = self._kalman.predict(before.belief, moment.u, density, dt)
            if moment.observation:
                self._measure(moment, moment.observation)
        self._settled = len(moments)
        return moments[-1].belief if moments else None

    def _measure(self, moment: _Moment, observation: Observation) -> None:
        if moment.belief is None:
            self._start(moment, observation)
            return
        rows = observation.linearize(moment.signal, moment.belief.x, moment.u)
        posterior, surprise = self._kalman.correct(moment.belief, *rows)
        if surprise < (self.gate.limit(len(rows[0])) if observation.gated else math.inf):
            moment.belief = posterior
            moment.doubt = None if observation.gated else moment.doubt
            return

        verdict = "rejected measurements"
        if observation.gated:
            since, count = moment.doubt or (moment.stamp, 0)
            moment.doubt = since, count + 1
            lost = moment.stamp - since >= self.gate.patience and count + 1 >= _MIN_REJECTIONS
            if lost and self._start(moment, observation):
                verdict = "restarts"
        if not moment.reported:
            moment.reported = True
            self._report(verdict, moment.stamp)

    def _start(self, moment: _Moment, observation: Observation) -> bool:
        """Believe this measurement alone, if it says enough."""
        x = self._prior.x.copy()
        if not observation.guess(moment.signal, x):
            return False
        rows = observation.linearize(moment.signal, x, moment.u)
        posterior, surprise = self._kalman.correct(Belief(x, self._prior.P), *rows)
        if math.isnan(surprise):
            return False
        moment.belief, moment.doubt = posterior, None
        return True
