"""Record a filter's innovations as it runs."""

from __future__ import annotations

from array import array
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robot_dynamics.core.signals import UNKNOWN_VARIANCE, Array
from robot_dynamics.estimation.kalman.process_model import Belief
from robot_dynamics.estimation.processes import jointwise
from robot_dynamics.estimation.processes.process import Process
from robot_dynamics.sensors.measurement import MeasurementTerm


@dataclass
class Innovations:
    """One sensor's innovations, decorrelated: each is less what its sample's earlier rows say."""

    stamps: array[int] = field(default_factory=lambda: array("q"))  # of each sample
    sizes: array[int] = field(default_factory=lambda: array("q"))  # its rows
    residuals: array[float] = field(default_factory=lambda: array("d"))
    stds: array[float] = field(default_factory=lambda: array("d"))  # as the filter expects them
    exempt: array[int] = field(default_factory=lambda: array("b"))  # Whether each passes any gate.
    spikes: int = 0  # Samples that were rejected before they reached the filter.

    def add(self, stamp: int, residual: Array, S: Array, exempt: bool) -> None:
        """Add a sample's residual, whose covariance is S."""
        # A sample that was held back has the filter measure those after it again.
        if not len(residual) or (self.stamps and stamp <= self.stamps[-1]):
            return
        try:
            L: Any = np.linalg.cholesky(S)
            whitened, stds = np.linalg.solve(L, residual), L.diagonal()
        except np.linalg.LinAlgError:
            whitened = stds = np.full(len(residual), np.nan)
        self.stamps.append(stamp)
        self.exempt.append(exempt)
        self.sizes.append(len(stds))
        self.residuals.extend((whitened * stds).tolist())
        self.stds.extend(stds.tolist())

    def nis(self) -> Array:
        """Return each sample's normalised innovation squared, which should be about its size."""
        normalised = np.array(self.residuals) / np.array(self.stds)
        return np.add.reduceat(normalised**2, np.cumsum(self.sizes) - self.sizes)


class RecordingFilter:
    """A process's Kalman filter, which also keeps the `innovations` of each term, by channel."""

    def __init__(self, process: Process) -> None:
        self._core, self._process = process.kalman_filter(), process
        self._by_term = {term: Innovations() for term in process.terms.values()}
        self.innovations = {name: self._by_term[term] for name, term in process.terms.items()}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._core, name)

    def measure(self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array) -> Any:
        posterior, nis, size = self._core.measure(belief, term, signal, u)
        if term in self._by_term and (
            linearized := self._process.linearize(belief, term, signal, u)
        ):
            residual, H, R = linearized
            P = belief.P if belief.P.ndim == 2 else jointwise.dense(belief.P)
            rows, S = R.diagonal() < UNKNOWN_VARIANCE, H @ P @ H.T + R
            self._by_term[term].add(signal.stamp, residual[rows], S[rows][:, rows], bool(nis == 0))
        return posterior, nis, size
