"""The mechanisms family."""

from __future__ import annotations

from robot_dynamics.robots.family import Family


class Mechanisms(Family):
    """A small linkage or rotating body, as in control textbooks."""
