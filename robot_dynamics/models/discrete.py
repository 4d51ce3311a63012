"""The discrete step x+ = F(x, u, p, dt) and its Jacobians, written once for every model.

`functions` holds the addresses of a model's derivative and constraint, and `layout` is that of its
state space. `work` is scratch of WORK_ROWS rows, each at least as long as the state.
"""

from __future__ import annotations

import math

from robot_dynamics.core.geometry.rotations import normalize, put_quat, quat
from robot_dynamics.core.geometry.space import ROTATION, minus, plus
from robot_dynamics.core.jit import Array, Indices, call, inline, kernel
from robot_dynamics.core.rows import copy
from robot_dynamics.core.runge_kutta import runge_kutta

EULER, RK4, SEMI_IMPLICIT = 0, 1, 2
METHODS = {"euler": EULER, "semi_implicit": SEMI_IMPLICIT, "rk4": RK4}
DERIVATIVE, CONSTRAINT = 0, 1
WORK_ROWS = 9

# Near the cube root of the machine epsilon, where a central difference is most accurate.
PERTURBATION = 1e-5


@inline
def _integrate(
    functions: Indices,
    layout: Indices,
    x: Array,
    u: Array,
    p: Array,
    dt: float,
    method: int,
    work: Array,
) -> None:
    """Move x along its derivative for dt. Overwrites rows 0 to 2 of `work`."""
    n, derivative = len(x), functions[DERIVATIVE]
    slope = work[0][:n]
    if method == EULER:
        call(derivative, x, u, p, slope)
        for i in range(n):
            x[i] += dt * slope[i]
    elif method == SEMI_IMPLICIT:  # Velocities first, then the configuration at the new ones.
        for configuration in range(2):
            call(derivative, x, u, p, slope)
            for run in range(len(layout)):
                if layout[run, 4] == configuration:
                    for i in range(layout[run, 1], min(n, layout[run, 1] + layout[run, 3])):
                        x[i] += dt * slope[i]
    else:
        runge_kutta(derivative, x, u, p, dt, work)
    for block in range(len(layout)):
        if layout[block, 0] == ROTATION:
            put_quat(x, layout[block, 1], normalize(quat(x, layout[block, 1])))


@kernel
def advance(
    functions: Indices,
    layout: Indices,
    x: Array,
    u: Array,
    p: Array,
    dt: float,
    max_step: float,
    method: int,
    work: Array,
) -> None:
    """Set x = F(x, u, p, dt), in equal steps of at most `max_step`. Overwrites rows 0 to 3."""
    steps = max(1, math.ceil(dt / max_step - 1e-9))
    before = work[3][: len(x)]
    for _ in range(steps):
        copy(x, before)
        _integrate(functions, layout, x, u, p, dt / steps, method, work)
        if functions[CONSTRAINT]:
            call(functions[CONSTRAINT], before, u, p, x)


@kernel
def transition(
    functions: Indices,
    layout: Indices,
    z: Array,
    arguments: Array,
    nu: int,
    targets: Indices,
    sizes: Array,
    dt: float,
    max_step: float,
    method: int,
    z_next: Array,
    F: Array,
    work: Array,
) -> None:
    """Step the extended state z = (x, extra), and set F = ∂z_next/∂z in tangent coordinates.

    `arguments` is u followed by p. Extra coordinate i stays constant and stands in for
    `arguments[targets[i]]`, or for nothing if that is negative. So one pass gives A, and also B or
    the sensitivity to parameters. `sizes[i]` is its order of magnitude. `layout` is that of z.
    Overwrites `work` and those arguments.
    """
    n, extra = len(z), len(targets)
    nx, size = n - extra, len(F)
    u, p = arguments[:nu], arguments[nu:]
    d, column, ahead, behind = work[4], work[5], work[6][:n], work[7][:n]
    for j in range(size):
        d[j] = 0.0
    for j in range(size + 1):  # The last pass perturbs nothing.
        if size - extra <= j < size and targets[j - size + extra] < 0:
            for i in range(size):
                F[i, j] = 1.0 if i == j else 0.0
            continue
        step = PERTURBATION * (sizes[j - size + extra] if size - extra <= j < size else 1.0)
        for side in range(2 if j < size else 1):
            moved = z_next if j == size else behind if side else ahead
            if j < size:
                d[j] = -step if side else step
            plus(layout, z, d, moved)
            for i in range(extra):
                if targets[i] >= 0:
                    arguments[targets[i]] = moved[nx + i]
            advance(functions, layout, moved[:nx], u, p, dt, max_step, method, work)
        if j < size:
            d[j] = 0.0
            minus(layout, ahead, behind, column)
            for i in range(size):
                F[i, j] = column[i] / (2.0 * step)


@kernel
def linearizations(
    functions: Indices,
    layout: Indices,
    xs: Array,
    us: Array,
    arguments: Array,
    targets: Indices,
    sizes: Array,
    dt: float,
    max_step: float,
    method: int,
    ends: Array,
    F: Array,
    work: Array,
) -> None:
    """Set ends[k] to (F(xs[k], us[k]), us[k]), and F[k] to [[A, B], [0, I]] there.

    `layout` is that of (x, u), `targets` counts the inputs, and `arguments` ends with p.
    """
    nx, nu = xs.shape[1], us.shape[1]
    z = work[8][: nx + nu]
    for k in range(len(us)):
        copy(xs[k], z)
        copy(us[k], z[nx:])
        transition(
            functions, layout, z, arguments, nu, targets, sizes,
            dt, max_step, method, ends[k], F[k], work,
        )  # fmt: skip


@kernel
def derivatives(functions: Indices, xs: Array, us: Array, p: Array, out: Array) -> None:
    """Set out[b] = f(xs[b], us[b], p)."""
    for b in range(len(xs)):
        call(functions[DERIVATIVE], xs[b], us[b], p, out[b])


@kernel
def rollouts(
    functions: Indices,
    layout: Indices,
    xs: Array,
    us: Array,
    p: Array,
    dt: float,
    max_step: float,
    method: int,
    work: Array,
) -> None:
    """Fill xs, shape (batch, n + 1, nx), on from xs[:, 0] under us, shape (batch, n, nu)."""
    for b in range(us.shape[0]):
        for k in range(us.shape[1]):
            copy(xs[b, k], xs[b, k + 1])
            advance(functions, layout, xs[b, k + 1], us[b, k], p, dt, max_step, method, work)


@kernel
def linear_rollouts(A: Array, B: Array, xs: Array, us: Array) -> None:
    """As `rollouts`, for x+ = A x + B u."""
    for b in range(us.shape[0]):
        for k in range(us.shape[1]):
            for i in range(len(A)):
                total = 0.0
                for j in range(len(A)):
                    total += A[i, j] * xs[b, k, j]
                for j in range(B.shape[1]):
                    total += B[i, j] * us[b, k, j]
                xs[b, k + 1, i] = total
