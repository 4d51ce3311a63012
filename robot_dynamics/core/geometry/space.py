"""State spaces: named blocks, with `plus` and `minus` that respect angles and rotations."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.geometry import rotations
from robot_dynamics.core.geometry.rotations import put_quat, quat, wrap
from robot_dynamics.core.geometry.vectors import put, vec
from robot_dynamics.core.jit import Array, Indices, kernel

VECTOR, ROTATION, ANGLE, ROTATION_VECTOR = range(4)
DIVERGED = 1e7  # A coordinate beyond this means that the simulation has diverged.
# Configuration blocks: their rates of change are other blocks.
_CONFIGURATION = ("position", "heading", "orientation", "joint_position")


@dataclass(frozen=True)
class Block:
    """A named group of coordinates. A rotation stores a quaternion and has three tangent ones.

    `angles` names the axes whose differences are taken the short way round. Their values are never
    wrapped, so they count turns. `balls` names the first of every three axes that are the rotation
    vector of a ball joint.
    """

    name: str
    unit: str
    axes: tuple[str, ...] = ("x", "y", "z")
    kind: int = VECTOR
    angles: tuple[str, ...] = ()
    configuration: bool = False  # True by its name, if that is one of the usual ones.
    balls: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each coordinate."""
        return tuple(f"{self.name}.{axis}" if axis else self.name for axis in self.axes)

    @property
    def size(self) -> int:
        return len(self.axes)

    @property
    def tangent_size(self) -> int:
        return 3 if self.kind == ROTATION else self.size


def scalar(name: str, unit: str) -> Block:
    """Return a block of one coordinate, which takes the block's name."""
    return Block(name, unit, ("",))


class StateSpace:
    """The layout of a state vector. A rotation is perturbed in the body frame: q ⊕ d = q exp(d)."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.blocks = {block.name: block for block in blocks}
        self.slices: dict[str, slice] = {}
        self.tangent_slices: dict[str, slice] = {}
        self.size = self.tangent_size = 0
        rows = []
        for name, block in self.blocks.items():
            is_configuration = block.configuration or name in _CONFIGURATION
            if block.angles or block.balls:
                kinds = dict.fromkeys(block.angles, (ANGLE, 1))
                kinds |= dict.fromkeys(block.balls, (ROTATION_VECTOR, 3))
                i = 0
                while i < block.size:
                    kind, size = kinds.get(block.axes[i], (VECTOR, 1))
                    rows.append(
                        (kind, self.size + i, self.tangent_size + i, size, is_configuration)
                    )
                    i += size
            else:
                rows.append(
                    (block.kind, self.size, self.tangent_size, block.size, is_configuration)
                )
            self.slices[name] = slice(self.size, self.size + block.size)
            self.tangent_slices[name] = slice(
                self.tangent_size, self.tangent_size + block.tangent_size
            )
            self.size += block.size
            self.tangent_size += block.tangent_size
        # For kernels, a row for each run of one kind: that kind, its first coordinate, its first
        # tangent coordinate, its size, and whether it is part of the configuration.
        self.layout: Indices = np.array(rows, dtype=np.int64).reshape(-1, 5)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each coordinate."""
        return tuple(name for block in self.blocks.values() for name in block.names)

    @cached_property
    def tangent_names(self) -> tuple[str, ...]:
        return tuple(n for b in self.blocks.values() for n in b.names[: b.tangent_size])

    def origin(self) -> Array:
        """Return the state with every vector zero and every rotation the identity."""
        x = np.zeros(self.size)
        for name, block in self.blocks.items():
            if block.kind == ROTATION:
                x[self.slices[name]][3] = 1.0
        return x

    def split(self, x: Array) -> dict[str, Array]:
        """Return views of the blocks of x, shape (..., size), by name."""
        return {name: x[..., where] for name, where in self.slices.items()}

    def plus(self, x: Array, d: Array) -> Array:
        """Return x ⊕ d, shape (n, size). Either may be one row for all."""
        xs, ds = _rows(x), _rows(d)
        out = np.empty((_count(xs, ds), self.size))
        _plus_rows(self.layout, xs, ds, out)
        return out

    def minus(self, x: Array, y: Array) -> Array:
        """Return x ⊖ y, shape (n, tangent_size). Either may be one row for all."""
        xs, ys = _rows(x), _rows(y)
        out = np.empty((_count(xs, ys), self.tangent_size))
        _minus_rows(self.layout, xs, ys, out)
        return out

    def per_axis(self, by_block: Mapping[str, Any], lowest: float = 0.0) -> Array:
        """Return a value for each tangent coordinate, zero where none is given.

        `by_block` gives each block one number, a list, or a dict by axis.
        """
        values = np.zeros(self.tangent_size)
        for name, given in by_block.items():
            if name not in self.blocks:
                raise InputError(f"unknown name. {choices(name, self.blocks)}", name)
            size = self.blocks[name].tangent_size
            items = list(given) if isinstance(given, list | tuple) else [given] * size
            if isinstance(given, Mapping):
                axes = self.blocks[name].axes[:size]
                for axis in set(given) - set(axes):
                    raise InputError(f"unknown name. {choices(axis, axes)}", name, axis)
                items = [given.get(axis, 0.0) for axis in axes]
            if len(items) != size or not all(
                isinstance(item, int | float) and lowest <= item <= 1e6 for item in items
            ):
                wanted = f"one number from {lowest:g} to 1e6, or {size}"
                raise InputError(f"got {given!r}; give {wanted}.", name)
            values[self.tangent_slices[name]] = items
        return values


