"""Tables of numbers in text files, as people and spreadsheets save them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.cells import (
    SEPARATORS,
    Line,
    is_comment,
    join_quoted,
    number,
    split,
    without_comments,
)
from robot_dynamics.core.files.text import MAX_LINE, read_text
from robot_dynamics.core.signals import Array

MAX_BYTES, MAX_LINES = 50_000_000, 500_000  # of a file that is read whole
MAX_COLUMNS = 10_000

# Units that a header may name, as factors to SI.
LENGTH = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "km": 1e3, "ft": 0.3048, "in": 0.0254}
LENGTH |= dict.fromkeys(("meter", "meters", "metre", "metres"), 1.0)
TIME = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
ANGLE = {"rad": 1.0, "radians": 1.0} | dict.fromkeys(("deg", "degrees", "°"), math.pi / 180)
SPEED = {"m/s": 1.0, "mps": 1.0, "km/h": 1 / 3.6, "kph": 1 / 3.6, "kmh": 1 / 3.6, "mph": 0.44704}

Header = list[tuple[str, str]]  # Each column's name and unit.

_BLANK = ' \t,;|"\n'
_HEADER_WITHIN = 100  # Lines with text that may stand above the header.
_RATES = ("rad/s", "deg/s", "rpm", "m/s^2", "m/s²", "m/s2", "nm", "n·m", "n*m", "n", "g")
_UNITS = (*LENGTH, *TIME, *ANGLE, *SPEED)
_UNIT = re.compile(rf"(.+?)(?:\s*[\[(](.*)[\])]|[\s_/]+({'|'.join(_UNITS)}))")
_HOLES = {"", "-", "nan", "-nan", "inf", "-inf", "na", "n/a", "#n/a", "none", "null"}
_LABEL = re.compile(r"^[^:=,;|\t\[(]{1,60}[:=]")
_PROSE = {"the", "and", "then", "in", "of", "for", "from", "with", "is", "are", "as", "by", "to"}
# Names that usually stand before the needed columns, and any that cannot be a plain word.
_LEADING = re.compile(
    r"time\w*|stamp|secs?|index|idx|seq|frame|step|num|row|dist\w*|.?.?|.*[\d_].*"
)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Table:
    """The cells of a file under its header. Column names are in lower case, without units."""

    path: Path
    names: list[str]  # Empty if the file has no header.
    units: list[str]
    rows: list[list[str]]
    lines: list[int]  # The line in the file of each row.
    separator: str

    def fault(self, problem: str, row: int | None = None) -> InputError:
        """Return an error about this file, or about one of its rows."""
        line = "" if row is None else f":{self.lines[row]}"
        return InputError(f"{self.path}{line}: {problem}")

    def find(self, *spellings: str) -> int | None:
        """Return the index of the column that has one of these names, if there is one."""
        found = [i for i, name in enumerate(self.names) if name in spellings]
        if len(found) > 1:
            columns = " and ".join(str(i + 1) for i in found)
            raise self.fault(f"columns {columns} both give '{spellings[0]}'. Keep one.")
        return found[0] if found else None

    def optional(self, *spellings: str) -> int | None:
        """As `find`, but a column whose cells are all empty counts as absent."""
        empty = {
            i
            for i, name in enumerate(self.names)
            if name in spellings and all(cell.lower() in _HOLES for cell in self.texts(i))
        }
        names = ["" if i in empty else name for i, name in enumerate(self.names)]
        return replace(self, names=names).find(*spellings)

    def continued(self, text: Iterable[str], first: int) -> Table:
        """Return the table of further lines of the file, which start at line `first`."""
        lines = without_comments(_filled(text, first))
        rows = [split(line, self.separator) for _, line in lines]
        return _of_one_width(replace(self, rows=rows, lines=[place for place, _ in lines]))

    def texts(self, column: int) -> list[str]:
        """Return a column's cells."""
        return [row[column] if column < len(row) else "" for row in self.rows]

    def numbers(
        self, column: int, units: Mapping[str, float] | None = None, holes: bool = False
    ) -> Array:
        """Return a column in SI, converted from whichever of `units` its header names.

        With `holes`, a cell that is empty, or says that it is, gives NaN.
        """
        name = f"'{self.names[column]}'" if self.names else str(column + 1)
        unit = self.units[column] if self.names else ""
        if unit and units and unit not in units:
            raise self.fault(f"column {name} is in '{unit}'. Use one of: {', '.join(units)}.")
        cells = self.texts(column)
        values = np.array([number(cell) for cell in cells])
        unread = np.flatnonzero(~np.isfinite(values))
        for row in (row for row in unread if not (holes and cells[row].lower() in _HOLES)):
            held = f"holds '{cells[row][:40]}'" if cells[row] else "is empty"
            raise self.fault(f"column {name} {held}. Write a finite number there.", int(row))
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        if commas and all(_GROUPED.fullmatch(cells[row]) for row in commas):
            self._require_decimal_commas(cells[commas[0]], commas[0])
        with np.errstate(over="ignore"):  # Whoever asks checks the range.
            return values * (units[unit] if unit and units else 1.0)

    def _require_decimal_commas(self, cell: str, row: int) -> None:
        """1,250 could be 1250 or 1.25. Another cell, or semicolons as separators, must decide."""
        numeric = [text for cells in self.rows for text in cells if not math.isnan(number(text))]
        if any("," in text and not _GROUPED.fullmatch(text) for text in numeric):
            return
        if self.separator != ";" or any("." in text for text in numeric):
            both = f"{cell.replace(',', '')} or {cell.replace(',', '.')}"
            raise self.fault(f"'{cell}' could mean {both}. Write the one that you mean.", row)


