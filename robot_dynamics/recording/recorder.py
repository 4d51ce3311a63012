"""The part that listens to a run, and turns it into a judged Log."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.parts.buffers import Inbox, SignalBuffer
from robot_dynamics.core.parts.namespaces import inside, moved
from robot_dynamics.core.parts.part import TRUE_STATE, Channel, Health, Part
from robot_dynamics.core.signals import SECOND
from robot_dynamics.recording import judging
from robot_dynamics.recording.folder import BAG, save_versions
from robot_dynamics.recording.live_inputs import LiveInputs
from robot_dynamics.recording.logger.inbox import row_inbox
from robot_dynamics.recording.logger.robot_logger import RobotLogger
from robot_dynamics.results import metrics
from robot_dynamics.results.data import GROUPS, sensor_prefix
from robot_dynamics.results.log import Log
from robot_dynamics.results.samples import SampleBuffer, finite_row
from robot_dynamics.scenario.stack import Stack

if TYPE_CHECKING:
    from robot_dynamics.recording.writers.bag_writer import BagWriter

NO_ESTIMATE = "there never was an estimate; check that the sensors send anything"
_TRANSIT_TIME = 1.0  # [s] of samples that may still be on their way when the user ends a run


class Recorder(Part):
    """The same part records offline and on ROS, with a logger for each robot."""

    name = "monitor"
    trigger: Channel
    has_truth = True
    _bag: BagWriter | None = None

    def __init__(self, stack: Stack) -> None:
        self._stack, self.live = stack, LiveInputs(stack)
        self.end = stack.duration  # [s] that the log must reach to be judged
        self.loggers = {name: RobotLogger(r, self.has_truth) for name, r in stack.robots.items()}
        first, logger = next(iter(self.loggers.items()))
        known = logger.metric_names()
        with stack.source.locating():
            for name, bounds in stack.scenario.expect.items():
                if bounds and name not in known:
                    raise InputError(f"unknown metric. {choices(name, known)}", "expect", name)
        self.inputs = tuple(
            c for name, own in self.loggers.items() for c in moved(name, own.inputs)
        )
        self.inputs += tuple(self.live.channels.values())
        clock = inside(first, TRUE_STATE if self.has_truth else logger.motion.estimate_channel)
        self.trigger = next(channel for channel in self.inputs if channel.name == clock)
        self.period = self.trigger.period
        self._routes = {
            inside(name, channel.name): (logger, channel.name)
            for name, logger in self.loggers.items()
            for channel in logger.inputs
        }

    def record(self, directory: Path, root: str = "") -> None:
        """Also listen to every other channel, and write them all to a bag, in this namespace."""
        from robot_dynamics.recording.writers.bag_writer import BagWriter

        save_versions(directory)
        self._bag = BagWriter(self._stack, directory / BAG, root)
        known = {channel.name for channel in self.inputs}
        self.inputs += tuple(c for name, c in self._bag.channels.items() if name not in known)

    @property
    def now(self) -> int:
        """The time [ns] of the log's latest row."""
        return max(logger.now for logger in self.loggers.values())

    def prepare(self) -> None:
        SampleBuffer(1, 0, finite_row).add_row(0, False)

    def reset(self) -> None:
        super().reset()
        self._close_bag()
        self.live.reset()
        for logger in self.loggers.values():
            logger.reset()

    def receive(self, channel: str, signal: Any, now: int) -> None:
        if self._bag and channel in self._bag.channels:
            self._bag.write(channel, signal, now, self.health)
        if route := self._routes.get(channel):
            route[0].receive(route[1], signal, now, self.health)
        elif channel in self.live.channels:
            self.live.add(channel, signal, now)

    def inbox(self, channel: str, sent: SignalBuffer) -> Inbox | None:
        """With a bag, all signals go through `receive`."""
        if self._bag or channel not in self._routes:
            return None
        logger, inner = self._routes[channel]
        return row_inbox(sent, logger.buffers[inner], partial(self.receive, channel))

    def error(self) -> float | None:
        """Return the largest present distance [m] from a reference, once that is known."""
        errors = (logger.error() for logger in self.loggers.values())
        return max((error for error in errors if error is not None), default=None)

    def log(self, healths: Mapping[str, Health], failure: str = "") -> Log:
        """Return all that was received so far, judged, with each part's metrics and warnings.

        That ends the bag, if there is one.
        """
        self._close_bag()
        healths = {**healths, self.name: self.health}
        log = self._judged(healths, failure)
        # The scenario's events after the end have not happened. A run may also stop short of that.
        end = log.time.max(initial=0.0) + max(x.period for x in self.loggers.values()) / SECOND
        end = end if self.end is None else min(end, self.end)
        log.events = sorted((*(e for e in log.events if e[0] <= end), *self.live.events))
        log.warnings = self._stack.warnings + log.warnings
        if not self.live.flush():
            log.warnings.append("the disk is full, so live_inputs.jsonl ends early")
        for name, health in healths.items():
            log.warnings += [f"{name}: {notice}" for notice in health.notices]
            if health.counts:
                log.counts[name] = dict(health.counts)
        return log

    def _judged(self, healths: Mapping[str, Health], failure: str) -> Log:
        """Return the robots' arrays in one log, with its metrics, failure and expectations."""
        stack, loggers = self._stack, self.loggers
        logs = [logger.log(stack.source.name) for logger in loggers.values()]
        if "" not in loggers:
            logs = _aligned(logs, next(iter(stack.robots.values())).reference.relative)
        stack.plant.flush()
        each = {name: loggers[name].metrics(log) for name, log in zip(loggers, logs, strict=True)}
        judging.add_reported(each, healths)
        log = logs[0] if "" in loggers else _stacked(logs, list(loggers))
        log.failure = judging.failure_of(failure, healths.values(), self._missing(healths))
        log.expectations = [
            judging.verdict(name, bounds, each)
            for name, bounds in stack.scenario.expect.items()
            if bounds
        ]
        log.metrics = metrics.worst(list(each.values()))
        log.metrics |= {v.metric: v.value for v in log.expectations if v.value is not None}
        if stack.duration and stack.scenario.score_after > stack.duration:
            log.warnings.append("the run ends before score_after, so its tracking is not scored")
        if len(log.time) > 1 and not log.estimate["known"].any():
            log.warnings.append(NO_ESTIMATE)
        return log

    def _missing(self, healths: Mapping[str, Health]) -> str:
        """Without a duration, the log must reach to shortly before the plant's last report."""
        reached = max(health.until for health in healths.values()) / SECOND
        end = max(reached - _TRANSIT_TIME, 0.0) if self.end is None else self.end
        for name, logger in self.loggers.items():
            if lack := logger.missing(end):
                return f"{name}: {lack}" if name else lack
        return ""

    def _close_bag(self) -> None:
        if self._bag:
            self._bag.close()


