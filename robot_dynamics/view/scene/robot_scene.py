"""The shapes of one robot, with its reference, trail, estimate and forces."""

from __future__ import annotations

import copy
import functools
from collections import deque
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.poses import flat_pose
from robot_dynamics.core.geometry.rotations import quat, rotate
from robot_dynamics.core.geometry.shapes import FORCE, Color, Shape
from robot_dynamics.core.geometry.space import ANGLE, ROTATION
from robot_dynamics.core.parts.part import (
    CONTACT_FORCES,
    ODOMETRY_ESTIMATE,
    PREDICTION,
    REFERENCE,
    STATE_ESTIMATE,
    STATE_REFERENCE,
    TRUE_OBJECTS,
    TRUE_STATE,
    Channel,
    Health,
)
from robot_dynamics.core.signals import SECOND, Array, JointState, Odometry, finite
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody.state import split
from robot_dynamics.multibody.visuals import Visuals
from robot_dynamics.recording.live_inputs import SHIFT
from robot_dynamics.recording.logger.robot_logger import RobotLogger
from robot_dynamics.results.log import Log
from robot_dynamics.view.scene.meshes import mesh_error
from robot_dynamics.view.scene.push_marks import PushMarks
from robot_dynamics.view.scene.returns import Returns

LINE_WIDTH = 0.012  # The width of a line, as a share of the model's size.
TRAIL_TIME = 30 * SECOND
_TRAIL_PERIOD = SECOND // 15
_REFERENCE: Color = (0.2, 0.75, 0.35, 1.0)
_REFERENCE_POSE: Color = (0.2, 0.75, 0.35, 0.25)
_TRAIL: Color = (0.2, 0.5, 0.95, 1.0)
_ESTIMATE: Color = (1.0, 0.75, 0.1, 0.6)
_PREDICTION: Color = (0.55, 0.3, 0.85, 1.0)
_FROM_REFERENCE, _OF_ESTIMATE = "from the reference", "of the estimate"
_ON_TARGET = 0.03  # [rad], within which the reference's pose is not drawn, as it would flicker


