"""A robot as capsules, and their clearance from the obstacles that a controller avoids."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.poses import along
from robot_dynamics.core.geometry.vectors import clamp, dot, norm, scale, sub, vec
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.algorithms.kinematics import frame, place
from robot_dynamics.multibody.algorithms.spatial import at_point, spatial, step_along
from robot_dynamics.multibody.outline import rods
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.world.collision import solids
from robot_dynamics.world.collision.solids import HALF_LENGTH, RADIUS


def capsules(tree: Tree) -> Array:
    """Return a round solid around each solid that can move, and rods for links with none."""
    own = solids.Solids(tree)
    rows = own.table.copy()
    for i in np.flatnonzero(rows[:, solids.KIND] == solids.HULL):
        points = own.points[int(rows[i, solids.FIRST]) :, :3][: int(rows[i, solids.VERTICES])]
        R_SC = along(np.linalg.svd(points, full_matrices=False)[2][0])[:3, :3]
        x, y, z = (points @ R_SC).T
        radius = np.hypot(x, y).max()
        half = (np.abs(z) - np.sqrt(np.maximum(radius**2 - x**2 - y**2, 0.0))).max()
        axes = rows[i, at.LINK_FRAME : at.LINK_ORIGIN]
        axes[:] = (R_SC.T @ axes.reshape(3, 3)).ravel()
        rows[i, (RADIUS, HALF_LENGTH)] = radius, max(half, 0.0)
    sticks = [
        (*tree.mounted(name, rod.T_LG), solids.ROUND, rod.size[0] / 2, np.ptp(rod.size) / 2)
        for name, shapes in rods(tree).items()
        for rod in shapes
        if name not in own.links
    ]
    rows = np.vstack((rows[:, : HALF_LENGTH + 1], np.reshape(sticks, (-1, HALF_LENGTH + 1))))
    return rows[rows[:, at.CARRIER] > 0]


@kernel
def clearances(
    tree: Array, rounds: Array, balls: Array, qs: Array, gaps: Array, slopes: Array
) -> None:
    """For a fixed base at each q, set each round solid's gap to the nearest ball; add its slope."""
    rows, work = at.axes_in(tree), scratch(0.0, int(tree[at.AXES]), at.WORK_SIZE)
    for t in range(len(qs)):
        place(tree, qs[t], work)
        for k in range(len(rounds)):
            (_, _, way), middle = frame(rounds[k], work)
            half, nearest, outward = rounds[k, HALF_LENGTH], middle, way
            for b in range(len(balls)):
                center = vec(balls[b], 0)
                p = step_along(middle, clamp(dot(way, sub(center, middle)), -half, half), way)
                distance = norm(sub(p, center))
                gap = distance - rounds[k, RADIUS] - balls[b, 3]
                if b == 0 or gap < gaps[t, k]:
                    gaps[t, k], nearest = gap, p
                    outward = scale(1.0 / (distance + 1e-12), sub(p, center))
            i = int(rounds[k, at.CARRIER])
            while i:
                rate = at_point(spatial(work[i], at.S), nearest)
                slopes[t, k, int(rows[i, at.DOF])] += dot(outward, rate)
                i = int(rows[i, at.PARENT])
    release(work)
