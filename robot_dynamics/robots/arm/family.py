"""The arm family."""

from __future__ import annotations

from robot_dynamics.models.model import Model
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.robots.articulated.family import Articulated


class Arm(Articulated):
    """A URDF robot with a fixed base."""

    @staticmethod
    def recognises(model: Model) -> bool:
        return isinstance(model, Urdf) and not model.free_body
