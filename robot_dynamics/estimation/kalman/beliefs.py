"""A filter's belief after each entry of a timeline, by the entry's slot."""

from __future__ import annotations

import math
from typing import Any, Protocol

import numpy as np

from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.lanes import table
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.estimation.kalman.correction import Prediction
from robot_dynamics.estimation.kalman.entries import INPUT, Entries, Source, lengthened
from robot_dynamics.estimation.kalman.process_model import Belief


class Filter(Protocol):
    """A recursive filter, as `Kalman` describes it. A belief is never changed once made."""

    def predict(self, belief: Any, u: Array, density: Array, dt: float) -> Any: ...

    def measure(self, belief: Any, term: Any, signal: Any, u: Array) -> tuple[Any, float, int]: ...

    def start(self, term: Any, signal: Any, u: Array) -> Any: ...

    def reacquire(self, belief: Any, term: Any, signal: Any, u: Array) -> Any: ...

    def summary(self, belief: Any) -> Belief: ...


class Beliefs(Record):
    """The beliefs of any filter, as Python objects. Its `predict` takes noise of `noise_shape`."""

    entries: Entries
    dimension: int  # Of the NIS that `step` last returned.
    x: Array  # The `last` belief, for compiled code, if `mirror` has been called.
    P: Matrix
    _shown: bool  # Whether they hold one.

    def __init__(self, core: Filter, entries: Entries, noise_shape: tuple[int, ...]) -> None:
        self.core, self.entries, self._noise_shape = core, entries, noise_shape
        self._beliefs: list[Any] = [None] * len(entries.order)
        self._last: Belief | None = None
        self._prior: Any = None
        self._mirrored = False

    @property
    def last(self) -> Belief | None:
        """The last finite belief that was shown."""
        return self._last

    @property
    def prior(self) -> Any:
        """The belief that the last `step` corrected."""
        return self._prior

    def mirror(self, like: Belief) -> None:
        """From now on copy the `last` belief into `x` and `P`."""
        self._mirrored, self.x, self.P = True, like.x.copy(), like.P.copy()

    def grow(self, capacity: int) -> None:
        self._beliefs += [None] * (capacity - len(self._beliefs))

    def get(self, slot: int) -> Any:
        return self._beliefs[slot]

    def put(self, slot: int, belief: Any) -> None:
        self._beliefs[slot] = belief

    def step(self, before: int, slot: int, dt: float, factor: float) -> float:
        """Predict for dt [s] from one slot to another, and correct by any measurement there.

        `factor` scales the process noise. Return the NIS.
        """
        entries, belief = self.entries, self.get(before)
        u, source = entries.inputs[slot], entries.sources.item(slot)
        if dt > 0.0:
            noise = entries.noises[slot] if factor == 1.0 else factor * entries.noises[slot]
            belief = self.core.predict(belief, u, noise.reshape(self._noise_shape), dt)
        self._prior, nis = belief, 0.0
        if source != INPUT:
            belief, nis = self._measure(belief, slot, entries.table[source], u)
        self.put(slot, belief)
        return nis

    def summarize(self, slot: int) -> bool:
        """Show the mean and covariance of a slot's belief."""
        return self.show(self.core.summary(self.get(slot)))

    def show(self, belief: Belief) -> bool:
        """Make a belief the `last` if it is finite, and tell whether it is."""
        if not math.isfinite(sum(belief.x.tolist(), belief.P.item(0))):
            return False
        self._last = belief
        if self._mirrored:
            (self.x[:], self.P[:]), self._shown = belief, True
        return True

    def _measure(self, belief: Any, slot: int, source: Source, u: Array) -> tuple[Any, float]:
        signal = self.entries.signal(slot, source)
        posterior, nis, self.dimension = self.core.measure(belief, source.term, signal, u)
        return posterior, nis


class Gaussians(Beliefs):
    """The beliefs of a Kalman filter with a compiled prediction, as rows that hold x and then P.

    Any that is more than a plain `Belief`, such as a Gaussian sum's, stays a Python object.
    """

    _prediction: Prediction
    _rows: Matrix
    _is_object: Indices
    _prior_row: Array
    _prior_is_object: bool
    _last_row: Array  # `x` and `P` are views of it.
    _density: Array

    def __init__(
        self, core: Filter, entries: Entries, prediction: Prediction, like: Belief
    ) -> None:
        super().__init__(core, entries, (-1,))
        self._prediction, (size, n) = prediction, map(len, like)
        self._rows = np.zeros((len(entries.order), size + n * n))
        self._is_object = np.zeros(len(entries.order), dtype=np.int64)
        self._prior_row, self._last_row = np.zeros((2, size + n * n))
        self.x, self.P = self._last_row[:size], self._last_row[size:].reshape(n, n)
        self._density, self._mirrored = np.zeros(n), True

    @property
    def last(self) -> Belief | None:
        return self._belief(self._last_row) if self._shown else None

    @property
    def prior(self) -> Any:
        return self._prior if self._prior_is_object else self._belief(self._prior_row)

    def grow(self, capacity: int) -> None:
        super().grow(capacity)
        self._rows = lengthened(self._rows, capacity)
        self._is_object = lengthened(self._is_object, capacity)

    def get(self, slot: int) -> Any:
        return self._beliefs[slot] if self._is_object.item(slot) else self._belief(self._rows[slot])

    def put(self, slot: int, belief: Any) -> None:
        self._is_object[slot] = is_object = type(belief) is not Belief
        if is_object:
            self._beliefs[slot] = belief
        else:
            np.concatenate(belief, axis=None, out=self._rows[slot])

    @method
    def step(self, before: int, slot: int, dt: float, factor: float) -> float:
        self._prior_is_object, self._is_object[slot] = self._is_object[before] != 0, 0
        if self._prior_is_object:
            return self._step_object(before, slot, dt, factor)
        entries, row, size, n = self.entries, self._rows[slot], len(self.x), len(self.P)
        x, P, u = row[:size], table(row, size, n, n), entries.inputs[slot]
        copy(self._rows[before], row)
        if dt > 0.0:
            density, noise = self._density, entries.noises[slot]
            for i in range(n):
                density[i] = factor * noise[i]
            self._prediction.predict(u, density, dt, x, P)
        if entries.sources[slot] == INPUT:
            return 0.0
        copy(row, self._prior_row)
        correction = entries.table[entries.sources[slot]].correction
        if not correction:
            return self._correct_in_python(slot)
        self.dimension = correction.dimension
        sample = entries.samples[slot][: correction.size]
        return correction.apply(entries.stamps[slot], sample, u, x, P)

    @method
    def summarize(self, slot: int) -> bool:
        if self._is_object[slot]:
            return self._summarize_object(slot)
        row, total = self._rows[slot], 0.0
        for i in range(len(self.x) + 1):
            total += row[i]
        if not math.isfinite(total):
            return False
        copy(row, self._last_row)
        self._shown = True
        return True

    def _step_object(self, before: int, slot: int, dt: float, factor: float) -> float:
        return super().step(before, slot, dt, factor)

    def _summarize_object(self, slot: int) -> bool:
        return super().summarize(slot)

    def _correct_in_python(self, slot: int) -> float:
        source, u = self.entries.source(slot), self.entries.inputs[slot]
        posterior, nis = self._measure(self.get(slot), slot, source, u)
        self.put(slot, posterior)
        return nis

    def _belief(self, row: Array) -> Belief:
        row, size = row.copy(), len(self.x)
        return Belief(row[:size], row[size:].reshape(self.P.shape))
