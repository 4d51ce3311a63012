"""Finding the input that holds a state."""

from __future__ import annotations

import itertools
from collections.abc import Collection

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.jit import Array
from robot_dynamics.models.model import Model

_ITERATIONS, _SETTLED, _NEARBY = 50, 1e-7, 0.01


def trim(model: Model, x: Array, fixed: Collection[str]) -> tuple[Array, Array]:
    """Return a state near x and an input, for which f = 0. The `fixed` blocks stay as they are."""
    space, wanted = model.space, x
    free = np.zeros(space.tangent_size, dtype=bool)
    for name, block in space.blocks.items():
        free[space.tangent_slices[name]] = name not in fixed and block.kind != ROTATION
    # First with the input alone, so that what was left at rest stays so if it can.
    # An input that enters squared has no slope at zero, so a second round starts beside that.
    usual = model.typical_input()
    aside = np.clip(usual + 0.3 * model.input_sizes, *model.input_limits)
    for (states, inputs), start in itertools.product(((0, 1), (1, 0), (1, 1)), (usual, aside)):
        movable = np.concatenate((states * free, inputs * model.input_sizes))
        x, u, drift = _newton(model, wanted, start if inputs else usual, movable)
        if np.abs(drift).max() <= _SETTLED:
            break
    else:  # 3.14 stands for π.
        nearby = _newton(model, wanted, model.typical_input(), np.ones_like(movable))
        moved = np.abs(space.minus(nearby[0], wanted)[0][~free]).max(initial=0.0)
        x, u, drift = nearby if moved < _NEARBY else (x, u, drift)
    if not np.abs(drift).max() <= _SETTLED:
        worst = int(np.argmax(np.nan_to_num(np.abs(drift), nan=np.inf)))
        raise InputError(
            f"no input holds this state: {space.tangent_names[worst]} keeps changing, at"
            f" {drift[worst]:.3g} a second. Choose an equilibrium, or a reference that moves."
        )
    low, high = model.input_limits
    for i in np.flatnonzero((u < low - 1e-6) | (u > high + 1e-6))[:1]:
        raise InputError(
            f"holding this state takes {model.inputs.names[i]} = {u[i]:.3g}, beyond its limits"
            f" [{low[i]:g}, {high[i]:g}]. Choose another state, or raise the limit."
        )
    return x, u


def _newton(model: Model, x: Array, u: Array, movable: Array) -> tuple[Array, Array, Array]:
    """Return x, u and the drift after least-norm steps, scaled by `movable` in each of (x, u)."""
    n, drift = model.space.tangent_size, _drift(model, x, u)
    for _ in range(_ITERATIONS):
        J = np.hstack([matrix[0] for matrix in model.jacobians(x[None], u[None])]) * movable
        if not (np.abs(drift).max() > _SETTLED and np.isfinite(J).all()):
            break
        step = movable * np.linalg.lstsq(J, -drift, 1e-9)[0]
        x, u = model.space.plus(x, step[:n])[0], u + step[n:]
        drift = _drift(model, x, u)
    return x, u, drift


def _drift(model: Model, x: Array, u: Array) -> Array:
    """Return x' in tangent coordinates."""
    slope = model.f(x, u)
    if model.nx == model.space.tangent_size:
        return slope
    return model.space.minus(model.step(x, u, 1e-3, "euler"), x)[0] / 1e-3
