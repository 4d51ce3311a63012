"""A digital twin: it predicts a robot from its commands, and says when the robot has changed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.parts.part import Channel, Outputs, Part
from robot_dynamics.core.signals import EMPTY, SECOND, Array, JointState
from robot_dynamics.estimation.twin_settings import TwinSettings
from robot_dynamics.models.model import Multibody
from robot_dynamics.robots.arm.twin.balance import Balance
from robot_dynamics.robots.arm.twin.causes import Causes
from robot_dynamics.robots.arm.twin.changes import ChangeDetector, Finding
from robot_dynamics.robots.arm.twin.motors import Motors, Samples
from robot_dynamics.sensors.measurement import named_values

RESIDUAL = "twin/residual"
MAX_JOINTS = 30
_PERIOD = SECOND // 10
_MAX_SENSOR_PERIOD = SECOND // 50  # of joint_states
_MAX_GAP = 0.07  # [s] between two samples, across which the motion is still known
_MAX_LATENCY = SECOND  # A command that is stamped this far from its arrival tells no latency.
_MAX_VALUE = 1e7  # No joint's reading or command is this large.
_MIN_FIT = 0.8  # Share of the evidence that a cause must explain to be named.


_Sample = tuple[float, Array, Array, Array]  # Its time [s], positions, speeds and efforts.


class _Alarm(NamedTuple):
    joint: str
    kind: str
    text: str

    def __str__(self) -> str:
        return f"{self.joint}: {self.text}"


class Twin(Part):
    """The twin of an arm. It knows the nominal model and the channels' timing.

    The motors' PIDs run every `tick` [s], and drop a command after `timeout` [s] of silence.
    """

    name = "twin"
    settings: TwinSettings
    trigger: Channel

    def __init__(
        self,
        settings: TwinSettings,
        model: Multibody,
        sent: Mapping[str, Channel],
        tick: float,
        timeout: float,
    ) -> None:
        if (count := len(model.joint_names)) > MAX_JOINTS:
            raise InputError(f"{count} joints are above a twin's limit of {MAX_JOINTS}. Remove it.")
        sensor, port = sent.get("joint_states"), model.ports[0]
        if sensor is None or sensor.period > _MAX_SENSOR_PERIOD:
            least = SECOND // _MAX_SENSOR_PERIOD
            raise InputError(f"this needs sensors.joint_states, at {least} Hz or more. Set that.")
        self.settings, self._model, self._tick, self._timeout = settings, model, tick, timeout
        self.trigger, self.period = sensor, _PERIOD
        self.inputs = (sensor, sent.get(port.name) or Channel(port.name, port.signal))
        self.outputs = (Channel(RESIDUAL, JointState, _PERIOD, sensor.delay),)

    def prepare(self) -> None:
        self.reset()
        names, q = self._model.joint_names, self._model.robot.neutral
        for stamp in range(0, 3 * self.trigger.period, self.trigger.period):
            self.receive(self.trigger.name, JointState(stamp, names, q, 0.0 * q), stamp)
        self.update(stamp)

    def reset(self) -> None:
        super().reset()
        model = self._model
        self._causes, self._motors = Causes(model), Motors(model, self._tick, self._timeout)
        self._balance = Balance(model, self._causes, self._motors, _MAX_GAP)
        self._changes = ChangeDetector(self._causes)
        self._stamp = 0
        self._samples: list[_Sample] = []
        self._waiting: _Sample | None = None  # A sample that lacks speeds.
        self._alarms: dict[int, _Alarm] = {}  # By group of causes.
        # How much each joint has felt of each cause, to name the one that bears a load.
        self._leverage = np.zeros((len(model.joint_names), self._causes.size))
        self._watched = self._steps = 0.0
        self.health.metrics |= {"twin_alarms": 0, "twin_alarms_final": 0}

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if channel == self.trigger.name:
            self._stamp, usable = signal.stamp, self._sample(signal)
        else:
            usable = self._command(signal, now)
        if not usable:
            self.health.drop(channel, now)

    def update(self, now: int) -> Outputs:
        residual = np.full(len(self._model.joint_names), np.nan)
        if len(self._samples) >= 3:
            samples = Samples(*map(np.array, zip(*self._samples, strict=True)))
            measured = self._balance.measure(samples)
            del self._samples[:-1]
            self._leverage += np.abs(measured.columns)
            self._changes.take(measured, self.settings.sigmas)
            if not self._changes.unsettled(self.settings.sigmas):
                self._update_alarms(now)
            residual = self._changes.residual
        self._motors.forget(self._stamp / SECOND - 1.0)
        self._watched, self._steps = self._watched + np.isfinite(residual).mean(), self._steps + 1
        self.health.metrics["twin_coverage"] = float(self._watched / self._steps)
        return [
            (RESIDUAL, JointState(self._stamp, self._model.joint_names, EMPTY, EMPTY, residual))
        ]

    def _sample(self, signal: JointState) -> bool:
        names, time = self._model.joint_names, signal.stamp / SECOND
        q, v, effort = (
            named_values(a, signal.name, names)
            for a in (signal.position, signal.velocity, signal.effort)
        )
        if not _valid(q):
            return False
        # Many drivers send zeros for an effort that they do not measure.
        effort = np.where((np.abs(effort) < _MAX_VALUE) & effort.any(), effort, np.nan)
        newest = self._waiting or (self._samples[-1] if self._samples else None)
        if newest and time <= newest[0]:
            return True
        if self._waiting:
            self._samples.append(self._with_speeds(self._waiting, time, q))
        self._waiting = None if _valid(v) else (time, q, v, effort)
        if not self._waiting:
            self._samples.append((time, q, v, effort))
        return True

    def _with_speeds(self, sample: _Sample, next_time: float, next_q: Array) -> _Sample:
        """Fill in the speeds that a sample lacks, from the positions before and after it."""
        time, q, v, effort = sample
        last_time, last_q = self._samples[-1][:2] if self._samples else (time, q)
        way = np.where(self._model.tree.slides, next_q - last_q, wrap(next_q - last_q))
        return time, q, np.where(np.abs(v) < _MAX_VALUE, v, way / (next_time - last_time)), effort

    def _command(self, signal: JointState, now: int) -> bool:
        read = self._model.ports[0].targets
        assert read
        targets = read(signal)
        if targets is None or (np.abs(targets) > _MAX_VALUE).any():
            return False
        lateness = now - signal.stamp - self.trigger.delay
        if not signal.stamp or abs(lateness) > _MAX_LATENCY:
            lateness = self.trigger.period
        self._motors.command(now / SECOND, lateness / SECOND, targets)
        return True

    def _update_alarms(self, now: int) -> None:
        """Raise an alarm for each group that has changed, and clear it at half that change."""
        causes, health = self._causes, self.health
        scales = np.append(np.maximum(self._changes.frictions / causes.friction_unit, 1.0), 1.0)
        for key, (group, scale) in enumerate(zip(causes.groups, scales, strict=True)):
            finding, raised = self._changes.finding(group), key in self._alarms
            size = abs(finding.size) / (self.settings.tolerance * scale)
            if raised and size < 0.5:
                self._notify(f"{self._alarms.pop(key).joint}: back to normal", now)
            elif raised or (size > 1.0 and finding.sigmas > 0.75 * self.settings.sigmas):
                alarm = self._describe(finding)
                if not raised or alarm.kind != self._alarms[key].kind:
                    self._notify(str(alarm), now)
                self._alarms[key] = alarm
                if not raised:
                    health.metrics["twin_alarms"] += 1
                    health.metrics.setdefault("twin_alarm_time", now / SECOND)
        health.alarm = "; ".join(map(str, self._alarms.values()))
        health.metrics["twin_alarms_final"] = len(self._alarms)

    def _describe(self, finding: Finding) -> _Alarm:
        cause = self._causes.changes[finding.cause]
        amount = f"{finding.size * cause.size:+.2g} {cause.unit}"
        if cause.kind in ("payload", "force"):
            joint = self._model.joint_names[self._leverage[:, finding.cause].argmax()]
            if cause.kind == "payload" and finding.fit >= _MIN_FIT:
                text = f"load changed, as by {amount} of payload at {cause.place}"
                return _Alarm(joint, cause.kind, text)
            return _Alarm(joint, "force", "load changed, as by a force from outside")
        if finding.fit < _MIN_FIT:
            return _Alarm(cause.place, "unexplained", "an unexplained effort")
        if cause.kind == "unexplained":
            return _Alarm(cause.place, cause.kind, f"an unexplained effort of {amount}")
        return _Alarm(cause.place, cause.kind, f"{cause.kind} changed by {amount}")

    def _notify(self, text: str, now: int) -> None:
        if len(self.health.notices) < self.health.MAX_NOTICES:
            self.health.notices.append(f"{text} at t = {now / SECOND:.3f} s")


def _valid(values: Array) -> bool:
    return bool((np.abs(values) < _MAX_VALUE).all())
