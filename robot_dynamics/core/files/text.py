"""Reading a text file, however it was saved."""

from __future__ import annotations

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from robot_dynamics.core.errors import InputError

MAX_LINE = _BATCH = 1_000_000
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, limit: int) -> str:
    """Return the text of a file of at most `limit` bytes, with newlines as '\\n'."""
    with _opened(path) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise InputError(
            f"{path} is larger than the limit of {limit / 1e6:g} MB. Is it the file that you mean?"
        )
    text = _cleaned(path, data.decode(_encoding(data), errors="replace"))
    # Converting twice on Windows leaves \r\r\n.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: Path) -> Iterator[tuple[list[str], float]]:
    """Yield the lines of a file of any size in batches, each with the share of it read so far.

    A line keeps its '\\n', so that one that was cut off shows.
    """
    with _opened(path) as file:
        size, encoding = path.stat().st_size, _encoding(file.read(_BATCH))
        file.seek(0)
        text, rest = io.TextIOWrapper(file, encoding, errors="replace"), ""
        while piece := text.read(_BATCH):
            *lines, rest = _cleaned(path, rest + piece).split("\n")
            if max(map(len, (*lines[:1], rest))) > MAX_LINE:
                raise InputError(
                    f"{path} has a line longer than the limit of {MAX_LINE:,} letters. Is it a"
                    " table?"
                )
            yield [f"{line}\n" for line in lines], file.tell() / size
        yield [rest], 1.0


def missing(path: Path, what: str = "file") -> str:
    """Return the message for a path that leads to nothing."""
    if os.path.islink(path):
        return f"{path} is a link to {os.readlink(path)}, which leads nowhere. Mend the link."
    return f"there is no {what} {path}. Check the path."


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Give the path of one.")
        with path.open("rb") as file:
            yield file
    except FileNotFoundError:
        raise InputError(missing(path)) from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None


def _cleaned(path: Path, text: str) -> str:
    text = text.replace("\ufeff", "").rstrip("\x1a\0")
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as plain text, in UTF-8.")
    return text.replace("\u00a0", " ")


def _encoding(data: bytes) -> str:
    """Tell the encoding of a file from its start."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and len(data) >= 4 and data[:4].count(0) == 2:  # UTF-16 without a mark
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        codecs.getincrementaldecoder(encoding)().decode(data)
    except UnicodeError:
        return "cp1252"
    return encoding
