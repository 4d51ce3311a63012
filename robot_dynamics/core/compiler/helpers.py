"""Plain Python functions that compiled code can call, each compiled once for its argument types.

Numba's `register_jitable` compiles a function again for each combination of its callers' options.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from numba.core import compiler, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, fold_arguments, infer_global

from robot_dynamics.core.compiler import calls
from robot_dynamics.core.compiler.pipeline import HelperCompiler

_REGISTERED: set[Callable[..., Any]] = set()


class _Helper(AbstractTemplate):  # type: ignore[misc]
    """Types the calls of one function. Numba tries plain types first, and then literal ones."""

    function: Callable[..., Any]
    options: dict[str, Any]
    signatures: dict[tuple[Any, ...], Any]
    metadata = {"target": "generic"}  # noqa: RUF012

    def generic(self, positional: tuple[Any, ...], named: dict[str, Any]) -> Any:
        parameters = inspect.signature(self.function)
        kinds = fold_arguments(
            parameters,
            positional,
            named,
            lambda index, parameter, kind: kind,
            lambda index, parameter, default: types.Omitted(default),
            lambda index, parameter, rest: types.StarArgTuple(rest),
        )
        if kinds not in self.signatures:
            self.signatures[kinds] = self._compile(kinds).replace(pysig=parameters)
        return self.signatures[kinds]

    def _compile(self, kinds: tuple[Any, ...]) -> Any:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), self.options)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        target = cpu_target.target_context
        result = compiler.compile_extra(
            self.context, target, self.function, kinds, None, flags, {}, None, HelperCompiler
        )
        library, description, raises = result.library, result.fndesc, result.metadata["raises"]
        description.typemap = description.calltypes = None  # They would keep all its IR alive.

        def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            context.add_linking_libs([library])
            return calls.call(context, builder, description, raises, arguments)

        target.insert_func_defn([(call, self.get_impl_key(result.signature), kinds)])
        return result.signature

    def get_impl_key(self, signature: Any) -> Any:
        return self.function, signature.args


def helper_type(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Return Numba's type for `function`, which is compiled with these options of `numba.njit`."""
    own = staticmethod(function)
    members = {"key": own, "function": own, "options": options | {"nopython": True}}
    return types.Function(type(function.__name__, (_Helper,), members | {"signatures": {}}))


def register_helper(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let compiled code call `function`."""
    if function not in _REGISTERED:
        _REGISTERED.add(function)
        infer_global(function, helper_type(function, options))
