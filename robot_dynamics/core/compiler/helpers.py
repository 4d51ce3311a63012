"""Plain Python functions that compiled code can call, each compiled once for its argument types.

Numba's `register_jitable` compiles a function again for each combination of its callers' options.
"""

from __future__ import annotations

import inspect
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import compiler, serialize, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, fold_arguments, infer_global

from robot_dynamics.core.compiler import calls
from robot_dynamics.core.compiler.cache import Cache
from robot_dynamics.core.compiler.libraries import HelperLibrary
from robot_dynamics.core.compiler.pipeline import HelperCompiler
from robot_dynamics.core.user_code import is_users

_REGISTERED: set[Callable[..., Any]] = set()
_LIBRARIES: dict[str, HelperLibrary] = {}  # Those that other processes can have too, by symbol.


class _Description(NamedTuple):
    """What a caller needs to know of a helper. The first four are named as in Numba."""

    mangled_name: str
    restype: Any
    argtypes: tuple[Any, ...]
    inline: bool
    raises: bool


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
            self.signatures[kinds] = self._define(kinds).replace(pysig=parameters)
        return self.signatures[kinds]

    def _define(self, kinds: tuple[Any, ...]) -> Any:
        code, exchange = self.function.__code__, Cache.coordinator.exchange
        key = repr((code.co_filename, code.co_firstlineno, self.options["forceinline"], kinds))
        # The key does not tell closures apart, nor a user's functions.
        plain = not code.co_freevars and not is_users(self.function)
        if plain and exchange and (data := exchange.get(key)):
            description = pickle.loads(data)._replace(argtypes=kinds)
            library = _library(description.mangled_name)
        else:
            description, library = self._compile(kinds)
            if plain:
                _share(key, description, library)

        def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            context.add_linking_libs([library])
            return calls.call(context, builder, description, arguments)

        signature = description.restype(*kinds)
        cpu_target.target_context.insert_func_defn([(call, self.get_impl_key(signature), kinds)])
        return signature

    def _compile(self, kinds: tuple[Any, ...]) -> tuple[_Description, HelperLibrary]:
        flags = cpu_target.options.parse_as_flags(compiler.Flags(), self.options)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        target = cpu_target.target_context
        result = compiler.compile_extra(
            self.context, target, self.function, kinds, None, flags, {}, None, HelperCompiler
        )
        own, raises = result.fndesc, result.metadata["raises"]
        own.typemap = own.calltypes = None  # They would keep all its IR alive.
        description = _Description(own.mangled_name, own.restype, own.argtypes, own.inline, raises)
        return description, result.library

    def get_impl_key(self, signature: Any) -> Any:
        return self.function, signature.args


def _share(key: str, description: _Description, library: HelperLibrary) -> None:
    """Offer a helper to the other processes, if they can have all that it calls."""
    callees = [getattr(callee, "symbol", "") for callee in library.callees]
    if not all(name in _LIBRARIES for name in callees):
        return
    library.symbol = description.mangled_name
    _LIBRARIES[library.symbol] = library
    if exchange := Cache.coordinator.exchange:
        exchange.put(library.symbol, pickle.dumps((library.bitcode(), callees)))
        exchange.put(key, serialize.dumps(description._replace(argtypes=())))


def _library(symbol: str) -> HelperLibrary:
    """Return the IR of a helper that this process or another one has shared."""
    if symbol not in _LIBRARIES:
        exchange = Cache.coordinator.exchange
        assert exchange
        bitcode, callees = pickle.loads(exchange.get(symbol) or b"")
        library = HelperLibrary(cpu_target.target_context.codegen(), symbol)
        library.restore(bitcode)
        library.symbol, library.callees = symbol, dict.fromkeys(map(_library, callees))
        _LIBRARIES[symbol] = library
    return _LIBRARIES[symbol]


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
