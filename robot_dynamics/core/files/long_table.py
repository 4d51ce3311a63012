"""A table too long to hold as text, such as a robot's log."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from robot_dynamics.core.files.table import HEAD_LINES, parse_header
from robot_dynamics.core.files.table_header import IsHeader
from robot_dynamics.core.files.table_rows import BLANK, COMMENT, split_rows
from robot_dynamics.core.files.text import read_lines
from robot_dynamics.core.signals import Array


class LongTable:
    """A table that is read in batches. `head` has its names and units.

    Once it is read, `cut_off` tells whether its last line was incomplete, and so left out.
    """

    def __init__(self, path: Path, is_header: IsHeader, wanted: str) -> None:
        lines = itertools.chain.from_iterable(lines for lines, _ in read_lines(path))
        head = list(itertools.islice(lines, HEAD_LINES))
        self.head, self._first_row = parse_header(path, head, is_header, wanted)
        self.cut_off = False

    def numbers(self, columns: Sequence[int]) -> Iterator[tuple[Array, float]]:
        """Yield these columns in batches, with NaN for empty cells, and the fraction read."""
        first, before = 1, [""]
        for lines, fraction in _batches(self.head.path):
            skipped = min(max(0, self._first_row + 1 - first), len(lines))
            rows, start, first = lines[skipped:], first + skipped, first + len(lines)
            if rows and not rows[-1].endswith("\n") and self._is_cut(before + rows):
                self.cut_off, rows = True, rows[:-1]
            if any(row.strip() for row in rows):
                before = rows
                yield self._parsed(rows, start, columns), fraction

    def _parsed(self, rows: list[str], first: int, columns: Sequence[int]) -> Array:
        with suppress(ValueError):  # NumPy reads plain numbers twenty times as fast.
            delimiter = self.head.separator.strip(" ") or None
            values = np.loadtxt(rows, delimiter=delimiter, comments=None, ndmin=2)
            if values.shape[1] == len(self.head.names):
                return values[:, columns]
        table = self.head.with_rows(rows, first)
        return np.column_stack([table.numbers(column, holes=True) for column in columns])

    def _is_cut(self, lines: list[str]) -> bool:
        """Tell whether the last line has fewer cells, or fewer last digits, than all before it."""
        separator = self.head.separator
        rows = split_rows(lines, separator)
        sizes = [(len(cells), len(cells[-1].lstrip("-"))) for _, cells in rows if cells]
        if not lines[-1].strip(BLANK) or COMMENT.match(lines[-1]) or len(sizes) < 2:
            return False
        return sizes[-1] < min(sizes[-200:-1])


def _batches(path: Path) -> Iterator[tuple[list[str], float]]:
    """Yield the file's lines in batches that do not end inside a quoted cell."""
    waiting: list[str] = []
    for batch, fraction in read_lines(path):
        lines, waiting = waiting + batch, []
        if "".join(lines).count('"') % 2:  # The last line with an odd count opens a quote.
            odd = [index for index, line in enumerate(batch) if line.count('"') % 2]
            waiting = batch[odd[-1] :] if odd else []
        yield lines[: len(lines) - len(waiting)], fraction
    yield waiting, 1.0
