"""What a run looks like at one moment, as shapes."""

from __future__ import annotations

import copy
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.geometry.poses import flat_pose
from robot_dynamics.geometry.shapes import Color, Shape
from robot_dynamics.multibody.ground import Ground
from robot_dynamics.parts.namespaces import inside, moved
from robot_dynamics.parts.part import (
    ODOMETRY_ESTIMATE,
    PREDICTION,
    REFERENCE,
    STATE_REFERENCE,
    TRUE_STATE,
    Health,
)
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.recording.sheet import Sheet
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.signals import SECOND, Array, Odometry, finite

_REFERENCE: Color = (0.2, 0.75, 0.35, 1.0)
_GHOST: Color = (0.2, 0.75, 0.35, 0.25)
_TRAIL: Color = (0.2, 0.5, 0.95, 1.0)
_ESTIMATE: Color = (1.0, 0.75, 0.1, 0.6)
_PREDICTION: Color = (0.55, 0.3, 0.85, 1.0)
_EDGE: Color = (0.2, 0.2, 0.2, 1.0)
_OBSTACLE: Color = (0.75, 0.3, 0.3, 0.7)
_GROUND: Color = (0.6, 0.56, 0.48, 0.8)
_TRAIL_PERIOD, _TRAIL_LENGTH = SECOND // 15, 450


class Scene(Recorder):
    """A recorder that can also draw the present."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self._figures = {name: _Figure(sheet) for name, sheet in self.sheets.items()}
        self._drawn_only: dict[str, tuple[_Figure, str]] = {}
        for name, figure in self._figures.items():
            self.inputs += moved(name, figure.inputs)
            self._drawn_only |= {inside(name, c.name): (figure, c.name) for c in figure.inputs}

    def prepare(self) -> None:
        for figure in self._figures.values():
            figure.prepare()

    def reset(self) -> None:
        super().reset()
        for figure in self._figures.values():
            figure.reset()

    def receive(self, channel: str, signal: Any, now: int) -> None:
        super().receive(channel, signal, now)
        if channel in self._drawn_only:
            figure, inner = self._drawn_only[channel]
            figure.receive(inner, signal, now)
        elif channel.endswith(TRUE_STATE):
            self._figures[channel.removesuffix(TRUE_STATE).rstrip("/")].leave_trail()

    def shapes(self) -> list[Shape]:
        """Return each robot, its reference and trail, and the estimate's 3σ ellipsoid."""
        return [shape for figure in self._figures.values() for shape in figure.shapes()]

    def scenery(self) -> list[Shape]:
        """Return what does not move: the ground, edges, obstacles and beacons."""
        return next(iter(self._figures.values())).scenery()


class _Figure:
    """One robot's shapes. It follows the live inputs with a copy of the reference."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet, self._model = sheet, sheet.model
        self._reference = copy.copy(sheet.robot.reference)
        predictions = (c for name, c in sheet.robot.channels.items() if name == PREDICTION)
        self.inputs = (*predictions, *self._reference.inputs)
        self._dimensions = self._model.body.dimensions if self._model.body else 0
        self._line = (0.012 * self._model.size, 0.0, 0.0)

    def prepare(self) -> None:
        if self._reference.inputs:
            self._reference.prepare()
        self._model.shapes(self._model.space.origin())

    def reset(self) -> None:
        self._reference.reset()
        self._trail: deque[list[float]] = deque(maxlen=_TRAIL_LENGTH)
        self._trail_due = 0

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel == PREDICTION:
            self._sheet.latest[channel] = signal
        else:
            self._reference.receive(channel, signal, now, Health())  # The plant reports faults.

    def leave_trail(self) -> None:
        truth = self._sheet.latest.get(TRUE_STATE)
        if truth and self._dimensions and truth.stamp >= self._trail_due:
            self._trail_due = truth.stamp + _TRAIL_PERIOD
            self._trail.append(self._point(truth.position))
            if self._reference.inputs and not self._model.free_body:  # To keep its clock going.
                self._reference.target(truth.stamp / SECOND, truth.position, self._model.p)

    def shapes(self) -> list[Shape]:
        latest, line = self._sheet.latest, self._line
        if TRUE_STATE not in latest:
            return []
        x = latest[TRUE_STATE].position
        shapes = self._model.shapes(x)
        if not self._dimensions:
            wanted = latest[STATE_REFERENCE].position if STATE_REFERENCE in latest else x
            ghost = self._model.shapes(np.where(np.isnan(wanted), x, wanted))
            return shapes + [replace(shape, group="reference", color=_GHOST) for shape in ghost]

        shapes.append(Shape("trail", "line", line, _TRAIL, points=[*self._trail, self._point(x)]))
        preview = self._reference.preview(self._sheet.now / SECOND)
        if len(preview) > 1:
            shapes.append(Shape("reference", "line", line, _REFERENCE, points=preview.tolist()))
        if REFERENCE in latest and not self._reference.relative:
            target = latest[REFERENCE].poses[0, 0, :3]
            shapes.append(Shape("reference", "sphere", (4 * line[0],) * 3, _REFERENCE, target))
        estimate = latest.get(ODOMETRY_ESTIMATE)
        if estimate and estimate.known and finite(estimate.pose, estimate.pose_covariance):
            shapes.append(_ellipsoid(estimate))
        if PREDICTION in latest and len(points := latest[PREDICTION].poses[:, :3].tolist()) > 1:
            shapes.append(Shape("prediction", "line", (0.015, 0, 0), _PREDICTION, points=points))
        return shapes

    def scenery(self) -> list[Shape]:
        shapes = _ground(self._sheet.robot.plant.physics.terrain, self._model.size)
        for name, rows in self._sheet.scenery().items():
            if name == "obstacles":
                shapes += [
                    Shape(name, "sphere", (2 * ball[-1],) * 3, _OBSTACLE, _in_space(ball[:-1]))
                    for ball in rows
                ]
            elif name == "beacons":
                post = (0.15, 0.15, 0.6)
                shapes += [Shape(name, "cylinder", post, _PREDICTION, _in_space(at)) for at in rows]
            else:
                points = [_in_space(point) for point in rows]
                shapes.append(
                    Shape("edges", "line", (3 * self._line[0], 0, 0), _EDGE, points=points)
                )
        return shapes

    def _point(self, x: Array) -> list[float]:
        return _in_space(x[self._model.space.slices["position"]])


def _ground(ground: Ground | None, size: float) -> list[Shape]:
    """Level ground needs no shape: rviz's grid shows it."""
    solids: list[Any] = [(box.pose, box.size) for box in ground.boxes] if ground else []
    if ground and ground.slope:
        solids.append((ground.pose, (20.0 * size, 20.0 * size, 1e-3)))
    poses = [(flat_pose(T).tolist(), extents) for T, extents in solids]
    return [Shape("ground", "box", extents, _GROUND, pose[:3], pose[3:]) for pose, extents in poses]


def _in_space(point: Array) -> list[float]:
    return [*point.tolist(), 0.0, 0.0][:3]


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
