"""The arm family."""

from __future__ import annotations

from collections.abc import Mapping

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import Channel, Part
from robot_dynamics.estimation.twin_settings import TwinSettings
from robot_dynamics.models.model import Model
from robot_dynamics.multibody.mechanism import is_mechanism
from robot_dynamics.robots.articulated.family import Articulated
from robot_dynamics.robots.family import Defaults
from robot_dynamics.sensors.reports import many_jointed

# Of a joint's inertia with the others locked to that with them free. In a long chain, computed
# torque multiplies the estimate's error by this, and from about 5e4 it loses the robot.
_MAX_INERTIA_RATIO = 1e4


class Arm(Articulated):
    """A URDF robot with a fixed base."""

    push_strength = 0.12  # It is pushed at its tip.

    @staticmethod
    def recognises(model: Model) -> bool:
        return model.multibody is not None and not model.free_body

    def defaults(self) -> Defaults:
        model, usual = self.model, super().defaults()
        least, most = model.inertias
        long = many_jointed(model) and (most / least).max() > _MAX_INERTIA_RATIO
        # A file's servos and tendons are meant to take targets.
        motors = (joint.motor for joint in model.tree.joints.values())
        if any(each and (each.kp is not None or each.tendon) for each in motors):
            return usual
        if long or len(model.driven) < model.tree.nv or model.tree.closures:
            return usual
        return usual._replace(controllers=("computed_torque",))

    def twin(
        self, settings: TwinSettings, sent: Mapping[str, Channel], tick: float, timeout: float
    ) -> Part:
        from robot_dynamics.robots.arm.twin.twin import Twin  # Few runs need its import time.

        if not (self.model.own_inputs and (multibody := self.model.multibody)):
            return super().twin(settings, sent, tick, timeout)
        if is_mechanism(multibody.tree):
            raise InputError("a twin cannot follow ball joints or closed loops. Remove it.")
        return Twin(settings, multibody, sent, tick, timeout)
