"""Friction by surface: the keys that set it, and the table that kernels read."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from pydantic import model_validator

from robot_dynamics.core.jit import Indices
from robot_dynamics.core.settings import Settings, Vector3, setting
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.reading.description import Surface
from robot_dynamics.multibody.tree import Tree, pose_in

# A surface's row. ALONG, ACROSS and PRIORITY are NaN where it has none. DIRECTION is in the frame
# of the axis that is UP axes above its solid's; UP is -1 without a direction. USUAL is its
# robot's `ModelFriction.usual`, or NaN if that is the world's.
ALONG, ACROSS, ROLLING, SPINNING, PRIORITY, USUAL, FROM_FILE, UP, DIRECTION = range(9)
COEFFICIENTS, SURFACE_SIZE = slice(ALONG, ACROSS + 1), DIRECTION + 3
_SLIPPERY = 0.1  # A file's coefficient up to this marks a caster or a roller.
_MUJOCO_DEFAULT = 1.0
_LOOSE_ROLLING, _LOOSE_SPINNING = 0.002, 0.02  # of the radius
_PLAIN = Surface()


class ModelFriction(NamedTuple):
    """What a robot's model says of friction."""

    usual: float = 1.0  # Between two surfaces that have no coefficient.
    given: float | None = None  # Its key `friction`, which replaces the coefficients of files.


class SurfaceSettings(Settings):
    """The friction of a link, an object or a piece of terrain."""

    friction: float | None = setting(
        None,
        "friction coefficient μ; of two that touch, the lesser applies; default: that of what it"
        " touches, or else the model's",
        ge=0,
        le=100,
    )
    friction_direction: Vector3 | None = setting(
        None,
        "direction in which `friction` applies, in its own axes, or for terrain in the world's",
    )
    friction_across: float | None = setting(
        None, "friction coefficient at right angles to `friction_direction`", ge=0, le=100
    )
    rolling_friction: float | None = setting(
        None,
        "largest torque against rolling, divided by the normal force; default: 0.2% of the radius"
        " of a loose round object, and otherwise zero",
        "m",
        ge=0,
        le=10,
    )
    spinning_friction: float | None = setting(
        None,
        "largest torque against turning about the normal, divided by the normal force; default: 2%"
        " of the radius of a loose round object, and otherwise zero",
        "m",
        ge=0,
        le=10,
    )

    @model_validator(mode="after")
    def _direction_is_complete(self) -> SurfaceSettings:
        if (self.friction_direction is None) != (self.friction_across is None):
            raise ValueError("give both friction_direction and friction_across, or neither.")
        if self.friction_direction and not math.hypot(*self.friction_direction) > 1e-12:
            raise ValueError("friction_direction is zero. Give a direction, such as [1, 0, 0].")
        return self

    def surface(self, usual: Surface = _PLAIN) -> Surface:
        """Return `usual` with the values that these keys give."""
        changes: dict[str, Any] = {}
        if self.friction is not None:
            changes |= {"friction": self.friction, "across": None, "direction": None}
        if self.friction_direction:
            changes |= {"across": self.friction_across, "direction": self.friction_direction}
        if changes:
            changes |= {"up": 0, "from_scenario": True, "priority": None}
        for name in ("rolling", "spinning"):
            if (value := getattr(self, f"{name}_friction")) is not None:
                changes |= {name: value, "priority": None}
        return usual._replace(**changes)


def of_loose_round(radius: float) -> Surface:
    """Return the default for a loose ball or cylinder, which would otherwise never come to rest."""
    return Surface(rolling=_LOOSE_ROLLING * radius, spinning=_LOOSE_SPINNING * radius)


def row_of(surface: Surface, tree: Tree | None = None, link: str = "") -> Array:
    """Return the row of a surface on a tree's link, or of one that is fixed to the world."""
    along, up, direction = surface.friction, -1, np.zeros(3)
    if surface.priority is not None and along == _MUJOCO_DEFAULT:
        along = None
    if surface.direction:
        up, direction = 0, np.divide(surface.direction, math.hypot(*surface.direction))
        if tree:
            parents = {joint.child: joint.parent for joint in tree.description.joints.values()}
            axis = int(tree.links[link][at.CARRIER])
            for _ in range(surface.up):
                link = parents.get(link, link)
            while axis and axis != tree.links[link][at.CARRIER]:
                axis, up = int(tree.axes[axis, at.PARENT]), up + 1
            direction = pose_in(tree.links[link])[:3, :3] @ direction
    across = surface.across if surface.direction else along
    own = along, across, surface.rolling, surface.spinning, surface.priority, math.nan
    return np.array((*own, not surface.from_scenario, up, *direction), dtype=np.float64)


def table_of(rows: Iterable[Array]) -> Array:
    """Return rows as one table, which may be empty."""
    return np.array(list(rows)).reshape(-1, SURFACE_SIZE)


def assign(tables: Array, copies: Indices, rows: Indices, friction: Array) -> None:
    """Do what the key `friction` does, (copies, 1), to some rows of some copies' tables."""
    chosen = copies[:, None], rows
    for column in (ALONG, ACROSS):
        tables[..., column][chosen] = friction
    for column, value in ((PRIORITY, math.nan), (FROM_FILE, 0.0), (UP, -1.0)):
        tables[..., column][chosen] = value


def coefficients(table: Array, friction: Array | float | None) -> Array:
    """Return ALONG and ACROSS of each row, where any `friction` of the model replaces a file's.

    Casters and the rollers of a mecanum wheel stay slippery. `friction` may have a value for each
    copy, with shape (copies, 1, 1).
    """
    own = table[:, COEFFICIENTS]
    if friction is None:
        return own
    slippery = (own <= _SLIPPERY) | ~(own >= own[:, ::-1])
    of_file = np.where(slippery, np.minimum(own, friction), math.nan)
    return np.where(table[:, FROM_FILE, None], of_file, own)
