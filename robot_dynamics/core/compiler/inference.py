"""Numba's type inference, with each call resolved once and no function compiled for a built-in."""

from __future__ import annotations

import functools
from types import BuiltinFunctionType
from typing import Any

from numba.core import errors, typeinfer, types, typing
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


_context = functools.cache(_Context)


class _Variables(typeinfer.TypeVarMap):  # type: ignore[misc]
    """The type variables of a function. It lists those that are looked up."""

    def __init__(self) -> None:
        self.used: list[Any] = []

    def __getitem__(self, name: str) -> Any:
        variable = self.get(name)
        self.used.append(super().__getitem__(name) if variable is None else variable)
        return self.used[-1]


class _Constraints(typeinfer.ConstraintNetwork):  # type: ignore[misc]
    """Applies a constraint again only if one of its variables has changed its type."""

    def __init__(self) -> None:
        super().__init__()
        self._met: dict[Any, list[tuple[Any, Any]]] = {}

    def propagate(self, inferer: Any) -> list[Exception]:
        problems: list[Exception] = []
        for constraint in self.constraints:
            met = self._met.pop(constraint, None)
            if not met or any(variable.type is not kind for variable, kind in met):
                used = inferer.typevars.used
                used.clear()
                try:
                    constraint(inferer)
                except errors.ForceLiteralArg as error:
                    problems.append(error)
                    continue
                except errors.TypingError as error:
                    problems.append(errors.TypingError(str(error), constraint.loc, False))
                    continue
                met = [(variable, variable.type) for variable in used]
            self._met[constraint] = met
        return problems


def infer_types(state: Any) -> tuple[Any, Any, Any]:
    """Return the types of a function's variables, of its result, and of its calls."""
    inferer = typeinfer.TypeInferer(_context(), state.func_ir, None)
    inferer.typevars, inferer.constraints = _Variables(), _Constraints()
    inferer.typevars.set_context(inferer.context)
    calls = inferer.context.callstack
    with calls.register(state.targetctx.target, inferer, state.func_id, state.args):
        for index, name in enumerate(state.func_ir.arg_names):
            inferer.seed_argument(name, index, state.args[index])
        if state.return_type is not None:
            inferer.seed_return(state.return_type)
        inferer.build_constraint()
        inferer.propagate()
        variables, result, signatures = inferer.unify()
    return variables, result, signatures
