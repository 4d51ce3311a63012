"""The leg controller: it stands a quadruped up, follows the MPC's plan, and lets it down."""

from __future__ import annotations

from typing import Any

from robot_dynamics.control.controller import CompiledController, ControllerSettings
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import SECOND, JointState, finite
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference
from robot_dynamics.robots.legged.control.leg_sequence import LegSequence
from robot_dynamics.robots.legged.models import feet
from robot_dynamics.robots.legged.models.quadruped import Quadruped

# These are in units of the standing height h and the time √(h / g).
_STEP_HEIGHT, _SWING_TIME = 0.27, 0.87  # the height of a step, and the time for it in a trot
_MIN_STEP_HEIGHT = 0.05  # the lowest step that is any use
_BANDWIDTH = 40.0  # [rad/s]


class LegSettings(ControllerSettings):
    """The leg controller of a URDF quadruped, which follows `quadruped_mpc` in a list.

    It turns the MPC's foot forces and footholds into joint commands.
    """

    swing_height: float | None = setting(
        None,
        "height to which a swinging foot is lifted; default: 27% of the standing height, or less"
        " for slow motors",
        "m",
        gt=0,
        le=10,
    )
    bandwidth: float | None = setting(
        None,
        "tracking bandwidth of a swinging foot; default: 40 rad/s, or less if delays require it",
        "rad/s",
        gt=0,
        le=1e3,
    )
    timeout: float = setting(
        0.2,
        "time without a message from the MPC after which the robot lies down",
        "s",
        gt=0,
        le=1e6,
    )


def refuse_weak_motors(model: Model) -> None:
    """Raise an InputError if a URDF's legs cannot carry it."""
    if weakness := model.weakness():
        raise InputError(f"{weakness}. Check the file's effort limits, or set model.max_effort.")


class Legs(CompiledController):
    """It also sends `footing`: where the soles and the ground are, once the robot is up."""

    name = "legs"
    Settings = LegSettings
    needs_motor_pid = False
    settings: LegSettings
    model: Quadruped
    law: LegSequence

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        if not isinstance(model, Quadruped):
            raise InputError("this is for a model of the type 'quadruped'. Choose another.", "type")
        super().__init__(settings, model, reference, estimate)
        refuse_weak_motors(model)
        self._ports = {port.name: port for port in feet.PORTS}
        plans = (Channel(port.name, port.signal, repeated=True) for port in feet.PORTS)
        self.inputs = (*(c for c in self.inputs if c not in reference.inputs), *plans)
        self.outputs += (Channel(feet.FOOTING, JointState, self.period, estimate.delay),)

        body, T = model.lumped.parameters, model.lumped.time_unit
        highest = 0.28 * _SWING_TIME * T * model.foot_speeds[2]  # [m] of a swing at top speed
        if (lack := _MIN_STEP_HEIGHT * body.standing_height / highest) > 1.0:
            raise InputError(
                f"the motors are too slow to walk: they lift a foot by {1e3 * highest:.2g} mm in a"
                f" step, and need at least {lack:.2g} times their speed. Check the file's velocity"
                " limits, or set model.max_velocity."
            )
        self._loop_delay += model.parameters.motor_lag
        self._lag = self._loop_delay + self.period / SECOND
        self._lift = settings.swing_height or min(_STEP_HEIGHT * body.standing_height, highest)
        self._bandwidth = settings.bandwidth or min(_BANDWIDTH, 0.2 / self._lag)

    def make_law(self) -> LegSequence:
        # As much damping as a joint bears at this rate, for motors that only take torques.
        damping = 0.3 * self.model.inertias[0] / self._lag
        law = LegSequence(self, self.model, self._lift, self._bandwidth, damping)
        law.delay, law.timeout = self._loop_delay, self.settings.timeout
        return law

    def retune(self, settings: LegSettings) -> None:
        super().retune(settings)
        self.law.delay = self._loop_delay

    def receive_other(self, channel: str, signal: Any, now: int) -> None:
        if (port := self._ports.get(channel)) is None:
            super().receive_other(channel, signal, now)
        elif (values := port.read(signal)) is not None and finite(values):
            self.law.plan[port.inputs], self.law.planned_at = values, now / SECOND
        else:
            self.health.drop(channel, now)
