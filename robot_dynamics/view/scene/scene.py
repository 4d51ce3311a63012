"""What a run looks like at one moment, as shapes: for rviz, the browser and films alike."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.parts.buffers import SignalBuffer
from robot_dynamics.core.parts.namespaces import inside, moved
from robot_dynamics.core.parts.part import TRUE_STATE
from robot_dynamics.core.signals import Array
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.results.log import Log
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.view.scene.robot_scene import RobotScene
from robot_dynamics.view.scene.scenery import scenery
from robot_dynamics.view.scene.terrain import MOST_TRIANGLES, floor_of


class Scene(Recorder):
    """A recorder that can also draw the present.

    Without `keep` it only draws, for a view that loads the meshes itself. `prepare` then tries each
    mesh, and `warnings` names those that it has replaced with a simpler shape.
    """

    def __init__(self, stack: Stack, keep: bool = True) -> None:
        super().__init__(stack)
        self._keep = keep
        if not keep:  # Nothing is drawn of sensors or commands.
            unused = stack.command_names | {channel.name for channel in stack.plant.measurements}
            self.inputs = tuple(channel for channel in self.inputs if channel.name not in unused)
        self.robot = robot = next(iter(stack.robots.values()))  # The first stands for them all.
        body = robot.model.body
        # The floor's height [m]; None for what hangs from a pivot or only turns in space.
        stands = (body and body.dimensions) or robot.model.multibody
        self.floor = floor_of(robot.plant.physics) if stands else None
        self._robots = {name: RobotScene(logger) for name, logger in self.loggers.items()}
        self._mesh_errors: dict[str, str] = {}
        self._drawn_only: dict[str, tuple[RobotScene, str]] = {}
        for name, own in self._robots.items():
            known = {channel.name for channel in self.inputs}
            self.inputs += tuple(c for c in moved(name, own.inputs) if c.name not in known)
            self._drawn_only |= {inside(name, c.name): (own, c.name) for c in own.inputs}

    def prepare(self) -> None:
        for robot in self._robots.values():
            self._mesh_errors |= robot.prepare(not self._keep)
        self.warnings = tuple(
            f"cannot draw {file} ({why}); a simpler shape stands in"
            for file, why in self._mesh_errors.items()
        )

    def reset(self) -> None:
        super().reset()
        for robot in self._robots.values():
            robot.reset()

    def inbox(self, channel: str, sent: SignalBuffer) -> None:
        """All signals go through `receive`, since it draws the latest ones."""

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if self._keep:
            super().receive(channel, signal, now)
        elif route := self._routes.get(channel):
            logger, inner = route
            logger.latest[inner] = signal
            if inner == TRUE_STATE:
                logger.now = signal.stamp
        if channel in self._drawn_only:
            robot, inner = self._drawn_only[channel]
            robot.receive(inner, signal, now)
        elif channel.endswith(TRUE_STATE):
            self._robots[channel.removesuffix(TRUE_STATE).rstrip("/")].extend_trail()

    def shapes(self) -> list[Shape]:
        """Return each robot, with its reference, trail, estimate, prediction and contact forces."""
        return [self._drawable(s) for robot in self._robots.values() for s in robot.shapes()]

    def scenery(self, most: int = MOST_TRIANGLES) -> list[Shape]:
        """Return what does not move: the ground, fixed objects, edges, obstacles and beacons."""
        first = next(iter(self.loggers.values()))
        return [self._drawable(shape) for shape in scenery(first, most)]

    def errors(self) -> dict[str, float]:
        """Return the present errors by their labels; of several robots, the largest of each."""
        found: dict[str, float] = {}
        for robot in self._robots.values():
            found |= {k: max(v, found.get(k, v)) for k, v in robot.errors().items()}
        return found

    def logged_errors(self, log: Log) -> dict[str, Array]:
        """Return those errors for each row of a log; NaN where there is none."""
        found: dict[str, Array] = {}
        for index, robot in enumerate(self._robots.values()):
            own = robot.logged_errors(log.of_robot(index))
            found |= {k: np.fmax(v, found.get(k, v)) for k, v in own.items()}
        return found

    def focus(self) -> tuple[Array, float]:
        """Return the centre and the radius [m] of what a camera should show now."""
        points, radii = zip(*(robot.focus() for robot in self._robots.values()), strict=True)
        center = np.mean(points, axis=0)
        return center, max(*radii, 1.2 * np.linalg.norm(points - center, axis=1).max())

    def _drawable(self, shape: Shape) -> Shape:
        """A small ball stands in for an object's broken mesh."""
        broken = shape.file in self._mesh_errors
        return replace(shape, kind="sphere", size=(0.05,) * 3, file="") if broken else shape
