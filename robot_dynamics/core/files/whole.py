"""Write a file or folder so that it is either whole or absent."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Give a hidden name to write to. It becomes `path` unless there is an error."""
    draft = path.with_name(f".{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.unlink(draft)


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file all at once, or raise an OSError and leave what was there."""
    with drafting(path) as draft:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
