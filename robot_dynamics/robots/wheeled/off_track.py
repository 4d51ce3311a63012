"""Detect that a vehicle has left its track."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.planning.planar.corridor import HALF_WIDTH, Corridor
from robot_dynamics.plant.failures.detector import Context, Detector, Samples


class OffTrack(Detector):
    """A vehicle's side crosses an edge. One that starts beside the track may join it first."""

    kind = "off_track"
    every_step = True

    def __init__(self, context: Context, corridor: Corridor) -> None:
        self._corridor, self._half_width = corridor, HALF_WIDTH * context.model.size
        self._position = context.model.space.slices["position"]
        self._first = corridor.center.nearest(context.x0[self._position])
        self._near = np.zeros(context.count, dtype=np.int64)
        self._entered = np.zeros(context.count, dtype=bool)

    def reset(self, rows: Indices, x: Array) -> None:
        near = np.full(len(rows), self._first)
        self._entered[rows] = self._corridor.margins(x[:, self._position], near) >= 0.0
        self._near[rows], self._sent_away = near, False

    def divert(self, channel: str) -> None:
        """A goal may lie anywhere, but whoever drives with `cmd_vel` must keep to the track."""
        self._sent_away |= channel == "goal_pose"

    def update(self, samples: Samples) -> Mask:
        points = samples.x[..., self._position]
        self._margin = self._corridor.margins(points, self._near) - self._half_width
        entered = self._entered | np.logical_or.accumulate(self._margin >= 0.0)
        self._entered = entered[-1]
        return np.asarray(entered & (self._margin < 0.0) & (not self._sent_away))

    def cause(self, k: int) -> str:
        return "the vehicle left the track"

    def metrics(self, scored: Mask) -> dict[str, Array]:
        return {"track_margin_min": self._margin[scored]}
