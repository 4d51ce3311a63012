"""Split the lines of a text table into rows of cells, leaving out comments and empty rows."""

from __future__ import annotations

import csv
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

SEPARATORS = (";", "\t", ",", "|", " ")
BLANK = ' \t,;|"\n'  # A line of these alone is an empty row.

# A spreadsheet's "#N/A" or "#REF!" is a broken cell, not a comment.
COMMENT = re.compile(r'\s*"?(#(?!N/A|[A-Z/0]+[!?])|%|//|```)')
_TRAILING_COMMENT = re.compile(r"\s(?:#\s|//\s|#(?!N/A|[A-Z/0]+[!?])[^\W\d][^,;\t|]*$)")


def split_rows(lines: Sequence[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the index of each row's first line, and its cells. A quoted cell may span lines."""
    end = 0
    for index, line in enumerate(lines):
        if index < end or not line.strip(BLANK) or COMMENT.match(line):
            continue
        if separator != " " and line.count('"') % 2:
            end = _end_of_row(lines, index, separator)
            line = " ".join(part.rstrip("\n") for part in lines[index:end])
        yield index, split(line, separator)


def _end_of_row(lines: Sequence[str], start: int, separator: str) -> int:
    """Return the index after a row's last line. A quote that is never closed ends with its line."""
    following = (re.sub(r'" +', '"', lines[i]) for i in range(start, len(lines)))
    reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        next(reader)
    except csv.Error:
        return start + 1
    return start + reader.line_num


def split(line: str, separator: str, keep_empty: bool = False) -> list[str]:
    """Return a line's cells, without a comment after them or, by default, empty ones at the end."""
    if "#" in line or "//" in line:
        starts = (match.start() for match in _TRAILING_COMMENT.finditer(line))
        line = line[: next((at for at in starts if _is_comment(line, at, separator)), None)]
    if separator == " ":
        cells = re.sub(r"(?<!\s)\s+(?=[\[(])", "", line).split()  # "x [m]" is one cell.
    elif '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip().strip("\"'").strip() for cell in cells]
    while cells and not (cells[-1] or keep_empty):
        cells.pop()
    return cells


def _is_comment(line: str, at: int, separator: str) -> bool:
    """Tell a comment that starts here from a cell of text that has numbers after it."""
    later = [] if separator == " " else line[at:].split(separator)[1:]
    return not line.count('"', 0, at) % 2 and all(math.isnan(number(cell)) for cell in later)


def number(cell: str) -> float:
    """Read a number with a decimal point or comma; NaN if it is none."""
    try:
        if not cell.isascii():
            cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
        return math.nan if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return math.nan
