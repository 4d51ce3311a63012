"""Teach Numba to read a record's fields and to call its methods.

In compiled code a record is the address of its words. The first two of them point to its Python
object, and to its class's table, which has the address of each method.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.imputils import lower_cast
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    register_model,
    type_callable,
)

from robot_dynamics.core.compiler.calls import call_address
from robot_dynamics.core.jit import kernel

OBJECT, TABLE, HEADER_WORDS = 0, 1, 2
UNLOADED, PYTHON = 0, 1  # In a table, for a method that has no address.
MAX_ARGUMENTS = 5  # of a compiled method that Python calls
_WORD = ir.IntType(64)
_WORDS = _WORD.as_pointer()


class RecordType(types.Type):  # type: ignore[misc]
    """Numba's type for a record of one class, or of any of its subclasses."""

    def __init__(self, cls: Any) -> None:
        self.cls = cls
        super().__init__(f"Record({cls.__module__}.{cls.__qualname__})")

    @property
    def key(self) -> Any:
        return self.cls

    def can_convert_to(self, context: Any, other: Any) -> Any:
        is_base = isinstance(other, RecordType) and issubclass(self.cls, other.cls)
        return Conversion.safe if is_base else None


register_model(RecordType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORDS))
lower_cast(RecordType, RecordType)(lambda context, builder, source, target, value: value)


@infer_getattr
class _Attributes(AttributeTemplate):  # type: ignore[misc]
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> Any:
        layout = kind.cls.layout()
        if name in layout.fields:
            return layout.fields[name].kind
        return _method_type(kind, name) if name in layout.names else None


