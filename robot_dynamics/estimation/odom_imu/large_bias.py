"""Finding a gyro bias that is far larger than its prior, on a robot that has not yet stood still.

The filter would take so large a disagreement between the gyro and the wheels for skid. A least
squares fit to all recent windows tells them apart: skid grows with the turn, and a bias does not.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.signals import Array

MARGIN = 4.0  # Each window's noise counts this many times, since errors last for several windows.
_MEMORY, _FEWEST = 50, 5  # windows
_WIDENINGS = (1.0, 3.0, 10.0, 30.0)  # The factors on the prior that are tried.
_LOG_ODDS = 3.0  # by which a wider prior must explain the windows better than the given one


class BiasFit(NamedTuple):
    """A fit of the gyro's bias, the wheels' turn error and their pull, in that order."""

    stds: Array | None = None  # (3,), of their prior
    products: Array = np.zeros((4, 4))  # The weighted sum of each row's outer product.
    windows: float = 0.0
    widened: bool = False  # Whether the given prior has ever been refuted.

    def extended(self, row: Array, variance: float, stds: Array) -> BiasFit:
        """Add a window. Its row is three regressors, then the gyro's turn less the wheels'."""
        kept = 1.0 - 1.0 / _MEMORY
        fit = self._replace(
            stds=stds if self.stds is None else self.stds,
            products=kept * self.products + np.outer(row, row) / variance,
            windows=kept * self.windows + 1.0,
        )
        return fit._replace(widened=self.widened or (fit.windows > _FEWEST and fit._widening() > 1))

    def estimate(self) -> tuple[Array, Array]:
        """Return the mean (3,) and the covariance under the prior that fits best."""
        return self._solved(self._widening(), self._misfit())[:2]

    def _widening(self) -> float:
        misfit = self._misfit()
        return max(_WIDENINGS, key=lambda k: self._solved(k, misfit)[2] - _LOG_ODDS * (k > 1))

    def _misfit(self) -> float:
        """Return the factor by which the windows' variances have proved too small."""
        residual = np.append(self._solved(_WIDENINGS[-1], 1.0)[0], -1.0)
        return max(1.0, MARGIN**2 * float(residual @ self.products @ residual) / self.windows)

    def _solved(self, widening: float, misfit: float) -> tuple[Array, Array, float]:
        """Return the mean, the covariance and the log of the marginal likelihood."""
        assert self.stds is not None
        stds, products = self.stds * (widening, 1.0, widening), self.products / misfit
        scales = np.outer(stds, stds)
        information = np.eye(3) + scales * products[:3, :3]
        covariance = scales * np.linalg.inv(information)
        mean = covariance @ products[:3, 3]
        fitness = float(mean @ products[:3, 3]) - math.log(np.linalg.det(information))
        return mean, covariance, 0.5 * fitness
