"""Writing a run's signals to a rosbag2 as they come."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from rosbags.typesys import Stores, get_typestore

from robot_dynamics.core.files.whole import write_whole
from robot_dynamics.core.parts.part import ODOMETRY_ESTIMATE, Health
from robot_dynamics.core.parts.schedule import Trigger
from robot_dynamics.core.signals import SECOND
from robot_dynamics.recording.live_inputs import live_inputs
from robot_dynamics.recording.writers.mcap_writer import McapChannel, McapWriter
from robot_dynamics.scenario.frames import Frames
from robot_dynamics.scenario.stack import Stack

_VERSION = 8  # of metadata.yaml: the newest that Humble's ros2 bag reads
_STORE = get_typestore(Stores.ROS2_JAZZY)
_TF_PERIOD = SECOND // 50
_FOREVER = {"sec": 9223372036, "nsec": 854775807}
_LATCHED = yaml.safe_dump([{  # Reliable and transient local, as version 8 writes that.
    "history": 1, "depth": 1, "reliability": 1, "durability": 1, "deadline": dict(_FOREVER),
    "lifespan": dict(_FOREVER), "liveliness": 1, "liveliness_lease_duration": dict(_FOREVER),
    "avoid_ros_namespace_conventions": False,
}])  # fmt: skip
_Transform = tuple[str, str, Sequence[float]]  # A parent frame, a child frame, and its pose.


class _Topic(NamedTuple):
    channel: McapChannel
    metadata: dict[str, str]  # Its entry in metadata.yaml.


class BagWriter:
    """Once a simulated second the bag is made whole on disk, so a killed run loses only that."""

    def __init__(self, stack: Stack, path: Path, root: str = "") -> None:
        self._path, self._root, self._frames = path, root, Frames(stack, root)
        self._located, self._remap = stack.scenario.ros.publish_tf, stack.scenario.plant.remap
        every = (c for part in stack.parts for c in (*part.inputs, *part.outputs))
        self.channels = {c.name: c for c in every} | stack.channels | live_inputs(stack)
        self._frames_of: dict[str, tuple[str, str]] = {}
        self._tf_triggers: dict[str, Trigger] = defaultdict(lambda: Trigger(_TF_PERIOD))
        self._mounts = _sensor_frames(stack, self._frames) if self._located else []
        self._file = path / f"{path.name}.mcap"
        self._writer: McapWriter | None = None
        self._topics: dict[str, _Topic] = {}
        self._broken = False

    def write(self, channel: str, signal: Any, now: int, health: Health) -> None:
        """Record a signal that arrived at `now` [ns]. If the disk fails, say so and give up."""
        if not (frames := self._frames_of.get(channel)):
            frames = self._frames.of(self.channels[channel]), self._frames.body(channel)
            self._frames_of[channel] = frames
        self._send(channel, signal.layout.message, signal.pack(*frames), now, health)
        if self._mounts and not self._broken and "/tf_static" not in self._topics:
            self._send(
                "/tf_static", "tf2_msgs/TFMessage", _transforms(0, self._mounts), now, health
            )
        located = self._located and channel.endswith(ODOMETRY_ESTIMATE) and signal.known
        if located and self._tf_triggers[channel].accepts(signal.stamp):
            data = _transforms(signal.stamp, [(*frames, signal.pose.tolist())])
            self._send("/tf", "tf2_msgs/TFMessage", data, now, health)

    def write_data(self, topic: str, kind: str, data: Any, now: int, health: Health) -> None:
        """As `write`, for a topic that is no channel. `kind` is std_msgs' Bool or a MultiArray."""
        layout = [_message("std_msgs/MultiArrayLayout", [], 0)] * kind.endswith("MultiArray")
        self._send(topic, kind, _serialized(_message(kind, *layout, data)), now, health)

    def close(self) -> None:
        """Finish the bag with its index. After that, `write` starts a new one."""
        writer, self._writer = self._writer, None
        if writer:
            with suppress(OSError), closing(writer):
                if not self._broken:
                    about = yaml.safe_dump(self._flush(writer, yaml.safe_dump))
                    writer.finish("rosbag2", "serialized_metadata", about)

    def _send(self, name: str, kind: str, data: Any, now: int, health: Health) -> None:
        if self._broken:
            return
        try:
            writer = self._writer or self._open()
            if self._flushes.accepts(now) and self._topics:
                self._flush(writer, json.dumps)  # JSON is YAML too, and far quicker to write.
            topic = self._topics.get(name) or self._add_topic(writer, name, kind)
            writer.write(topic.channel, now, data)
        except OSError as error:
            self._broken = True
            health.count("recording stopped", now, f"the bag ends early ({error.strerror})")
            self.close()

    def _open(self) -> McapWriter:
        if self._path.exists():  # The run was reset.
            taken = len(list(self._path.parent.glob(f"{self._path.name}_before_reset_*")))
            self._path.rename(f"{self._path}_before_reset_{taken + 1}")
        self._topics = {}
        self._flushes = Trigger(SECOND)
        self._tf_triggers.clear()
        self._path.mkdir(parents=True)
        self._writer = McapWriter(self._file)
        return self._writer

    def _add_topic(self, writer: McapWriter, name: str, kind: str) -> _Topic:
        topic, kind = self._remap.get(name) or name, kind.replace("/", "/msg/")
        topic = topic if topic.startswith("/") else f"{self._root}/{topic}"
        definition = _STORE.generate_msgdef(kind, ros_version=2)[0]
        qos = _LATCHED * (name == "/tf_static")
        channel = writer.add_channel(topic, kind, definition, qos)
        metadata = {
            "name": topic, "type": kind, "serialization_format": "cdr",
            "offered_qos_profiles": qos, "type_description_hash": _STORE.hash_rihs01(kind),
        }  # fmt: skip
        self._topics[name] = _Topic(channel, metadata)
        return self._topics[name]

    def _flush(self, writer: McapWriter, dump: Callable[[Any], str]) -> dict[str, Any]:
        """Make the bag whole on disk, and return what its metadata.yaml says."""
        writer.flush()
        topics = [
            {"topic_metadata": topic.metadata, "message_count": topic.channel.count}
            for topic in self._topics.values()
        ]

        def span() -> dict[str, Any]:  # Anew each time, or YAML would have an alias.
            return {
                "starting_time": {"nanoseconds_since_epoch": int(writer.first)},
                "duration": {"nanoseconds": int(writer.last - writer.first)},
                "message_count": sum(topic.channel.count for topic in self._topics.values()),
            }

        about = {
            "version": _VERSION, "storage_identifier": "mcap", **span(),
            "relative_file_paths": [self._file.name], "topics_with_message_count": topics,
            "files": [{"path": self._file.name, **span()}], "compression_format": "",
            "compression_mode": "", "custom_data": None, "ros_distro": "rosbags",
        }  # fmt: skip
        write_whole(self._path / "metadata.yaml", dump({"rosbag2_bagfile_information": about}))
        return about


