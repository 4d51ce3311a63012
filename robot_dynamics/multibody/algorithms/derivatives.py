"""Analytic derivatives of the dynamics, and the Coriolis matrix.

This follows Singh, Russell and Wensing, "Efficient analytical derivatives of rigid-body dynamics
using spatial vector algebra" (2022), with their 2 B m written as İ m + m ×* (I v). A floating
body's pose is perturbed in its own frame, as its velocity is given, and so is a ball joint's child.
"""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import cross, dot, put, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.core.lanes import release, scratch, table
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.aba import accelerate
from robot_dynamics.multibody.algorithms.crba import composite, factor, solve
from robot_dynamics.multibody.algorithms.rnea import outward
from robot_dynamics.multibody.algorithms.spatial import (
    INERTIA_SIZE,
    Spatial,
    accumulate,
    cross_force,
    cross_motion,
    momentum,
    outer,
    plus,
    power,
    put_spatial,
    spatial,
)
from robot_dynamics.multibody.layout import INERTIA, OWN, A, F, S, V, axes_in

# A subtree's İ and momentum; an axis's first and second rate as its parent carries it; and what
# its speed adds to the accelerations below it.
_RATE, _MOMENTUM, _FIRST, _SECOND, _BY_SPEED = OWN, OWN + 10, OWN + 16, OWN + 22, OWN + 28


@inline
def _set_rate(own: Array) -> None:
    """Set İ = v ×* I - I v×, which is an inertia without mass, and I v."""
    w, u = spatial(own, V)
    h, total = vec(own, INERTIA + 1), momentum(own, INERTIA, (w, u))
    (xx, yy, zz), (xy, xz, yz) = spatial(own, INERTIA + 4)
    x, y, z = cross(w, (xx, xy, xz)), cross(w, (xy, yy, yz)), cross(w, (xz, yz, zz))
    k = 2.0 * dot(h, u)
    J = (2.0 * x[0] + k, 2.0 * y[1] + k, 2.0 * z[2] + k), (x[1] + y[0], x[2] + z[0], y[2] + z[1])
    own[_RATE] = 0.0
    put(own, _RATE + 1, total[1])
    put_spatial(own, _RATE + 4, plus(plus(J, -1.0, outer(h, u)), -1.0, outer(u, h)))
    put_spatial(own, _MOMENTUM, total)


@inline
def _response(own: Array, velocity: Spatial, acceleration: Spatial) -> Spatial:
    """Return how the force on a subtree changes with the motion of all of it."""
    swirl = plus(
        momentum(own, _RATE, velocity), 1.0, cross_force(velocity, spatial(own, _MOMENTUM))
    )
    return plus(swirl, 1.0, momentum(own, INERTIA, acceleration))


@inline
def _joint_of(rows: Array, i: int) -> tuple[int, int]:
    """Return the first and the last of the axes that move as one with this one."""
    kind = int(rows[i, at.KIND])
    if kind >= at.FREE:
        return i + at.FREE - kind, i + at.FREE + 5 - kind
    return (i + at.BALL - kind, i + at.BALL + 2 - kind) if kind >= at.BALL else (i, i)


@inline
def _add_armature(tree: Array, v: Array, coriolis: bool, by_v: Array) -> None:
    """Add the share of each free joint's force ω × (armature v), which no pose changes."""
    for first in range(0, 6 * int(tree[at.FLOATING]), 6):
        armature = at.dofs_in(tree)[first, at.ROTOR]
        by_linear, by_angular = (2.0 * armature, 0.0) if coriolis else (armature, armature)
        for axis in range(3):
            i, j, k = first + axis, first + (axis + 1) % 3, first + (axis + 2) % 3
            by_v[i, k] += by_linear * v[j + 3]
            by_v[i, j] -= by_linear * v[k + 3]
            by_v[i, j + 3] += by_angular * v[k]
            by_v[i, k + 3] -= by_angular * v[j]


