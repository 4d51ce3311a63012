"""A finished run as CSV files: its log, and one for each topic of its bag."""

from __future__ import annotations

import csv
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from robot_dynamics.core.files.whole import drafting
from robot_dynamics.core.messages.layout import Layout
from robot_dynamics.core.signals import SECOND, Array
from robot_dynamics.recording.folder import BAG, CSV
from robot_dynamics.recording.readers.bag_files import opened
from robot_dynamics.recording.readers.tables import file_name
from robot_dynamics.results.data import GROUPS
from robot_dynamics.results.log import Log

# A URDF quadruped's log derives these. They come last, as programs read log.csv by column number.
_FROM_CONTACTS = ("foot_position", "foot_force")


def export_csv(log: Log, directory: Path) -> None:
    """Each column's name starts with a word of ours, so a spreadsheet takes none for a formula."""
    with drafting(directory / CSV) as folder:  # A file that was cut off would read as a short run.
        folder.mkdir()
        _write_log(log, folder / "log.csv")
        columns: dict[str, list[str]] = {}
        if (directory / BAG).is_dir() and not _write_topics(directory / BAG, folder, columns):
            _write_topics(directory / BAG, folder, columns)


def _write_topics(path: Path, folder: Path, columns: dict[str, list[str]]) -> bool:
    """Add to each topic's `columns`, and tell whether its file's header has them all.

    It has not if a field comes late, as a command's targets do after a first fallback.
    """
    whole = True
    layouts = {k.replace("/", "/msg/"): v for k, v in Layout.by_message.items() if v.columns}
    with opened(path, Counter()) as bag, ExitStack() as stack:
        writers: dict[str, csv.DictWriter[str]] = {}
        wanted = [connection for connection in bag.connections if connection.msgtype in layouts]
        for connection, _, data in bag.messages(wanted):
            topic = connection.topic.lstrip("/")
            row = _row(layouts[connection.msgtype], bytes(data))
            if topic not in writers:
                if len(row) == 1:
                    continue
                table = folder / file_name(topic)
                file = stack.enter_context(table.open("w", newline="", encoding="utf-8"))
                writers[topic] = csv.DictWriter(file, columns.setdefault(topic, list(row)))
                writers[topic].writeheader()
            if late := row.keys() - columns[topic]:
                columns[topic] += [name for name in row if name in late]
                whole = False
            writers[topic].writerow(row)
    return whole


def _row(layout: Layout, data: bytes) -> dict[str, float]:
    values = layout.read(data)
    values |= layout.split(SimpleNamespace(**values))
    row = {"time": values["stamp"] / SECOND}
    for name, axes in layout.columns.items():
        pairs = zip(axes or values["name"], values[name].tolist(), strict=False)
        row |= {f"{name}.{axis}" if axis else name: value for axis, value in pairs}
    return row


def _write_log(log: Log, path: Path) -> None:
    columns = {"time [s]": log.time}
    last: dict[str, Array] = {}
    for group in GROUPS:
        for block, values in getattr(log, group).items():
            axes, unit = log.axes.get(block, ()), log.units.get(block)
            derived = block in _FROM_CONTACTS and "contact_force" in log.truth
            for i, robot in enumerate(log.robots or [""]):
                rows = values[:, i] if robot else values
                if rows.shape[1:] != (len(axes),):
                    continue
                for axis, column in zip(axes, rows.T, strict=True):
                    name = ".".join(filter(None, (group, robot, block, axis)))
                    (last if derived else columns)[f"{name} [{unit}]" if unit else name] = column
    columns |= last
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(row.tolist() for row in np.column_stack(list(columns.values())))
