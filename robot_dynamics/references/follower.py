"""Followers turn a user's `Reference.at` into a reference that our controllers take."""

from __future__ import annotations

import contextlib
import math
from typing import Any, ClassVar

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.geometry.rotations import inverse, multiply, quat
from robot_dynamics.core.geometry.space import ROTATION
from robot_dynamics.core.jit import Array
from robot_dynamics.models.model import Model
from robot_dynamics.references.differences import ORDERS
from robot_dynamics.references.reference import Reference
from robot_dynamics.references.samples import Samples

CHECKED_TIME = 120.0  # [s] of a user's reference that are checked before a run, at most
_DRAWN_TIME, _DRAWN_RATE = 10, 20  # [s] before and after now, and points a second
_ITERATIONS, _TOLERANCE = 5, 1e-6  # of the search for the feedforward input


class Follower(Reference):
    """The base of each family's follower. Its `begin` makes `samples` of the `user`'s reference."""

    shared_keys: ClassVar[tuple[str, ...]] = ()  # Its settings that the user's block may give too.
    user: Reference
    samples: Samples

    def checked_times(self, duration: float | None) -> Array:
        """Return the times [s] at which to check the reference before a run of this length."""
        last = min(duration or math.inf, self.samples.end or math.inf, CHECKED_TIME)
        self.warn_if_cut_short("reference", self.samples.end, duration)
        return np.linspace(0.0, last, 2 + int(50 * last))

    def drawn(self, now: float) -> Array:
        """Return the wanted positions around a time [s], shape (n, 3), as far as they are valid."""
        points = [np.empty((0, 3))]
        with contextlib.suppress(InputError):  # It may be meant only for the run's length.
            for second in range(max(0, int(now) - _DRAWN_TIME), int(now) + _DRAWN_TIME):
                rows = self.samples.table(second)[0]
                where = self.samples.space.slices["position"]
                found = rows[:: len(rows) // _DRAWN_RATE, where][:, :3]
                points.append(np.pad(found, ((0, 0), (0, 3 - found.shape[1]))))
        return np.vstack(points)


class StateFollower(Follower):
    """Follows some blocks of any model's state.

    A state that is the derivative of a given one is derived from it, and any other is left open.
    """

    def begin(self, x0: Array, placed: bool) -> Array:
        space = self.model.space
        self.samples = Samples(self.user, list(space.blocks.values()), x0)
        self.end, self._integrators = self.samples.end, _integrators(self.model)
        turns = space.size > space.tangent_size
        if turns:  # Controllers cannot leave a rotation open.
            self.samples.require("orientation")
        self._derives_spin = turns and "angular_velocity" not in self.samples.space.blocks
        return x0

    def check(self, duration: float | None) -> None:
        times, (low, high) = self.checked_times(duration), self.model.input_limits
        us = self._feedforward(*self._states(times), self.model.p)
        for row, i in np.argwhere((us < low - 1e-6) | (us > high + 1e-6))[:1]:
            self.warnings.append(
                f"the reference needs {self.model.inputs.names[i]} = {us[row, i]:.3g} at t ="
                f" {times[row]:.2f} s, beyond its limits [{low[i]:g}, {high[i]:g}]"
            )

    def horizon(self, t: float, x: Array, p: Array, dt: float, steps: int) -> tuple[Array, Array]:
        xs, rates = self._states(t + dt * np.arange(steps + 1))
        return xs, self._feedforward(xs, rates, p)

    def target(self, t: float, x: Array, p: Array) -> Array:
        wanted: Array = self._states(np.array((t,)))[0][0]
        return wanted

    def preview(self, now: float) -> Array:
        return self.drawn(now) if "position" in self.samples.space.blocks else np.empty((0, 3))

    def _states(self, times: Array) -> tuple[Array, Array]:
        """Return the wanted states and their rates of change, with NaN for what is left open."""
        space, blocks = self.model.space, self.samples.at(times)
        found = np.full((ORDERS, len(times), space.size), np.nan)
        for name, values in blocks.items():
            found[..., space.slices[name]] = values
        if self._derives_spin:  # ω = 2 q* q', and so ω' = 2 q* q'', in the body's axes.
            back, *slopes = (quat(rows.T, 0) for rows in blocks["orientation"][:3])
            for order, slope in enumerate(slopes):
                spin = 2.0 * np.transpose(multiply(inverse(back), slope)[:3])
                found[order, :, space.slices["angular_velocity"]] = spin
        for state, rate in self._integrators:
            if np.isnan(found[0, 0, rate]):
                found[:-1, :, rate] = found[1:, :, state]
        return found[0], found[1]

    def _feedforward(self, xs: Array, rates: Array, p: Array) -> Array:
        """Return the inputs that give these rates, in the sense of least squares."""
        model, space = self.model, self.model.space
        rows = np.flatnonzero(np.isin(space.names, space.tangent_names))
        known = np.isfinite(rates[0, rows])
        for name in (name for name, block in space.blocks.items() if block.kind == ROTATION):
            known[space.tangent_slices[name]] = False
        xs = np.where(np.isnan(xs), model.typical_state(), xs)
        us = np.tile(model.typical_input(), (len(xs), 1))
        for _ in range(_ITERATIONS * bool(model.nu)):  # Gauss-Newton
            misses = (rates - model.f(xs, us))[:, rows[known]]
            B = model.jacobians(xs, us)[1][:, known] * model.input_sizes
            if not (np.isfinite(B).all() and np.isfinite(misses).all()):
                break
            step = (np.linalg.pinv(B, 1e-6) @ misses[..., None])[..., 0]
            us += step * model.input_sizes
            if "control-affine" in model.classes or np.abs(step).max() < _TOLERANCE:
                break
        return us


def _integrators(model: Model) -> list[tuple[int, int]]:
    """Return the pairs of states (i, j) with x[i]' = x[j], in the order of their chains."""
    random = np.random.default_rng(0)
    xs = model.space.plus(
        model.space.origin(), random.uniform(0.1, 0.4, (3, model.space.tangent_size))
    )
    rates = model.f(xs, random.uniform(0.1, 0.4, (3, model.nu)))
    pairs: Any = np.argwhere((rates[:, :, None] == xs[:, None]).all(axis=0)).tolist()
    rate_of = dict(pairs)

    def length(state: int, seen: tuple[int, ...] = ()) -> int:
        return (
            0
            if state in seen or state not in rate_of
            else 1 + length(rate_of[state], (*seen, state))
        )

    return sorted(rate_of.items(), key=lambda pair: -length(pair[0]))
