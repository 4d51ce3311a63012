"""Find a quadruped's legs, feet and poses in its tree.

A leg hangs from the base by three revolute joints: one about the length of the body, then a hip and
a knee about its width. Legs are in the order of `feet.FEET`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.poses import pose_of
from robot_dynamics.core.geometry.rotations import wrap
from robot_dynamics.core.jit import Array
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.reading.description import Geometry, Joint
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.robots.legged.models.feet import FEET, FORWARD, LEFT
from robot_dynamics.world.collision.hulls import Hull, mesh_hull

# A row for kernels starts as a link's does, at the foot's centre. Then its radius, and the axis of
# each of the leg's joints.
RADIUS, JOINTS = at.LINK_SIZE, at.LINK_SIZE + 1
KNEES = {"inward": (-1, 1), "outward": (1, -1), "backward": (-1, -1), "forward": (1, 1)}

_MIN_ALIGNMENT = math.cos(math.radians(20))
_FOOT_SHARE = 0.09  # The radius of a foot that has no shape, as a share of the shin.
_REQUIREMENT = (
    "A quadruped needs four legs on one body, each of three revolute joints: one about the body's x"
    " axis, then a hip and a knee about its y axis, with z up."
)


@dataclass
class Leg:
    """Vectors are in the base's frame. `thigh` and `shin` are (x, z), with hip and knee at zero."""

    joints: list[int]  # Indexes into `joint_names`.
    foot: str
    row: Array
    abduction: float  # [rad] of the first joint at which the leg is upright
    hip: Array  # (3,) on the hip's axis, abreast of the foot
    thigh: Array
    shin: Array
    signs: tuple[float, float]  # Whether hip and knee turn about +y or -y.
    limits: Array  # (2, 3)

    @property
    def radius(self) -> float:
        return float(self.row[RADIUS])

    @functools.cached_property
    def length(self) -> float:
        return float(np.linalg.norm(self.thigh) + np.linalg.norm(self.shin))

    def angles(self, forward: float, down: Array | float, knee: int) -> Array:
        """Return those that put the foot's centre there from the hip, shape (..., 3).

        They are NaN where the leg's length or its limits forbid that. `knee` is 1 for a knee that
        points forward, and -1 for one that points back.
        """
        a, b, d = math.hypot(*self.thigh), math.hypot(*self.shin), np.hypot(forward, down)
        d = np.where((abs(a - b) < d) & (d < a + b), d, np.nan)
        way = np.arctan2(forward, -down)  # Angles count from +z toward +x, as about +y.
        thigh = way - knee * np.arccos((a * a + d * d - b * b) / (2 * a * d))
        shin = way + knee * np.arccos((b * b + d * d - a * a) / (2 * b * d))
        hip = thigh - math.atan2(*self.thigh)
        turns = np.stack((hip, shin - math.atan2(*self.shin) - hip), axis=-1) * self.signs
        lower, upper = self.limits[:, 1:]
        middle = np.minimum(np.maximum(0.0, lower), upper)
        turns = middle + wrap(turns - middle)
        turns += math.tau * ((turns < lower) * 1.0 - (turns > upper))
        allowed = ((lower <= turns) & (turns <= upper)).all(axis=-1, keepdims=True)
        abduction = np.full(allowed.shape, self.abduction)
        return np.where(allowed, np.concatenate((abduction, turns), axis=-1), np.nan)

    @functools.cached_property
    def spans(self) -> dict[int, tuple[float, float]]:
        """By `knee`, how near and how far straight below the hip the foot's centre can be."""
        depths, spans = np.linspace(0.0, self.length, 101), {}
        for knee in (-1, 1):
            found = depths[np.isfinite(self.angles(0.0, depths, knee)[:, 0])]
            spans[knee] = (found[0], found[-1]) if len(found) else (0.0, 0.0)
        return spans


