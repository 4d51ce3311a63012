"""Find a table's header among the titles and comments above its rows.

The separator is the one that splits the header into the names that the caller needs.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.table_rows import COMMENT, SEPARATORS, number, split, split_rows
from robot_dynamics.core.files.units import name_and_unit

IsHeader = Callable[[Collection[str]], bool]  # Whether these column names include the needed ones.

_LABEL = re.compile(r"^[^:=,;|\t\[(]{1,60}[:=]")  # As in "# columns: x y".
_PROSE = {"the", "and", "then", "in", "of", "for", "from", "with", "is", "are", "as", "by", "to"}
# Names that usually stand before the needed columns, and any that cannot be a word of a title.
_LEADING = re.compile(
    r"time\w*|stamp|secs?|index|idx|seq|frame|step|num|row|dist\w*|.?.?|.*[\d_].*"
)


class Header(NamedTuple):
    line: int  # Its index among the lines.
    cells: list[str]
    separator: str


def find_header(path: Path, lines: Sequence[str], is_header: IsHeader) -> Header | None:
    """Return the first row of separated cells that names the columns, or else a looser line."""
    found = []
    for separator in SEPARATORS[:-1]:
        for index, cells in split_rows(lines, separator):
            if is_header(_names(cells)) and not _LABEL.match(lines[index]):
                found.append(Header(index, cells, separator))
                break
    return min(found, key=lambda h: h.line) if found else _loose_header(path, lines, is_header)


def separator_of_numbers(line: str) -> str:
    """Return the separator of a row of several numbers, and "" for any other line."""
    for separator in SEPARATORS:
        cells = split(line, separator)
        if len(cells) > 1 and not any(math.isnan(number(cell)) for cell in cells):
            return separator
    return ""


def _loose_header(path: Path, lines: Sequence[str], is_header: IsHeader) -> Header | None:
    """Return a header that is a comment, has a label, or has spaces between its names.

    A title may use the columns' names too. So such a line counts only if its names fit the rows.
    """
    candidates: list[Header] = []
    for index, line in enumerate(lines):
        text = line.strip().lstrip("#%/") if COMMENT.match(line) else line
        splits = (
            Header(index, split(t, s), s) for t in (_LABEL.sub("", text), text) for s in SEPARATORS
        )
        if found := next((header for header in splits if is_header(_names(header.cells))), None):
            candidates.append(found)
        elif candidates and separator_of_numbers(line):
            break
    # Comments come last, and of the others the one nearest to the rows comes first.
    for found in sorted(candidates, key=lambda h: (bool(COMMENT.match(lines[h.line])), -h.line)):
        if fitted := _fitted(found, lines, is_header):
            return fitted
    if candidates and _PROSE.isdisjoint((line := lines[candidates[-1].line]).lower().split()):
        raise InputError(
            f"{path}:{candidates[-1].line + 1}: cannot tell which column each name in"
            f" '{line.strip()[:60]}' stands for. Give exactly one name for each column, with"
            " commas between them."
        )
    return None


def _fitted(header: Header, lines: Sequence[str], is_header: IsHeader) -> Header | None:
    """Return the header with one name for each column; None if a name could be for another."""
    line, below, separator = lines[header.line], lines[header.line + 1 :], header.separator
    rows = [below[index] for index, _ in split_rows(below, separator)]
    if rows and len(split(rows[0], separator, keep_empty=True)) < 2:
        separator = separator_of_numbers(rows[0]) or separator
    names = _names(header.cells)
    width = max((len(split(row, separator, keep_empty=True)) for row in rows), default=len(names))
    runs = [names[start : start + width] for start in range(max(len(names) - width, 0) + 1)]
    starts = [i for i, run in enumerate(runs) if is_header(run) and _PROSE.isdisjoint(run)]
    if len(starts) != 1:
        return None
    cells = header.cells[starts[0] : starts[0] + width]
    if is_header(_names(cells[1:])):  # The first name may be a title, as in "# route x y".
        first, unit = name_and_unit(cells[0])
        in_words = header.separator == " " and COMMENT.match(line) and not _LABEL.match(line)
        if starts[0] or (in_words and not (unit or _LEADING.fullmatch(first))):
            return None
    return Header(header.line, cells, separator)


def _names(cells: Iterable[str]) -> list[str]:
    return [name_and_unit(cell)[0] for cell in cells]
