"""Numba's type inference, with each call resolved once and no function compiled for a built-in."""

from __future__ import annotations

import functools
from types import BuiltinFunctionType
from typing import Any

from numba.core import types, typing
from numba.core.registry import cpu_target

_PLAIN = (types.int64, types.float64)


def builtin_signature(function: Any, kinds: tuple[Any, ...]) -> Any:
    """Return the signature of a call of `min`, `max`, `int` or `float` on plain numbers, if it is.

    Numba compiles a Python function for each of these. `Lower` emits their instructions instead.
    """
    key, kinds = getattr(function, "typing_key", None), tuple(map(types.unliteral, kinds))
    if not all(kind in _PLAIN for kind in kinds):
        return None
    if (key is min or key is max) and len(kinds) > 1:
        result = types.float64 if types.float64 in kinds else types.int64
    elif (key is int or key is float) and len(kinds) == 1:
        result = types.int64 if key is int else types.float64
    else:
        return None
    return result(*kinds)


class _Context(typing.Context):  # type: ignore[misc]
    """Numba's own typing context, with a memory of its answers."""

    def __init__(self) -> None:
        self.__dict__ = cpu_target.typing_context.__dict__

    def resolve_value_type(self, value: Any) -> Any:
        if isinstance(value, BuiltinFunctionType):
            return _type_of_builtin(value)
        return super().resolve_value_type(value)

    def resolve_function_type(self, function: Any, kinds: Any, named: Any) -> Any:
        if named or not isinstance(function, types.Function | types.BoundFunction):
            return cpu_target.typing_context.resolve_function_type(function, kinds, named)
        return _resolve_call(function, tuple(kinds))

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        return _type_of_attribute(owner, name)


@functools.cache
def _type_of_attribute(owner: Any, name: str) -> Any:
    return cpu_target.typing_context.resolve_getattr(owner, name)


@functools.cache
def _type_of_builtin(function: Any) -> Any:
    return cpu_target.typing_context.resolve_value_type(function)


@functools.cache
def _resolve_call(function: Any, kinds: tuple[Any, ...]) -> Any:
    """Return the signature of a call with arguments of these types."""
    found = builtin_signature(function, kinds)
    return found or cpu_target.typing_context.resolve_function_type(function, kinds, {})


typing_context = functools.cache(_Context)
