"""The stages at which an island's step calls `mechanisms.step`, which it knows only by address."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from numba.core import types
from numba.extending import intrinsic

from robot_dynamics.core.compiler.calls import call_address
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.lanes import table
from robot_dynamics.world.members import Island

# BEGIN follows `dynamics.begin`. CLOSE makes the NEW velocities keep the loops closed. ROWS gets
# the solver's rows, adds some, and returns their number. SOLVED gets them back, and tells whether
# the step has to be of first order. REVISE tells whether to solve again. FINISH follows
# integration, and returns 1 more than the index of a loop that has come apart, or 0.
BEGIN, CLOSE, ROWS, SOLVED, REVISE, FINISH = range(6)


def _call(_: Any, address: Any, stage: Any, island: Any, rows: Any, count: Any) -> Any:
    signature = types.int64(types.int64, island, rows, types.int64)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return call_address(context, builder, arguments[0], signature, arguments[1:])

    return types.int64(types.int64, *signature.args), generate


_call_step: Callable[[int, int, Island, Array, int], int] = cast(Any, intrinsic(_call))


@inline
def with_rows(stage: int, island: Island, rows: Array, count: int) -> int:
    """Run a stage on the first `count` of the solver's rows."""
    return _call_step(island.mechanisms, stage, island, rows, count)


@inline
def run(stage: int, island: Island, flag: int) -> int:
    """Run a stage if the island needs any, and otherwise return 0."""
    return with_rows(stage, island, table(island.J, 0, 0, 1), flag) if island.mechanisms else 0
