"""The ways in which a robot can differ from its model. The efforts are linear in each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from robot_dynamics.core.signals import Array
from robot_dynamics.models.model import Multibody
from robot_dynamics.models.urdf.parameters import tree_of
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.robot import Robot

_MIN_FRICTION = 0.002  # Share of a joint's needs that stands for a friction that it lacks.
_PAYLOAD = 0.03  # Share of the moving mass that is a payload's unit.
_REACH = 0.1  # Share of the robot's size by which a mass may lie off its place.
# How far the robot may be from its model at the start. Friction and a motor's gain are shares of
# its strength and its effort, a body's mass and a rotor of their own, and a tool of the robot's.
_FRICTION_STD, _GAIN_STD, _MASS_STD, _ROTOR_STD, _TOOL_STD = 0.02, 0.05, 0.2, 0.5, 0.05
_GRAVITY = 9.81  # [m/s²] by which a payload's unit gives that of a force


class Cause(NamedTuple):
    """One thing that may change."""

    kind: str  # friction, damping, unexplained, payload or force
    place: str  # A joint, or for a load a link.
    size: float  # What one of its parameter stands for.
    unit: str


class Causes:
    """The parameters of the twin's filter: first the `changes`, and then the baseline.

    The baseline's prior has unit variance.
    Both begin with each joint's friction, then each one's damping, then each one's constant torque.
    `groups` holds the indexes of each joint's changes, and last those of the loads.
    """

    def __init__(self, model: Multibody) -> None:
        tree, n = model.tree, len(model.joint_names)
        self.lengths = np.where(tree.slides, 0.5 * tree.size, 1.0)  # [m] that count as a radian
        self.friction = tree.dofs[:, at.FRICTION]
        self.friction_unit = unit = np.maximum(self.friction, _MIN_FRICTION * model.design_efforts)
        self._units = np.array(
            (unit, np.maximum(tree.dofs[:, at.DAMPING], unit / self.lengths), 2.0 * unit)
        )
        # In those units.
        self._baseline_std = np.maximum(_FRICTION_STD * model.usable_efforts / unit, 2.0)
        kinds = {"friction": ("N·m", "N"), "damping": ("N·m·s/rad", "N·s/m")}
        kinds["unexplained"] = kinds["friction"]
        self.changes = [
            Cause(kind, joint, size, units[int(slides)])
            for (kind, units), sizes in zip(kinds.items(), self._units, strict=True)
            for joint, size, slides in zip(model.joint_names, sizes, tree.slides, strict=True)
        ]

        moving, reach, tips = tree.axes[1:, at.MASS].sum(), _REACH * tree.size, _tips(model)
        payload, self._tips = _PAYLOAD * moving, list(tips.values())
        self._force = _GRAVITY * payload  # Sideways, since a payload stands for one along z.
        self.changes += [Cause("force", tip, self._force, "N") for tip in self._tips for _ in "xy"]
        forces = len(self.changes)
        self._bodies: list[tuple[int, Array]] = []  # An axis, and an inertia for it to carry.
        for link, axis, point in _places(model, reach):
            self.changes.append(Cause("payload", link, payload, "kg"))
            self._bodies.append((axis, _point_mass(payload, point)))
        for axis, row in enumerate(tree.axes[1:], start=1):
            mass, center = _MASS_STD * row[at.MASS], row[at.CENTER : at.SECOND_MOMENT]
            mass += _TOOL_STD * moving * (axis in tips)
            points = center + reach * np.eye(4, 3)
            self._bodies += [(axis, _point_mass(0.5 * mass, point)) for point in points]
            moment = _MASS_STD * np.abs(row[at.SECOND_MOMENT :]).max()
            self._bodies += [(axis, moment * entry) for entry in np.eye(6, 10, 4)]
        self._rotors = _ROTOR_STD * model.inertias[0]

        count = len(self.changes)
        self.size = forces + 5 * n + len(self._bodies)
        loads = np.r_[forces:count, 3 * n : forces]
        self.groups = [*(np.arange(j, 3 * n, n) for j in range(n)), loads]
        self._payloads = count - forces
        self.torques = count + 2 * n + np.arange(n)  # Indexes of the baseline's constant torques.
        self.torque_unit = self._baseline_std * self._units[2]
        self._bare = tree_of(model.parameters, model.tree.description)
        self._bare.axes[:, at.MASS :], self._bare.dofs[:, at.ROTOR] = 0.0, 0.0
        self._robot = Robot(self._bare, vectorised=False)

    def columns(self, q: Array, v: Array, a: Array, direction: Array, effort: Array) -> Array:
        """Return the effort that one of each parameter takes, shape (joints, size)."""
        bodies, axes = np.empty((len(self._bodies), len(q))), self._bare.axes
        for row, (axis, inertia) in zip(bodies, self._bodies, strict=True):
            axes[axis, at.MASS :] = inertia
            row[:] = self._robot.inverse_dynamics(q, v, a)
            axes[axis, at.MASS :] = 0.0
        own = np.vstack([np.diag(x) for x in self._units * (direction, v, np.ones(len(q)))])
        payloads, links = np.split(bodies, [self._payloads])
        forces = [self._force * self._robot.jacobian(q, tip)[:2] for tip in self._tips]
        motors = np.diag(self._rotors * a), np.diag(_GAIN_STD * effort)
        return np.vstack((own, *forces, payloads, self._baseline_std * own, links, *motors)).T

    def frictions(self, x: Array, P: Array) -> tuple[Array, Array, Array]:
        """Return each joint's dry friction at the start and now, and how far that may be off."""
        change = np.arange(len(self.friction))
        start = change + len(self.changes)
        usual = self.friction + self.friction_unit * self._baseline_std * x[start]
        variance = P[change, change] + self._baseline_std * (
            2.0 * P[change, start] + self._baseline_std * P[start, start]
        )
        margin = 2.0 * np.sqrt(np.clip(variance, 0.0, self._baseline_std**2)) * self.friction_unit
        return usual, np.abs(usual + self.friction_unit * x[change]), margin


def _point_mass(mass: float, point: Array) -> Array:
    return np.concatenate(((mass,), point, np.zeros(6)))


def _tips(model: Multibody) -> dict[int, str]:
    """Return the last link on each axis that carries no other."""
    last = {int(row[at.CARRIER]): link for link, row in model.tree.links.items()}
    return {axis: link for axis, link in last.items() if axis not in model.tree.axes[:, at.PARENT]}


def _places(model: Multibody, reach: float) -> list[tuple[str, int, Array]]:
    """Return where a payload may sit: at each moving link's origin, and around each last one."""
    rows = {link: row for link, row in model.tree.links.items() if row[at.CARRIER]}
    tips, found = _tips(model).values(), {}
    for link, row in rows.items():
        axis, tip = int(row[at.CARRIER]), link in tips
        offsets = np.vstack((np.eye(3), -np.eye(3), np.zeros(3)))[0 if tip else -1 :]
        for point in row[at.LINK_ORIGIN :] + reach * offsets:
            found[(axis, *point.round(6))] = link, axis, point
    return list(found.values())[::-1]  # The likeliest first.
