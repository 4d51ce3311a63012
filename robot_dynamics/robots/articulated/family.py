"""The articulated family."""

from __future__ import annotations

from robot_dynamics.models.model import Model
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.robots.family import Family


class Articulated(Family):
    """A robot that a URDF describes."""

    references = "jointed"

    @staticmethod
    def recognises(model: Model) -> bool:
        return isinstance(model, Urdf)
