"""Taking any Python object as an array, in a kernel.

Numba's dispatcher and a check in Python each cost about 100 ns an argument, which is more than a
small algorithm. So a kernel may take an argument as an OBJECT, and look at it through NumPy's C
structure of an array, which is part of its stable binary interface.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from robot_dynamics.core.jit import Array

_INT, _SIZE, _POINTER = ir.IntType(32), ir.IntType(64), ir.IntType(8).as_pointer()
# Python's header of an object, which ends with its type, and then the start of PyArrayObject.
_FIELDS = {
    "header": ir.ArrayType(ir.IntType(8), object.__basicsize__ - 8),
    "type": _POINTER,
    "data": ir.DoubleType().as_pointer(),
    "ndim": _INT,
    "shape": _SIZE.as_pointer(),
    "strides": _POINTER,
    "base": _POINTER,
    "dtype": _POINTER,
    "flags": _INT,
}
_CONTIGUOUS_AND_ALIGNED = _INT(0x0001 | 0x0100)
_FLAT = types.float64[::1]


class _Object(types.Type):  # type: ignore[misc]
    """Numba's type for a Python object that a kernel borrows for the time of its call."""


OBJECT = _Object("Object")
register_model(_Object)(models.OpaqueModel)
unbox(_Object)(lambda kind, value, context: NativeValue(value))


def _field(builder: Any, value: Any, name: str) -> Any:
    fields = builder.bitcast(value, ir.LiteralStructType(_FIELDS.values()).as_pointer())
    return builder.load(builder.gep(fields, [_INT(0), _INT(list(_FIELDS).index(name))]))


def _is_vector(_: Any, value: Any, like: Any, size: Any) -> Any:
    """In a kernel, `is_vector(value, like, size)` tells whether `flat` may take an object.

    That is so for a contiguous array of shape (size,), of the class and dtype of the array `like`.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, like, size = arguments

        def own(name: str) -> Any:
            return _field(builder, value, name)

        conditions: list[Callable[[], tuple[Any, Any]]] = [  # Each makes the next safe to read.
            lambda: (own("type"), _field(builder, like, "type")),
            lambda: (own("dtype"), _field(builder, like, "dtype")),
            lambda: (builder.and_(own("flags"), _CONTIGUOUS_AND_ALIGNED), _CONTIGUOUS_AND_ALIGNED),
            lambda: (own("ndim"), _INT(1)),
            lambda: (builder.load(own("shape")), size),
        ]
        holds = cgutils.alloca_once_value(builder, cgutils.true_bit)
        for sides in conditions:
            with builder.if_then(builder.load(holds)):
                builder.store(builder.icmp_unsigned("==", *sides()), holds)
        return builder.load(holds)

    return types.boolean(OBJECT, OBJECT, types.int64), generate


def _flat(_: Any, value: Any) -> Any:
    """In a kernel, `flat(value)` is all values of an object that is a contiguous float64 array."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, ndim, shape = (_field(builder, arguments[0], n) for n in ("data", "ndim", "shape"))
        size = cgutils.alloca_once_value(builder, _SIZE(1))
        with cgutils.for_range(builder, builder.sext(ndim, _SIZE)) as axis:
            extent = builder.load(builder.gep(shape, [axis.index]))
            builder.store(builder.mul(builder.load(size), extent), size)
        array = context.make_array(_FLAT)(context, builder)
        shape, step = [builder.load(size)], _SIZE(8)
        context.populate_array(
            array, data=data, shape=shape, strides=[step], itemsize=step, meminfo=None
        )
        return array._getvalue()

    return _FLAT(OBJECT), generate


is_vector: Callable[[object, object, int], bool] = cast(Any, intrinsic(_is_vector))
flat: Callable[[object], Array] = cast(Any, intrinsic(_flat))
