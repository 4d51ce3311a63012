"""Our plant in the role of someone's hardware, with the nodes' logic around it and no ROS."""

import copy
import tempfile
from collections import defaultdict

import numpy as np
import yaml

from robot_dynamics.control.controller import Controller
from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.core.signals import SECOND, nanoseconds
from robot_dynamics.ros.hardware.interlock import Interlock
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import load

EPOCH = 1_800_000_000 * SECOND


def stack_of(scenario):
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        yaml.safe_dump(scenario, file)
        file.flush()
        return build(load(file.name))


class Hardware:
    """`ours` is the scenario under test, and `theirs` says how the robot itself differs.

    The robot has no watchdog, and stamps with the time of day. It sends no channel in `silent`.
    """

    def __init__(self, ours, theirs=None, torques=False):
        ours = {"duration": None, **ours}
        plant = ours.get("plant", {})
        self.stack = stack_of(ours | {"plant": plant | {"type": "external", "torques": torques}})
        robot = {key: ours[key] for key in ("model", "sensors") if key in ours} | (theirs or {})
        robot["plant"] = robot.get("plant", {}) | {"command_timeout": 1e6}
        self.plant = stack_of({"duration": None, "controller": "none", **robot}).plant
        self.model, self._torques = self.stack.model, torques
        for part in (self.plant, *self.stack.estimator_and_controllers):
            part.real_time = part is not self.plant and part.name != "quadruped_mpc"
            part.prepare()
            part.reset()
        self.now, self.silent, self.sent = 0, set(), defaultdict(list)
        self._ticks = iter(range(0, 10**15, self.plant.tick))
        self._filter, *rest = self.stack.estimator_and_controllers
        sensors = {channel.name for channel in self.plant.measurements}
        timed = sensors | {port.name for port in self.model.ports}
        self._keeper = Timekeeper(self._filter, self._filter.reset, True, timed, takes_late=True)
        self.controllers = [part for part in rest if isinstance(part, Controller)]
        self.interlocks = [Interlock(self.stack, c, lambda: self.now) for c in self.controllers]
        self._sensors = sensors

    @property
    def state(self):
        """The robot's true state by block. Writing to it moves the robot."""
        return self.model.space.split(self.plant.physics.x)

    @property
    def counts(self):
        return self.controllers[-1].health.counts

    def enable(self, on=True):
        for interlock in self.interlocks:
            self._publish((interlock.enable() if on else interlock.disable()) or [], interlock)

    def send(self, channel, signal):
        self._route(channel, signal)

    def run(self, seconds):
        """Return the true states, one a step, by block."""
        states, end = [], self.now + nanoseconds(seconds)
        while self.now < end:
            self.now = next(self._ticks)
            for channel, signal in self.plant.update(self.now):
                if channel in self._sensors - self.silent:
                    self._route(channel, _restamped(signal, EPOCH))
            for interlock in self.interlocks:
                self._publish(interlock.idle(), interlock)
            states.append(self.plant.physics.x.copy())
        return self.model.space.split(np.array(states))

    def _route(self, channel, signal):
        self.sent[channel].append(signal)
        if channel == ("cmd_torques" if self._torques else self.model.ports[0].name):
            self.plant.receive(self.model.ports[0].name, signal, self.now)
        elif channel == "foot_plan" and not self.model.multibody:
            self.plant.receive(channel, _restamped(signal, -EPOCH), self.now)
        for part, interlock in zip(self.controllers, self.interlocks, strict=True):
            if any(c.name == channel for c in part.inputs):
                self._publish(interlock.take(channel, signal), interlock)
        if any(c.name == channel for c in self._filter.inputs):
            for now in list(self._keeper.take(channel, signal, self.now)):
                for name, estimate in self._filter.update(now):
                    self._route(name, _restamped(estimate, self._keeper.origin))

    def _publish(self, outputs, interlock):
        for channel, signal in outputs:
            self._route(channel, _restamped(signal, interlock.keeper.origin or 0))


def _restamped(signal, offset):
    signal = copy.copy(signal)
    signal.stamp += offset
    return signal
