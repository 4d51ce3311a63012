"""Controllers for a URDF robot's joints."""

from __future__ import annotations

from typing import Any

import numpy as np

from robot_dynamics.control.controller import Controller
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import SECOND
from robot_dynamics.models.model import Model, Multibody
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.articulated.references import Waypoints


class JointController(Controller):
    """The base of controllers that follow the reference joint by joint."""

    model: Multibody

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        if not (model.multibody and model.own_inputs):
            raise InputError("this is for a URDF robot with motors. Choose another.", "type")
        super().__init__(settings, model, reference, estimate)

    def prepare(self) -> None:
        super().prepare()
        self.reset()
        self.command(0.0, self.model.state())

    def joint_targets(self, t: float, x: Array, ahead: float) -> tuple[Array, Array, Array]:
        """Return the joints' positions and velocities at t, and their accelerations a bit ahead."""
        model, (_, positions, velocities) = self.model, self.model.joints
        if isinstance(self.reference, Waypoints):
            q, v, a = self.reference.joints(np.array((t, t + ahead)))
            return q[0], v[0], a[1]
        xs, us = self.reference.horizon(t, x, self.p, ahead, 1)
        return xs[0, positions], xs[0, velocities], model.f(xs[1], us[1])[velocities]


class JointTargets(JointController):
    """Sends the reference to the motors' own PIDs as position and velocity targets.

    On an arm, it also sends feedforward torques from inverse dynamics.
    """

    def command(self, t: float, x: Array) -> dict[str, Array]:
        model, (q, v, a) = self.model, self.joint_targets(t + 0.5 * self.period / SECOND, x, 0.0)
        targets = {"position": q, "velocity": v}
        if not model.free_body:
            targets["effort"] = model.efforts(q, v, a) + model.dry_friction(v)
        return {key: values[model.driven] for key, values in targets.items()}
