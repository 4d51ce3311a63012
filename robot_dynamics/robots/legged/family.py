"""The legged family."""

from __future__ import annotations

from robot_dynamics.robots.family import Family


class Legged(Family):
    """A robot that walks."""

    references = "walking"
