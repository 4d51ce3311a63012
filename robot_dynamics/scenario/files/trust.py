"""Load a scenario that a command found by itself, without running any code that it names.

A scenario can name Python classes and xacro files, and both run with the user's rights. The user
accepts that by naming the scenario. One that came with a recording may be a stranger's.
"""

from __future__ import annotations

import contextlib
import hashlib
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from robot_dynamics.core.errors import InputError, Key, dotted
from robot_dynamics.core.files.shipped import config_directory
from robot_dynamics.core.files.xml_file import read_xml
from robot_dynamics.core.jit import cache_directory
from robot_dynamics.multibody.reading.xacro_file import is_xacro
from robot_dynamics.scenario.source import SAVED, Source, load


def load_found(
    folder: Path, command: str, overrides: Mapping[str, Any] | None = None, named: bool = True
) -> Source:
    """Return a folder's scenario for looking at a recording, or refuse it if it would run code.

    Code is allowed if the user `named` this folder, and a run of theirs wrote the scenario.
    `command` is the one that would name the scenario, with {} in the place of its path.
    """
    file = folder / SAVED
    source, given = load(file, overrides), list(_code(load(file).data))
    source.recorded = True
    if not given or (named and _receipt(file).exists()):
        return source
    robots = source.data.get("robots")
    for blocks in (source.data, *(robots.values() if isinstance(robots, dict) else ())):
        if isinstance(blocks, dict) and any(_code(blocks.get("controller"))):
            blocks["controller"] = {"type": "external"}  # The recording holds its commands.
    for key, value in _code(source.data):
        if (key, value) in given or key[-1] == "xacro_args":  # Any other is the user's own --set.
            fix = command.replace("{}", shlex.quote(str(file)), 1)
            raise InputError(
                f"{file}: {dotted(key)} is {value!r}, which would run code, and you did not name"
                f" this scenario. If you trust it, name it: robot-dynamics {fix}"
            )
    return source


def remember(folder: Path) -> None:
    """Note that a run of this user wrote the folder's scenario, so that its code may run again."""
    with contextlib.suppress(OSError, InputError):  # Then the user is asked to name it.
        if any(_code(load(folder / SAVED).data)):
            receipt = _receipt(folder / SAVED)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()


def _receipt(file: Path) -> Path:
    """Return the file in the user's cache that stands for this scenario in this place."""
    digest = hashlib.sha256(bytes(file.resolve()) + b"\0" + file.read_bytes()).hexdigest()
    return cache_directory().parent / "own_runs" / digest


def _code(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Yield the key and value of each setting that would run code."""
    name = key[-1] if key else ""
    if name == "xacro_args":  # They can hold expressions, and make any file count as xacro.
        yield from [(key, value)] * bool(value)
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _code(item, (*key, step))
    elif isinstance(value, str) and (
        (name == "type" and ":" in value)
        or (name == "path" and not _of_reference(key) and _may_be_xacro(value))
    ):
        yield key, value


def _of_reference(key: Key) -> bool:
    """Tell whether a key is in the `reference` block, and not in an object of that name."""
    return key[-2:-1] == ("reference",) and key[-3:-2] != ("objects",)


def _may_be_xacro(path: str) -> bool:
    """Tell whether a robot's file is anything but a plain URDF or one of our own."""
    if path.startswith("package://"):  # What that leads to depends on the sourced workspaces.
        return True
    try:
        shipped = Path(path).resolve().parent == (config_directory() / "robots").resolve()
        return not shipped and is_xacro(read_xml(Path(path)))
    except (InputError, OSError, RuntimeError, ValueError):  # Building the model says why.
        return False
