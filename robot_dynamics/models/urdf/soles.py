"""Find a floating robot's contact points in its collision shapes."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.poses import along
from robot_dynamics.core.jit import Array
from robot_dynamics.models.contact_points import ContactPoints
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.tree import Tree, pose_in, row_of
from robot_dynamics.world.collision import solids

_LOW_SHARE = 0.3  # of the longest limb: how far above the lowest limb's end another may be a foot
_CORNERS = ((0.5, 0.5, 1), (0.5, -0.5, 1), (-0.5, 0.5, 1), (-0.5, -0.5, 1))  # in a limb's frame
_RIM = np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])


def find_soles(tree: Tree, robot: Robot, base: str) -> ContactPoints | None:
    """Return the contact points of the limbs that end low in the neutral pose; None without any.

    A limb ends with the last body on it that has a shape, unless that is a wheel. Its points are
    the up to four that reach furthest along the limb: a ball's centre, or the corners of a sole.
    """
    shapes, parents = solids.Solids(tree), tree.axes[:, at.PARENT].astype(int).tolist()
    carriers, trunk = shapes.table[:, at.CARRIER].astype(int), int(tree.links[base][at.CARRIER])
    paths = {carrier: _path(parents, carrier, trunk) for carrier in sorted(set(carriers.tolist()))}
    inner = {axis for path in paths.values() for axis in path[1:]}
    wheels = set(carriers[shapes.table[:, solids.WHEEL] > 0].tolist())
    q = np.array((0, 0, 0, 0, 0, 0, 1.0, *tree.neutral()[7:]))

    def pose(axis: int) -> Array:
        """Return the pose of an axis in the base's frame. One without a link counts as the base."""
        for name, row in tree.links.items():
            if row[at.CARRIER] == axis:
                return robot.forward_kinematics(q, name) @ np.linalg.inv(pose_in(row))
        return np.eye(4)

    limbs = []  # For each: its lowest height, its length, and its points by name.
    for end in (end for end, path in paths.items() if path and end not in inner | wheels):
        own, T_BA = shapes.table[carriers == end], pose(end)
        balls = np.vstack([_balls(solid, shapes.points) for solid in own])
        centers = balls[:, :3] @ T_BA[:3, :3].T + T_BA[:3, 3]
        reach = centers.mean(axis=0) - pose(paths[end][-1])[:3, 3]
        if not (length := float(np.linalg.norm(reach))):
            continue
        directions = _CORNERS @ along(reach / length)[:3, :3].T / np.linalg.norm(_CORNERS[0])
        chosen = balls[np.unique(np.argmax(centers @ directions.T + balls[:, 3:], axis=0))]
        link, frame = shapes.links[int(own[-1, solids.LINK])], row_of(end, np.eye(4))
        points = {f"{link}_{i}": (*frame[: at.LINK_ORIGIN], *ball) for i, ball in enumerate(chosen)}
        limbs.append(((centers[:, 2] - balls[:, 3]).min(), length, points))
    if not limbs:
        return None
    highest = min(limb[0] for limb in limbs) + _LOW_SHARE * max(limb[1] for limb in limbs)
    _, lengths, feet = zip(*(limb for limb in limbs if limb[0] <= highest), strict=True)
    rows = {name: row for points in feet for name, row in points.items()}
    return ContactPoints(tree, list(rows), np.array(list(rows.values())), max(lengths))


def _path(parents: list[int], axis: int, trunk: int) -> list[int]:
    """Return the axes from this one up to the trunk, without it; none if it does not hang there."""
    path = []
    while axis > trunk:
        path.append(axis)
        axis = parents[axis]
    return path if axis == trunk else []


def _balls(solid: Array, points: Array) -> Array:
    """Return a solid's extremes as rows of a centre in its axis's frame and a radius [m]."""
    kind, radius, half = solid[[solids.KIND, solids.RADIUS, solids.HALF_LENGTH]]
    if kind == solids.HULL:
        centers = points[int(solid[solids.FIRST]) :][: int(solid[solids.VERTICES]), :3]
    else:
        ring = np.zeros((1, 2)) if kind == solids.ROUND else radius * _RIM
        centers = np.array([(x, y, z) for z in (-half, half) for x, y in ring])
    T_AS, radii = pose_in(solid), np.full(len(centers), radius * (kind == solids.ROUND))
    return np.column_stack((centers @ T_AS[:3, :3].T + T_AS[:3, 3], radii))
