"""Numba's translation of typed code into LLVM IR, with short forms for what kernels mostly do.

Numba passes each variable, array and range through memory: some forty instructions for `a[i, j]`,
which Python has to create and print, and LLVM to parse and remove. The forms here mean the same.
Whatever has none is left to Numba.
"""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

from llvmlite import ir as llvm
from numba.core import analysis, cgutils, errors, ir, lowering, types

from robot_dynamics.core.compiler.inference import builtin_signature

_INT, _FLOAT = types.int64, types.float64
_INDEX = llvm.IntType(64)
_ZERO, _ONE = _INDEX(0), _INDEX(1)
_ARITHMETIC = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_FLOAT_ARITHMETIC = _ARITHMETIC | {operator.truediv: "div"}
_COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
_ITEMS, _ITEM_SIZE, _DATA, _SHAPE = range(2, 6)  # The fields of an array, after its two owners.


def _constant(value: Any) -> int | None:
    """Return an integer that is known while compiling."""
    known = isinstance(value, llvm.Constant) and isinstance(value.constant, int)
    return value.constant if known else None


def _is_table(kind: Any) -> bool:
    plain = type(kind) is types.Array and kind.layout == "C" and kind.aligned
    return plain and kind.dtype != types.boolean and kind.dtype.name in _elements()


@functools.cache
def _elements() -> set[str]:
    """Return the names of the types that are the same in an array as in a register."""
    return {"Lanes", *(kind.name for kind in types.integer_domain | types.real_domain)}


