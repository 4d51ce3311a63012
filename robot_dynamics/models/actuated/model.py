"""Models that carry actuators: the `actuators` block, and their share of x, u and p."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import field_validator

from robot_dynamics.actuators import table
from robot_dynamics.actuators.actuator import Actuator, Mount, Mounted
from robot_dynamics.core import registry
from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.geometry.space import Block, StateSpace
from robot_dynamics.core.jit import Array, ModelFunction
from robot_dynamics.core.settings import setting, validate
from robot_dynamics.models.actuated import single_body
from robot_dynamics.models.actuated.kernels import Kernel, compiled_table
from robot_dynamics.models.dynamics import packed
from robot_dynamics.models.free_body import AIRBORNE
from robot_dynamics.models.model import Model, ModelParameters
from robot_dynamics.models.ports import command_port
from robot_dynamics.models.user import declaration, equations
from robot_dynamics.models.user.classes import AFFINE
from robot_dynamics.multibody import layout as at

P = TypeVar("P", bound="ActuatedModel")
MAX_ACTUATORS = 200


class ActuatedParameters(ModelParameters):
    """The parameters of every model that can carry actuators."""

    actuators: dict[str, dict[str, Any] | None] = setting(
        {},
        "actuators to mount on the robot, as a mapping from a name to the actuator's type and"
        " settings",
        max_length=MAX_ACTUATORS,
    )

    @field_validator("actuators", mode="before")
    @classmethod
    def _class_stands_for_its_block(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: {"type": b} if isinstance(b, type) else b for name, b in given.items()}


class ActuatedModel(Model):
    """A model whose actuators' states, inputs and parameters follow its own in x, u and p.

    This class suits a single rigid body that takes an external wrench through p.
    """

    Parameters = ActuatedParameters

    def define(
        self,
        state: tuple[Block, ...],
        inputs: tuple[Block, ...],
        p: Mapping[str, ArrayLike],
        derivative: Callable[..., Any],
        constraint: ModelFunction | None = None,
    ) -> None:
        """Set the model's own equations, and mount the actuators that its parameters name."""
        kernels, whole_p = self.own_kernels(state, inputs, p), dict(p)
        own_inputs = StateSpace(inputs).names
        with within("actuators"):
            actuators = self._build_actuators()
        self.notices = [*self.notices, *(each.notice for each in actuators if each.notice)]
        for actuator in actuators:
            with within("actuators", actuator.name):
                states, own = (_blocks(actuator, key) for key in ("states", "inputs"))
                _require_new_names((*state, *states), (*inputs, *own))
                mounted = Mounted(actuator, _after(state, states), _after(inputs, own))
                kernels.append(kernel := self._kernel(mounted, len(packed(whole_p)[0])))
            self.actuators += (mounted,)
            state, inputs = (*state, *states), (*inputs, *own)
            whole_p |= {f"{actuator.name}.{key}": value for key, value in kernel.values.items()}
            self.weights = {**self.weights, **{block.name: 0.0 for block in states}}
        if kernels:
            self._set_ports(own_inputs, StateSpace(inputs).names[len(own_inputs) :])
            self.classes = tuple(c for c in self.classes if c != AFFINE)
            if "wind" not in p and "external_force" in self.surroundings:
                whole_p["wind"], self.surroundings = (0, 0, 0), (*self.surroundings, "wind")
            derivative, header = self.with_actuators(StateSpace(state), p, derivative)
            whole_p["actuator_table"] = rows = compiled_table(kernels, whole_p, header)
            self.max_step = min(self.max_step, float(rows[table.MAX_STEP]))
        super().define(state, inputs, whole_p, derivative, constraint)
        for kernel in kernels:
            self.input_limits[:, kernel.inputs] = declaration.limits(kernel.owner)

    def own_kernels(
        self, state: Sequence[Block], inputs: Sequence[Block], p: Mapping[str, ArrayLike]
    ) -> list[Kernel]:
        """Return the kernels that belong to the model itself, and run as an actuator's do."""
        return []

    def with_actuators(
        self, space: StateSpace, p: Mapping[str, ArrayLike], derivative: Callable[..., Any]
    ) -> tuple[ModelFunction, Sequence[int]]:
        """Return the derivative that includes the actuators, and its entries of their header."""
        slices = {name: where.start for name, where in (packed(p)[1] | space.slices).items()}
        own = equations.address(derivative, equations.fields_of(p))
        return single_body.derivative, (own, *(slices.get(name, -1) for name in single_body.BLOCKS))

    def total_mass(self) -> float:
        """Return the robot's mass [kg], to which actuators are sized."""
        return float(self.parameters.mass)

    def mount_pose(self, mount: Mount, x: Array | None = None) -> Array:
        """Return a mount's 4×4 pose in the base's frame: in state x, or with neutral joints."""
        with within("link"):
            self.find_link(mount.link or self.base)
        return mount.pose

    def mount_row(self, mount: Mount) -> Array:
        """Return a mount as a link of `multibody.layout`. A single body is axis 1."""
        return np.concatenate(((1.0,), self.mount_pose(mount)[:3].T), axis=None)

    def joint_indices(self, name: str) -> Sequence[int]:
        """Return a joint's index in v, and those of its position and velocity in x."""
        raise InputError("only a URDF robot has joints that take an actuator.")

    def with_parameters(self: P, changes: Mapping[str, Any]) -> P:
        """As for any model. An actuator keeps those of its settings that do not change."""
        kept, given = self.parameters.actuators, changes.get("actuators")
        if isinstance(given, Mapping):
            for name in set(given) - set(kept):
                raise InputError(f"unknown actuator. {choices(name, kept)}", "actuators", name)
            merged = {n: kept[n] | b if isinstance(b, dict) else b for n, b in given.items()}
            changes = {**changes, "actuators": kept | merged}
        return super().with_parameters(changes)

    def start(self, blocks: Mapping[str, Any], ground: float) -> Array:
        """In the air, the actuators that carry the robot start as they are in a hover."""
        x = self.state(**blocks)
        height = x[2] - ground if "position" in blocks else 0.0
        if self.actuators and (height > AIRBORNE or ground == -math.inf):
            return self.state(**(self._trimmed_blocks() | dict(blocks)))
        return x

    def typical_state(self) -> Array:
        return self.state(**self._trimmed_blocks())

    def typical_input(self) -> Array:
        u = super().typical_input()
        for actuator, _, inputs in self.actuators:
            if trim := actuator.trim():
                u[inputs] = trim[1]
        return u

    def _trimmed_blocks(self) -> dict[str, Array]:
        x = np.full(self.nx, math.nan)
        for actuator, states, _ in self.actuators:
            if trim := actuator.trim():
                x[states] = trim[0]
        return {name: v for name, v in self.space.split(x).items() if np.isfinite(v).all()}

    def _build_actuators(self) -> list[Actuator]:
        """Build the actuators, and keep their completed settings, so that changes leave them be."""
        blocks = {name: b for name, b in self.parameters.actuators.items() if b is not None}
        actuators, poses = [], {}
        for name, block in blocks.items():
            with within(name):
                actuators.append(actuator := _actuator(name, block))
                poses[name] = next(iter([*map(self.mount_pose, actuator.mounts()), np.eye(4)]))
        for kind in dict.fromkeys(type(actuator) for actuator in actuators):
            group = [actuator for actuator in actuators if type(actuator) is kind]
            kind.fit(group, [poses[actuator.name] for actuator in group], self.total_mass())
        completed = {a.name: blocks[a.name] | a.settings.model_dump() for a in actuators}
        self.parameters = self.parameters.model_copy(update={"actuators": completed})
        return actuators

    def _kernel(self, mounted: Mounted, first: int) -> Kernel:
        """Return the kernel of an actuator whose parameters start at this index of p."""
        actuator, values = mounted.actuator, mounted.actuator.parameters()
        mounts = [self.mount_row(mount) for mount in actuator.mounts()]
        kernel = Kernel(*mounted, slice(first, first + len(packed(values)[0])), values, mounts)
        if not mounts:
            with within("joint"):
                return kernel._replace(joint=self.joint_indices(actuator.settings.joint))
        if not any(row[at.CARRIER] for row in mounts):
            raise InputError(
                "its link is fixed to the world, so it can move nothing. Set 'floating: true' in"
                " the model, or choose another link."
            )
        return kernel

    def _set_ports(self, own: tuple[str, ...], added: tuple[str, ...]) -> None:
        """The actuators' inputs come on `cmd_actuators`, after the model's own topics."""
        self.ports = self.ports or (command_port(own),)
        if added:
            inputs = slice(len(own), len(own) + len(added))
            port = replace(command_port(added), name="cmd_actuators", inputs=inputs, expires=True)
            self.ports = (*self.ports, port) if own else (port,)


def _actuator(name: str, block: Mapping[str, Any]) -> Actuator:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise InputError("an actuator's name is a letter, and then letters, digits or underscores.")
    if "type" not in block:
        fix = choices("", registry.allowed("actuator"))
        raise InputError(f"this key is required. {fix}", "type")
    kind = registry.lookup("actuator", block["type"], Actuator)
    return kind(name, validate(kind.Settings, {k: v for k, v in block.items() if k != "type"}))


def _blocks(actuator: Actuator, attribute: str) -> tuple[Block, ...]:
    """Return an actuator's states or inputs as the model names them, such as rotor_1_speed."""
    declared = declaration.blocks(actuator, attribute, fewest=0)
    return tuple(replace(block, name=f"{actuator.name}_{block.name}") for block in declared)


def _after(before: Sequence[Block], added: Sequence[Block]) -> slice:
    """Return where blocks lie that follow others."""
    first = sum(block.size for block in before)
    return slice(first, first + sum(block.size for block in added))


def _require_new_names(*spaces: Sequence[Block]) -> None:
    for names in ([block.name for block in blocks] for blocks in spaces):
        for name in (name for name in names if names.count(name) > 1):
            raise InputError(f"the model has a state or input named {name} already. Rename this.")
