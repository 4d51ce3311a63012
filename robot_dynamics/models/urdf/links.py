"""The frames of a tree's links."""

from __future__ import annotations

from robot_dynamics.core.geometry.poses import flat_pose
from robot_dynamics.core.geometry.rotations import put_quat
from robot_dynamics.core.geometry.vectors import put, sub, vec
from robot_dynamics.core.jit import Array
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.models.frames import ORIENTATION, POSITION, SPIN, VELOCITY, Link
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import motion
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.spatial import at_point, quaternion_of, spatial, unturn
from robot_dynamics.multibody.tree import Tree, pose_in


def link_of(tree: Tree, name: str, base: str) -> Link:
    """Return how to find a link. One that is fixed to a floating base needs no kinematics."""
    row = tree.link(name)
    if base in tree.bodies and row[at.CARRIER] == tree.links[base][at.CARRIER]:
        return Link(flat_pose(pose_in(row)).tolist())
    return Link(function=_odometry, array=row.tolist())


def _odometry(x: Array, link: Array, tree: Array, out: Array) -> None:
    work, memory = scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE), scratch(0.0, 2, len(x))
    motion.unpack(tree, x, memory[0], memory[1])
    kinematics.place(tree, memory[0], work)
    kinematics.move(tree, memory[1], work)
    (R_WL, p), twist = kinematics.frame(link, work), spatial(work[int(link[at.CARRIER])], at.V)
    put(out, POSITION, sub(p, vec(work[0], at.P)))
    put_quat(out, ORIENTATION, quaternion_of(R_WL))
    put(out, VELOCITY, unturn(R_WL, at_point(twist, p)))
    put(out, SPIN, unturn(R_WL, twist[0]))
    release(work)
    release(memory)
