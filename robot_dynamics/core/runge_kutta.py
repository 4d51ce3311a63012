"""The classical Runge-Kutta method of fourth order, for any model function."""

from __future__ import annotations

from robot_dynamics.core.jit import Array, call, inline

# For each stage: the share of the step at which it samples, along the slope of the stage before,
# and its weight in sixths.
STAGES = ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0))
_LATER_STAGES = STAGES[1:]


@inline
def runge_kutta(derivative: int, x: Array, u: Array, p: Array, dt: float, work: Array) -> None:
    """Move x on by one step of dt [s]. Overwrites rows 0 to 2 of `work`."""
    n = len(x)
    slope, total, stage = work[0][:n], work[1], work[2][:n]
    call(derivative, x, u, p, slope)
    for i in range(n):
        total[i] = slope[i]
    for share, weight in _LATER_STAGES:
        for i in range(n):
            stage[i] = x[i] + share * dt * slope[i]
        call(derivative, stage, u, p, slope)
        for i in range(n):
            total[i] += weight * slope[i]
    for i in range(n):
        x[i] += dt / 6.0 * total[i]
