"""Many copies of one robot."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.named import Named
from robot_dynamics.core.noise import draw
from robot_dynamics.core.processes import cores
from robot_dynamics.core.settings import show
from robot_dynamics.core.signals import Mask
from robot_dynamics.models import discrete
from robot_dynamics.models.model import Model
from robot_dynamics.plant.swept.sweep import TIME
from robot_dynamics.simulation.batch.adaptive import AdaptiveCopies
from robot_dynamics.simulation.batch.commands import Commands
from robot_dynamics.simulation.batch.copies import ALL, Copies
from robot_dynamics.simulation.batch.events import Events, groups
from robot_dynamics.simulation.batch.multibody import MultibodyCopies
from robot_dynamics.simulation.batch.smooth import SmoothCopies
from robot_dynamics.simulation.batch.subject import Subject, parts_of
from robot_dynamics.simulation.batch.swept import SweptCopies
from robot_dynamics.simulation.batch.true_world import CopyStates

MAX_COPIES = 10_000_000
_MIN_WORK_PER_THREAD = 60_000  # steps of a coordinate, which take about as long as waking one
# A model that adaptive steps do not suit takes the plant's own.
_METHODS = discrete.METHODS | {"adaptive": discrete.RK4}


class Batch:
    """Many copies of one robot, which are stepped in one compiled call over all cores.

    - `subject` is a scenario (a shipped name, a path or a dict), or a model from `rd.model`. Only
      the scenario's plant is copied, with its terrain, objects and events. No controller runs.
    - `count` is the number of copies.
    - `overrides` are values by dotted key, as in `--set`. For a model they are keys of `plant`.
    - `seed` is the first copy's seed. Copy i has the seed `seed + i`.
    - `method` is the integrator: `rk4`, `semi_implicit`, `euler` or `adaptive`.
    - `threads` is the most threads to use. The default is one for each core.

    A copy's result depends only on its seed, its parameters and its inputs. The result does not
    depend on the other copies, or on the number of copies or threads.
    """

    model: Model
    """The simulated model at the start. `model.space.names` names the columns of `x`."""
    dt: float
    """The length [s] of one step, which is 1 / `plant.rate`."""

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
        physics, sensors = parts_of(subject, overrides)
        self._physics, self._sensors = physics, {n: s for n, s in sensors.items() if s.reads_world}
        physics.reset()
        self.model, self.dt = physics.model, physics.dt
        self._count = _whole(count, "count", 1, MAX_COPIES)
        self._threads = cores() if threads is None else _whole(threads, "threads", 1, 1024)
        if method not in _METHODS:
            raise InputError(f"got {show(method)}. {choices(method, _METHODS)}", "method")
        kind: type[Copies] = MultibodyCopies if self.model.multibody else SmoothCopies
        if physics.is_swept:
            kind = SweptCopies
        elif method == "adaptive" and AdaptiveCopies.suits(physics):
            kind = AdaptiveCopies
        _require_memory(
            count, kind.doubles(physics) + 3 * (physics.space.size + self.model.nu) + 15
        )
        self.copies = kind(physics, count, _METHODS[method])
        self._defaults = self.copies.parameters()
        self._commands = Commands(self.copies)
        self._events = Events(physics, self.copies) if physics.events else None
        self._tick, self._all = 0, np.arange(count)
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
    def contacts(self) -> dict[str, Array]:
        """By link, the contact force [N] on it in the latest step, in world axes, (count, 3).

        The dict has each link with a collision shape, or the feet of `quadruped_srb`. It is empty
        for other models. The arrays are views, which each step overwrites and a reset sets to zero.
        """
        links, forces = self.copies.contact_forces()
        return Named(zip(links, forces.swapaxes(0, 1), strict=True))

    @property
    def time(self) -> Array:
        """The time [s] since each copy's last reset, shape (count,). Events follow this time."""
        return self.copies.ticks.astype(np.float64) * self.dt

    @property
    def diverged(self) -> Mask:
        """A flag for each copy that has blown up or was given a NaN. A reset clears the flag."""
        return self.copies.diverged()

    @property
    def crashed(self) -> Mask:
        """A flag for each copy that has hit the terrain or an object. A reset clears the flag.

        Only a model without a URDF gets one, and only in a world with more than level ground.
        """
        return np.asarray(self.copies.hits()[0][:, TIME] > 0.0)

    @property
    def parameters(self) -> dict[str, Array]:
        """The parameters that `set` can change, by name, with the values that they start with."""
        return {name: values.copy() for name, values in self._defaults.items()}

    def measure(self, sensor: str, where: ArrayLike | None = None) -> dict[str, Array]:
        """Return a sample of a sensor that reads the world, such as a lidar, for each copy.

        The fields are those of `log.measurements[sensor]`, with a first axis for the copies that
        `where` chooses. The sample is of this instant, with noise but without delay or dropout.
        """
        if not (found := self._sensors.get(sensor)):
            fix = choices(sensor, self._sensors) if self._sensors else "The scenario has none."
            raise InputError(f"no sensor {show(sensor)} reads the world. {fix}")
        rows = self._rows(where)
        keys, ticks, states = self.copies.keys[rows], self.copies.ticks[rows], self.states(rows)
        memory = found.start(states, lambda source, width: draw(keys, source, 0 * ticks, width))
        noise = lambda source, width: draw(keys, source, ticks, width)  # noqa: E731
        return Named(found.fields(found.sample(states, noise, memory, self.dt)))

    def states(self, rows: Any) -> CopyStates:
        """Return some copies as a sensor takes them. With a slice, that follows their steps."""
        return CopyStates(self._physics, self.copies, rows)

    def set(self, name: str, values: ArrayLike, where: ArrayLike | None = None) -> None:
        """Change one of `parameters`. The change lasts through resets.

        `values` is one value for all chosen copies, or a row for each. `where` chooses the copies
        by a mask or by indexes, and the default is all.
        """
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
        (self._events or self.copies).set(name, values, rows)

    def reset(self, where: ArrayLike | None = None, *, seed: ArrayLike | None = None) -> None:
        """Start copies again at time zero, with new noise and scattered by `plant.initial_std`.

        `where` chooses the copies by a mask or by indexes, and the default is all. `seed` is a new
        seed for the batch, or a list with one for each chosen copy. What events have changed is
        undone, and the values from `set` stay.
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
        if self._events:
            self._events.rewind(rows)
        copies.restart(rows)
        self._commands.cancel(rows)

    def step(
        self,
        u: ArrayLike | None = None,
        steps: int = 1,
        *,
        position: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
    ) -> Array:
        """Hold the inputs for `steps` steps of `dt`, and return `x`.

        `u` is the model's input, shape (nu,) for all copies or (count, nu). The default is the
        model's safe input. `position` and `velocity` are targets for a URDF robot's motors, with
        a column for each motor. The input limits and the command delay apply.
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
            if not math.isfinite(np.add.reduce(values, None)):
                self.x[~np.isfinite(values).all(axis=1)] = math.nan
        self._commands.send(inputs, self._tick)
        while self._tick < end:
            stop = self._commands.deliver(self._tick, end)
            if self._events:
                self._advance_through(self._events, stop - self._tick)
            else:
                self._advance(stop - self._tick)
            self._tick = stop
        return self.x

    def _advance_through(self, events: Events, steps: int) -> None:
        """Each copy stops only for its own events, so that its steps depend on no other copy."""
        rows, left, phases = self._all, np.full(self._count, steps), self.copies.phases
        while len(rows):
            spans = np.minimum(events.apply(rows), left)
            for span, alike in groups(spans, rows):
                for phase, own in groups(phases[alike], alike):
                    self._advance(span, own if len(own) < self._count else None, phase)
            rows, left = rows[left > spans], (left - spans)[left > spans]

    def _advance(self, steps: int, rows: Indices | None = None, phase: int = 0) -> None:
        """Step these copies, or all, which are in one phase."""
        copies, count = self.copies, self._count if rows is None else len(rows)
        work = count * steps * self.model.nx * copies.cost
        threads = min(self._threads, int(work / _MIN_WORK_PER_THREAD))
        if threads > 1:
            share = copies.grain * -(-count // (threads * copies.grain))
            parts = [slice(start, start + share) for start in range(0, count, share)]
            first, *rest = parts if rows is None else [rows[part] for part in parts]
            pool = _pool(self._threads, os.getpid())
            others = [pool.submit(copies.step, part, steps, phase) for part in rest]
            try:
                copies.step(first, steps, phase)
            finally:
                for other in others:
                    other.result()
        else:
            copies.step(ALL if rows is None else rows, steps, phase)
        if rows is None:
            copies.ticks += steps
        else:
            copies.ticks[rows] += steps

    def _rows(self, where: Any) -> Indices:
        try:
            return self._all if where is None else np.atleast_1d(self._all[where])
        except (IndexError, ValueError):
            problem = f"got {show(where)}; pass a mask of {len(self)} flags, or indexes below that."
            raise InputError(problem, "where") from None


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
