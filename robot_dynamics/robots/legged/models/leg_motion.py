"""From the motion of a foot to that of its leg's joints."""

from __future__ import annotations

from robot_dynamics.core.geometry.vectors import Vec, add
from robot_dynamics.core.jit import Array, inline, kernel
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.spatial import (
    Axes,
    apply,
    at_point,
    inverted,
    outer,
    plus,
    spatial,
    unturn,
)
from robot_dynamics.robots.legged.models.legs import JOINTS


@inline
def jacobian(leg: Array, work: Array, p: Vec) -> Axes:
    """Return how the point p moves with each of a leg's joints."""
    return (
        at_point(spatial(work[int(leg[JOINTS])], at.S), p),
        at_point(spatial(work[int(leg[JOINTS + 1])], at.S), p),
        at_point(spatial(work[int(leg[JOINTS + 2])], at.S), p),
    )


@inline
def joint_motion(J: Axes, motion: Vec, height: float) -> Vec:
    """Return J⁻¹ times a foot's motion, damped so that a straight leg asks for nothing wild."""
    floor = (0.03 * height) ** 2
    square = plus(outer(J[0], J[0]), 1.0, plus(outer(J[1], J[1]), 1.0, outer(J[2], J[2])))
    return unturn(J, apply(inverted((add(square[0], (floor, floor, floor)), square[1])), motion))


@kernel
def leave_feet(
    tree: Array, legs: Array, height: float, joints: Array, twist: Array, speeds: Array
) -> None:
    """Add to the joints' speeds what leaves the feet still while the base has this twist."""
    axes, n = at.axes_in(tree), len(joints)
    work, rows = scratch(0.0, len(axes), at.WORK_SIZE), scratch(0.0, 2, 7 + n)
    q, v = rows[0], rows[1]
    for i in range(7):
        q[i] = 1.0 * (i == 6)
    for i in range(6):
        v[i] = twist[i]
    for i in range(n):
        q[7 + i], v[6 + i] = joints[i], 0.0
    kinematics.place(tree, q, work)
    kinematics.move(tree, v, work)
    for leg in range(4):
        row = legs[leg]
        p = kinematics.frame(row, work)[1]
        carried = at_point(spatial(work[int(row[at.CARRIER])], at.V), p)
        rates = joint_motion(jacobian(row, work, p), carried, height)
        for k in range(3):
            speeds[int(axes[int(row[JOINTS + k]), at.DOF]) - 6] -= rates[k]
    release(work)
    release(rows)
