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

import functools
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
ModelFunction = Callable[[Array, Array, Array, Array], None]
F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would break isnan. Without the runtime (_nrt) arrays are not reference counted,
# which would cost more than the arithmetic of a small model.
_OPTIONS: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
_LEAN: dict[str, Any] = {"no_cfunc_wrapper": True}  # Nothing calls them from C.
_MODEL_SIGNATURE = types.void(*[types.float64[::1]] * 4)


@functools.cache
def cache_directory() -> Path:
    """Return where compiled code is kept.

    Numba checks only a kernel's own file for changes, and would keep stale copies of helpers from
    other files. So the folder is named after this module and all that import it.
    """
    digest = hashlib.sha256(f"{numba.__version__} {np.__version__}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"robot_dynamics.jit" in source:
            digest.update(source)
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = os.environ.get("ROBOT_DYNAMICS_CACHE") or Path(home, "robot_dynamics")
    return Path(root, digest.hexdigest()[:16])


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, in our folder and quicker to load."""

    def __init__(self, function: Callable[..., Any], allocates: bool = False) -> None:
        self._allocates = allocates
        config: Any = numba.config
        theirs, config.CACHE_DIR = config.CACHE_DIR, str(cache_directory())
        try:
            super().__init__(function)
        finally:
            config.CACHE_DIR = theirs

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler and SciPy, a third of a node's start-up time.
        # Code that uses neither Numba's runtime nor BLAS loads without them.
        if self._allocates:
            context.refresh()
        with suppress(OSError):
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # The folder and the function's name identify its code; a closure's pickle would not.
        return signature, codegen.magic_tuple()


def kernel(function: F, nogil: bool = False) -> F:
    """Compile `function` on its first call, and keep the result on disk."""
    dispatcher = numba.njit(nogil=nogil, **_LEAN, **_OPTIONS)(function)
    dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def threaded(function: F) -> F:
    """As `kernel`, but other threads run meanwhile."""
    return kernel(function, nogil=True)


def inline(function: F, allocates: bool = False) -> F:
    """Let kernels call `function`."""
    options = _OPTIONS | {"_nrt": allocates}
    return cast(F, register_jitable(forceinline=True, **_LEAN, **options)(function))


def routine(function: F) -> F:
    """As `inline`, but kernels share one copy of it, and Python must not call it."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_LEAN, **_OPTIONS)(function))


def view(function: F) -> F:
    """As `inline`, for a helper that returns part of an array, which Numba allows only so."""
    return cast(F, numba.njit(inline="always")(function))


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
