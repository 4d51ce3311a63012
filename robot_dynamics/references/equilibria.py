"""The equilibrium to hold when a robot is taken over in a measured state."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array
from robot_dynamics.models.model import Model
from robot_dynamics.planning.optimal.trim import trim

_RATE_TOLERANCE = 1e-6  # of each coordinate's rate of change


def nearest_equilibrium(
    model: Model, goal: tuple[Array, Array], target: Mapping[str, Any], measured: Array
) -> tuple[Array, Array]:
    """Return the goal (x, u), with what `target` leaves out as measured, where that can be held.

    So a cart-pole keeps its cart where it is, and its pole still goes to an equilibrium.
    """
    x, u = goal[0].copy(), goal[1]
    left_out = _left_out(model, target)
    if "fully actuated" in model.classes:
        wanted, pose = x.copy(), [i for group in left_out for i in group]
        wanted[pose] = np.clip(measured, *model.state_limits)[pose]
        with contextlib.suppress(InputError):  # Its motors may be too weak to hold that pose.
            return trim(model, wanted, model.space.blocks)
    for group in left_out:
        wanted = x.copy()
        wanted[group] = measured[group]
        if np.abs(model.f(wanted, u)).max() < _RATE_TOLERANCE:
            x = wanted
    return x, u


def _left_out(model: Model, target: Mapping[str, Any]) -> list[list[int]]:
    """Return the coordinates of the configuration that have no target. A quaternion's go as one."""
    space, groups = model.space, []
    configuration = {
        i for _, at, _, size, kept in space.layout if kept for i in range(at, at + size)
    }
    for name, block in space.blocks.items():
        given, first = target.get(name, {}), space.slices[name].start
        if first in configuration and isinstance(given, Mapping):
            indices = [first + i for i, axis in enumerate(block.axes) if axis not in given]
            groups += [indices] if block.tangent_size < block.size else [[i] for i in indices]
    return groups
