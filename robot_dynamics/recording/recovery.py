"""Read a run's own bag as signals, and make from it the log that a killed run could not save."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from robot_dynamics.messages.codecs import CODECS
from robot_dynamics.parts.part import TRUE_STATE, Channel
from robot_dynamics.recording.folder import BAG
from robot_dynamics.recording.log import Log
from robot_dynamics.recording.recorder import Recorder
from robot_dynamics.scenario.stack import Stack
from robot_dynamics.signals import Signal

UNFINISHED = "the run saved no result, so this is only what its bag holds"


def bag_signals(
    directory: Path, channels: Mapping[str, Channel]
) -> Iterator[tuple[int, str, Callable[[], Signal]]]:
    """Yield each message's time [ns], its channel, and a function that returns its signal."""
    from robot_dynamics.recording.readers.bag_files import opened

    # The file is empty if the run was killed in its first second.
    if not any(file.stat().st_size for file in (directory / BAG).glob("*.mcap")):
        return
    with opened(directory / BAG, Counter()) as bag:
        truth = next((name for name in channels if name.endswith(TRUE_STATE)), "")
        roots = (c.topic.removesuffix(truth) for c in bag.connections if c.topic.endswith(truth))
        root, store = next(roots, "/"), bag.typestore
        wanted = [c for c in bag.connections if c.topic.removeprefix(root) in channels]
        for connection, now, data in bag.messages(wanted) if wanted else ():
            name = connection.topic.removeprefix(root)
            yield now, name, partial(_signal, store, channels[name], bytes(data))


def _signal(store: Any, channel: Channel, data: bytes) -> Signal:
    codec = CODECS[channel.signal]
    return codec.read(store.deserialize_cdr(data, codec.message.replace("/", "/msg/")))


def recovered_log(directory: Path, stack: Stack, failure: str = UNFINISHED) -> Log:
    """Return the log of what the folder's bag holds. It has no rows if there is no bag."""
    recorder = Recorder(stack)
    recorder.reset()
    for now, name, signal in bag_signals(directory, {c.name: c for c in recorder.inputs}):
        recorder.receive(name, signal(), now)
    return recorder.log({}, failure)
