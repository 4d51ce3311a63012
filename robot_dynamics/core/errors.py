"""The package's exceptions."""

from __future__ import annotations

import difflib
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

Key = tuple[str | int, ...]
_MAX_LISTED, _MAX_COMPARED = 100, 2000


class RobotDynamicsError(Exception):
    """The base class of every error that this package raises on purpose."""

    exit_status = 1


class InputError(RobotDynamicsError, ValueError):
    """A scenario, a file or an argument is wrong. The message gives the place and the fix."""

    exit_status = 2

    def __init__(self, problem: str, *key: str | int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.key: Key = key
        self.place = ""

    def __str__(self) -> str:
        whole = ": ".join(text for text in (self.place, dotted(self.key), self.problem) if text)
        # A name from a damaged file may be very long, or hold terminal control characters.
        whole = re.sub(r"(?<!\S)(\S{300})\S{20,}(\S{80})", r"\1…\2", whole)
        return re.sub(r"[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", whole)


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
    """Join a key with dots, as `--set` takes it."""
    return ".".join(map(str, key))


def choices(given: object, valid: Iterable[str]) -> str:
    """Return the fix for a wrong name: the nearest valid one, then all of them."""
    names = list(valid)
    lowered = {name.lower(): name for name in names[:_MAX_COMPARED]}
    near = difflib.get_close_matches(str(given).strip().lower()[:100], lowered, n=1)
    more = f" and {len(names) - _MAX_LISTED:,} more" * (len(names) > _MAX_LISTED)
    listing = f"Choose from: {', '.join(names[:_MAX_LISTED])}{more}." if names else "Remove it."
    return f"Did you mean '{lowered[near[0]]}'? {listing}" if near else listing


def match_name(given: str, valid: Iterable[str]) -> str:
    """Return the valid name that equals `given`, ignoring letter case and word separators.

    If there is none, or more than one, return `given` as it is.
    """
    if given in (valid := list(valid)):
        return given
    folded = re.sub(r"[\s_-]", "", given).casefold()
    found = {name for name in valid if re.sub(r"[\s_-]", "", name).casefold() == folded}
    return found.pop() if len(found) == 1 else given


def describe_failure(error: BaseException) -> str:
    """Describe an exception from a user's code by the innermost line outside libraries."""
    frames = traceback.extract_tb(error.__traceback__)
    package = str(Path(__file__).parents[1])
    users_frames = [
        frame
        for frame in frames
        if not frame.filename.startswith((package, "<frozen")) and "-packages" not in frame.filename
    ]
    place = [f" ({frame.filename}:{frame.lineno})" for frame in (users_frames or frames)[-1:]]
    shown = "" if isinstance(error, SyntaxError) else "".join(place)
    return f"{type(error).__name__}: {error}{shown}"
