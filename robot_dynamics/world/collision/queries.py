"""Signed distances between collision shapes, for callers in Python."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.multibody.algorithms import kinematics
from robot_dynamics.multibody.algorithms.batches import singly
from robot_dynamics.multibody.algorithms.spatial import axes
from robot_dynamics.multibody.layout import LINK_SIZE
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world.collision.convex import placed
from robot_dynamics.world.collision.distance import separation
from robot_dynamics.world.collision.solids import Solids


class Distances(NamedTuple):
    """For each pair of solids, in the world frame: on_first - on_second = distance normal."""

    distance: Array  # (n,) [m], negative by the depth of an overlap
    normal: Array  # (n, 3), from the second solid into the first
    on_first: Array  # (n, 3) [m]
    on_second: Array  # (n, 3) [m]


def solid_poses(tree: Tree, solids: Solids, q: ArrayLike) -> Array:
    """Return the pose of each of a tree's solids at q, shape (solids, 4, 4)."""
    mounts = np.ascontiguousarray(solids.table[:, :LINK_SIZE])
    q, T_WS = np.array(q, dtype=np.float64), np.empty((len(mounts), 4, 4))
    if q.shape != (tree.nq,) or not singly(kinematics.poses)(
        tree.array, mounts, q, None, None, T_WS, 1
    ):
        raise ValueError(f"q has shape {q.shape}; pass {tree.nq} finite values.")
    return T_WS


def signed_distances(
    solids: Solids, T_WS: ArrayLike, pairs: ArrayLike, within: float = np.inf
) -> Distances:
    """Return the signed distance of each pair of solids, given as two rows of `solids.table`.

    `T_WS`, shape (solids, 4, 4), has their poses, as `solid_poses` gives them. A pair that is
    further apart than `within` [m] costs less, and gets only a lower bound that is above `within`.
    """
    T_WS, pairs = np.asarray(T_WS, dtype=np.float64), np.array(pairs, np.int64).reshape(-1, 2)
    count = len(solids.table)
    if T_WS.shape != (count, 4, 4) or not np.isfinite(T_WS).all():
        raise ValueError(f"T_WS has shape {T_WS.shape}; pass {count} finite 4×4 poses.")
    if ((pairs < 0) | (pairs >= count)).any():
        raise ValueError(f"a pair names a solid that does not exist; there are {count}.")
    frames, out = T_WS[:, :3].swapaxes(1, 2).reshape(-1, 12), np.empty((len(pairs), 10))
    _distances(solids.table, solids.points, np.ascontiguousarray(frames), pairs, float(within), out)
    return Distances(out[:, 0], out[:, 1:4], out[:, 4:7], out[:, 7:])


@kernel
def _distances(
    solids: Array, points: Array, frames: Array, pairs: Indices, within: float, out: Array
) -> None:
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        a = placed(solids[i], points, (axes(frames[i], 0), vec(frames[i], 9)))
        b = placed(solids[j], points, (axes(frames[j], 0), vec(frames[j], 9)))
        found = separation(a, b, within)
        out[k, 0] = found.gap
        put(out[k], 1, found.normal)
        put(out[k], 4, found.on_a)
        put(out[k], 7, found.on_b)
