"""A table too long to hold as text, such as a robot's log."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from robot_dynamics.core.files.cells import is_comment, join_batches
from robot_dynamics.core.files.table import Table, parse_table
from robot_dynamics.core.files.text import MAX_LINE, read_lines
from robot_dynamics.core.signals import Array

_HEAD = 300  # lines, among which the header and the first row are


class LongTable:
    """`head` has its names and units. `cut_off` tells, once it is read, if its last line was."""

    def __init__(
        self, path: Path, is_header: Callable[[Collection[str]], bool], wanted: str
    ) -> None:
        lines = itertools.chain.from_iterable(lines for lines, _ in _batches(path))
        head = list(itertools.islice(lines, _HEAD))
        whole = [line if line.endswith("\n") else "" for line in head]  # The last may be cut off.
        enough = sum(map(bool, whole)) > 2
        self.head = parse_table(path, whole if enough else head, is_header, wanted)
        self.cut_off = False

    def numbers(self, columns: Sequence[int]) -> Iterator[tuple[Array, float]]:
        """Yield these columns in batches, with NaN for empty cells, and the share that is read."""
        first, before = 1, [""]
        for lines, share in _batches(self.head.path):
            skipped = min(max(0, self.head.lines[0] - first), len(lines))
            rows, start, first = lines[skipped:], first + skipped, first + len(lines)
            last = next((i for i in reversed(range(len(rows))) if rows[i]), -1)
            unended = last >= 0 and not rows[last].endswith("\n")
            if unended and self._is_cut(rows[last], before + rows[:last]):
                self.cut_off, rows = True, rows[:last]
            if any(row.strip() for row in rows):
                before = rows
                yield self._parsed(rows, start, columns), share

    def _parsed(self, rows: list[str], first: int, columns: Sequence[int]) -> Array:
        separator = self.head.separator
        with suppress(ValueError):  # Plain numbers are read twenty times as fast.
            values = np.loadtxt(
                rows, delimiter=separator.strip(" ") or None, comments=None, ndmin=2
            )
            if values.shape[1] == len(self.head.names):
                return values[:, columns]
        table = self.head.continued(rows, first)
        return np.column_stack([table.numbers(column, holes=True) for column in columns])

    def _is_cut(self, line: str, before: list[str]) -> bool:
        """A line without an end may be whole. It is not if it falls short of all those before."""

        def extents(table: Table) -> list[tuple[int, int]]:
            return [(len(row), len(row[-1].lstrip("-"))) for row in table.rows if row]

        if self.head.separator == " " and len(line.split()) < len(self.head.names):
            return bool(line.strip()) and not is_comment(line)
        last, others = (extents(self.head.continued(text, 0)) for text in ([line], before[-200:]))
        return bool(last and others) and last[0] < min(others)


def _batches(path: Path) -> Iterator[tuple[list[str], float]]:
    return join_batches(read_lines(path), MAX_LINE)
