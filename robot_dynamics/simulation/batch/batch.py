"""Many copies of one robot."""

from __future__ import annotations

import functools
import math
import os
import warnings
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.processes import cores
from robot_dynamics.core.settings import show, validate
from robot_dynamics.core.signals import Mask
from robot_dynamics.models import discrete
from robot_dynamics.models.model import Model
from robot_dynamics.plant.objects import Objects
from robot_dynamics.plant.physics import Physics
from robot_dynamics.plant.settings import PlantSettings
from robot_dynamics.scenario.build import build, starting_state
from robot_dynamics.scenario.source import load
from robot_dynamics.scenario.stack import Robot
from robot_dynamics.simulation.batch.adaptive import AdaptiveCopies
from robot_dynamics.simulation.batch.copies import Copies
from robot_dynamics.simulation.batch.multibody import MultibodyCopies
from robot_dynamics.simulation.batch.smooth import SmoothCopies

MAX_COPIES = 10_000_000
_MIN_WORK_PER_THREAD = 60_000  # steps of a coordinate, which take about as long as waking one
# A model that adaptive steps do not suit takes the plant's own.
_METHODS = discrete.METHODS | {"adaptive": discrete.RK4}
Subject = Model | Robot | str | os.PathLike[str]


def plant_of(scenario: str | os.PathLike[str], overrides: Mapping[str, Any] | None) -> Robot:
    """Return a scenario's robot with its plant alone; of a team, the first."""
    alone = {"controller": "none", "estimator": {"type": "truth", "rate": 1}, "twin": None}
    stack = build(load(scenario, dict(overrides or {}) | alone))
    robot = next(iter(stack.robots.values()))
    if len(stack.robots) > 1:
        warnings.warn(f"a batch copies only the first of the robots, {robot.name}", stacklevel=3)
    if robot.scenario.events:
        fix = "Use `set` or write to `x` between steps, and override `events` with []."
        warnings.warn(f"a batch leaves out the scenario's events. {fix}", stacklevel=3)
    return robot


