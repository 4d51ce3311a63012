"""Hanging a plant's cables between what they are tied to, at the start of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.rotations import Quat
from robot_dynamics.core.geometry.vectors import vec
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.multibody.entities import Entity
from robot_dynamics.multibody.reading.description import Description
from robot_dynamics.multibody.tree import Tree, pose_in
from robot_dynamics.world.broad_phase import bounds_of
from robot_dynamics.world.collision.solids import LINK, Solids
from robot_dynamics.world.fixed.geometry import StaticGeometry
from robot_dynamics.world.heights import heights_under
from robot_dynamics.world.mechanisms import draping
from robot_dynamics.world.mechanisms.cable import CableSettings

_REACH = 1e-3  # of a cable's length, by which its ends may be too far apart, as rounded ones are
_FAR_BELOW = 1e6  # [m]
_LEADS, _HEADINGS = np.array((0.0, 0.25, 0.5, 1.0)), np.vstack((np.eye(3)[:2], -np.eye(3)[:2]))
Boxes = tuple[Array, Array]  # Around collision shapes: each one's T_SW, and its half extents [m].


def drape(
    cable: CableSettings, poses: Mapping[str, Array], boxes: Boxes, geometry: StaticGeometry
) -> Array | None:
    """Return the points (links + 1, 3) at which a cable starts; None if neither end is given.

    `poses` has the 4×4 pose of each link that it may be tied to.
    """
    ends = {}
    for key, end in (("start", cable.start), ("end", cable.end)):
        if end and end.link is not None and end.link not in poses:
            problem = f"there is no link or object '{end.link}'. {choices(end.link, poses)}"
            raise InputError(f"{problem} Of robots, only one from a file can feel a cable.", key)
        if end:
            ends[key] = poses.get(end.link or "", np.eye(4))[:3] @ (*end.position, 1.0)
    if not ends:
        return None
    first, *last = ends.values()
    through = np.reshape(cable.through, (-1, 3))[:: 1 if cable.start else -1]
    points, floor = [first, *through, *last], _floor(geometry, cable.radius)
    distance = float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
    if distance > (1.0 + _REACH) * cable.length:
        raise InputError(
            f"{cable.length:g} m is too short for the {distance:.4g} m between its ends. Make it"
            " longer, or move them closer.",
            "length",
        )

    def chain(curve: Array) -> Array:
        steps = draping.directions(curve, cable.links, cable.length, bool(last))
        return first + np.cumsum([np.zeros(3), *steps], axis=0) * cable.length / cable.links

    if last:
        loaded = any(end and end.link for end in (cable.start, cable.end))
        found = chain(draping.between(points, cable.links, cable.length, floor, not loaded))
    else:  # Where something is below it, such as the arm that holds it, it first leads sideways.
        curves = (
            draping.hanging([*points, points[-1] + way * side], cable.length, floor, side)
            for way in _LEADS * max(cable.length - distance, 0.0)
            for side in _HEADINGS
        )
        found = min(map(chain, curves), key=lambda each: _inside(each, boxes, cable.radius).sum())
    if last and np.linalg.norm(found[-1] - last[0]) > 2.0 * _REACH * cable.length:
        raise InputError("so few links cannot take up its slack. Give it more.", "links")
    return np.asarray(found if cable.start else found[::-1])


def state_along(points: Array) -> Array:
    """Return the state of a cable at rest whose links join these points, without any twist."""
    q_WL: Quat = (0.0, 0.0, 0.0, 1.0)
    turns = []
    for step in np.diff(points, axis=0):
        x, y, z = rotations.unrotate(q_WL, vec(step, 0))
        across = np.hypot(y, z)
        turns.append(
            np.arctan2(across, x) * (np.array((0, -z, y)) / across if across else np.eye(3)[1])
        )
        q_WL = rotations.multiply(q_WL, rotations.exp(vec(turns[-1], 0)))
    base = rotations.exp(vec(turns[0], 0))
    return np.concatenate((points[0], base, np.zeros(6), *turns[1:], np.zeros(3 * len(turns) - 3)))


def bury_ends(cable: CableSettings, entity: Entity, points: Array, boxes: Boxes) -> None:
    """Take the collision shapes from the links at each tied end that start inside another shape.

    So a cable can be tied to the middle of a body.
    """
    links = list(entity.description.links.values())
    inside = _inside(points, boxes, cable.radius)
    for end, step in ((cable.start, 1), (cable.end, -1)):
        for link in (
            links[::step][: np.argmin([*inside[::step], False])] if end and end.tied else ()
        ):
            link.collisions = []


def bounding_boxes(descriptions: Iterable[Description], poses: Mapping[str, Array]) -> Boxes:
    """Return a box around each collision shape, given the poses of the links."""
    T_WS, halves = [], []
    for description in descriptions:
        solids = Solids(tree := Tree(description, False, 0.0))
        for solid, bounds in zip(solids.table, bounds_of(solids), strict=True):
            link = solids.links[int(solid[LINK])]
            T_WS.append(poses[link] @ np.linalg.solve(pose_in(tree.links[link]), pose_in(solid)))
            halves.append(bounds[:3])
    return np.linalg.inv(np.reshape(T_WS, (-1, 4, 4))), np.reshape(halves, (-1, 3))


def _inside(points: Array, boxes: Boxes, radius: float) -> Mask:
    """Tell which points are within a radius of any box."""
    T_SW, halves = boxes
    local = T_SW[:, :3, :3] @ points.T + T_SW[:, :3, 3:]
    return np.asarray((np.abs(local) < halves[..., None] + radius).all(axis=1).any(axis=0))


def _floor(geometry: StaticGeometry, radius: float) -> Callable[[Array], Array]:
    def heights(points: Array) -> Array:
        """What is around a point, such as the beam that it is tied to, is no floor for it."""
        found = heights_under(geometry.array, points)
        found = np.where(found <= points[:, 2] + radius, found + radius, -np.inf)
        return np.maximum(found, points[:, 2] - _FAR_BELOW)

    return heights
