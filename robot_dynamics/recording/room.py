"""Setting disk space aside, so that a run which fills the disk can still save its result."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_FOR_A_RUN = 16 << 20  # [bytes]: a report, and the log of a few minutes


@contextlib.contextmanager
def reserved(directory: Path | None, size: int = _FOR_A_RUN) -> Iterator[None]:
    """Hold this many bytes, or else half of what is free, in a file without a name."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, AttributeError):  # macOS has no posix_fallocate.
            if directory:
                file = held.enter_context(tempfile.TemporaryFile(dir=directory))
                free = shutil.disk_usage(directory).free
                os.posix_fallocate(file.fileno(), 0, min(size, free // 2))
        yield
