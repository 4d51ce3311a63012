"""The wheeled family."""

from __future__ import annotations

from robot_dynamics.models.model import Model
from robot_dynamics.robots.family import Family


class Wheeled(Family):
    """A robot that moves in the plane."""

    references = "planar"

    @staticmethod
    def recognises(model: Model) -> bool:
        return bool(model.body and model.body.dimensions == 2)
