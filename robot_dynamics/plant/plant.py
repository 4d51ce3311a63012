"""The plant part: commands in; sensors, ground truth and the reference out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, RunError, within
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import (
    CONTACT_FORCES,
    ODOMETRY_ESTIMATE,
    REFERENCE,
    STATE_ESTIMATE,
    STATE_REFERENCE,
    TRUE_JOINTS,
    TRUE_OBJECTS,
    TRUE_STATE,
    Channel,
    Clock,
    Outputs,
)
from robot_dynamics.core.signals import (
    EMPTY,
    SECOND,
    JointState,
    Odometry,
    Signal,
    Trajectory,
    Wrench,
    Wrenches,
    finite,
    nanoseconds,
)
from robot_dynamics.models.model import Model
from robot_dynamics.models.ports import Port
from robot_dynamics.plant.objects import Objects
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.sensing import Sensors, sensors_for
from robot_dynamics.plant.settings import PUSH_DURATION, Event, PlantSettings
from robot_dynamics.plant.streams import Sampler, Stream, period_of
from robot_dynamics.plant.supervisor import BATCH, Supervisor, sample_ticks
from robot_dynamics.references.reference import Reference
from robot_dynamics.sensors.joints import exact_joints
from robot_dynamics.sensors.reports import JOINT_ESTIMATE, true_odometry
from robot_dynamics.sensors.sensor import Sensor


class Plant(Clock):
    """The simulated robot. With an `estimate_period` [ns] it sends the truth as the estimate."""

    name = "plant"
    settings: PlantSettings

    def __init__(
        self,
        settings: PlantSettings,
        model: Model,
        x0: Array,
        objects: Objects,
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

        self.sensors = sensors_for(sensors, model)
        self._streams: list[Stream] = []
        self._samplers: list[Sampler] = []
        for name, sensor in self.sensors.items():
            with within("sensors", name):
                self._add_sensor(sensor, seed)
        self.measurements = tuple(stream.channel for stream in self._streams)
        with within("plant"):
            truth_period = period_of(settings.truth_rate, settings.rate, "truth_rate")
        ticks = sample_ticks(settings.rate, truth_period // self.tick)
        self.physics = Physics(model, settings, x0, events, seed, BATCH * ticks, objects)
        self.supervisor = Supervisor(self, model, self.physics, reference, ticks)
        if estimate_period and model.free_body and "joint_position" in model.space.blocks:
            self._add_stream(JOINT_ESTIMATE, JointState, estimate_period, self._joints)
        if estimate_period and not model.free_body:
            self._add_stream(STATE_ESTIMATE, JointState, estimate_period, self._state)
        if estimate_period and model.body:
            self._add_stream(ODOMETRY_ESTIMATE, Odometry, estimate_period, self._odometry)
        self._add_truth(truth_period)

        self._ports = {port.name: port for port in model.ports}
        commands = (Channel(port.name, port.signal) for port in model.ports)
        pushes = [Channel("push", Wrench)] if "external_torque" in model.surroundings else []
        self.inputs = (*commands, *pushes, *reference.inputs)
        self.outputs = tuple(stream.channel for stream in self._streams)
        self.phases = {(start, c.period) for c in self.outputs for start in (0, c.delay)}

    def _add_sensor(self, sensor: Sensor, seed: int) -> None:
        timing = sensor.settings
        period = period_of(timing.rate, self.settings.rate, "rate")
        delay = self._whole_ticks(timing.delay) * self.tick
        self._samplers.append(sampler := Sampler(sensor, seed, period))
        channel = Channel(
            sensor.topic, sensor.signal, period, delay, sensor.in_body_frame,
            link=sensor.link, sensor=sensor,
        )  # fmt: skip
        self._streams.append(
            Stream(channel, lambda now: sampler.sample(self.physics, now), timing.dropout, seed)
        )

    def _add_truth(self, period: int) -> None:
        model, add = self._model, self._add_stream
        if not model.free_body:
            add(STATE_REFERENCE, JointState, period, self._wanted_state)
        if model.body:
            add(REFERENCE, Trajectory, period, self._wanted_pose)
            add("ground_truth/odom", Odometry, period, self._odometry)
        add(TRUE_STATE, JointState, period, self._state)
        if model.joint_names:
            self._joint_layout = model.joints
            add(TRUE_JOINTS, JointState, period, self._joints)
        if self.physics.objects.loose:
            add(TRUE_OBJECTS, JointState, period, self._objects)
        if self.physics.touches:
            add(CONTACT_FORCES, Wrenches, period, self.physics.contact_forces)

    def _add_stream(
        self, name: str, kind: type[Signal], period: int, sample: Callable[[int], Signal]
    ) -> None:
        self._streams.append(Stream(Channel(name, kind, period), sample))

    def releases(self, now: int) -> list[tuple[str, int]]:
        return [(s.name, now - s.delay) for s in self._streams if s.releases(now)]

    def prepare(self) -> None:
        self.reset()
        self._reference.prepare()
        try:
            self._supervise_up_to(self.supervisor.ticks)
            for stream in self._streams:
                stream.sample(0)
            self.flush()
        except RunError:
            return  # The run itself will report it, with a log.

    def reset(self) -> None:
        super().reset()
        self.physics.reset()
        self.physics.set_wind(self.settings.wind.velocity)
        self.physics.u[:] = self._safe_input
        if self.settings.safe_input is not None:
            self.physics.apply_safe_input(self._model.ports[0], self._safe_input)
        self._reference.reset()
        if self.physics.terrain:
            self._reference.lie_on(self.physics.terrain)
        for sampler in self._samplers:
            sampler.reset()
        for stream in self._streams:
            stream.waiting.clear()
        self._commanded: dict[str, int] = {}  # By port, the tick at which its last command acted.
        self._watched: set[str] = set()
        self._next_sample = 0  # The tick of the supervisor's.
        self.supervisor.reset()
        if weakness := self.physics.model.weakness():
            self.health.count("too weak", None, weakness)
        self.health.notices += self.physics.notices()[: self.health.MAX_NOTICES // 2]

    def retune(self, settings: PlantSettings) -> None:
        if settings.wind != self.settings.wind:
            self.physics.set_wind(settings.wind.velocity)
        super().retune(settings)

    def receive(self, channel: str, signal: Any, now: int) -> None:
        physics, tick = self.physics, now // self.tick
        if port := self._ports.get(channel):
            values = physics.read(port, signal)
            if values is None:
                fault = "NaN, misnamed or incomplete" if port.targets else "NaN or incomplete"
                self.health.count(f"dropped {channel}", now, f"dropped a {fault} {channel}")
                return
            if delay := physics.model.parameters.command_delay:
                tick += self._whole_ticks(delay)
            physics.at(tick, partial(self._apply, port, values))
        elif channel != "push":
            self._reference.receive(channel, signal, now, self.health)
            self.supervisor.divert(channel)
        elif finite(signal.force, signal.torque):
            ticks = self._whole_ticks(PUSH_DURATION)
            physics.at(tick, partial(physics.push, signal.force, signal.torque, ticks))
        else:
            self.health.count("dropped push", now, "dropped a NaN push")

    def update(self, now: int) -> Outputs:
        try:
            if self._next_sample <= (tick := now // self.tick):
                self._supervise_up_to(tick)
            self.physics.run_to(tick)
        except RunError:
            self.flush()
            raise
        outputs: Outputs = []
        for stream in self._streams:
            waiting = stream.waiting
            if now % stream.period == 0:
                waiting.append(stream.sample(now))
            if waiting and waiting[0].stamp + stream.delay == now:
                signal = waiting.popleft()
                if not stream.dropout or stream.releases(now):
                    outputs.append((stream.name, signal))
        return outputs

    def flush(self) -> None:
        self.supervisor.flush()

    def _supervise_up_to(self, tick: int) -> None:
        """Step on to each of the supervisor's samples, and take the reference there."""
        physics = self.physics
        while self._next_sample <= tick:
            physics.run_to(self._next_sample)
            now, x, p = physics.tick * self.tick, physics.x, physics.p
            if failure := physics.model.failure(x, p):
                raise RunError(f"{failure} at t = {now / SECOND:.3f} s")
            self._setpoint, self._report = self._reference.setpoint(now, x, p)
            self.supervisor.sample(self._setpoint)
            self._next_sample += self.supervisor.ticks

    def _apply(self, port: Port, values: Array) -> None:
        self.physics.apply(port, values)
        asked = self.physics.u.copy()
        if not port.targets:
            asked[port.inputs] = values
        self.supervisor.note_input(asked)
        if not (port.expires or port is self._model.ports[0]):  # A step may run to its end.
            return
        self._commanded[port.name] = self.physics.tick
        if port.name not in self._watched:
            self.health.alarm = ""
            self._watched.add(port.name)
            self._watch(port)

    def _watch(self, port: Port) -> None:
        """The watchdog: look again when the port's last command would expire."""
        physics = self.physics
        timeout = self.settings.command_timeout or self._model.command_timeout
        expiry = self._commanded[port.name] + max(1, self._whole_ticks(timeout))
        if physics.tick < expiry:
            physics.at(expiry, partial(self._watch, port))
            return
        physics.apply_safe_input(port, self._safe_input)
        self.supervisor.note_input(physics.u.copy())
        self._watched.remove(port.name)
        self.health.alarm = "commands stopped; applying the safe input"
        self.health.count("command timeouts", physics.tick * self.tick, self.health.alarm)
        if self._model.brakes and self.settings.safe_input is None:
            self._brake(port, self._commanded[port.name])

    def _brake(self, port: Port, commanded: int) -> None:
        """Bring the robot to rest, until there is a newer command than the one at this tick."""
        if commanded == self._commanded[port.name]:
            physics, ticks = self.physics, max(1, self._whole_ticks(0.01))
            physics.u[:] = physics.model.braking_input(physics.x, ticks * physics.dt)
            self.supervisor.note_input(physics.u.copy())
            physics.at(physics.tick + ticks, partial(self._brake, port, commanded))

    def _whole_ticks(self, seconds: float) -> int:
        return round(nanoseconds(seconds) / self.tick)

    def _odometry(self, now: int) -> Odometry:
        physics = self.physics
        return true_odometry(physics.model, now, physics.x, physics.u, physics.p)

    def _wanted_pose(self, now: int) -> Trajectory:
        assert self._report
        return self._report

    def _wanted_state(self, now: int) -> JointState:
        return JointState(now, self._model.space.names, self._setpoint[:-4], EMPTY, EMPTY)

    def _joints(self, now: int) -> JointState:
        joints = exact_joints(self._joint_layout, now, self.physics.x)
        joints.effort = self.physics.efforts()
        return joints

    def _objects(self, now: int) -> JointState:
        names, state = self.physics.objects.space.names, self.physics.state
        return JointState(now, names, state[self._model.nx :].copy(), EMPTY, EMPTY)

    def _state(self, now: int) -> JointState:
        return JointState(now, self._model.space.names, self.physics.x.copy(), EMPTY, EMPTY)
