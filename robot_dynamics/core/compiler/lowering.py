"""Numba's translation of typed code into LLVM IR, with short forms for what kernels mostly do.

Numba passes each variable, array and range through memory: some forty instructions for `a[i, j]`,
which Python has to create and print, and LLVM to parse and remove. The forms here mean the same.
Whatever has none is left to Numba.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, errors, ir, types

from robot_dynamics.core.compiler import calls
from robot_dynamics.core.compiler.indexing import SHAPE, LowerIndexing
from robot_dynamics.core.compiler.inference import builtin_signature
from robot_dynamics.core.compiler.values import FLOAT, INDEX, INT, ONE, ZERO, constant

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
_NO_LIMIT = INDEX(2**63 - 1)  # The end of a slice that gives none.


class Lower(LowerIndexing):
    """Lowers a function. `_short_x` gives the value of an expression of kind x, or None."""

    @property
    def call_conv(self) -> Any:
        return calls.convention(self.context, self.fndesc)

    def setup_function(self, description: Any) -> None:
        self.function = calls.declare(self.context, self.module, description)
        if description.inline:
            self.function.attributes.add("alwaysinline")
        self.entry_block = self.function.append_basic_block("entry")
        self.builder = llvm.IRBuilder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)

    def post_lower(self) -> None:
        super().post_lower()
        self.metadata["raises"] = calls.can_raise(self.function)

    # Statements

    def lower_function_body(self) -> Any:
        for label in self.blocks:
            self.blkmap[label] = self.function.append_basic_block(f"B{label}")
        self.pre_lower()
        entry, order, ends = self.builder.basic_block, self._graph.topo_order(), {}
        for label in [*order, *sorted(set(self.blocks) - set(order))]:
            self.builder.position_at_end(self.blkmap[label])
            self.lower_block(self.blocks[label])
            ends[label] = self.builder.block.terminator
        for loop in self._graph.loops().values():
            options = self._loop_options(self.blocks[loop.header])
            for label, _ in self._graph.predecessors(loop.header):
                if label in loop.body:
                    ends[label].set_metadata("llvm.loop", options)
        self.post_lower()
        return entry

    def _loop_options(self, header: Any) -> Any:
        """Unroll a loop over a tuple, and none of unknown length: ours are too short to gain."""
        steps = (self.typeof(step.value.name) for step in header.find_exprs("iternext"))
        whole = any(isinstance(kind, types.UniTupleIter) for kind in steps)
        name = "llvm.loop.unroll.full" if whole else "llvm.loop.unroll.runtime.disable"
        option = self.module.add_metadata([name])
        node = llvm.MDValue(self.module, [option], name=str(len(self.module.metadata)))
        node.operands = (node, option)  # LLVM knows a loop's node by this reference to itself.
        return node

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
        elif isinstance(statement, ir.SetItem | ir.StaticSetItem):
            index = statement.index if isinstance(statement, ir.SetItem) else statement.index_var
            if not self._set_item(statement.target, index, statement.value):
                self.lower_inst(statement)
        else:
            self.lower_inst(statement)

    def lower_assign(self, kind: Any, statement: Any) -> Any:
        value = statement.value
        if isinstance(value, ir.Var):
            return self._load(value, kind)
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
            if isinstance(kind, types.IntegerLiteral) and kind.literal_type == INT:
                return INDEX(kind.literal_value)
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
        if not ({shared, other} <= {INT, FLOAT} or shared.name == other.name == "Lanes"):
            return None
        known = _ARITHMETIC if shared == INT else _FLOAT_ARITHMETIC
        if shared != other or not (operation in known or operation in _COMPARISONS):
            return None
        left, right = self._load(expression.lhs, shared), self._load(expression.rhs, shared)
        if operation in _COMPARISONS:
            value = self._compare(_COMPARISONS[operation], shared, left, right)
        elif shared == INT:
            value = getattr(self.builder, known[operation])(left, right, flags=["nsw"])
        else:
            value = getattr(self.builder, f"f{known[operation]}")(left, right, flags=["contract"])
        return self._cast(value, signature.return_type, kind)

    _short_inplace_binop = _short_binop

    def _compare(self, symbol: str, kind: Any, left: Any, right: Any) -> Any:
        if kind == INT:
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
            value = self.builder.extract_value(self.loadvar(call.args[0].name), [SHAPE, 0])
        elif key is range and result == types.range_state64_type:
            given = [self._load(argument, INT) for argument in call.args]
            value = self._pack(result, [*[ZERO] * (len(given) == 1), *given, ONE][:3])
        elif key is slice and result == kind == types.slice2_type and len(call.args) == 2:
            limits = zip(call.args, signature.args, (ZERO, _NO_LIMIT), strict=True)
            given = [end if its == types.none else self._load(one, INT) for one, its, end in limits]
            value = self._pack(result, [*given, ONE])
        else:
            return None
        return self._cast(value, result, kind)

    # Loops over a range. Its iterator holds the counter's address, the end and the step.

    def _short_getiter(self, kind: Any, expression: Any) -> Any:
        fields = self._fields.get(id(self.loadvar(expression.value.name)))
        if self.typeof(expression.value.name) != types.range_state64_type or not fields:
            return None
        start, stop, step = fields
        if not constant(step):
            return None
        counter = cgutils.alloca_once(self.builder, INDEX)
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
        if known := constant(step):
            valid = builder.icmp_signed("<" if known > 0 else ">", value, stop)
        else:
            up, down = (builder.icmp_signed(symbol, value, stop) for symbol in "<>")
            valid = builder.select(builder.icmp_signed(">", step, ZERO), up, down)
        return self._pack(kind, [value, valid])

    def _short_pair_first(self, kind: Any, expression: Any) -> Any:
        fields = self._fields.get(id(self.loadvar(expression.value.name)))
        return fields[expression.op == "pair_second"] if fields else None

    _short_pair_second = _short_pair_first

    # Tuples and arrays

    def _short_build_tuple(self, kind: Any, expression: Any) -> Any:
        items = [self._load(*pair) for pair in zip(expression.items, kind, strict=False)]
        return self._pack(kind, items) if items else None

    def _short_getattr(self, kind: Any, expression: Any) -> Any:
        owner = self.typeof(expression.value.name)
        if isinstance(owner, types.Module):
            value = getattr(owner.pymod, expression.attr, None)
            if type(value) is int and types.unliteral(kind) == INT:
                return INDEX(value)
        elif type(owner) is types.Array and expression.attr == "shape":
            shape = self.builder.extract_value(self.loadvar(expression.value.name), SHAPE)
            return self._cast(shape, types.UniTuple(INT, owner.ndim), kind)
        return None

    def _short_static_getitem(self, kind: Any, expression: Any) -> Any:
        owner, index = self.typeof(expression.value.name), expression.index
        if isinstance(owner, types.BaseTuple) and type(index) is int and 0 <= index < len(owner):
            item = self._field(self.loadvar(expression.value.name), index)
            return self._cast(item, owner[index], kind)
        return self._get_item(kind, expression.value, expression.index_var)

    def _short_getitem(self, kind: Any, expression: Any) -> Any:
        return self._get_item(kind, expression.value, expression.index)
