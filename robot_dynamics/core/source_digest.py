"""A checksum of all the source that a compiled function of this package can depend on.

A kernel holds copies of the helpers and constants that it uses, whichever file defines them. They
can reach it only through the imports at the top of its file, or through its closure.
"""

from __future__ import annotations

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from robot_dynamics.core.user_code import is_users

_PACKAGE = str(Path(__file__).parents[1])
# Parsing each file with `ast` would add a quarter of a second to every start.
_IMPORT = re.compile(r"\n(?:from|import) robot_dynamics\b([\w.]*)(?: import (\([^)]*|.*))?")


def source_digest(function: Callable[..., Any]) -> str:
    """Return the checksum for a function, and for the functions in its closure."""
    digests = [_digest_with_imports(function.__code__.co_filename)]
    for cell in function.__closure__ or ():
        inner = getattr(cell.cell_contents, "py_func", cell.cell_contents)
        if isinstance(inner, FunctionType) and not is_users(inner):
            digests.append(source_digest(inner))
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def imported_files(file: str) -> set[str]:
    """Return a file, and the files of this package that it imports, however indirectly."""
    found, pending = {file}, [file]
    while pending:
        new = _read(pending.pop())[1] - found
        found |= new
        pending += new
    return found


@functools.cache
def _digest_with_imports(file: str) -> str:
    digests = sorted(_read(path)[0] for path in imported_files(file))
    return hashlib.sha256(b"".join(digests)).hexdigest()


@functools.cache
def _read(file: str) -> tuple[bytes, frozenset[str]]:
    """Return a file's checksum, and the files that it imports directly."""
    source = Path(file).read_bytes()
    return hashlib.sha256(source).digest(), frozenset(_imports(source.decode(errors="replace")))


def _imports(source: str) -> Iterator[str]:
    for module, names in _IMPORT.findall("\n" + source):
        if module and (file := _file_of(module)):
            yield file
        else:  # It is a package. Its __init__.py defines nothing that kernels use.
            files = (_file_of(f"{module}.{name}") for name in re.findall(r"\w+", names))
            yield from filter(None, files)


@functools.cache
def _file_of(module: str) -> str | None:
    file = _PACKAGE + module.replace(".", os.sep) + ".py"
    return file if os.path.isfile(file) else None
