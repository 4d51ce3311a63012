"""A finished run's scene at any time: from its bag, or else from its log."""

from __future__ import annotations

import copy
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import (
    CONTACT_FORCES,
    ODOMETRY_ESTIMATE,
    REFERENCE,
    STATE_REFERENCE,
    TRUE_OBJECTS,
    TRUE_STATE,
)
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import (
    EMPTY,
    SECOND,
    UNKNOWN_VARIANCE,
    Array,
    JointState,
    Odometry,
    Signal,
    Trajectory,
    Wrenches,
    nanoseconds,
)
from robot_dynamics.plant.objects import names_from_first_object
from robot_dynamics.recording.live_inputs import read_live_inputs
from robot_dynamics.recording.recovery import bag_signals, recovered_log
from robot_dynamics.results.log import Log
from robot_dynamics.results.storage import ARRAYS, RESULT
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.files.snapshot import FILES
from robot_dynamics.scenario.files.trust import load_found
from robot_dynamics.scenario.source import SAVED, load
from robot_dynamics.scenario.stack import Robot, Stack
from robot_dynamics.sensors.rays.sensor import RaySensor
from robot_dynamics.view.scene.robot_scene import TRAIL_TIME, in_space
from robot_dynamics.view.scene.scene import Scene

_PERIOD = SECOND // 50  # between the samples that are kept of a stream
_LATE = SECOND // 20  # by which a whole bag's last sample of a stream may precede the log's


class _Stream(NamedTuple):
    stamps: Any  # (n,) [ns]
    signal: Callable[[int], Signal]  # by index


class Playback:
    """`seek` puts `scene` in its state at a time between `start` and `end` [s]."""

    def __init__(self, folder: Path) -> None:
        """Open a run's folder. To let the code that it names run, give its scenario's file."""
        named, folder = (folder, folder.parent) if folder.is_file() else (None, folder)
        if not (named or (folder / SAVED).is_file()):
            raise InputError(f"{folder} holds no {SAVED}. Give the folder of a run.")
        stack = build(load(named) if named else load_found(folder, "view {}"))
        self.name, self.scene = folder.resolve().name, Scene(stack, keep=False)
        self._live = {c.name for c in self.scene.inputs if not c.period}
        if (folder / ARRAYS).is_file() and (folder / RESULT).is_file():
            log = Log.load(folder)
            self.name = log.name
        else:
            log = recovered_log(folder, stack)
        if stack.external:
            log = _as_estimated(log, stack)
        log = _with_robot_as_base(log, stack)
        streams = _from_log(log, stack)
        bag = {} if stack.external else _from_bag(folder, self.scene, self._live)
        if stack.model.objects and not any(name.endswith(TRUE_OBJECTS) for name in bag):
            # In a bag of release 0.1 the objects are inside the robot's state.
            bag = {name: stream for name, stream in bag.items() if name in self._live}
        for name, stream in bag.items():
            # On a full disk either of them may end early.
            if name not in streams or stream.stamps[-1] + _LATE >= streams[name].stamps.max(
                initial=0
            ):
                streams[name] = stream
        streams |= _from_live_inputs(folder, stack)
        wanted = {channel.name for channel in self.scene.inputs}
        self._streams = {n: t for n, t in streams.items() if n in wanted and len(t.stamps)}
        if not (truth := self._streams.get(inside(next(iter(stack.robots)), TRUE_STATE))):
            raise InputError(f"{folder} holds no log and no bag of a run, so nothing can be shown.")
        self.start, self.end = float(truth.stamps[0] / SECOND), float(truth.stamps[-1] / SECOND)
        sent = (stream.stamps for name, stream in self._streams.items() if name in self._live)
        self._input_times = np.sort(np.concatenate([np.empty(0, np.int64), *sent]))
        self._time, self._errors = log.time, self.scene.logged_errors(log)
        if stack.external:  # The estimate's own error is unknown.
            self._errors = {k: v for k, v in self._errors.items() if "estimate" not in k}
        self.scene.prepare()
        self.scene.warnings += tuple(_changed_since(folder, stack))
        self.scene.reset()
        self._now = -1
        self.seek(self.start)

    def seek(self, t: float) -> None:
        now = nanoseconds(min(max(t, self.start), self.end))
        if now < self._now:
            self.scene.reset()
            self._now = -1
        due = []
        for name, stream in self._streams.items():
            first, last = np.searchsorted(stream.stamps, (self._now, now), side="right")
            rows: Any = range(first if name in self._live else max(first, last - 1), last)
            if name.endswith(TRUE_STATE):
                # It leaves the trail, and a reference takes each input from where the robot was.
                trail = max(first, min(last - 1, np.searchsorted(stream.stamps, now - TRAIL_TIME)))
                at_inputs = np.searchsorted(stream.stamps, self._input_times, side="right") - 1
                rows = {*at_inputs[(at_inputs >= first) & (at_inputs < trail)], *range(trail, last)}
            due += [(int(stream.stamps[i]), name in self._live, name, i) for i in rows]
        for stamp, _, name, i in sorted(due):
            self.scene.receive(name, self._streams[name].signal(i), stamp)
        self._now = now

    def errors(self, start: float, end: float) -> dict[str, tuple[Array, Array]]:
        """Return by label the times and values of the log's errors between two times [s]."""
        rows = slice(*np.searchsorted(self._time, (start, end + 1e-9)))
        time, curves = self._time[rows], {k: v[rows] for k, v in self._errors.items()}
        return {k: (time[np.isfinite(v)], v[np.isfinite(v)]) for k, v in curves.items()}


