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
)
from robot_dynamics.core.records.record import methods_of
from robot_dynamics.core.signals import (
    SECOND,
    JointState,
    Odometry,
    Signal,
    Trajectory,
    Wrench,
    Wrenches,
    finite,
)
from robot_dynamics.models.model import Model
from robot_dynamics.plant import truth
from robot_dynamics.plant.commands import CommandInbox, Commands, MotorCommands
from robot_dynamics.plant.objects import Objects
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.sensing import Sensors, sensors_for
from robot_dynamics.plant.settings import PUSH_DURATION, Event, PlantSettings
from robot_dynamics.plant.streams import Stream, at_whole_steps, period_of, sensor_streams
from robot_dynamics.plant.supervisor import Supervisor, longest_batch, sample_ticks
from robot_dynamics.plant.updater import PlantUpdater
from robot_dynamics.references.reference import Reference
from robot_dynamics.sensors.reports import JOINT_ESTIMATE
from robot_dynamics.sensors.sampling import Sampler


class Plant(Clock):
    """The simulated robot. With an `estimate_period` [ns] it sends the truth as the estimate."""

    name = "plant"
    settings: PlantSettings
    updater: PlantUpdater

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
        in_team: bool = False,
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

        self._notices: list[str] = []
        simulated = (
            settings.type != "external"
        )  # A real robot's drivers own what its file declares.
        self.sensors = sensors_for(sensors, model, self._notices if simulated else None)
        self._streams: list[Stream] = []
        for name, sensor in self.sensors.items():
            with within("sensors", name):
                self.sensors[name] = at_whole_steps(sensor, settings.rate)
                self._streams += sensor_streams(self.sensors[name], settings.rate, seed)
        self.measurements = tuple(s.channel for s in self._streams if s.channel.sensor)
        # Those that follow from the robot's model alone, which filters and fits can use.
        self.predictable = tuple(c for c in self.measurements if not c.sensor.reads_world)
        with within("plant"):
            truth_period = period_of(settings.truth_rate, settings.rate, "truth_rate")
        ticks = sample_ticks(settings.rate, truth_period // self.tick)
        sweep = max((stream.lag for stream in self._streams), default=0) // self.tick
        memory = max(longest_batch(model, ticks) * ticks, sweep)
        probes = [probe for sensor in self.sensors.values() for probe in sensor.probes]
        self.physics = Physics(model, settings, x0, events, seed, memory, objects, probes, in_team)
        self.supervisor = Supervisor(self, model, self.physics, reference, ticks)
        if estimate_period and model.free_body and "joint_position" in model.space.blocks:
            self._add_stream(JOINT_ESTIMATE, JointState, estimate_period, truth.Joints)
        if estimate_period and not model.free_body:
            self._add_stream(STATE_ESTIMATE, JointState, estimate_period, truth.state)
        if estimate_period and model.body:
            self._add_stream(ODOMETRY_ESTIMATE, Odometry, estimate_period, truth.Body)
        self._add_truth(truth_period)

        self._commands: dict[str, Commands] = {}
        commands = (Channel(port.name, port.signal) for port in model.ports)
        pushes = [Channel("push", Wrench)] if "external_torque" in model.surroundings else []
        self.inputs = (*commands, *pushes, *reference.inputs)
        self.outputs = tuple(stream.channel for stream in self._streams)
        self.phases = {(start, c.period) for c in self.outputs for start in (0, c.delay)}
        self.phases |= {(stream.lag, stream.period) for stream in self._streams}

    def _add_truth(self, period: int) -> None:
        model, add = self._model, self._add_stream
        if not model.free_body:
            add(STATE_REFERENCE, JointState, period, truth.wanted_state)
        if model.body:
            add(REFERENCE, Trajectory, period, truth.wanted_pose)
            add("ground_truth/odom", Odometry, period, truth.Body)
        add(TRUE_STATE, JointState, period, truth.state)
        if model.joint_names:
            add(TRUE_JOINTS, JointState, period, truth.Joints)
        if self.physics.objects.moving:
            add(TRUE_OBJECTS, JointState, period, truth.objects)
        if self.physics.touches:
            add(CONTACT_FORCES, Wrenches, period, truth.ContactForces)

    def _add_stream(
        self, name: str, kind: type[Signal], period: int, sampler: Callable[[truth.Truth], Sampler]
    ) -> None:
        self._streams.append(Stream(Channel(name, kind, period), sampler))

    def releases(self, now: int) -> list[tuple[str, int]]:
        return [(s.channel.name, now - s.delay) for s in self._streams if s.releases(now)]

    def prepare(self) -> None:
        self.reset()
        self._reference.prepare()
        for compiled in methods_of(self):
            compiled.compile()
        try:
            for port in self._model.ports:
                self.receive(port.name, port.write(0, self._safe_input[port.inputs]), 0)
            end = self.supervisor.ticks * self.tick
            for now in sorted({*self.ticks(end), end}):
                self.update(now)
            self.flush()
            for stream in (stream for stream in self._streams if stream.lag):
                stream.sampler.sample(0)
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
        self.supervisor.reset()
        setpoint = self._reference.make_setpoint()
        self.updater = PlantUpdater(self.physics, self.supervisor, setpoint, self._streams)
        self._open_ports()
        if weakness := self.physics.model.weakness():
            self.health.count("too weak", None, weakness)
        notices = [*self.physics.notices(), *self._notices]
        self.health.notices += notices[: self.health.MAX_NOTICES // 2]

    def retune(self, settings: PlantSettings) -> None:
        if settings.wind != self.settings.wind:
            self.physics.set_wind(settings.wind.velocity)
        super().retune(settings)
        self._set_timeouts()

    def receive(self, channel: str, signal: Any, now: int) -> None:
        physics = self.physics
        if commands := self._commands.get(channel):
            commands.receive(signal, now)
        elif channel != "push":
            self._reference.receive(channel, signal, now, self.supervisor.health())
            self.supervisor.divert(channel)
        elif finite(signal.force, signal.torque):
            ticks = physics.whole_ticks(PUSH_DURATION)
            physics.at(now // self.tick, partial(physics.push, signal.force, signal.torque, ticks))
        else:
            self.supervisor.health().count("dropped push", now, "dropped a NaN push")

    def defer_checks(self) -> None:
        self.supervisor.defer()

    def catch_up(self) -> None:
        self.supervisor.catch_up()

    def flush(self) -> None:
        self.supervisor.flush()

    def _open_ports(self) -> None:
        physics, ports, safe = self.physics, self._model.ports, self._safe_input
        for port in ports:
            kind = MotorCommands if port.targets else Commands
            expires = port.expires or port is ports[0]  # A step may run to its end.
            self._commands[port.name] = kind(port, physics, self.supervisor, safe, expires)
        physics.actors = tuple(self._commands.values())
        self.inboxes = {n: CommandInbox(c) for n, c in self._commands.items() if c.port.places}
        self._set_timeouts()

    def _set_timeouts(self) -> None:
        for commands in self._commands.values():
            commands.set_timeout(self.settings.command_timeout or self._model.command_timeout)
