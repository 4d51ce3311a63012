"""Compiling and caching with Numba.

Four kinds of compiled function exist. None may create an array, except a user's own equations:

- a `kernel` is called from Python, with C-contiguous arrays that its caller has checked;
- an `inline` helper is compiled into the kernels that use it, and is plain Python elsewhere;
- a `routine` is such a helper that is too large to be copied to each of its calls;
- a model function `(x, u, p, out)` is reached through its `address`, with `call`. Numba never
  caches a kernel that takes a function as an argument, but it caches one that takes an integer,
  so the integrators are compiled once for all models.
"""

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
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import serialize, types
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

from robot_dynamics.core.source_digest import source_digest

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
ModelFunction = Callable[[Array, Array, Array, Array], None]
F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would break isnan. Without the runtime (_nrt) arrays are not reference counted,
# which would cost more than the arithmetic of a small model.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
_NO_C_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}  # Nothing calls them from C.
_MODEL_SIGNATURE = types.void(*[types.float64[::1]] * 4)
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_ALIVE: list[CompileResult] = []  # Machine code that is known only by its address.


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


class _Cache(NullCache):  # type: ignore[misc]
    """A disk cache with one checksummed file for each function and signature.

    Numba's own cache numbers its files in an index. Two processes can take the same number for
    different signatures, after which one of them is given the other's machine code.
    """

    missed = False  # Whether this process has had a cache miss.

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
        data = _read(self._name(signature, context.codegen()))
        _Cache.missed |= data is None
        return None if data is None else CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        # A user's equations may point into this process's memory, or run partly as Python.
        if not (result.library.has_dynamic_globals or result.lifted):
            _write(self._name(signature, result.codegen), serialize.dumps(result._reduce()))

    def _name(self, signature: Any, codegen: Any) -> str:
        processor, python = codegen.magic_tuple(), sys.implementation.cache_tag
        # The name of a named tuple's type does not show the order of its fields.
        fields = [getattr(kind, "fields", None) for kind in getattr(signature, "args", signature)]
        key = repr((self._function, self._source, signature, fields, processor, python))
        return f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"


def is_cold() -> bool:
    """Tell whether this process has had to compile anything."""
    return _Cache.missed


def kernel(function: F, nogil: bool = False) -> F:
    """Compile `function` on its first call, and keep the result on disk."""
    dispatcher = numba.njit(nogil=nogil, **_NO_C_WRAPPER, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def threaded(function: F) -> F:
    """As `kernel`, but release the GIL while it runs."""
    return kernel(function, nogil=True)


def inline(function: F, allocates: bool = False) -> F:
    """Let kernels call `function`."""
    options = _OPTIONS | {"_nrt": allocates}
    return cast(F, register_jitable(forceinline=True, **_NO_C_WRAPPER, **options)(function))


def routine(function: F) -> F:
    """As `inline`, but kernels share one copy of it, and Python must not call it."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_NO_C_WRAPPER, **_OPTIONS)(function))


def view(function: F) -> F:
    """As `inline`, for a helper that returns part of an array, which Numba allows only so."""
    return cast(F, numba.njit(inline="always")(function))


def entry_point(function: Callable[..., Any], signature: Any) -> int:
    """Compile a function for one signature, and return its address in Numba's own convention."""
    dispatcher: Any = routine(function)
    dispatcher._cache = _Cache(function)
    dispatcher.compile(signature)
    _ALIVE.append(result := dispatcher.overloads[signature.args])
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def address(function: ModelFunction | None, allocates: bool = False) -> int:
    """Compile a model function and return its address for `call`; 0 stands for no function."""
    return 0 if function is None else int(_compile_model_function(function, allocates).address)


@functools.cache  # The cache also keeps the machine code alive.
def _compile_model_function(function: ModelFunction, allocates: bool) -> Any:
    options = _OPTIONS | {"_nrt": allocates}
    compiled: Any = CFunc(function, (_MODEL_SIGNATURE.args, types.void), {}, options)
    compiled._cache = _Cache(function, allocates)
    compiled.compile()
    return compiled


def _call(_: Any, target: Any, x: Any, u: Any, p: Any, out: Any) -> Any:
    """In a kernel, `call(target, x, u, p, out)` runs the model function at that address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        returned = context.get_value_type(types.void)
        arrays = [context.get_value_type(kind) for kind in signature.args[1:]]
        pointer = builder.inttoptr(arguments[0], ir.FunctionType(returned, arrays).as_pointer())
        builder.call(pointer, arguments[1:])
        return context.get_dummy_value()

    return types.void(types.int64, *_MODEL_SIGNATURE.args), generate


call: Callable[[int, Array, Array, Array, Array], None] = cast(Any, intrinsic(_call))
