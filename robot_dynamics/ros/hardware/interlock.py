"""When a controller may command an external plant, and what goes out when it may not.

Nothing here uses ROS. `driver.py` connects it to a node.
"""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from robot_dynamics.control.braking import Braking
from robot_dynamics.control.controller import Controller
from robot_dynamics.control.loop import MAX_BLIND
from robot_dynamics.control.motor_pid import MotorPid
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import REFERENCE, STATE_REFERENCE, TIMEOUT_PERIODS, Outputs
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.core.signals import EMPTY, SECOND, JointState, nanoseconds
from robot_dynamics.scenario.external import JOINT_STATES, TORQUES
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.sensors.reports import JOINT_ESTIMATE

BRAKING_PERIOD = SECOND // 50  # between two commands that no sample prompts
_SLOW_START = SECOND // 10  # After planning for longer, the sample that prompted it is too old.
_MOST_WAITING = 100


class Interlock:
    """Runs one controller of an external plant. Every method returns the signals to publish.

    The task starts from the measured state, at time zero: after `enable`, after a gap in the
    samples, and after a jump in time. The last controller of a chain also sends the safe input.
    `clock` is a steady clock [ns]. In lockstep a simulator may take its time, so it is not read.
    """

    def __init__(
        self, stack: Stack, part: Controller, clock: Callable[[], int] = time.monotonic_ns
    ) -> None:
        (robot,) = stack.robots.values()
        self._part, self._model, self._settings = part, robot.model, robot.scenario.plant
        self._clock, self._port = clock, robot.model.ports[0]
        # The topics whose last command would otherwise stay in force, such as the rotors'.
        self._stopped_ports = {p.name: p for p in robot.model.ports if p is self._port or p.expires}
        self.is_last = any(channel.name == self._port.name for channel in part.outputs)
        self._reports = [c for c in part.outputs if c.name in (REFERENCE, STATE_REFERENCE)]
        self._live = {channel.name for channel in robot.reference.inputs}
        usual = max(MAX_BLIND, round(TIMEOUT_PERIODS * part.period))
        self._timeout = nanoseconds(self._settings.command_timeout or 0.0) or usual
        self._longest_gap = max(self._timeout, usual)
        joints = robot.channels.get(JOINT_STATES)
        self._joint_timeout = max(
            self._longest_gap, TIMEOUT_PERIODS * joints.period if joints else 0
        )
        self._pid = None
        if self.is_last and self._settings.torques and robot.model.multibody:
            delay = (part.period + part.trigger.delay) / SECOND
            self._pid = MotorPid(robot.model.multibody, delay) if part.needs_motor_pid else None

        self.keeper = Timekeeper(part, self._reset, True, set(stack.channels))
        self.enabled = False
        self._waiting: deque[tuple[str, Any]] = deque(maxlen=_MOST_WAITING)
        self._joint_estimate: Any = None
        self._joints_heard: dict[str, tuple[int, int]] = {}  # Its stamp, and the plant's time.
        self._moving: tuple[Array, Array] | None = None  # The state and input of the last command.
        self._braking: Braking | None = None
        self._commanded_at = 0.0  # [s] when that went out
        self._stopped = False  # Whether the safe input has replaced the commands.
        self._sent = 0  # When the last command or safe input went out, by `clock`.
        self._stamp = 0  # Of the latest sample, on the plant's clock.
        self._reset()

    @property
    def braking(self) -> bool:
        """Whether it has still to bring a vehicle to rest."""
        return self._braking is not None

    def enable(self) -> None:
        """Let commands out, from the next estimate on."""
        if not self.enabled:
            self.enabled, self._stopped = True, False
            self._reset()

    def disable(self) -> Outputs:
        """Send the safe input, since a motor keeps its last command. Then fall silent."""
        was_enabled, self.enabled = self.enabled, False
        self._waiting.clear()
        return (
            self._stop()
            if was_enabled and (self._stamp or self._moving) and not self._stopped
            else []
        )

    def take(self, channel: str, signal: Any) -> Outputs:
        """Take a signal that has just arrived."""
        if channel == JOINT_STATES:
            self._note_joints(signal)
            return []
        if channel in self._live and not self.enabled:
            self._part.health.count(f"ignored {channel}", None, f"ignored {channel} while disabled")
            return []
        if channel in self._live and not (self._started and self.keeper.origin is not None):
            self._waiting.append((channel, signal))
            return []
        if channel == JOINT_ESTIMATE:
            self._joint_estimate = signal
        return self._answer(signal) if self._deliver(channel, signal) else []

    def idle(self) -> Outputs:
        """Look at the clock while nothing arrives."""
        if not self._part.real_time:
            return []
        silence = self._clock() - self._sent
        if self.braking and silence >= BRAKING_PERIOD:
            return self._stop()
        if self._moving and silence > self._timeout:
            return self._stop("samples")
        return []

    def release(self) -> Outputs:
        """Give up braking, as the node is about to end. A brake left on could reverse the car."""
        braking, self._braking = self.braking, None
        return self._stop() if braking else []

    def _reset(self) -> None:
        """Reset the controller, but keep its counts of faults for the whole run."""
        health, self._started = self._part.health, False
        self._part.reset()
        self._part.health, health.alarm = health, ""
        self._report_trigger = Trigger(self._reports[0].period if self._reports else SECOND)
        if self._pid:
            self._pid.reset()

    def _deliver(self, channel: str, signal: Any) -> bool:
        """Pass a signal on to the controller, and tell whether its update is due."""
        due = bool(list(self.keeper.take(channel, signal, self._clock())))
        if due:
            self._stamp = signal.stamp
        return due

    def _answer(self, estimate: Any) -> Outputs:
        part, keeper = self._part, self.keeper
        if not self.enabled:
            if self._braking and (x := part.estimated_state()) is not None:
                self._braking = Braking(self._model, self._seconds(), x, self._model.safe_input())
            return self._stop() if self.braking else []
        if joint := self._silent_joint():
            return self._stop(f"{JOINT_STATES} of {joint}")
        if self._started and keeper.now - part.trigger.delay - part.informed_at > self._longest_gap:
            self._started = False
        if not self._started and (x := part.estimated_state()) is not None:
            began = self._clock()
            if not self._start(x):
                return self.disable()
            if part.real_time and self._clock() - began > _SLOW_START:
                return []
            self._deliver(part.trigger.name, estimate)
        while self._started and self._waiting:
            self._deliver(*self._waiting.popleft())

        before, outputs = part.informed_at, part.update(keeper.now)
        if not (self._started and len(part.informed_state)):
            others = [output for output in outputs if output[0] not in self._stopped_ports]
            return self._stop("estimates" if self._moving else "") + others
        if self.is_last:
            outputs = self._commanded(outputs)
        if part.informed_at > before or not part.informed_at:
            outputs += self._reference()
        return outputs

    def _start(self, x: Array) -> bool:
        try:
            self._part.start_from(x)
        except InputError as error:
            health = self._part.health
            health.alarm = f"the task cannot start from the measured state: {error.problem}"
            health.count("refused starts", None, health.alarm)
            return False
        self.keeper.restart()
        if self._joint_estimate:
            self._part.receive(JOINT_ESTIMATE, self._joint_estimate, 0)
        self._started = True
        return True

    def _commanded(self, outputs: Outputs) -> Outputs:
        """Note that a command goes out, and put its whole torque in front of it."""
        part, command = self._part, outputs[0][1]
        u = self._port.read(command)
        assert u is not None
        if self._stopped:
            part.health.alarm = ""
        self._moving, self._braking, self._stopped = (part.informed_state, u), None, False
        self._sent, self._commanded_at = self._clock(), self._seconds()
        if self._pid and isinstance(command, JointState):
            u = self._pid.torques(part.informed_at / SECOND, part.informed_state, command)
        return self._torques(u) + outputs

    def _stop(self, missing: str = "") -> Outputs:
        """Return the safe input. `missing` names what has stopped coming, if that is the cause."""
        if not self.is_last:
            return []
        model, given, moving = self._model, self._settings.safe_input, self._moving
        if missing and not self._stopped:
            health = self._part.health
            health.alarm = f"{missing} stopped; sending the safe input"
            health.count("sample timeouts", None, health.alarm)
        self._moving, self._stopped, self._sent = None, True, self._clock()
        if moving and model.brakes and given is None:
            self._braking = Braking(model, self._commanded_at, *moving)
        u = model.safe_input() if given is None else np.array(given)
        if self._braking:
            u = self._braking.input(self._seconds(), self._part.period / SECOND)
            self._braking = None if self._braking.done else self._braking
        stamp, ports = self._stamp - (self.keeper.origin or 0), self._stopped_ports.values()
        outputs = [(port.name, port.write(stamp, u[port.inputs])) for port in ports]
        command = outputs[0][1]
        if self._port.targets and isinstance(command, JointState) and given is None:
            command.position, command.velocity = self._resting_targets()
        return self._torques(u[self._port.inputs]) + outputs

    def _resting_targets(self) -> tuple[Array, Array]:
        """Return PID targets that brake. Only `on_timeout: hold` trusts the last position."""
        model: Any = self._model
        mode, x = model.parameters.on_timeout, self._part.informed_state
        held = x[model.joints.positions][model.driven] if mode == "hold" and len(x) else EMPTY
        return held, EMPTY if mode == "limp" else np.zeros(model.own_inputs)

    def _torques(self, u: Array) -> Outputs:
        if not self._settings.torques:
            return []
        return [(TORQUES, JointState(0, self._model.inputs.blocks["effort"].axes, effort=u))]

    def _reference(self) -> Outputs:
        """Return what the robot is to follow, which our own plant would publish."""
        part, stamp = self._part, self._part.informed_at
        if not (self._reports and self._report_trigger.accepts(stamp)):
            return []
        x, outputs = part.whole_state(part.informed_state), Outputs()
        for channel in self._reports:
            if channel.name == REFERENCE:
                outputs.append((REFERENCE, part.reference.report(stamp, x, part.p)))
            else:
                target = part.reference.target(stamp / SECOND, x, part.p)
                outputs.append((channel.name, JointState(stamp, part.model.space.names, target)))
        return outputs

    def _seconds(self) -> float:
        """Return the time [s] that braking goes by."""
        return (self._clock() if self._part.real_time else self._stamp) / SECOND

    def _note_joints(self, joints: JointState) -> None:
        heard = self._joints_heard
        for name, position in zip(joints.name, joints.position.tolist(), strict=False):
            fresh = name not in heard or heard[name][0] != joints.stamp
            if fresh and math.isfinite(position) and name in self._model.joint_names:
                heard[name] = joints.stamp, max(self._stamp, joints.stamp)

    def _silent_joint(self) -> str:
        """Name a joint that is no longer measured. An estimate of it would be a guess."""
        oldest = self._stamp - self._joint_timeout
        return next((name for name, (_, at) in self._joints_heard.items() if at < oldest), "")
