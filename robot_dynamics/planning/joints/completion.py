"""Completing a motion that was planned coordinate by coordinate, for ball joints and loops."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.jit import Array
from robot_dynamics.multibody import assembling
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.tree import Tree

_STEP = 1e-5  # [s] of the central difference that gives a ball joint's angular acceleration
_MISSED = 1e-3  # [rad or m]


def _angular_velocity(rotation: Array, rate: Array) -> Array:
    """Return the angular velocity, in the child's axes, of rotation vectors with these rates."""
    angle = np.maximum(np.linalg.norm(rotation, axis=-1, keepdims=True), 1e-4)
    across = np.cross(rotation, rate)
    first, second = 2.0 * (np.sin(0.5 * angle) / angle) ** 2, (angle - np.sin(angle)) / angle**3
    return np.asarray(rate - first * across + second * np.cross(rotation, across))


class Completion:
    """Turns planned positions and their derivatives into a motion that the tree can make.

    The first of the `leading` joints keep their plan, as far as the loops leave them free. The
    other joints of a loop follow, on the branch of the pose q. Each call goes on from the last.
    """

    def __init__(self, tree: Tree, q: Array, leading: list[int]) -> None:
        self._tree, self._q = tree, q.copy()
        if tree.closures:
            # Freedom that the motors leave stays as it starts: on an end stop, or else on a spring.
            joints, dofs = q[tree.nq - len(tree.joints) :, None], tree.of_joints
            stopped = np.abs(dofs[:, (at.LOWER, at.UPPER)] - joints).min(axis=1) < _MISSED
            order = np.flatnonzero(stopped), np.flatnonzero(dofs[:, at.STIFFNESS])
            self._held = assembling.leaders(tree, q, [*leading, *np.concatenate(order)])
            self._leading = np.isin(np.arange(len(dofs)), leading) * self._held[tree.first_joint :]
            outside = ~assembling.in_loops(tree)
            self._held[outside], self._start = 1.0, joints[:, 0].copy()
            self._planned = (self._leading > 0) | outside[tree.first_joint :]

    def complete(self, motion: Array) -> Array:
        """Return positions, velocities and accelerations, of the same shape (3, times, joints)."""
        tree = self._tree
        if len(tree.balls):
            (r, rate, change), motion = motion[..., tree.balls], motion.copy()
            before, now, after = (
                _angular_velocity(r + h * rate, rate + h * change) for h in (-_STEP, 0.0, _STEP)
            )
            motion[1][:, tree.balls], motion[2][:, tree.balls] = now, (after - before) / (2 * _STEP)
        if tree.closures:
            count, joints = motion.shape[1:]
            q, (v, a) = np.tile(self._q, (count, 1)), np.zeros((2, count, tree.nv))
            own = np.s_[:, tree.first_joint :]
            q[:, tree.nq - joints :] = np.where(self._planned, motion[0], self._start)
            v[own], a[own] = motion[1:] * self._planned
            assembling.follow(tree.array, self._held, self._q.copy(), q, v, a)
            self._q[:] = q[0]
            motion = np.array((q[:, tree.nq - joints :], v[own], a[own]))
        return motion

    def out_of_reach(self, planned: Array, completed: Array) -> str:
        """Return the name of a leading joint that could not keep its plan, if there is one."""
        if not self._tree.closures:
            return ""
        missed = np.abs(planned - completed).max(axis=0) * self._leading
        return self._tree.joint_names[int(missed.argmax())] if (missed > _MISSED).any() else ""
