"""A depth camera: a pinhole with square pixels, and a ray through the centre of each."""

from __future__ import annotations

import math
import posixpath
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.rotations import multiply, quat
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import Array, Signal
from robot_dynamics.models.frames import Frame
from robot_dynamics.sensors.rays.messages import CameraInfo, DepthImage
from robot_dynamics.sensors.rays.sensor import (
    RaySensor,
    RaySettings,
    finite_or_nan,
    ray_count,
    ray_rate,
    ray_std,
)
from robot_dynamics.sensors.states import States
from robot_dynamics.world.rays.scene import Rays

_OPTICAL = (-0.5, 0.5, -0.5, 0.5)  # The optical frame in the camera's: z forward, x right, y down.


class DepthCameraSettings(RaySettings):
    """A depth camera that looks along its x axis, on the topic `depth/image_raw`."""

    rate: float = ray_rate(15.0)
    std: float = ray_std(0.005)
    width: int = ray_count(160, "width of the image, in pixels")
    height: int = ray_count(120, "height of the image, in pixels")
    horizontal_fov: float = setting(1.2, "horizontal field of view", "rad", ge=1e-3, le=3.1)
    range_min: float = setting(0.1, "least depth; what is nearer reads -inf", "m", ge=0, le=1e4)
    range_max: float = setting(
        10.0, "greatest depth; what is further reads +inf", "m", gt=0, le=1e4
    )
    sees_robot: bool = setting(True, "whether the robot's own links are in the image")


class DepthCamera(RaySensor):
    Settings, kind, signal = DepthCameraSettings, "depth_camera", DepthImage
    topic, field, frame_suffix = "depth/image_raw", "depth", "optical_frame"

    def configure(self) -> None:
        s = self.settings
        self.define((s.height, s.width), "width", (s.range_min, s.range_max))
        focal = 0.5 * s.width / math.tan(0.5 * s.horizontal_fov)
        cx, cy = 0.5 * (s.width - 1), 0.5 * (s.height - 1)
        self._k = np.array(((focal, 0.0, cx), (0.0, focal, cy), (0.0, 0.0, 1.0)))
        x, y = np.meshgrid((np.arange(s.width) - cx) / focal, (np.arange(s.height) - cy) / focal)
        self._at_unit_depth = np.column_stack((x.ravel(), y.ravel(), np.ones(x.size)))
        self._cosines = 1.0 / np.linalg.norm(self._at_unit_depth, axis=1)
        directions = (self._at_unit_depth * self._cosines[:, None])[None]
        self.rays = Rays(directions, s.range_max / self._cosines.min(), robot=s.sees_robot)

    def mounted(self) -> Frame:
        """Return the optical frame of REP 103. A link that is named as one is that already."""
        frame = super().mounted()
        if "optical" in frame.name and "orientation" not in self.settings.model_fields_set:
            return frame
        turned = multiply(quat(np.array(frame.offset), 3), _OPTICAL)
        return self.model.frame(frame.name, frame.offset[:3], turned)

    def measure(self, states: States) -> Array:
        return self.within_limits(self.distances(states) * self._cosines)

    def message(self, stamp: int, values: Array) -> DepthImage:
        return DepthImage(stamp, values.reshape(self.shape))

    def values(self, signal: Any) -> Array:
        return np.ravel(signal.depth)

    def points(self, values: Array) -> Array:
        return finite_or_nan(values)[:, None] * self._at_unit_depth

    def spare_topic(self) -> str:
        return f"{self.name}/image_raw"

    def companions(self) -> dict[str, Signal]:
        """By image_transport's rule, `camera_info` lies beside the image's topic."""
        topic = posixpath.join(posixpath.dirname(self.topic), "camera_info")
        return {topic: CameraInfo(0, (self.settings.height, self.settings.width), self._k)}
