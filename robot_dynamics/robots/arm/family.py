"""The arm family."""

from __future__ import annotations

from collections.abc import Mapping

from robot_dynamics.core.parts.part import Channel, Part
from robot_dynamics.estimation.twin_settings import TwinSettings
from robot_dynamics.models.model import Model
from robot_dynamics.robots.articulated.family import Articulated
from robot_dynamics.robots.family import Defaults


class Arm(Articulated):
    """A URDF robot with a fixed base."""

    push_strength = 0.12  # It is pushed at its tip.

    @staticmethod
    def recognises(model: Model) -> bool:
        return model.multibody is not None and not model.free_body

    def defaults(self) -> Defaults:
        usual, full = super().defaults(), len(self.model.driven) == self.model.tree.nv
        return usual._replace(controllers=("computed_torque",)) if full else usual

    def twin(
        self, settings: TwinSettings, sent: Mapping[str, Channel], tick: float, timeout: float
    ) -> Part:
        from robot_dynamics.robots.arm.twin.twin import Twin  # Few runs need its import time.

        if not (self.model.own_inputs and (multibody := self.model.multibody)):
            return super().twin(settings, sent, tick, timeout)
        return Twin(settings, multibody, sent, tick, timeout)
