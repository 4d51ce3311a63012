"""Finding ROS packages, with or without a ROS install."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.files.text import read_text
from robot_dynamics.core.settings import show


def locate(path: Any, packages: Mapping[str, Any] | None) -> tuple[Path, dict[str, str]]:
    """Return the absolute paths of a robot's file, and of the folders of these packages."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the path is {show(path)}; pass that of a URDF, xacro or MJCF file.")
    folders = {name: os.path.abspath(os.path.expanduser(f)) for name, f in (packages or {}).items()}
    if not str(path).startswith("package://"):
        return Path(os.path.abspath(os.path.expanduser(path))), folders
    if (found := Addresses(Path.cwd() / "_", folders).resolve(str(path))) is None:
        raise InputError(f"found no {path}. Source its workspace, or give the file's path.")
    return found, folders


def find_package(name: str, near: Path, given: Mapping[str, str]) -> Path | None:
    """Return a package's folder: as given, around the file `near`, or in the sourced workspaces."""
    if name in given:
        return Path(given[name])
    return next(filter(os.path.isdir, _candidates(name, near)), None) if name else None


class Addresses:
    """Resolves the addresses in one file, and looks for each package only once."""

    def __init__(self, file: Path, packages: Mapping[str, str]) -> None:
        self._folder = file.parent
        self._package = functools.cache(lambda name: find_package(name, file, packages))

    def resolve(self, address: str) -> Path | None:
        """Return the existing file that a package:// or file:// address, or a path, names."""
        scheme, _, rest = address.replace("\\", "/").rpartition("://")
        folder: Path | None = self._folder
        if scheme == "package":
            name, _, rest = rest.partition("/")
            if (folder := self._package(name)) is None:
                folder, rest = self._within_parents(rest)
        elif scheme not in ("", "file"):
            return None
        files = (folder / name for name in (rest, unquote(rest))) if folder else ()
        return next(filter(os.path.isfile, files), None)

    def _within_parents(self, path: str) -> tuple[Path | None, str]:
        """Split a path in a package at a folder that our file is in, as if that was copied out."""
        parts = path.split("/")
        for folder in (self._folder, *self._folder.parents):
            if folder.name in parts[:-1]:
                rest = "/".join(parts[parts.index(folder.name) + 1 :])
                if os.path.isfile(folder / rest):
                    return folder, rest
        return None, path


def _candidates(name: str, near: Path) -> Iterator[Path]:
    # The package that the file is in comes first: an installed copy of it may be older.
    yield from (folder for folder in near.parents if name in (folder.name, _declared(folder)))
    for variable, below in (("AMENT_PREFIX_PATH", "share"), ("ROS_PACKAGE_PATH", "")):
        roots = filter(None, os.environ.get(variable, "").split(os.pathsep))
        yield from (Path(root, below, name) for root in roots)
    yield from (folder / name for folder in near.parents)


def _declared(folder: Path) -> str:
    """Return the name in a folder's package.xml, which need not be the folder's."""
    try:
        text = read_text(folder / "package.xml", 1_000_000)
    except InputError:
        return ""
    match = re.search(r"<name>\s*([\w-]+)\s*</name>", text)
    return match[1] if match else ""
