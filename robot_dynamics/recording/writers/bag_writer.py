"""Writing a run's signals to a rosbag2 as they come."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from robot_dynamics.core.messages.codecs import write_pose, write_time
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, Channel, Health
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import SECOND, Odometry
from robot_dynamics.recording.live_inputs import live_inputs
from robot_dynamics.recording.readers.bag_files import ENDING
from robot_dynamics.scenario.frames import Frames
from robot_dynamics.scenario.stack import Stack

_VERSION: Final = 8  # of metadata.yaml: the newest that Humble's ros2 bag reads
_STORE = get_typestore(Stores.ROS2_JAZZY)
_TF_PERIOD = SECOND // 50


class BagWriter:
    """Once a simulated second the bag is made whole on disk, so a killed run loses only that."""

    def __init__(self, stack: Stack, path: Path, root: str = "") -> None:
        self._path, self._root, self._frames = path, root, Frames(stack, root)
        self._located, self._remap = stack.scenario.ros.publish_tf, stack.scenario.plant.remap
        every = (c for part in stack.parts for c in (*part.inputs, *part.outputs))
        sent = {c.name: c for part in stack.parts for c in part.outputs}
        self.channels = {channel.name: channel for channel in every} | sent | live_inputs(stack)
        self._writer: Writer | None = None
        self._broken = False
        self._transforms = blank_message("tf2_msgs/TFMessage")
        self._transforms.transforms = [blank_message("geometry_msgs/TransformStamped")]

    def write(self, channel: str, signal: Any, now: int, health: Health) -> None:
        """Record a signal that arrived at `now`. If the disk fails, say so and give up."""
        self._write(channel, signal, now, health, "")

    def write_data(self, topic: str, kind: str, data: Any, now: int, health: Health) -> None:
        """As `write`, for a topic that is no channel. `kind` is its type, from std_msgs."""
        self._write(topic, data, now, health, kind)

    def _write(self, channel: str, signal: Any, now: int, health: Health, kind: str) -> None:
        if self._broken:
            return
        try:
            if self._writer is None:
                self._open()
            if self._flushes.accepts(now) and self._senders:
                self._flush()
            if channel not in self._senders:
                self._senders[channel] = (
                    self._data_sender(channel, kind)
                    if kind
                    else self._sender(self.channels[channel])
                )
            self._senders[channel](signal, now)
        except OSError as error:
            self._broken = True
            health.count("recording stopped", now, f"the bag ends early ({error.strerror})")
            self.close()

    def close(self) -> None:
        """Finish the bag with its index. After that, `write` starts a new one."""
        writer, self._writer = self._writer, None
        if writer and writer.storage:
            with suppress(OSError):
                writer.abort() if self._broken else writer.close()

    def _open(self) -> None:
        if self._path.exists():  # The run was reset.
            taken = len(list(self._path.parent.glob(f"{self._path.name}_before_reset_*")))
            self._path.rename(f"{self._path}_before_reset_{taken + 1}")
        self._senders: dict[str, Callable[[Any, int], None]] = {}
        self._flushes, self._tf = Trigger(SECOND), None
        self._writer = Writer(self._path, version=_VERSION, storage_plugin=StoragePlugin.MCAP)
        self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
        self._writer.open()

    def _sender(self, channel: Channel) -> Callable[[Any, int], None]:
        send = self._connect(channel.name, channel.signal.layout.message)
        frames = self._frames.of(channel), self._frames.body(channel.name)
        locate = self._located and channel.name.endswith(ODOMETRY_ESTIMATE)
        trigger = Trigger(_TF_PERIOD)

        def write(signal: Any, now: int) -> None:
            send(now, signal.pack(*frames))
            if locate and signal.known and trigger.accepts(signal.stamp):
                self._send_transform(signal, frames, now)

        return write

    def _data_sender(self, topic: str, kind: str) -> Callable[[Any, int], None]:
        send, message = self._connect(topic, kind), blank_message(kind)

        def write(data: Any, now: int) -> None:
            message.data = data
            send(now, _STORE.serialize_cdr(message, message.__msgtype__))

        return write

    def _send_transform(self, signal: Odometry, frames: tuple[str, str], now: int) -> None:
        message, stamped = self._transforms, self._transforms.transforms[0]
        self._tf = self._tf or self._connect("/tf", "tf2_msgs/TFMessage")
        write_time(stamped.header.stamp, signal.stamp)
        stamped.header.frame_id, stamped.child_frame_id = frames
        write_pose(stamped.transform.translation, stamped.transform.rotation, signal.pose.tolist())
        self._tf(now, _STORE.serialize_cdr(message, message.__msgtype__))

    def _connect(self, name: str, kind: str) -> Any:
        """Return a function that takes the time and a message's bytes."""
        assert self._writer
        name = self._remap.get(name) or name
        topic = name if name.startswith("/") else f"{self._root}/{name}"
        connection = self._writer.add_connection(
            topic, kind.replace("/", "/msg/"), typestore=_STORE
        )
        return functools.partial(self._writer.write, connection)

    def _flush(self) -> None:
        """rosbags makes a bag readable only when it closes it. The next chunk overwrites this."""
        writer: Any = self._writer
        storage = writer.storage
        storage.close_chunk()
        storage.bio.write(ENDING)
        storage.bio.seek(-len(ENDING), 1)
        storage.bio.flush()
        topics = [
            {
                "topic_metadata": {
                    "name": c.topic, "type": c.msgtype, "serialization_format": "cdr",
                    "offered_qos_profiles": "", "type_description_hash": c.digest,
                },
                "message_count": writer.counts[c.id],
            }
            for c in writer.connections
        ]  # fmt: skip
        span = {
            "starting_time": {"nanoseconds_since_epoch": writer.min_timestamp},
            "duration": {"nanoseconds": writer.max_timestamp - writer.min_timestamp},
            "message_count": sum(writer.counts.values()),
        }
        about = {
            "version": _VERSION, "storage_identifier": "mcap", **span,
            "relative_file_paths": [storage.path.name], "topics_with_message_count": topics,
            "files": [{"path": storage.path.name, **span}], "compression_format": "",
            "compression_mode": "", "custom_data": None, "ros_distro": "rosbags",
        }  # fmt: skip
        draft = self._path / ".metadata"
        draft.write_text(json.dumps({"rosbag2_bagfile_information": about}), encoding="utf-8")
        draft.replace(writer.metapath)


def blank_message(name: str) -> Any:
    """Return a message of zeros. rosbags' classes have no defaults."""
    name = name if "/msg/" in name else name.replace("/", "/msg/")
    values: list[Any] = []
    fields: Any = _STORE.fielddefs[name][1]
    for field, (kind, about) in fields:
        if kind == Nodetype.NAME:
            values.append(blank_message(about))
        elif kind == Nodetype.BASE:
            one = name.endswith("Quaternion") and field == "w"
            values.append("" if about[0] == "string" else int(one))
        else:
            (inner, element), size = about
            numbers = inner == Nodetype.BASE and element[0] != "string"
            values.append(np.zeros(size, element[0]) if numbers else [])
    return _STORE.types[name](*values)
