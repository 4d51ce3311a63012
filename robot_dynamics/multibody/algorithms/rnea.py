"""Inverse dynamics by the recursive Newton-Euler algorithm (Featherstone, section 5.3)."""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import add, cross, scale, vec
from robot_dynamics.core.jit import Array, inline, routine
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.kinematics import place, weigh
from robot_dynamics.multibody.algorithms.spatial import (
    at_point,
    axes,
    cross_force,
    cross_motion,
    momentum,
    plus,
    power,
    put_spatial,
    spatial,
    turn,
)
from robot_dynamics.multibody.layout import INERTIA, A, F, P, R, S, V, axes_in, dofs_in

_ZERO = (0.0, 0.0, 0.0)


@inline
def _add_armature(armature: float, body: Array) -> None:
    """Add the force ω × (armature v) at a floating body's origin.

    A free joint's armature resists the acceleration in the world, which is v' + ω × v.
    """
    velocity, p = spatial(body, V), vec(body, P)
    force = scale(armature, cross(velocity[0], at_point(velocity, p)))
    put_spatial(body, F, plus(spatial(body, F), 1.0, (cross(p, force), force)))


@routine
def outward(tree: Array, links: Array, q: Array, v: Array, w: Array, n: int, work: Array) -> None:
    """Place and weigh the bodies, and set V, A, and the force F that each one needs.

    The first n values of w are the accelerations, where n is nv or zero. Its last ones are a force
    and a torque at the origin of each of `links`.
    """
    place(tree, q, work)
    weigh(tree, work)
    rows = axes_in(tree)
    put_spatial(work[0], V, (_ZERO, _ZERO))
    put_spatial(work[0], A, (_ZERO, (0.0, 0.0, tree[at.GRAVITY])))  # Gravity, as a rising world.
    put_spatial(work[0], F, (_ZERO, _ZERO))
    for i in range(1, len(rows)):
        own, parent, dof = work[i], work[int(rows[i, at.PARENT])], int(rows[i, at.DOF])
        axis, carried, acceleration = spatial(own, S), spatial(parent, V), spatial(parent, A)
        velocity = plus(carried, v[dof], axis)
        if n:
            acceleration = plus(acceleration, w[dof], axis)
        if rows[i, at.KIND] < at.FREE:  # Over a floating body's six axes this adds up to zero.
            if rows[i, at.KIND] > at.BALL:  # So do the terms among the axes of a ball joint.
                carried = spatial(
                    work[int(rows[i + at.BALL - int(rows[i, at.KIND]), at.PARENT])], V
                )
            acceleration = plus(acceleration, v[dof], cross_motion(carried, axis))
        put_spatial(own, V, velocity)
        put_spatial(own, A, acceleration)
        swirl = cross_force(velocity, momentum(own, INERTIA, velocity))
        put_spatial(own, F, plus(momentum(own, INERTIA, acceleration), 1.0, swirl))
        if rows[i, at.KIND] == at.FREE + 5 and dofs_in(tree)[dof, at.ROTOR]:
            _add_armature(dofs_in(tree)[dof, at.ROTOR], own)
    for k in range(len(links)):
        own = work[int(links[k, at.CARRIER])]
        force, torque = spatial(w, len(w) - 6 * (len(links) - k))
        p = add(vec(own, P), turn(axes(own, R), vec(links[k], at.LINK_ORIGIN)))
        moment = add(torque, cross(p, force))
        put_spatial(own, F, plus(spatial(own, F), -1.0, (moment, force)))


@routine
def inward(tree: Array, work: Array, tau: Array) -> None:
    """Make F the force on each subtree, and add each axis's share of it to tau."""
    rows = axes_in(tree)
    for i in range(len(rows) - 1, 0, -1):
        force, parent = spatial(work[i], F), work[int(rows[i, at.PARENT])]
        tau[int(rows[i, at.DOF])] += power(spatial(work[i], S), force)
        put_spatial(parent, F, plus(spatial(parent, F), 1.0, force))


@inline
def rnea(tree: Array, links: Array, q: Array, v: Array, w: Array, work: Array, out: Array) -> None:
    """Write τ = M a + C v + g - Jᵀ f, for w = (a, f)."""
    dofs = dofs_in(tree)
    outward(tree, links, q, v, w, len(dofs), work)
    for i in range(len(dofs)):
        out[i] = dofs[i, at.ROTOR] * w[i]
    inward(tree, work, out)
