"""A recording as arrays, whichever kind of file it came from."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import Array, Signal

INPUT = "input"  # The series of the model's whole input, put together from its commands.
STATE = "measurements/state"
TRUE_ODOMETRY = "ground_truth/odom"
GAP = 5.0  # usual steps
Progress = Callable[[str, float], None]  # Takes a task's name, and the fraction that is done.


def silent(task: str, fraction: float) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class Topic:
    """What to look for in a recording."""

    name: str
    signal: type[Signal]
    names: tuple[str, ...] = ()  # A JointState's, in the order to return them in.
    # The world's and the body's, if a bag's samples are to be put into them through its transforms.
    frames: tuple[str, str] | None = None

    def axes(self, name: str) -> tuple[str, ...]:
        return self.signal.layout.columns.get(name) or self.names


@dataclass
class Series:
    """One topic's samples, in SI units and in strictly rising time.

    A field that the file lacks is absent, and any other value that it lacks is NaN.
    """

    topic: Topic
    time: Array  # (n,) [s] from the recording's start
    fields: dict[str, Array]  # Each (n, axes). Any "…_covariance" is (n, m, m).

    @property
    def period(self) -> float:
        """The usual step [s]."""
        return float(np.median(np.diff(self.time))) if len(self.time) > 1 else 0.0

    def complete(self, *names: str) -> Series:
        """Return only these fields, and only the samples that have all of their values."""
        kept: Any = np.logical_and.reduce([np.isfinite(self.fields[n]).all(axis=1) for n in names])
        kept = slice(None) if kept.all() else kept
        return Series(self.topic, self.time[kept], {n: self.fields[n][kept] for n in names})

    def stretches(self) -> list[slice]:
        """Return the runs of samples between gaps."""
        cuts = [0, *np.flatnonzero(np.diff(self.time) > GAP * self.period) + 1, len(self.time)]
        return [slice(int(a), int(b)) for a, b in itertools.pairwise(cuts)]


@dataclass
class Recording:
    path: Path
    series: dict[str, Series]  # By our name for each topic that was found.
    contents: str = ""  # Its columns or topics, as a sentence for errors.
    counts: Counter[str] = field(default_factory=Counter)  # Flaws that were handled, by kind.

    def fault(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {problem}")

    def require(self, topic: str, *names: str) -> Series:
        """Return a series that has values on every axis of these fields, or say what it lacks."""
        series = self.series.get(topic)
        for name in names:
            values = series.fields.get(name) if series else None
            if series is None or values is None:
                lack = f"no {topic}" if topic == INPUT else f"no {name} of {topic}"
            elif not (found := np.isfinite(values).any(axis=0)).all():
                lack = f"no {name} for {', '.join(np.array(series.topic.axes(name))[~found])}"
            else:
                continue
            key = topic if topic == INPUT else f"{topic}.{name}"
            fix = f"Say where it is, as in --map '{key}=COLUMN,COLUMN,…' or {topic}=/TOPIC."
            raise self.fault(f"found {lack}. {fix} {self.contents}")
        if series is None:
            raise self.fault(f"found no {topic}. Say where it is with --map. {self.contents}")
        return series
