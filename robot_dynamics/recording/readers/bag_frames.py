"""Putting a bag's odometry and IMU into the scenario's frames, through its /tf and /tf_static."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from robot_dynamics.core.signals import Imu, nanoseconds
from robot_dynamics.core.tf.reframing import Reframer
from robot_dynamics.core.tf.transforms import TF, TF_STATIC, TransformBuffer, frame_name
from robot_dynamics.recording.readers.bag_reader import BagReader
from robot_dynamics.recording.readers.samples import Samples


class SampleFrames:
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
        kind, layout = topic.signal, topic.signal.layout
        for (frame, child), rows in self.rows.items():
            for row in (table[index] for index in rows):
                given = layout.join({name: row[at] for name, at in self._columns.items()}, 0.0)
                signal: Any = kind(nanoseconds(row[0]), **given)
                if kind is Imu:
                    moved: Any = reframer.imu(signal, frame)
                    row[self._columns["lever_arm"]] = np.nan if moved is signal else moved.lever_arm
                else:
                    moved, known = reframer.odometry(signal, frame, child)
                    if not (known or _own(frame, reframer)):
                        what = f"messages in '{frame}' with no transform to '{reframer.world}'"
                        counts[f"{topic.name}: {what}"] += 1
                for name, values in layout.split(moved).items() if moved is not signal else ():
                    if name in self._columns:
                        row[self._columns[name]] = values


def _own(frame: str, reframer: Reframer) -> bool:
    """Tell whether this is the world frame of a robot in a namespace."""
    return frame.endswith(f"/{reframer.world}")


def reframe(bag: BagReader, topics: Sequence[SampleFrames], counts: Counter[str]) -> None:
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
    """Fill the buffer from one tf topic. Robots in namespaces may each have their own."""
    typed = [c for c in bag.connections if c.msgtype.lower().endswith("/tfmessage")]
    named = [c for c in typed if f"/{c.topic}".endswith(name)]
    own = [
        c
        for c in named
        if f"/{source.lstrip('/')}".startswith(f"/{c.topic.lstrip('/')}"[: 1 - len(name)])
    ]
    for connection, _, data in bag.messages(own or named):
        message = bag.deserialize(data, connection.msgtype)
        buffer.add_message(message, static=name == TF_STATIC)
