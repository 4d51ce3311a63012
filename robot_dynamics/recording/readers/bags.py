"""A bag's messages as the samples of topics."""

from __future__ import annotations

import functools
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.signals import SECOND, Array, Imu, JointState, Odometry
from robot_dynamics.recording.readers.bag_files import opened
from robot_dynamics.recording.readers.bag_frames import SampleFrames, reframe
from robot_dynamics.recording.readers.mapping import Column, Mapping, Slot, TopicMapping
from robot_dynamics.recording.readers.samples import Samples
from robot_dynamics.recording.readers.series import INPUT, Progress, Topic

# Motion capture sends these in the place of an Odometry: the paths of position and orientation.
_POSES = {
    "geometry_msgs/PoseStamped": ("pose.position", "pose.orientation"),
    "geometry_msgs/TransformStamped": ("transform.translation", "transform.rotation"),
}
_SENSORS = ("odom", "imu", "joint_states")  # A bag's only topic of their type stands for them.
_EPOCH_TIME = 1e6  # [s] Among stamps beyond this, a zero is an unset one.


class _Collector:
    """Collects the samples of one of our topics from the messages of one of the bag's."""

    def __init__(self, topic: Topic, slots: list[Slot], row: Callable[[Any], Array | None]) -> None:
        self.samples, self._row = Samples(topic, slots), row
        self.received = array("d")  # [s], on the recorder's clock
        self.framed: SampleFrames | None = None

    def take(self, message: Any, received: int) -> None:
        """Add a message's sample. `row` gives its values, after a first place for the time."""
        if (row := self._row(message)) is not None:
            stamp = message.header.stamp if hasattr(message, "header") else None
            row[0] = stamp.sec + stamp.nanosec / SECOND if stamp else 0.0
            self.samples.add(row)
            if self.framed:
                self.framed.take(message)
            self.received.append(received / SECOND)
            self.samples.expect(len(self.received))  # The bag's own count may be wrong.


def read_bag(
    path: Path, topics: Sequence[Topic], mapping: Mapping, counts: Counter[str], progress: Progress
) -> tuple[list[Samples], str]:
    """Return the samples of each topic that it has, and a sentence on its topics."""
    with opened(path, counts) as bag:
        kinds = {c.topic: c.msgtype.replace("/msg/", "/") for c in bag.connections}
        collectors: dict[str, list[_Collector]] = defaultdict(list)
        unknown_joints: dict[str, None] = {}  # Joints that are not the model's, in order.
        for topic in topics:
            if source := _source(topic, mapping.of[topic.name], kinds, topics):
                collector = _collector(
                    topic, mapping.of[topic.name], source, kinds[source], counts, unknown_joints
                )
                collector.samples.expect(
                    sum(c.msgcount for c in bag.connections if c.topic == source)
                )
                collectors[source].append(collector)
        wanted = [connection for connection in bag.connections if connection.topic in collectors]
        total = max(1, sum(connection.msgcount for connection in wanted))
        for i, (connection, received, data) in enumerate(bag.messages(wanted)):
            message = bag.deserialize(data, connection.msgtype)
            for collector in collectors[connection.topic]:
                collector.take(message, received)
            if i % 10_000 == 0:
                progress(f"reading {path.name}", i / total)
        found = [each for group in collectors.values() for each in group if each.received]
        reframe(bag, [each.framed for each in found if each.framed], counts)
    _align_clocks(found, counts)
    listed = ", ".join(f"{name} ({kind.partition('/')[2]})" for name, kind in kinds.items())
    contents = f"Its topics are: {listed or 'none'}."
    if unknown_joints:
        contents += f" It has joints that the model lacks: {', '.join(list(unknown_joints)[:12])}."
    return [collector.samples for collector in found], contents


def _source(
    topic: Topic, mapped: TopicMapping, kinds: dict[str, str], topics: Sequence[Topic]
) -> str:
    """Return the bag's topic for one of ours; an empty string if none is clearly it."""
    if mapped.patterns:
        raise InputError(f"a bag has no columns to match. Map {topic.name} to /topic.field, …")
    given = {mapped.source, *(c.name.partition(".")[0] for c in mapped.columns.values())}
    if names := sorted(given - {""}):
        if names[0] not in kinds:
            raise InputError(f"there is no topic {names[0]}. {choices(names[0], kinds)}")
        if len(names) > 1:
            raise InputError(f"{topic.name} is mapped to several topics. Take it from one.")
        return names[0]
    fitting = [name for name, kind in kinds.items() if kind == topic.signal.layout.message]
    longer = tuple(f"/{t.name}" for t in topics if t.name.endswith(f"/{topic.name}"))
    named = [n for n in fitting if f"/{n}".endswith(f"/{topic.name}") and not n.endswith(longer)]
    if not named and topic.name in _SENSORS:
        ours = ("ground_truth", "filtered", "cmd", "measurements/", "reference", "state/", "twin")
        named = [name for name in fitting if not any(word in name for word in ours)]
    exact = [name for name in named if name.lstrip("/") == topic.name]
    return (exact or named)[0] if len(exact or named) == 1 else ""


