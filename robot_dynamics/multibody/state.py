"""A tree's state x, as `motion` lays it out, and sample poses from which defaults are derived."""

from __future__ import annotations

import contextlib
import math

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, unrotate
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.motion import BODY
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.tree import Tree

_POSE_COUNT = 16
_SINGULAR = 1e-14  # An inertia below this share of the largest counts as none.


def split(tree: Tree, x: Array) -> tuple[Array, Array]:
    """Return q and v of a state, or of a batch of them. A state may go on beyond the tree's."""
    first, joints = BODY * len(tree.bodies), len(tree.joint_names)
    bodies = [x[..., start : start + BODY] for start in range(0, first, BODY)]
    twists = [
        np.array((*unrotate(quat(body.T, 3), vec(body.T, 7)), *vec(body.T, 10))).T
        for body in bodies
    ]
    q = np.concatenate([*(body[..., :7] for body in bodies), x[..., first : first + joints]], -1)
    return q, np.concatenate([*twists, x[..., first + joints : first + 2 * joints]], -1)


def at_rest(tree: Tree, q: Array) -> Array:
    """Return the state that is at q, and does not move."""
    first = 7 * len(tree.bodies)
    bodies = np.pad(q[:first].reshape(-1, 7), ((0, 0), (0, 6)))
    return np.concatenate((bodies, q[first:], np.zeros(len(q) - first)), axis=None)


def sample_poses(tree: Tree) -> Array:
    """Return rows of q that cover the joints' ranges, and are always the same."""
    qs, first = np.tile(tree.neutral(), (_POSE_COUNT, 1)), 7 * len(tree.bodies)
    lower, upper = tree.of_joints[:, (at.LOWER, at.UPPER)].T
    reach, neutral = np.where(tree.slides, 0.5, math.pi), qs[0, first:]
    lower, upper = np.maximum(lower, neutral - reach), np.minimum(upper, neutral + reach)
    qs[1:, first:] = np.random.default_rng(0).uniform(lower, upper, qs[1:, first:].shape)
    return qs


def sample_masses(tree: Tree) -> tuple[Array, Array]:
    """Return M and its pseudo-inverse in each of the sample poses."""
    M = Robot(tree, vectorised=False).mass_matrix(sample_poses(tree))
    with contextlib.suppress(np.linalg.LinAlgError):  # Far from singular, this is a faster way.
        inverse = np.asarray(np.linalg.inv(M), np.float64)
        if (np.abs(inverse).max(axis=(1, 2)) * M.max(axis=(1, 2))).max() < 0.01 / _SINGULAR:
            return M, inverse
    return M, np.asarray(np.linalg.pinv(M, _SINGULAR, hermitian=True), np.float64)


def inertias(tree: Tree) -> tuple[Array, Array]:
    """Return each joint's least inertia with the others free, and its greatest with them locked."""
    most, mobility = (each.diagonal(axis1=1, axis2=2).max(axis=0) for each in sample_masses(tree))
    return 1.0 / mobility[tree.first_joint :], most[tree.first_joint :]
