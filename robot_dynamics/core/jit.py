"""Compiling and caching with Numba.

Four kinds of compiled function exist. None may create an array, except a user's own equations:

- a `kernel` is called from Python, with C-contiguous arrays that its caller has checked;
- an `inline` helper is compiled into the kernels that use it, and is plain Python elsewhere;
- a `routine` is such a helper that is too large to be copied to each of its calls;
- a model function `(x, u, p, out)` is reached through its `address`, with `call`. Numba never
  caches a kernel that takes a function as an argument, but it caches one that takes an integer,
  so the integrators are compiled once for all models.

A helper may return part of an array, and must not call itself. `core.compiler` does the compiling.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.ccallback import CFunc
from numba.core.compiler import Compiler, CompileResult
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

from robot_dynamics.core.compiler.cache import Cache, expected
from robot_dynamics.core.compiler.cache import cache_directory as cache_directory
from robot_dynamics.core.compiler.cache import is_cold as is_cold
from robot_dynamics.core.compiler.helpers import helper_type, register_helper
from robot_dynamics.core.compiler.pipeline import KernelCompiler

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
ModelFunction = Callable[[Array, Array, Array, Array], None]
F = TypeVar("F", bound=Callable[..., Any])

# Full fastmath would break isnan. Without the runtime (_nrt) arrays are not reference counted,
# which would cost more than the arithmetic of a small model.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract"},
    "error_model": "numpy",
    "forceinline": False,
    "_nrt": False,
}
_NO_C_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}  # Nothing calls them from C.
_MODEL_SIGNATURE = types.void(*[types.float64[::1]] * 4)
_ALIVE: list[CompileResult] = []  # Machine code that is known only by its address.


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A function that Python calls. To other compiled code it is a `routine`."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        options |= _OPTIONS | _NO_C_WRAPPER | {"nopython": True}
        super().__init__(function, {}, options, KernelCompiler)
        self._cache = Cache(function)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        return helper_type(self.py_func, _OPTIONS)


def kernel(function: F, nogil: bool = False) -> F:
    """Compile `function` on its first call, and keep the result on disk."""
    return cast(F, _Kernel(function, nogil=nogil))


def threaded(function: F) -> F:
    """As `kernel`, but release the GIL while it runs."""
    return kernel(function, nogil=True)


def inline(function: F, allocates: bool = False) -> F:
    """Let kernels call `function`. One that `allocates` is a user's, and gets all of Numba."""
    if allocates:
        options = _OPTIONS | _NO_C_WRAPPER | {"forceinline": True, "_nrt": True}
        register_jitable(**options)(function)
    else:
        register_helper(function, _OPTIONS | {"forceinline": True})
    return function


def routine(function: F) -> F:
    """As `inline`, but the calls in a kernel share one copy of it."""
    register_helper(function, _OPTIONS)
    return function


def expect(job: Callable[[], object]) -> None:
    """Name a call that compiles what is likely to be needed, so that an idle core can make it."""
    if job not in expected:
        expected.append(job)


def entry_point(function: Callable[..., Any], signature: Any) -> int:
    """Compile a function for one signature, and return its address in Numba's own convention."""
    dispatcher = _Kernel(function, no_cpython_wrapper=True)
    dispatcher.compile(signature)
    (result,) = dispatcher.overloads.values()
    _ALIVE.append(result)
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def address(function: ModelFunction | None, allocates: bool = False) -> int:
    """Compile a model function and return its address for `call`; 0 stands for no function."""
    return 0 if function is None else int(_compile_model_function(function, allocates).address)


@functools.cache  # The cache also keeps the machine code alive.
def _compile_model_function(function: ModelFunction, allocates: bool) -> Any:
    options = _OPTIONS | {"_nrt": allocates}
    compiler = Compiler if allocates else KernelCompiler
    compiled: Any = CFunc(function, (_MODEL_SIGNATURE.args, types.void), {}, options, compiler)
    compiled._cache = Cache(function, allocates)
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