class Lower(lowering.Lower):  # type: ignore[misc]
    """Lowers a function that counts no references."""

    def init(self) -> None:
        self._fields: dict[int, Sequence[Any]] = {}  # Of the tuples and ranges built here, by id.
        self._counters: set[int] = set()  # The ids of integers that are never negative.
        self._graph = analysis.compute_cfg_from_blocks(self.func_ir.blocks)
        super().init()

    # Variables

    def _find_singly_assigned_variable(self) -> None:
        """Find the variables that need no memory: assigned once, before each of their uses."""
        blocks, dominators = self.func_ir.blocks, self._graph.dominators()
        assigned = [
            (statement.target.name, label)
            for label, block in blocks.items()
            for statement in block.find_insts(ir.Assign)
        ]
        counts = Counter(name for name, _ in assigned)
        places = {name: label for name, label in assigned if counts[name] == 1}
        for label, names in analysis.compute_use_defs(blocks).usemap.items():
            for name in names & places.keys():
                if places[name] == label or places[name] not in dominators.get(label, ()):
                    del places[name]
        self._singly_assigned_vars, self._blk_local_varmap = set(places), {}

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._singly_assigned_vars:
            self._blk_local_varmap[name] = value
        else:
            self.builder.store(value, self.getvar(name))

    def incref(self, kind: Any, value: Any) -> None:
        pass

    decref = incref

    def _load(self, variable: Any, kind: Any) -> Any:
        return self._cast(self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _cast(self, value: Any, source: Any, target: Any) -> Any:
        if source == target or (isinstance(source, types.IntegerLiteral) and target == _INT):
            return value
        return self.context.cast(self.builder, value, source, target)

    def _pack(self, kind: Any, fields: Sequence[Any]) -> Any:
        value = self.context.get_value_type(kind)(llvm.Undefined)
        for index, field in enumerate(fields):
            value = self.builder.insert_value(value, field, index)
        self._fields[id(value)] = fields
        return value

    def _field(self, value: Any, index: int) -> Any:
        known = self._fields.get(id(value))
        return known[index] if known else self.builder.extract_value(value, index)

    # Statements

    def lower_function_body(self) -> Any:
        for label in self.blocks:
            self.blkmap[label] = self.function.append_basic_block(f"B{label}")
        self.pre_lower()
        entry, order = self.builder.basic_block, self._graph.topo_order()
        for label in [*order, *sorted(set(self.blocks) - set(order))]:
            self.builder.position_at_end(self.blkmap[label])
            self.lower_block(self.blocks[label])
        self.post_lower()
        return entry

    def lower_block(self, block: Any) -> None:
        self.pre_block(block)
        for statement in block.body:
            self.loc = statement.loc
            try:
                self._lower_statement(statement)
            except NotImplementedError as error:
                raise errors.LoweringError(str(error), loc=self.loc) from error
        self.post_block(block)

    def _lower_statement(self, statement: Any) -> None:
        if isinstance(statement, ir.Assign):
            name = statement.target.name
            self.storevar(self.lower_assign(self.typeof(name), statement), name)
        elif isinstance(statement, ir.SetItem):
            self._set_item(statement, statement.index)
        elif isinstance(statement, ir.StaticSetItem):
            self._set_item(statement, statement.index_var)
        else:
            self.lower_inst(statement)

    def lower_assign(self, kind: Any, statement: Any) -> Any:
        value = statement.value
        if isinstance(value, ir.Var):
            return self._load(value, kind)
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
            if isinstance(kind, types.IntegerLiteral) and kind.literal_type == _INT:
                return _INDEX(kind.literal_value)
            if type(kind) in (types.Function, types.Module):
                return self.context.get_dummy_value()
        return super().lower_assign(kind, statement)

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        short_form = getattr(self, f"_short_{expression.op}", None)
        value = short_form(kind, expression) if short_form else None
        return super().lower_expr(kind, expression) if value is None else value

    # Arithmetic and built-in functions

    def _short_binop(self, kind: Any, expression: Any) -> Any:
        operation = expression.fn if expression.op == "binop" else expression.immutable_fn
        signature = self.fndesc.calltypes[expression]
        shared, other = signature.args
        if not ({shared, other} <= {_INT, _FLOAT} or shared.name == other.name == "Lanes"):
            return None
        known = _ARITHMETIC if shared == _INT else _FLOAT_ARITHMETIC
        if shared != other or not (operation in known or operation in _COMPARISONS):
            return None
        left, right = self._load(expression.lhs, shared), self._load(expression.rhs, shared)
        if operation in _COMPARISONS:
            value = self._compare(_COMPARISONS[operation], shared, left, right)
        elif shared == _INT:
            value = getattr(self.builder, known[operation])(left, right, flags=["nsw"])
        else:
            value = getattr(self.builder, f"f{known[operation]}")(left, right, flags=["contract"])
        return self._cast(value, signature.return_type, kind)

    _short_inplace_binop = _short_binop

    def _compare(self, symbol: str, kind: Any, left: Any, right: Any) -> Any:
        if kind == _INT:
            return self.builder.icmp_signed(symbol, left, right)
        compare = self.builder.fcmp_unordered if symbol == "!=" else self.builder.fcmp_ordered
        return compare(symbol, left, right)

    def _short_call(self, kind: Any, call: Any) -> Any:
        function, signature = self.typeof(call.func.name), self.fndesc.calltypes[call]
        key, result = getattr(function, "typing_key", None), signature.return_type
        if not call.kws and builtin_signature(function, signature.args):
            given = self.fold_call_args(function, signature, call.args, call.vararg, ())
            pairs = zip(given, signature.args, strict=True)
            value, *others = (self._cast(value, source, result) for value, source in pairs)
            for other in others:  # As in Python, a NaN is the result only if it comes first.
                better = self._compare("<" if key is min else ">", result, other, value)
                value = self.builder.select(better, other, value)
        elif call.kws or call.vararg:
            return None
        elif key is bool and signature.args == (types.boolean,):
            value = self._load(call.args[0], types.boolean)
        elif key is len and type(signature.args[0]) is types.Array and signature.args[0].ndim:
            value = self.builder.extract_value(self.loadvar(call.args[0].name), [_SHAPE, 0])
        elif key is range and result == types.range_state64_type:
            given = [self._load(argument, _INT) for argument in call.args]
            value = self._pack(result, [*[_ZERO] * (len(given) == 1), *given, _ONE][:3])
        else:
            return None
        return self._cast(value, result, kind)

    # Loops over a range. Its iterator holds the counter's address, the end and the step.

    def _short_getiter(self, kind: Any, expression: Any) -> Any:
        fields = self._fields.get(id(self.loadvar(expression.value.name)))
        if self.typeof(expression.value.name) != types.range_state64_type or not fields:
            return None
        start, stop, step = fields
        if not _constant(step):
            return None
        counter = cgutils.alloca_once(self.builder, _INDEX)
        self.builder.store(start, counter)
        if step.constant > 0 and self._is_counter(start):
            self._counters.add(id(counter))
        return self._pack(kind, [counter, stop, step])

    def _short_iternext(self, kind: Any, expression: Any) -> Any:
        if self.typeof(expression.value.name) != types.range_iter64_type:
            return None
        builder, iterator = self.builder, self.loadvar(expression.value.name)
        counter, stop, step = (self._field(iterator, index) for index in range(3))
        value = builder.load(counter)
        builder.store(builder.add(value, step, flags=["nsw"]), counter)
        if id(counter) in self._counters:
            self._counters.add(id(value))
        if known := _constant(step):
            valid = builder.icmp_signed("<" if known > 0 else ">", value, stop)
        else:
            up, down = (builder.icmp_signed(symbol, value, stop) for symbol in "<>")
            valid = builder.select(builder.icmp_signed(">", step, _ZERO), up, down)
        return self._pack(kind, [value, valid])

    def _short_pair_first(self, kind: Any, expression: Any) -> Any:
        fields = self._fields.get(id(self.loadvar(expression.value.name)))
        return fields[expression.op == "pair_second"] if fields else None

    _short_pair_second = _short_pair_first

    def _is_counter(self, value: Any) -> bool:
        known = _constant(value)
        return id(value) in self._counters if known is None else known >= 0

    # Tuples and arrays

    def _short_build_tuple(self, kind: Any, expression: Any) -> Any:
        items = [self._load(*pair) for pair in zip(expression.items, kind, strict=False)]
        return self._pack(kind, items) if items else None

    def _short_getattr(self, kind: Any, expression: Any) -> Any:
        owner = self.typeof(expression.value.name)
        if isinstance(owner, types.Module):
            value = getattr(owner.pymod, expression.attr, None)
            if type(value) is int and types.unliteral(kind) == _INT:
                return _INDEX(value)
        elif type(owner) is types.Array and expression.attr == "shape":
            shape = self.builder.extract_value(self.loadvar(expression.value.name), _SHAPE)
            return self._cast(shape, types.UniTuple(_INT, owner.ndim), kind)
        return None

    def _short_static_getitem(self, kind: Any, expression: Any) -> Any:
        owner, index = self.typeof(expression.value.name), expression.index
        if isinstance(owner, types.BaseTuple) and type(index) is int and 0 <= index < len(owner):
            item = self._field(self.loadvar(expression.value.name), index)
            return self._cast(item, owner[index], kind)
        return self._get_item(kind, expression.value, expression.index_var)

    def _short_getitem(self, kind: Any, expression: Any) -> Any:
        return self._get_item(kind, expression.value, expression.index)

    def _get_item(self, kind: Any, array: Any, index: Any) -> Any:
        owner, count = self.typeof(array.name), self._count_indices(array, index)
        if count == owner.ndim if count else False:
            return self._cast(self.builder.load(self._address(array, index)), owner.dtype, kind)
        if count == 1 and owner.ndim == 2 and kind == owner.copy(ndim=1):
            return self._row(kind, array, index)
        return None

    def _row(self, kind: Any, array: Any, index: Any) -> Any:
        builder, whole = self.builder, self.loadvar(array.name)
        length = builder.extract_value(whole, [_SHAPE, 1])
        size = _INDEX(self.context.get_abi_sizeof(self.context.get_data_type(kind.dtype)))
        row = self.context.get_value_type(kind)(None)
        fields = [length, size, self._address(array, index), length, size]
        places = [_ITEMS, _ITEM_SIZE, _DATA, [_SHAPE, 0], [_SHAPE + 1, 0]]
        for field, place in zip(fields, places, strict=True):
            row = builder.insert_value(row, field, place)
        return row

    def _set_item(self, statement: Any, index: Any) -> None:
        array, given = statement.target, self.typeof(statement.value.name)
        owner, count = self.typeof(array.name), self._count_indices(array, index)
        if count and count == owner.ndim and types.unliteral(given) in (owner.dtype, _INT, _FLOAT):
            value = self._load(statement.value, owner.dtype)
            self.builder.store(value, self._address(array, index))
        else:
            self.lower_inst(statement)

    def _count_indices(self, array: Any, index: Any) -> int:
        """Return how many integers index a contiguous array of numbers, or 0 for anything else."""
        if index is None or not _is_table(self.typeof(array.name)):
            return 0
        kind = self.typeof(index.name)
        kinds = list(kind) if isinstance(kind, types.BaseTuple) else [kind]
        return len(kinds) if all(types.unliteral(each) == _INT for each in kinds) else 0

    def _address(self, array: Any, index: Any) -> Any:
        """Return the address of an element, or of a row's first one."""
        builder, whole, given = self.builder, self.loadvar(array.name), self.loadvar(index.name)
        indices = [given]
        if isinstance(kind := self.typeof(index.name), types.BaseTuple):
            indices = [self._field(given, axis) for axis in range(len(kind))]
        offset = None
        for axis in range(self.typeof(array.name).ndim):
            place = indices[axis] if axis < len(indices) else _ZERO
            wraps = not self._is_counter(place)
            extent = builder.extract_value(whole, [_SHAPE, axis]) if axis or wraps else None
            if wraps:
                negative = builder.icmp_signed("<", place, _ZERO)
                place = builder.add(place, builder.select(negative, extent, _ZERO))
            offset = place if offset is None else builder.add(builder.mul(offset, extent), place)
        return builder.gep(builder.extract_value(whole, _DATA), [offset])
