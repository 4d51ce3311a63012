"""What a policy's action stands for: input = offset + scale × action."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.jit import Array, kernel
from robot_dynamics.core.settings import show
from robot_dynamics.models.urdf.changes import matched
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.simulation.batch.batch import Batch


@kernel
def _scale_rows(actions: Array, offset: Array, scale: Array, clipped: Array, values: Array) -> None:
    """Clip the actions to ±1, and set the inputs that they stand for. A NaN stays."""
    for i in range(len(offset)):
        for n in range(len(actions)):
            action = actions[n, i]
            clipped[n, i] = action = -1.0 if action < -1.0 else 1.0 if action > 1.0 else action
            values[n, i] = offset[i] + scale[i] * action


class Actions:
    """Turns actions within ±1 into the model's inputs, or into its motors' target positions."""

    names: list[str]
    offset: Array
    scale: Array

    def __init__(
        self, robot: Robot, batch: Batch, kind: str | None, scale: Any, offset: Any
    ) -> None:
        """The last three are the options `action`, `action_scale` and `action_offset`."""
        model, joints = batch.model, robot.family.joint_actions()
        allowed = ("effort", "position") if joints else ("effort",)
        if (kind := kind or robot.family.default_action) not in allowed:
            raise InputError(f"got {show(kind)}. {choices(kind, allowed)}", "action")
        self.by_position = kind == "position"
        if joints and model.multibody and self.by_position:
            driven = model.multibody.driven
            self.names = [model.joint_names[i] for i in driven]
            self.offset, self.scale = joints.center, np.zeros(len(driven)) + joints.scale
            if joints.kp and "kp" not in robot.scenario.model:
                batch.set("kp", joints.kp)
            if isinstance(offset, str) and offset == "initial":
                offset = robot.plant.physics.start[model.joints.positions][driven]
        else:
            self.names = list(model.inputs.names)
            bounded = np.isfinite(model.input_limits).all(axis=0)
            self.offset = np.where(bounded, model.input_limits, model.typical_input()).mean(axis=0)
            self.scale = model.input_sizes.copy()
            for actuator, _, own in model.actuators:
                if (trim := actuator.trim()) and trim[1].any():  # It carries the robot.
                    self.offset[own] = trim[1]
                    self.scale[own] = np.abs(model.input_limits[:, own] - trim[1]).min(axis=0)
        with within("action_scale"):
            self.scale = self._by_name(scale, self.scale)
        with within("action_offset"):
            self.offset = self._by_name(offset, self.offset)
        self._shape = len(batch), len(self.names)

    def read(self, actions: Any) -> tuple[Array, Array]:
        """Return the actions within ±1, and what they stand for."""
        given = np.asarray(actions, dtype=np.float64, order="C")
        if given.shape != self._shape:
            raise InputError(f"the actions have shape {given.shape}; pass {self._shape}.")
        clipped, values = np.empty(self._shape), np.empty(self._shape)
        _scale_rows(given, self.offset, self.scale, clipped, values)
        return clipped, values

    def _by_name(self, given: Any, usual: Array) -> Array:
        """Return a value for each action, from one number, a list, or a dict by name or pattern."""
        found = np.array(usual, dtype=np.float64)
        try:
            if isinstance(given, Mapping):
                for name, value in matched(self._spelled_out(given), self.names, "action").items():
                    found[self.names.index(name)] = value
            elif given is not None:
                if np.shape(given) not in ((), found.shape):
                    raise ValueError
                found[:] = given
            if not np.isfinite(found).all():
                raise ValueError
        except InputError:
            raise
        except (TypeError, ValueError):
            forms = f"a finite number, a list of {len(found)}, or a dict by action name"
            raise InputError(f"got {show(given)}; give {forms}.") from None
        return found

    def _spelled_out(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """An input may also be named by its block, as `moment`, or by its axis, as a joint."""
        found: dict[str, Any] = {}
        for key, value in given.items():
            parts = [name for name in self.names if key in name.split(".", 1)]
            found |= dict.fromkeys([key] if key in self.names or not parts else parts, value)
        return found | {key: value for key, value in given.items() if key in self.names}
