"""Importing a user's Python file by its path, as it is on disk now."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple


class _Origin(NamedTuple):
    folder: Path  # The folder from which its name was resolved.
    file: Path
    source: bytes


_imported: dict[str, _Origin] = {}  # Users' files, and the modules beside them that they import.


def is_users(defined: object) -> bool:
    """Tell whether a class or a function was defined outside this package."""
    return not (defined.__module__ or "").startswith("robot_dynamics.")


def import_file(path: Path) -> ModuleType:
    """Return the module of a file, which may import the files beside it.

    Python imports each name once. A notebook or a sweep's worker would thus keep a helper module
    that has since been edited, or give one folder's `helpers.py` to the files of another.
    """
    folder, source = path.parent, path.read_bytes()
    if any(_is_stale(name, origin, folder) for name, origin in _imported.items()):
        while _imported:
            sys.modules.pop(_imported.popitem()[0], None)
    name = f"{path.stem}_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    if name not in sys.modules:
        known = set(sys.modules)
        try:
            _execute(name, path, source)
        finally:
            _record_siblings(folder, known)
        _imported[name] = _Origin(folder, path, source)
    return sys.modules[name]


def _execute(name: str, path: Path, source: bytes) -> None:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    added_to_path = (folder := str(path.parent)) not in sys.path
    if added_to_path:
        sys.path.append(folder)
    importlib.invalidate_caches()
    # A .pyc file would outlive an edit that keeps the size, and is made within the same second.
    previous, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        sys.dont_write_bytecode = previous
        if added_to_path:
            sys.path.remove(folder)


def _record_siblings(folder: Path, known: set[str]) -> None:
    for name in set(sys.modules) - known:
        top = name.partition(".")[0]
        file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
        beside = file == folder / f"{top}.py" or file.is_relative_to(folder / top)
        if beside and (top not in known or top in _imported) and file.suffix == ".py":
            _imported[name] = _Origin(folder, file, file.read_bytes())


def _is_stale(name: str, origin: _Origin, folder: Path) -> bool:
    """Tell whether a module has changed on disk, or hides one of the same name in `folder`."""
    if origin.folder == folder:
        return not origin.file.is_file() or origin.file.read_bytes() != origin.source
    top = name.partition(".")[0]
    return (folder / f"{top}.py").exists() or (folder / top).is_dir()