def axis_names(a: str) -> tuple[str, ...]:
    """Return the names that people give to the column of a position's axis, such as x."""
    return a, f"p{a}", f"p_{a}", f"pos_{a}", f"{a}_pos", f"position_{a}"


def read_table(path: Path, is_header: Callable[[Collection[str]], bool], wanted: str) -> Table:
    """Read a table whose header is the first line with names that satisfy `is_header`.

    Titles above the header, comments and empty rows are passed over. `wanted` tells the user what
    the header should hold, if none is found and the file is not numbers alone.
    """
    text = read_text(path, MAX_BYTES).rstrip(_BLANK)  # A spreadsheet may save a million empty rows.
    if text.count("\n") >= MAX_LINES:
        raise InputError(f"{path} has more lines than the limit of {MAX_LINES:,}. Thin it out.")
    return parse_table(path, join_quoted(text.split("\n"))[0], is_header, wanted)


def parse_table(
    path: Path, text: Iterable[str], is_header: Callable[[Collection[str]], bool], wanted: str
) -> Table:
    """As `read_table`, for the first lines of a file or all of them."""
    lines = _filled(text, 1)
    for place, line in (entry for entry in lines if len(entry[1]) > MAX_COLUMNS):
        cells = max(line.rstrip(_BLANK).count(separator) for separator in SEPARATORS[:-1]) + 1
        if len(line) > MAX_LINE or (cells if cells > 1 else len(line.split())) > MAX_COLUMNS:
            limits = f"{MAX_COLUMNS:,} columns and {MAX_LINE:,} letters"
            raise InputError(f"{path}:{place}: past the limits of {limits}. Give a row a line.")
    if found := _header(path, lines[: 2 * _HEADER_WITHIN], is_header):
        index, header, separator = found
        return _table(path, header, lines[index + 1 :], separator)

    lines = without_comments(lines)
    if not lines:
        raise InputError(f"{path} is empty. {wanted}")
    place, line = lines[0]
    if separator := _separator_of_numbers(line):
        return _table(path, [], lines, separator)
    raise InputError(f"{path}:{place}: found no header; it starts '{line[:60]}'. {wanted}")


def _header(
    path: Path, lines: list[Line], is_header: Callable[[Collection[str]], bool]
) -> tuple[int, Header, str] | None:
    """Return the header's index among the lines, its columns, and the rows' separator.

    Titles and comments may use the columns' names too. So the first line of plain cells counts
    before them, and of the others only one whose names fit the rows: the nearest to those.
    """
    loose: list[tuple[int, Header, str]] = []
    for index, (_, line) in enumerate(lines[:_HEADER_WITHIN]):
        if named := _names(line, is_header):
            if named[1] != " " and not (is_comment(line) or _LABEL.match(line)):
                return index, *named
            loose.append((index, *named))
        elif loose and _separator_of_numbers(line):
            break
    for index, header, separator in sorted(
        loose, key=lambda h: (is_comment(lines[h[0]][1]), -h[0])
    ):
        rows = [line for _, line in without_comments(lines[index + 1 :])]
        line = lines[index][1]
        in_words = separator == " " and is_comment(line) and not _LABEL.match(line)
        if rows and len(split(rows[0], separator, keep_empty=True)) < 2:
            separator = _separator_of_numbers(rows[0]) or separator
        widths = [len(split(row, separator, keep_empty=True)) for row in rows]
        fitting = _fitting(header, max(widths, default=len(header)), is_header)
        if fitting and not (in_words and _may_have_title(fitting, is_header)):
            return index, fitting, separator
    for index, *_ in loose[-1:]:
        place, line = lines[index]
        if _PROSE.isdisjoint(line.lower().split()):  # A sentence is only a comment.
            raise InputError(
                f"{path}:{place}: cannot tell which column each name in '{line.strip()[:60]}'"
                " stands for. Give exactly one name for each column, with commas between them."
            )
    return None


