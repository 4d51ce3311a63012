"""The plant part: commands in; sensors, ground truth and the reference out."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from robot_dynamics.errors import InputError, RunError, within
from robot_dynamics.jit import Array
from robot_dynamics.models.model import Model, Port
from robot_dynamics.parts.part import ESTIMATE, REFERENCE, TRUE_STATE, Channel, Clock, Outputs
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.settings import PUSH_DURATION, Event, PlantSettings, Sensors
from robot_dynamics.plant.streams import Stream, period_of
from robot_dynamics.references.reference import Reference
from robot_dynamics.sensors.imu import ImuSensor
from robot_dynamics.sensors.joints import JointSensor, exact_joints
from robot_dynamics.sensors.odometry import OdometrySensor, exact_odometry
from robot_dynamics.sensors.sensor import Sensor
from robot_dynamics.signals import (
    EMPTY,
    SECOND,
    JointState,
    Odometry,
    Signal,
    Trajectory,
    Wrench,
    finite,
    nanoseconds,
)

# The IMU comes last: it triggers the estimator, which should by then have the others.
_SENSORS: dict[str, type[Sensor]] = {
    "odom": OdometrySensor,
    "joint_states": JointSensor,
    "imu": ImuSensor,
}


class Plant(Clock):
    """With an `estimate_period` [ns] it also sends the truth in place of an estimate."""

    name = "plant"
    settings: PlantSettings

    def __init__(
        self,
        settings: PlantSettings,
        model: Model,
        x0: Array,
        sensors: Sensors,
        events: Sequence[Event],
        reference: Reference,
        seed: int,
        estimate_period: int = 0,
    ) -> None:
        self.settings, self._model, self._reference = settings, model, reference
        if SECOND % settings.rate:
            problem = (
                f"a step at {settings.rate} Hz is not whole nanoseconds. Use 500, 1000 or 2000."
            )
            raise InputError(problem, "plant", "rate")
        self.tick = SECOND // settings.rate  # [ns]
        self._safe_input = model.safe_input()
        if settings.safe_input is not None:
            if len(settings.safe_input) != model.nu:
                problem = f"give {model.nu} numbers: {', '.join(model.inputs.names)}."
                raise InputError(problem, "plant", "safe_input")
            self._safe_input = np.array(settings.safe_input)

        self._sensors: list[Sensor] = []
        self._streams: list[Stream] = []
        self._memory = 1
        for name, kind in _SENSORS.items():
            if getattr(sensors, name) and (kind is not JointSensor or model.joint_names):
                with within("sensors", name):
                    self._add_sensor(
                        name, kind(getattr(sensors, name), model, seed, 1 / settings.rate)
                    )
        self.measurements = tuple(stream.channel for stream in self._streams)
        if estimate_period:
            self._streams.append(
                Stream(Channel(ESTIMATE, Odometry, estimate_period), self._odometry)
            )
        with within("plant"):
            self._add_truth(period_of(settings.truth_rate, settings.rate, "truth_rate"))

        self._physics = Physics(model, settings, x0, events, seed, self._memory)
        self._ports = {port.name: port for port in model.ports}
        commands = (Channel(port.name, port.signal) for port in model.ports)
        self.inputs = (*commands, Channel("push", Wrench), *reference.inputs)
        self.outputs = tuple(stream.channel for stream in self._streams)

    def _add_sensor(self, name: str, sensor: Sensor) -> None:
        timing = sensor.settings
        period = period_of(timing.rate, self.settings.rate, "rate")
        delay = self._whole_ticks(timing.delay) * self.tick
        if sensor.looks_back:
            self._memory = max(self._memory, period // self.tick)

        def sample(now: int) -> Signal:
            physics = self._physics
            return sensor.sample(now, now // period, physics.states, physics.tick, physics.p)

        channel = Channel(name, sensor.signal, period, delay, sensor.in_body_frame)
        self._sensors.append(sensor)
        self._streams.append(Stream(channel, sample, timing.dropout, sensor.seed))

    def _add_truth(self, period: int) -> None:
        samplers: list[tuple[str, type[Signal], Any]] = [
            (REFERENCE, Trajectory, lambda now: self._reference.report(now, self._physics.x)),
            ("ground_truth/odom", Odometry, self._odometry),
            (TRUE_STATE, JointState, self._state),
        ]
        if self._model.joint_names:
            samplers.append(("ground_truth/joint_states", JointState, self._joints))
        self._streams += [Stream(Channel(name, kind, period), f) for name, kind, f in samplers]

    def ticks(self, end: int | None) -> Iterator[int]:
        phases = {(start, s.period) for s in self._streams for start in (0, s.delay)}
        for now, _ in itertools.groupby(heapq.merge(*itertools.starmap(itertools.count, phases))):
            if end is not None and now > end:
                return
            yield now

    def releases(self, now: int) -> list[tuple[str, int]]:
        return [(s.name, now - s.delay) for s in self._streams if s.releases(now)]

    def prepare(self) -> None:
        self.reset()
        self._reference.prepare()
        for stream in self._streams:
            stream.sample(0)
        try:
            self._physics.run_to(1)
        except RunError:
            return  # The run itself will report it, with a log.

    def reset(self) -> None:
        super().reset()
        self._physics.reset()
        self._physics.blow(self.settings.wind.velocity)
        self._physics.u[:] = self._safe_input
        self._reference.reset()
        for sensor in self._sensors:
            sensor.reset()
        for stream in self._streams:
            stream.waiting.clear()
        self._commanded: int | None = None  # The tick at which the last command took effect.
        self._watching = False
        self._last_state = self._physics.x.copy()
        if weakness := self._physics.model.weakness():
            self.health.count("too weak", None, weakness)

    def retune(self, settings: PlantSettings) -> None:
        if settings.wind != self.settings.wind:
            self._physics.blow(settings.wind.velocity)
        super().retune(settings)

    def receive(self, channel: str, signal: Any, now: int) -> None:
        physics, tick = self._physics, now // self.tick
        if port := self._ports.get(channel):
            values = port.read(signal)
            if values is None or not finite(values):
                self.health.count(
                    f"dropped {channel}", now, f"dropped a NaN or incomplete {channel}"
                )
                return
            tick += self._whole_ticks(physics.model.parameters.command_delay)
            physics.at(tick, partial(self._apply, port, values))
        elif channel != "push":
            self._reference.receive(channel, signal, now, self.health)
        elif finite(signal.force, signal.torque):
            ticks = self._whole_ticks(PUSH_DURATION)
            physics.at(tick, partial(physics.push, signal.force, signal.torque, ticks))
        else:
            self.health.count("dropped push", now, "dropped a NaN push")

    def fire(self, now: int) -> Outputs:
        self._physics.run_to(now // self.tick)
        outputs: Outputs = []
        for stream in self._streams:
            if now % stream.period == 0:
                stream.waiting.append(stream.sample(now))
            if stream.waiting and stream.waiting[0].stamp + stream.delay == now:
                signal = stream.waiting.popleft()
                if stream.releases(now):
                    outputs.append((stream.name, signal))
        return outputs

    def _apply(self, port: Port, values: Array) -> None:
        self._physics.u[port.inputs] = values
        if port is not self._model.ports[0]:  # The others mean nothing without the first.
            return
        self._commanded = self._physics.tick
        if not self._watching:
            self.health.alarm = ""
            self._watching = True
            self._watch()

    def _watch(self) -> None:
        """The watchdog: look again when the last command would expire."""
        assert self._commanded is not None
        physics = self._physics
        timeout = self.settings.command_timeout or self._model.command_timeout
        expiry = self._commanded + max(1, self._whole_ticks(timeout))
        if physics.tick < expiry:
            physics.at(expiry, self._watch)
            return
        first = self._model.ports[0].inputs  # Any others, such as a step, may run to their end.
        physics.u[first] = self._safe_input[first]
        self._watching = False
        self.health.alarm = "commands stopped; applying the safe input"
        self.health.count("command timeouts", physics.tick * self.tick, self.health.alarm)

    def _whole_ticks(self, seconds: float) -> int:
        return round(nanoseconds(seconds) / self.tick)

    def _odometry(self, now: int) -> Odometry:
        return exact_odometry(now, self._physics.x)

    def _joints(self, now: int) -> JointState:
        return exact_joints(self._model, now, self._physics.x)

    def _state(self, now: int) -> JointState:
        model, x, p = self._physics.model, self._physics.x.copy(), self._physics.p
        if failure := model.failure(x, p):
            raise RunError(f"{failure} at t = {now / SECOND:.3f} s")
        if mishap := model.mishap(self._last_state, x, p):
            self.health.count("mishaps", now, mishap)
        self._last_state = x
        return JointState(now, model.space.names, x, EMPTY, EMPTY)
