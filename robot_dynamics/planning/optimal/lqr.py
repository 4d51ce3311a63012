"""The linear-quadratic regulator: about a trim, or along a trajectory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.core.errors import InputError, within
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array
from robot_dynamics.core.settings import plain, show
from robot_dynamics.models import discrete
from robot_dynamics.models.dynamics import checked
from robot_dynamics.models.model import Model

_MARGINAL, _NO_EFFECT = 1e-4, 1e-7


def state_weights(model: Model, given: Mapping[str, Any]) -> Array:
    """Return the diagonal of Q: as given by block, else the model's default, else one."""
    return model.space.per_axis(dict.fromkeys(model.space.blocks, 1.0) | {**model.weights, **given})


def input_weights(model: Model, given: Mapping[str, Any]) -> Array:
    """Return the diagonal of R: as given by block, else one over the square of each limit."""
    R, chosen = model.input_sizes**-2.0, model.inputs.per_axis(given)
    for name in given:
        where = model.inputs.slices[name]
        if not chosen[where].all():
            raise InputError("an input that costs nothing has no best value. Give more.", name)
        R[where] = chosen[where]
    return R


def infinite_horizon(
    model: Model, x: Array, u: Array, dt: float, Q: Array, R: Array
) -> tuple[Array, Array]:
    """Return K and the cost to go P about a trim, for the cost ∫ xᵀ Q x + uᵀ R u dt."""
    from scipy.linalg import solve_discrete_are

    _, AB = model.linearize_along(x[None], u[None], model.p, dt, model.max_step, discrete.RK4)
    if not np.isfinite(AB).all():
        raise InputError("the model's equations are not finite about this state. Choose another.")
    A, B = np.hsplit(AB[0], [len(Q)])
    try:
        P = solve_discrete_are(A, B, dt * Q, dt * R)
        K = np.linalg.solve(dt * R + B.T @ P @ B, B.T @ P @ A)
        growth = (np.abs(np.linalg.eigvals(A - B @ K)).max() - 1.0) / dt  # [1/s]
    except (np.linalg.LinAlgError, ValueError):
        growth = np.inf
    if growth > -_MARGINAL:
        _require_stabilisable(model, x, u)
    if growth < _MARGINAL:
        return K, P
    raise InputError(
        f"LQR finds no stable gain at a step of {dt:g} s. Give every state that drifts a weight,"
        " or take shorter steps."
    )


def lqr(model: Model, x: ArrayLike, u: ArrayLike, dt: float, Q: Any = None, R: Any = None) -> Array:
    """Return the discrete-time LQR gain K, for commands that are held for `dt` [s].

    The control law is `u - K @ (state - x)`, with the difference in tangent coordinates. So a
    rotation has three columns in K, and not four.

    - For one state `x` and one input `u` at an equilibrium, K has shape (nu, nx).
    - For a trajectory of n + 1 states and n inputs, as from `Model.rollout`, K has shape
      (n, nu, nx). If the last state is an equilibrium, its infinite-horizon cost ends the plan.

    `Q` and `R` are each a matrix, a diagonal, or a dict of weights by block. Their defaults are
    those of the `lqr` controller.
    """
    xs, us = checked(x, "x", 1, model.space), checked(u, "u", 1, model.inputs)
    if not (np.isfinite(xs).all() and np.isfinite(us).all()):
        raise InputError("x or u is not finite. Pass numbers.")
    with within("Q"):
        Q = _matrix(Q, model.space, lambda given: state_weights(model, given), -1e-12)
    with within("R"):
        R = _matrix(R, model.inputs, lambda given: input_weights(model, given), 0.0)
    if xs.ndim == us.ndim == 1:
        model.step(xs, us, dt)  # Checks dt.
        return infinite_horizon(model, xs.copy(), us.copy(), float(dt), Q, R)[0]
    if not (xs.ndim == us.ndim and len(xs) == len(us) + 1 > 1):
        raise InputError(
            f"x has shape {xs.shape} and u {us.shape}. Pass n + 1 states and n inputs."
        )

    As, Bs = model.linearize(xs[:-1], us, dt)
    try:
        P = infinite_horizon(model, xs[-1].copy(), us[-1].copy(), float(dt), Q, R)[1]
    except InputError:
        P = Q
    gains = np.empty((len(us), model.nu, len(Q)))
    for A, B, K in zip(As[::-1], Bs[::-1], gains[::-1], strict=True):
        K[:] = np.linalg.solve(dt * R + B.T @ P @ B, B.T @ P @ A)
        P = dt * (Q + K.T @ R @ K) + (A - B @ K).T @ P @ (A - B @ K)
    return gains


def _matrix(given: Any, space: StateSpace, by_block: Callable[[Any], Array], least: float) -> Array:
    """Return Q or R from any of its forms. Its eigenvalues must exceed `least` of its size."""
    if given is None or isinstance(given, Mapping):
        return np.diag(by_block(plain(given or {})))
    n = space.tangent_size
    try:
        M = np.full(n, float(given)) if isinstance(given, Real) else np.array(given, dtype=float)
    except (TypeError, ValueError):
        M = np.empty(0)
    M = np.diag(M) if M.shape == (n,) else M
    if M.shape != (n, n) or not np.isfinite(M).all():
        names = ", ".join(space.tangent_names)
        raise InputError(f"got {show(plain(given))}; pass shape ({n},) or ({n}, {n}), for {names}.")
    if not (np.allclose(M, M.T) and np.linalg.eigvalsh(M)[0] > least * max(1.0, M.max())):
        raise InputError(f"it should be symmetric and positive {'semi' * (least < 0)}definite.")
    return M


def _require_stabilisable(model: Model, x: Array, u: Array) -> None:
    """The Popov-Belevitch-Hautus test, on each mode that does not decay by itself."""
    from scipy.linalg import matrix_balance

    A, B = (matrix[0] for matrix in model.jacobians(x[None], u[None]))
    A, (scales, _) = matrix_balance(A, permute=False, separate=True)
    B = B * model.input_sizes / scales[:, None]
    for rate in np.linalg.eigvals(A):
        pencil = np.hstack((A - rate * np.eye(len(A)), B))
        modes, strengths, _ = np.linalg.svd(pencil)
        if rate.real > -_MARGINAL and strengths[-1] <= _NO_EFFECT * max(strengths[0] ** 0.5, 1.0):
            share = np.abs(modes[:, -1])
            names = [
                model.space.tangent_names[i] for i in np.flatnonzero(share > 0.3 * share.max())
            ]
            raise InputError(
                f"the model is not controllable about this state: no input moves"
                f" {' with '.join(names)} there, so LQR cannot hold it. Follow a reference that"
                " moves, or use 'mpc'."
            )