def find_legs(tree: Tree, feet: Sequence[str] | None, notices: list[str]) -> list[Leg]:
    """Return the four legs. A foot that has nothing to collide with is given a ball."""
    chains = _chains(tree)
    if feet:
        with within("feet"):
            carriers = [int(tree.link(name)[at.CARRIER]) for name in feet]
        ending = {chain[-1]: chain for chain in chains}
        if len(set(carriers)) < 4 or not set(carriers) <= set(ending):
            raise InputError(f"these are not on the ends of four limbs. {_REQUIREMENT}", "feet")
        chosen = [ending[carrier] for carrier in carriers]
    else:
        chosen = [chain for chain in chains if len(chain) == 3]
        if len(chosen) > 4 and len(chosen) % 2:  # One is an arm.
            chosen = sorted(chosen, key=lambda chain: tree.axes[chain[0], at.ORIGIN + 2])[:4]
    if len(tree.bodies) > 1 or len(chosen) != 4 or any(len(chain) != 3 for chain in chosen):
        limbs = [f"{len(chain)} from {_joint(tree, chain[0]).name}" for chain in chains[:8]]
        found = (
            f"its limbs have this many joints: {', '.join(limbs)}" if limbs else "it has no limbs"
        )
        raise InputError(
            f"{tree.description.path} is no quadruped: {found}. {_REQUIREMENT}", "path"
        )

    named = feet or [""] * 4
    legs = [_leg(tree, chain, foot, notices) for chain, foot in zip(chosen, named, strict=True)]
    hips = np.array([leg.hip[:2] for leg in legs])
    corners = [tuple(corner) for corner in np.sign(hips - hips.mean(axis=0))]
    wanted = list(zip(FORWARD, LEFT, strict=True))
    if sorted(corners) != sorted(wanted):
        places = ", ".join(f"({x:.2f}, {y:.2f})" for x, y in hips)
        problem = f"its hips are at {places}, and not one each at {', '.join(FEET)}"
        raise InputError(f"{tree.description.path}: {problem}. {_REQUIREMENT}", "path")
    return [legs[corners.index(corner)] for corner in wanted]


