"""The Controller base class."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics import settings
from robot_dynamics.errors import InputError, RunError
from robot_dynamics.geometry.rotations import normalize, put_quat, quat, rotate
from robot_dynamics.geometry.vectors import put, vec
from robot_dynamics.jit import Array, kernel
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION, POSITION, SPIN, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.parts.part import PARAMETER_ESTIMATE, Channel, Outputs, Part
from robot_dynamics.references.reference import Reference
from robot_dynamics.settings import setting
from robot_dynamics.signals import SECOND, JointState, Odometry, by_name, finite

_MAX_BLIND = SECOND // 4


class ControllerSettings(settings.Settings):
    """What every controller has."""

    rate: float | None = setting(
        None,
        "commands a second; default: one for each estimate, up to 100 for lqr and 50 for mpc",
        "Hz",
        ge=1,
    )


def command_channels(model: Model, period: int, delay: int) -> tuple[Channel, ...]:
    """Return the channels that carry a model's input."""
    return tuple(Channel(p.name, p.signal, period, delay, p.in_body_frame) for p in model.ports)


@kernel
def _body_state(pose: Array, twist: Array, x: Array) -> None:
    q_WB = normalize(quat(pose, 3))
    put(x, POSITION, vec(pose, 0))
    put_quat(x, ORIENTATION, q_WB)
    put(x, VELOCITY, rotate(q_WB, vec(twist, 0)))
    put(x, SPIN, vec(twist, 3))


class Controller(Part):
    """Turns estimates into the model's input. Subclass it, and write `command`.

    `self.model` is the nominal model, `self.reference` the task, and `self.settings` the scenario's
    `controller` block, checked against `Settings`. `self.p` is the model's parameter array, with
    any that the estimator estimates. Keep memory in `reset`. Without a usable
    estimate the last command is repeated for up to 0.25 s; then the model's safe input goes out.
    """

    name = "controller"
    Settings: ClassVar[type[ControllerSettings]] = ControllerSettings
    usual_rate: ClassVar[float] = math.inf  # [Hz] at most, unless the settings give a rate
    filters: ClassVar[bool] = False  # Whether it takes the last controller's command, on desired/.
    trigger: Channel

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        self.settings, self.model, self.reference = settings, model, reference
        self.trigger = estimate
        usual = max(estimate.period, round(SECOND / self.usual_rate))
        self.period = round(SECOND / settings.rate) if settings.rate else usual
        if self.period < estimate.period:
            most = SECOND / estimate.period
            raise InputError(f"estimates come at only {most:g} Hz. Use that or less.", "rate")
        parameters = Channel(PARAMETER_ESTIMATE, JointState, repeated=True)
        self.inputs = (estimate, parameters, *reference.inputs)
        self.outputs = command_channels(model, self.period, estimate.delay)
        self._parameter_indices = {
            name: model.p_slices[block.name].start + i
            for block in model.parameter_blocks().values()
            for i, name in enumerate(block.names)
        }

    @abstractmethod
    def command(self, t: float, x: Array) -> ArrayLike:
        """Return the model's input, shape (nu,), for the estimate x at time t [s].

        x is the model's state. For a quadrotor or quadruped it is the body's alone, shape (13,):
        position, quaternion, velocity in the world frame, and angular velocity in the body frame.
        """

    def expect(self, desired: Channel) -> None:
        """Learn the channel of the command to filter. Only a controller that `filters` is told."""

    def refuse_weakness(self, strength: str) -> None:
        """Raise an InputError if the robot cannot carry itself, naming this parameter as a fix."""
        if weakness := self.model.weakness():
            raise InputError(
                f"{weakness}. Lower model.mass, raise model.{strength}, or leave out model.preset"
                " to scale the robot to its mass."
            )

    def prepare(self) -> None:
        self.reference.prepare()
        if self.model.free_body:
            _body_state(np.ones(7), np.zeros(6), np.empty(BODY_SIZE))
            self.reference.report(0, self.model.space.origin(), self.model.p)

    def state_in(self, estimate: Any, now: int) -> Array | None:
        """Return the x that `command` takes. None if nothing is known, or the signal is broken."""
        if isinstance(estimate, Odometry):
            if sound := estimate.usable():
                x = np.empty(BODY_SIZE)
                _body_state(estimate.pose, estimate.twist, x)
                return x if estimate.known else None
        else:
            values = by_name(estimate.position, estimate.name, self.model.space.names)
            if values is not None and finite(values):
                return values.copy()
            sound = not len(estimate.position)
        if not sound:
            name = self.trigger.name
            self.health.count(f"dropped {name}", now, f"dropped a NaN or incomplete {name}")
        return None

    def reset(self) -> None:
        super().reset()
        self.reference.reset()
        self._stamp = 0
        self._informed = 0  # The stamp of the last estimate that it could use.
        self._estimate: Any = None
        self.p = self.model.p.copy()
        self._u = self.model.safe_input()

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel == self.trigger.name:
            self._stamp, self._estimate = signal.stamp, signal
        elif channel != PARAMETER_ESTIMATE:
            self.reference.receive(channel, signal, now, self.health)
        else:
            for name, value in zip(signal.name, signal.position.tolist(), strict=False):
                if name in self._parameter_indices and math.isfinite(value):
                    self.p[self._parameter_indices[name]] = value

    def fire(self, now: int) -> Outputs:
        if self._stamp - self._informed > _MAX_BLIND:
            self._u = self.model.safe_input()
        if self._estimate and (x := self.state_in(self._estimate, now)) is not None:
            self._informed = self._stamp
            self._u = np.array(self.command(self._stamp / SECOND, x), dtype=np.float64, ndmin=1)
            if self._u.shape != (self.model.nu,):
                raise RunError(
                    f"{type(self).__name__}.command returned shape {self._u.shape}; it should"
                    f" return {self.model.nu} numbers: {', '.join(self.model.inputs.names)}"
                )
        ports = zip(self.outputs, self.model.ports, strict=False)  # A filter may have renamed them.
        return [(c.name, port.write(self._stamp, self._u[port.inputs])) for c, port in ports]