@lower_getattr_generic(RecordType)  # type: ignore[untyped-decorator]
def _get(context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> Any:
    field = kind.cls.layout().fields[name]
    if field.kind == types.boolean:
        return builder.trunc(builder.load(_place(builder, record, field.word)), ir.IntType(1))
    return builder.load(_place(builder, record, field.word, context.get_value_type(field.kind)))


@lower_setattr_generic(RecordType)  # type: ignore[untyped-decorator]
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    field = signature.args[0].cls.layout().fields[name]
    if not isinstance(field.kind, (types.Number, types.Boolean)):
        raise TypeError(f"compiled code assigns only numbers, and {name} is none")
    value = context.cast(builder, arguments[1], signature.args[1], field.kind)
    value = builder.zext(value, _WORD) if field.kind == types.boolean else value
    builder.store(value, _place(builder, arguments[0], field.word, value.type))


def _place(builder: Any, words: Any, index: int, item: Any = _WORD) -> Any:
    return builder.bitcast(builder.gep(words, [_WORD(index)]), item.as_pointer())


def _define_truth(operation: Any, comparison: str) -> None:
    """A record that is None has the address 0."""

    def result(value: Any) -> Any:
        return types.boolean if isinstance(value, RecordType) else None

    type_callable(operation)(lambda _: result)
    lower_builtin(operation, RecordType)(
        lambda context, builder, _, given: builder.icmp_unsigned(comparison, given[0], _WORDS(None))
    )


_define_truth(bool, "!=")
_define_truth(operator.not_, "==")
lower_builtin(operator.is_, RecordType, types.none)(
    lambda context, builder, _, given: cgutils.is_null(builder, given[0])
)


@functools.cache
def _method_type(kind: RecordType, name: str) -> Any:
    """Return the type of a bound method, and tell Numba how to call it."""
    layout = kind.cls.layout()
    own, slot = layout.signature(name), layout.names.index(name)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = f"{kind}.{name}", kind

        def generic(self, arguments: Any, keywords: Any) -> Any:
            pairs = zip(arguments, own.args, strict=False)
            fits = len(arguments) == len(own.args) and not keywords
            fits = fits and all(self.context.can_convert(*pair) for pair in pairs)
            return own.replace(recvr=kind) if fits else None

    @lower_builtin(Template.key, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = builder.load(_place(builder, arguments[0], TABLE, _WORDS))
        place, kinds = _place(builder, table, slot), (signature.return_type, *signature.args)
        must_compile = any(isinstance(each, (types.Array, types.BaseTuple)) for each in kinds)
        last = PYTHON if must_compile else UNLOADED  # `_load` raises for a Python method.
        with cgutils.if_unlikely(builder, _is_at_most(builder, builder.load(place), last)):
            load = types.none(kind, types.int64), (arguments[0], _WORD(slot))
            _call_python(context, builder, "_load", *load)
        address = builder.load(place)
        if must_compile:
            return call_address(context, builder, address, signature, arguments)
        with builder.if_else(_is_at_most(builder, address, PYTHON)) as (python, compiled):
            with python:
                slow = _call_python(context, builder, name, signature, arguments), builder.block
            with compiled:
                fast = call_address(context, builder, address, signature, arguments), builder.block
        result = builder.phi(fast[0].type)
        result.add_incoming(*slow)
        result.add_incoming(*fast)
        return result

    return types.BoundFunction(Template, kind)


def _is_at_most(builder: Any, address: Any, mark: int) -> Any:
    return builder.icmp_unsigned("<=", address, _WORD(mark))


def _call_python(context: Any, builder: Any, name: str, signature: Any, arguments: Any) -> Any:
    """Call a Python method of the first argument. Methods run with the GIL held."""
    api, codes, values = context.get_python_api(builder), [], []
    for kind, value in zip(signature.args, arguments, strict=True):
        if isinstance(kind, RecordType):
            value = builder.load(_place(builder, value, OBJECT, api.pyobj))
        elif kind == types.boolean:
            value = api.bool_from_bool(value)
        codes.append({types.int64: "L", types.float64: "d", types.boolean: "N"}.get(kind, "O"))
        values.append(value)
    texts = [context.insert_const_string(builder.module, t) for t in (name, "".join(codes[1:]))]
    call_type = ir.FunctionType(api.pyobj, [api.pyobj, api.cstring, api.cstring], var_arg=True)
    call = cgutils.get_or_insert_function(builder.module, call_type, "PyObject_CallMethod")
    returned = builder.call(call, [values[0], *texts, *values[1:]])
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, returned)):
        context.call_conv.return_exc(builder)
    if signature.return_type == types.none:
        api.decref(returned)
        return context.get_dummy_value()

    convert = {types.int64: api.long_as_longlong, types.float64: api.float_as_double}
    result = convert.get(signature.return_type, api.object_istrue)(returned)
    api.decref(returned)
    with cgutils.if_unlikely(builder, api.c_api_error()):
        context.call_conv.return_exc(builder)
    is_bool = signature.return_type == types.boolean
    return builder.trunc(result, ir.IntType(1)) if is_bool else result


def entry(own: Any) -> Callable[..., Any]:
    """Return the kernel through which Python calls any method with this signature.

    It takes the method's address, zeros up to MAX_ARGUMENTS, and then the record's address and the
    arguments. So no method needs a wrapper of its own, which would take long to compile.
    """
    given = (types.int64 if isinstance(kind, RecordType) else kind for kind in own.args)
    return _entry(own.return_type(types.int64, *given))


@functools.cache
def _entry(signature: Any) -> Callable[..., Any]:
    count = len(signature.args)
    padded = (types.int64,) * (2 + MAX_ARGUMENTS - count) + signature.args

    def generate(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return call_address(context, builder, given[0], signature, given[-count:])

    @intrinsic  # type: ignore[untyped-decorator]
    def jump(_: Any, address: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
        return signature.return_type(*padded), generate

    def enter(address: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
        return jump(address, a, b, c, d, e, f)  # type: ignore[call-arg]

    enter.__qualname__ = f"enter {signature}"  # The name of its cache.
    compiled: Any = kernel(enter)
    compiled.compile(padded)
    compiled.disable_compile()
    return compiled
