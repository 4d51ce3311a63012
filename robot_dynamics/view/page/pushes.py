"""A push that suits a robot: large enough to see, and small enough to recover from."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.rotations import heading, quat
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.signals import Array, JointState, Signal, Wrench
from robot_dynamics.models.model import Model
from robot_dynamics.plant.settings import PUSH_DURATION
from robot_dynamics.recording.live_inputs import SHIFT
from robot_dynamics.robots.family import Family

_BEARINGS = {"left": 0.5 * math.pi, "right": -0.5 * math.pi, "forward": 0.0, "back": math.pi}
_PUSH_SPEED = 0.45  # that a push gives, in units of √(g size)
_SPIN = 0.1  # [rad/s] that it gives a body that can only turn
_SLIDE = 0.3  # [sizes] by which it moves a vehicle whose wheels cannot slip
# [rad/s or m/s] that it adds to the first joint of a linkage. One that balances can take little.
_JOINT_SPEED, _BALANCING_JOINT_SPEED = 0.5, 0.1


def directions(model: Model) -> list[str]:
    """Return the ways in which this model can be pushed."""
    spatial = model.multibody or (model.body and model.body.dimensions > 1)
    return list(_BEARINGS)[: 4 if spatial else 2]


def heading_of(model: Model, x: Array) -> float:
    """Return the heading [rad] of a state; zero for a model that has none."""
    return heading(quat(model.body.pose(x), 3)) if model.body else 0.0


def push(family: Family, x: Array, direction: str, strength: float) -> tuple[str, Signal]:
    """Return the channel and signal of a push on a robot in state x. The usual strength is 1."""
    model = family.model
    bearing = heading_of(model, x) + _BEARINGS[direction]
    along = strength * np.array((math.cos(bearing), math.sin(bearing), 0.0))
    signed = strength if direction == "left" else -strength
    speed, blocks = _PUSH_SPEED * math.sqrt(9.81 * model.size), model.space.blocks
    mass = model.multibody.robot.mass if model.multibody else getattr(model.parameters, "mass", 0.0)
    if "external_torque" in model.surroundings:
        if "external_force" in model.surroundings and mass:
            impulse = family.push_strength * mass * speed * along
            return "push", Wrench(0, impulse / PUSH_DURATION, np.zeros(3))
        if inertia := getattr(model.parameters, "inertia", None):
            torque = signed * _SPIN * inertia[2] / PUSH_DURATION
            return "push", Wrench(0, np.zeros(3), np.array((0.0, 0.0, torque)))

    if model.body and model.body.dimensions > 1:
        glides = "velocity" in blocks and not model.body.turns
        block, change = ("velocity", speed) if glides else ("position", _SLIDE * model.size)
        values = change * along[: blocks[block].size]
    else:  # A state lists its velocities last.
        last = [name for name, block in blocks.items() if block.kind != ROTATION][-1:]
        block = "joint_velocity" if "joint_velocity" in blocks else (last or list(blocks))[0]
        speed = _BALANCING_JOINT_SPEED if "underactuated" in model.classes else _JOINT_SPEED
        values = np.array([-signed * speed])
    names = model.space.names[model.space.slices[block]]
    return SHIFT, JointState(0, tuple(names[: len(values)]), values)