def _as_estimated(log: Log, stack: Stack) -> Log:
    """An external plant sends no ground truth, so the estimate takes its place."""
    usual = stack.model.space.split(np.tile(stack.model.state(), (len(log.time), 1)))
    truth = {name: log.estimate.get(name, rows) for name, rows in usual.items()}
    unknown = {name: np.full_like(rows, np.nan) for name, rows in truth.items()}
    return replace(log, truth=truth, reference=unknown | log.reference)


def _with_robot_as_base(log: Log, stack: Stack) -> Log:
    """Rename the blocks of a log whose base, reference and estimate were a loose object's."""
    names = names_from_first_object(stack.model)
    if not names or names["position"] in log.truth or stack.external:
        return log
    truth = {names.get(name, name): rows for name, rows in log.truth.items()}
    unknown = {name: np.full_like(truth[name], np.nan) for name in stack.model.space.blocks}
    estimate = log.estimate | unknown | {"known": np.zeros_like(log.estimate["known"])}
    return replace(log, truth=truth, estimate=estimate, reference=unknown)


def _changed_since(folder: Path, stack: Stack) -> Iterator[str]:
    """Yield a warning for each file that is newer than the run, in a folder that has no copies."""
    if (folder / FILES).is_dir() or not (folder / SAVED).is_file():
        return
    for block in ("model", "reference"):
        path = getattr(stack.scenario, block).get("path") or ""
        if os.path.isfile(path) and os.path.getmtime(path) > os.path.getmtime(folder / SAVED):
            yield f"{path} is newer than the run, whose folder has no copy of it"


def _from_bag(folder: Path, scene: Scene, live: set[str]) -> dict[str, _Stream]:
    """Messages stay as bytes until they are shown. A sensor's, which may be huge, are left out."""
    channels = {channel.name: channel for channel in scene.inputs if not channel.sensor}
    triggers = {name: Trigger(_PERIOD) for name in channels}
    messages = bag_signals(folder, channels)
    return _streams(m for m in messages if m[1] in live or triggers[m[1]].accepts(m[0]))


def _from_live_inputs(folder: Path, stack: Stack) -> dict[str, _Stream]:
    inputs = read_live_inputs(folder, stack)
    return _streams((now, name, partial(copy.copy, signal)) for now, name, signal in inputs)