class Batch:
    """Copies of a model, or of a scenario's plant, that are stepped in one call over all cores.

    Copy i has the seed `seed + i`. What it does depends on that, its parameters and its inputs
    alone: not on the number of copies or threads, nor on the other copies.
    """

    def __init__(
        self,
        subject: Subject,
        count: int,
        overrides: Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
        method: str = "rk4",
        threads: int | None = None,
    ) -> None:
        """`overrides` are as in `--set`; for a model, they are keys of the `plant` block."""
        self._physics = physics = _physics_of(subject, overrides)
        physics.reset()
        self.model, self.dt = physics.model, physics.dt
        self._count = _whole(count, "count", 1, MAX_COPIES)
        self._threads = cores() if threads is None else _whole(threads, "threads", 1, 1024)
        if method not in _METHODS:
            raise InputError(f"got {show(method)}. {choices(method, _METHODS)}", "method")
        kind: type[Copies] = MultibodyCopies if self.model.multibody else SmoothCopies
        if method == "adaptive" and AdaptiveCopies.suits(physics):
            kind = AdaptiveCopies
        _require_memory(
            count, kind.doubles(physics) + 3 * (physics.space.size + self.model.nu) + 15
        )
        self.copies = kind(physics, count, _METHODS[method])
        self._defaults = self.copies.parameters()
        self._delay = round(self.model.parameters.command_delay / self.dt)
        self._waiting: deque[tuple[int, dict[str, Array]]] = deque()  # With the tick of each.
        self._tick, self._all = 0, np.arange(count)
        self._held = {"effort": np.tile(self.model.safe_input(), (count, 1))}
        self.reset(seed=seed)

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<Batch of {len(self):,} of {type(self.model).__name__}>"

    @property
    def x(self) -> Array:
        """The states, shape (count, nx), to read or to write into. Each step overwrites them."""
        return self.copies.x

    @property
    def objects(self) -> dict[str, Array]:
        """The loose objects' states by block, such as "ball_position": views like `x`."""
        return self._physics.objects.space.split(self.copies.state[:, self.model.nx :])

    @property
    def time(self) -> Array:
        """The time [s] since each copy's last reset."""
        return self.copies.ticks.astype(np.float64) * self.dt

    @property
    def diverged(self) -> Mask:
        """Which copies have blown up, or were given a NaN. They stay so until they are reset."""
        return self.copies.diverged()

    @property
    def parameters(self) -> dict[str, Array]:
        """What `set` can change, with the values that all copies start with."""
        return {name: values.copy() for name, values in self._defaults.items()}

    def set(self, name: str, values: ArrayLike, where: ArrayLike | None = None) -> None:
        """Give a parameter one value or one a copy: in all, or `where` a mask or indexes say."""
        if name not in self._defaults:
            raise InputError(f"copies cannot differ in this. {choices(name, self._defaults)}", name)
        rows, size = self._rows(where), len(self._defaults[name])
        given = _table(values, name, len(rows), size)
        if np.isnan(given).any():
            raise InputError("a value is NaN. Give numbers.", name)
        if len(rows):  # The rows that hold an extreme stand for all.
            for row in {*given.argmin(axis=0), *given.argmax(axis=0)}:
                self.copies.check(name, given[row])
        self.assign(name, given, rows)

    def assign(self, name: str, values: Array, rows: Indices) -> None:
        """As `set`, for values of the full shape that lie between some that were set before."""
        self.copies.set(name, values, rows)

    def reset(self, where: ArrayLike | None = None, *, seed: ArrayLike | None = None) -> None:
        """Start copies again, with new noise and scattered by `plant.initial_std`.

        `seed` is that of the batch, or one for each of these copies. Parameters stay as they are.
        """
        rows, copies = self._rows(where), self.copies
        if seed is not None:
            seeds = np.asarray(seed)
            if (
                seeds.dtype.kind not in "iu"
                or seeds.shape not in ((), rows.shape)
                or (seeds < 0).any()
            ):
                raise InputError(
                    f"got {show(seed)}; give a whole number from 0, or one each.", "seed"
                )
            offsets = rows.astype(np.uint64) * np.uint64(not seeds.ndim)
            copies.seeds[rows], copies.episodes[rows] = seeds.astype(np.uint64) + offsets, 0
        copies.restart(rows)
        if self._delay:  # What was commanded before the reset must not arrive after it.
            for inputs in (self._held, *(inputs for _, inputs in self._waiting)):
                for name, values in inputs.items():
                    values[rows] = self.model.safe_input() if name == "effort" else math.nan

    def step(
        self,
        u: ArrayLike | None = None,
        steps: int = 1,
        *,
        position: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
    ) -> Array:
        """Hold inputs for some steps of `dt`, and return `x`. Each is one row, or one a copy.

        The input limits and the command delay apply. A URDF robot's motors also take targets.
        """
        model, end = self.model, self._tick + _whole(steps, "steps", 1, 10**9)
        inputs = {
            "effort": _table(model.safe_input() if u is None else u, "u", self._count, model.nu)
        }
        for name, targets in (("position", position), ("velocity", velocity)):
            if targets is None:
                continue
            if not model.multibody:
                raise InputError("only a URDF robot's motors take targets. Pass u alone.")
            inputs[name] = _table(targets, name, len(self), len(model.multibody.driven))
        for values in inputs.values():
            if not math.isfinite(values.sum()):
                self.x[~np.isfinite(values).all(axis=1)] = math.nan
        if self._delay:
            inputs = {name: values.copy() for name, values in inputs.items()}
        self._waiting.append((self._tick + self._delay, inputs))
        while self._tick < end:
            while self._waiting and self._waiting[0][0] <= self._tick:
                self._held = self._waiting.popleft()[1]
            self.copies.command(self._held)
            self._advance(min(end, self._waiting[0][0] if self._waiting else end) - self._tick)
        return self.x

    def _advance(self, steps: int) -> None:
        copies, count = self.copies, self._count
        work = count * steps * self.model.nx * copies.cost
        threads = max(1, min(self._threads, int(work / _MIN_WORK_PER_THREAD)))
        share = copies.grain * -(-count // (threads * copies.grain))
        others = [
            _pool(self._threads, os.getpid()).submit(
                copies.step, slice(start, min(start + share, count)), steps
            )
            for start in range(share, count, share)
        ]
        try:
            copies.step(slice(0, min(share, count)), steps)
        finally:
            for other in others:
                other.result()
        copies.ticks += steps
        self._tick += steps

    def _rows(self, where: Any) -> Indices:
        try:
            return self._all if where is None else np.atleast_1d(self._all[where])
        except (IndexError, ValueError):
            problem = f"got {show(where)}; pass a mask of {len(self)} flags, or indexes below that."
            raise InputError(problem, "where") from None


def _physics_of(subject: Subject, overrides: Mapping[str, Any] | None) -> Physics:
    if isinstance(subject, Model):
        settings = validate(PlantSettings, dict(overrides or {}))
        objects = Objects(subject, settings)
        x0 = starting_state(subject, {}, settings, objects)
        return Physics(subject, settings, x0, objects=objects)
    return (subject if isinstance(subject, Robot) else plant_of(subject, overrides)).plant.physics


def _table(values: Any, name: str, count: int, size: int) -> Array:
    """Return shape (count, size) from that, one row or one number; or if size is 1, a column."""
    try:
        array = np.asarray(values, dtype=np.float64)
        if array.shape == (count, size):
            return array
        return np.broadcast_to(
            array[:, None] if array.shape == (count,) and size == 1 else array, (count, size)
        )
    except (TypeError, ValueError):
        got = f"shape {values.shape}" if isinstance(values, np.ndarray) else show(values)
        raise InputError(f"got {got}; pass shape ({count}, {size}), or one row.", name) from None


def _whole(value: Any, name: str, least: int, most: int) -> int:
    if not (isinstance(value, (int, Integral)) and least <= int(value) <= most):
        raise InputError(f"got {show(value)}; give a whole number from {least} to {most:,}.", name)
    return int(value)


def _require_memory(count: int, doubles: int) -> None:
    needed, there = 8 * count * doubles, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > 0.7 * there:
        raise InputError(
            f"{count:,} copies take {needed / 1e9:.3g} GB, and this machine has"
            f" {there / 1e9:.3g} GB. Run them in smaller batches.",
            "count",
        )


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """The caller's thread is one of them. A forked process needs a pool of its own."""
    return ThreadPoolExecutor(threads - 1)
