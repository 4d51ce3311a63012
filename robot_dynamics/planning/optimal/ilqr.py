"""Trajectory optimisation by iterated LQR, on the model's RK4 step and within its input limits."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robot_dynamics.core.geometry.space import minus
from robot_dynamics.core.geometry.vectors import clamp
from robot_dynamics.core.jit import Array, Indices, kernel
from robot_dynamics.core.rows import copy
from robot_dynamics.models import discrete
from robot_dynamics.models.model import Model
from robot_dynamics.planning.optimal.riccati import Policy, backward

_STEP_SIZES = (1.0, 0.5, 0.2, 0.05)
_DAMPING_FACTOR, _MAX_DAMPING = 8.0, 1e9


class Plan(NamedTuple):
    """A trajectory of the model, and the feedback u = us + K (x ⊖ xs) that keeps near it."""

    xs: Array  # (n + 1, nx)
    us: Array  # (n, nu)
    K: Array  # (n, nu, tangent size)


@kernel
def _roll_out(
    functions: Indices,
    layout: Indices,
    old_xs: Array,
    old_us: Array,
    K: Array,
    limits: Array,
    p: Array,
    dt: float,
    max_step: float,
    xs: Array,
    us: Array,
    work: Array,
) -> None:
    error = work[4]
    for t in range(len(us)):
        minus(layout, xs[t], old_xs[t], error)
        for i in range(us.shape[1]):
            u = old_us[t, i]
            for j in range(K.shape[2]):
                u += K[t, i, j] * error[j]
            us[t, i] = clamp(u, limits[0, i], limits[1, i])
        copy(xs[t], xs[t + 1])
        discrete.advance(functions, layout, xs[t + 1], us[t], p, dt, max_step, discrete.RK4, work)


@dataclass
class Problem:
    """Minimise ∫ eᵀ diag(Q) e + (u - us)ᵀ diag(R) (u - us) dt + eᵀ final e, where e = x ⊖ xs.

    A state beyond `state_bounds`, or within `margin` of `obstacles`, costs `penalty` times the
    square of the excess.
    """

    model: Model
    p: Array
    dt: float
    max_step: float  # [s] of RK4 within dt
    xs: Array  # (n + 1, nx)
    us: Array  # (n, nu)
    Q: Array
    R: Array
    final: Array
    limits: Array  # (2, nu)
    state_bounds: Array | None = None  # (2, nx), for a model without rotations
    penalty: float = 0.0
    obstacles: Array | tuple[()] = ()  # Rows of centre and radius.
    margin: float = 0.0  # [m]

    def roll_out(self, x0: Array, plan: Plan) -> Plan:
        """Return the trajectory that a plan's feedback gives from x0."""
        model, xs, us = self.model, np.empty_like(plan.xs), np.empty_like(plan.us)
        xs[0] = x0
        _roll_out(
            model.functions, model.space.layout, *plan, self.limits, self.p,
            self.dt, self.max_step, xs, us, np.empty((discrete.WORK_ROWS, model.nx)),
        )  # fmt: skip
        return Plan(xs, us, plan.K)

    def cost(self, plan: Plan) -> float:
        """Return half of the cost; infinite if the plan diverges."""
        errors = self.model.space.minus(plan.xs, self.xs)
        with np.errstate(all="ignore"):
            running = np.sum(errors[:-1] ** 2 @ self.Q + (plan.us - self.us) ** 2 @ self.R)
            if self.state_bounds is not None:
                running += self.penalty * np.sum(self._excess(plan.xs) ** 2)
            if len(self.obstacles):
                running += self.penalty * np.sum(self._intrusion(plan.xs)[0] ** 2)
            total = 0.5 * float(self.dt * running + errors[-1] @ self.final @ errors[-1])
        return total if math.isfinite(total) else math.inf

    def policy(self, xs: Array, us: Array, gaps: bool, damping: float = 0.0) -> Policy:
        """Return the LQR about states and inputs. With `gaps`, they need not be a trajectory."""
        model, n = self.model, len(self.Q)
        ends, AB = model.linearize_along(xs, us, self.p, self.dt, self.max_step, discrete.RK4)
        errors = model.space.minus(xs, self.xs)
        weights = (self.dt * np.concatenate((self.Q, self.R)))[None].repeat(len(us), axis=0)
        gradients = weights * np.concatenate((errors[:-1], us - self.us), axis=1)
        if self.state_bounds is not None:
            excess = self._excess(xs)
            weights[:, :n] += self.dt * self.penalty * (excess != 0)
            gradients[:, :n] += self.dt * self.penalty * excess
        curvature = np.empty((0, n, n))
        if len(self.obstacles):  # Gauss-Newton
            depths, rates = self._intrusion(xs)
            weighted = self.dt * self.penalty * rates.transpose(0, 2, 1)
            curvature = weighted @ rates
            gradients[:, :n] += (weighted @ depths[:, :, None])[:, :, 0]
        offsets = model.space.minus(ends, xs[1:]) if gaps else np.zeros((len(us), n))
        final = self.final, self.final @ errors[-1]
        bounds = self.limits - us[:, None]
        return backward(AB, offsets, weights, gradients, final, bounds, damping, curvature)

    def optimise(self, plan: Plan, iterations: int, tolerance: float) -> tuple[Plan, float]:
        """Return a better plan and its cost. Stop once a step lowers it by under `tolerance`."""
        cost, damping = self.cost(plan), 0.0
        for _ in range(iterations if cost < math.inf else 0):
            policy = self.policy(plan.xs, plan.us, False, damping)
            before = cost
            for size in _STEP_SIZES if math.isfinite(policy.decrease) else ():
                tried = self.roll_out(
                    plan.xs[0], Plan(plan.xs, plan.us + size * policy.k, policy.K)
                )
                if (tried_cost := self.cost(tried)) <= cost:
                    plan, cost = tried, tried_cost
                    break
            if damping < 1.0 and policy.decrease <= tolerance * cost:
                break
            if cost < before:
                damping = damping / _DAMPING_FACTOR if damping > 1.0 else 0.0
            elif (damping := max(1.0, damping) * _DAMPING_FACTOR) > _MAX_DAMPING:
                break
        return plan, cost

    def _intrusion(self, xs: Array) -> tuple[Array, Array]:
        """Return the gaps less the margin, and their gradients; zero where there is room."""
        gaps, gradients = self.model.clearances(xs[:-1], np.asarray(self.obstacles))
        return np.minimum(gaps - self.margin, 0.0), gradients * (gaps < self.margin)[:, :, None]

    def _excess(self, xs: Array) -> Array:
        assert self.state_bounds is not None
        return xs[:-1] - np.clip(xs[:-1], *self.state_bounds)
