"""The metrics that are an extreme or a total over every step of the physics."""

from __future__ import annotations

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Indices
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.free_body import ORIENTATION, VELOCITY
from robot_dynamics.models.model import Model
from robot_dynamics.multibody.state import split
from robot_dynamics.plant import actuation
from robot_dynamics.plant.physics import Physics

TOTALS = ("energy_used", "saturation_time")


def combined(name: str, a: float, b: float) -> float:
    """Return the more extreme of two values of a peak."""
    return min(a, b) if name.endswith("_min") else max(a, b)


class Peaks:
    """Takes a run that starts in state x0, in batches. `values` has each metric known so far.

    The plant gives it every step. The logger gives it the log's rows, which outlast a killed plant.
    """

    def __init__(self, nominal: Model, physics: Physics, x0: Array) -> None:
        self.values: dict[str, float] = {}
        self._nominal, self._physics, self._x = nominal, physics, x0.copy()
        self._first_height = x0[2] if nominal.free_body else 0.0
        self._rebounded, self._least_energy = False, np.inf
        blocks = nominal.space.blocks
        self._tracked = StateSpace([blocks["position"]]) if nominal.free_body else nominal.space
        low, high = limits = nominal.input_limits
        limited = [s for s in nominal.inputs.slices.values() if np.isfinite(limits[:, s]).all()]
        self._limited = columns = [i for s in limited for i in range(s.start, s.stop)]
        self._middle, self._reach = (high[columns] + low[columns]) / 2, (high - low)[columns] / 2

    def take(self, name: str, values: Array) -> None:
        """Take more values of a quantity, of which NaN are left out."""
        extreme = np.fmin if name.endswith("_min") else np.fmax
        if np.isfinite(value := extreme.reduce(values, axis=None, initial=np.nan)):
            self.values[name] = combined(name, float(value), self.values.get(name, float(value)))

    def add_commands(self, commands: Array) -> None:
        """Take inputs as they were commanded, shape (n, nu)."""
        if self._limited:
            self.take("input_peak", np.abs(commands[:, self._limited] - self._middle) / self._reach)

    def add_states(self, time: Array, x: Array, scored: Mask) -> None:
        """Take the states at these times [s]."""
        if self._nominal.multibody:
            self._add_energies(time, x)
        if self._nominal.free_body:
            self._add_body(x, scored)
        self._x = x[-1]

    def add_steps(self, ticks: Indices, x: Array, u: Array, scored: Mask) -> None:
        """Take the states at these ticks, and the inputs in the steps that led to them."""
        physics, time, efforts = self._physics, ticks.astype(np.float64) * self._physics.dt, None
        self.add_states(time, x, scored)
        if physics.model.multibody:
            history = physics.history[ticks % len(physics.history)]
            efforts = history[:, :-1]
            if physics.contact_links:
                self.take("penetration_max", history[:, -1])
        if physics.model.nu:
            power, share, saturated = actuation.loads(physics, time, x, u, efforts)
            self.take("effort_peak", share)
            for name, rate in zip(TOTALS, (power, saturated), strict=True):
                if np.isfinite(total := physics.dt * float(rate.sum())):
                    self.values[name] = self.values.get(name, 0.0) + total

    def add_errors(self, x: Array, wanted: Array, scored: Mask) -> None:
        """Take n k states, and the reference before the first and at every k-th."""
        space = self._tracked
        errors = space.minus(x[:, : space.size], _upsampled(space, wanted[:, : space.size], len(x)))
        squares = errors[scored] ** 2
        for name, where in space.tangent_slices.items():
            self.take(f"{name}_error_max", np.sqrt(squares[:, where].sum(axis=1)))

    def _add_body(self, x: Array, scored: Mask) -> None:
        lean = np.hypot(x[scored, ORIENTATION], x[scored, ORIENTATION + 1]).max(initial=-1.0)
        if lean >= 0.0:
            self.take("tilt_max", 2.0 * np.arcsin([min(lean, 1.0)]))
        self.take("height_loss", self._first_height - x[:, 2])
        if self._nominal.multibody:
            climb = np.append(self._x[VELOCITY + 2], x[:, VELOCITY + 2])
            turned = self._rebounded | np.logical_or.accumulate((climb[:-1] < 0) & (climb[1:] > 0))
            self.take("rebound_height", x[turned, 2])
            self._rebounded = bool(turned[-1])

    def _add_energies(self, time: Array, x: Array) -> None:
        total = np.empty(len(x))
        for model, rows in self._physics.spans(time):
            assert model.multibody
            robot, (q, v) = model.multibody.robot, split(model.multibody.tree, x[rows])
            total[rows] = robot.kinetic_energy(q, v) + robot.potential_energy(q)
        least = np.minimum(np.minimum.accumulate(total), self._least_energy)
        self.take("energy_gain_max", total - least)
        self._least_energy = least[-1]


def _upsampled(space: StateSpace, knots: Array, count: int) -> Array:
    """Return `count` evenly spaced states after the first knot, up to the last.

    Each piece is a parabola, with the smaller of the curvatures at its ends or with none if they
    disagree. So it follows a smooth reference closely, and does not overshoot at a new goal.
    """
    pieces = len(knots) - 1
    steps, curvatures = space.minus(knots[1:], knots[:-1]), np.zeros((pieces, space.tangent_size))
    if pieces > 2:
        second = np.diff(steps, axis=0)
        a, b = np.concatenate((second[1:2], second)), np.concatenate((second, second[-2:-1]))
        curvatures = np.where(a * b > 0.0, np.where(np.abs(a) < np.abs(b), a, b), 0.0)
    s = np.arange(1, count // pieces + 1)[:, None] / (count // pieces)
    changes = s * steps[:, None] - 0.5 * s * (1.0 - s) * curvatures[:, None]
    return space.plus(np.repeat(knots[:-1], count // pieces, axis=0), changes.reshape(count, -1))
