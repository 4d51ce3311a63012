"""A model's functions for a tile of copies at once, which the compiler can vectorise.

A tile holds each coordinate of all its copies in a row. So it is itself the state of a larger
model, and the integrators of `models.discrete` step it as they are.
"""

from __future__ import annotations

import functools
import hashlib
from typing import Any

import numpy as np

from robot_dynamics.core import jit
from robot_dynamics.core.geometry.rotations import normalize, put_quat, quat
from robot_dynamics.core.geometry.space import ROTATION, VECTOR
from robot_dynamics.core.jit import Array, Indices, ModelFunction, inline
from robot_dynamics.core.lanes import gather, scatter
from robot_dynamics.models.model import Model

TILE = 32  # Every copy is in a full tile, and so meets the same machine code.


def tile_layout(model: Model) -> Indices:
    """Return the layout of a tile of states. Its constraint keeps the quaternions' length."""
    layout = model.space.layout * (0, TILE, TILE, TILE, 1)
    layout[:, 0] = VECTOR
    return layout


def quaternions(model: Model) -> tuple[int, ...]:
    """Return the first coordinate of each quaternion in a model's state."""
    return tuple(int(row[1]) for row in model.space.layout if row[0] == ROTATION)


def tile_functions(model: Model) -> Indices:
    """Return the addresses of a tile's derivative and constraint."""
    derivative, constraint, allocates = model.sources
    sizes = model.nx, model.nu, len(model.p)
    turns = quaternions(model)
    found = [jit.address(_tiled(derivative, sizes, allocates), allocates), 0]
    if constraint or turns:
        found[1] = jit.address(_tiled(_normalizing(constraint, turns), sizes, False))
    return np.array(found, dtype=np.int64)


@inline
def pack(rows: Array, tile: Array) -> None:
    """Make a tile of up to TILE rows. The last one fills what is left of it."""
    for i in range(rows.shape[1]):
        own = tile[i * TILE : (i + 1) * TILE]
        if len(rows) == TILE:  # A loop of constant length is unrolled.
            for lane in range(TILE):
                own[lane] = rows[lane, i]
        else:
            for lane in range(TILE):
                own[lane] = rows[min(lane, len(rows) - 1), i]


@inline
def unpack(tile: Array, rows: Array) -> None:
    for i in range(rows.shape[1]):
        own = tile[i * TILE : (i + 1) * TILE]
        if len(rows) == TILE:
            for lane in range(TILE):
                rows[lane, i] = own[lane]
        else:
            for lane in range(len(rows)):
                rows[lane, i] = own[lane]


@inline
def read_lane(tile: Array, lane: int, out: Array) -> None:
    """Copy one copy's values out of a tile."""
    for i in range(len(out)):
        out[i] = tile[i * TILE + lane]


@inline
def write_lane(values: Array, lane: int, tile: Array) -> None:
    """Copy one copy's values into a tile."""
    for i in range(len(values)):
        tile[i * TILE + lane] = values[i]


@functools.cache
def _tiled(function: ModelFunction, sizes: tuple[int, int, int], allocates: bool) -> ModelFunction:
    nx, nu, count = sizes
    jit.inline(function, allocates)

    def tiled(xs: Array, us: Array, ps: Array, outs: Array) -> None:
        for lane in range(TILE):
            x, out = gather(xs, lane, TILE, nx), gather(outs, lane, TILE, nx)
            function(x, gather(us, lane, TILE, nu), gather(ps, lane, TILE, count), out)
            scatter(out, outs, lane, TILE, nx)

    return _named(tiled, function, sizes)


def _nothing(before: Array, u: Array, p: Array, x: Array) -> None:
    """The constraint of a model that has none."""


@functools.cache
def _normalizing(constraint: ModelFunction | None, turns: tuple[int, ...]) -> ModelFunction:
    """Return the function that normalises the quaternions at `turns`, and then constrains."""
    if not turns:
        return constraint or _nothing
    rest, at = jit.inline(_normalizing(constraint, turns[1:])), turns[0]

    def normalize_and_constrain(before: Array, u: Array, p: Array, x: Array) -> None:
        put_quat(x, at, normalize(quat(x, at)))
        rest(before, u, p, x)

    return _named(normalize_and_constrain, rest, turns)


def _named(made: Any, source: ModelFunction, details: object) -> ModelFunction:
    """Numba names the cached files after the function."""
    identity = f"{source.__module__}.{source.__qualname__} {details}"
    made.__qualname__ = f"{made.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:20]}"
    return made
