"""A tree's state x, as `motion` lays it out, and sample poses from which defaults are derived."""

from __future__ import annotations

import contextlib
import math
from dataclasses import replace

import numpy as np

from robot_dynamics.core.geometry.rotations import quat, rotate, unrotate
from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody import assembling
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.motion import BODY
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.tree import Tree

_POSE_COUNT = 16
_LOCKED = 1e-9  # A joint that its loops leave this share of its mobility cannot move.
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


def join(tree: Tree, q: Array, v: Array) -> Array:
    """Return the state of one q and v."""
    x = at_rest(tree, q)
    for k in range(len(tree.bodies)):
        own = x[BODY * k : BODY * (k + 1)]
        own[7:] = *rotate(quat(own, 3), vec(v, 6 * k)), *vec(v, 6 * k + 3)
    x[len(x) - len(tree.joints) :] = v[tree.first_joint :]
    return x


def at_rest(tree: Tree, q: Array) -> Array:
    """Return the state that is at q, and does not move."""
    first = 7 * len(tree.bodies)
    bodies = np.pad(q[:first].reshape(-1, 7), ((0, 0), (0, 6)))
    return np.concatenate((bodies, q[first:], np.zeros(len(q) - first)), axis=None)


def joint_blocks(tree: Tree, prefix: str = "") -> list[Block]:
    """Return the blocks of the joints' positions and velocities; none without joints."""
    names, balls = tree.joint_names, tuple(tree.joint_names[i] for i in tree.balls[:, 0])
    endless = np.isinf(tree.of_joints[:, (at.LOWER, at.UPPER)]).all(axis=1) & ~tree.slides
    endless[tree.balls] = False
    # A whole turn matters to a gear and to a spring.
    endless &= tree.of_joints[:, at.STIFFNESS] == 0
    geared = {joint.mimic.joint for joint in tree.description.joints.values() if joint.mimic}
    geared |= {name for c in tree.description.couplings for name in (c.joint, c.other or "")}
    angles = tuple(n for n, e in zip(names, endless, strict=True) if e and n not in geared)
    position = Block(f"{prefix}joint_position", unit(tree, "rad", "m"), names, angles=angles)
    velocity = Block(f"{prefix}joint_velocity", unit(tree, "rad/s", "m/s"), names)
    return [replace(position, balls=balls, configuration=bool(prefix)), velocity] * bool(names)


def unit(tree: Tree, turning: str, sliding: str) -> str:
    """Return the unit of a value by joint, or both if the tree has both kinds of joint."""
    return ", ".join(dict.fromkeys(sliding if slides else turning for slides in tree.slides))


def sample_poses(tree: Tree) -> Array:
    """Return rows of q that cover the joints' ranges, and are always the same."""
    if tree.closures:
        return assembling.wander(tree, _POSE_COUNT)
    qs, first = np.tile(tree.neutral(), (_POSE_COUNT, 1)), 7 * len(tree.bodies)
    lower, upper = tree.of_joints[:, (at.LOWER, at.UPPER)].T
    reach, neutral = np.where(tree.slides, 0.5, math.pi), qs[0, first:]
    lower, upper = np.maximum(lower, neutral - reach), np.minimum(upper, neutral + reach)
    for ball in tree.balls:
        upper[ball] = min(tree.joints[tree.joint_names[ball[0]]].upper, math.pi) / math.sqrt(3.0)
        lower[ball] = -upper[ball]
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
    M, inverse = sample_masses(tree)
    most, mobility = (each.diagonal(axis1=1, axis2=2).max(axis=0) for each in (M, inverse))
    if tree.closures:  # A joint then moves the whole of its loop.
        robot, qs, rest = Robot(tree, vectorised=False), sample_poses(tree), np.zeros(tree.nv)
        pushes = np.vstack((np.eye(tree.nv), rest))
        a = np.array([robot.forward_dynamics(q, rest, pushes) for q in qs])
        closed = (a[:, :-1] - a[:, -1:]).diagonal(axis1=1, axis2=2)
        closed = np.where(closed.max(axis=0) > _LOCKED * mobility, closed, mobility)
        mobility = closed.max(axis=0)
        most = np.maximum(most, 1.0 / np.maximum(np.median(closed, axis=0), 0.01 * mobility))
    return 1.0 / mobility[tree.first_joint :], most[tree.first_joint :]


def static_loads(tree: Tree) -> Array:
    """Return the largest effort that each joint needs against weight and springs, in any pose."""
    qs = sample_poses(tree)
    tau = Robot(tree, vectorised=False).gravity_torque(qs) - tree.spring_efforts(qs)
    if tree.closures:  # Near a dead point a motor needs any effort at all.
        through_loops = np.percentile(np.abs(assembling.motor_efforts(tree, qs, tau)), 80, axis=0)
        tau = np.vstack((tau, through_loops))
    return np.asarray(np.abs(tau).max(axis=0)[tree.first_joint :])
