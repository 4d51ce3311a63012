"""How a small error in a spinning body's rotation and rate evolves over one step."""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import Vec, cross, over, sub, times
from robot_dynamics.core.jit import Array, routine

AXES = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
_SERIES_TERMS = 9  # Exact to 1e-12 at up to 10 rad/s.


@routine
def discretise_rotation(w_B: Vec, J: Vec, dt: float, work: Array) -> None:
    """Discretise (δθ, δω)' = M (δθ, δω) about the body rate w_B, exactly, by the series of exp.

    Sets work[0] = exp(M dt) and work[1] = ∫ exp(M t) dt, each (6, 6). Overwrites 2 to 4.
    """
    flow, integral, M, term, following = work[0], work[1], work[2], work[3], work[4]
    for j in range(3):
        axis = AXES[j]
        turning = cross(axis, w_B)
        gyroscopic = over(sub(cross(times(J, w_B), axis), cross(w_B, times(J, axis))), J)
        for i in range(3):
            M[i, j], M[i, 3 + j] = turning[i], axis[i]
            M[3 + i, j], M[3 + i, 3 + j] = 0.0, gyroscopic[i]
    for i in range(6):
        for j in range(6):
            term[i, j] = flow[i, j] = 1.0 * (i == j)
            integral[i, j] = dt * (i == j)
    for n in range(1, _SERIES_TERMS + 1):
        for i in range(6):
            for j in range(6):
                total = 0.0
                for k in range(6):
                    total += M[i, k] * term[k, j]
                following[i, j] = total
        for i in range(6):
            for j in range(6):
                term[i, j] = following[i, j] * dt / n
                flow[i, j] += term[i, j]
                integral[i, j] += term[i, j] * dt / (n + 1)