def _streams(messages: Iterable[tuple[int, str, Callable[[], Signal]]]) -> dict[str, _Stream]:
    kept: dict[str, list[tuple[int, Callable[[], Signal]]]] = defaultdict(list)
    for now, name, signal in messages:
        kept[name].append((now, signal))

    return {
        name: _Stream(np.maximum.accumulate([now for now, _ in own]), partial(_signal_at, own))
        for name, own in kept.items()
    }


def _signal_at(messages: list[tuple[int, Callable[[], Signal]]], i: int) -> Signal:
    return messages[i][1]()


def _from_log(log: Log, stack: Stack) -> dict[str, _Stream]:
    stamps = np.rint(log.time * SECOND).astype(np.int64)
    found: dict[str, _Stream] = {}
    for index, (name, robot) in enumerate(stack.robots.items()):
        makers = _signal_makers(log.of_robot(index), robot, stamps.tolist())
        found |= {inside(name, topic): _Stream(stamps, make) for topic, make in makers.items()}
        for sensor in (s for s in robot.plant.sensors.values() if isinstance(s, RaySensor)):
            if samples := log.measurements.get(inside(name, sensor.name)):
                own = np.rint(samples["time"] * SECOND).astype(np.int64)
                make = partial(_sample_at, sensor, own, samples[sensor.field])
                found[inside(name, sensor.topic)] = _Stream(own, make)
    return found


def _sample_at(sensor: RaySensor, stamps: Any, values: Array, i: int) -> Signal:
    """A folder's scenario may have been changed, so that the sample has another size."""
    fits = values.shape[1:] == sensor.shape
    return sensor.message(int(stamps[i]), values[i].ravel() if fits else sensor.std + np.inf)


def _signal_makers(log: Log, robot: Robot, stamps: list[int]) -> dict[str, Any]:
    """Return by channel what turns a row of one robot's log into all that the scene draws."""
    space, objects = robot.model.space, robot.plant.physics.objects.space

    def state(space: StateSpace, group: dict[str, Array], i: int) -> Signal:
        return JointState(
            stamps[i], space.names, np.concatenate([group[name][i] for name in space.blocks])
        )

    def pose(group: dict[str, Array], i: int) -> Array:
        return np.array((*in_space(group["position"][i]), 0.0, 0.0, 0.0, 1.0))

    def reference(i: int) -> Signal:
        return Trajectory(
            stamps[i], (), (0,), pose(log.reference, i)[None, None], np.zeros((1, 1, 6)), EMPTY
        )

    def estimate(i: int) -> Signal:
        P, where = np.zeros((6, 6)), space.tangent_slices["position"]
        whole = log.estimate["covariance" if "covariance" in log.estimate else "pose_covariance"]
        block = whole[i][where, where][:3, :3]
        P[: len(block), : len(block)] = block
        P = P if log.estimate["known"][i] else UNKNOWN_VARIANCE * np.eye(6)
        return Odometry(stamps[i], pose(log.estimate, i), np.zeros(6), P, P)

    def contacts(i: int) -> Signal:
        wrenches = np.pad(log.truth["contact_force"][i], ((0, 0), (0, 3)))
        return Wrenches(stamps[i], tuple(log.axes["contact_force"]), wrenches)

    makers: dict[str, Any] = {TRUE_STATE: partial(state, space, log.truth)}
    makers[STATE_REFERENCE] = partial(state, space, log.reference)
    if objects.size and objects.blocks.keys() <= log.truth.keys():
        makers[TRUE_OBJECTS] = partial(state, objects, log.truth)
    if "position" in log.truth:
        makers |= {REFERENCE: reference, ODOMETRY_ESTIMATE: estimate}
    return makers | ({CONTACT_FORCES: contacts} if "contact_force" in log.truth else {})
