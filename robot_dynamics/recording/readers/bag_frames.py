"""Putting a bag's odometry and IMU into the scenario's frames, through its /tf and /tf_static."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.messages.reframing import Reframer
from robot_dynamics.core.messages.transforms import TF, TF_STATIC, TransformBuffer, frame_name
from robot_dynamics.core.signals import Array, Imu, Odometry, nanoseconds
from robot_dynamics.recording.readers.bag_reader import BagReader
from robot_dynamics.recording.readers.samples import Samples
from robot_dynamics.recording.readers.unpacking import unpacked_message

_IMU_FIELDS = (
    "angular_velocity",
    "linear_acceleration",
    "angular_velocity_covariance",
    "linear_acceleration_covariance",
    "orientation",
    "lever_arm",
)


class Framed:
    """The frame and the child frame of each of a topic's samples."""

    def __init__(self, samples: Samples, source: str) -> None:
        self.samples, self.source = samples, source
        self.rows: dict[tuple[str, str], array[int]] = defaultdict(lambda: array("q"))
        self._columns: dict[str, list[int]] = defaultdict(list)
        for column, slot in enumerate(samples.slots, 1):
            self._columns[slot.field].append(column)

    def take(self, message: Any) -> None:
        """Note the frames of the message that gave the newest sample."""
        frames = message.header.frame_id, getattr(message, "child_frame_id", "")
        self.rows[frame_name(frames[0]), frame_name(frames[1])].append(len(self.samples) - 1)

    def edges(self, world: str, body: str) -> set[tuple[str, str]]:
        """Return the pairs of frames that tf would have to join."""
        if self.samples.topic.signal is Imu:
            pairs = {(body, frame) for frame, _ in self.rows}
        else:
            pairs = {pair for frame, child in self.rows for pair in ((world, frame), (body, child))}
        return {(ours, theirs) for ours, theirs in pairs if theirs not in ("", ours)}

    def reframe(self, reframer: Reframer, counts: Counter[str]) -> None:
        """Rewrite the samples."""
        table, topic = self.samples.table, self.samples.topic
        for (frame, child), rows in self.rows.items():
            for row in (table[index] for index in rows):
                if topic.signal is Imu:
                    self._reframe_imu(row, reframer, frame)
                elif not (
                    self._reframe_odometry(row, reframer, frame, child) or _own(frame, reframer)
                ):
                    what = f"messages in '{frame}' with no transform to '{reframer.world}'"
                    counts[f"{topic.name}: {what}"] += 1

    def _reframe_imu(self, row: Array, reframer: Reframer, frame: str) -> None:
        spin, force, C_spin, C_force, q = (row[self._columns[name]] for name in _IMU_FIELDS[:5])
        C_spin, C_force = C_spin.reshape(3, 3), C_force.reshape(3, 3)
        given = Imu(nanoseconds(row[0]), spin, force, C_spin, C_force, q)
        if (imu := reframer.imu(given, frame)) is not given:
            for name in _IMU_FIELDS:
                row[self._columns[name]] = getattr(imu, name).ravel()

    def _reframe_odometry(self, row: Array, reframer: Reframer, frame: str, child: str) -> bool:
        """Its columns are a pose, and perhaps then a twist and the two covariances."""
        values = np.zeros(85)
        values[: len(row) - 1] = row[1:]
        given = Odometry(
            nanoseconds(row[0]), values[:7], values[7:13], *values[13:].reshape(2, 6, 6)
        )
        odometry, known = reframer.odometry(given, frame, child)
        parts = odometry.pose, odometry.twist, odometry.pose_covariance, odometry.twist_covariance
        row[1:] = np.concatenate(parts, axis=None)[: len(row) - 1]
        return known


def _own(frame: str, reframer: Reframer) -> bool:
    """Tell whether this is the world frame of a robot in a namespace."""
    return frame.endswith(f"/{reframer.world}")


def reframe(bag: BagReader, topics: Sequence[Framed], counts: Counter[str]) -> None:
    """Rewrite the samples that are in other frames. /tf is read if /tf_static is not enough."""
    if not topics or not (frames := topics[0].samples.topic.frames):
        return
    if not (edges := {edge for topic in topics for edge in topic.edges(*frames)}):
        return
    buffer = TransformBuffer()
    _read(bag, TF_STATIC, topics[0].source, buffer)
    if any(buffer.lookup(*edge, None) is None for edge in edges):
        _read(bag, TF, topics[0].source, buffer)
    reframer = Reframer(buffer, *frames)
    for topic in sorted(topics, key=lambda topic: topic.samples.topic.signal is Imu):
        topic.reframe(reframer, counts)


def _read(bag: BagReader, name: str, source: str, buffer: TransformBuffer) -> None:
    """Robots that remap tf into their namespaces may share frame names, so only one's is read."""
    typed = [c for c in bag.connections if c.msgtype.lower().endswith("/tfmessage")]
    named = [c for c in typed if f"/{c.topic}".endswith(name)]
    own = [
        c
        for c in named
        if f"/{source.lstrip('/')}".startswith(f"/{c.topic.lstrip('/')}"[: 1 - len(name)])
    ]
    for connection, _, data in bag.messages(own or named):
        message = bag.deserialize(unpacked_message(data) if bag.is2 else data, connection.msgtype)
        buffer.add_message(message, static=name == TF_STATIC)
