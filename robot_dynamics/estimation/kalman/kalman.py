"""The error-state Kalman filter."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.estimation.kalman.correction import Innovation
from robot_dynamics.estimation.kalman.process_model import Belief, ProcessModel, make_belief
from robot_dynamics.sensors.measurement import MeasurementTerm

_MAX_FIRST_NIS = 100.0  # against the prior, of a first sample that may be an outlier
_SHARP = 100.0  # A predicted variance over the sensor's, beyond which a correction is iterated.
_ITERATIONS = 10


class Kalman:
    """Predicts with a process, and corrects with the measurement term of any sensor.

    NIS is the normalised innovation squared. It is NaN if a correction has failed.
    """

    def __init__(self, process: ProcessModel) -> None:
        self.process, self.predict = process, process.predict
        self._innovation = functools.cache(functools.partial(Innovation, process.space))

    def correct(self, belief: Belief, residual: Array, H: Array, R: Array) -> tuple[Belief, float]:
        """Return the posterior and the NIS of a linearised measurement."""
        innovation, x, P = self._innovation(len(residual)), belief.x.copy(), belief.P.copy()
        innovation.residual[...], innovation.H[...], innovation.R[...] = residual, H, R
        nis = innovation.correct(x, P)
        return self.process.after_correction(belief, make_belief((x, P))), nis

    def measure(
        self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        """Return the posterior, the NIS and the dimension of a sensor's signal."""
        if update := self.process.updates.get(term):
            return update(self, belief, signal, u)
        residual, H, R = term.linearize(signal, belief.x, u)
        if term.iterated and (((H @ belief.P) * H).sum(axis=1) > _SHARP * R.diagonal()).any():
            residual, H = self._relinearised(belief, term, signal, u) or (residual, H)
        return *self.correct(belief, residual, H, R), len(residual)

    def _relinearised(
        self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array
    ) -> tuple[Array, Array] | None:
        """Return the iterated EKF's residual and H, unless its Gauss-Newton steps do not settle."""
        space, (x, P) = self.process.space, belief
        offset = np.zeros(space.tangent_size)
        for _ in range(_ITERATIONS):
            residual, H, R = term.linearize(signal, space.plus(x, offset)[0], u)
            residual, S = residual + H @ offset, H @ P @ H.T + R
            if not np.isfinite(S).all():
                break
            last, offset = offset, P @ H.T @ np.linalg.lstsq(S, residual, None)[0]
            if ((H @ (offset - last)) ** 2 < R.diagonal()).all():
                return residual, H
        return None

    def start(self, term: MeasurementTerm, signal: Any, u: Array) -> Belief | None:
        """Return the belief from this signal alone, or None if that fails."""
        guess = self.process.first_belief(term, signal, u)
        posterior, nis, _ = self.measure(guess, term, signal, u)
        if term.abrupt and nis > _MAX_FIRST_NIS:  # The next samples will show if it was true.
            return guess
        return None if math.isnan(nis) else posterior

    def reacquire(
        self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array
    ) -> Belief | None:
        """Return a belief that follows this signal in all that it measures, and keeps the rest."""
        wide = self.process.widen(belief, term, signal, u)
        posterior, nis, _ = self.measure(wide, term, signal, u)
        return None if math.isnan(nis) else posterior

    def summary(self, belief: Belief) -> Belief:
        """Return a belief's mean and covariance. For a Gaussian, that is the belief itself."""
        return belief
