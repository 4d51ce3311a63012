"""What the user says about where a file keeps each quantity, and in which unit."""

from __future__ import annotations

import fnmatch
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.files.units import UNITS
from robot_dynamics.core.files.yaml_file import read_yaml
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Odometry
from robot_dynamics.recording.readers.series import INPUT, Topic

# Other forms of an odometry's fields, which reading converts.
ALTERNATIVES = {"world_velocity": ("x", "y", "z"), "angles": ("roll", "pitch", "yaw")}
_WITH_UNIT = re.compile(r"(.*\S)\s+\[([^\[\]]+)\]")


class Slot(NamedTuple):
    """One axis of one field of a topic."""

    field: str
    axis: str


class Column(NamedTuple):
    """A CSV file's column, or a bag's TOPIC.field.path. Without a factor to SI, its header says."""

    name: str
    factor: float | None = None


@dataclass
class TopicMapping:
    """What the user says of one topic."""

    source: str = ""  # The bag's name for it.
    columns: dict[Slot, Column] = field(default_factory=dict)
    patterns: dict[str, Column] = field(default_factory=dict)  # By field.
    every: int = 1  # Only each such sample is kept.
    noise: float = 0.0  # What is added to its positions.

    def resolved(self, topic: Topic, names: Sequence[str]) -> dict[Slot, Column]:
        """Return `columns`, with each pattern's matches among `names`, in their order."""
        found: dict[Slot, Column] = {}
        for name, (pattern, factor) in self.patterns.items():
            axes = fields(topic)[name]
            hits = [n for n in names if fnmatch.fnmatchcase(n, re.sub(r"[\s.-]+", "_", pattern))]
            if len(hits) != len(axes):
                raise InputError(
                    f"'{pattern}' matches {len(hits)} columns ({', '.join(hits) or 'none'}), and"
                    f" {topic.name}.{name} takes {len(axes)}: {', '.join(axes)}. List them."
                )
            found |= {Slot(name, a): Column(hit, factor) for a, hit in zip(axes, hits, strict=True)}
        return found | self.columns


def fields(topic: Topic) -> dict[str, tuple[str, ...]]:
    """Return the axes of each field that a file can give for a topic."""
    found = {name: topic.axes(name) for name in topic.signal.layout.columns}
    return found | (ALTERNATIVES if topic.signal is Odometry else {})


class Mapping:
    """Each entry is KEY=VALUE, or a YAML file of such keys."""

    def __init__(self, entries: Sequence[str], topics: Sequence[Topic]) -> None:
        self.time: Column | None = None
        self.of = {topic.name: TopicMapping() for topic in topics}
        self._topics = {topic.name: topic for topic in topics}
        for entry in entries:
            for key, value, place in _entries(entry):
                try:
                    self._take(key, value)
                except InputError as error:
                    raise InputError(f"{place}: {key}: {error.problem}") from None

    def _take(self, key: str, value: Any) -> None:
        if key == "time":
            self.time = _columns(value, 1)[0]
            return
        name, _, rest = key.lstrip("/").partition(".")
        if name not in self._topics:
            raise InputError(
                f"this scenario has no such topic. {choices(name, ['time', *self.of])}"
            )
        topic, mapped = self._topics[name], self.of[name]
        if rest in ("every", "noise"):
            setattr(mapped, rest, _size(value, whole=rest == "every"))
            return
        if not rest and isinstance(value, str) and re.fullmatch(r"/[\w/]+", value):
            mapped.source = value
            return
        if (name == INPUT or name.startswith("measurements/")) and rest in ("", *topic.names):
            rest = f"position.{rest}".rstrip(".")
        part, _, axis = rest.partition(".")
        known = fields(topic)
        if part not in known:
            raise InputError(
                f"name a field of it, or a bag's /topic. {choices(rest, [*known, *topic.names])}"
            )
        if axis and axis not in known[part]:
            raise InputError(f"there is no '{axis}'. {choices(axis, known[part])}")
        axes = (axis,) if axis else known[part]
        if isinstance(value, str) and not axis and re.search(r"[*?]", value):
            pattern = _columns(value, 1)[0]
            mapped.patterns[part] = pattern._replace(name=pattern.name.lower())
        else:
            slots = (Slot(part, axis) for axis in axes)
            mapped.columns |= dict(zip(slots, _columns(value, len(axes)), strict=True))


def _entries(entry: str) -> Iterator[tuple[str, Any, str]]:
    """Yield each dotted key, its value, and where it was given."""
    key, equals, value = entry.partition("=")
    if equals and not os.path.isfile(entry):
        yield key.strip(), value.strip(), "--map"
        return
    data, lines = read_yaml(Path(os.path.expanduser(entry)))
    if not isinstance(data, dict):
        raise InputError(f"{entry} holds {show(data)}. A mapping has lines like 'time: t [ms]'.")
    waiting: list[tuple[tuple[str, ...], Any]] = [((), data)]
    seen: dict[str, int] = {}
    for path, item in waiting:
        if isinstance(item, dict):
            waiting += [((*path, name), inner) for name, inner in item.items()]
            continue
        key, line = ".".join(path), lines.get(path, 1)
        if key in seen:
            problem = f"given twice, also on line {seen[key]}. Keep one."
            raise InputError(f"{entry}:{line}: {key}: {problem}")
        seen[key] = line
        yield key, item, f"{entry}:{line}"


def _columns(value: Any, count: int) -> list[Column]:
    """Read 'a, b, c [unit]'. A unit holds for the names before it that have none."""
    found, factor = [], None
    for item in reversed(value if isinstance(value, list) else str(value).split(",")):
        name = "" if item is None or value is None else str(item).strip()
        if match := _WITH_UNIT.fullmatch(name):
            name, factor = match[1], _factor(match[2])
        found.append(Column(name, factor))
    if len(found) != count or not all(column.name for column in found):
        raise InputError(f"got {show(value)}; name {count} column{'s' * (count > 1)}.")
    return found[::-1]


def _factor(unit: str) -> float:
    with suppress(ValueError):
        if math.isfinite(float(unit)) and float(unit):
            return float(unit)
    name = unit.strip().lower()
    if name.lstrip("-") not in UNITS:
        fix = "Write one such as deg, rad/s, rpm, mm, ms or g, or a factor to SI such as [0.001]."
        raise InputError(f"unknown unit '{unit}'. {fix}")
    return UNITS[name.lstrip("-")] * (-1.0 if name.startswith("-") else 1.0)


def _size(value: Any, whole: bool) -> float:
    with suppress(TypeError, ValueError):
        size = int(str(value)) if whole else float(value)
        if whole <= size <= 1e6:
            return size
    raise InputError(f"got {show(value)}; give a {'count from 1' if whole else 'number from 0'}.")
