"""The frames of a tree's links."""

from __future__ import annotations

from robot_dynamics.core.geometry.poses import flat_pose
from robot_dynamics.core.geometry.rotations import Quat, normalize, put_quat
from robot_dynamics.core.geometry.vectors import put, sub, vec
from robot_dynamics.core.jit import Array, inline
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.models.frames import ORIENTATION, POSITION, SPIN, VELOCITY, Link
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.spatial import Axes, at_point, spatial, unturn
from robot_dynamics.multibody.tree import Tree, pose_in


def link_of(tree: Tree, name: str, base: str) -> Link:
    """Return how to find a link. One that is fixed to a floating base needs no kinematics."""
    row = tree.link(name)
    if base in tree.bodies and row[at.CARRIER] == tree.links[base][at.CARRIER]:
        return Link(flat_pose(pose_in(row)).tolist())
    return Link(function=_odometry, array=row.tolist())


@inline
def _quaternion(R: Axes) -> Quat:
    """Return a rotation's quaternion, from the largest row of 4 q qᵀ, as `flat_pose` does."""
    x, y, z = R
    trace = x[0] + y[1] + z[2]
    largest = max(x[0], y[1], z[2], trace)
    if largest == x[0]:
        q = 1.0 + 2.0 * x[0] - trace, x[1] + y[0], x[2] + z[0], y[2] - z[1]
    elif largest == y[1]:
        q = x[1] + y[0], 1.0 + 2.0 * y[1] - trace, y[2] + z[1], z[0] - x[2]
    elif largest == z[2]:
        q = x[2] + z[0], y[2] + z[1], 1.0 + 2.0 * z[2] - trace, x[1] - y[0]
    else:
        q = y[2] - z[1], z[0] - x[2], x[1] - y[0], 1.0 + trace
    return normalize(q)


def _odometry(x: Array, link: Array, tree: Array, out: Array) -> None:
    work, memory = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), scratch(0.0, 2, len(x))
    motion.unpack(tree, x, memory[0], memory[1])
    kinematics.place(tree, memory[0], work)
    kinematics.move(tree, memory[1], work)
    (R_WL, p), twist = kinematics.frame(link, work), spatial(work[int(link[at.CARRIER])], at.V)
    put(out, POSITION, sub(p, vec(work[0], at.P)))
    put_quat(out, ORIENTATION, _quaternion(R_WL))
    put(out, VELOCITY, unturn(R_WL, at_point(twist, p)))
    put(out, SPIN, unturn(R_WL, twist[0]))
    release(work)
    release(memory)
