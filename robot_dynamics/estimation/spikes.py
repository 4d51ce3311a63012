"""A gate for readings that may really change at once, such as a wheel's speed.

A filter's prediction cannot tell a spike from a sudden start. The samples that follow can.
"""

from __future__ import annotations

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.signals import SECOND, Array

# A robot's speed [m/s] or turn rate [rad/s] changes by at most _BRISK a second, and for longer
# than a jolt of _JOLT by at most _SUSTAINED a second.
_BRISK, _JOLT, _SUSTAINED = 20.0, 1.5, 8.0
_SHORTEST_STEP = 0.01  # [s] that any two samples are allowed, however close their stamps are
_LARGE_STEP = 0.5  # A lone sample that is this far from both its neighbours is a spike,
_SLOW, _STEP_GROWTH = 0.3, 5.0  # and by this much more for each second beyond _SLOW between them.
_FIRST_STEP = SECOND // 2  # in which the first sample is taken to have been reached from rest
_LARGEST_FIRST_STD = 0.2  # that is believed of a claim, which may be a placeholder
_MEMORY = 20  # samples, over which the usual step between two is averaged
_RAMP = 0.4, 2.5  # The ratio of two steps in a row of a smooth change.
_MOST_HELD = 1000
_WINDOW, _REFRESH = 128, 16  # samples from which the noise is measured, and between two measurings
_MEDIAN_TO_STD = 1.4826 / math.sqrt(6.0)  # for second differences of white noise


class _Sample(NamedTuple):
    stamp: int
    values: Array
    signal: Any


class SpikeGate:
    """Hold back a sample that has changed faster than a robot can, until later ones explain it.

    If the readings return to where they were, it was a spike, or one of a burst. If they stay until
    a robot could have got there, or climb smoothly, it was real. It is then released with its own
    stamp, so no motion is lost. Values are in m/s or rad/s; scale any other to match.
    """

    def __init__(self, sigmas: float) -> None:
        self._sigmas = sigmas
        self._last: _Sample | None = None  # The newest that was believed.
        self._believed = 0
        self._held: deque[_Sample] = deque(maxlen=_MOST_HELD)
        self._steps = np.empty(0)  # The mean square of the step between two samples.

    def take(self, signal: Any, values: Array, variances: Array) -> tuple[list[Any], int]:
        """Return the signals that are now believed, and how many have proved to be outliers."""
        sample = _Sample(signal.stamp, values, signal)
        if self._last is None:
            self._last = _Sample(signal.stamp - _FIRST_STEP, np.zeros_like(values), None)
            self._steps = 2.0 * np.minimum(variances, _LARGEST_FIRST_STD**2)
        held, last = self._held, self._last
        if self._near(sample, last):
            if not held and self._jumps(last, sample).any():
                held.append(sample)
                return [], 0
            lone = len(held) == 1 and self._is_peak(last, held[0], sample)
            passed = self._leading_to(sample) if held and not lone else [sample]
        elif sample.stamp < last.stamp:
            return [], 1
        elif self._ends_ramp(sample):
            passed = [held[-2], held[-1], sample]
        elif self._outvotes(sample):
            passed = self._leading_to(sample)
        else:
            held.append(sample)
            return [], 0
        if sample.stamp < last.stamp:
            return [signal], 0
        outliers = len(held) + 1 - len(passed)
        held.clear()
        for each in passed:
            if self._believed:
                self._steps += ((each.values - last.values) ** 2 - self._steps) / _MEMORY
            last, self._believed = each, self._believed + 1
        self._last = last
        return [each.signal for each in passed], outliers

    def _allowance(self, nanoseconds: int) -> Array:
        dt = max(abs(nanoseconds) / SECOND, _SHORTEST_STEP)
        return min(_BRISK * dt, _JOLT + _SUSTAINED * dt) + self._sigmas * np.sqrt(self._steps)

    def _near(self, a: _Sample, b: _Sample) -> bool:
        return bool((np.abs(a.values - b.values) <= self._allowance(a.stamp - b.stamp)).all())

    def _jumps(self, a: _Sample, b: _Sample) -> Array:
        """Return the sign of each step that is large enough to need a second sample."""
        step = b.values - a.values
        least = _LARGE_STEP + _STEP_GROWTH * max(0.0, (b.stamp - a.stamp) / SECOND - _SLOW)
        large = np.abs(step) > least + self._sigmas * np.sqrt(self._steps)
        signs: Array = np.sign(step) * (large & (self._believed > 0 and b.stamp > a.stamp))
        return signs

    def _is_peak(self, before: _Sample, sample: _Sample, after: _Sample) -> bool:
        return bool((self._jumps(before, sample) * self._jumps(sample, after) < 0).any())

    def _leading_to(self, sample: _Sample) -> list[_Sample]:
        """Return the held samples that join on to a believed one without a jump, and that one."""
        chain, step = [sample], sample.stamp - self._held[-1].stamp
        allowance = self._allowance(step)
        for earlier in reversed(self._held):
            if (np.abs(earlier.values - chain[-1].values) <= allowance).all():
                chain.append(earlier)
        return chain[::-1]

    def _outvotes(self, sample: _Sample) -> bool:
        """Tell whether more samples agree with this one than have been believed since the start."""
        enough = max(self._believed, 1)
        return enough <= min(len(self._held), _MEMORY) and len(self._leading_to(sample)) > enough

    def _ends_ramp(self, sample: _Sample) -> bool:
        """Tell whether each value that jumped has made three like steps in a row, as in a flip."""
        if len(self._held) != 2 or self._last is None:
            return False
        steps = np.diff([each.values for each in (self._last, *self._held, sample)], axis=0)
        jumped = (np.abs(steps) > self._allowance(sample.stamp - self._held[1].stamp)).any(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = steps[1:, jumped] / steps[:-1, jumped]
        return bool(jumped.any() and ((ratios > _RAMP[0]) & (ratios < _RAMP[1])).all())


class NoiseMeter:
    """Measure a sensor's white noise from its own samples, whatever its messages claim.

    Second differences remove smooth motion, and their median ignores steps.
    """

    def __init__(self, size: int) -> None:
        self._values: deque[Array] = deque(maxlen=_WINDOW)
        self._count = 0
        self._measured, self._least = np.zeros(size), np.zeros(size)

    def variances(self, values: Array, claimed: Array) -> Array:
        """Take a sample. Return the claimed variances, or measured ones where clearly larger."""
        self._values.append(values)
        self._count += 1
        if self._count % _REFRESH == 0:
            bends = np.abs(np.diff(np.array(self._values), 2, axis=0))
            self._measured = (_MEDIAN_TO_STD * np.median(bends, axis=0)) ** 2
            self._least = self._measured / (1.0 + 6.0 / math.sqrt(len(bends))) ** 2
        return np.where(claimed < self._least, self._measured, claimed)
