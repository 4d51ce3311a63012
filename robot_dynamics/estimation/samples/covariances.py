"""Repair the covariances that messages claim."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from robot_dynamics.core.signals import EMPTY, UNKNOWN_VARIANCE, Array
from robot_dynamics.sensors.measurement import MIN_VARIANCE
from robot_dynamics.sensors.sensor import Sensor

_ROUNDING = 1e-5  # of a correlation, as single precision leaves it


class _Field:
    """One covariance of a sensor's messages, or its variances alone."""

    def __init__(self, name: str, stds: list[float]) -> None:
        self.name = name
        self._usual = np.maximum(np.square(stds), MIN_VARIANCE)
        self.seen, self.claim = EMPTY, b""  # The last claim, and its bytes.
        self.repaired: Array | None = None  # What stands for it, if it is bad.
        self._valid = EMPTY  # The last variances that were valid.

    def check(self, C: Array) -> str:
        """Take a new claim, and say what is wrong with it."""
        self.claim, self.repaired = C.tobytes(), None
        claimed = C.diagonal() if C.ndim == 2 else C
        if not C.size or np.isnan(C).any():  # The signal is then dropped as a whole.
            return ""
        good, fault = claimed > 0, ""
        if len(self._valid) != len(claimed):
            self._valid = np.resize(self._usual, len(claimed))
        self._valid = variances = np.where(good, np.minimum(claimed, UNKNOWN_VARIANCE), self._valid)
        if not good.all():
            fault = "has a negative variance" if claimed.min() < 0 else "has a zero variance"
        measured = good & (claimed < UNKNOWN_VARIANCE)
        repaired = np.diag(variances) if C.ndim == 2 else variances
        if np.count_nonzero(C) > np.count_nonzero(claimed) and measured.any():
            square, stds = np.ix_(measured, measured), np.sqrt(variances[measured])
            if flaw := _flaw(C[square] / np.outer(stds, stds)):
                fault = fault or flaw
            else:
                repaired[square] = C[square]
        if fault or not measured.all():
            self.repaired = repaired
        return fault


def _flaw(correlations: Array) -> str:
    if not np.abs(correlations).max() < 1.0 + _ROUNDING:
        return "is not positive definite"
    if np.abs(correlations - correlations.T).max() > _ROUNDING:
        return "is not symmetric"
    return "is not positive definite" * bool(np.linalg.eigvalsh(correlations)[0] < -_ROUNDING)


class Covariances:
    """Repairs a sensor's covariances, and calls `report(field, fault)` for each new bad one.

    A variance that is zero, which in ROS says that it is not known, or negative gives way to the
    last valid one, or else to the noise that the scenario gives the sensor. Correlations that
    cannot be are left out.
    """

    def __init__(self, sensor: Sensor, report: Callable[[str, str], None]) -> None:
        usual: dict[str, list[float]] = {}
        for name, _, std in sensor.noise_fields.values():
            usual.setdefault(name, []).extend(std if isinstance(std, list) else [std] * 3)
        self._report, self._fields = report, [_Field(*item) for item in usual.items()]

    def repair(self, signal: Any) -> Any:
        """Return the signal, or a copy with valid covariances."""
        for field in self._fields:
            C = getattr(signal, field.name)
            if C is not field.seen:  # Offline, a sensor sends one array again and again.
                field.seen = C
                if C.tobytes() != field.claim and (fault := field.check(C)):
                    self._report(field.name, fault)
            if field.repaired is not None:
                signal = copy.copy(signal)
                setattr(signal, field.name, field.repaired)
        return signal
