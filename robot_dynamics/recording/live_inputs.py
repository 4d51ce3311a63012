"""The live inputs of a run: goals, pushes and whatever else was sent while it went on.

A run's folder keeps them in a file with one JSON object a line. Each has the simulated `time` [s]
at which it arrived, its `topic`, and the fields of its signal.
"""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from robot_dynamics.core.parts.namespaces import inside
from robot_dynamics.core.parts.part import Channel
from robot_dynamics.core.signals import SECOND, JointState, Pose, Signal, Text, Wrench, nanoseconds
from robot_dynamics.recording.folder import LIVE_INPUTS
from robot_dynamics.scenario.stack import Stack

SHIFT = "shift"
_MAX_EVENTS = 1000
# Messages on one topic that come closer together than this [ns] are one event in the report.
_EVENT_GAP, _STREAM_GAP = SECOND // 4, 2 * SECOND


def live_inputs(stack: Stack) -> dict[str, Channel]:
    """Return by name the channels on which a person may send. Commands are in the log instead."""
    others = stack.command_names.union(stack.channels)
    taken = [channel for part in stack.parts for channel in part.inputs]
    taken += [Channel(inside(name, SHIFT), JointState) for name in stack.robots]
    return {c.name: c for c in taken if not c.period and c.name not in others}


class LiveInputs:
    """Keeps each live input, and sums them up in `events` as a Log has them."""

    def __init__(self, stack: Stack) -> None:
        self.channels = live_inputs(stack)
        self._path: Path | None = None
        self.reset()

    def reset(self) -> None:
        self.events: list[tuple[float, str]] = []
        self._unwritten = bytearray()
        self._last_arrival: dict[str, int] = {}
        if self._path:
            self._path.unlink(missing_ok=True)

    def write_to(self, directory: Path) -> None:
        """Write those so far to a run's folder, and each later one as it comes."""
        self._path = directory / LIVE_INPUTS
        self.flush()

    def add(self, channel: str, signal: Signal, now: int) -> None:
        """Keep a signal that arrived at `now` [ns]."""
        gap = _STREAM_GAP if self.channels[channel].repeated else _EVENT_GAP
        first = now - self._last_arrival.get(channel, -gap) >= gap
        self._last_arrival[channel] = now
        self._keep(now, channel, asdict(signal), _summary(channel, signal) if first else "")

    def add_setting(self, node: str, name: str, value: Any, now: int) -> None:
        """Keep the change of a node's parameter."""
        change = {"node": node, "name": name, "value": value}
        self._keep(now, "/parameter_events", change, f"{name} = {value}")

    def flush(self) -> bool:
        """Write what a full disk has held back, and tell whether the file is whole."""
        if self._path and self._unwritten:
            with contextlib.suppress(OSError), self._path.open("ab", buffering=0) as file:
                del self._unwritten[: file.write(self._unwritten)]
        return not (self._path and self._unwritten)

    def _keep(self, now: int, topic: str, values: dict[str, Any], summary: str) -> None:
        if summary and len(self.events) < _MAX_EVENTS:
            self.events.append((now / SECOND, summary))
        line = json.dumps({"time": now / SECOND, "topic": topic, **values}, default=_listed)
        self._unwritten += f"{line}\n".encode()
        self.flush()


def read_live_inputs(directory: Path, stack: Stack) -> Iterator[tuple[int, str, Signal]]:
    """Yield the time [ns], channel and signal of each input. A damaged line is passed over."""
    channels = live_inputs(stack)
    with contextlib.suppress(OSError), (directory / LIVE_INPUTS).open("rb") as file:
        for line in file:
            with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError):
                entry = json.loads(line)
                kind = channels[entry["topic"]].signal
                known = (field for field in fields(kind) if field.name in entry)
                signal = kind(**{f.name: _typed(str(f.type), entry[f.name]) for f in known})
                yield nanoseconds(entry["time"]), entry["topic"], signal


def _listed(value: Any) -> Any:
    return value.tolist()


def _typed(annotation: str, value: Any) -> Any:
    if annotation == "Array":
        return np.array(value, dtype=np.float64)
    return tuple(value) if isinstance(value, list) else value


def _summary(channel: str, signal: Signal) -> str:
    """Return a few words for the report, such as 'goal (1.5, 0, 1)'."""
    name = channel.replace("goal_pose", "goal")
    if isinstance(signal, Pose):
        return f"{name} ({', '.join(f'{round(x, 2) + 0.0:g}' for x in signal.pose[:3].tolist())})"
    if isinstance(signal, Wrench) and signal.force.any():
        return f"{name} {math.hypot(*signal.force):.3g} N"
    return f"{name} {signal.text[:40]}" if isinstance(signal, Text) else name
