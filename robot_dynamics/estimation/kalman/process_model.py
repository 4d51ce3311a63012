"""A filter's state and its prediction step, for any Model."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.geometry.space import Block, StateSpace
from robot_dynamics.core.jit import Array, Indices, call, inline, kernel
from robot_dynamics.core.rows import copy
from robot_dynamics.models import discrete, van_loan
from robot_dynamics.models.dynamics import TANGENT_STEP
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.measurement import MeasurementTerm

_STEP = 1e-7  # of a forward difference
_TOLERANCE = 1e-4  # of the series for F and Q; far below the error of linearising
_RESET_STD_FACTOR = 10.0  # times its residual: the std of what a filter has lost track of


class Belief(NamedTuple):
    """A mean, and a covariance in tangent coordinates. Neither is changed once made."""

    x: Array
    P: Array


# From a pair (x, P), in half the time of its own constructor.
make_belief = functools.partial(tuple.__new__, Belief)


def widened(
    belief: Belief, term: MeasurementTerm, signal: Any, u: Array, factor: float = 1
) -> Belief:
    """Return a belief whose std, in each thing that a signal measures, includes its residual."""
    residual, H, _ = term.linearize(signal, belief.x, u)
    directions = np.linalg.pinv(H, rcond=1e-4) * (factor * residual)
    return Belief(belief.x, belief.P + directions @ directions.T)


@kernel
def propagate(F: Array, P: Array, density: Array, dt: float, scratch: Array) -> None:
    """Set P = F P Fᵀ + Q. Half of the noise enters before the step, and half after it.

    F may be only the corner in which it differs from the identity.
    """
    for i in range(len(P)):
        P[i, i] += 0.5 * dt * density[i]
    matrices.transform(F, P, scratch)
    for i in range(len(P)):
        P[i, i] += 0.5 * dt * density[i]


@inline
def _slopes(
    functions: Indices,
    layout: Indices,
    targets: Indices,
    sizes: Array,
    arguments: Array,
    nu: int,
    z: Array,
    A: Array,
    work: Array,
) -> None:
    """Set A = ∂z'/∂z. Without a rotation, forward differences of f do, at a third of the cost."""
    n, nx = len(A), len(z) - len(targets)
    if len(z) > n:
        discrete.transition(
            functions, layout, z, arguments, nu, targets, sizes,
            TANGENT_STEP, math.inf, discrete.EULER, work[9], A, work,
        )  # fmt: skip
        for i in range(n):
            for j in range(n):
                A[i, j] = (A[i, j] - (i == j)) / TANGENT_STEP
        return
    x, u, p, here, there = z[:nx], arguments[:nu], arguments[nu:], work[0][:nx], work[1][:nx]
    call(functions[discrete.DERIVATIVE], x, u, p, here)
    for j in range(n):
        for i in range(n):
            A[i, j] = 0.0
        values, at = (z, j) if j < nx else (arguments, targets[j - nx])
        if at >= 0:
            kept = values[at]
            values[at] += _STEP * (1.0 if j < nx else sizes[j - nx])
            call(functions[discrete.DERIVATIVE], x, u, p, there)
            rate, values[at] = 1.0 / (values[at] - kept), kept
            for i in range(nx):
                A[i, j] = (there[i] - here[i]) * rate


@kernel
def _predict(
    functions: Indices,
    layout: Indices,
    targets: Indices,
    sizes: Array,
    arguments: Array,
    u: Array,
    density: Array,
    dt: float,
    max_step: float,
    x: Array,
    P: Array,
    work: Array,
    squares: Array,
) -> None:
    """Move the mean by RK4, and the covariance by Van Loan with A from the middle of each step."""
    n, nu, nx = len(P), len(u), len(x) - len(targets)
    A, F, Q, middle = squares[0], squares[1], squares[2], work[8]
    copy(u, arguments)
    steps = max(1, math.ceil(dt / max_step - 1e-9))
    for _ in range(steps):
        copy(x, middle)
        for i in range(len(targets)):
            if targets[i] >= 0:
                arguments[targets[i]] = x[nx + i]
        discrete.advance(
            functions, layout, x[:nx], u, arguments[nu:], dt / steps, max_step, discrete.RK4, work
        )
        for i in range(nx):
            middle[i] = 0.5 * (middle[i] + x[i])
        _slopes(functions, layout, targets, sizes, arguments, nu, middle, A, work)
        van_loan.van_loan(A, density, dt / steps, _TOLERANCE, F, Q, squares[3:])
        matrices.transform(F, P, A)
        for i in range(n):
            for j in range(n):
                P[i, j] += Q[i, j]


