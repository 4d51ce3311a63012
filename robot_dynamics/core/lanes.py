"""SIMD lanes, which hold several states in one vector register, and scratch memory for kernels.

Code that only adds, multiplies and divides runs unchanged on floats and on `Lanes`, so an algorithm
is written once for one state and for a batch. A float is broadcast to all lanes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.core.datamodel import models
from numba.core.imputils import lower_cast
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, register_model, type_callable

from robot_dynamics.core.jit import Array, inline

# Doubles in an AVX-512 or AVX register. Other processors get them in parts.
WIDTH = 8 if "+avx512f" in get_host_cpu_features() else 4
_DOUBLE, _SIZE = ir.DoubleType(), ir.IntType(64)
_VECTOR, _BYTES = ir.VectorType(_DOUBLE, WIDTH), ir.IntType(8).as_pointer()


class Lanes(types.Type):  # type: ignore[misc]
    """Numba's type for WIDTH floats."""

    def __init__(self) -> None:
        super().__init__("Lanes")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Float) else None


_LANES = Lanes()
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@lower_cast(types.Float, Lanes)  # type: ignore[untyped-decorator]
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    vector = ir.Constant(_VECTOR, ir.Undefined)
    for lane in range(WIDTH):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _define_operator(operations: tuple[Any, ...], instruction: str) -> None:
    def result(a: Any, b: Any) -> Any:
        return _LANES(_LANES, _LANES) if _LANES in (a, b) else None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))

    for operation in operations:
        type_callable(operation)(lambda _: result)
        lower_builtin(operation, Lanes, Lanes)(generate)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv,), "fdiv")


def _array(context: Any, builder: Any, kind: Any, pointer: Any, shape: list[Any]) -> Any:
    from numba.np.arrayobj import populate_array

    item = context.get_data_type(kind.dtype)
    size = _SIZE(context.get_abi_sizeof(item))
    strides = [builder.mul(size, extent) for extent in shape[1:]] + [size]
    array = context.make_array(kind)(context, builder)
    populate_array(array, builder.bitcast(pointer, item.as_pointer()), shape, strides, size, None)
    return array._getvalue()


