"""The multirotor family."""

from __future__ import annotations

from robot_dynamics.robots.family import Family


class Multirotor(Family):
    """A free body that flies on rotors."""

    references = "flying"
