"""What wheeled vehicles share."""

from __future__ import annotations

from robot_dynamics.core.geometry.space import Block
from robot_dynamics.models.model import Model

POSE_BLOCKS = (Block("position", "m", ("x", "y")), Block("heading", "rad", ("",), angles=("",)))


class Vehicle(Model):
    """Its state starts with position and heading."""

    sensors = ("odom",)
    max_step = 0.1

    @property
    def min_radius(self) -> float:
        """The radius [m] of its tightest turn."""
        return self.envelope.min_radius
