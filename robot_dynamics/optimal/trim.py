"""Finding the input that holds a state."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from robot_dynamics.errors import InputError
from robot_dynamics.geometry.space import ROTATION
from robot_dynamics.jit import Array
from robot_dynamics.models.model import Model

_ITERATIONS, _SETTLED = 50, 1e-7


def trim(model: Model, x: Array, fixed: Collection[str]) -> tuple[Array, Array]:
    """Return a state near x and an input, for which f = 0. The `fixed` blocks stay as they are."""
    space, u = model.space, model.typical_input()
    free = np.zeros(space.tangent_size, dtype=bool)
    for name, block in space.blocks.items():
        free[space.tangent_slices[name]] = name not in fixed and block.kind != ROTATION
    # First with the input alone, so that what was left at rest stays so if it can.
    for movable in (np.zeros_like(free), free):
        for _ in range(_ITERATIONS):
            drift = _drift(model, x, u)
            if not np.abs(drift).max() > _SETTLED:
                break
            A, B = (matrix[0] for matrix in model.jacobians(x[None], u[None]))
            step = np.linalg.lstsq(np.hstack((A * movable, B * model.input_sizes)), -drift, 1e-9)[0]
            x, u = space.plus(x, step[: len(free)])[0], u + step[len(free) :] * model.input_sizes
        if not np.isfinite(drift).all():
            break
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


def _drift(model: Model, x: Array, u: Array) -> Array:
    """Return x' in tangent coordinates."""
    slope = model.f(x, u)
    if model.nx == model.space.tangent_size:
        return slope
    return model.space.minus(model.step(x, u, 1e-3, "euler"), x)[0] / 1e-3