def _data(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.make_array(kind)(context, builder, value).data


def _zero(_: Any) -> Any:
    """In a kernel, `zero_lanes()` is all zeros. Pass it to `scratch` for a table of lanes."""
    return _LANES(), lambda *_: ir.Constant(_VECTOR, None)


def _scratch(_: Any, like: Any, rows: Any, columns: Any) -> Any:
    """In a kernel, `scratch(like, rows, columns)` is a table of such values, to `release` later.

    It takes about 20 ns. So kernels keep nothing between calls, and threads can share a robot.
    """
    kind = types.Array(like, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        item = _SIZE(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        size = builder.mul(builder.mul(*arguments[1:]), item)
        # malloc aligns to 16 bytes only, which would leave lanes astride two cache lines.
        name, given = ("aligned_alloc", [item, size]) if like == _LANES else ("malloc", [size])
        allocate = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_BYTES, [_SIZE] * len(given)), name
        )
        return _array(context, builder, kind, builder.call(allocate, given), list(arguments[1:]))

    return kind(like, types.int64, types.int64), generate


def _gather(_: Any, array: Any, start: Any, stride: Any, size: Any) -> Any:
    """In a kernel, `gather(array, start, stride, size)` is a copy on the stack of such items.

    `stride` and `size` are constants, and no loop is left, so the copy ends up in registers.
    """
    kind = types.Array(types.float64, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = cgutils.alloca_once(builder, _DOUBLE, size=max(1, size.literal_value))
        source = builder.gep(_data(context, builder, array, arguments[0]), [arguments[1]])
        for i in range(size.literal_value):
            value = builder.load(builder.gep(source, [_SIZE(i * stride.literal_value)]))
            builder.store(value, builder.gep(own, [_SIZE(i)]))
        return _array(context, builder, kind, own, [_SIZE(size.literal_value)])

    return kind(array, types.int64, stride, size), generate


def _scatter(_: Any, values: Any, array: Any, start: Any, stride: Any, size: Any) -> Any:
    """In a kernel, `scatter(values, array, start, stride, size)` puts back what was gathered."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = _data(context, builder, values, arguments[0])
        target = builder.gep(_data(context, builder, array, arguments[1]), [arguments[2]])
        for i in range(size.literal_value):
            value = builder.load(builder.gep(own, [_SIZE(i)]))
            builder.store(value, builder.gep(target, [_SIZE(i * stride.literal_value)]))
        return context.get_dummy_value()

    return types.void(values, array, types.int64, stride, size), generate


def _transpose(_: Any, source: Any, target: Any, start: Any, to: Any) -> Any:
    """In a kernel, `transpose(source, target, (row, column), (row, column))` copies a square.

    It has WIDTH rows of floats, and goes from this corner of one table to that of the other.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def rows(kind: Any, value: Any, corner: Any) -> list[Any]:
            array = context.make_array(kind)(context, builder, value)
            stride = builder.extract_value(array.shape, 1)
            row, column = cgutils.unpack_tuple(builder, corner)
            first = builder.gep(array.data, [builder.add(builder.mul(row, stride), column)])
            starts = (builder.gep(first, [builder.mul(_SIZE(i), stride)]) for i in range(WIDTH))
            return [builder.bitcast(pointer, _VECTOR.as_pointer()) for pointer in starts]

        square = [builder.load(row, align=8) for row in rows(source, arguments[0], arguments[2])]
        half, indices = WIDTH // 2, ir.VectorType(ir.IntType(32), WIDTH)
        zips = [indices([k + i // 2 + i % 2 * WIDTH for i in range(WIDTH)]) for k in (0, half)]
        for _ in range(half.bit_length()):  # So many perfect shuffles of its halves transpose it.
            pairs = zip(square[:half], square[half:], strict=True)
            square = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in zips]
        for values, row in zip(square, rows(target, arguments[1], arguments[3]), strict=True):
            builder.store(values, row, align=8)
        return context.get_dummy_value()

    return types.void(source, target, start, to), generate


def _release(_: Any, array: Any) -> Any:
    """In a kernel, `release(array)` frees a table that `scratch` gave."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        free = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.VoidType(), [_BYTES]), "free"
        )
        builder.call(free, [builder.bitcast(_data(context, builder, array, arguments[0]), _BYTES)])
        return context.get_dummy_value()

    return types.void(array), generate


def _table(_: Any, array: Any, start: Any, rows: Any, columns: Any) -> Any:
    """In a kernel, `table(array, start, rows, columns)` is a view from that flat index on."""
    kind = array.copy(ndim=2, layout="C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.gep(_data(context, builder, array, arguments[0]), [arguments[1]])
        return _array(context, builder, kind, pointer, list(arguments[2:]))

    return kind(array, *[types.int64] * 3), generate


def _floats(_: Any, array: Any) -> Any:
    """In a kernel, `floats(array)` is a view of a scratch table with a column for each lane."""
    kind = types.Array(types.float64, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(array)(context, builder, arguments[0])
        width = _SIZE(WIDTH if array.dtype == _LANES else 1)
        return _array(context, builder, kind, source.data, [source.nitems, width])

    return kind(array), generate


zero_lanes: Callable[[], float] = cast(Any, intrinsic(_zero))
scratch: Callable[[Any, int, int], Array] = cast(Any, intrinsic(_scratch))
gather: Callable[..., Array] = cast(Any, intrinsic(prefer_literal=True)(_gather))
scatter: Callable[..., None] = cast(Any, intrinsic(prefer_literal=True)(_scatter))
transpose: Callable[..., None] = cast(Any, intrinsic(_transpose))
release: Callable[[Array], None] = cast(Any, intrinsic(_release))
table: Callable[[Array, int, int, int], Array] = cast(Any, intrinsic(_table))
floats: Callable[[Array], Array] = cast(Any, intrinsic(_floats))

_ROUNDER = 1.5 * 2.0**52  # Adding this leaves no digits after the point.
# π in three parts, of which the first two are short enough for their multiples to be exact.
_PI_HIGH = round(math.pi * 2**24) / 2**24
_PI_MIDDLE, _PI_LOW = math.pi - _PI_HIGH, math.sin(math.pi)
# The Taylor coefficients of cos r and of sin r / r in r². On ±π/2 they leave 2e-17.
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(11))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11))


@inline
def _series(c: tuple[float, ...], z: float) -> float:
    """Sum the small terms in Estrin's form for speed, and the large in Horner's for accuracy."""
    z2 = z * z
    low, high = c[3] + c[4] * z + z2 * (c[5] + c[6] * z), c[7] + c[8] * z + z2 * (c[9] + c[10] * z)
    return c[0] + z * (c[1] + z * (c[2] + z * (low + z2 * z2 * high)))


@inline
def cosine_sine(angle: float) -> tuple[float, float]:
    """Return the cosine and the sine, to 3e-16 for any angle up to 1e7 rad, without a branch."""
    half_turns = (angle * (1.0 / math.pi) + _ROUNDER) - _ROUNDER
    r = angle - half_turns * _PI_HIGH - half_turns * _PI_MIDDLE - half_turns * _PI_LOW
    odd = half_turns - 2.0 * ((0.5 * half_turns + _ROUNDER) - _ROUNDER)
    sign, square = 1.0 - 2.0 * odd * odd, r * r
    return sign * _series(_COSINE, square), sign * r * _series(_SINE, square)
