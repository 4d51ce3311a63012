"""A finished run's scene at any time: from its bag, or else from its log."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.errors import InputError
from robot_dynamics.messages.codecs import CODECS
from robot_dynamics.parts.namespaces import inside
from robot_dynamics.parts.part import (
    CONTACT_FORCES,
    ODOMETRY_ESTIMATE,
    REFERENCE,
    STATE_REFERENCE,
    TRUE_STATE,
)
from robot_dynamics.parts.schedule import Trigger
from robot_dynamics.recording.folder import ARRAYS, BAG, RESULT
from robot_dynamics.recording.log import Log
from robot_dynamics.scenario.build import build
from robot_dynamics.scenario.source import SAVED, load
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.signals import (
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
from robot_dynamics.view.robot_scene import TRAIL_TIME
from robot_dynamics.view.scene import Scene

_PERIOD = SECOND // 50  # between the samples that are kept of a stream


class _Track(NamedTuple):
    stamps: Any  # (n,) [ns]
    signal: Callable[[int], Signal]  # by index


class Playback:
    """`seek` puts `scene` in its state at a time between `start` and `end` [s]."""

    def __init__(self, folder: Path) -> None:
        if not (folder / SAVED).is_file():
            raise InputError(f"{folder} holds no {SAVED}. Give the folder of a run.")
        stack = build(load(folder / SAVED))
        self.name, self.scene = folder.resolve().name, Scene(stack, keep=False)
        self._live = {c.name for c in self.scene.inputs if not c.period}
        tracks = _from_bag(folder / BAG, self.scene, self._live) if (folder / BAG).is_dir() else {}
        if (folder / ARRAYS).is_file() and (folder / RESULT).is_file():
            log = Log.load(folder)
            self.name, tracks = log.name, _from_log(log, stack) | tracks
        wanted = {channel.name for channel in self.scene.inputs}
        self._tracks = {n: t for n, t in tracks.items() if n in wanted and len(t.stamps)}
        if not (truth := self._tracks.get(inside(next(iter(stack.robots)), TRUE_STATE))):
            raise InputError(f"{folder} holds no log and no bag of a run, so nothing can be shown.")
        self.start, self.end = float(truth.stamps[0] / SECOND), float(truth.stamps[-1] / SECOND)
        self.scene.prepare()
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
            if name.endswith(TRUE_STATE):  # It leaves the trail.
                first = max(first, np.searchsorted(track.stamps, now - TRAIL_TIME))
            elif name not in self._live:
                first = max(first, last - 1)
            due += [(int(track.stamps[i]), name, i) for i in range(first, last)]
        for stamp, name, i in sorted(due):
            self.scene.receive(name, self._tracks[name].signal(i), stamp)
        self._now = now


def _from_bag(path: Path, scene: Scene, live: set[str]) -> dict[str, _Track]:
    """Messages stay as bytes until they are shown."""
    from robot_dynamics.recording.readers.bag_files import opened

    channels = {channel.name: channel for channel in scene.inputs}
    kept: dict[str, list[tuple[int, bytes]]] = defaultdict(list)
    with opened(path, Counter()) as bag:
        truth = scene.trigger.name if scene.trigger else ""
        roots = (c.topic.removesuffix(truth) for c in bag.connections if c.topic.endswith(truth))
        root, store = next(roots, "/"), bag.typestore
        wanted = [c for c in bag.connections if c.topic.removeprefix(root) in channels]
        triggers = {name: Trigger(_PERIOD) for name in channels}
        for connection, now, data in bag.messages(wanted) if wanted else ():
            name = connection.topic.removeprefix(root)
            if name in live or triggers[name].fires(now):
                kept[name].append((now, bytes(data)))

    def signal(name: str, i: int) -> Signal:
        codec = CODECS[channels[name].signal]
        return codec.read(
            store.deserialize_cdr(kept[name][i][1], codec.message.replace("/", "/msg/"))
        )

    return {
        name: _Track(np.array([now for now, _ in messages]), functools.partial(signal, name))
        for name, messages in kept.items()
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
