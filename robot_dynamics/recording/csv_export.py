"""A finished run as CSV files: its log, and one for each topic of its bag."""

from __future__ import annotations

import csv
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from robot_dynamics.messages.codecs import CODECS
from robot_dynamics.recording.folder import BAG, CSV
from robot_dynamics.recording.log import GROUPS, Log
from robot_dynamics.recording.readers.bag_files import opened
from robot_dynamics.recording.readers.tables import file_name
from robot_dynamics.recording.series import FIELDS, Topic
from robot_dynamics.signals import SECOND, Odometry

_READERS = {CODECS[signal].message.replace("/", "/msg/"): CODECS[signal].read for signal in FIELDS}


def export_csv(log: Log, directory: Path) -> None:
    """Each column's name starts with a word of ours, so a spreadsheet takes none for a formula."""
    (directory / CSV).mkdir(exist_ok=True)
    _write_log(log, directory / CSV / "log.csv")
    if not (directory / BAG).is_dir():
        return
    with opened(directory / BAG, Counter()) as bag, ExitStack() as stack:
        writers: dict[str, csv.DictWriter[str]] = {}
        wanted = [connection for connection in bag.connections if connection.msgtype in _READERS]
        for connection, _, data in bag.messages(wanted):
            topic, kind = connection.topic.lstrip("/"), connection.msgtype
            row = _row(_READERS[kind](bag.deserialize(data, kind)))
            if topic not in writers and len(row) > 1:
                path = directory / CSV / file_name(topic)
                file = stack.enter_context(path.open("w", newline="", encoding="utf-8"))
                writers[topic] = csv.DictWriter(file, list(row), extrasaction="ignore")
                writers[topic].writeheader()
            if topic in writers:
                writers[topic].writerow(row)


def _row(signal: Any) -> dict[str, float]:
    topic = Topic("", type(signal), getattr(signal, "name", ()))
    if isinstance(signal, Odometry):
        arrays = [*np.split(signal.pose, [3]), *np.split(signal.twist, [3])]
    else:
        arrays = [getattr(signal, name) for name in FIELDS[topic.signal]]
    row = {"time": signal.stamp / SECOND}
    for name, values in zip(FIELDS[topic.signal], arrays, strict=True):
        pairs = zip(topic.axes(name), values.tolist(), strict=False)
        row |= {f"{name}.{axis}": value for axis, value in pairs}
    return row


def _write_log(log: Log, path: Path) -> None:
    columns = {"time [s]": log.time}
    for group in GROUPS:
        for block, values in getattr(log, group).items():
            axes, unit = log.axes.get(block, ()), log.units.get(block)
            for i, robot in enumerate(log.robots or [""]):
                rows = values[:, i] if robot else values
                if rows.shape[1:] != (len(axes),):
                    continue
                for axis, column in zip(axes, rows.T, strict=True):
                    name = ".".join(filter(None, (group, robot, block, axis)))
                    columns[f"{name} [{unit}]" if unit else name] = column
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows(row.tolist() for row in np.column_stack(list(columns.values())))
