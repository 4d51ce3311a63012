"""Find a manoeuvre from one state to another, such as a swing-up, from no first guess."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array
from robot_dynamics.models.model import Model
from robot_dynamics.planning.optimal.ilqr import Plan, Problem
from robot_dynamics.planning.optimal.lqr import input_weights

_DURATIONS = (
    1.5,
    2.2,
    3.2,
    4.5,
    6.5,
    9.5,
    14.0,
)  # Durations to try, in periods of the slowest mode.
_STEPS_A_PERIOD, _MAX_STEPS = 100, 3000
_TRIES, _ITERATIONS = 4, 50
_RATE_WEIGHT = 0.1  # It prevents fast spinning, which feedback could not follow.
_FINAL_WEIGHTS = (3.0, 100.0, 1e4)  # Each solution is the first guess for the next.
_ARRIVED = 5e-3
_RANGE_SHARE = 0.75  # The share of a state's range that a manoeuvre uses.


def plan_maneuver(
    model: Model, x0: Array, goal: tuple[Array, Array], effort: float, duration: float | None
) -> tuple[Plan, float]:
    """Return a plan of little effort, and its step [s]. It uses a share `effort` of the limits.

    Without a duration [s] it takes the first of a rising series that works.
    """
    rates = np.abs(np.linalg.eigvals(model.jacobians(x0[None], model.typical_input()[None])[0][0]))
    rates = rates[rates > 0.05] if (rates > 0.05).any() else np.array([math.tau / model.horizon])
    period = math.tau / rates.min()
    random = np.random.default_rng(0)
    for span in [duration] if duration else [period * count for count in _DURATIONS]:
        steps = min(_MAX_STEPS, max(20, math.ceil(_STEPS_A_PERIOD * span / period)))
        found = []
        for attempt in range(_TRIES * (3 if duration else 1)):
            problem = _problem(model, goal, effort, period, span / steps, steps)
            # Pumping at a natural frequency is how a weak motor gathers energy.
            rate = rates.min() if attempt == 0 else random.choice(rates) * random.uniform(0.6, 1.1)
            phases = rate * np.linspace(0, span, steps)[:, None] + random.uniform(0, 6.3, model.nu)
            us = goal[1] + effort * model.input_sizes * np.sin(phases) * random.uniform(0.3, 1.0)
            if solved := _solve(problem, x0, us, period):
                found.append(solved)
        if found:
            return min(found, key=lambda pair: pair[1])[0], span / steps
    raise InputError(
        f"found no way to this state in {'' if duration else 'up to '}{span:.3g} s, within"
        f" {effort:.0%} of the input limits. Raise those limits, or give a longer duration."
    )


def _problem(
    model: Model, goal: tuple[Array, Array], effort: float, period: float, dt: float, steps: int
) -> Problem:
    (x, u), space, bounds = goal, model.space, None
    if np.isfinite(model.state_limits).any():
        bounds = x + _RANGE_SHARE * (model.state_limits - x)
    # A rate counts by how far it carries in a sixth of a period.
    placed = np.repeat(space.layout[:, 4], np.diff([*space.layout[:, 2], space.tangent_size]))
    sizes = np.where(placed, 1.0, period / math.tau) ** 2
    return Problem(
        model, model.p, dt, max(model.max_step, period / _STEPS_A_PERIOD),
        np.tile(x, (steps + 1, 1)), np.tile(u, (steps, 1)), _RATE_WEIGHT * sizes * (1 - placed),
        input_weights(model, {}), period * np.diag(sizes), u + effort * (model.input_limits - u),
        bounds,
    )  # fmt: skip


def _solve(problem: Problem, x0: Array, us: Array, period: float) -> tuple[Plan, float] | None:
    """Return the plan that grows from these inputs and its cost, if it arrives."""
    space, final = problem.model.space, problem.final
    plan = problem.roll_out(x0, Plan(problem.xs, us, np.zeros((*us.shape, space.tangent_size))))
    for weight in _FINAL_WEIGHTS:
        problem.final, problem.penalty = weight * final, 10.0 * weight
        plan, cost = problem.optimise(plan, _ITERATIONS, 2e-3)
        miss = space.minus(plan.xs[-1], problem.xs[-1])[0]
        if not math.sqrt(miss @ final @ miss / period) < 30.0 / weight + _ARRIVED:
            return None
    low, high = problem.model.state_limits
    return (plan, cost) if ((plan.xs > low) & (plan.xs < high)).all() else None
