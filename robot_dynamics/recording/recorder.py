"""The part that listens to a run, and turns it into a judged Log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.parts.namespaces import inside, moved
from robot_dynamics.core.parts.part import TRUE_STATE, Health, Part
from robot_dynamics.core.signals import SECOND
from robot_dynamics.models.model import Model
from robot_dynamics.models.urdf.model import Urdf
from robot_dynamics.recording import judging
from robot_dynamics.recording.body_sheet import BodySheet
from robot_dynamics.recording.folder import BAG, save_versions
from robot_dynamics.recording.joint_sheets import ArmSheet, FloatingSheet
from robot_dynamics.recording.live_inputs import LiveInputs
from robot_dynamics.recording.logger.robot_logger import Sheet
from robot_dynamics.recording.quadruped_sheet import QuadrupedSheet
from robot_dynamics.recording.state_sheet import StateSheet
from robot_dynamics.results import metrics
from robot_dynamics.results.log import GROUPS, Log
from robot_dynamics.robots.legged.models.quadruped import Quadruped
from robot_dynamics.scenario.stack import Stack

if TYPE_CHECKING:
    from robot_dynamics.recording.writers.bag_writer import BagWriter

_IN_TRANSIT = 1.0  # [s] of samples that may still be on their way when the user ends a run


class Recorder(Part):
    """The same part records offline and on ROS, with a sheet for each robot."""

    name = "monitor"
    _tape: BagWriter | None = None

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        kind = _sheet_for(stack.model)
        self.sheets: dict[str, Sheet] = {name: kind(robot) for name, robot in stack.robots.items()}
        first, sheet = next(iter(self.sheets.items()))
        known = dict.fromkeys((*sheet.metric_names(), *metrics.FIXED))
        with stack.source.locating():
            for name, bounds in stack.scenario.expect.items():
                # A metric of another task is merely not measured, and so fails.
                if bounds and name not in known:
                    raise InputError(f"unknown metric. {choices(name, known)}", "expect", name)
        self.inputs = tuple(c for name, s in self.sheets.items() for c in moved(name, s.inputs))
        self.live = LiveInputs(stack)
        self.inputs += tuple(self.live.channels.values())
        self.trigger = next(c for c in self.inputs if c.name == inside(first, TRUE_STATE))
        self.period = self.trigger.period
        self._routes = {
            inside(name, channel.name): (sheet, channel.name)
            for name, sheet in self.sheets.items()
            for channel in sheet.inputs
        }

    def record(self, directory: Path, root: str = "") -> None:
        """Also listen to every other channel, and write them all to a bag, in this namespace."""
        from robot_dynamics.recording.writers.bag_writer import BagWriter

        save_versions(directory)
        self._tape = BagWriter(self._stack, directory / BAG, root)
        known = {channel.name for channel in self.inputs}
        self.inputs += tuple(c for name, c in self._tape.channels.items() if name not in known)

    def _finish(self) -> None:
        if self._tape:
            self._tape.close()

    @property
    def now(self) -> int:
        """The stamp of the latest ground truth."""
        return max(sheet.now for sheet in self.sheets.values())

    def reset(self) -> None:
        super().reset()
        self._finish()
        self.live.reset()
        for sheet in self.sheets.values():
            sheet.reset()

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if self._tape and channel in self._tape.channels:
            self._tape.write(channel, signal, now, self.health)
        if channel in self.live.channels:
            self.live.add(channel, signal, now)
        if route := self._routes.get(channel):
            route[0].receive(route[1], signal, now, self.health)

    def error(self) -> float | None:
        """Return the largest present distance [m] from a reference, once that is known."""
        errors = (sheet.error() for sheet in self.sheets.values())
        return max((error for error in errors if error is not None), default=None)

    def log(self, healths: Mapping[str, Health], failure: str = "") -> Log:
        """Return all that was heard so far, judged, with what each part has to tell.

        That ends the bag, if there is one.
        """
        self._finish()
        stack, sheets = self._stack, list(self.sheets.values())
        logs = [sheet.arrays(stack.source.name) for sheet in sheets]
        if "" not in self.sheets:
            logs = _aligned(logs, sheets[0].robot.reference.relative)
        stack.plant.flush()
        healths = {**healths, self.name: self.health}
        pairs = zip(self.sheets.items(), logs, strict=True)
        each = {name: sheet.metrics(log) for (name, sheet), log in pairs}
        judging.add_reported(each, healths)
        log = logs[0] if "" in self.sheets else _stacked(logs, list(self.sheets))
        log.metrics, log.warnings = metrics.worst(list(each.values())), stack.warnings
        log.failure = judging.failure_of(failure, healths.values(), self._incomplete(healths))
        log.events = sorted((*log.events, *self.live.events))
        if not self.live.flush():
            log.warnings.append("the disk is full, so live_inputs.jsonl ends early")
        if stack.duration and stack.scenario.score_after > stack.duration:
            log.warnings.append("the run ends before score_after, so its tracking is not scored")
        if len(log.time) > 1 and not log.estimate["known"].any():
            log.warnings.append("there never was an estimate; check that the sensors send anything")
        for name, health in healths.items():
            log.warnings += [f"{name}: {notice}" for notice in health.notices]
            if health.counts:
                log.counts[name] = dict(health.counts)
        log.expectations = [
            judging.verdict(name, bounds, each)
            for name, bounds in stack.scenario.expect.items()
            if bounds
        ]
        log.metrics |= {v.metric: v.value for v in log.expectations if v.value is not None}
        return log

    def _incomplete(self, healths: Mapping[str, Health]) -> str:
        """A run without a duration must be there up to shortly before the plant's last word."""
        reached = max(health.until for health in healths.values()) / SECOND
        end = self._stack.duration or max(reached - _IN_TRANSIT, 0.0)
        for name, sheet in self.sheets.items():
            if lack := sheet.incomplete(end):
                return f"{name}: {lack}" if name else lack
        return ""


def _sheet_for(model: Model) -> type[Sheet]:
    if isinstance(model, Quadruped):
        return QuadrupedSheet
    if isinstance(model, Urdf):
        return FloatingSheet if model.free_body else ArmSheet
    return BodySheet if model.free_body else StateSheet


def _aligned(logs: Sequence[Log], relative: bool) -> list[Log]:
    """Keep the times that all logs have. A `relative` reference is moved to where the team is."""
    time = logs[0].time
    for log in logs:
        time = np.intersect1d(time, log.time)
    cut = []
    for log in logs:
        rows = np.isin(log.time, time)
        groups: Any = {g: {k: v[rows] for k, v in getattr(log, g).items()} for g in GROUPS}
        cut.append(replace(log, time=time, **groups))
    if relative:
        shift = np.mean([log.truth["position"] - log.reference["position"] for log in cut], axis=0)
        for log in cut:
            log.reference["position"] += shift
    return cut


def _stacked(logs: Sequence[Log], names: list[str]) -> Log:
    groups: Any = {}
    for group in GROUPS:
        each = [getattr(log, group) for log in logs]
        shared = [key for key in each[0] if all(key in arrays for arrays in each)]
        groups[group] = {key: np.stack([arrays[key] for arrays in each], axis=1) for key in shared}
    return replace(logs[0], robots=names, **groups)
