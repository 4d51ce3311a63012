"""The metrics that are an extreme or a total over every step of the physics."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.geometry.space import StateSpace, minus, plus
from robot_dynamics.core.jit import Indices, kernel
from robot_dynamics.core.lanes import release, scratch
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
        self._sums = dict.fromkeys(TOTALS, 0.0)
        blocks = nominal.space.blocks
        self._tracked = StateSpace([blocks["position"]]) if nominal.free_body else nominal.space
        self._firsts = np.array([where.start for where in self._tracked.tangent_slices.values()])
        # The reference's last samples, and the states and scored steps between the last two.
        self._knots = np.full((2, self._tracked.size), np.nan)
        self._piece = self._knots[:0], np.empty(0, bool)
        self._squares = np.full(len(self._firsts), -1.0)  # By block, the largest before those.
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

    def add_steps(self, time: Array, rows: Indices, x: Array, scored: Mask) -> None:
        """Take the states at these times [s], whose steps are in these rows of the rings."""
        physics, efforts = self._physics, None
        self.add_states(time, x, scored)
        if physics.model.multibody:
            history = physics.history.take(rows, axis=0)
            efforts = history[:, :-1]
            if physics.contact_links:
                self.take("penetration_max", history[:, -1])
        if physics.model.nu:
            u = physics.inputs.take(rows, axis=0)
            power, share, saturated = actuation.loads(physics, time, x, u, efforts)
            self.take("effort_peak", share)
            for name, rates in zip(TOTALS, (power, saturated), strict=True):
                if len(known := rates[np.isfinite(rates)]):
                    known[0] += self._sums[name]  # Step by step, so that batches do not matter.
                    self._sums[name] = float(known.cumsum()[-1])
                    self.values[name] = physics.dt * self._sums[name]

    def add_errors(self, x: Array, wanted: Array, scored: Mask) -> None:
        """Take n k states, and the reference before the first and at every k-th.

        The reference between its last two samples depends on the next, so the next call takes those
        steps again.
        """
        space, k, (last_x, last_scored) = self._tracked, len(x) // (len(wanted) - 1), self._piece
        knots = np.concatenate((self._knots, wanted[:, : space.size]))
        x, scored = np.concatenate((last_x, x[:, : space.size])), np.append(last_scored, scored)
        self._knots, self._piece = knots[-4:-1], (x[-k:], scored[-k:])
        steps, curvatures = _parabolas(space, knots)
        squares = np.full((len(steps), len(self._firsts)), -1.0)
        _largest_errors(
            space.layout, self._firsts, knots[2:], steps, curvatures, x, scored, squares
        )
        self._squares = np.maximum(self._squares, squares[:-1].max(axis=0, initial=-1.0))
        for block, square in zip(space.blocks, np.maximum(self._squares, squares[-1]), strict=True):
            if 0.0 <= square < math.inf:
                self.values[f"{block}_error_max"] = math.sqrt(square)

    def _add_body(self, x: Array, scored: Mask) -> None:
        leans = x[:, ORIENTATION] ** 2 + x[:, ORIENTATION + 1] ** 2
        if (lean := leans[scored].max(initial=-1.0)) >= 0.0:
            self.take("tilt_max", 2.0 * np.arcsin([min(math.sqrt(lean), 1.0)]))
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
            total[rows] = robot.energy(q, v)
        least = np.minimum(np.minimum.accumulate(total), self._least_energy)
        self.take("energy_gain_max", total - least)
        self._least_energy = least[-1]


def _parabolas(space: StateSpace, knots: Array) -> tuple[Array, Array]:
    """Return the change and the curvature of each piece between two knots, from the third knot on.

    A piece has the smaller of the curvatures at its ends, or none if they disagree. So it follows a
    smooth reference closely, and does not overshoot at a new goal.
    """
    steps = space.minus(knots[1:], knots[:-1])
    second = steps[1:] - steps[:-1]
    a, b = second[1:], np.concatenate((second[2:], second[-2:-1]))
    return steps[2:], np.where(a * b > 0.0, np.where(np.abs(a) < np.abs(b), a, b), 0.0)


@kernel
def _largest_errors(
    layout: Indices,
    firsts: Indices,
    knots: Array,
    steps: Array,
    curvatures: Array,
    x: Array,
    scored: Mask,
    squares: Array,
) -> None:
    """Raise `squares`, by piece and block, to the squared errors of evenly spaced states.

    `firsts` has each block's first tangent coordinate. NaN errors are left out.
    """
    count, size, work = len(x) // len(steps), steps.shape[1], scratch(0.0, 2, x.shape[1])
    change, wanted = work[0], work[1]
    for piece in range(len(steps)):
        for k in range(count):
            row, s = piece * count + k, (k + 1) / count
            if not scored[row]:
                continue
            for i in range(size):
                change[i] = s * steps[piece, i] - 0.5 * s * (1.0 - s) * curvatures[piece, i]
            plus(layout, knots[piece], change, wanted)
            minus(layout, x[row], wanted, change)
            for block in range(len(firsts)):
                square, end = 0.0, firsts[block + 1] if block + 1 < len(firsts) else size
                for i in range(firsts[block], end):
                    square += change[i] * change[i]
                if square > squares[piece, block]:
                    squares[piece, block] = square
    release(work)