class RobotScene:
    """Draws the latest signals of a robot's logger. A copy of the reference takes live inputs."""

    def __init__(self, logger: RobotLogger) -> None:
        self._logger, self._model = logger, logger.model
        self._reference = copy.copy(logger.robot.reference)
        predictions = (c for name, c in logger.robot.channels.items() if name == PREDICTION)
        pushes = (c for c in logger.robot.plant.inputs if c.name == "push")
        self.inputs = (*predictions, *self._reference.inputs, *pushes, Channel(SHIFT, JointState))
        self._returns = Returns(logger.robot)
        self.inputs += self._returns.inputs
        self._objects = logger.robot.plant.physics.objects
        self._pushes = PushMarks(logger.robot.scenario.events)
        self._dimensions = self._model.body.dimensions if self._model.body else 0
        self._no_input = np.zeros(self._model.nu)
        steered = self._model.ports[0].name in logger.robot.channels
        self._tracks = steered and not self._reference.relative
        blocks = self._model.space.blocks  # The errors of one of them are plotted.
        self._block = blocks["position" if self._dimensions else next(iter(blocks))]
        self._line = (LINE_WIDTH * self._model.size, 0.0, 0.0)

    def prepare(self, try_meshes: bool) -> dict[str, str]:
        """Return the error of each mesh that cannot be drawn, if they are to be tried."""
        if self._reference.inputs:
            self._reference.prepare()
        faults: dict[str, str] = {}
        while try_meshes and (model := self._model.multibody):
            if not (found := {f: mesh_error(f) for f in model.visuals.files if mesh_error(f)}):
                break
            faults |= found
            model.visuals = Visuals(model.tree, model.base, faults)
        if try_meshes and not self._dimensions:  # `errors` needs it.
            self._model.f(self._model.space.origin(), self._no_input)
        _ = self._bounds
        files = (s.file for s in self._objects.shapes(self._objects.start) if s.file and try_meshes)
        return faults | {file: error for file in files if (error := mesh_error(file))}

    def reset(self) -> None:
        self._reference.reset()
        self._pushes.reset()
        self._returns.reset()
        self._trail: deque[tuple[int, list[float]]] = deque()
        self._trail_due = 0

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel == PREDICTION:
            self._logger.latest[channel] = signal
        elif channel in self._returns.sensors:
            self._returns.add(channel, signal)
        elif channel in ("push", SHIFT):
            self._pushes.add(signal, now)
        else:
            self._reference.receive(channel, signal, now, Health())  # The plant reports faults.

    def extend_trail(self) -> None:
        truth = self._logger.latest.get(TRUE_STATE)
        if truth:
            self._returns.add_truth(truth)
        if truth and truth.stamp >= self._trail_due and (self._dimensions or self._model.multibody):
            self._trail_due = truth.stamp + _TRAIL_PERIOD
            self._trail.append((truth.stamp, self._point(truth.position)))
            while self._trail[0][0] < truth.stamp - TRAIL_TIME:
                self._trail.popleft()
            if self._reference.inputs and not self._model.free_body:  # To keep its clock going.
                self._reference.target(truth.stamp / SECOND, truth.position, self._model.p)

    def shapes(self) -> list[Shape]:
        latest, line = self._logger.latest, self._line
        if TRUE_STATE not in latest:
            return []
        x = latest[TRUE_STATE].position
        shapes = [*self._model.shapes(x), *self._forces(x), *self._returns.shapes()]
        if self._objects.moving:  # Otherwise they are scenery.
            shapes += self._objects.shapes(self._objects_state())
        shapes += self._pushes.shapes(
            self._logger.now,
            self._bounds[1] * (1.5 if self._dimensions else 0.5),
            lambda link: self._pushed_point(x, link),
        )
        width = line[0] if self._dimensions else 0.3 * line[0]
        if self._trail:
            points = [*(point for _, point in self._trail), self._point(x)]
            shapes.append(Shape("trail", "line", (width, 0, 0), _TRAIL, points=points))
        if PREDICTION in latest and len(path := latest[PREDICTION].poses[:, :3]) > 1:
            # On the ground, it has to lie above the reference's line to be seen.
            points = np.add(path, (0.0, 0.0, 2 * width * (self._dimensions < 3))).tolist()
            shapes.append(
                Shape("prediction", "line", (2 * width, 0, 0), _PREDICTION, points=points)
            )
        if not self._dimensions:
            return shapes + self._reference_pose(x)

        preview = self._reference.preview(self._logger.now / SECOND)
        if len(preview) > 1:
            shapes.append(Shape("reference", "line", line, _REFERENCE, points=preview.tolist()))
        if REFERENCE in latest and self._tracks:
            target = latest[REFERENCE].poses[0, 0, :3]
            size = min(4 * line[0], 0.3 * self._bounds[1])
            if finite(target):
                shapes.append(
                    Shape("reference", "sphere", (size,) * 3, _REFERENCE, target.tolist())
                )
        estimate = latest.get(ODOMETRY_ESTIMATE)
        if estimate and estimate.known and finite(estimate.pose, estimate.pose_covariance):
            shapes.append(_ellipsoid(estimate))
        return shapes

    def errors(self) -> dict[str, float]:
        """Return how far the truth is from the reference, and the estimate from the truth."""
        latest, space, found = self._logger.latest, self._model.space, {}
        if not (truth := latest.get(TRUE_STATE)):
            return {}
        if self._dimensions:
            if (error := self._logger.error()) is not None and self._tracks:
                found[_FROM_REFERENCE] = error
            if (estimate := latest.get(ODOMETRY_ESTIMATE)) and estimate.known and estimate.usable():
                velocity = np.array(rotate(quat(estimate.pose, 3), tuple(estimate.twist[:3])))
                then = estimate.pose[:3] + (truth.stamp - estimate.stamp) / SECOND * velocity
                found[_OF_ESTIMATE] = float(np.linalg.norm(then - self._point(truth.position)))
        else:
            channels = {_FROM_REFERENCE: STATE_REFERENCE, _OF_ESTIMATE: STATE_ESTIMATE}
            for label, channel in channels.items():
                if (other := latest.get(channel)) and len(other.position) == space.size:
                    ahead = (other.stamp - truth.stamp) / SECOND
                    then = truth.position + ahead * self._model.f(truth.position, self._no_input)
                    found[label] = float(_lengths(self._gap(other.position, then)))
        return {self._label(label): value for label, value in found.items() if np.isfinite(value)}

    def logged_errors(self, log: Log) -> dict[str, Array]:
        """Return what `errors` gives for each row of this robot's log; NaN where it gives none."""
        others, found = {_OF_ESTIMATE: log.estimate}, {}
        if self._tracks or not self._dimensions:
            others = {_FROM_REFERENCE: log.reference} | others
        for label, other in others.items():
            gap = self._logger.motion.errors(other, log.truth)[self._block.name]
            known = np.isfinite(gap).any(axis=1) & other.get("known", True)
            found[self._label(label)] = np.where(known, _lengths(gap), np.nan)
        return found

    def focus(self) -> tuple[Array, float]:
        """Return the centre and radius [m] of the robot and its near surroundings."""
        (center, extent), truth = self._bounds, self._logger.latest.get(TRUE_STATE)
        if not self._dimensions:
            return center, (1.1 if self._model.joint_names else 1.8) * extent
        least = 0.4 if self._dimensions == 3 else max(1.2, 3.0 * extent)
        return np.array(self._point(truth.position)) if truth else center, max(2.0 * extent, least)

    @functools.cached_property
    def _bounds(self) -> tuple[Array, float]:
        """A ball around the robot: as it stands if it travels, and otherwise in any pose."""
        model, random = self._model, np.random.default_rng(0)
        xs = model.state()[None]
        if not self._dimensions:
            stds = np.full(model.space.tangent_size, 1.0 if model.multibody else 0.4 * model.size)
            for kind, _, first, *_ in model.space.layout:
                if kind in (ROTATION, ANGLE):  # Any way round.
                    stds[first : first + (3 if kind == ROTATION else 1)] = 3.0
            xs = model.space.plus(xs, stds * random.normal(size=(60, len(stds))))
        solids = [shape for x in xs for shape in model.shapes(x) if not len(shape.points)]
        at = np.array([shape.position for shape in solids] or [(0.0, 0.0, 0.0)])
        reach = [0.1 * model.size if s.file else 0.35 * max(s.size) for s in solids] or [model.size]
        center = 0.5 * (at.min(axis=0) + at.max(axis=0))
        return center, float(np.percentile(np.linalg.norm(at - center, axis=1) + reach, 97))

    def _label(self, error: str) -> str:
        return f"{error} [{'m' if self._dimensions else self._block.unit or 'rad'}]"

    def _gap(self, a: Array, b: Array) -> Array:
        return self._model.space.minus(a, b)[0, self._model.space.tangent_slices[self._block.name]]

    def _point(self, x: Array) -> Any:
        """Return where the robot is; of an arm, where its tool is."""
        if (arm := self._model.multibody) and not self._dimensions:
            return _link_pose(arm, x, arm.tool)[:3, 3].tolist()
        return in_space(x[self._model.space.slices["position"]])

    def _objects_state(self) -> Array:
        state = self._logger.latest.get(TRUE_OBJECTS)
        return np.asarray(state.position if state else self._objects.start)

    def _pushed_point(self, x: Array, link: str | None) -> Any:
        if link and (T_WL := self._objects.link_pose(self._objects_state(), link)) is not None:
            return T_WL[:3, 3]
        model = self._model.multibody
        return _link_pose(model, x, link or model.pushed_link)[:3, 3] if model else self.focus()[0]

    def _reference_pose(self, x: Array) -> list[Shape]:
        """Return the robot as the reference wants it, unless it is there."""
        target = self._logger.latest.get(STATE_REFERENCE)
        wanted = np.where(np.isnan(target.position), x, target.position) if target else x
        shapes = (
            self._model.shapes(wanted) if np.abs(self._gap(wanted, x)).max() > _ON_TARGET else []
        )
        return [replace(shape, group="reference", color=_REFERENCE_POSE) for shape in shapes]

    def _forces(self, x: Array) -> list[Shape]:
        """Return an arrow from each link that touches something. Its weight is 0.8 sizes long."""
        model, contacts = self._model.multibody, self._logger.latest.get(CONTACT_FORCES)
        if not (contacts and model and contacts.wrench.any()):
            return []
        poses = model.robot.forward_kinematics(split(model.tree, x)[0])
        links, arrows = model.tree.description.links, []
        weight, size = model.robot.mass * 9.81, (0.012 * model.size, 0.035 * model.size, 0.0)
        for name, force in zip(contacts.name, contacts.wrench[:, :3], strict=False):
            if name in links and (share := np.linalg.norm(force) / weight) > 0.01:
                T = poses[model.robot.link_names.index(name)] @ links[name].collisions[0].T_LG
                tip = T[:3, 3] + 0.8 * model.size * force / weight / max(1.0, share / 2)
                arrows.append(
                    Shape("forces", "arrow", size, FORCE, points=[T[:3, 3].tolist(), tip.tolist()])
                )
        return arrows


def in_space(point: Array) -> list[float]:
    """Return a point of up to three coordinates as one of three."""
    return [*point.tolist(), 0.0, 0.0][:3]


def _link_pose(model: Multibody, x: Array, link: str) -> Array:
    return model.robot.forward_kinematics(split(model.tree, x)[0], link)


def _lengths(gaps: Array) -> Array:
    """A coordinate that a reference leaves open is NaN, and does not count."""
    return np.sqrt(np.nansum(gaps**2, axis=-1))


def _ellipsoid(estimate: Odometry) -> Shape:
    variances, axes = np.linalg.eigh(estimate.pose_covariance[:3, :3])
    axes[:, 0] *= np.linalg.det(axes)
    diameters = 6.0 * np.sqrt(np.maximum(variances, 1e-8))
    pose = flat_pose(np.column_stack((axes, estimate.pose[:3]))).tolist()
    return Shape("estimate", "sphere", diameters.tolist(), _ESTIMATE, pose[:3], pose[3:])
