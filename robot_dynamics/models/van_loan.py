"""The step of x' = A x + w: F = e^{A dt}, and the noise's covariance Q = ∫ e^{At} Qc e^{Aᵀt} dt.

Van Loan (1978) reads both off the exponential of [[-A, Qc], [0, Aᵀ]] dt. This sums that
exponential's series block by block over a short step, and doubles the step. It never forms
e^{-A dt}, which overflows for a stiff model.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry import matrices
from robot_dynamics.core.jit import Array, kernel

WORK_MATRICES = 4
_SHORT = 1.0  # ‖A‖ h for the series
_MAX_TERMS, _MAX_DOUBLINGS = 30, 60


@kernel
def van_loan(
    A: Array, Qc: Array, dt: float, tolerance: float, F: Array, Q: Array, work: Array
) -> None:
    """Set F and Q, to a relative tolerance. `work` holds WORK_MATRICES matrices of their size."""
    n, power, term, product, other = len(A), work[0], work[1], work[2], work[3]
    size = 0.0
    for i in range(n):
        row = 0.0
        for j in range(n):
            row += abs(A[i, j])
        size = max(size, row * dt)
    doublings = min(math.ceil(math.log2(size / _SHORT)), _MAX_DOUBLINGS) if size > _SHORT else 0
    h = dt * 0.5**doublings

    # F(h) = Σ (A h)^k / k!, and Q(h) = Σ h^(k+1) / (k+1)! L^k(Qc), where L(X) = A X + X Aᵀ.
    for i in range(n):
        for j in range(n):
            Q[i, j] = term[i, j] = h * Qc[i, j]
            power[i, j] = h * A[i, j]
            F[i, j] = power[i, j] + (i == j)
    for k in range(2, _MAX_TERMS):
        scale = h / k
        last_power = last_term = whole = 0.0
        for i in range(n):  # Both products in one pass over the entries of A that are not zero.
            for j in range(n):
                product[i, j] = other[i, j] = 0.0
            for m in range(n):
                a = scale * A[i, m]
                if a != 0.0:
                    for j in range(n):
                        product[i, j] += a * term[m, j]
                        other[i, j] += a * power[m, j]
        for i in range(n):
            for j in range(n):
                power[i, j], term[i, j] = other[i, j], product[i, j] + product[j, i]
                F[i, j] += power[i, j]
                Q[i, j] += term[i, j]
                last_power = max(last_power, abs(power[i, j]))
                last_term = max(last_term, abs(term[i, j]))
            whole += Q[i, i]
        if k > 2 and last_power <= tolerance and last_term <= tolerance * whole:
            break

    for _ in range(doublings):  # Q(2h) = Q(h) + F(h) Q(h) F(h)ᵀ
        matrices.sandwich(F, Q, term, power)
        matrices.product(F, F, product)
        for i in range(n):
            for j in range(n):
                Q[i, j] += term[i, j]
                F[i, j] = product[i, j]
