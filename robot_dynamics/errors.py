"""The package's exceptions."""

from __future__ import annotations

import difflib
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

Key = tuple[str | int, ...]


class RobotDynamicsError(Exception):
    """Base of every error that this package raises on purpose."""

    exit_status = 1


class InputError(RobotDynamicsError, ValueError):
    """A scenario, file or argument is wrong. `key` says where, within a scenario."""

    exit_status = 2

    def __init__(self, problem: str, *key: str | int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.key: Key = key
        self.place = ""

    def __str__(self) -> str:
        return ": ".join(text for text in (self.place, dotted(self.key), self.problem) if text)


class RunError(RobotDynamicsError):
    """A run broke down after it had started."""


@contextmanager
def within(*key: str | int) -> Iterator[None]:
    """Put `key` in front of the key of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        error.key = (*key, *error.key)
        raise


def dotted(key: Key) -> str:
    """Spell a key as `--set` takes it."""
    return ".".join(map(str, key))


def choices(given: object, valid: Iterable[str]) -> str:
    """Return the fix for a wrong name: the nearest valid one, then all of them."""
    names = list(valid)
    near = difflib.get_close_matches(str(given).strip().lower(), names, n=1)
    listing = f"Choose from: {', '.join(names)}." if names else "Remove it."
    return f"Did you mean '{near[0]}'? {listing}" if near else listing


def describe_failure(error: BaseException) -> str:
    """Describe an exception from a user's code by the innermost line outside libraries."""
    frames = traceback.extract_tb(error.__traceback__)
    package = str(Path(__file__).parent)
    theirs = [
        frame
        for frame in frames
        if not frame.filename.startswith((package, "<")) and "-packages" not in frame.filename
    ]
    place = [f" ({frame.filename}:{frame.lineno})" for frame in (theirs or frames)[-1:]]
    shown = "" if isinstance(error, SyntaxError) else "".join(place)
    return f"{type(error).__name__}: {error}{shown}"