def _aligned(logs: Sequence[Log], relative: bool) -> list[Log]:
    """Keep the times that all logs have. A `relative` reference is moved to where the team is."""
    time = reduce(np.intersect1d, (log.time for log in logs))
    cut = [replace(log.select(np.isin(log.time, time)), time=time) for log in logs]
    if relative:
        shift = np.mean([log.truth["position"] - log.reference["position"] for log in cut], axis=0)
        for log in cut:
            log.reference["position"] += shift
    return cut


def _stacked(logs: Sequence[Log], names: list[str]) -> Log:
    """Return one log whose arrays have an axis for the robots. Sensors get their robot's name."""
    groups: Any = {}
    for group in GROUPS:
        each = [getattr(log, group) for log in logs]
        shared = [key for key in each[0] if all(key in arrays for arrays in each)]
        groups[group] = {key: np.stack([arrays[key] for arrays in each], axis=1) for key in shared}
    team = replace(logs[0], robots=names, measurements={}, **groups)
    for name, log in zip(names, logs, strict=True):
        for sensor, samples in log.measurements.items():
            team.measurements[renamed := inside(name, sensor)] = samples
            for field in (field for field in samples if field != "time"):
                old, new = sensor_prefix(sensor) + field, sensor_prefix(renamed) + field
                team.units[new], team.axes[new] = log.units.pop(old), log.axes.pop(old)
    return team
