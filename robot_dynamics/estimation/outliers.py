"""The outlier gate for readings that can really jump, such as a wheel's speed or a joint's effort.

A filter's innovation cannot tell a spike from a sudden start, and an input has no innovation at
all. The samples that follow tell them apart, so this gate runs ahead of the filter.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import SECOND, Mask

_STEP_AVERAGING = 20  # samples, over which the mean square step is averaged
_KEPT_SHARE = 1 / 3  # of a jump, that a later sample must keep to confirm it
_RAMP_RATIOS = 0.4, 2.5  # between two consecutive steps of a smooth change
_MAX_HELD = 1000  # samples
_MAX_SQUARE = 1e12  # of one step in the mean square, which must stay finite


class Limits(NamedTuple):
    """How fast a sensor's values can change. Each limit is one number, or one for each value."""

    step: Any  # A change of up to step + rate · dt [unit] passes at once.
    rate: Any = 0.0  # [unit/s]
    max_rate: Any = math.inf  # [unit/s]. A larger change must last as long as it takes at this.
    first: Any = math.inf  # [unit]. A first sample that is larger needs a second one too.


class _Sample(NamedTuple):
    stamp: int
    values: Array
    signal: Any


class OutlierGate(Record):
    """Hold back a sample that jumps, until later samples show whether the jump is real.

    If the readings return to where they were, the sample was a spike, or one of a burst. If they
    stay, or climb smoothly, it is released with its own stamp, so no motion is lost. The limits
    widen by `sigmas` times the sensor's RMS step between samples. A value that is NaN is ignored.
    """

    values: Array  # Those of the sample that `passes` is to judge.
    last: Array  # The newest accepted value of each.
    _sigmas: float
    _step: Array
    _rate: Array
    _squares: Array  # The mean square step of each.
    _bounds: Array
    _stamp: int  # The newest accepted stamp,
    _count: int  # and how many have been accepted.
    _holding: bool

    def __init__(self, size: int, limits: Limits, sigmas: float) -> None:
        self._sigmas, self.last = sigmas, np.full(size, np.nan)
        rows = np.empty((len(limits), size))
        for row, limit in zip(rows, limits, strict=True):
            row[:] = limit
        self._step, self._rate, self._max_rate, self._first = rows
        self.values, self._squares, self._bounds = np.zeros((3, size))
        self._held: deque[_Sample] = deque(maxlen=_MAX_HELD)

    @property
    def held(self) -> Any:
        """The newest signal that awaits a verdict, or None."""
        return self._held[-1].signal if self._held else None

    def jumped(self) -> Mask:
        """Return which values of `held` have jumped."""
        return self._jumped(self._held[-1])

    @method
    def passes(self, stamp: int) -> bool:
        """Accept `values` if they follow the last without a jump. Otherwise `check` must decide."""
        if self._holding or not self._count or stamp <= self._stamp:
            return False
        self._set_bounds(stamp - self._stamp)
        values, last, bounds = self.values, self.last, self._bounds
        for i in range(len(values)):
            if abs(values[i] - last[i]) > bounds[i]:
                return False
        self._accept(stamp)
        return True

    def check(self, signal: Any, values: Array) -> tuple[list[Any], int]:
        """Return the signals that are accepted now, oldest first, and how many are rejected."""
        stamp, held, self.values[:] = signal.stamp, self._held, values
        if self.passes(stamp):
            return [signal], 0
        sample = _Sample(stamp, self.values.copy(), signal)
        if (self._count or held) and stamp <= (held[-1].stamp if held else self._stamp):
            # No later sample will confirm the jump of a late one.
            return ([], 1) if self._jumped(sample).any() else ([signal], 0)

        accepted = self._confirmed_by(sample)
        self._holding = not accepted
        if not accepted:
            held.append(sample)
            return [], 0
        rejected = len(held) + 1 - len(accepted)
        held.clear()
        for each in accepted:
            self.values[:] = each.values
            self._accept(each.stamp)
        return [each.signal for each in accepted], rejected

    @method
    def _accept(self, stamp: int) -> None:
        """Make `values` the `last`, and average their steps into the mean squares."""
        values, last, squares = self.values, self.last, self._squares
        for i in range(len(values)):
            square = (values[i] - last[i]) * (values[i] - last[i])
            if not math.isnan(square):
                squares[i] += 1.0 / _STEP_AVERAGING * (min(square, _MAX_SQUARE) - squares[i])
            if not math.isnan(values[i]):
                last[i] = values[i]
        self._stamp = stamp
        self._count += 1

    @method
    def _set_bounds(self, nanoseconds: int) -> None:
        dt, bounds, squares = abs(nanoseconds) / SECOND, self._bounds, self._squares
        step, rate, sigmas = self._step, self._rate, self._sigmas
        for i in range(len(bounds)):
            bounds[i] = step[i] + rate[i] * dt + sigmas * math.sqrt(squares[i])

    def _bound(self, nanoseconds: int) -> Array:
        """Return the change that passes at once after this time. The next call overwrites it."""
        self._set_bounds(nanoseconds)
        return self._bounds

    def _change(self, sample: _Sample) -> Array:
        return np.abs(sample.values - (self.last if self._count else 0.0))

    def _jumped(self, sample: _Sample) -> Mask:
        bound = self._bound(sample.stamp - self._stamp) if self._count else self._first
        return self._change(sample) > bound

    def _travel(self, nanoseconds: int) -> Array:
        """Return the change that `max_rate` allows in this time."""
        travel: Array = self._max_rate * (max(abs(nanoseconds), 1) / SECOND)
        return travel

    def _confirmed_by(self, sample: _Sample) -> list[_Sample]:
        """Return the samples that a new one shows to be real, itself among them, or else none."""
        if not (jumped := self._jumped(sample)).any():
            return self._leading_to(sample)
        if self._ends_ramp(sample):
            return [*self._held, sample]
        reachable = (self._change(sample) <= self._travel(sample.stamp - self._stamp))[jumped].all()
        # At the start, more samples may agree with this one than with those that were accepted.
        if reachable or self._count <= min(len(self._held), _STEP_AVERAGING):
            chain = self._leading_to(sample)
            if len(chain) > (1 if reachable else max(1, self._count)):
                return chain
        return []

    def _leading_to(self, sample: _Sample) -> list[_Sample]:
        """Return the held samples that join on to a new one without a jump, and that one."""
        chain = [sample]
        step = sample.stamp - self._held[-1].stamp if self._held else 0
        for earlier in reversed(self._held):
            jump = np.maximum(self._change(earlier), self._change(chain[-1]))
            leeway = np.minimum(self._travel(step), (1.0 - _KEPT_SHARE) * jump)
            apart = np.abs(earlier.values - chain[-1].values)
            if not (apart > np.fmax(self._bound(step), leeway)).any():
                chain.append(earlier)
        return chain[::-1]

    def _ends_ramp(self, sample: _Sample) -> bool:
        """Tell whether each value that jumped has made three like steps in a row, as in a flip."""
        if len(self._held) != 2:
            return False
        steps = np.diff([self.last, *(each.values for each in (*self._held, sample))], axis=0)
        steps = steps[:, self._jumped(sample)]
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = steps[1:] / steps[:-1]
        return bool(((ratios > _RAMP_RATIOS[0]) & (ratios < _RAMP_RATIOS[1])).all())
