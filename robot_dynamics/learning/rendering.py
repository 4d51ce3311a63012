"""Pictures of a batch's copies, for Gymnasium's render mode `rgb_array`."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robot_dynamics.core.geometry.shapes import Color, Shape
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import CONTACT_FORCES, STATE_REFERENCE, TRUE_OBJECTS, TRUE_STATE
from robot_dynamics.core.signals import JointState, Wrenches, finite, nanoseconds
from robot_dynamics.learning.episodes import Episodes
from robot_dynamics.recording.logger.robot_logger import RobotLogger
from robot_dynamics.view.film.camera import Camera
from robot_dynamics.view.scene.robot_scene import RobotScene, in_space
from robot_dynamics.view.scene.scenery import grid_cell, scenery
from robot_dynamics.view.scene.terrain import floor_of

_TARGET: Color = (0.2, 0.75, 0.35, 1.0)
_SLOPE_LINES: Color = (0.55, 0.5, 0.4, 1.0)
_FLYING_RADIUS = 2.0  # in the radii of a view of the robot alone, so that its target shows too
_SLOPE_REACH = 6.0  # in radii of the view, to which a slope is drawn


class Renderer:
    """Draws a copy as a run's film would. The camera follows a robot that travels."""

    def __init__(self, episodes: Episodes, size: tuple[int, int]) -> None:
        robot, self._batch, self._task = episodes.robot, episodes.batch, episodes.task
        self._logger, self._camera = RobotLogger(robot), Camera(size, *robot.family.viewpoint)
        self._logger.reset()
        self._scene = RobotScene(self._logger)
        self._broken = self._scene.prepare(try_meshes=True)
        for file, why in self._broken.items():
            warnings.warn(f"cannot draw {file} ({why}); a simpler shape stands in", stacklevel=2)
        self._scene.reset()
        model, physics = robot.model, robot.plant.physics
        self._travels = bool(model.body and model.body.dimensions)
        self._steered = self._travels and robot.family.steers_body
        self._zoom = _FLYING_RADIUS if robot.family.flies else 1.0
        self._scenery, ground = scenery(self._logger), physics.terrain
        self._floor = floor_of(physics) if self._travels or model.multibody else None
        self._slope = ground if ground and ground.slope and not ground.grid else None
        if self._slope:  # The scenery's piece of it stays at the origin, and has no grid.
            self._floor = None
            self._scenery = [shape for shape in self._scenery if shape.group != "slope"]
        self._objects = np.array(
            [s.position for s in physics.objects.shapes(physics.objects.start)]
        )

    def picture(self, n: int) -> NDArray[np.uint8]:
        """Return copy n as it is now, shape (height, width, 3). A diverged robot is left out."""
        batch, latest, task = self._batch, self._logger.latest, self._task
        self._logger.now = now = nanoseconds(batch.time[n])
        state, nx = batch.copies.state[n].copy(), batch.model.nx
        latest.clear()
        if finite(state) and not batch.diverged[n]:
            links, forces = batch.copies.contact_forces()
            latest[TRUE_STATE] = JointState(now, (), state[:nx])
            latest[TRUE_OBJECTS] = JointState(now, (), state[nx:])
            latest[CONTACT_FORCES] = Wrenches(now, links, np.pad(forces[n], ((0, 0), (0, 3))))
        target = {name: rows[n] for name, rows in task.target().items()}
        if task.follows_reference:
            latest[STATE_REFERENCE] = JointState(now, (), np.concatenate(list(target.values())))
        shapes = [
            s for s in self._scene.shapes() if task.follows_reference or s.group != "reference"
        ]
        center, radius = self._view()
        if self._steered and "position" in target and finite(target["position"]):
            size = (0.06 * radius,) * 3
            shapes.append(Shape("reference", "sphere", size, _TARGET, in_space(target["position"])))
        shapes = [*self._slope_around(center, radius), *self._scenery, *shapes]
        drawable = [self._drawable(shape) for shape in shapes]
        return np.array(self._camera.picture(drawable, center, radius, self._floor))

    def _view(self) -> tuple[Array, float]:
        """Return the centre and the radius [m] to show. Beside an arm, its objects show too."""
        center, radius = self._scene.focus()
        if len(self._objects) and not self._travels:
            reach = np.linalg.norm(self._objects - center, axis=1).max()
            radius = float(np.clip(1.1 * reach, radius, 2.0 * radius))
        return center, self._zoom * radius

    def _slope_around(self, center: Array, radius: float) -> list[Shape]:
        """Return a piece of the sloping ground, with a grid that stays in its place."""
        if not self._slope:
            return []
        T_WG, cell = self._slope.pose, grid_cell(radius)
        count = round(_SLOPE_REACH * radius / cell)
        middle = cell * np.round(np.linalg.solve(T_WG, (*center, 1.0))[:2] / cell)
        i, j = np.mgrid[-count:count, -count:count].reshape(2, -1)
        ends = np.stack([(i, j), (i + 1, j), (i, j), (i, j + 1)]).transpose(2, 0, 1).reshape(-1, 2)
        points: Any = (middle + cell * ends) @ T_WG[:3, :2].T + T_WG[:3, 3]
        return [Shape("ground", "segments", (0.0, 0.0, 0.0), _SLOPE_LINES, points=points.tolist())]

    def _drawable(self, shape: Shape) -> Shape:
        broken = shape.file in self._broken
        return replace(shape, kind="sphere", size=(0.05,) * 3, file="") if broken else shape
