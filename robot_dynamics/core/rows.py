"""Loads, stores and copies of a row of any length, in whole vector registers.

The compiler's own vector loops check for overlap and finish one item at a time. On the short rows
of a filter's matrices, that takes several times as long as the arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from robot_dynamics.core.jit import Array
from robot_dynamics.core.lanes import WIDTH, Lanes

_ROW, _INDEX, _ALIGNMENT = types.float64[::1], ir.IntType(64), ir.IntType(32)(8)
_VECTOR, _INDICES = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(_INDEX, WIDTH)


def _place(context: Any, builder: Any, row: Any, start: Any, stop: Any) -> list[Any]:
    """Return the pointer to an item of a row, its alignment, and which lanes lie before `stop`."""
    item = builder.gep(context.make_array(_ROW)(context, builder, row).data, [start])
    count = builder.insert_element(_INDICES(None), builder.sub(stop, start), _INDEX(0))
    counts = builder.shuffle_vector(count, count, ir.VectorType(ir.IntType(32), WIDTH)(None))
    mask = builder.icmp_signed("<", _INDICES(list(range(WIDTH))), counts)
    return [builder.bitcast(item, _VECTOR.as_pointer()), _ALIGNMENT, mask]


def _masked(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.masked.{name}.v{WIDTH}f64.p0v{WIDTH}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _load(_: Any, row: Any, start: Any, stop: Any) -> Any:
    """In a kernel, `load(row, start, stop)` is the lanes from `start` on; zero from `stop` on."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _masked(builder, "load", _VECTOR, [*_place(context, builder, *given), _VECTOR(None)])

    return Lanes()(_ROW, types.int64, types.int64), generate


def _store(_: Any, lanes: Any, row: Any, start: Any, stop: Any) -> Any:
    """In a kernel, `store(lanes, row, start, stop)` writes those that lie before `stop`."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        _masked(builder, "store", ir.VoidType(), [given[0], *_place(context, builder, *given[1:])])
        return context.get_dummy_value()

    return types.void(Lanes(), _ROW, types.int64, types.int64), generate


def _copy(_: Any, source: Any, target: Any) -> Any:
    """In a kernel, `copy(source, target)` copies all of one row to the start of another."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        old, new = (context.make_array(_ROW)(context, builder, row) for row in given)
        cgutils.raw_memmove(builder, new.data, old.data, old.nitems, 8)
        return context.get_dummy_value()

    return types.void(_ROW.copy(readonly=True), _ROW), generate


load: Callable[[Array, int, int], float] = cast(Any, intrinsic(_load))
store: Callable[[float, Array, int, int], None] = cast(Any, intrinsic(_store))
copy: Callable[[Array, Array], None] = cast(Any, intrinsic(_copy))
