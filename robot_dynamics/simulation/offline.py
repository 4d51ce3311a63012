"""The offline driver: every part in one process, as fast as it goes."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import ExternalNode, Outputs, Part, breakdown
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import Signal, nanoseconds
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.results.log import Log
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.checks import check_stack
from robot_dynamics.scenario.source import load
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.simulation.shifts import Shifter


class Simulation:
    """Runs a stack in the order of `parts.schedule`. Only one that is `watched` needs no end."""

    def __init__(self, stack: Stack, watched: bool = False) -> None:
        with stack.source.locating():
            for part in stack.estimator_and_controllers:
                if isinstance(part, ExternalNode):
                    problem = "an external node needs ROS. Use 'robot-dynamics run'."
                    raise InputError(problem, *stack.keys[part.name], "type")
            if stack.external:
                raise InputError("this needs ROS. Use 'robot-dynamics run'.", "plant", "type")
            if stack.duration is None and not watched:
                problem = "an offline run needs an end. Give a time in seconds, or use --view."
                raise InputError(problem, "duration")
        self.stack = stack
        self._recorder = Recorder(stack)
        self._listeners: list[Part] = [self._recorder, Shifter(stack)]
        self._wire()
        check_stack(stack)
        self.reset()

    def record(self, directory: Path) -> None:
        """From now on write every signal to a bag in this folder, until `log` is called."""
        self._recorder.record(directory)
        self.save_inputs(directory)
        self._wire()

    def save_inputs(self, directory: Path) -> None:
        """Write the live inputs so far to this folder, and each later one as it comes."""
        self._recorder.live.write_to(directory)

    def attach(self, listener: Part) -> None:
        """From now on give a part that sends nothing its inputs, and reset it with the others."""
        self._listeners.append(listener)
        self._wire()

    def reset(self) -> None:
        """Go back to time zero."""
        stack = self.stack
        self.now, self.failure = 0, ""
        self._ticks = stack.plant.ticks(stack.end)
        self._next = next(self._ticks, None)
        self._triggered = [
            (p, p.trigger.name, Trigger(p.period))
            for p in stack.estimator_and_controllers
            if p.trigger
        ]
        self._guarded(self._reset_parts)

    @property
    def finished(self) -> bool:
        return self._next is None or bool(self.failure)

    def advance(self, seconds: float | None = None) -> None:
        """Run for this long, or to the end. If a part breaks down, `failure` says why."""
        until = self.stack.end if seconds is None else self.now + nanoseconds(seconds)
        assert until is not None
        if not self.failure:
            self._guarded(lambda: self._run(until))

    def send(self, channel: str, signal: Signal) -> None:
        """Deliver a live input, such as a goal, now."""
        self._guarded(lambda: self._deliver([(channel, signal)], self.now))

    def log(self) -> Log:
        """Return the run so far."""
        healths = {part.name: part.health for part in self.stack.parts if hasattr(part, "health")}
        return self._recorder.log(healths, self.failure)

    def _wire(self) -> None:
        self._receivers: dict[str, list[Part]] = defaultdict(list)
        for part in (*self.stack.parts, *self._listeners):
            for channel in part.inputs:
                self._receivers[channel.name].append(part)

    def _reset_parts(self) -> None:
        for self._acting in (*self._listeners, *self.stack.parts):  # noqa: B020
            self._acting.reset()

    def _run(self, until: int) -> None:
        plant = self.stack.plant
        while (now := self._next) is not None and now <= until:
            self.now, self._acting = now, plant
            sent = dict(self._deliver(plant.update(now), now))
            for part, channel, trigger in self._triggered:
                if channel in sent and trigger.accepts(sent[channel].stamp):
                    self._acting = part
                    sent.update(self._deliver(part.update(now), now))
            self._next = next(self._ticks, None)
        self.now = until

    def _deliver(self, outputs: Outputs, now: int) -> Outputs:
        for channel, signal in outputs:
            for part in self._receivers[channel]:
                self._acting = part
                part.receive(channel, signal, now)
        return outputs

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self.failure = breakdown(self._acting, error, self.now)


def simulate(scenario: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Log:
    """Run a scenario offline, by its name or path, with overrides as in `--set`.

    Bad input raises InputError. A run that breaks down returns its log so far, with the time and
    cause in `log.failure`.
    """
    simulation = Simulation(build(load(scenario, overrides)))
    simulation.advance()
    return simulation.log()