class ProcessModel:
    """The process x+ = F(x, u) + w of a Kalman filter. A subclass may replace any step.

    The state is the model's, followed by `extra` blocks that follow a random walk. An extra block
    that is named as one of the model's parameters estimates that parameter; `sizes` gives its
    order of magnitude, if that is far from one.
    """

    prior: Belief  # The belief before any measurement.

    def __init__(
        self, model: Model, extra: Sequence[Block] = (), sizes: Mapping[str, Any] = {}
    ) -> None:
        self.model = model
        self.space = StateSpace((*model.space.blocks.values(), *extra))
        # By term, what replaces `Kalman.measure` if it is more than one linearised measurement.
        self.updates: dict[MeasurementTerm, Callable[..., tuple[Belief, float, int]]] = {}
        targets: list[int] = []
        for block in extra:
            where = model.p_slices.get(block.name)
            targets += [model.nu + where.start + i if where else -1 for i in range(block.size)]
        self._targets: Indices = np.array(targets, dtype=np.int64)
        self._sizes = StateSpace(extra).per_axis({block.name: 1 for block in extra} | dict(sizes))
        n = self.space.tangent_size
        self._arguments = np.concatenate((np.zeros(model.nu), model.p))
        self._work = np.empty((discrete.WORK_ROWS + 1, self.space.size))
        self._squares = np.empty((3 + van_loan.WORK_MATRICES, n, n))
        self._F, self._scratch = np.eye(n), self._squares[0]

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        """Hold u for dt [s]. `density` is the covariance a second of w, in tangent coordinates.

        If it is only the diagonal, the step itself is differentiated, impacts and all, and the
        noise is added by the trapezoid rule. That suits a free body's short steps.
        """
        model, x, P = self.model, belief.x.copy(), belief.P.copy()
        if density.ndim == 2:
            _predict(
                model.functions, self.space.layout, self._targets, self._sizes, self._arguments,
                u, density, dt, model.max_step, x, P, self._work, self._squares,
            )  # fmt: skip
            return make_belief((x, P))
        self._arguments[: model.nu] = u
        discrete.transition(
            model.functions, self.space.layout, belief.x, self._arguments, model.nu, self._targets,
            self._sizes, dt, model.max_step, discrete.RK4, x, self._F, self._work,
        )  # fmt: skip
        propagate(self._F, P, density, dt, self._scratch)
        return make_belief((x, P))

    def after_correction(self, before: Belief, posterior: Belief) -> Belief:
        """Return the posterior, with its covariance moved along with the mean if it has to be."""
        return posterior

    def first_belief(self, term: MeasurementTerm, signal: Any, u: Array) -> Belief:
        """Return the belief that the filter's first measurement corrects."""
        x = self.prior.x.copy()
        term.guess(signal, x)
        return Belief(x, term.initial_covariance(signal, self.prior.P))

    def widen(self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array) -> Belief:
        """Return the belief that a measurement corrects once the filter has lost track of it."""
        return widened(belief, term, signal, u, _RESET_STD_FACTOR)

    def allow_for(self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array) -> Belief:
        """Return the belief to report while a sample that may be true is held back."""
        return widened(belief, term, signal, u)

    def linearize(
        self, belief: Belief, term: MeasurementTerm, signal: Any, u: Array
    ) -> tuple[Array, Array, Array] | None:
        """Return a signal's residual, H and R for analysis; None if it has no single innovation."""
        return None if term in self.updates else term.linearize(signal, belief.x, u)
