"""A table too long to hold as text, such as a robot's log."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from robot_dynamics.files.table import Table, parse_table
from robot_dynamics.files.text import read_lines
from robot_dynamics.signals import Array

_HEAD = 300  # lines, among which the header and the first row are


class LongTable:
    """`head` has its names and units. `cut_off` tells, once it is read, if its last line was."""

    def __init__(
        self, path: Path, is_header: Callable[[Collection[str]], bool], wanted: str
    ) -> None:
        lines = itertools.chain.from_iterable(lines for lines, _ in read_lines(path))
        self.head = parse_table(path, itertools.islice(lines, _HEAD), is_header, wanted)
        self.cut_off = False

    def numbers(self, columns: Sequence[int]) -> Iterator[tuple[Array, float]]:
        """Yield these columns in batches, with NaN for empty cells, and the share that is read."""
        first, before = 1, [""]
        for lines, share in read_lines(self.head.path):
            skipped = min(max(0, self.head.lines[0] - first), len(lines))
            rows, start, first = lines[skipped:], first + skipped, first + len(lines)
            if rows and not rows[-1].endswith("\n") and self._is_cut(rows[-1], before):
                self.cut_off = True
            elif any(row.strip() for row in rows):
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

        last, others = (extents(self.head.continued(text, 0)) for text in ([line], before[-200:]))
        return bool(last and others) and last[0] < min(others)
