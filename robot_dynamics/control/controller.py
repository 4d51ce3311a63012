"""The Controller base class."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.control.commands import Command
from robot_dynamics.control.estimates import BROKEN, USABLE, Estimate, JointEstimate, estimate_inbox
from robot_dynamics.control.loop import ControlLaw, ControlLoop
from robot_dynamics.control.wanted import Wanted, read
from robot_dynamics.core import settings
from robot_dynamics.core.errors import InputError, RunError
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.buffers import Inbox, SignalBuffer
from robot_dynamics.core.parts.part import PARAMETER_ESTIMATE, Channel, Part
from robot_dynamics.core.records.record import methods_of
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import EMPTY, SECOND, JointState
from robot_dynamics.models.free_body import BODY_SIZE
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference
from robot_dynamics.sensors.reports import JOINT_ESTIMATE

# The base class's attributes whose names a user may well choose too, and what each must hold.
_RESERVED = {
    "model": Model,
    "reference": Reference,
    "period": int,
    "inputs": tuple,
    "outputs": tuple,
}


class ControllerSettings(settings.Settings):
    """The settings that every controller has."""

    rate: float | None = setting(
        None,
        "control rate; default: the rate of the estimates, but at most 100 Hz for lqr and 50 Hz"
        " for mpc",
        "Hz",
        ge=1,
    )


def command_channels(model: Model, period: int, delay: int) -> tuple[Channel, ...]:
    """Return the channels that carry a model's input."""
    return tuple(Channel(p.name, p.signal, period, delay, p.in_body_frame) for p in model.ports)


