"""From a description to the arrays of `layout`: fixed links merge, and axes turn onto z."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry.poses import along, flat_pose
from robot_dynamics.core.jit import Indices
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.reading.description import (
    Coupling,
    Description,
    Joint,
    Loop,
    Mimic,
    link_poses,
)

# The axes of each kind of joint: the ending of each coordinate's name, its kind, and which of the
# joint's axes its frame's z lies along.
_AXES = {
    "revolute": (("", at.TURNS, 2),),
    "continuous": (("", at.TURNS, 2),),
    "prismatic": (("", at.SLIDES, 2),),
    "planar": (("_x", at.SLIDES, 0), ("_y", at.SLIDES, 1), ("_yaw", at.TURNS, 2)),
    "ball": (("_x", at.BALL, 2), ("_y", at.BALL + 1, 2), ("_z", at.BALL + 2, 2)),
}
LOOP_EQUATIONS = {"ball": 3, "revolute": 5, "fixed": 6}

_UNLIMITED_TRAVEL = 100.0  # [m] of travel, from which limits only stand in for none


@dataclass
class _Axis:
    parent: int
    kind: int
    T_PA: Array
    drive: Mimic  # The coordinate that moves it, by name.
    joint: Joint | None


class Tree:
    """A robot's links and joints, as the tables that kernels read.

    Floating bodies come first in q and v, and each one's pose is in the world frame. A floating
    joint passes no force, so its child hangs from the world whatever its parent is.
    """

    def __init__(self, description: Description, floating: bool, gravity: float) -> None:
        self.description = description
        self.joints: dict[str, Joint] = {}  # By the name of each of their coordinates.
        self.bodies: dict[str, Array] = {}  # The floating links, and where the file puts them.
        self.unstopped: list[Joint] = []  # Mimic joints whose end stops could not be kept.
        self.assembled: Array | None = None  # The neutral pose, once its loops have been closed.
        self._axes = [_Axis(0, at.TURNS, np.eye(4), Mimic(""), None)]
        mounts = self._mount(floating and not _floats_already(description))

        self.joint_names = tuple(self.joints)
        self.first_joint = 6 * len(self.bodies)  # in v
        self.nv = self.first_joint + len(self.joints)
        self.nq = self.nv + len(self.bodies)
        self.links = {name: row_of(*mount) for name, mount in mounts.items()}
        self._mounts = mounts
        # The loops and couplings of `layout`. A loop to a link of another entity is the world's.
        own = [loop for loop in description.loops if loop.second in (None, *mounts)]
        self.closures: tuple[Loop | Coupling, ...] = (*own, *description.couplings)
        loops = [*map(self._loop_row, own), *map(self._coupling_row, description.couplings)]
        size = at.HEADER + len(self._axes) * at.AXIS_SIZE + self.nv * at.DOF_SIZE
        self._store(np.concatenate((np.zeros(size), *loops)))
        coupled = len(self._axes) - 1 > self.nv
        self.array[: at.LOOPS] = len(self._axes), self.nv, len(self.bodies), coupled, gravity
        self.array[at.LOOPS : at.HEADER] = len(loops), sum(row[at.COUNT] for row in loops)
        self._fill_axes()
        self._fill_inertias()
        self.dofs[:, at.ABOVE] = self._elimination_tree()

    @property
    def of_joints(self) -> Array:
        """The rows of `dofs` that belong to `joint_names`."""
        return self.dofs[..., self.first_joint :, :]

    def stored_in(self, memory: Array) -> Tree:
        """Return this tree with its tables as views of the start of a row, or of several rows."""
        moved = copy.copy(self)
        moved._store(memory[..., : len(self.array)])
        return moved

    @property
    def slides(self) -> Mask:
        """Which of `joint_names` are lengths, not angles."""
        own = (axis for axis in self._axes if axis.joint and not axis.joint.mimic)
        kinds = {axis.drive.joint: axis.kind for axis in own}
        return np.array([kinds[name] == at.SLIDES for name in self.joint_names], dtype=bool)

    @property
    def loops(self) -> Array:
        """The rows of `closures`, as `layout` has them."""
        size = len(self.closures) * at.LOOP_SIZE
        return self.array[len(self.array) - size :].reshape(-1, at.LOOP_SIZE)

    @property
    def is_anchored(self) -> bool:
        """Whether a loop holds it to the world, or to a link that is fixed to the world."""
        frames = self.loops[self.loops[:, at.COUNT] > 1]
        return not frames[:, (at.FRAME_A + at.CARRIER, at.FRAME_B + at.CARRIER)].all()

    @functools.cached_property
    def balls(self) -> Indices:
        """Where `joint_names` has the three coordinates of each ball joint, shape (balls, 3)."""
        found = [i for i, joint in enumerate(self.joints.values()) if joint.kind == "ball"]
        return np.array(found, dtype=np.int64).reshape(-1, 3)

    def coordinates_of(self, name: Any) -> list[int]:
        """Return the indices in `joint_names` of a joint's coordinates, or of one coordinate."""
        found = [i for i, (own, j) in enumerate(self.joints.items()) if name in (own, j.name)]
        if not found:
            raise InputError(f"unknown joint. {choices(name, self.joint_names)}", name)
        return found

    @functools.cached_property
    def size(self) -> float:
        """The longest way [m] from a root, through the joints, to a link's mass or shapes."""
        reach = np.zeros(len(self._axes))
        for i, axis in enumerate(self._axes[1:], 1):
            reach[i] = reach[axis.parent] + np.linalg.norm(axis.T_PA[:3, 3])
            if axis.kind == at.SLIDES and axis.joint:
                travel = axis.joint.upper - axis.joint.lower
                reach[i] += 0.5 * travel if travel < _UNLIMITED_TRAVEL else 0.5
        ends = [1e-3]
        for name, link in self.description.links.items():
            carrier, T_AL = self._mounts[name]
            balls = [
                (s.T_LG[:3, 3], 0.0 if s.mesh else 0.5 * s.size.max()) for s in link.collisions
            ]
            for center, radius in ((link.center, 0.0), *balls):
                ends.append(reach[carrier] + np.linalg.norm(T_AL[:3] @ (*center, 1.0)) + radius)
        return float(max(ends))

    @functools.cached_property
    def roots(self) -> list[int]:
        """For each axis, which floating body it moves with; -1 for none."""
        found = [-1]
        for axis in self._axes[1:]:
            found.append(max(found) + 1 if axis.kind == at.FREE else found[axis.parent])
        return found

    def link(self, name: Any) -> Array:
        """Return a link's row, or say which links there are."""
        if not isinstance(name, str) or name not in self.links:
            raise InputError(f"there is no link {show(name)}. {choices(name, self.links)}")
        return self.links[name]

    def mounted(self, link: str, T_LG: Array) -> Array:
        """Return the row of a frame that is fixed to a link."""
        carrier, T_AL = self._mounts[link]
        return row_of(carrier, T_AL @ T_LG)

    def joint_of(self, dof: int) -> Joint | None:
        """Return the joint of a coordinate of v; None for a floating body's."""
        index = dof - self.first_joint
        return self.joints[self.joint_names[index]] if index >= 0 else None

    def neutral(self) -> Array:
        """Return q with each joint where the file starts it, or else at zero, or else midway."""
        if self.assembled is not None:
            return self.assembled.copy()
        lower, upper = self.of_joints[:, (at.LOWER, at.UPPER)].T
        joints, outside = np.zeros(len(lower)), ~((lower < 0) & (upper > 0))
        joints[outside] = np.clip(0.5 * (lower[outside] + upper[outside]), -1e300, 1e300)
        joints = np.where(np.abs(joints) < 1e3, joints, np.clip(0.0, lower, upper))
        joints = self.started("start_position", joints)
        return np.concatenate([*map(flat_pose, self.bodies.values()), joints])

    def started(self, field: str, usual: Array) -> Array:
        """Return each coordinate's `start_position` or `start_velocity`, or else the usual."""
        given = {joint.name: getattr(joint, field) for joint in self.joints.values()}
        found, index = usual.copy(), {name: i for i, name in enumerate(self.joints)}
        for name, values in given.items():
            if values is not None:
                first = index[name if len(values) == 1 else f"{name}_x"]
                found[first : first + len(values)] = values
        return found

    def spring_efforts(self, q: Array) -> Array:
        """Return what the joints' springs give at q, shape (..., nv)."""
        return self.dofs[:, at.STIFFNESS] * (self.dofs[:, at.REST] - q[..., len(self.bodies) :])

    def by_joint(self, given: Any, usual: Array | float) -> Array:
        """Return a value a joint from one number, a list, or a dict that replaces some `usual`."""
        names, values = self.joint_names, np.zeros(len(self.joint_names)) + usual
        if isinstance(given, Mapping):
            where, items = [], []
            for name, value in given.items():  # A ball or planar joint takes one number or three.
                where += (own := self.coordinates_of(name))
                several = len(own) > 1 and np.iterable(value) and len(list(value)) == len(own)
                items += list(value) if several else [value] * len(own)
        else:
            where = [] if given is None else list(range(len(names)))
            items = list(given) if np.iterable(given) else [given] * len(where)
        if len(items) != len(where) or not all(_is_number(item) for item in items):
            raise InputError(
                f"got {show(given)}; give one number, numbers by joint name, or a list of"
                f" {len(names)} for: {', '.join(names)}."
            )
        values[where] = items
        return values

    def sizes(self, given: Any, usual: Array | float) -> Array:
        """As `by_joint`, for values that cannot be negative."""
        values = self.by_joint(given, usual)
        if (values < 0).any():
            raise InputError(f"got {show(given)}; none of these can be negative.")
        return values

    def _store(self, array: Array) -> None:
        rows, split = array.shape[:-1], at.HEADER + len(self._axes) * at.AXIS_SIZE
        self.array = array
        self.axes = array[..., at.HEADER : split].reshape(*rows, -1, at.AXIS_SIZE)
        end = split + self.nv * at.DOF_SIZE
        self.dofs = array[..., split:end].reshape(*rows, self.nv, at.DOF_SIZE)

    def _mount(self, floating: bool) -> dict[str, tuple[int, Array]]:
        """Lay out the axes, and return the one that carries each link, and the pose on it."""
        root = self.description.root
        mounts = {root: (self._free(root, np.eye(4)) if floating else 0, np.eye(4))}
        at_zero = link_poses(self.description)
        for joint in self.description.joints.values():
            carrier, T_AP = mounts[joint.parent]
            T_AJ = T_AP @ joint.T_PJ
            if joint.kind == "floating":
                carrier, T_AJ = self._free(joint.child, at_zero[joint.child]), np.eye(4)
            elif joint.kind != "fixed":
                T_JZ = np.eye(4) if joint.kind == "ball" else along(joint.axis)
                for ending, way, column in _AXES[joint.kind]:
                    name, T_JB = joint.name + ending, along(T_JZ[:3, column])
                    if ending and name in self.description.joints:
                        raise InputError(
                            f"{joint.place}: the {joint.kind} joint '{joint.name}' needs the name"
                            f" '{name}' for one of its coordinates. Rename that other joint."
                        )
                    self.joints |= {} if joint.mimic else {name: joint}
                    drive = joint.mimic or Mimic(name)
                    self._axes.append(_Axis(carrier, way, T_AJ @ T_JB, drive, joint))
                    carrier, T_AJ = len(self._axes) - 1, T_JB.T
            mounts[joint.child] = carrier, T_AJ
        return mounts

    def _free(self, link: str, T_WL: Array) -> int:
        self.bodies[link] = T_WL
        for k in range(6):
            parent = len(self._axes) - 1 if k else 0
            self._axes.append(_Axis(parent, at.FREE + k, np.eye(4), Mimic(link), None))
        return len(self._axes) - 1

    def _fill_axes(self) -> None:
        """What a mimic joint has, such as damping, goes to the coordinate that drives it."""
        index = {name: self.first_joint + i for i, name in enumerate(self.joints)}
        free = itertools.count()
        self.dofs[:, at.MOTOR] = np.maximum(np.arange(self.nv) - self.first_joint, -1)
        self.dofs[:, at.LOWER :] = -math.inf, math.inf, math.inf, math.inf
        for row, axis in zip(self.axes[1:], self._axes[1:], strict=True):
            joint, k, b = axis.joint, axis.drive.multiplier, axis.drive.offset
            dof = index[axis.drive.joint] if joint else next(free)
            row[: at.MASS] = axis.parent, axis.kind, dof, k, b, *row_of(0, axis.T_PA)[1:]
            if joint and not joint.mimic:
                self.dofs[dof, at.LOWER :] = joint.lower, joint.upper, joint.effort, joint.velocity
            if joint and joint.kind == "ball":
                row[at.CONE], self.dofs[dof, at.LOWER : at.EFFORT] = joint.upper, (-np.inf, np.inf)
        above = {joint.child: joint for joint in self.description.joints.values()}
        for body, link in enumerate(self.bodies):
            if joint := above.get(link):
                self.dofs[6 * body :][:6, (at.ROTOR, at.DAMPING)] = joint.armature, joint.damping
        for axis in self._axes:
            joint, k, b = axis.joint, axis.drive.multiplier, axis.drive.offset
            if joint and k:
                own = self.dofs[index[axis.drive.joint]]
                own[at.DAMPING] += k * k * joint.damping
                own[at.FRICTION] += abs(k) * joint.friction
                own[at.ROTOR] += k * k * joint.armature
                if joint.stiffness:  # Springs in parallel act as one.
                    own[at.STIFFNESS] += (more := k * k * joint.stiffness)
                    rest = 0.0 if joint.kind == "ball" else (joint.spring_position - b) / k
                    own[at.REST] += more / own[at.STIFFNESS] * (rest - own[at.REST])
                if joint.kind == "ball":
                    continue
                lower, upper = sorted(((joint.lower - b) / k, (joint.upper - b) / k))
                lower, upper = max(lower, own[at.LOWER]), min(upper, own[at.UPPER])
                if lower < upper:  # Limits that leave no room are a slip, often of a sign.
                    own[at.LOWER], own[at.UPPER] = lower, upper
                elif joint.mimic:
                    self.unstopped.append(joint)

    def _loop_row(self, loop: Loop) -> Array:
        second = self.mounted(loop.second, loop.T_SB) if loop.second else row_of(0, loop.T_SB)
        return np.hstack((LOOP_EQUATIONS[loop.kind], self.mounted(loop.first, loop.T_FA), second))

    def _coupling_row(self, coupling: Coupling) -> Array:
        """A mimic joint stands for the coordinate that drives it."""
        joints = self.description.joints
        a, b = (
            joints[n].mimic or Mimic(n) for n in (coupling.joint, coupling.other or coupling.joint)
        )
        given = Polynomial(coupling.coefficients if coupling.other else coupling.coefficients[:1])
        inner: Any = Polynomial((b.offset, b.multiplier))
        terms = ((given(inner) - a.offset) / (a.multiplier or 1.0)).coef
        row = np.zeros(at.LOOP_SIZE)
        dofs = (self.first_joint + self.joint_names.index(each.joint) for each in (a, b))
        row[: at.POLYNOMIAL], row[-len(terms) :] = (1, *dofs), terms[::-1]
        return row

    def _fill_inertias(self) -> None:
        bodies = [(self._mounts[name], link) for name, link in self.description.links.items()]
        centers = [T[:3, :3] @ link.center + T[:3, 3] for (_, T), link in bodies]
        mass, center = self.axes[:, at.MASS], self.axes[:, at.CENTER : at.SECOND_MOMENT]
        for ((carrier, _), link), c in zip(bodies, centers, strict=True):
            mass[carrier] += link.mass
            center[carrier] += link.mass * c
        center[mass > 0] /= mass[mass > 0, None]
        for ((carrier, T), link), c in zip(bodies, centers, strict=True):
            if link.inertia is not None:
                r = c - center[carrier]
                J = T[:3, :3] @ link.inertia @ T[:3, :3].T
                J += link.mass * (r @ r * np.eye(3) - np.outer(r, r))
                self.axes[carrier, at.SECOND_MOMENT :] += J[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]

    def _elimination_tree(self) -> list[int]:
        """Return ABOVE: the kinematic parent, unless mimic joints couple branches of the tree."""
        parents, dofs = self.axes[:, (at.PARENT, at.DOF)].astype(int).T.tolist()
        coupled: list[set[int]] = [set() for _ in range(self.nv)]  # To lower coordinates.
        if not self.array[at.COUPLED]:
            for parent, dof in zip(parents[1:], dofs[1:], strict=True):
                coupled[dof] |= {dofs[parent]} if parent else set()
        else:
            for row in set(range(len(dofs))) - set(parents):
                path = set()
                while row:
                    path.add(dofs[row])
                    row = parents[row]
                for low, high in itertools.pairwise(sorted(path)):
                    coupled[high].add(low)
        above = [-1] * self.nv
        for dof in reversed(range(self.nv)):
            if coupled[dof]:
                above[dof] = max(coupled[dof])
                coupled[above[dof]] |= coupled[dof] - {above[dof]}
        return above


def row_of(carrier: int, T_AL: Array) -> Array:
    """Return the row of a frame at this pose on an axis."""
    return np.concatenate(((carrier,), T_AL[:3].T), axis=None)


def pose_in(row: Array) -> Array:
    """Return the 4×4 pose on its axis of a row that starts as `row_of` makes one."""
    return np.vstack((row[at.LINK_FRAME : at.LINK_SIZE].reshape(4, 3).T, (0, 0, 0, 1)))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) <= 1e9


def _floats_already(description: Description) -> bool:
    """Tell whether the root is only a stand-in for the world, from which a floating joint hangs."""
    rigid, floats = {description.root}, False
    for joint in description.joints.values():
        if joint.parent in rigid:
            if joint.kind not in ("fixed", "floating"):
                return False
            floats |= joint.kind == "floating"
            rigid |= {joint.child} if joint.kind == "fixed" else set()
    return floats
