"""The one loop that steps a model through time, for the plant, batches, filters and replay."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.geometry.space import DIVERGED
from robot_dynamics.core.jit import Array, Indices, call, kernel
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.records.fields import IndexMatrix, Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.signals import EMPTY
from robot_dynamics.world.disturbances import CALM, Disturbances, add_noise, update_wind

# `options`: the tick and the longest step [s]; the method; the address of a model function that
# constrains the state after noise, or 0; and where p has the wind, or -1, and the `record`.
DT, MAX_STEP, METHOD, CONSTRAINT, WIND, RECORD = range(6)
NO_HISTORY = np.empty((0, 0))


@functools.cache
def loop(advance: Callable[..., None]) -> Callable[..., int]:
    """Return the loop around a step that takes the arguments of `models.discrete.advance`."""

    def run(
        functions: Indices,
        work: Array,
        options: Array,
        layout: Indices,
        factor: Array,
        air: Array,
        key: Any,
        u: Array,
        p: Array,
        states: Array,
        history: Array,
        first: int,
        last: int,
    ) -> int:
        dt, wind, record = options[DT], int(options[WIND]), int(options[RECORD])
        for tick in range(first, last):
            before, x = states[tick % len(states)], states[(tick + 1) % len(states)]
            if wind >= 0:
                update_wind(air, key, tick, dt, p[wind:])
            for i in range(len(x)):
                x[i] = before[i]
            advance(functions, layout, x, u, p, dt, options[MAX_STEP], int(options[METHOD]), work)
            if len(factor):
                noise = scratch(0.0, 2, len(x))
                add_noise(layout, factor, key, tick, x, noise)
                release(noise)
                if options[CONSTRAINT]:
                    call(int(options[CONSTRAINT]), before, u, p, x)
            for i in range(history.shape[1]):
                history[(tick + 1) % len(history), i] = p[record + i]
            diverged = 0
            for i in range(len(x)):  # Without a branch, so that it vectorises.
                diverged += not abs(x[i]) < DIVERGED
            if diverged:
                return tick
        return last

    run.__qualname__ = f"{advance.__module__}_loop"  # The name of its cache.
    return kernel(run)


def steps_by(advance: Callable[..., None]) -> Callable[..., int]:
    """Return a stepper's method `steps`, which runs the `loop` around this step."""
    run = loop(advance)

    def steps(self, states: Matrix, history: Matrix, u: Array, first: int, last: int) -> int:  # type: ignore[no-untyped-def]
        if not len(self._functions):
            self._load_step()
        return run(
            self._functions, self._work, self.options, self._layout, self._factor, self._air,
            np.uint64(self.key), u, self.p, states, history, first, last,
        )  # fmt: skip

    steps.__qualname__ = f"{advance.__module__}_steps"  # The name of its cache.
    return method(steps)


class Stepper(Record, ABC):
    """Steps one copy of a model at a fixed rate.

    `p` starts with the model's parameters, and goes on with all that one step keeps for the next.
    `slices` says where it has the surroundings, such as "wind" and "external_force".
    """

    p: Array
    options: Array
    record: Array = EMPTY  # The view of p in which a step reports what `history` keeps.
    _functions: Indices
    _work: Matrix
    _layout: IndexMatrix  # These four are its `Disturbances`.
    _factor: Matrix
    _air: Array
    key: int

    def __init__(self, p: Array, slices: Mapping[str, slice], dt: float) -> None:
        self.p, self.slices, self.dt = p, slices, dt
        wind = slices["wind"].start if "wind" in slices else -1
        self.options = np.array((dt, dt, 0.0, 0.0, wind, 0.0))
        self.disturb(CALM)

    @abstractmethod
    def steps(self, states: Matrix, history: Matrix, u: Array, first: int, last: int) -> int:
        """As `run`, but without its `check`. A subclass takes this from `steps_by`."""

    @abstractmethod
    def compile(self) -> tuple[Indices, Array]:
        """Return the `functions` and the `work` that its step takes."""

    @functools.cached_property
    def arguments(self) -> tuple[Indices, Array, Array]:
        """The first arguments of its `loop`. Nothing is compiled before they are asked for."""
        return *self.compile(), self.options

    def disturb(self, disturbances: Disturbances) -> None:
        """Let these act on all later steps."""
        self._layout, factor, self._air, key = disturbances
        self._factor, self.key = np.ascontiguousarray(factor), int(key.view(np.int64))

    def run(
        self, states: Array, first: int, last: int, history: Array = NO_HISTORY, u: Array = EMPTY
    ) -> int:
        """Fill a ring of states from tick `first` on to `last`, and return the last valid tick.

        `history` is a ring of any length for each step's `record`.
        """
        tick = self.steps(states, history, u, first, last)
        if tick < last:
            self.check(tick * self.dt)
        return tick

    def advance(self, x: Array, dt: float, u: Array = EMPTY) -> None:
        """Move x on by any time [s], in steps of at most its own. If it diverges, x is NaN."""
        states, self.options[DT] = np.array((x, x)), dt
        try:
            x[:] = states[1] if self.run(states, 0, 1, u=u) else np.nan
        finally:
            self.options[DT] = self.dt

    def check(self, time: float) -> None:
        """Raise a RunError if the step at this time [s] failed for more than its divergence."""

    def wrench(self, link: str | None) -> tuple[Array, Array]:
        """Return the views of p for the force and the torque of a push; empty if it feels none."""
        force, torque = (self.slices.get(f"external_{n}", slice(0)) for n in ("force", "torque"))
        return self.p[force], self.p[torque]

    def begin(self, state: Array) -> None:
        """Set what p has of the surroundings, for a start in this state."""

    def take_over(self, old: Stepper) -> None:
        """Carry on from the stepper of the same model with other parameters."""

    def notices(self, x: Array) -> list[str]:
        """Return what to warn of at a start in this state."""
        return []

    def _load_step(self) -> None:
        self._functions, self._work, _ = self.arguments
