"""A CSV file's columns as the samples of topics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.files.long_table import LongTable
from robot_dynamics.core.files.table import Table
from robot_dynamics.core.files.units import RAW_UNITS, UNITS, name_and_unit
from robot_dynamics.core.parts.part import TRUE_STATE
from robot_dynamics.recording.readers.mapping import Column, Mapping, Slot
from robot_dynamics.recording.readers.names import TIME_NAMES, match
from robot_dynamics.recording.readers.samples import Samples
from robot_dynamics.recording.readers.series import INPUT, Progress, Topic

_MAX_LISTED = 60


def file_name(topic: str) -> str:
    """Return the name of the file that holds one topic alone."""
    return f"{topic.replace('/', '.')}.csv"


def read_csv(
    path: Path, topics: Sequence[Topic], mapping: Mapping, counts: Counter[str], progress: Progress
) -> tuple[list[Samples], str]:
    """Return the samples of each topic that it has, and a sentence on its columns."""
    times = [name_and_unit(mapping.time.name)[0]] if mapping.time else TIME_NAMES

    def is_header(names: Collection[str]) -> bool:
        return len(names) > 1 and any(name in times for name in names)

    wanted = f"It needs a header with a column '{times[0]}'; name another with --map time=NAME."
    table = LongTable(path, is_header, wanted)
    head = table.head
    if not head.names:
        raise head.fault(f"it has no header. {wanted}")
    clock = _located(head, mapping.time or Column(next(n for n in times if n in head.names)))
    located = _locate(head, topics, mapping, {head.names[clock[0]]}, counts)
    found = [Samples(topic, list(slots)) for topic, slots in located.items()]
    sources = [np.array([clock, *slots.values()]) for slots in located.values()]
    columns = sorted({int(column) for source in sources for column in source[:, 0]})
    for rows, fraction in table.numbers(columns) if columns else ():
        for samples, source in zip(found, sources, strict=True):
            samples.add(rows[:, np.searchsorted(columns, source[:, 0])] * source[:, 1])
            try:
                samples.expect(len(samples) / fraction)
            except InputError as error:
                raise head.fault(error.problem) from None
        progress(f"reading {path.name}", fraction)
    counts.update(["last line cut off"] * table.cut_off)
    if not (head.units[clock[0]] or (mapping.time and mapping.time.factor)):
        for samples in found:
            _to_seconds(head, head.names[clock[0]], samples)
    return found, f"Its columns are: {', '.join(head.names[:_MAX_LISTED])}."


def _locate(
    head: Table, topics: Sequence[Topic], mapping: Mapping, taken: set[str], counts: Counter[str]
) -> dict[Topic, dict[Slot, tuple[int, float]]]:
    """Return the column and factor of each slot. A guess takes only columns that are still free."""
    found = {}
    try:
        given = {t: mapping.of[t.name].resolved(t, head.names) for t in topics}
        taken |= {name_and_unit(c.name)[0] for columns in given.values() for c in columns.values()}
        alone = [topic for topic in topics if file_name(topic.name) == head.path.name]
        for topic, columns in given.items():
            if source := mapping.of[topic.name].source:
                raise InputError(f"it is no bag, so it has no topic {source}. Name columns.")
            free = [name for name in head.names if name not in taken]
            guesses = match(topic, free, own_file=True) if topic in alone else {}
            if not guesses:
                guesses = match(topic, free, own_file=False, known=columns)
            taken |= set(guesses.values())
            found[topic] = {slot: Column(name) for slot, name in guesses.items()} | columns
    except InputError as error:
        raise head.fault(error.problem) from None
    _require_calibrated(head, found)
    unscaled = {
        name_and_unit(c.name)[0] for of in found.values() for c in of.values() if not c.factor
    }
    for name, unit in zip(head.names, head.units, strict=True):
        if name in unscaled and unit not in ("", "-", *UNITS):
            counts[f"columns in the unknown unit '{unit}', taken as SI"] += 1
    return {
        topic: {slot: _located(head, column) for slot, column in columns.items()}
        for topic, columns in found.items()
        if columns
    }


def _require_calibrated(head: Table, found: dict[Topic, dict[Slot, Column]]) -> None:
    """Refuse an effort in amperes or an angle in ticks. A model's own states may have any unit."""
    units = dict(zip(head.names, head.units, strict=True))
    for topic, columns in found.items():
        if topic.name in (INPUT, "cmd", TRUE_STATE) or topic.name.startswith("measurements/"):
            continue
        for slot, column in columns.items():
            name = name_and_unit(column.name)[0]
            if not column.factor and units.get(name) in RAW_UNITS:
                raise head.fault(
                    f"column '{name}' is in '{units[name]}', which is no unit of {slot.field}. Give"
                    f" its factor to SI, as in --map '{topic.name}.{slot.field}.{slot.axis}={name}"
                    " [0.001]'."
                )


def _located(head: Table, column: Column) -> tuple[int, float]:
    name = name_and_unit(column.name)[0]
    index = head.find(name)
    if index is None:
        raise head.fault(f"there is no column '{column.name}'. {choices(name, head.names)}")
    return index, column.factor or UNITS.get(head.units[index], 1.0)


def _to_seconds(head: Table, name: str, samples: Samples) -> None:
    """A time since 1970 shows its unit by its size. Any other that has none is in seconds."""
    time = samples.table[:, 0]
    known = time[np.isfinite(time)]
    middle = np.median(known) if len(known) else 0.0
    for scale in (1e3, 1e6, 1e9):
        if 5e8 < middle / scale < 5e9:
            time /= scale
            return
    steps = np.diff(np.unique(known[:10_000]))
    if len(steps) > 10 and np.median(steps) > 0.9:
        raise head.fault(
            f"'{name}' steps by {np.median(steps):g}, so it is probably not in seconds. Give its"
            f" unit, as in --map 'time={name} [ms]'."
        )