class Controller(Part):
    """The base class of controllers. To write your own, subclass it and write `command`:

        class Pd(rd.Controller):
            def command(self, t, x):
                wanted = self.wanted(t)
                error = wanted.x - x
                return wanted.u + 20 * error[0] + 5 * error[1]

    Without a usable estimate, `command` is not called. The last command is then repeated for up to
    0.25 s, and after that the model's safe input is sent.
    """

    name = "controller"
    Settings: ClassVar[type[ControllerSettings]] = ControllerSettings
    """The keys of the scenario's `controller` block. Subclass it to add your own."""
    settings: Any
    """The values of those keys."""
    model: Model
    """The nominal model."""
    p: Array
    """The nominal model's parameter array, with the latest values of any that are estimated."""
    usual_rate: ClassVar[float] = math.inf  # [Hz] at most, unless the settings give a rate
    filters: ClassVar[bool] = False  # Whether it takes the last controller's command, on desired/.
    needs_motor_pid: ClassVar[bool] = True  # False if its efforts alone hold its targets.
    trigger: Channel
    inboxes: dict[str, Inbox]
    updater: ControlLoop

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        self.settings, self.model, self.reference = settings, model, reference
        self._scenario_task = reference  # `start_from` replaces the other.
        self.trigger = estimate
        # From an estimate's stamp until its command takes effect [s], and the link's share of that.
        self._loop_delay = estimate.delay / SECOND + model.parameters.command_delay
        self._latency = 0.0
        usual = max(estimate.period, round(SECOND / self.usual_rate))
        self.period = round(SECOND / settings.rate) if settings.rate else usual
        if self.period < estimate.period:
            most = SECOND / estimate.period
            raise InputError(f"estimates come at only {most:g} Hz. Use that or less.", "rate")
        parameters = Channel(PARAMETER_ESTIMATE, JointState, repeated=True)
        self.inputs = (estimate, parameters, *reference.inputs)
        self._needs_joints = model.free_body and "joint_position" in model.space.blocks
        if self._needs_joints:
            self.inputs += (Channel(JOINT_ESTIMATE, JointState, repeated=True),)
        self.outputs = command_channels(model, self.period, estimate.delay)
        self._parameter_indices = {
            name: model.p_slices[block.name].start + i
            for block in model.parameter_blocks().values()
            for i, name in enumerate(block.names)
        }

    if not TYPE_CHECKING:  # Type checkers would then accept any attribute.

        def __setattr__(self, name: str, value: Any) -> None:
            if name in _RESERVED and not isinstance(value, _RESERVED[name]):
                problem = f"{type(self).__name__} sets self.{name}, which rd.Controller uses"
                raise RunError(f"{problem}; give your attribute another name")
            super().__setattr__(name, value)

    @abstractmethod
    def command(self, t: float, x: Array) -> ArrayLike | Mapping[str, ArrayLike]:
        """Return the model's input, shape (nu,), for the estimate x at time t [s].

        x is the model's state. For a quadrotor or quadruped it is the body's alone, shape (13,):
        position, quaternion, velocity in the world frame, and angular velocity in the body frame.
        For a floating URDF robot, the joints' positions and velocities follow those. Its motors,
        like an arm's, also take a dict with any of "position", "velocity" and "effort".
        """

    def wanted(self, t: ArrayLike) -> Wanted:
        """Return what the reference wants at time t [s], which is now or later.

        `self.wanted(t)["position"]` is one block, `.x` the state as `command` gets it, and
        `.u` the feedforward input. For a preview, pass a list of times, such as
        `t + 0.1 * np.arange(20)`; each array then has a row for each time. The answer follows live
        inputs such as `goal_pose`. A value that the reference leaves open is NaN.
        """
        loop = self.updater
        x = self.whole_state(loop.x.copy()) if loop.informed else self.reference.x0.copy()
        now = loop.informed_at / SECOND
        return read(self.reference, self.model, now, x, self._p, t, len(loop.x))

    def allow_for(self, latency: float) -> None:
        if latency != self._latency:
            self._loop_delay += latency - self._latency
            self._latency = latency
            self.retune(self.settings)

    def expect(self, desired: Channel) -> None:
        """Take the channel of the command to filter. Only a controller that `filters` is told."""

    def refuse_weakness(self, strength: str) -> None:
        """Raise an InputError if the robot cannot carry itself, naming this parameter as a fix."""
        if weakness := self.model.weakness():
            raise InputError(
                f"{weakness}. Lower model.mass, raise model.{strength}, or leave out model.preset"
                " to scale the robot to its mass."
            )

    def prepare(self) -> None:
        self.reference.prepare()
        loop = self._new_loop()[0]  # Without an estimate, its update asks for no command.
        loop.update(0)
        loop.estimate.decode(loop.x)
        for compiled in methods_of(loop):
            compiled.compile()
        if self.model.free_body:
            self.reference.report(0, self.model.space.origin(), self.model.p)

    def start_from(self, x: Array) -> None:
        """Plan the task anew from the estimate x, to take over an external plant. Then `reset`."""
        self.reference = self._scenario_task.restarted(self.whole_state(x))
        self.retune(self.settings)

    def whole_state(self, x: Array) -> Array:
        """Return the model's state for an estimate. What a free body's lacks is at rest."""
        if len(x) == self.model.nx:
            return x
        whole, joints = self.model.space.origin(), len(x) - BODY_SIZE
        first = self.model.joints.positions.start or 0
        whole[:BODY_SIZE], whole[first : first + joints] = x[:BODY_SIZE], x[BODY_SIZE:]
        return whole

    @property
    def informed_at(self) -> int:
        """The stamp of the last estimate that it could use."""
        return self.updater.informed_at

    @property
    def informed_state(self) -> Array:
        """The x of that estimate. It is empty until there is one."""
        return self.updater.x.copy() if self.updater.informed else EMPTY

    @property
    def _stamp(self) -> int:
        return self.updater.estimate.buffer.stamp

    def estimated_state(self) -> Array | None:
        """Return the x of the latest estimate, if that can be used."""
        return self.state_in(self.updater.estimate, self._stamp)

    def state_in(self, estimate: Estimate, now: int) -> Array | None:
        """Return the x that `command` takes. None if nothing is known, or the signal is broken."""
        if not estimate.received:
            return None
        found = estimate.decode(x := np.empty(estimate.size))
        if found == BROKEN:
            self.updater.drop(now)
        return x if found == USABLE else None

    def reset(self) -> None:
        """Set up the controller's memory, at the start and after each reset.

        An override must call `super().reset()` first.
        """
        super().reset()
        self.reference.reset()
        self.p = self._p = self.model.p.copy()  # A user's subclass may reuse the name p.
        self.updater, self._joint_estimate = self._new_loop()
        self.inboxes = {self.trigger.name: self.updater.estimate}
        if self._joint_estimate:
            self.inboxes[JOINT_ESTIMATE] = self._joint_estimate
        self._u = self.updater.command.u  # The last input, which each command overwrites.

    def _new_loop(self) -> tuple[ControlLoop, JointEstimate | None]:
        joints = JointEstimate(self.model.joint_names) if self._needs_joints else None
        estimate = estimate_inbox(self.model, joints)
        return ControlLoop(self, self.model, estimate, self._run_command), joints

    def _run_command(self, t: float, x: Array) -> Any:
        """Call `command`. If that calls `reset`, keep the loop that the driver is wired to."""
        loop, joints, inboxes = self.updater, self._joint_estimate, self.inboxes
        command = self.command(t, x)
        if self.updater is not loop:
            self.updater, self._joint_estimate, self.inboxes = loop, joints, inboxes
            self._u = loop.command.u
        return command

    def inbox(self, channel: str, sent: SignalBuffer) -> Inbox | None:
        """A subclass that overrides `receive` gets every signal there."""
        return super().inbox(channel, sent) if type(self).receive is Controller.receive else None

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if not self.updater:
            raise RunError(f"{type(self).__name__}.reset must call super().reset() first")
        if channel == self.trigger.name:
            self.updater.estimate.receive(signal, now)
        elif channel == JOINT_ESTIMATE:
            if self._joint_estimate:
                self._joint_estimate.receive(signal, now)
        elif channel == PARAMETER_ESTIMATE:
            for name, value in zip(signal.name, signal.position.tolist(), strict=False):
                if name in self._parameter_indices and math.isfinite(value):
                    self._p[self._parameter_indices[name]] = value
        else:
            self.receive_other(channel, signal, now)

    def receive_other(self, channel: str, signal: Any, now: int) -> None:
        """Take a signal that is no estimate. By default it is a live input of the reference."""
        self.reference.receive(channel, signal, now, self.health)


class CompiledController(Controller):
    """A controller whose command comes from a `ControlLaw`, so that an update runs no Python.

    A subclass that overrides `command` is called instead, and may call this one.
    """

    law: ControlLaw

    @abstractmethod
    def make_law(self) -> ControlLaw:
        """Return a new law. `reset` calls this once `updater`, `p` and the reference are ready."""

    def prepare(self) -> None:
        super().prepare()
        self.reset()
        for compiled in methods_of(self):
            compiled.compile()

    def reset(self) -> None:
        super().reset()
        self.law, self._asked = self.make_law(), Command(self.model, type(self).__name__)
        self.updater.use(self.law, type(self).command is CompiledController.command)

    def command(self, t: float, x: Array) -> Array | dict[str, Array]:
        x = np.array(x, dtype=np.float64)
        if x.shape != (size := len(self.updater.x),):
            raise RunError(f"x has shape {x.shape}; {self.name} takes {size} numbers")
        self.law.command(float(t), x, self._asked)
        return self._asked.get()
