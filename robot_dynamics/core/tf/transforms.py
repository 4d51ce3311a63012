"""The tree of frames that /tf and /tf_static describe, without ROS."""

from __future__ import annotations

import math
from bisect import bisect_left, insort
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import multiply, normalize
from robot_dynamics.core.geometry.vectors import scale
from robot_dynamics.core.messages.objects import read_pose, read_time
from robot_dynamics.core.signals import Array, is_rotation

TF_MESSAGE, TF, TF_STATIC = "tf2_msgs/TFMessage", "/tf", "/tf_static"
_STAMP = itemgetter(0)
_Sample = tuple[int, str, Sequence[float]]  # A stamp, the parent frame, and the child's pose in it.


def frame_name(frame_id: str) -> str:
    """Return a frame's name without the leading slash that ROS 1 allowed."""
    return frame_id.lstrip("/")


class TransformBuffer:
    """Each frame has one parent, and a pose in it that is fixed or changes with time.

    A changing pose is interpolated between its samples, and held beyond their ends. `history` [ns]
    is how much of its past is kept.
    """

    def __init__(self, history: float = math.inf) -> None:
        self._history = history
        self._static: dict[str, tuple[str, Array]] = {}
        self._moving: dict[str, list[_Sample]] = {}

    def add_message(self, message: Any, static: bool) -> None:
        """Take the transforms of a tf2_msgs/TFMessage."""
        for each in message.transforms:
            pose = read_pose(each.transform.translation, each.transform.rotation)
            stamp = None if static else read_time(each.header.stamp)
            self.add(each.header.frame_id, each.child_frame_id, pose, stamp)

    def add(self, parent: str, child: str, pose: Sequence[float], stamp: int | None = None) -> None:
        """Take a child's position and quaternion; without a stamp they are fixed.

        As in tf2, one that is no pose is ignored.
        """
        parent, child = frame_name(parent), frame_name(child)
        if parent == child or not (math.isfinite(sum(pose)) and is_rotation(pose[3:])):
            return
        if stamp is None:
            self._static[child] = parent, pose_of(pose[:3], _quaternion(pose))
            return
        samples = self._moving.setdefault(child, [])
        if samples and stamp < samples[-1][0] - self._history:  # Time has jumped back.
            samples.clear()
        insort(samples, (stamp, parent, pose), key=_STAMP)
        if samples[0][0] < stamp - 2 * self._history:
            del samples[: bisect_left(samples, stamp - self._history, key=_STAMP)]

    def lookup(self, target: str, source: str, stamp: int | None) -> Array | None:
        """Return the 4×4 pose of `source` in `target`, or None if nothing joins the two.

        A stamp of zero asks for the latest, and None for fixed transforms alone.
        """
        targets = self._ancestors(frame_name(target), stamp)
        for frame, T_FS in self._ancestors(frame_name(source), stamp).items():
            if frame in targets:
                return np.linalg.solve(targets[frame], T_FS).astype(np.float64)
        return None

    def _ancestors(self, frame: str, stamp: int | None) -> dict[str, Array]:
        """Return a frame's pose in itself, in its parent, and so on to the root."""
        found = {frame: (T := np.eye(4))}
        while (edge := self._edge(frame, stamp)) and edge[0] not in found:
            frame, T = edge[0], edge[1] @ T
            found[frame] = T
        return found

    def _edge(self, child: str, stamp: int | None) -> tuple[str, Array] | None:
        samples = self._moving.get(child)
        if child in self._static or stamp is None or not samples:
            return self._static.get(child)
        index = bisect_left(samples, stamp, key=_STAMP) if stamp else len(samples)
        start, former, a = samples[max(index - 1, 0)]
        end, parent, b = samples[min(index, len(samples) - 1)]
        if start == end or former != parent:
            return parent, pose_of(b[:3], _quaternion(b))
        share, q_a = (stamp - start) / (end - start), _quaternion(a)
        turn = rotations.log(multiply(rotations.inverse(q_a), _quaternion(b)))
        position = [p + share * (q - p) for p, q in zip(a[:3], b[:3], strict=True)]
        return parent, pose_of(position, multiply(q_a, rotations.exp(scale(share, turn))))


def _quaternion(pose: Sequence[float]) -> rotations.Quat:
    return normalize((pose[3], pose[4], pose[5], pose[6]))
