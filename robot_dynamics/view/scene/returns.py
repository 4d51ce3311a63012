"""The points at which a robot's rays ended, in the world frame."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.shapes import Color, Shape
from robot_dynamics.core.signals import SECOND, Array, JointState
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.sensors.rays.sensor import RaySensor

_MOST_POINTS = 5000  # of one sensor
_POINT_SIZE = 0.04  # as a share of the model's size
_COLORS: dict[str, Color] = {"lidar": (0.9, 0.15, 0.1, 1.0), "height_scan": (0.1, 0.6, 0.3, 1.0)}
_OTHER: Color = (0.0, 0.6, 0.75, 1.0)


class Returns:
    """Draws each ray sensor's latest sample, with each ray from the true pose at its own time."""

    def __init__(self, robot: Robot) -> None:
        self._model = robot.model
        self.inputs = tuple(c for c in robot.plant.measurements if isinstance(c.sensor, RaySensor))
        self.sensors: dict[str, RaySensor] = {c.name: c.sensor for c in self.inputs}
        self._memory = max((c.delay + 2 * c.period for c in self.inputs), default=0) + SECOND
        self.reset()

    def reset(self) -> None:
        self._truths: deque[JointState] = deque()
        self._latest: dict[str, Any] = {}
        self._drawn: dict[str, Shape] = {}

    def add_truth(self, truth: JointState) -> None:
        if self.inputs:
            self._truths.append(truth)
            while self._truths[0].stamp < truth.stamp - self._memory:
                self._truths.popleft()

    def add(self, channel: str, signal: Any) -> None:
        self._latest[channel] = signal

    def shapes(self) -> Iterator[Shape]:
        """A sample is placed anew until the truth has reached the end of its sweep."""
        for channel, signal in list(self._latest.items()) if self._truths else ():
            sensor = self.sensors[channel]
            whole = self._truths[-1].stamp >= signal.stamp + SECOND * sensor.sweep_time
            if len(values := sensor.values(signal)) == len(sensor.std):
                points, size = self._points(sensor, signal.stamp, values), self._model.size
                color = _COLORS.get(sensor.kind, _OTHER)
                sizes = (_POINT_SIZE * size,) * 3
                self._drawn[channel] = Shape(sensor.kind, "points", sizes, color, points=points)
            if whole:
                del self._latest[channel]
        yield from (shape for shape in self._drawn.values() if len(shape.points))

    def _points(self, sensor: RaySensor, stamp: int, values: Array) -> Any:
        from scipy.spatial.transform import Rotation

        if not len(rays := np.flatnonzero(np.isfinite(values))):
            return np.empty((0, 3))
        rays = rays[:: -(-len(rays) // _MOST_POINTS) | 1]  # An odd step spreads over the columns.
        xs, model = np.array([truth.position for truth in self._truths]), self._model
        poses = sensor.ray_poses(sensor.frame.odometries(xs, np.zeros(model.nu), model.p))
        flips = np.einsum("ij,ij->i", poses[1:, 3:], poses[:-1, 3:]) < 0
        poses[1:, 3:] *= (-1.0) ** np.cumsum(flips)[:, None]
        known = [(truth.stamp - stamp) / SECOND for truth in self._truths]
        times = sensor.rays.times[rays] if sensor.sweep_time else np.zeros(len(rays))
        poses = np.column_stack([np.interp(times, known, column) for column in poses.T])
        if not np.isfinite(poses).all():
            return np.empty((0, 3))
        return poses[:, :3] + Rotation.from_quat(poses[:, 3:]).apply(sensor.points(values)[rays])
