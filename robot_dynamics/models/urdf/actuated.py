"""Actuators on the links and joints of a tree: in its equations, and in the plant's step."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.actuators import table
from robot_dynamics.actuators.actuator import Mount
from robot_dynamics.core import jit, lanes, registry
from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array, ModelFunction, call
from robot_dynamics.core.lanes import release, scratch
from robot_dynamics.core.rows import copy
from robot_dynamics.models.actuated.model import ActuatedModel
from robot_dynamics.models.model import Multibody
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody import mechanism, motion
from robot_dynamics.multibody.algorithms import kinematics, rnea
from robot_dynamics.multibody.algorithms.spatial import put_spatial

# Where the table's header keeps the address of `_forces`, and that of `mechanism.correct` or 0.
_FORCES, _CORRECT = table.OWN, table.OWN + 1
_FEWEST_ROTORS = 3  # that make a robot float, unless its scenario says otherwise


def _forces(x: Array, u: Array, p: Array, out: Array) -> None:
    """Write the actuators' generalised force, and then x' in the entries of their states."""
    nv, zero = int(p[at.NV]), (0.0, 0.0, 0.0)
    work, memory = scratch(0.0, int(p[at.AXES]), at.WORK_SIZE), scratch(0.0, 2, len(x))
    motion.unpack(p, x, memory[0], memory[1])
    kinematics.place(p, memory[0], work)
    kinematics.move(p, memory[1], work)
    for i in range(len(work)):
        put_spatial(work[i], at.F, (zero, zero))
    for i in range(nv):
        out[i] = 0.0
    table.apply(x, u, p, work, out[:nv], out[nv:])
    rnea.inward(p, work, out)
    release(work)
    release(memory)


def _derivative(x: Array, u: Array, p: Array, out: Array) -> None:
    dofs, work = at.dofs_in(p), scratch(0.0, int(p[at.AXES]), at.WORK_SIZE)
    nv, memory = len(dofs), scratch(0.0, 1, len(dofs) + len(x))
    tau, own = memory[0][:nv], 2 * nv + int(p[at.FLOATING])
    call(int(table.header_in(p)[_FORCES]), x, u, p, memory[0])
    for i in range(nv):
        tau[i] += u[int(dofs[i, at.MOTOR])] if dofs[i, at.MOTOR] >= 0 else 0.0
    motion.slope(p, lanes.table(p, 0, 0, at.LINK_SIZE), x[:own], tau, work, out)
    correct = int(table.header_in(p)[_CORRECT])
    if correct:
        call(correct, x, u, p, out)
    copy(memory[0][nv + own :], out[own:])
    release(work)
    release(memory)


def _step(x: Array, u: Array, p: Array, out: Array) -> None:
    """The function at `Multibody.actuator_step`. It takes the midpoint rule, with the tree held."""
    header, nv, dt = table.header_in(p), int(p[at.NV]), out[0]
    own, steps = 2 * nv + int(p[at.FLOATING]), max(1, math.ceil(dt / header[table.MAX_STEP]))
    memory = scratch(0.0, 3, nv + len(x))
    state, middle, found = memory[0][: len(x)], memory[1][: len(x)], memory[2]
    copy(x, state)
    copy(x, middle)
    for i in range(nv):
        out[i] = 0.0
    for _ in range(steps):
        call(int(header[_FORCES]), state, u, p, found)
        for i in range(own, len(x)):
            middle[i] = state[i] + 0.5 * dt / steps * found[nv + i]
        call(int(header[_FORCES]), middle, u, p, found)
        for i in range(own, len(x)):
            state[i] += dt / steps * found[nv + i]
        for i in range(nv):
            out[i] += found[i] / steps
    copy(state[own:], out[nv:])
    release(memory)


class ActuatedTree(ActuatedModel, Multibody):
    """A tree that carries actuators. Its p starts with the tree's array."""

    @classmethod
    def check(cls, given: Mapping[str, Any]) -> Any:
        """A robot with several rotors floats, unless it is said not to."""
        values = super().check(given)
        types = [str(block.get("type")) for block in values.actuators.values() if block]
        rotors = sum(registry.canonical("actuator", name) == "rotor" for name in types)
        implied = rotors >= _FEWEST_ROTORS and "floating" not in given
        return values.model_copy(update={"floating": True}) if implied else values

    def with_actuators(
        self, space: StateSpace, p: Mapping[str, ArrayLike], derivative: Callable[..., Any]
    ) -> tuple[ModelFunction, Sequence[int]]:
        self.actuator_step = jit.address(_step)
        correct = mechanism.correct if mechanism.is_mechanism(self.tree) else None
        return _derivative, (jit.address(_forces), jit.address(correct))

    def total_mass(self) -> float:
        return float(self.tree.axes[1:, at.MASS].sum())

    def mount_pose(self, mount: Mount, x: Array | None = None) -> Array:
        link, q = mount.link or self.base, self.configuration(x)
        with within("link"):
            self.tree.link(link)
        T_WB, T_WL = (self.robot.forward_kinematics(q, name) for name in (self.base, link))
        return np.asarray(np.linalg.solve(T_WB, T_WL) @ mount.pose)

    def mount_row(self, mount: Mount) -> Array:
        return self.tree.mounted(mount.link or self.base, mount.pose)

    def joint_indices(self, name: str) -> Sequence[int]:
        tree = self.tree
        if name not in tree.joint_names:
            raise InputError(f"unknown joint '{name}'. {choices(name, tree.joint_names)}")
        i, positions = tree.joint_names.index(name), motion.BODY * len(tree.bodies)
        return tree.first_joint + i, positions + i, positions + len(tree.joint_names) + i

    def configuration(self, x: Array | None) -> Array:
        """Return q with the base level at the origin, and the joints as in x, or else neutral."""
        q = self.tree.neutral()
        if self.tree.bodies:
            q[:7] = 0, 0, 0, 0, 0, 0, 1
        if x is not None:
            q[7 * len(self.tree.bodies) :] = x[self.joints.positions]
        return q
