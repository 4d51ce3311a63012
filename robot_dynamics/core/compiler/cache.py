"""The disk cache of machine code."""

from __future__ import annotations

import errno
import functools
import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from robot_dynamics.core.compiler.exchange import Exchange
from robot_dynamics.core.source_digest import source_digest

_CHECKSUM_SIZE = hashlib.sha256().digest_size


@functools.cache
def cache_directory() -> Path:
    """Return where compiled code is kept: a folder for each version of Numba and NumPy."""
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.path.expanduser(os.environ.get("ROBOT_DYNAMICS_CACHE") or f"{home}/robot_dynamics")
    return Path(root, f"numba-{numba.__version__}-numpy-{np.__version__}")


def _cache_file(name: str) -> Path:
    if str(cache_directory()).startswith("~"):  # Containers often run as a user with no home.
        raise FileNotFoundError(errno.ENOENT, "this user has no home")
    return cache_directory() / name


def _read(name: str) -> bytes | None:
    """Return what `_write` stored under this name, unless it is absent or damaged."""
    try:
        stored = _cache_file(name).read_bytes()
    except OSError:
        return None
    checksum, data = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
    return data if checksum == hashlib.sha256(data).digest() else None


def _write(name: str, data: bytes) -> None:
    """Store data so that other processes see all of it or nothing. A failure is only a warning."""
    try:
        draft = _cache_file(f"{uuid.uuid4().hex}.tmp")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(data).digest() + data)
            draft.replace(_cache_file(name))
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        _warn_once(
            f"warning: cannot keep compiled code in {cache_directory().parent}: {error.strerror}."
            " Every process will compile it again. Set ROBOT_DYNAMICS_CACHE to a folder that can"
            " be written."
        )


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


class Coordinator:
    """Is told of each entry that the cache lacks. This one lets a process compile them all."""

    exchange: Exchange | None = None  # It has one while other processes may be compiling.

    def acquire(self, entry: str) -> None:
        """Return when this process may compile the entry, or when another one has done so."""

    def release(self, compiled: bool) -> None:
        """Note that the entry is in the cache now, and whether this process has put it there."""


# Calls that compile what this process is likely to need, from the oldest to the newest.
expected: list[Callable[[], object]] = []


class Cache(NullCache):  # type: ignore[misc]
    """A disk cache with one checksummed file for each function and signature.

    Numba's own cache numbers its files in an index. Two processes can take the same number for
    different signatures, after which one of them is given the other's machine code.
    """

    missed = False  # Whether this process has had a cache miss.
    coordinator = Coordinator()

    def __init__(self, function: Callable[..., Any], allocates: bool = False) -> None:
        self._allocates = allocates
        self._function = f"{function.__module__}.{function.__qualname__}"
        # The source is read now, as it was imported. It may be edited before the first call.
        self._source = source_digest(function), function.__code__.co_firstlineno

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Refreshing imports Numba's whole compiler and SciPy, a third of a node's start-up time.
        # Code that uses neither Numba's runtime nor BLAS loads without them.
        if self._allocates:
            context.refresh()
        data = _read(name := self._name(signature, context.codegen()))
        if data is None:
            Cache.missed = True
            Cache.coordinator.acquire(name)
            if data := _read(name):
                Cache.coordinator.release(compiled=False)
        return None if data is None else CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        # A user's equations may point into this process's memory, or run partly as Python.
        if not (result.library.has_dynamic_globals or result.lifted):
            _write(self._name(signature, result.codegen), serialize.dumps(result._reduce()))
        Cache.coordinator.release(compiled=True)

    def _name(self, signature: Any, codegen: Any) -> str:
        processor, python = codegen.magic_tuple(), sys.implementation.cache_tag
        # The name of a named tuple's type does not show the order of its fields.
        fields = [getattr(kind, "fields", None) for kind in getattr(signature, "args", signature)]
        key = repr((self._function, self._source, signature, fields, processor, python))
        return f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"


def is_cold() -> bool:
    """Tell whether this process has had to compile anything."""
    return Cache.missed
