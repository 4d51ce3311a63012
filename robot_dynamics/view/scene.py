"""What a run looks like at one moment, as shapes."""

from __future__ import annotations

import copy
from collections import deque
from typing import Any

import numpy as np

from robot_dynamics.geometry.shapes import Color, Shape
from robot_dynamics.parts.part import ESTIMATE, PREDICTION, REFERENCE, TRUE_STATE, Health
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.scenario.build import Stack
from robot_dynamics.signals import SECOND, Odometry, finite

_REFERENCE: Color = (0.2, 0.75, 0.35, 1.0)
_TRAIL: Color = (0.2, 0.5, 0.95, 1.0)
_ESTIMATE: Color = (1.0, 0.75, 0.1, 0.6)
_PREDICTION: Color = (0.55, 0.3, 0.85, 1.0)
_TRAIL_PERIOD, _TRAIL_LENGTH = SECOND // 15, 450
_LINE = (0.006, 0.0, 0.0)


class Scene(Recorder):
    """A recorder that can also draw the present."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self._reference = copy.copy(stack.reference)
        self._live = {channel.name for channel in stack.reference.inputs}
        predictions = (c for part in stack.parts for c in part.outputs if c.name == PREDICTION)
        self.inputs = (*self.inputs, *predictions, *stack.reference.inputs)

    def prepare(self) -> None:
        self._reference.prepare()

    def reset(self) -> None:
        super().reset()
        self._reference.reset()
        self._trail: deque[list[float]] = deque(maxlen=_TRAIL_LENGTH)
        self._trail_due = 0

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel in self._live:
            self._reference.receive(channel, signal, now, Health())  # The plant reports faults.
            return
        if channel == PREDICTION:
            self.latest[channel] = signal
            return
        super().receive(channel, signal, now)
        if channel == TRUE_STATE and signal.stamp >= self._trail_due:
            self._trail_due = signal.stamp + _TRAIL_PERIOD
            self._trail.append(signal.position[:3].tolist())

    def shapes(self) -> list[Shape]:
        """Return the robot, its reference and trail, and the estimate's 3σ ellipsoid."""
        latest = self.latest
        if TRUE_STATE not in latest:
            return []
        x = latest[TRUE_STATE].position
        shapes = self._model.shapes(x)
        shapes.append(Shape("trail", "line", _LINE, _TRAIL, points=[*self._trail, x[:3].tolist()]))
        preview = self._reference.preview(self.now / SECOND)
        if len(preview) > 1:
            shapes.append(Shape("reference", "line", _LINE, _REFERENCE, points=preview.tolist()))
        if REFERENCE in latest:
            target = latest[REFERENCE].poses[0, 0, :3]
            shapes.append(Shape("reference", "sphere", (0.025,) * 3, _REFERENCE, target))
        estimate = latest.get(ESTIMATE)
        if estimate and estimate.known and finite(estimate.pose, estimate.pose_covariance):
            shapes.append(_ellipsoid(estimate))
        if PREDICTION in latest and len(points := latest[PREDICTION].poses[:, :3].tolist()) > 1:
            shapes.append(Shape("prediction", "line", (0.015, 0, 0), _PREDICTION, points=points))
        return shapes


def _ellipsoid(estimate: Odometry) -> Shape:
    from transforms3d.quaternions import mat2quat

    variances, axes = np.linalg.eigh(estimate.pose_covariance[:3, :3])
    axes[:, 0] *= np.linalg.det(axes)
    diameters = 6.0 * np.sqrt(np.maximum(variances, 1e-8))
    orientation = np.roll(mat2quat(axes), -1)  # transforms3d puts w first.
    position = estimate.pose[:3].tolist()
    return Shape(
        "estimate", "sphere", diameters.tolist(), _ESTIMATE, position, orientation.tolist()
    )
