"""The gradient of a rollout's cost J, by one pass backward through the step's Jacobians.

    λ_n = ∂J/∂x_n        λ_k = ∂J/∂x_k + A_kᵀ λ_k+1
    dJ/dx_0 = λ_0        dJ/du_k = ∂J/∂u_k + B_kᵀ λ_k+1        dJ/dθ = Σ λ_k+1ᵀ ∂F_k/∂θ

States and costates λ are in tangent coordinates.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.space import ROTATION, StateSpace
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Array
from robot_dynamics.models.dynamics import Dynamics
from robot_dynamics.models.gradients.cost import Cost, cost_slopes
from robot_dynamics.models.gradients.parameters import Sensitivity

_JACOBIAN_ENTRIES = 2**17  # that are in memory at a time
_UNIT_TOLERANCE = 1e-3  # It passes a quaternion that was typed with three digits.


@dataclass(frozen=True)
class Gradient:
    """A rollout's cost, and its derivatives. For a batch, each value has a leading axis."""

    cost: Any
    inputs: Array  # (n, nu)
    x0: Array  # (tangent size,): a rotation counts three, about the body's own axes [1/rad].
    parameters: dict[str, Any]  # By name, each shaped as the parameter is.
    xs: Array  # (n + 1, nx): the rollout itself.


def gradient(xs: Array, us: Array, cost: Cost, sensitivity: Sensitivity, batched: bool) -> Gradient:
    """Differentiate the cost of each rollout in `xs` and `us`, which have a batch axis."""
    model, dt, method = sensitivity.model, sensitivity.dt, sensitivity.method
    if not callable(cost):
        raise InputError(f"cost is {show(cost)}; pass a function cost(xs, us).")
    _require_unit_rotations(model.space, xs[:, 0])
    costs, by_us = np.empty(len(xs)), np.full(us.shape, np.nan)
    by_x0 = np.full((len(xs), model.space.tangent_size), np.nan)
    by_entry = np.full((len(xs), len(sensitivity.entries)), np.nan)
    for b, (states, inputs) in enumerate(zip(xs, us, strict=True)):
        costs[b], slopes = cost_slopes(cost, states, inputs, model.input_sizes)
        if slopes is not None:
            costates, by_us[b] = _in_tangent(model.space, states, slopes[0]), slopes[1]
            _sweep_back(model, states, inputs, dt, method, costates, by_us[b])
            by_x0[b], by_entry[b] = costates[0], sensitivity.slopes(states, inputs, costates[1:])
    if batched:
        return Gradient(costs, by_us, by_x0, sensitivity.by_name(by_entry), xs)
    return Gradient(float(costs[0]), by_us[0], by_x0[0], sensitivity.by_name(by_entry[0]), xs[0])


def _sweep_back(
    model: Dynamics, xs: Array, us: Array, dt: float, method: str, by_xs: Array, by_us: Array
) -> None:
    """Turn the cost's partial derivatives into total ones, in place."""
    length = max(1, _JACOBIAN_ENTRIES // (model.nx + model.nu) ** 2)
    for start in reversed(range(0, len(us), length)):
        end = min(start + length, len(us))
        A, B = model.linearize(xs[start:end], us[start:end], dt, method)
        for k in reversed(range(start, end)):
            by_xs[k] += by_xs[k + 1] @ A[k - start]
        by_us[start:end] += np.einsum("ki,kij->kj", by_xs[start + 1 : end + 1], B)


def _in_tangent(space: StateSpace, xs: Array, by_xs: Array) -> Array:
    """Return derivatives by the stored coordinates as derivatives by d, in x ⊕ d."""
    columns = []
    for name, where in space.slices.items():
        slope = by_xs[:, where]
        if space.blocks[name].kind == ROTATION:  # q exp(d) = q + q (d, 0) / 2, to first order.
            (v, w), (by_v, by_w) = (np.hsplit(a, [3]) for a in (xs[:, where], slope))
            slope = 0.5 * (w * by_v + np.cross(by_v, v) - by_w * v)
        columns.append(slope)
    return np.hstack(columns)


def _require_unit_rotations(space: StateSpace, starts: Array) -> None:
    for name, values in space.split(starts).items():
        if space.blocks[name].kind == ROTATION:
            for q in values[np.abs(np.linalg.norm(values, axis=1) - 1.0) > _UNIT_TOLERANCE][:1]:
                problem = f"{show(q.tolist())} is not a unit quaternion. Build x0 with state()."
                raise InputError(problem, "x0", name)
