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
from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import (
    CONTACT_FORCES,
    ODOMETRY_ESTIMATE,
    REFERENCE,
    STATE_REFERENCE,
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
from robot_dynamics.recording.folder import ARRAYS, RESULT
from robot_dynamics.recording.live_inputs import read_live_inputs
from robot_dynamics.recording.recovery import bag_signals, recovered_log
from robot_dynamics.results.log import Log
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.files.snapshot import FILES
from robot_dynamics.scenario.files.trust import load_found
from robot_dynamics.scenario.source import SAVED, load
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.view.scene.robot_scene import TRAIL_TIME
from robot_dynamics.view.scene.scene import Scene

_PERIOD = SECOND // 50  # between the samples that are kept of a stream
_LATE = SECOND // 20  # by which a whole bag's last sample of a stream may precede the log's


class _Track(NamedTuple):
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
        tracks = _from_log(log, stack)
        bag = {} if stack.external else _from_bag(folder, self.scene, self._live)
        for name, track in bag.items():
            # On a full disk either of them may end early.
            if name not in tracks or track.stamps[-1] + _LATE >= tracks[name].stamps.max(initial=0):
                tracks[name] = track
        tracks |= _from_live_inputs(folder, stack)
        wanted = {channel.name for channel in self.scene.inputs}
        self._tracks = {n: t for n, t in tracks.items() if n in wanted and len(t.stamps)}
        if not (truth := self._tracks.get(inside(next(iter(stack.robots)), TRUE_STATE))):
            raise InputError(f"{folder} holds no log and no bag of a run, so nothing can be shown.")
        self.start, self.end = float(truth.stamps[0] / SECOND), float(truth.stamps[-1] / SECOND)
        sent = (track.stamps for name, track in self._tracks.items() if name in self._live)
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
        for name, track in self._tracks.items():
            first, last = np.searchsorted(track.stamps, (self._now, now), side="right")
            rows: Any = range(first if name in self._live else max(first, last - 1), last)
            if name.endswith(TRUE_STATE):
                # It leaves the trail, and a reference takes each input from where the robot was.
                trail = max(first, min(last - 1, np.searchsorted(track.stamps, now - TRAIL_TIME)))
                at_inputs = np.searchsorted(track.stamps, self._input_times, side="right") - 1
                rows = {*at_inputs[(at_inputs >= first) & (at_inputs < trail)], *range(trail, last)}
            due += [(int(track.stamps[i]), name in self._live, name, i) for i in rows]
        for stamp, _, name, i in sorted(due):
            self.scene.receive(name, self._tracks[name].signal(i), stamp)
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


def _changed_since(folder: Path, stack: Stack) -> Iterator[str]:
    """Yield a warning for each file that is newer than the run, in a folder that has no copies."""
    if (folder / FILES).is_dir() or not (folder / SAVED).is_file():
        return
    for block in ("model", "reference"):
        path = getattr(stack.scenario, block).get("path") or ""
        if os.path.isfile(path) and os.path.getmtime(path) > os.path.getmtime(folder / SAVED):
            yield f"{path} is newer than the run, whose folder has no copy of it"


def _from_bag(folder: Path, scene: Scene, live: set[str]) -> dict[str, _Track]:
    """Messages stay as bytes until they are shown."""
    channels = {channel.name: channel for channel in scene.inputs}
    triggers = {name: Trigger(_PERIOD) for name in channels}
    messages = bag_signals(folder, channels)
    return _tracks(m for m in messages if m[1] in live or triggers[m[1]].accepts(m[0]))


def _from_live_inputs(folder: Path, stack: Stack) -> dict[str, _Track]:
    inputs = read_live_inputs(folder, stack)
    return _tracks((now, name, partial(copy.copy, signal)) for now, name, signal in inputs)


def _tracks(messages: Iterable[tuple[int, str, Callable[[], Signal]]]) -> dict[str, _Track]:
    kept: dict[str, list[tuple[int, Callable[[], Signal]]]] = defaultdict(list)
    for now, name, signal in messages:
        kept[name].append((now, signal))

    def signal_at(name: str, i: int) -> Signal:
        return kept[name][i][1]()

    return {
        name: _Track(np.maximum.accumulate([now for now, _ in own]), partial(signal_at, name))
        for name, own in kept.items()
    }


def _from_log(log: Log, stack: Stack) -> dict[str, _Track]:
    stamps = np.rint(log.time * SECOND).astype(np.int64)
    found: dict[str, _Track] = {}
    for index, robot in enumerate(stack.robots):
        rows = _Rows(log, stack, index)
        makers: dict[str, Any] = {TRUE_STATE: rows.truth, STATE_REFERENCE: rows.target}
        if "position" in log.truth:
            makers |= {REFERENCE: rows.reference, ODOMETRY_ESTIMATE: rows.estimate}
        if "contact_force" in log.truth:
            makers[CONTACT_FORCES] = rows.contacts
        found |= {inside(robot, name): _Track(stamps, make) for name, make in makers.items()}
    return found


class _Rows:
    """One robot's rows of a log, as signals with all that the scene draws of them."""

    def __init__(self, log: Log, stack: Stack, robot: int) -> None:
        self._log, self._space, self._robot = log, stack.model.space, (robot,) * bool(log.robots)

    def truth(self, i: int) -> Signal:
        return self._state(self._log.truth, i)

    def target(self, i: int) -> Signal:
        return self._state(self._log.reference, i)

    def reference(self, i: int) -> Signal:
        pose = self._pose(self._log.reference, i)[None, None]
        return Trajectory(self._stamp(i), (), (0,), pose, np.zeros((1, 1, 6)), EMPTY)

    def estimate(self, i: int) -> Signal:
        estimate, row, C = self._log.estimate, (i, *self._robot), np.zeros((6, 6))
        if "pose_covariance" in estimate:
            C = estimate["pose_covariance"][row]
        else:
            where = self._space.tangent_slices["position"]
            block = estimate["covariance"][row][where, where][:3, :3]
            C[: len(block), : len(block)] = block
        C = C if estimate["known"][row] else UNKNOWN_VARIANCE * np.eye(6)
        return Odometry(self._stamp(i), self._pose(estimate, i), np.zeros(6), C, C)

    def contacts(self, i: int) -> Signal:
        forces = np.pad(self._log.truth["contact_force"][(i, *self._robot)], ((0, 0), (0, 3)))
        return Wrenches(self._stamp(i), tuple(self._log.axes["contact_force"]), forces)

    def _stamp(self, i: int) -> int:
        return nanoseconds(self._log.time[i])

    def _state(self, group: dict[str, Array], i: int) -> Signal:
        x = np.concatenate([group[name][(i, *self._robot)] for name in self._space.blocks])
        return JointState(self._stamp(i), self._space.names, x)

    def _pose(self, group: dict[str, Array], i: int) -> Array:
        position, pose = group["position"][(i, *self._robot)][:3], np.eye(7)[6]
        pose[: len(position)] = position
        return pose
