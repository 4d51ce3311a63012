"""Low-pass filtering without lag, in the frequency domain."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.core.signals import Array

_ORDER = 4  # of the Butterworth filter, in each direction


def _gain(frequencies: NDArray[Any], cutoff: float) -> Array:
    """Return the gain of a Butterworth filter that is run both ways, and so has no lag."""
    return 1.0 / (1.0 + (frequencies / cutoff) ** (2 * _ORDER))


class Spectrum:
    """Signals as a line and a sine series, in which filters, rates and delays are exact."""

    def __init__(self, time: Array, values: Array, period: float) -> None:
        """`values` is (signals, samples). They are resampled at about this period [s]."""
        self.start, self.duration = time[0], time[-1] - time[0]
        self.steps = max(round(self.duration / period), 2)
        grid = np.linspace(time[0], time[-1], self.steps + 1)
        even = np.array([np.interp(grid, time, row) for row in values])
        self._first, self._slope = even[:, :1], (even[:, -1:] - even[:, :1]) / self.duration
        rest = even - self._first - self._slope * (grid - self.start)
        self._terms = np.fft.rfft(np.hstack((rest, -rest[:, -2:0:-1])), norm="forward")
        self.frequencies = np.arange(self.steps + 1) / (2.0 * self.duration)  # [Hz]

    def grid(self, steps: int) -> Array:
        """Return the times [s] of what `smooth` gives."""
        return self.start + self.duration * np.arange(steps) / steps

    def smooth(self, cutoff: float, steps: int, rates: int = 0, ahead: float = 0.0) -> Array:
        """Return the low-passed signals and their first rates, (1 + rates, signals, steps).

        The values are those of `ahead` [s] after each time of the grid.
        """
        frequencies = self.frequencies[: steps + 1]
        s = 2j * np.pi * frequencies
        terms = self._terms[:, : steps + 1] * (np.exp(s * ahead) * _gain(frequencies, cutoff))
        found = np.array(
            [
                np.fft.irfft(terms * s**k, 2 * steps, norm="forward")[:, :steps]
                for k in range(rates + 1)
            ]
        )
        found[0] += self._first + self._slope * (self.grid(steps) - self.start + ahead)
        found[1:2] += self._slope
        return found


def low_passed(values: Array, cutoff: float) -> Array:
    """Filter even samples as `Spectrum` does. The cut-off is in cycles a sample."""
    steps = values.shape[1]
    return np.fft.irfft(np.fft.rfft(values) * _gain(np.fft.rfftfreq(steps), cutoff), steps)
