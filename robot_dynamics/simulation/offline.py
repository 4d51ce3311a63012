"""The offline driver: every part in one process, as fast as it goes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from robot_dynamics.core.compiler.workers import on_all_cores
from robot_dynamics.core.errors import InputError
from robot_dynamics.core.parts.part import ExternalNode, Part, breakdown
from robot_dynamics.core.signals import SECOND, Signal, nanoseconds
from robot_dynamics.plant.physics import Physics
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.results.log import Log
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.checks import check_stack
from robot_dynamics.scenario.source import ScenarioLike, load
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.simulation.scheduler import Scheduler
from robot_dynamics.simulation.shifts import Shifter


class OfflineDriver:
    """Runs a stack in the order of `parts.schedule`.

    Only a run that is `watched` needs no end. If it is `commanded`, the caller sends the commands
    of any external controller.
    """

    def __init__(self, stack: Stack, watched: bool = False, commanded: bool = False) -> None:
        with stack.source.locating():
            for part in stack.estimator_and_controllers:
                is_controller = stack.keys[part.name][0] == "controller"
                if isinstance(part, ExternalNode) and not (commanded and is_controller):
                    other = ", or command the robot through rd.Simulation" * is_controller
                    problem = f"an external node needs ROS. Use 'robot-dynamics run'{other}."
                    raise InputError(problem, *stack.keys[part.name], "type")
            if stack.external:
                raise InputError("this needs ROS. Use 'robot-dynamics run'.", "plant", "type")
            if stack.duration is None and not watched:
                problem = "an offline run needs an end. Give a time in seconds, or use --view."
                raise InputError(problem, "duration")
        self.stack = stack
        self.parts = [part for part in stack.parts if not isinstance(part, ExternalNode)]
        self._recorder = Recorder(stack)
        self._listeners: list[Part] = [self._recorder, Shifter(stack)]
        check_stack(stack)
        self._recorder.prepare()
        stack.plant.defer_checks()
        self.reset()

    def record(self, directory: Path) -> None:
        """From now on write every signal to a bag in this folder, until `log` is called."""
        self._recorder.record(directory)
        self.save_inputs(directory)
        self._scheduler.attach(self._recorder)

    def save_inputs(self, directory: Path) -> None:
        """Write the live inputs so far to this folder, and each later one as it comes."""
        self._recorder.live.write_to(directory)

    def attach(self, listener: Part) -> None:
        """From now on give a part that sends nothing its inputs, and reset it with the others."""
        self._listeners.append(listener)
        self._scheduler.attach(listener)

    def reset(self) -> None:
        """Go back to time zero."""
        stack, self.failure = self.stack, ""
        for part in (*self._listeners, *self.parts):
            try:
                part.reset()
            except Exception as error:
                self.failure = self.failure or breakdown(part, error, 0)
        self._scheduler = Scheduler(stack.plant, self.parts[1:], stack.end)
        for listener in self._listeners:
            self._scheduler.attach(listener)

    @property
    def now(self) -> int:
        """The simulated time [ns]."""
        return self._scheduler.now

    @property
    def finished(self) -> bool:
        return self._scheduler.finished or bool(self.failure)

    def advance(self, seconds: float | None = None) -> None:
        """Run for this long, or to the end. If a part breaks down, `failure` says why."""
        until = self.stack.end if seconds is None else self.now + nanoseconds(seconds)
        assert until is not None
        if not self.failure:
            self.run_to(until)
            self._guarded(self.stack.plant.catch_up)

    def run_to(self, until: int) -> None:
        """Run all updates up to a time [ns]. The plant's checks may lag behind."""
        self._guarded(lambda: self._scheduler.run(until))

    def step_physics(self) -> None:
        """Step the physics from the last update up to `now`. That changes no later result."""
        all_physics = [robot.plant.physics for robot in self.stack.robots.values()]
        if not self.failure and any(p.tick < self.now // p.period for p in all_physics):
            self._scheduler.acting = 0
            self._guarded(lambda: self._step(all_physics))

    def send(self, channel: str, signal: Signal) -> None:
        """Deliver a live input, such as a goal, now."""
        self._guarded(lambda: self._scheduler.deliver(channel, signal))

    def log(self, so_far: bool = False) -> Log:
        """Return the log. A run that is short of its end fails, unless it is judged `so_far`."""
        healths = {part.name: part.health for part in self.parts if hasattr(part, "health")}
        self._recorder.end = self.now / SECOND if so_far else self.stack.duration
        return self._recorder.log(healths, self.failure)

    def _step(self, all_physics: Sequence[Physics]) -> None:
        plant = self.stack.plant
        if plant.updater and not self._scheduler.finished:
            plant.updater.update(self.now)  # No output is due, or this would be one of its ticks.
            return
        plant.flush()  # The steps after a run's last update are not judged.
        for physics in all_physics:
            physics.run_to(self.now // physics.period)

    def _guarded(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            scheduler = self._scheduler
            self.failure = breakdown(scheduler.parts[scheduler.acting], error, self.now)


def simulate(scenario: ScenarioLike, overrides: Mapping[str, Any] | None = None) -> Log:
    """Run a scenario offline to its end, and return its `Log`.

    `scenario` is the name of a shipped scenario, the path of a file, or a dict. `overrides` gives
    values by dotted key, as `--set` does. A block's `type` may be a class of your own.

    Bad input raises `InputError`. A run that breaks down returns its log so far, with the time and
    cause in `log.failure`.
    """
    with on_all_cores():
        simulation = OfflineDriver(build(load(scenario, overrides)))
        simulation.advance()
        return simulation.log()
