"""The cars family."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.plant.failures.detector import Context, Samples
from robot_dynamics.plant.failures.lost_reference import LostReference
from robot_dynamics.plant.failures.tracking_errors import (
    MIN_SPEED,
    TrackingError,
    norms,
    position_coordinates,
)
from robot_dynamics.robots.cars.racing import Track
from robot_dynamics.robots.wheeled.family import Wheeled


class Cars(Wheeled):
    """A wheeled robot that steers."""

    def tracking_detector(self, context: Context) -> LostReference:
        if not isinstance(context.reference, Track):
            return super().tracking_detector(context)
        errors = [*self._twist_errors(context), _Standstill(context)]
        return LostReference(context, position_coordinates(context), errors, held=True)


class _Standstill(TrackingError):
    """A racing car has stopped. No other error shows that, as its reference stops with it."""

    description = "it stands still"

    def reset(self, rows: Indices, x: Array) -> None:
        self._racing = True

    def divert(self, channel: str) -> None:
        self._racing = False

    def update(self, samples: Samples) -> tuple[Array, float]:
        stopped = (norms(samples.wanted[..., -4:-2]) < MIN_SPEED) & self._racing
        return stopped.astype(np.float64), 0.5
