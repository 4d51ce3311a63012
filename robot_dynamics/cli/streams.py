"""Standard output and error that keep working after their terminal or pipe has closed."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from typing import Any, TextIO, cast


class _GuardedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._try(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._try(self._stream.flush)

    def _try(self, work: Callable[[], object]) -> None:
        try:
            work()
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPIPE):
                raise
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


def ignoring_hangup(stream: TextIO) -> TextIO:
    """Return a stream that drops its text once nobody reads it, so that the run is still saved."""
    return stream and cast(TextIO, _GuardedStream(stream))
