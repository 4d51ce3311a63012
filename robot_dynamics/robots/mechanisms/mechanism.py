"""What planar linkages share."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core.geometry.space import Block
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import setting
from robot_dynamics.models.model import Model, ModelParameters
from robot_dynamics.models.ports import effort_port

_STANDARD_GRAVITY = 9.81  # [m/s²]


class MechanismParameters(ModelParameters):
    """The parameters that every mechanism has."""

    gravity: float = setting(9.81, "acceleration of gravity", "m/s²", ge=0, le=100)


class Mechanism(Model):
    """State: joint_position, joint_velocity. Input: the effort of one joint. Angle zero hangs."""

    family = "mechanisms"
    default_controller = "lqr"
    sensors = ("joint_states",)
    classes: tuple[str, ...] = ("nonlinear", "control-affine", "underactuated")
    sliding: ClassVar[tuple[str, ...]] = ()  # The joints that are not hinges.
    stiffness: ClassVar[tuple[float, ...]]  # Each joint's weight in Q, for a size of 1 m.

    def power(self, blocks: Mapping[str, Array], u: Array) -> Array:
        driven = [self.joint_names.index(name) for name in self.inputs.blocks["effort"].axes]
        return u * blocks["joint_velocity"][:, driven]

    def assemble(
        self,
        driven: str,
        limit: float | None,
        size: float,
        p: Mapping[str, Any],
        f: Callable[..., Any],
    ) -> None:
        """Define the model from `joint_names`, with a motor of this limit on one joint.

        `size` [m] is the length of its links, which sets how fast it falls.
        """
        joints = self.joint_names
        hinges = tuple(joint for joint in joints if joint not in self.sliding)
        unit = "m, rad" if self.sliding else "rad"
        rate = "m/s, rad/s" if self.sliding else "rad/s"
        state = (
            Block("joint_position", unit, joints, angles=hinges),
            Block("joint_velocity", rate, joints),
        )
        effort = Block("effort", "N" if driven in self.sliding else "N·m", (driven,))
        self.ports = (effort_port((driven,)),)
        self.define(state, (effort,), p, f)
        self.limit_inputs(limit)
        time_scale = math.sqrt(size / (p["gravity"] or _STANDARD_GRAVITY))  # [s]
        self.size, self.horizon, self.max_step = size, 2.5 * time_scale, min(0.01, time_scale / 30)
        lengths = np.array([size if joint in self.sliding else 1.0 for joint in joints])
        weights = np.array(self.stiffness) / lengths**2
        self.weights = {
            "joint_position": weights.tolist(),
            "joint_velocity": (0.3 * time_scale**2 * weights).tolist(),
        }