def _names(line: str, is_header: Callable[[Collection[str]], bool]) -> tuple[Header, str] | None:
    """Return the columns that a line names, and its separator, if it could be the header."""
    text = line.strip().lstrip("#%/") if is_comment(line) else line
    for cells in dict.fromkeys((_LABEL.sub("", text), text)):  # As in "# columns: x y".
        for separator in SEPARATORS:
            header = [name_and_unit(cell) for cell in split(cells, separator)]
            if is_header([name for name, _ in header]):
                return header, separator
    return None


def _fitting(header: Header, width: int, is_header: Callable[[Collection[str]], bool]) -> Header:
    """Return the names for rows of this width; none if a name could be for another column."""
    names = [name for name, _ in header]
    runs = [names[start : start + width] for start in range(max(len(names) - width, 0) + 1)]
    starts = [i for i, run in enumerate(runs) if is_header(run) and _PROSE.isdisjoint(run)]
    if len(starts) != 1 or (starts[0] and is_header(runs[starts[0]][1:])):
        return []
    return header[starts[0] : starts[0] + width]


def _may_have_title(header: Header, is_header: Callable[[Collection[str]], bool]) -> bool:
    """Tell whether the first name may be no column, as in "# route x y" over rows of x y yaw."""
    (first, unit), *others = header
    return not (unit or _LEADING.fullmatch(first)) and is_header([name for name, _ in others])


def _separator_of_numbers(line: str) -> str:
    """Return the separator of a row of several numbers, and "" for any other line."""
    for separator in SEPARATORS:
        cells = split(line, separator)
        if len(cells) > 1 and not any(math.isnan(number(cell)) for cell in cells):
            return separator
    return ""


def _table(path: Path, header: Header, lines: list[Line], separator: str) -> Table:
    lines = without_comments(lines)
    names, units = [name for name, _ in header], [unit for _, unit in header]
    rows = [split(line, separator) for _, line in lines]
    if names and rows and _is_row_of_units(rows[0]):
        for i, cell in enumerate(rows[0][: len(names)]):
            units[i] = cell.lower().strip("[]()-") or units[i]
        rows, lines = rows[1:], lines[1:]
    table = Table(path, names, units, rows, [place for place, _ in lines], separator)
    if not rows:
        raise table.fault("it has a header but no rows. Add some.")
    return _of_one_width(table)


def _of_one_width(table: Table) -> Table:
    width = len(table.names or table.rows[0])
    for row, cells in enumerate(table.rows):
        if len(cells) > width:
            fix = "If those are decimal commas, use points, or semicolons between cells."
            raise table.fault(f"{len(cells)} cells, but there are {width} columns. {fix}", row)
        # Spaces do not show which cell was left out, so the others could be in the wrong columns.
        if table.separator == " " and len(cells) < width:
            problem = f"{len(cells)} cells, but there are {width} columns."
            raise table.fault(f"{problem} Write nan for an empty cell, or use commas.", row)
    return table


def _filled(text: Iterable[str], first: int) -> list[Line]:
    return [(place, line) for place, line in enumerate(text, first) if line.strip(_BLANK)]


def _is_row_of_units(cells: list[str]) -> bool:
    known = {*_UNITS, *_RATES, "", "-"}
    return all(cell.lower().strip("[]()") in known for cell in cells)


def name_and_unit(cell: str) -> tuple[str, str]:
    """Return a column's name as a Table spells it, and its unit if it has one."""
    match = _UNIT.fullmatch(cell[:100].lower())
    name, unit = (match[1], match[2] or match[3] or "") if match else (cell.lower(), "")
    return re.sub(r"[\s.-]+", "_", name.strip()), unit.strip()
