"""The error-state Kalman filter's two steps, for any Model."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.geometry.space import Block, StateSpace, plus
from robot_dynamics.core.jit import Array, Indices, call, inline, kernel
from robot_dynamics.models import discrete, van_loan
from robot_dynamics.models.dynamics import TANGENT_STEP
from robot_dynamics.models.model import Model
from robot_dynamics.sensors.measurement import Observation

_STEP = 1e-7  # of a forward difference
_TOLERANCE = 1e-4  # of the series for F and Q; far below the error of linearising
_REOPENED = 10.0  # times a residual: the spread of what a filter has lost track of
_IMPOSSIBLE = 100.0  # normalised innovation squared of a first sample, against the prior


class Belief(NamedTuple):
    """A mean, and a covariance in tangent coordinates. Neither is changed once made."""

    x: Array
    P: Array


# From a pair (x, P), in half the time of its own constructor.
make_belief = functools.partial(tuple.__new__, Belief)


def widened(
    belief: Belief, observation: Observation, signal: Any, u: Array, factor: float = 1.0
) -> Belief:
    """Return a belief whose spread in each thing that a signal measures includes its residual."""
    residual, H, _ = observation.linearize(signal, belief.x, u)
    ways = np.linalg.pinv(H, rcond=1e-4) * (factor * residual)
    return Belief(belief.x, belief.P + ways @ ways.T)


@kernel
def propagate(F: Array, P: Array, density: Array, dt: float, scratch: Array) -> None:
    """Set P = F P Fᵀ + Q. Half of the noise enters before the step, and half after it."""
    for i in range(len(P)):
        P[i, i] += 0.5 * dt * density[i]
    matrices.sandwich(F, P, P, scratch)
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
    discrete.copy(u, arguments)
    steps = max(1, math.ceil(dt / max_step - 1e-9))
    for _ in range(steps):
        discrete.copy(x, middle)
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
        matrices.sandwich(F, P, P, A)
        for i in range(n):
            for j in range(n):
                P[i, j] += Q[i, j]


@kernel
def _correct(
    layout: Indices,
    x: Array,
    P: Array,
    residual: Array,
    H: Array,
    R: Array,
    wide: Array,
    S: Array,
    square: Array,
    column: Array,
) -> float:
    """Make x and P the posterior. Return the normalised innovation squared, or NaN on failure."""
    m, n = H.shape
    gain_T, R_gain_T, A, scratch = wide[0], wide[1], square[0], square[1]

    # S = H P Hᵀ + R and Kᵀ = S⁻¹ H P.
    matrices.product(H, P, gain_T)
    for i in range(m):
        column[i, 0] = residual[i]
        for j in range(i + 1):
            S[i, j] = R[i, j]
            for k in range(n):
                S[i, j] += gain_T[i, k] * H[j, k]
    if not matrices.cholesky(S):
        return math.nan
    matrices.solve(S, gain_T)
    matrices.solve(S, column)

    # Joseph form: P = (I - K H) P (I - K H)ᵀ + K R Kᵀ.
    for i in range(n):
        for j in range(n):
            A[i, j] = 1.0 if i == j else 0.0
        for k in range(m):
            for j in range(n):
                A[i, j] -= gain_T[k, i] * H[k, j]
    matrices.sandwich(A, P, P, scratch)
    matrices.product(R, gain_T, R_gain_T)
    for i in range(n):
        for j in range(i + 1):
            for k in range(m):
                P[i, j] += gain_T[k, i] * R_gain_T[k, j]
            P[j, i] = P[i, j]

    correction, surprise = scratch[0], 0.0
    for i in range(n):
        correction[i] = 0.0
    for k in range(m):
        surprise += residual[k] * column[k, 0]
        for i in range(n):
            correction[i] += gain_T[k, i] * residual[k]
    plus(layout, x, correction, x)
    return surprise


class Kalman:
    """Predicts with x+ = F(x, u) + w, and corrects with any linearised measurement.

    The filter's state is the model's, followed by `extra` blocks that follow a random walk. An
    extra block that is named as one of the model's parameters estimates that parameter; `sizes`
    gives its order of magnitude, if that is far from one.
    """

    prior: Belief  # What is believed before any measurement. Its owner sets this.

    def __init__(
        self, model: Model, extra: Sequence[Block] = (), sizes: Mapping[str, Any] = {}
    ) -> None:
        self.model = model
        self.space = StateSpace((*model.space.blocks.values(), *extra))
        targets: list[int] = []
        for block in extra:
            where = model.p_slices.get(block.name)
            targets += [model.nu + where.start + i if where else -1 for i in range(block.size)]
        self.targets: Indices = np.array(targets, dtype=np.int64)
        self._sizes = StateSpace(extra).per_axis({block.name: 1 for block in extra} | dict(sizes))
        n = self.space.tangent_size
        self._arguments = np.concatenate((np.zeros(model.nu), model.p))
        self._work = np.empty((discrete.WORK_ROWS + 1, self.space.size))
        self._squares = np.empty((3 + van_loan.WORK_MATRICES, n, n))
        self._F, self._scratch = self._squares[:2]
        self._space_for_correcting = functools.cache(
            lambda m: (np.empty((2, m, n)), np.empty((m, m)), np.empty((2, n, n)), np.empty((m, 1)))
        )

    def predict(self, belief: Belief, u: Array, density: Array, dt: float) -> Belief:
        """Hold u for dt [s]. `density` is the covariance a second of w, in tangent coordinates.

        If it is only the diagonal, the step itself is differentiated, impacts and all, and the
        noise is added by the trapezoid rule. That suits a free body's short steps.
        """
        model, x, P = self.model, belief.x.copy(), belief.P.copy()
        if density.ndim == 2:
            _predict(
                model.functions, self.space.layout, self.targets, self._sizes, self._arguments,
                u, density, dt, model.max_step, x, P, self._work, self._squares,
            )  # fmt: skip
            return make_belief((x, P))
        self._arguments[: model.nu] = u
        discrete.transition(
            model.functions, self.space.layout, belief.x, self._arguments, model.nu, self.targets,
            self._sizes, dt, model.max_step, discrete.RK4, x, self._F, self._work,
        )  # fmt: skip
        propagate(self._F, P, density, dt, self._scratch)
        return make_belief((x, P))

    def correct(self, belief: Belief, residual: Array, H: Array, R: Array) -> tuple[Belief, float]:
        """Return the posterior and the normalised innovation squared, which is NaN on failure."""
        x, P = belief.x.copy(), belief.P.copy()
        wide, S, square, column = self._space_for_correcting(len(residual))
        surprise = _correct(self.space.layout, x, P, residual, H, R, wide, S, square, column)
        return make_belief((x, P)), surprise

    def measure(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> tuple[Belief, float, int]:
        """As `correct`, for a signal. Also return the measurement's dimension."""
        residual, H, R = observation.linearize(signal, belief.x, u)
        return *self.correct(belief, residual, H, R), len(residual)

    def start(self, observation: Observation, signal: Any, u: Array) -> Belief | None:
        """Believe this measurement alone, unless that fails."""
        x = self.prior.x.copy()
        observation.guess(signal, x)
        P = observation.initial_covariance(signal, self.prior.P)
        posterior, surprise, _ = self.measure(Belief(x, P), observation, signal, u)
        if (
            observation.abrupt and surprise > _IMPOSSIBLE
        ):  # The next samples will show if it was so.
            return Belief(x, P)
        return None if math.isnan(surprise) else posterior

    def reopen(
        self, belief: Belief, observation: Observation, signal: Any, u: Array
    ) -> Belief | None:
        """Believe this measurement in all that it measures, and keep the rest."""
        wide = widened(belief, observation, signal, u, _REOPENED)
        posterior, surprise, _ = self.measure(wide, observation, signal, u)
        return None if math.isnan(surprise) else posterior

    def summary(self, belief: Belief) -> Belief:
        """Return a belief's mean and covariance, which is all that it is."""
        return belief
