"""What a user's equations depend on, so that the compile cache notices any edit of it."""

from __future__ import annotations

import enum
import hashlib
import inspect
import sys
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from robot_dynamics.core.source_digest import source_digest
from robot_dynamics.core.user_code import is_users

# Numba has its own versions of these libraries' functions, and never compiles their source.
_LIBRARIES = {*sys.stdlib_module_names, "numba", "numpy", "scipy"}


def user_functions(f: Any) -> list[Any]:
    """Return f and the helpers that it calls, however indirectly, installed or not."""
    found = [f]
    for function in found:
        for value in _used(function):
            is_helper = isinstance(value, FunctionType) and is_users(value)
            if is_helper and value not in found and not _is_library(value):
                found.append(value)
    return found


def fingerprint(f: Any) -> str:
    """Return a checksum of f, its helpers, and the global values that Numba freezes into them."""
    digest = hashlib.sha256()
    for function in user_functions(f):
        for code in _codes(function.__code__):
            constants = [c for c in code.co_consts if not isinstance(c, CodeType)]
            digest.update(
                code.co_code + repr((code.co_names, code.co_varnames, constants)).encode()
            )
        for value in _used(function):
            digest.update(_describe(value) + b"\0")
    return digest.hexdigest()


def frozen_copies(f: Any) -> list[Any]:
    """Return new copies of `user_functions`, which call each other and keep today's globals.

    Numba compiles a function object once. In a notebook the same f would thus go on using a
    constant or a helper that a later cell has changed.
    """
    originals = user_functions(f)
    copies: dict[int, Any] = {}
    for old in originals:
        cells = tuple(CellType() for _ in old.__closure__ or ())
        new = FunctionType(old.__code__, {"__name__": "__main__"}, old.__name__, None, cells)
        new.__qualname__, new.__kwdefaults__ = old.__qualname__, old.__kwdefaults__
        copies[id(old)], new.__defaults__ = new, old.__defaults__

    def copied(value: Any, names: set[str], inside: tuple[ModuleType, ...] = ()) -> Any:
        if not isinstance(value, ModuleType) or value in inside:
            return copies.get(id(value), value)
        held = {name: item for name, item in vars(value).items() if name in names}
        changed = {name: copied(item, names, (*inside, value)) for name, item in held.items()}
        if all(changed[name] is held[name] for name in held):
            return value
        vars(module := ModuleType(value.__name__)).update(changed)
        return module

    for old in originals:
        new, names = copies[id(old)], {n for code in _codes(old.__code__) for n in code.co_names}
        used = names & old.__globals__.keys()
        new.__globals__.update({name: copied(old.__globals__[name], names) for name in used})
        for cell, given in zip(new.__closure__ or (), old.__closure__ or (), strict=True):
            cell.cell_contents = copied(given.cell_contents, names)
    return list(copies.values())


def _is_library(function: FunctionType) -> bool:
    """A user's file may be named like a module of the standard library, but it is not inside it."""
    package = (function.__module__ or "").partition(".")[0]
    return package in _LIBRARIES and "/lib/python" in function.__code__.co_filename


def _describe(value: Any) -> bytes:
    if isinstance(value, np.ndarray):  # Its repr would round it, and leave out its middle.
        return f"{value.dtype} {value.shape}".encode() + value.tobytes()
    if isinstance(value, FunctionType) and not is_users(value):
        return f"{value.__qualname__} {source_digest(value)}".encode()
    if isinstance(value, enum.EnumMeta):
        return repr(value.__members__).encode()
    if isinstance(value, tuple):  # Its items follow it.
        return f"{getattr(value, '_fields', ())} {len(value)}".encode()
    name = getattr(value, "__qualname__", None) or repr(value)
    return f"{name} {getattr(value, '_fields', '')}".encode()


def _used(function: Any) -> Iterator[Any]:
    """Yield the globals, closure variables and default arguments that a function names."""
    names = sorted({name for code in _codes(function.__code__) for name in code.co_names})
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    values += [function.__defaults__, *(function.__kwdefaults__ or {}).values()]
    modules: list[ModuleType] = []
    for value in values:  # The list grows by what modules and tuples hold.
        if isinstance(value, ModuleType):
            if value not in modules:
                modules.append(value)
                values += [vars(value)[name] for name in names if name in vars(value)]
        else:
            values += value if isinstance(value, tuple) else ()
            # What numba.njit or numba.vectorize has wrapped is followed like any other helper.
            yield inspect.unwrap(value) if type(value).__module__.startswith("numba.") else value


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
