"""Detect that a robot has crashed into one of the scenario's obstacles."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.plant.failures.detector import Context, Detector, Samples, previous

_TOLERATED_DEPTH = 0.05  # as a share of the smallest obstacle's radius


class ObstacleCrash(Detector):
    """A robot enters an obstacle. One that starts inside may leave it first."""

    kind = "crash"
    every_step = True

    def __init__(self, context: Context) -> None:
        self._model, self._obstacles = context.model, context.reference.obstacles
        self._depth = _TOLERATED_DEPTH * self._obstacles[:, -1].min()
        self._inside = np.zeros(context.count)

    def reset(self, rows: Indices, x: Array) -> None:
        self._inside[rows] = self._clearances(x) < -self._depth

    def update(self, samples: Samples) -> Mask:
        x = samples.x
        self._clearance = self._clearances(x.reshape(-1, x.shape[2])).reshape(x.shape[:2])
        inside = self._clearance < -self._depth
        return inside & (previous(inside.astype(np.float64), self._inside) == 0.0)

    def cause(self, k: int) -> str:
        return "the robot crashed into an obstacle"

    def metrics(self, scored: Mask) -> dict[str, Array]:
        return {"clearance_min": self._clearance}

    def _clearances(self, xs: Array) -> Array:
        pieces = np.array_split(xs, 1 + len(xs) // 200)  # Their slopes come too, and are large.
        gaps = (self._model.clearances(piece, self._obstacles)[0] for piece in pieces)
        return np.concatenate([gap.min(axis=1, initial=np.inf) for gap in gaps])
