"""Choose between the user's Python file and the copy of it that a run's folder keeps.

The copy has only the files beside the original that it names. So the original, which may also use
files from elsewhere, is loaded for as long as it is unchanged.
"""

from __future__ import annotations

import filecmp
import os
from pathlib import Path
from typing import Any

from robot_dynamics.core.errors import Key
from robot_dynamics.scenario.nested import names_python_file

ORIGIN = ".origin"  # Beside a copy, the file that names the original's folder.


def prefer_original(key: Key, value: Any) -> Any:
    """Replace a `type` that names a copy of a Python file by the original, if that is unchanged."""
    if not names_python_file(key, value):
        return value
    file, _, name = value.rpartition(":")
    return f"{_original(Path(file))}:{name}"


def _original(copy: Path) -> Path:
    folder = copy.parent
    try:
        origin = Path(os.fsdecode((folder / ORIGIN).read_bytes()))
        names = [str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()]
        names = [name for name in names if name != ORIGIN and "__pycache__" not in name]
        equal = filecmp.cmpfiles(folder, origin, names, shallow=False)[0]
    except (OSError, ValueError):  # It is no copy.
        return copy
    return origin / copy.name if equal == names and copy.name in names else copy
