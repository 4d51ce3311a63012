"""Split the lines of a text table into cells."""

from __future__ import annotations

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator

SEPARATORS = (";", "\t", ",", "|", " ")
Line = tuple[int, str]  # Its number in the file, and its text.

# A spreadsheet's "#N/A" or "#REF!" is a broken cell, not a comment.
_COMMENT = re.compile(r'\s*"?(#(?!N/A|[A-Z/0]+[!?])|%|//|```)')
_TRAILING_COMMENT = re.compile(r"\s(?:#\s|//\s|#(?!N/A|[A-Z/0]+[!?])[^\W\d][^,;\t|]*$)")
# A comment, or a quoted cell (RFC 4180) that is closed, or that is still open where the text ends.
_QUOTED = re.compile(
    r'^[ \t]*(?:#|%|//).*|(?:^|(?<=[,;\t|])) *"[^"]*(?:""[^"]*)*(?:" *(?=[,;\t|]|$)|(?P<open>\Z))',
    re.MULTILINE,
)


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def without_comments(lines: Iterable[Line]) -> list[Line]:
    return [(number, line) for number, line in lines if not _COMMENT.match(line)]


def join_quoted(lines: list[str]) -> tuple[list[str], int]:
    """Put each row whose quoted cells hold line breaks on its first line, and empty the others.

    Also return how many of the lines come before a row with a quote that is not closed yet.
    """
    if not any(line.count('"') % 2 for line in lines):
        return lines, len(lines)
    text, joined = "\n".join(line.removesuffix("\n") for line in lines), list(lines)
    line = position = row = last = 0
    for match in _QUOTED.finditer(text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        row = row if line == last else line
        if match["open"] is not None:
            return joined, row
        last = line + match[0].count("\n")
        for following in range(line + 1, last + 1):
            joined[row] = joined[row].removesuffix("\n") + " " + lines[following]
            joined[following] = ""
    return joined, len(lines)


def join_batches(
    batches: Iterable[tuple[list[str], float]], most: int
) -> Iterator[tuple[list[str], float]]:
    """Apply `join_quoted` to batches of lines. A row may have up to `most` letters."""
    waiting: list[str] = []
    for batch, share in batches:
        lines = waiting + batch
        joined, whole = join_quoted(lines)
        if sum(map(len, lines[whole:])) > most:  # That quote is a stray one.
            whole = len(lines)
        waiting = lines[whole:]
        yield joined[:whole], share
    yield waiting, 1.0


def split(line: str, separator: str, keep_empty: bool = False) -> list[str]:
    """Return a line's cells, without a comment after them or, by default, empty ones at the end."""
    if "#" in line or "//" in line:
        comments = (m.start() for m in _TRAILING_COMMENT.finditer(line))
        line = line[: next((at for at in comments if _ends_row(line, at, separator)), None)]
    if separator == " ":
        cells = re.sub(r"(?<!\s)\s+(?=[\[(])", "", line).split()
    elif '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip().strip("\"'").strip() for cell in cells]
    while cells and not (cells[-1] or keep_empty):
        cells.pop()
    return cells


def _ends_row(line: str, at: int, separator: str) -> bool:
    """Tell a comment that starts here from a cell of text that has numbers after it."""
    if line.count('"', 0, at) % 2:
        return False
    later = [] if separator == " " else line[at:].split(separator)[1:]
    return all(math.isnan(number(cell)) for cell in later)


def number(cell: str) -> float:
    """Read a number with a decimal point or comma; NaN if it is none."""
    try:
        if not cell.isascii():
            cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
        return math.nan if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return math.nan