@routine
def _differentiate(tree: Array, v: Array, coriolis: bool, work: Array, out: Array) -> None:
    """After RNEA's outward pass, set the square tables ∂τ/∂q, ∂τ/∂v and M that `out` holds.

    With `coriolis` the second is 2 C, which differs from ∂τ/∂v only for floating and ball joints.
    """
    rows, nv = axes_in(tree), int(tree[at.NV])
    by_q, by_v = table(out, 0, nv, nv), table(out, nv * nv, nv, nv)
    for i in range(2 * nv * nv):
        out[i] = 0.0
    _add_armature(tree, v, coriolis, by_v)
    for i in range(1, len(rows)):
        own, (start, end) = work[i], _joint_of(rows, i)
        parent, body, axis = work[int(rows[start, at.PARENT])], work[end], spatial(own, S)
        first, rate = cross_motion(spatial(parent, V), axis), cross_motion(spatial(body, V), axis)
        second = cross_motion(spatial(parent, A), axis)
        put_spatial(own, _FIRST, first)
        put_spatial(own, _SECOND, plus(second, 1.0, cross_motion(spatial(parent, V), first)))
        put_spatial(own, _BY_SPEED, plus(rate, 1.0, rate if coriolis else first))
        _set_rate(own)
    composite(tree, work, table(out, 2 * nv * nv, nv, nv))

    for i in range(len(rows) - 1, 0, -1):
        own, dof, axis = work[i], int(rows[i, at.DOF]), spatial(work[i], S)
        # What this axis does to the force on its subtree, and what it feels of such a force.
        from_q = _response(own, spatial(own, _FIRST), spatial(own, _SECOND))
        start = _joint_of(rows, i)[0]
        from_v = _response(own, axis, spatial(own, _BY_SPEED))
        inertial = momentum(own, INERTIA, axis)
        swirling = plus(
            momentum(own, _RATE, axis), -1.0, cross_force(axis, spatial(own, _MOMENTUM))
        )
        j = i
        while j:
            above, other = work[j], int(rows[j, at.DOF])
            theirs = spatial(above, S)
            by_q[dof, other] += power(spatial(above, _FIRST), swirling)
            by_q[dof, other] += power(spatial(above, _SECOND), inertial)
            by_v[dof, other] += power(theirs, swirling) + power(spatial(above, _BY_SPEED), inertial)
            if j != i:
                by_q[other, dof] += power(theirs, from_q)
                by_v[other, dof] += power(theirs, from_v)
            if j == start:  # The force turns with the subtree, and the axes further up do not.
                from_q = plus(from_q, 1.0, cross_force(axis, spatial(own, F)))
            j = int(rows[j, at.PARENT])
        if rows[i, at.PARENT]:
            parent = work[int(rows[i, at.PARENT])]
            accumulate(own, parent, F, 6)
            accumulate(own, parent, _RATE, INERTIA_SIZE + 6)


@inline
def inverse_derivatives(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """Write ∂τ/∂q, ∂τ/∂v and ∂τ/∂a at the acceleration w."""
    outward(tree, links, q, v, w, len(v), work)
    _differentiate(tree, v, False, work, out)


@inline
def coriolis(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """Write the C for which Ṁ - 2 C is skew-symmetric."""
    all_three = scratch(0.0, 3, len(out))
    outward(tree, links, q, v, w, 0, work)
    _differentiate(tree, v, True, work, table(all_three, 0, 1, all_three.size)[0])
    for i in range(len(out)):
        out[i] = 0.5 * all_three[1, i]
    release(all_three)


@routine
def forward_derivatives(
    tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array
) -> None:
    """Write ∂a/∂q, ∂a/∂v and ∂a/∂τ at the torque w."""
    nv = len(v)
    memory = scratch(work[0, 0], nv + 1, nv)
    L, a = memory[:nv], memory[nv]
    accelerate(tree, links, q, v, w, work, a)
    inverse_derivatives(tree, links, q, v, a, work, out)
    stacked = table(out, 0, 3 * nv, nv)
    for i in range(nv):
        for j in range(nv):
            L[i, j], stacked[2 * nv + i, j] = stacked[2 * nv + i, j], 1.0 * (i == j)
    for i in range(2 * nv * nv):
        out[i] *= -1.0
    factor(tree, L)
    for k in range(3):
        solve(tree, L, table(out, k * nv * nv, nv, nv))
    release(memory)