def _sensor_frames(stack: Stack, frames: Frames) -> list[_Transform]:
    """Return the frames of the sensors that read the world and are fixed to a robot's body.

    A bag has no frames of links, so these hang from the body's.
    """
    found = {
        frames.of(c): (frames.body(c.name), frames.of(c), c.sensor.frame.body_offset)
        for c in stack.plant.measurements
        if c.sensor.reads_world and (c.mount or c.link) and hasattr(c.sensor, "frame")
    }
    return [
        (parent, child, pose) for parent, child, pose in found.values() if pose and parent != child
    ]


def _transforms(stamp: int, transforms: Sequence[_Transform]) -> Any:
    """Return the bytes of a message on /tf."""
    time, stamped = _message("builtin_interfaces/Time", *divmod(stamp, SECOND)), []
    for parent, child, pose in transforms:
        translation = _message("geometry_msgs/Vector3", *pose[:3])
        rotation = _message("geometry_msgs/Quaternion", *pose[3:])
        transform = _message("geometry_msgs/Transform", translation, rotation)
        header = _message("std_msgs/Header", time, parent)
        stamped.append(_message("geometry_msgs/TransformStamped", header, child, transform))
    return _serialized(_message("tf2_msgs/TFMessage", stamped))


def _message(kind: str, *fields: Any) -> Any:
    return _STORE.types[kind.replace("/", "/msg/")](*fields)


def _serialized(message: Any) -> Any:
    return _STORE.serialize_cdr(message, message.__msgtype__)