def knees_of(legs: Sequence[Leg], given: str | None) -> list[int]:
    """Return which way each knee points: as given, or the way that lets the legs reach furthest."""

    def room(name: str) -> float:
        spans = [leg.spans[KNEES[name][i // 2]] for i, leg in enumerate(legs)]
        return round(
            min((far - near) / leg.length for (near, far), leg in zip(spans, legs, strict=True)), 1
        )

    best = given or max(KNEES, key=room)
    return [KNEES[best][i // 2] for i in range(4)]


def _chains(tree: Tree) -> list[list[int]]:
    """Return the axes of each limb, as far as it goes without a branch."""
    below: dict[int, list[int]] = {}
    for row, parent in enumerate(tree.axes[:, at.PARENT].astype(int).tolist()):
        below.setdefault(parent, []).append(row)
    base = int(tree.links[next(iter(tree.bodies))][at.CARRIER])
    chains = [[first] for first in below.get(base, [])]
    for chain in chains:
        while len(below.get(chain[-1], ())) == 1:
            chain.append(below[chain[-1]][0])
    return chains


def _joint(tree: Tree, axis: int) -> Joint:
    """Return the joint that an axis belongs to, or for a planar one's first two, the next."""
    on = (name for row in range(axis, len(tree.axes)) for name in _links_on(tree, row))
    child = next(on)
    return next(joint for joint in tree.description.joints.values() if joint.child == child)


def _links_on(tree: Tree, axis: int) -> list[str]:
    return [name for name, row in tree.links.items() if row[at.CARRIER] == axis]


def _leg(tree: Tree, chain: list[int], named: str, notices: list[str]) -> Leg:
    joints, robot = [_joint(tree, axis) for axis in chain], Robot(tree, vectorised=False)
    for joint in joints:
        if joint.kind not in ("revolute", "continuous") or joint.mimic:
            kind = "a mimic joint" if joint.mimic else joint.kind
            raise InputError(
                f"{joint.place}: joint '{joint.name}' is {kind}. {_REQUIREMENT}", "path"
            )
    indexes = [tree.joint_names.index(joint.name) for joint in joints]
    q = np.array((0, 0, 0, 0, 0, 0, 1.0, *[0.0] * len(tree.joints)))
    limits = robot.position_limits[:, indexes]

    def axes() -> Array:
        poses = [robot.forward_kinematics(q, joint.child) for joint in joints]
        return np.array(
            [(T[:3, 3], T[:3, :3] @ j.axis) for T, j in zip(poses, joints, strict=True)]
        )

    (_, along), (_, across), _ = axes()
    abduction = -np.sign(along[0]) * math.atan2(across[2], across[1])
    q[7 + indexes[0]] = abduction = min(
        (abduction + k * math.pi for k in (-1, 0, 1)),
        key=lambda angle: (
            abs(angle) + 10 * abs(angle - min(max(angle, limits[0, 0]), limits[1, 0]))
        ),
    )
    (_, along), (hip, across), (knee, bend) = axes()
    for joint, direction, wanted in zip(joints, (along, across, bend), (0, 1, 1), strict=True):
        if abs(direction[wanted]) < _MIN_ALIGNMENT:
            about = ", ".join(f"{value:.2g}" for value in direction.round(2) + 0.0)
            problem = f"joint '{joint.name}' turns about ({about}) in the base's frame"
            raise InputError(f"{joint.place}: {problem}. {_REQUIREMENT}", "path")

    links = [named] if named else _links_on(tree, chain[-1])
    poses = {name: robot.forward_kinematics(q, name) for name in _links_on(tree, chain[-1])}
    foot, center, radius = _foot(tree, poses, links, knee, notices)
    tip = poses[foot][:3] @ (*center, 1.0)
    row = np.array((*tree.mounted(foot, pose_of(center, (0, 0, 0))), radius, *chain))
    thigh, shin = (knee - hip)[::2], (tip - knee)[::2]
    lengths = np.linalg.norm((thigh, shin), axis=1)
    if lengths.min() < 0.2 * lengths.max():
        problem = f"found no foot at a shin's length from joint '{joints[2].name}'"
        fix = "Give the feet collision shapes, or name their links under 'feet'."
        raise InputError(f"{joints[2].place}: {problem}. {fix}", "path")
    signs = np.sign(across[1]), np.sign(bend[1])
    abreast = np.array((hip[0], tip[1], hip[2]))
    return Leg(indexes, foot, row, abduction, abreast, thigh, shin, signs, limits)


def _foot(
    tree: Tree, poses: dict[str, Array], names: list[str], knee: Array, notices: list[str]
) -> tuple[str, Array, float]:
    """Return the link that reaches furthest from the knee, and the ball on it that is the foot."""
    links = tree.description.links

    def distance(name: str, point: Array) -> float:
        return float(np.linalg.norm(poses[name][:3] @ (*point, 1.0) - knee))

    surfaces = {name: shape.surface for name in names for shape in links[name].collisions}
    for name in poses:  # The box of a shin's inertia would stand in the foot's way.
        links[name].collisions = [s for s in links[name].collisions if s.file or not s.mesh]
    balls = [(name, *ball) for name in names for s in links[name].collisions for ball in _balls(s)]
    frames = [(name, np.zeros(3)) for name in names] + [(names[0], 2.0 * links[names[0]].center)]
    furthest = max(frames[:-1], key=lambda frame: distance(*frame))
    furthest = furthest if distance(*furthest) > 0.5 * distance(*frames[-1]) else frames[-1]
    best = max(balls, key=lambda ball: distance(*ball[:2]) + ball[2], default=None)
    # A shin that includes the mass of its ball foot has its centre beyond its middle.
    has_ball = best and any(shape.kind == "sphere" for shape in links[best[0]].collisions)
    share = 0.65 if has_ball and furthest is frames[-1] else 0.85
    if best and distance(*best[:2]) + best[2] > share * distance(*furthest):
        return best
    name, center = furthest
    radius = _FOOT_SHARE * distance(name, center)
    ball = Geometry("sphere", np.full(3, 2 * radius), pose_of(center, (0, 0, 0)))
    ball.surface = surfaces.get(name, ball.surface)
    links[name].collisions.append(ball)
    notice = f"a ball of radius {radius:.2g} m stands for each foot, whose shape is missing"
    notices += [notice] * (notice not in notices)
    return name, center, radius


def _balls(shape: Geometry) -> list[tuple[Array, float]]:
    """Return a ball inside each end of a shape: its centre in the link's frame, and its radius."""
    T, size = shape.T_LG, shape.size
    if shape.file:
        if not isinstance(hull := mesh_hull(shape.file, size), Hull):
            return []
        points = hull.vertices @ T[:3, :3].T + T[:3, 3]
        offsets = points - points.mean(axis=0)
        lengths = np.linalg.norm(offsets, axis=1, keepdims=True)
        radius = 0.5 * float(np.ptp(hull.vertices, axis=0).min())
        return [(point, radius) for point in points - radius * offsets / lengths]
    longest, radius = int(np.argmax(size)), 0.5 * size.min()
    if shape.kind == "cylinder" and longest < 2:  # A disc rolls on its rim.
        return [(T[:3, 3], 0.5 * size[0])]
    reach = (0.5 * size[longest] - radius) * T[:3, longest]
    return [(T[:3, 3] + side * reach, radius) for side in (-1, 1)]
