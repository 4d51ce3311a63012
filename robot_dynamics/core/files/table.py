"""Tables of numbers in text files, as people and spreadsheets save them."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.table_header import IsHeader, find_header, separator_of_numbers
from robot_dynamics.core.files.table_rows import BLANK, SEPARATORS, number, split_rows
from robot_dynamics.core.files.text import MAX_LINE, read_text
from robot_dynamics.core.files.units import UNITS, folded, name_and_unit
from robot_dynamics.core.signals import Array

MAX_BYTES, MAX_LINES = 50_000_000, 500_000  # of a file that is read whole
MAX_COLUMNS = 10_000
HEAD_LINES = 300  # The header and the first row are among these.

_MISSING = {"", "-", "nan", "-nan", "inf", "-inf", "na", "n/a", "#n/a", "none", "null"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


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

    def named(self, layouts: Sequence[Sequence[str]], wanted: str) -> Table:
        """Return this table with names. Without a header, they are the layout of its width."""
        if self.names:
            return self
        width = len(self.rows[0])
        for names in layouts:
            if len(names) == width:
                return replace(self, names=list(names), units=[""] * width)
        raise self.fault(f"{width} columns without a header could mean anything. {wanted}", 0)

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
            if name in spellings and all(cell.lower() in _MISSING for cell in self.texts(i))
        }
        names = ["" if i in empty else name for i, name in enumerate(self.names)]
        return replace(self, names=names).find(*spellings)

    def with_rows(self, lines: Sequence[str], first: int) -> Table:
        """Return this table with the rows in `lines`, which start at line `first` of the file."""
        found = dict(split_rows(lines, self.separator))
        table = replace(self, rows=list(found.values()), lines=[first + index for index in found])
        for row, cells in enumerate(table.rows):
            width = len(table.names or table.rows[0])
            # Spaces do not show which cell was left out, so the others could be shifted.
            if len(cells) > width or (len(cells) < width and self.separator == " "):
                fix = "Write nan for an empty cell, or use commas."
                if len(cells) > width:
                    fix = "If those are decimal commas, use points, or semicolons between cells."
                raise table.fault(f"{len(cells)} cells, but there are {width} columns. {fix}", row)
        return table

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
        for row in (row for row in unread if not (holes and cells[row].lower() in _MISSING)):
            held = f"holds '{cells[row][:40]}'" if cells[row] else "is empty"
            raise self.fault(f"column {name} {held}. Write a finite number there.", int(row))
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        if commas and all(_THOUSANDS.fullmatch(cells[row]) for row in commas):
            self._require_decimal_commas(cells[commas[0]], commas[0])
        with np.errstate(over="ignore"):  # Whoever asks checks the range.
            return values * (units[unit] if unit and units else 1.0)

    def _require_decimal_commas(self, cell: str, row: int) -> None:
        """1,250 could be 1250 or 1.25. Another cell, or semicolons as separators, must decide."""
        numeric = [text for cells in self.rows for text in cells if not math.isnan(number(text))]
        if any("," in text and not _THOUSANDS.fullmatch(text) for text in numeric):
            return
        if self.separator != ";" or any("." in text for text in numeric):
            both = f"{cell.replace(',', '')} or {cell.replace(',', '.')}"
            raise self.fault(f"'{cell}' could mean {both}. Write the one that you mean.", row)


def axis_names(a: str) -> tuple[str, ...]:
    """Return the names that people give to the column of a position's axis, such as x."""
    return a, f"p{a}", f"p_{a}", f"pos_{a}", f"{a}_pos", f"position_{a}"


def read_table(path: Path, is_header: IsHeader, wanted: str) -> Table:
    """Read a table whose header is the first line with names that satisfy `is_header`.

    Titles above the header, comments and empty rows are skipped. `wanted` tells the user what the
    header should hold, if none is found and the file is not numbers alone.
    """
    text = read_text(path, MAX_BYTES)
    end = text.find("\n", len(text.rstrip(BLANK)))  # A spreadsheet may save a million empty rows.
    if (text := text if end < 0 else text[:end]).count("\n") >= MAX_LINES:
        raise InputError(f"{path} has more lines than the limit of {MAX_LINES:,}. Thin it out.")
    lines = text.split("\n")
    table, first = parse_header(path, lines, is_header, wanted)
    return table.with_rows(lines[first:], first + 1)


def parse_header(
    path: Path, lines: Sequence[str], is_header: IsHeader, wanted: str
) -> tuple[Table, int]:
    """Return a table without its rows, and the index of the line on which they start."""
    for place, line in enumerate(lines, 1):
        if len(line) > MAX_COLUMNS and (len(line) > MAX_LINE or _width(line) > MAX_COLUMNS):
            limits = f"{MAX_COLUMNS:,} columns and {MAX_LINE:,} characters"
            raise InputError(f"{path}:{place}: past the limits of {limits}. Give a row a line.")
    header = find_header(path, lines[:HEAD_LINES], is_header)
    if header is None:
        if (first := next((index for index, _ in split_rows(lines, " ")), None)) is None:
            raise InputError(f"{path} is empty. {wanted}")
        if not (separator := separator_of_numbers(lines[first])):
            problem = f"found no header; it starts '{lines[first].strip()[:60]}'."
            raise InputError(f"{path}:{first + 1}: {problem} {wanted}")
        return Table(path, [], [], [], [], separator), first

    names, units = map(list, zip(*map(name_and_unit, header.cells), strict=True))
    below = (row for row in split_rows(lines, header.separator) if row[0] > header.line)
    first, cells = next(below, (None, []))
    given = [folded(cell).strip("[]()-") for cell in cells]
    if all(unit in UNITS for unit in given if unit):  # It is a row of units.
        for column, unit in enumerate(given[: len(names)]):
            units[column] = unit or units[column]
        first, _ = next(below, (None, []))
    if first is None:
        raise InputError(f"{path}: it has a header but no rows. Add some.")
    return Table(path, names, units, [], [], header.separator), first


def _width(line: str) -> int:
    separators = max(map(line.rstrip(BLANK).count, SEPARATORS[:-1]))
    return separators + 1 if separators else len(line.split())
