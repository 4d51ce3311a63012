"""The outlier gate for readings that can really jump, such as a wheel's speed or a joint's effort.

A filter's innovation cannot tell a spike from a sudden start, and an input has no innovation at
all. The samples that follow tell them apart, so this gate runs ahead of the filter.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.jit import Array, inline, kernel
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


@inline
def _bound_of(i: int, limits: Array, squares: Array, sigmas: float, dt: float) -> float:
    """Return the change of value i that passes at once after dt [s]."""
    bound: float = limits[0, i] + limits[1, i] * dt + sigmas * math.sqrt(squares[i])
    return bound


@kernel
def _accept(
    values: Array, limits: Array, last: Array, squares: Array, sigmas: float, dt: float
) -> bool:
    """Make `values` the `last`, and average their steps into `squares`, if all are within bound."""
    for i in range(len(values)):
        if abs(values[i] - last[i]) > _bound_of(i, limits, squares, sigmas, dt):
            return False
    weight = 1.0 / _STEP_AVERAGING
    for i in range(len(values)):
        square = (values[i] - last[i]) ** 2
        if not math.isnan(square):
            squares[i] += weight * ((square if square < _MAX_SQUARE else _MAX_SQUARE) - squares[i])
        if not math.isnan(values[i]):
            last[i] = values[i]
    return True


@kernel
def _write_bound(limits: Array, squares: Array, sigmas: float, dt: float, out: Array) -> None:
    for i in range(len(out)):
        out[i] = _bound_of(i, limits, squares, sigmas, dt)


class OutlierGate:
    """Hold back a sample that jumps, until later samples show whether the jump is real.

    If the readings return to where they were, the sample was a spike, or one of a burst. If they
    stay, or climb smoothly, it is released with its own stamp, so no motion is lost. The limits
    widen by `sigmas` times the sensor's RMS step between samples. A value that is NaN is ignored.
    """

    def __init__(self, size: int, limits: Limits, sigmas: float) -> None:
        self.sigmas = sigmas
        self.last = np.full(size, np.nan)  # The newest accepted value of each.
        self._limits = np.array([np.broadcast_to(limit, size) for limit in limits], dtype=float)
        self._squares, self._scratch = np.zeros((2, size))
        self._unbounded = np.zeros_like(self._limits)
        self._unbounded[0] = np.inf  # Any step passes.
        self._stamp = self._count = 0  # The newest accepted stamp, and how many have been accepted.
        self._held: deque[_Sample] = deque(maxlen=_MAX_HELD)

    @property
    def held(self) -> Any:
        """The newest signal that awaits a verdict, or None."""
        return self._held[-1].signal if self._held else None

    def jumped(self) -> Mask:
        """Return which values of `held` have jumped."""
        return self._jumped(self._held[-1])

    def check(self, signal: Any, values: Array) -> tuple[list[Any], int]:
        """Return the signals that are accepted now, oldest first, and how many are rejected."""
        stamp, held = signal.stamp, self._held
        if (self._count or held) and stamp <= (held[-1].stamp if held else self._stamp):
            late = _Sample(stamp, values, signal)  # No later sample will confirm its jump.
            return ([], 1) if self._jumped(late).any() else ([signal], 0)
        if self._count and not held and self._take(stamp, values, self._limits):
            return [signal], 0

        sample = _Sample(stamp, values.copy(), signal)
        accepted = self._confirmed_by(sample)
        if not accepted:
            held.append(sample)
            return [], 0
        rejected = len(held) + 1 - len(accepted)
        held.clear()
        for each in accepted:
            self._take(each.stamp, each.values, self._unbounded)
        return [each.signal for each in accepted], rejected

    def _take(self, stamp: int, values: Array, limits: Array) -> bool:
        dt = abs(stamp - self._stamp) / SECOND
        if taken := _accept(values, limits, self.last, self._squares, self.sigmas, dt):
            self._stamp, self._count = stamp, self._count + 1
        return taken

    def _bound(self, nanoseconds: int) -> Array:
        """Return the change that passes at once after this time. The next call overwrites it."""
        dt = abs(nanoseconds) / SECOND
        _write_bound(self._limits, self._squares, self.sigmas, dt, self._scratch)
        return self._scratch

    def _change(self, sample: _Sample) -> Array:
        return np.abs(sample.values - (self.last if self._count else 0.0))

    def _jumped(self, sample: _Sample) -> Mask:
        bound = self._bound(sample.stamp - self._stamp) if self._count else self._limits[3]
        return self._change(sample) > bound

    def _travel(self, nanoseconds: int) -> Array:
        """Return the change that `max_rate` allows in this time."""
        travel: Array = self._limits[2] * (max(abs(nanoseconds), 1) / SECOND)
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
