"""The arm family."""

from __future__ import annotations

from robot_dynamics.models.model import Model
from robot_dynamics.robots.articulated.family import Articulated


class Arm(Articulated):
    """A URDF robot with a fixed base."""

    push_strength = 0.12  # It is pushed at its tip.

    @staticmethod
    def recognises(model: Model) -> bool:
        return model.multibody is not None and not model.free_body
