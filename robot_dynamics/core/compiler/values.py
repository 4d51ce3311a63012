"""Lowering of variables and tuples, which stay in LLVM's registers wherever they can."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from llvmlite import ir as llvm
from numba.core import analysis, ir, lowering, types

INT, FLOAT = types.int64, types.float64
INDEX = llvm.IntType(64)
ZERO, ONE = INDEX(0), INDEX(1)


def constant(value: Any) -> int | None:
    """Return an integer that is known while compiling."""
    known = isinstance(value, llvm.Constant) and isinstance(value.constant, int)
    return value.constant if known else None


class LowerValues(lowering.Lower):  # type: ignore[misc]
    """Keeps the variables of a function that counts no references."""

    def init(self) -> None:
        self._fields: dict[int, Sequence[Any]] = {}  # Of the tuples and ranges built here, by id.
        self._counters: set[int] = set()  # The ids of integers that are never negative.
        self._graph = analysis.compute_cfg_from_blocks(self.func_ir.blocks)
        super().init()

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
        self._singly_assigned_vars = set(places)
        self._blk_local_varmap: dict[str, Any] = {}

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
        if source == target or (isinstance(source, types.IntegerLiteral) and target == INT):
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

    def _is_counter(self, value: Any) -> bool:
        known = constant(value)
        return id(value) in self._counters if known is None else known >= 0
