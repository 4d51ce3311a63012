"""The quadruped's MPC part: its wiring and settings, and the timing of its updates."""

from __future__ import annotations

import math
from typing import Any

from robot_dynamics.control.controller import CompiledController
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.durations import Durations
from robot_dynamics.core.parts.part import PREDICTION, Channel, Outputs
from robot_dynamics.core.signals import SECOND, JointState, Poses
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.legged.control.legs import refuse_weak_motors
from robot_dynamics.robots.legged.control.mpc_law import MpcLaw
from robot_dynamics.robots.legged.control.settings import MpcSettings
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.quadruped import Quadruped, as_rigid_body
from robot_dynamics.robots.legged.models.quadruped_srb import FRICTION, QuadrupedSrb
from robot_dynamics.robots.legged.references.walking import Walking

_HORIZON = 2.3  # in units of the time √(h / g), for the standing height h


class QuadrupedMpc(CompiledController):
    """Plans the ground forces of a single rigid body, with feet placed by velocity feedback."""

    name = "quadruped_mpc"
    Settings = MpcSettings
    settings: MpcSettings
    model: QuadrupedSrb
    reference: Walking
    law: MpcLaw

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        self._has_legs = isinstance(model, Quadruped)
        if self._has_legs:
            refuse_weak_motors(model)
        model = as_rigid_body(model)[0]
        super().__init__(settings, model, reference, estimate)
        if self._has_legs:
            self.inputs += (Channel(feet.FOOTING, JointState, repeated=True),)
        if not (isinstance(model, QuadrupedSrb) and isinstance(reference, Walking)):
            raise InputError("'quadruped_mpc' walks a quadruped. Choose another.", "type")
        self.refuse_weakness("max_foot_force")
        horizon = settings.horizon or max(0.4, _HORIZON * model.time_unit)
        self._stages = max(2, math.ceil(horizon / (self.period / SECOND) - 1e-9))
        self.outputs = (*self.outputs, Channel(PREDICTION, Poses, self.period, estimate.delay))

    def make_law(self) -> MpcLaw:
        return MpcLaw(self, self.reference, self._stages, self._has_legs)

    def reset(self) -> None:
        super().reset()
        if self.law.footing:
            self.inboxes[feet.FOOTING] = self.law.footing
        self._durations = Durations()
        self.retune(self.settings)

    def retune(self, settings: MpcSettings) -> None:
        self.settings, law = settings, self.law
        law.plan.set_weights(settings.weights)
        law.plan.solver.max_iterations, law.delay = settings.max_iterations, self._loop_delay
        law.plan.horizon.p[FRICTION] = settings.friction_margin * self.model.parameters.friction

    def receive_other(self, channel: str, signal: Any, now: int) -> None:
        if channel == feet.FOOTING and self.law.footing:
            self.law.footing.receive(signal, now)
        else:
            super().receive_other(channel, signal, now)

    def update(self, now: int) -> Outputs:
        if not self.real_time:
            return super().update(now)
        self.law.start_clock(self.settings.deadline * self.period)
        outputs = super().update(now)
        self._durations.add(self.law.stop_clock())
        if self._stamp % SECOND < self.period:
            self.health.metrics |= self._durations.metrics("mpc_update")
        return outputs
