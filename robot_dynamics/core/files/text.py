"""Read a text file in UTF-8, UTF-16 or UTF-32."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robot_dynamics.core.errors import InputError

MAX_LINE = _BATCH = 1_000_000  # [characters]


def read_text(path: Path, limit: int) -> str:
    """Return the text of a file of at most `limit` bytes, with newlines as '\\n'."""
    with _opened(path) as file:
        text = file.read(limit + 1)
        if file.buffer.tell() > limit:
            problem = f"{path} is larger than the limit of {limit / 1e6:g} MB."
            raise InputError(f"{problem} Is it the file that you mean?")
    return _cleaned(path, text)


def read_lines(path: Path) -> Iterator[tuple[list[str], float]]:
    """Yield the lines of a file of any size in batches, each with the fraction read so far.

    Each line keeps its '\\n', so that a last line that was cut off can be recognised.
    """
    with _opened(path) as file:
        while piece := file.read(_BATCH):
            lines = io.StringIO(_cleaned(path, piece + file.readline(MAX_LINE))).readlines()
            if lines and len(lines[-1]) > MAX_LINE:
                problem = f"{path} has a line longer than the limit of {MAX_LINE:,} characters."
                raise InputError(f"{problem} Is it a table?")
            yield lines, file.buffer.tell() / path.stat().st_size


def missing(path: Path, what: str = "file") -> str:
    """Return the message for a path that does not exist."""
    if os.path.islink(path):
        return f"{path} is a link to {os.readlink(path)}, which leads nowhere. Mend the link."
    return f"there is no {what} {path}. Check the path."


@contextmanager
def _opened(path: Path) -> Iterator[io.TextIOWrapper[io.BufferedReader]]:
    """Open a file as text. A byte of any other encoding is spelt out, as in 'Z\\xfcrich'."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file. Give the path of one.")
        with path.open("rb") as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), "backslashreplace")
    except FileNotFoundError:
        raise InputError(missing(path)) from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path}: {cause}.") from None


def _cleaned(path: Path, text: str) -> str:
    """Remove stray byte order marks, padding at the end, and no-break spaces."""
    text = text.replace("\ufeff", "").rstrip("\x1a\0")
    if "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as plain text, in UTF-8.")
    return text.replace("\u00a0", " ")
