"""Forward dynamics in O(n) by the articulated body algorithm (Featherstone, section 7.3).

In the world's coordinates an inertia passes to its parent without a transform. The first pass is
RNEA's at zero acceleration, so the other two need no velocity terms.
"""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import add, scale, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.crba import cholesky
from robot_dynamics.multibody.algorithms.rnea import outward
from robot_dynamics.multibody.algorithms.spatial import (
    Spatial,
    apply,
    axes,
    outer,
    plus,
    power,
    put_axes,
    put_spatial,
    spatial,
    step_along,
    turn,
    unturn,
)
from robot_dynamics.multibody.layout import INERTIA, OWN, A, F, S, axes_in, dofs_in

# The articulated inertia [[ANGULAR, MIXED], [MIXEDᵀ, LINEAR]]; then I S / D, and the acceleration
# that the joint would have if its parent had none.
_ANGULAR, _MIXED, _LINEAR, _GAIN, _ALONE = OWN, OWN + 6, OWN + 15, OWN + 21, OWN + 27
_ZERO = (0.0, 0.0, 0.0)


@inline
def start_rigid(work: Array) -> None:
    """Set each body's articulated inertia to its own, once it is weighed."""
    for i in range(1, len(work)):
        own = work[i]
        m, (hx, hy, hz) = own[INERTIA], vec(own, INERTIA + 1)
        put_spatial(own, _ANGULAR, spatial(own, INERTIA + 4))
        put_axes(own, _MIXED, ((0.0, hz, 0.0 - hy), (0.0 - hz, 0.0, hx), (hy, 0.0 - hx, 0.0)))
        put_spatial(own, _LINEAR, ((m, m, m), _ZERO))


@inline
def articulate(work: Array, i: int, above: int, rotor: float) -> tuple[float, Spatial]:
    """Hand the parent the inertia that an axis does not take up. Return its 1 / D and I S / D."""
    own, parent = work[i], work[above]
    axis = spatial(own, S)
    angular, mixed, linear = spatial(own, _ANGULAR), axes(own, _MIXED), spatial(own, _LINEAR)
    U = (
        add(apply(angular, axis[0]), turn(mixed, axis[1])),
        add(unturn(mixed, axis[0]), apply(linear, axis[1])),
    )
    inverse = 1.0 / (power(axis, U) + rotor)
    gain = scale(inverse, U[0]), scale(inverse, U[1])
    if above:
        angular = plus(angular, -1.0, outer(gain[0], U[0]))
        linear = plus(linear, -1.0, outer(gain[1], U[1]))
        put_spatial(parent, _ANGULAR, plus(spatial(parent, _ANGULAR), 1.0, angular))
        put_spatial(parent, _LINEAR, plus(spatial(parent, _LINEAR), 1.0, linear))
        (x, y, z), lost = axes(parent, _MIXED), scale(-1.0, gain[0])
        x = step_along(add(x, mixed[0]), U[1][0], lost)
        y = step_along(add(y, mixed[1]), U[1][1], lost)
        z = step_along(add(z, mixed[2]), U[1][2], lost)
        put_axes(parent, _MIXED, (x, y, z))
    return inverse, gain


@routine
def aba(tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array) -> None:
    """Write a = M⁻¹ (τ - C v - g + Jᵀ f), for w = (τ, f). No joint may mimic another."""
    outward(tree, links, q, v, w, 0, work)
    rows, dofs = axes_in(tree), dofs_in(tree)
    start_rigid(work)

    # Inward: each body hands its parent the inertia and force that its joint does not take up.
    for i in range(len(rows) - 1, 0, -1):
        own, above, dof = work[i], int(rows[i, at.PARENT]), int(rows[i, at.DOF])
        inverse, gain = articulate(work, i, above, dofs[dof, at.ROTOR])
        force, parent = spatial(own, F), work[above]
        left = w[dof] - power(spatial(own, S), force)
        put_spatial(own, _GAIN, gain)
        own[_ALONE] = inverse * left
        put_spatial(parent, F, plus(spatial(parent, F), 1.0, plus(force, left, gain)))

    # Outward: A is now what the joints' accelerations add.
    put_spatial(work[0], A, (_ZERO, _ZERO))
    for i in range(1, len(rows)):
        own, carried = work[i], spatial(work[int(rows[i, at.PARENT])], A)
        acceleration = own[_ALONE] - power(carried, spatial(own, _GAIN))
        out[int(rows[i, at.DOF])] = acceleration
        put_spatial(own, A, plus(carried, acceleration, spatial(own, S)))


@inline
def accelerate(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """As `aba`, for any robot. Mimic joints close loops, so they take the Cholesky route."""
    if tree[at.COUPLED]:
        cholesky(tree, links, q, v, w, work, out)
    else:
        aba(tree, links, q, v, w, work, out)
