"""Read a run's own bag as signals, and make from it the log that a killed run could not save."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from robot_dynamics.core.parts.part import TRUE_STATE, Channel
from robot_dynamics.core.parts.timekeeper import Timekeeper
from robot_dynamics.core.signals import Signal
from robot_dynamics.recording.external import ExternalRecorder
from robot_dynamics.recording.folder import BAG
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.results.log import Log
from robot_dynamics.scenario.external import ENABLED, TORQUES
from robot_dynamics.scenario.stack import Stack

UNFINISHED = "the run saved no result, so this is only what its bag holds"


def bag_signals(
    directory: Path, channels: Mapping[str, Channel]
) -> Iterator[tuple[int, str, Callable[[], Signal]]]:
    """Yield each message's time [ns], its channel, and a function that returns its signal."""
    truth = next(name for name in channels if name.endswith(TRUE_STATE))
    for now, name, data, _ in _messages(directory, {name: name for name in channels}, truth):
        yield now, name, partial(channels[name].signal.unpack, data)


def recovered_log(directory: Path, stack: Stack, failure: str = UNFINISHED) -> Log:
    """Return the log of what the folder's bag holds. It has no rows if there is no bag."""
    if stack.external:
        return _external_recorder(directory, stack).log({}, failure)
    recorder = Recorder(stack)
    recorder.reset()
    for now, name, signal in bag_signals(directory, {c.name: c for c in recorder.inputs}):
        recorder.receive(name, signal(), now)
    return recorder.log({}, failure)


def _external_recorder(directory: Path, stack: Stack) -> Recorder:
    """Return a recorder that has heard a bag with an external plant's topics and stamps."""
    recorder, remap = ExternalRecorder(stack), stack.scenario.plant.remap
    recorder.reset()
    channels = {channel.name: channel for channel in recorder.inputs}
    timed = {name for name, channel in channels.items() if channel.period}
    keeper = Timekeeper(recorder, recorder.reset, external=True, timed=timed)
    topics = {name: remap.get(name) or name for name in (*channels, ENABLED, TORQUES)}
    for now, name, data, message in _messages(directory, topics, topics[recorder.trigger.name]):
        if name == ENABLED:
            recorder.note_enabled(message().data)
        elif name == TORQUES:
            recorder.note_torques(message().data)
        else:
            list(keeper.take(name, channels[name].signal.unpack(data), now))
    return recorder


def _messages(
    directory: Path, topics: Mapping[str, str], known: str
) -> Iterator[tuple[int, str, bytes, Callable[[], Any]]]:
    """Yield each message's time [ns], its key in `topics`, its bytes, and a function to parse it.

    Relative topics are inside the run's namespace, which is found from the `known` topic.
    """
    from robot_dynamics.recording.readers.bag_files import opened

    # The file is empty if the run was killed in its first second.
    if not any(file.stat().st_size for file in (directory / BAG).glob("*.mcap")):
        return
    with opened(directory / BAG, Counter()) as bag:
        found = (c.topic for c in bag.connections if c.topic.endswith(f"/{known}"))
        root = next(found, "/").removesuffix(known)
        names = {t if t.startswith("/") else root + t: name for name, t in topics.items()}
        wanted = [connection for connection in bag.connections if connection.topic in names]
        for connection, now, data in bag.messages(wanted):
            message = partial(bag.typestore.deserialize_cdr, bytes(data), connection.msgtype)
            yield now, names[connection.topic], bytes(data), message
