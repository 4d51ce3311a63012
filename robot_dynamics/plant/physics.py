"""The true state through time: integration, process noise, wind, pushes and events."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, RunError, within
from robot_dynamics.core.geometry.space import DIVERGED, plus
from robot_dynamics.core.jit import Array, Indices, call, kernel
from robot_dynamics.core.parts.noise import CHUNK, Noise
from robot_dynamics.core.signals import finite
from robot_dynamics.models import discrete, process_noise
from robot_dynamics.models.model import Model
from robot_dynamics.models.ports import Port
from robot_dynamics.models.user.classes import LINEAR
from robot_dynamics.plant.settings import Event, PlantSettings

# What acts on a model from outside: the scenario's key, and the parameter that takes it.
_OUTSIDE = {"push": "external_force", "twist": "external_torque", "wind": "wind"}


@kernel
def _run(
    functions: Indices,
    layout: Indices,
    states: Array,
    first: int,
    last: int,
    u: Array,
    p: Array,
    dt: float,
    max_step: float,
    factor: Array,
    noise: Array,
    wind: Array,
    air: Array,
    gust_noise: Array,
    work: Array,
) -> int:
    """Fill the ring `states` from tick `first` on to `last`; return the last sound tick.

    `wind` is a view of p, or empty. The rows of `air` are the steady wind, the gust, and the gust's
    (decay, kick, unused) a tick.
    """
    kick = work[4]
    for tick in range(first, last):
        before, x = states[tick % len(states)], states[(tick + 1) % len(states)]
        for i in range(len(wind)):
            wind[i] = air[0, i] + air[1, i]
            if air[2, 1] > 0.0:
                air[1, i] = air[2, 0] * air[1, i] + air[2, 1] * gust_noise[tick % CHUNK, i]
        discrete.copy(before, x)
        discrete.advance(functions, layout, x, u, p, dt, max_step, discrete.RK4, work)
        if factor.shape[1]:
            for i in range(len(factor)):
                kick[i] = 0.0
                for j in range(factor.shape[1]):
                    kick[i] += factor[i, j] * noise[tick % CHUNK, j]
            plus(layout, x, kick, x)
            if functions[discrete.CONSTRAINT]:
                call(functions[discrete.CONSTRAINT], before, u, p, x)
        for i in range(len(x)):
            if not abs(x[i]) < DIVERGED:
                return tick
    return last


def _require(model: Model, key: str, *place: str | int) -> None:
    if _OUTSIDE[key] not in model.surroundings:
        fix = "To knock it, use an event such as {at: 5, shift: {BLOCK: 0.5}}."
        raise InputError(f"this model feels no {key}. {fix}", *place, key)


class Physics:
    """Steps a model at a fixed rate. `states` is a ring of the last `memory` ticks and this one."""

    def __init__(
        self,
        nominal: Model,
        settings: PlantSettings,
        x0: Array,
        events: Sequence[Event],
        seed: int,
        memory: int,
    ) -> None:
        self.settings, self.start, self._seed, self._memory = settings, x0, seed, memory
        self.dt = 1.0 / settings.rate
        with within("plant", "parameters"):
            self._first_model = model = nominal.with_parameters(settings.parameters)
        with within("plant", "process_noise"):
            given = settings.process_noise
            self._density = (
                model.noise_density if given is None else process_noise.density(given, model.space)
            )
        with within("plant", "initial_std"):
            self.scatter = model.space.per_axis(settings.initial_std)
        if any(settings.wind.velocity) or settings.wind.gust_std:
            _require(model, "wind", "plant")
        self._events: list[tuple[Event, Model]] = []
        for index, event in sorted(enumerate(events), key=lambda pair: pair[1].at):
            if event.parameters:
                with within("events", index, "parameters"):
                    model = model.with_parameters(event.parameters)
            for key in _OUTSIDE:
                if getattr(event, key):
                    _require(model, key, "events", index)
            if event.link and not model.jointed:
                raise InputError(
                    "only a URDF robot has links. Remove this.", "events", index, "link"
                )
            with within("events", index, "shift"):
                model.space.per_axis(event.shift, lowest=-1e6)
            self._events.append((event, model))
        self.terrain = settings.ground_for(model)
        self.ground = settings.ground_height
        if "ground" in model.surroundings and x0[2] < self.ground:
            problem = f"z = {x0[2]:g} m is below the ground. Raise it, or lower plant.ground."
            raise InputError(problem, "initial", "position")

    def reset(self) -> None:
        self.tick = 0
        self.model = self._first_model
        x0, space = self.start, self.model.space
        if self.scatter.any():
            luck = Noise(self._seed, "start", space.tangent_size).row(0)
            x0 = space.plus(x0, self.scatter * luck)[0]
        self.states = np.tile(x0, (self._memory + 1, 1))
        self.p = self.model.p.copy()
        self._outside("ground")[:] = self.ground
        self._wind = self._outside("wind")
        self.u = np.zeros(self.model.nu)
        self._work = np.empty((discrete.WORK_ROWS, self.model.nx))
        self.noise_factor = process_noise.factor(self._covariance_a_tick())
        self._noise = Noise(self._seed, "process", self.noise_factor.shape[1])

        wind = self.settings.wind
        decay = math.exp(-self.dt / wind.gust_time)
        gust = wind.gust_std * Noise(self._seed, "first gust", 3).row(0)
        self._air = np.array(
            (wind.velocity, gust, (decay, wind.gust_std * math.sqrt(1 - decay**2), 0))
        )
        self._gust_noise = Noise(self._seed, "gusts", 3 if wind.gust_std else 0)

        self._agenda: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()
        for event, model in self._events:
            self.at(round(event.at / self.dt), partial(self._happen, event, model))

    @property
    def x(self) -> Array:
        """The present state: a view that later steps overwrite."""
        x: Array = self.states[self.tick % len(self.states)]
        return x

    @property
    def models(self) -> list[Model]:
        """The true model at the start, and after each event."""
        return [self._first_model, *(model for _, model in self._events)]

    def epochs(self, times: Array) -> Indices:
        """Return which of `models` holds at each time [s]."""
        return np.searchsorted([event.at for event, _ in self._events], times)

    def spans(self, times: Array) -> list[tuple[Model, slice]]:
        """Return each true model, and which steps it holds in. They end at rising times [s]."""
        ticks = [round(event.at / self.dt) + 0.5 for event, _ in self._events]
        edges = [0, *np.searchsorted(times, np.multiply(ticks, self.dt)).tolist(), len(times)]
        pairs = zip(self.models, itertools.pairwise(edges), strict=True)
        return [(model, slice(first, last)) for model, (first, last) in pairs if last > first]

    def parameters_at(self, times: Array) -> Array:
        """Return the true p at each time [s], apart from the surroundings."""
        if not self._first_model.parameter_blocks():  # A URDF's p is large, and nothing reads it.
            return np.broadcast_to(self._first_model.p, (len(times), len(self._first_model.p)))
        return np.array([model.p for model in self.models])[self.epochs(times)]

    def notices(self) -> list[str]:
        """Return what to warn of at the start."""
        return []

    def read(self, port: Port, signal: Any) -> Array | None:
        """Return a command as `apply` takes it; None if it is incomplete or not finite."""
        values = port.read(signal)
        return values if values is not None and finite(values) else None

    def apply(self, port: Port, values: Array) -> None:
        """Take a command."""
        self.u[port.inputs] = self.model.limited(values, port)

    def relax(self, port: Port, safe: Array) -> None:
        """Commands on this port have stopped, and `safe` is the input for that."""
        self.u[port.inputs] = safe[port.inputs]

    def at(self, tick: int, action: Callable[[], None]) -> None:
        """Do something just before the step that starts at `tick`, or the next if that is past."""
        heapq.heappush(self._agenda, (tick, next(self._order), action))

    def blow(self, wind: Sequence[float]) -> None:
        """Set the steady wind [m/s]."""
        self._air[0] = wind

    def push(self, force_W: Array, torque_B: Array, ticks: int, link: str | None = None) -> None:
        """Apply a force [N] and a torque [N·m] for a number of steps, on top of any others."""
        self._add_wrench(force_W, torque_B)
        self.at(self.tick + ticks, partial(self._add_wrench, -force_W, -torque_B))

    def run_to(self, tick: int) -> None:
        """Step up to `tick`, or raise a RunError at the step that diverges."""
        agenda = self._agenda
        while self.tick < tick:
            while agenda and agenda[0][0] <= self.tick:
                heapq.heappop(agenda)[2]()
            stop = min(tick, (self.tick // CHUNK + 1) * CHUNK, agenda[0][0] if agenda else tick)
            self.tick = self._advance(stop)
            if self.tick < stop:
                raise RunError(self._divergence())

    def _advance(self, stop: int) -> int:
        """Step on to a tick within this chunk of noise, and return the last sound one."""
        chunk, model = self.tick // CHUNK, self.model
        return _run(
            model.functions, model.space.layout, self.states, self.tick, stop,
            self.u, self.p, self.dt, model.max_step, self.noise_factor, self._noise.chunk(chunk),
            self._wind, self._air, self._gust_noise.chunk(chunk), self._work,
        )  # fmt: skip

    def _divergence(self) -> str:
        x = self.states[(self.tick + 1) % len(self.states)]
        worst = int(np.argmax(np.where(np.isnan(x), np.abs(self.x), np.abs(x))))
        return (
            f"the simulation diverged at t = {(self.tick + 1) * self.dt:.3f} s:"
            f" {self.model.space.names[worst]} went from {self.x[worst]:.3g} to {x[worst]:.3g}"
            f" under the input {np.array2string(self.u[:12], precision=3, separator=', ')}"
        )

    def _add_wrench(self, force_W: Array, torque_B: Array) -> None:
        for name, change in (("external_force", force_W), ("external_torque", torque_B)):
            if len(wrench := self._outside(name)):
                wrench += change

    def _outside(self, name: str) -> Array:
        """Return the view of p through which the surroundings act; empty if the model has none."""
        model = self.model
        return self.p[
            model.p_slices.get(name, slice(0)) if name in model.surroundings else slice(0)
        ]

    def _covariance_a_tick(self) -> Array:
        """Van Loan's for a linear model. For any other, one tick is too short for A to matter."""
        model = self.model
        if LINEAR in model.classes and self._density.any():
            return model.noise_covariance(self.start, self.u, self.dt, self._density)
        return self.dt * self._density

    def _change(self, model: Model) -> None:
        self.model = model
        for name, where in model.p_slices.items():
            if name not in model.surroundings:
                self.p[where] = model.p[where]

    def _happen(self, event: Event, model: Model) -> None:
        self._change(model)
        if event.shift:
            self.x[:] = model.space.plus(self.x, model.space.per_axis(event.shift, lowest=-1e6))[0]
        if event.wind:
            self.blow(event.wind)
        ticks = max(1, round(event.duration / self.dt))
        impulses = np.array([event.push or (0, 0, 0), event.twist or (0, 0, 0)])
        force_W, torque_B = impulses / (ticks * self.dt)
        self.push(force_W, torque_B, ticks, event.link)
