"""The cars family."""

from __future__ import annotations

from robot_dynamics.robots.wheeled.family import Wheeled


class Cars(Wheeled):
    """A wheeled robot that steers."""
