"""Writing a file that the user names, and never over another."""

from __future__ import annotations

import os
from pathlib import Path

from robot_dynamics.core.errors import InputError


def require_new(path: Path) -> None:
    """Refuse a name before the work, not after it."""
    if os.path.lexists(path):
        raise _refusal(path, "it exists")
    if not os.path.isdir(path.parent):
        raise _refusal(path, f"there is no folder {path.parent}")


def write_new(path: Path, data: bytes) -> None:
    try:
        path.touch(exist_ok=False)
        try:
            path.write_bytes(data)
        except OSError:
            path.unlink()  # A full disk has cut it off.
            raise
    except OSError as error:
        raise _refusal(path, str(error.strerror)) from None


def _refusal(path: Path, problem: str) -> InputError:
    return InputError(f"cannot write {path}: {problem}. Choose another name or folder.")
