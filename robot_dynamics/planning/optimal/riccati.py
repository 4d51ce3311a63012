"""The Riccati recursion over a horizon, with limits on the input.

It minimises Σ ½ xᵀ diag(Q) x + qᵀ x + ½ uᵀ diag(R) u + rᵀ u, subject to x+ = A x + B u + c, as in
Tassa, Mansard and Todorov, "Control-limited differential dynamic programming" (2014).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, inline, kernel

_SWEEPS = 60


class Policy(NamedTuple):
    """u = k + K x at each step."""

    k: Array  # (n, nu)
    K: Array  # (n, nu, tangent size)
    decrease: float  # Of the cost, if the linear model holds. NaN if there is no policy.


@inline
def _solve_free(H: Array, free: Array, L: Array, out: Array) -> bool:
    """Overwrite `out` with H⁻¹ out over the inputs that are free, and zero for the others."""
    for i in range(len(H)):
        for j in range(len(H)):
            L[i, j] = H[i, j] if free[i] * free[j] else 1.0 * (i == j)
        for j in range(out.shape[1]):
            out[i, j] *= free[i]
    if not matrices.cholesky(L):
        return False
    matrices.solve(L, out)
    return True


@kernel
def _backward(
    AB: Array,
    c: Array,
    weights: Array,
    gradients: Array,
    bounds: Array,
    damping: float,
    curvature: Array,
    V: Array,
    v: Array,
    policy: Array,
    H: Array,
    work: Array,
    small: Array,
) -> float:
    """Fill policy[t] = [K, k]. V and v start as the final cost's Hessian and gradient."""
    n, size = len(v), len(H)
    m = size - n
    VAB, g, ahead, free, step = work[:n], work[n], work[n + 1], work[n + 2], work[n + 3]
    Huu, L, decrease = small[0], small[1], 0.0
    for t in range(len(AB) - 1, -1, -1):
        # The cost to go as a quadratic in (x, u): Hessian H and gradient g.
        F, feedback = AB[t], policy[t]
        matrices.product(V, F, VAB)
        for i in range(n):
            ahead[i] = v[i]
            for j in range(n):
                ahead[i] += V[i, j] * c[t, j]
        for i in range(size):
            g[i] = gradients[t, i]
            for j in range(size):
                H[i, j] = weights[t, i] * (i == j)
            for k in range(n):
                g[i] += F[k, i] * ahead[k]
                for j in range(size):
                    H[i, j] += F[k, i] * VAB[k, j]
            for j in range(n if i < n and len(curvature) else 0):
                H[i, j] += curvature[t, i, j]

        # Its minimum over u. If that breaks a limit, coordinate descent finds the limits that bind.
        for i in range(m):
            for j in range(m):
                Huu[i, j] = H[n + i, n + j] + damping * weights[t, n + i] * (i == j)
            free[i] = 1.0
        for attempt in range(2):
            for i in range(m):
                for j in range(n):
                    feedback[i, j] = -H[n + i, j]
                feedback[i, n] = -g[n + i]
            if not _solve_free(Huu, free, L, feedback):
                return math.nan
            inside = True
            for i in range(m if attempt == 0 else 0):
                step[i] = clamp(feedback[i, n], bounds[t, 0, i], bounds[t, 1, i])
                inside &= step[i] == feedback[i, n]
            if inside:
                break
            for _ in range(_SWEEPS if m > 1 else 1):
                for i in range(m):
                    slope = g[n + i]
                    for j in range(m):
                        slope += Huu[i, j] * step[j]
                    wanted = step[i] - slope / Huu[i, i]
                    step[i] = clamp(wanted, bounds[t, 0, i], bounds[t, 1, i])
                    free[i] = step[i] == wanted

        # The cost to go under that feedback.
        for i in range(m):
            feedback[i, n] = step[i]
        for i in range(m):
            for j in range(n + 1):
                VAB[0, j] = g[n + i] if j == n else H[n + i, j]
                for k in range(m):
                    VAB[0, j] += H[n + i, n + k] * feedback[k, j]
            decrease -= 0.5 * step[i] * (VAB[0, n] + g[n + i])
            for j in range(n):
                g[j] += feedback[i, j] * VAB[0, n] + H[n + i, j] * step[i]
                for k in range(n):
                    H[j, k] += feedback[i, j] * VAB[0, k] + H[n + i, j] * feedback[i, k]
        for i in range(n):
            v[i] = g[i]
            for j in range(n):
                V[i, j] = 0.5 * (H[i, j] + H[j, i])
    return decrease


def backward(
    AB: Array,
    c: Array,
    weights: Array,
    gradients: Array,
    final: tuple[Array, Array],
    bounds: Array,
    damping: float,
    curvature: Array,
) -> Policy:
    """Solve for steps [A, B] and offsets c.

    A row of `weights` is (Q, R), one of `gradients` is (q, r), and one of `bounds` the lowest and
    highest u. `final` is the last state's Hessian and gradient. `damping` adds that much of R,
    and `curvature`, unless empty, a whole matrix to each step's Q.
    """
    steps, n, size = AB.shape
    policy = np.zeros((steps, size - n, n + 1))
    decrease = _backward(
        AB, c, weights, gradients, bounds, damping, curvature, final[0].copy(), final[1].copy(),
        policy, np.empty((size, size)), np.empty((n + 4, size)), np.empty((2, size - n, size - n)),
    )  # fmt: skip
    return Policy(policy[:, :, n].copy(), policy[:, :, :n].copy(), decrease)
