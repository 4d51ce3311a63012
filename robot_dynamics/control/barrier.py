"""A safety filter: the input nearest to the one desired that keeps every barrier h(x) ≥ 0.

For the distance d to an obstacle or a bound, closing at the rate c:

- if the input sets c itself, the condition is c ≤ α d;
- if it sets an acceleration, h = d - c (|v| / 2a + T) is the room that is left after braking in a
  straight line at a, and the condition is h' ≥ -α h. Braking keeps all such barriers at once, so
  for a model that can brake the QP stays feasible under the input limits.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.control import qp
from robot_dynamics.control.braking import FADE
from robot_dynamics.control.controller import Controller, ControllerSettings
from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.core.parts.part import TIMEOUT_PERIODS, Channel
from robot_dynamics.core.settings import setting
from robot_dynamics.core.signals import SECOND, finite
from robot_dynamics.models.model import Model
from robot_dynamics.references.reference import Reference

_BRAKING_SHARE = 0.8
_REACTION_TIME = 0.1  # T [s], which gives the input a hold on h even at rest
_SLACK_WEIGHT = 1e4
_DIFFERENCE_STEP = 1e-3  # of each input's size


class BarrierSettings(ControllerSettings):
    """A safety filter that uses control barrier functions.

    It follows another controller in a list, and changes that controller's commands as little as
    possible to avoid `obstacles` and to keep the state within bounds.
    """

    bounds: dict[str, tuple[float | None, float | None]] = setting(
        {},
        "[lower, upper] bounds by state coordinate, such as position.x; the model's own state"
        " limits also apply",
    )
    margin: float = setting(
        0.05,
        "distance to keep from obstacles and bounds, which allows for estimation error",
        "m",
        True,
        ge=0,
    )
    decay: float = setting(
        3.0,
        "α in the barrier condition h' ≥ −α h; a larger value allows a faster approach",
        "1/s",
        True,
        gt=0,
        le=1e3,
    )


class Barrier(Controller):
    """A control barrier function QP on the commands of the controller before it."""

    name = "barrier_filter"
    Settings = BarrierSettings
    settings: BarrierSettings
    filters = True

    def __init__(
        self, settings: Any, model: Model, reference: Reference, estimate: Channel
    ) -> None:
        super().__init__(settings, model, reference, estimate)
        if model.free_body:
            raise InputError("a free body cannot brake at once, as this filter assumes.", "type")
        limits, names = model.state_limits.copy(), model.space.names
        for name, pair in settings.bounds.items():
            if name not in names:
                raise InputError(f"unknown coordinate. {choices(name, names)}", "bounds", name)
            i = names.index(name)
            limits[:, i] = [
                old if new is None else new for old, new in zip(limits[:, i], pair, strict=True)
            ]
            if not limits[0, i] < limits[1, i]:
                raise InputError("the lowest should be below the highest.", "bounds", name)
        sides, self._bounded = np.nonzero(np.isfinite(limits))
        self._bounds, self._inward = limits[sides, self._bounded], 1.0 - 2.0 * sides
        self._obstacles = reference.obstacles
        if len(self._obstacles) and "position" not in model.space.slices:
            raise InputError("this filter cannot keep an arm from obstacles. Use 'mpc'.", "type")
        if not len(self._obstacles) + len(self._bounds):
            raise InputError("there is nothing to keep clear of. Add obstacles, or bounds.", "type")

        groups = [[i] for i in self._bounded.tolist()]
        if len(self._obstacles):
            groups += [list(range(model.nx))[model.space.slices["position"]]] * len(self._obstacles)
        found = {key: self._max_braking(list(key)) for key in set(map(tuple, groups))}
        self._braking = np.array([found[tuple(group)] for group in groups])

    def expect(self, desired: Channel) -> None:
        self._ports = {f"desired/{port.name}": port for port in self.model.ports}
        channels = (replace(desired, name=name, signal=p.signal) for name, p in self._ports.items())
        self.inputs = (self.trigger, *channels)
        self._timeout = max(self.model.command_timeout, TIMEOUT_PERIODS * desired.period / SECOND)

    def start_from(self, x: Array) -> None:
        """It follows no task, so it has nothing to plan."""

    def prepare(self) -> None:
        super().prepare()
        self.reset()
        self._solver.solve()
        self._conditions(self.model.space.origin(), self._u[None])

    def reset(self) -> None:
        super().reset()
        model, count = self.model, len(self._braking)
        self._desired, self._desired_at = model.safe_input(), 0.0
        # The variables are the inputs as shares of their sizes, and one slack for all barriers.
        n = model.nu + 1
        rows = np.concatenate((np.repeat(np.arange(count), n), count + np.arange(n)))
        columns = np.concatenate((np.tile(np.arange(n), count), np.arange(n)))
        low, high = np.clip(model.input_limits / model.input_sizes, -qp.NO_BOUND, qp.NO_BOUND)
        self._problem = qp.Problem(
            np.append(np.ones(model.nu), _SLACK_WEIGHT), np.zeros(n), rows, columns,
            np.ones(len(rows)), np.concatenate((np.zeros(count), low, [0.0])),
            np.concatenate((np.full(count, qp.NO_BOUND), high, [qp.NO_BOUND])),
        )  # fmt: skip
        self._solver = qp.Solver(self._problem, eps_abs=1e-5, eps_rel=1e-5, max_iter=20_000)

    def receive_other(self, channel: str, signal: Any, now: int) -> None:
        port = self._ports[channel]
        if (values := port.read(signal)) is None or not finite(values):
            self.health.drop(channel, now)
        else:
            self._desired[port.inputs], self._desired_at = values, now / SECOND

    def command(self, t: float, x: Array) -> Array:
        model, sizes, problem = self.model, self.model.input_sizes, self._problem
        fresh = t - self._desired_at <= self._timeout
        desired = self._desired if fresh else model.braking_input(x, max(FADE, self._timeout / 2))

        # Each condition, linear in the input about the last one: value + slopes (z - last) ≥ 0.
        values = self._conditions(
            x, self._u + _DIFFERENCE_STEP * sizes * np.eye(model.nu + 1, model.nu, -1)
        )
        slopes = (values[1:] - values[0]).T / _DIFFERENCE_STEP
        lengths = np.maximum(np.linalg.norm(slopes, axis=1), 1e-3)
        needed = (slopes @ (self._u / sizes) - values[0]) / lengths
        slopes /= lengths[:, None]
        if self._approach(x[None], 0 * x[None])[0].min() < -2 * self.settings.margin - 1e-3:
            self.health.count("breaches", round(t * SECOND), "the robot is past a barrier")
        allowed = np.clip(desired, *model.input_limits)
        if (slopes @ (allowed / sizes) >= needed).all():
            return allowed

        problem.q[:-1] = -allowed / sizes
        rows = np.column_stack((slopes, np.ones(len(slopes))))
        problem.entries[: rows.size] = rows.ravel()
        problem.lower[: len(needed)] = np.clip(needed, -1e3, 1e3)
        if not self._solver.solve():
            failure = self._solver.failure
            self.health.count("failed solves", round(t * SECOND), f"OSQP failed: {failure}")
            return self._u
        return np.clip(self._solver.z[:-1] * sizes, *model.input_limits)

    def _conditions(self, x: Array, us: Array) -> Array:
        """Return, for each input, a value for each barrier that must not be negative."""
        dt, decay = self.period / SECOND, self.settings.decay
        xs = np.vstack((np.tile(x, (len(us), 1)), self.model.step(x, us, dt, "rk4")))
        distance, closing, speed = self._approach(xs, self.model.f(xs, np.vstack((us, us))))
        h = distance - closing * (0.5 * speed / self._braking + _REACTION_TIME)
        now, then = np.vsplit(h, 2)
        direct = (decay * distance - closing)[: len(us)]
        return np.where(np.isinf(self._braking), direct, (then - now) / dt + decay * now)

    def _approach(self, xs: Array, rates: Array) -> tuple[Array, Array, Array]:
        """Return the distance, the closing rate and the speed, by state and barrier."""
        closing = -self._inward * rates[:, self._bounded]
        found = [(self._inward * (xs[:, self._bounded] - self._bounds), closing, np.abs(closing))]
        if len(self._obstacles):
            where = self.model.space.slices["position"]
            offsets, velocity = xs[:, None, where] - self._obstacles[:, :-1], rates[:, None, where]
            reach = np.maximum(np.linalg.norm(offsets, axis=2), 1e-9)
            speed = np.broadcast_to(np.linalg.norm(velocity, axis=2), reach.shape)
            closing = -np.sum(offsets * velocity, axis=2) / reach
            found.append((reach - self._obstacles[:, -1], closing, speed))
        distance, closing, speed = (np.hstack(parts) for parts in zip(*found, strict=True))
        return distance - self.settings.margin, closing, speed

    def _max_braking(self, group: list[int]) -> float:
        """Return how hard the input can brake these coordinates; infinite if it sets their rate."""
        model, space = self.model, self.model.space
        x, u, names = space.origin(), model.safe_input(), [space.names[i] for i in group]
        if set(names) <= set(space.tangent_names) and "orientation" not in names[0]:
            rows = [space.tangent_names.index(name) for name in names]
            A, B = (matrix[0] for matrix in model.jacobians(x[None], u[None]))
            if np.abs(B[rows]).max() > 1e-6:
                return np.inf
            reach = np.minimum(*np.abs(model.input_limits - u))
            effects = np.linalg.norm((A @ B)[rows], axis=0)
            braking = (effects * np.where(np.isfinite(reach), reach, 1.0))[effects > 1e-6]
            # What accelerates it anyway, such as a slope, may work against the brakes.
            drift = np.linalg.norm((A @ space.minus(model.step(x, u, 1.0, "euler"), x)[0])[rows])
            if len(braking) and (best := braking.min() if len(rows) > 1 else braking.max()) > drift:
                return _BRAKING_SHARE * float(best - drift)
        raise InputError(f"no input can brake {names[0]}, by its rate or its acceleration.", "type")
