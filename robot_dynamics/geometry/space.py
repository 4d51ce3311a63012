"""State spaces: named blocks, with `plus` and `minus` that respect rotations."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.errors import InputError, choices
from robot_dynamics.geometry import rotations
from robot_dynamics.geometry.rotations import put_quat, quat
from robot_dynamics.geometry.vectors import put, vec
from robot_dynamics.jit import Array, Indices, kernel

VECTOR, ROTATION = 0, 1


@dataclass(frozen=True)
class Block:
    """A named run of coordinates. A rotation stores a quaternion and has three tangent ones."""

    name: str
    unit: str
    axes: tuple[str, ...] = ("x", "y", "z")
    kind: int = VECTOR

    @property
    def size(self) -> int:
        return len(self.axes)

    @property
    def tangent_size(self) -> int:
        return 3 if self.kind == ROTATION else self.size


class StateSpace:
    """The layout of a state vector. A rotation is perturbed in the body frame: q ⊕ d = q exp(d)."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.blocks = {block.name: block for block in blocks}
        self.slices: dict[str, slice] = {}
        self.tangent_slices: dict[str, slice] = {}
        self.size = self.tangent_size = 0
        rows = []
        for name, block in self.blocks.items():
            rows.append((block.kind, self.size, self.tangent_size, block.size))
            self.slices[name] = slice(self.size, self.size + block.size)
            self.tangent_slices[name] = slice(
                self.tangent_size, self.tangent_size + block.tangent_size
            )
            self.size += block.size
            self.tangent_size += block.tangent_size
        # For kernels, a row a block: kind, first coordinate, first tangent coordinate, size.
        self.layout: Indices = np.array(rows, dtype=np.int64)
        self.names = tuple(
            f"{name}.{axis}" for name, block in self.blocks.items() for axis in block.axes
        )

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

    def spread(self, by_block: Mapping[str, Any]) -> Array:
        """Return one standard deviation a tangent coordinate, from a number or a list a block."""
        values = np.zeros(self.tangent_size)
        for name, given in by_block.items():
            if name not in self.blocks:
                raise InputError(f"unknown state. {choices(name, self.blocks)}", name)
            size = self.blocks[name].tangent_size
            items = list(given) if isinstance(given, list | tuple) else [given] * size
            if len(items) != size or not all(
                isinstance(item, int | float) and 0 <= item <= 1e6 for item in items
            ):
                raise InputError(f"got {given!r}; give one number from 0 to 1e6, or {size}.", name)
            values[self.tangent_slices[name]] = items
        return values


@kernel
def plus(layout: Indices, x: Array, d: Array, out: Array) -> None:
    """Set out = x ⊕ d. `out` may be x."""
    for block in range(len(layout)):
        at, tangent_at = layout[block, 1], layout[block, 2]
        if layout[block, 0] == ROTATION:
            turned = rotations.multiply(quat(x, at), rotations.exp(vec(d, tangent_at)))
            put_quat(out, at, rotations.normalize(turned))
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
        else:
            for i in range(layout[block, 3]):
                out[tangent_at + i] = x[at + i] - y[at + i]