def _rows(array: Array) -> Array:
    return np.ascontiguousarray(array[None] if array.ndim == 1 else array)


def _count(a: Array, b: Array) -> int:
    return len(b) if len(a) == 1 else len(a)


@kernel
def plus(layout: Indices, x: Array, d: Array, out: Array) -> None:
    """Set out = x ⊕ d. `out` may be x."""
    for block in range(len(layout)):
        at, tangent_at = layout[block, 1], layout[block, 2]
        if layout[block, 0] == ROTATION:
            turned = rotations.multiply(quat(x, at), rotations.exp(vec(d, tangent_at)))
            put_quat(out, at, rotations.normalize(turned))
        elif layout[block, 0] == ROTATION_VECTOR:
            put(out, at, rotations.turned(vec(x, at), vec(d, tangent_at)))
        else:
            for i in range(layout[block, 3]):
                out[at + i] = x[at + i] + d[tangent_at + i]


@kernel
def minus(layout: Indices, x: Array, y: Array, out: Array) -> None:
    """Set out = x ⊖ y, so that y ⊕ out = x."""
    for block in range(len(layout)):
        at, tangent_at = layout[block, 1], layout[block, 2]
        if layout[block, 0] == ROTATION:
            turn = rotations.multiply(rotations.inverse(quat(y, at)), quat(x, at))
            put(out, tangent_at, rotations.log(turn))
        elif layout[block, 0] == ROTATION_VECTOR:
            put(out, tangent_at, rotations.turn_between(vec(y, at), vec(x, at)))
        elif layout[block, 0] == ANGLE:
            difference = x[at] - y[at]
            out[tangent_at] = difference if abs(difference) <= math.pi else wrap(difference)
        else:
            for i in range(layout[block, 3]):
                out[tangent_at + i] = x[at + i] - y[at + i]


@kernel
def _plus_rows(layout: Indices, xs: Array, ds: Array, out: Array) -> None:
    for i in range(len(out)):
        plus(layout, xs[min(i, len(xs) - 1)], ds[min(i, len(ds) - 1)], out[i])


@kernel
def _minus_rows(layout: Indices, xs: Array, ys: Array, out: Array) -> None:
    for i in range(len(out)):
        minus(layout, xs[min(i, len(xs) - 1)], ys[min(i, len(ys) - 1)], out[i])
