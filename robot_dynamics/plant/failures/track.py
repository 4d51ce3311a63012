"""Leaving a track."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.jit import Indices, kernel
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.model import Model
from robot_dynamics.planning.planar.circuit import HALF_WIDTH, nearest
from robot_dynamics.planning.planar.curves import Curve
from robot_dynamics.plant.failures.detector import Detector, Samples

_X, _Y, _HEADING, _RIGHT, _LEFT = range(5)  # The columns of a track's table.


@kernel
def _room(track: Array, closed: bool, near: Indices, points: Array, out: Array) -> None:
    """Set how far inside the nearer edge each point is. Each copy's search walks on from `near`."""
    rows = len(track) - closed
    for n in range(points.shape[1]):
        i = near[n]
        for k in range(len(points)):
            x, y = points[k, n, 0], points[k, n, 1]
            for way in (1, -1):
                while closed or 0 <= i + way < rows:
                    here, there = track[i], track[(i + way) % rows]
                    gap = math.hypot(x - here[_X], y - here[_Y])
                    if not math.hypot(x - there[_X], y - there[_Y]) < gap:
                        break
                    i = (i + way) % rows
            at = track[i]
            left = math.cos(at[_HEADING]) * (y - at[_Y]) - math.sin(at[_HEADING]) * (x - at[_X])
            out[k, n] = min(at[_RIGHT] + left, at[_LEFT] - left)
        near[n] = i


class OffTrack(Detector):
    """A vehicle's side crosses an edge. One that starts beside the track may join it first."""

    kind = "off_track"
    margin: Array  # (T, N) [m] in the last update

    def __init__(
        self, model: Model, count: int, start: Array, corridor: tuple[Curve, Array, bool]
    ) -> None:
        curve, widths, self._closed = corridor
        self._track = np.column_stack((curve.points, curve.heading, widths))
        self._position, self._half_width = model.space.slices["position"], HALF_WIDTH * model.size
        self._first = nearest(curve, start[self._position])
        self._near, self._entered = np.zeros(count, dtype=np.int64), np.zeros(count, dtype=bool)

    def reset(self, rows: Indices, x: Array) -> None:
        near = np.full(len(rows), self._first)
        self._entered[rows] = self._rooms(x[None], near)[0] >= 0.0
        self._near[rows], self._sent_away = near, False

    def divert(self, channel: str) -> None:
        """A goal may lie anywhere. Whoever drives with `cmd_vel` is to keep to the track."""
        self._sent_away |= channel == "goal_pose"

    def update(self, samples: Samples) -> Mask:
        self.margin = self._rooms(samples.x, self._near) - self._half_width
        entered = self._entered | np.logical_or.accumulate(self.margin >= 0.0)
        self._entered = entered[-1]
        return np.asarray(entered & (self.margin < 0.0) & (not self._sent_away))

    def cause(self, k: int) -> str:
        return "the vehicle left the track"

    def _rooms(self, x: Array, near: Indices) -> Array:
        out = np.empty(x.shape[:2])
        _room(self._track, self._closed, near, np.ascontiguousarray(x[..., self._position]), out)
        return out