def _collector(
    topic: Topic,
    mapped: TopicMapping,
    source: str,
    kind: str,
    counts: Counter[str],
    unknown_joints: dict[str, None],
) -> _Collector:
    if mapped.columns:
        return _by_paths(topic, mapped.columns)
    if kind == "sensor_msgs/JointState" and topic.signal is JointState:
        return _by_names(topic, counts, unknown_joints)
    if kind.endswith("MultiArray") and topic.signal is JointState and topic.name == INPUT:
        items = enumerate(topic.names)
        return _by_paths(
            topic, {Slot("position", n): Column(f"{source}.data.{i}") for i, n in items}
        )
    fields = topic.signal.layout.fields
    if kind in _POSES and topic.signal is Odometry:
        fields = [f._replace(path=path) for f, path in zip(fields, _POSES[kind], strict=False)]
    elif kind != topic.signal.layout.message:
        key = INPUT if topic.name == INPUT else f"{topic.name}.FIELD"
        path = "linear.x" if kind == "geometry_msgs/Twist" else "PATH"
        raise InputError(
            f"{source} is a {kind}, and {topic.name} a {topic.signal.layout.message}. Map each"
            f" value by its path in the message, as in --map '{key}={source}.{path},…'."
        )
    columns = {
        Slot(field.name, axis): Column(f"{source}.{field.path}.{axis}".rstrip("."))
        for field in fields
        for axis in field.axes
    }
    lever_arm = [Slot("lever_arm", axis) for axis in "xyz"] if topic.signal is Imu else []
    collector = _by_paths(topic, columns, lever_arm)
    collector.framed = SampleFrames(collector.samples, source) if topic.frames else None
    return collector


def _by_paths(
    topic: Topic, columns: dict[Slot, Column], unfilled: Sequence[Slot] = ()
) -> _Collector:
    """Read each column as a path through the message, such as /cmd_vel.linear.x.

    The `unfilled` slots are left empty.
    """
    factors = np.array([1.0, *(c.factor or 1.0 for c in columns.values()), *[1.0] * len(unfilled)])
    empty = [np.nan] * len(unfilled)
    groups: list[tuple[list[str], list[Any]]] = []  # Neighbours that differ in the last step alone.
    for column in columns.values():
        _, *steps, last = column.name.split(".") if "." in column.name else ("", "data")
        if not groups or groups[-1][0] != steps:
            groups.append((steps, []))
        groups[-1][1].append(int(last) if last.isdecimal() else last)

    def row(message: Any) -> Array:
        values = [0.0]
        try:
            for steps, ends in groups:
                part = message
                for step in steps:
                    part = part[int(step)] if step.isdecimal() else getattr(part, step)
                items = part.tolist() if isinstance(part, np.ndarray) else part
                values += [items[e] if isinstance(e, int) else getattr(part, e) for e in ends]
            return factors * np.array(values + empty, dtype=np.float64)
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            named = ", ".join(column.name for column in columns.values())
            raise InputError(f"cannot take numbers from {named}: {error}.") from None

    return _Collector(topic, [*columns, *unfilled], row)


def _by_names(topic: Topic, counts: Counter[str], unknown_joints: dict[str, None]) -> _Collector:
    """Read a JointState, which may name the joints in any order, or only some, or none."""
    width, index = len(topic.names), {name: i for i, name in enumerate(topic.names)}
    blank = np.full(1 + 3 * width, np.nan)

    @functools.lru_cache(maxsize=1000)
    def places(names: tuple[str, ...]) -> tuple[Any, Any, bool]:
        unknown_joints.update(dict.fromkeys(name for name in names if name not in index))
        theirs = [i for i, name in enumerate(names) if name in index]
        ours = [index[names[i]] for i in theirs]
        return np.array(theirs), np.array(ours), ours != sorted(ours)

    def row(message: Any) -> Array | None:
        names = tuple(message.name) or topic.names
        theirs, ours, shuffled = places(names)
        if not len(ours):
            return None
        if shuffled:
            counts[f"{topic.name}: messages with joints in another order"] += 1
        values = blank.copy()
        for k, given in enumerate((message.position, message.velocity, message.effort)):
            if len(given) == len(names):
                values[1 + k * width + ours] = given[theirs]
        return values

    return _Collector(
        topic, [Slot(f, name) for f in JointState.layout.columns for name in topic.names], row
    )


def _align_clocks(collectors: Sequence[_Collector], counts: Counter[str]) -> None:
    """Time each topic without stamps by its arrival, less the latency of a stamped topic."""
    times = {collector: collector.samples.table[:, 0] for collector in collectors}
    stamped = [collector for collector, time in times.items() if np.ptp(time) > 0 or len(time) == 1]
    clock = min(stamped, key=lambda t: np.median(np.array(t.received) - times[t]), default=None)
    for collector, time in times.items():
        if collector not in stamped:
            time[:] = collector.received
            if clock:
                lags = np.array(clock.received) - times[clock]
                time -= (
                    np.interp(time, clock.received, lags) if np.ptp(lags) > 1 else np.median(lags)
                )
            counts[f"{collector.samples.topic.name}: messages timed by their arrival"] = len(time)
        elif np.median(time) > _EPOCH_TIME:
            time[time == 0] = np.nan
