"""The Controller base class."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.control.braking import Braking
from robot_dynamics.core import settings
from robot_dynamics.core.errors import InputError, RunError
from robot_dynamics.core.geometry.rotations import normalize, put_quat, quat, rotate
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.parts.part import PARAMETER_ESTIMATE, Channel, Outputs, Part
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import EMPTY, SECOND, JointState, Odometry, by_name, finite
from robot_dynamics.models.free_body import BODY_SIZE, ORIENTATION, POSITION, SPIN, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference
from robot_dynamics.sensors.reports import JOINT_ESTIMATE

MAX_BLIND = SECOND // 4  # without a usable estimate, after which the safe input goes out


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
def _body_state(pose: Array, twist: Array, positions: Array, velocities: Array, x: Array) -> None:
    """Set x to a free body's state, followed by that of any joints."""
    q_WB, joints = normalize(quat(pose, 3)), len(positions)
    put(x, POSITION, vec(pose, 0))
    put_quat(x, ORIENTATION, q_WB)
    put(x, VELOCITY, rotate(q_WB, vec(twist, 0)))
    put(x, SPIN, vec(twist, 3))
    for i in range(joints):
        x[BODY_SIZE + i], x[BODY_SIZE + joints + i] = positions[i], velocities[i]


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
    needs_motor_pid: ClassVar[bool] = True  # False if its efforts alone hold its targets.
    trigger: Channel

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
        self._has_pids = any(port.targets for port in model.ports)
        self._parameter_indices = {
            name: model.p_slices[block.name].start + i
            for block in model.parameter_blocks().values()
            for i, name in enumerate(block.names)
        }

    @abstractmethod
    def command(self, t: float, x: Array) -> ArrayLike | Mapping[str, ArrayLike]:
        """Return the model's input, shape (nu,), for the estimate x at time t [s].

        x is the model's state. For a quadrotor or quadruped it is the body's alone, shape (13,):
        position, quaternion, velocity in the world frame, and angular velocity in the body frame.
        For a floating URDF robot, the joints' positions and velocities follow those. Its motors,
        like an arm's, also take a dict with any of "position", "velocity" and "effort".
        """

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
        if self.model.free_body:
            _body_state(np.ones(7), np.zeros(6), EMPTY, EMPTY, np.empty(BODY_SIZE))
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

    def estimated_state(self) -> Array | None:
        """Return the x of the latest estimate, if that can be used."""
        return self.state_in(self._estimate, self._stamp) if self._estimate else None

    def state_in(self, estimate: Any, now: int) -> Array | None:
        """Return the x that `command` takes. None if nothing is known, or the signal is broken."""
        if isinstance(estimate, Odometry):
            if valid := estimate.usable():
                positions, velocities = self._joints
                if not estimate.known or (self._needs_joints and not len(positions)):
                    return None
                x = np.empty(BODY_SIZE + 2 * len(positions))
                _body_state(estimate.pose, estimate.twist, positions, velocities, x)
                return x
        else:
            values = by_name(estimate.position, estimate.name, self.model.space.names)
            if values is not None and finite(values):
                return values.copy()
            valid = not len(estimate.position)
        if not valid:
            self.health.drop(self.trigger.name, now)
        return None

    def reset(self) -> None:
        super().reset()
        self.reference.reset()
        self._stamp = 0
        self.informed_at = 0  # The stamp of the last estimate that it could use,
        self.informed_state = EMPTY  # and its x.
        self._blind_braking: Braking | None = None
        self._estimate: Any = None
        self.p = self.model.p.copy()
        self._u = self.model.safe_input()
        self._joints: tuple[Array, Array] = EMPTY, EMPTY  # Their positions and velocities,
        self._targets: tuple[Array, Array] = EMPTY, EMPTY  # and those for their motors.

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel == self.trigger.name:
            self._stamp, self._estimate = signal.stamp, signal
        elif channel == JOINT_ESTIMATE:
            names = self.model.joint_names
            positions = by_name(signal.position, signal.name, names)
            velocities = by_name(signal.velocity, signal.name, names)
            if positions is not None and velocities is not None and finite(positions, velocities):
                self._joints = positions, velocities
        elif channel != PARAMETER_ESTIMATE:
            self.reference.receive(channel, signal, now, self.health)
        else:
            for name, value in zip(signal.name, signal.position.tolist(), strict=False):
                if name in self._parameter_indices and math.isfinite(value):
                    self.p[self._parameter_indices[name]] = value

    def update(self, now: int) -> Outputs:
        model = self.model
        if self._stamp - self.informed_at > MAX_BLIND:
            self._u, self._targets = self._blind_input(), (EMPTY, EMPTY)
            if self._has_pids:  # Limp motors would drop the robot, so they brake.
                self._targets = EMPTY, np.zeros(model.own_inputs)
        if self._estimate and (x := self.state_in(self._estimate, now)) is not None:
            self.informed_at, self.informed_state, self._blind_braking = self._stamp, x, None
            self._take(self.command(self._stamp / SECOND, x))
        outputs: Outputs = []
        for channel, port in zip(self.outputs, model.ports, strict=False):
            signal = port.write(self._stamp, self._u[port.inputs])
            outputs.append((channel.name, signal))  # A filter may have renamed the port's channel.
        if self._has_pids and isinstance(command := outputs[0][1], JointState):
            command.position, command.velocity = self._targets
        return outputs

    def _blind_input(self) -> Array:
        model = self.model
        if not (model.brakes and len(self.informed_state)):
            return model.safe_input()
        last = self.informed_at / SECOND, self.informed_state, self._u
        self._blind_braking = self._blind_braking or Braking(model, *last)
        return self._blind_braking.input(self._stamp / SECOND, self.period / SECOND)

    def _take(self, command: Any) -> None:
        if not (self._has_pids and isinstance(command, (dict, Mapping))):  # dict is quick.
            self._u, self._targets = self._inputs(command), (EMPTY, EMPTY)
            return
        given = {"position": EMPTY, "velocity": EMPTY, "effort": EMPTY}
        for key, values in command.items():
            if key not in given:
                raise RunError(
                    f"{type(self).__name__}.command returned '{key}'; its keys should be among"
                    " position, velocity and effort"
                )
            given[key] = self._inputs(values, with_actuators=key == "effort")
        self._u = given["effort"] if "effort" in command else np.zeros(self.model.nu)
        self._targets = given["position"], given["velocity"]

    def _inputs(self, values: Any, with_actuators: bool = True) -> Array:
        """Check a command. If it has only the model's own inputs, the actuators stay idle."""
        model, u = self.model, np.array(values, dtype=np.float64, ndmin=1)
        count = model.nu if with_actuators else model.own_inputs
        if u.shape == (count,):
            return u
        if u.shape == (model.own_inputs,):
            return np.append(u, model.safe_input()[len(u) :])
        raise RunError(
            f"{type(self).__name__}.command returned shape {u.shape}; it should"
            f" return {count} numbers: {', '.join(model.inputs.names[:count])}"
        )
