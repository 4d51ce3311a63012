"""The true state through time: commands, events and pushes, around the model's stepper."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, RunError, within
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.noise import key_of
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import Record, method
from robot_dynamics.core.rows import copy
from robot_dynamics.core.signals import SECOND, nanoseconds
from robot_dynamics.models import process_noise
from robot_dynamics.models.model import Model
from robot_dynamics.models.ports import Port
from robot_dynamics.models.user.classes import LINEAR
from robot_dynamics.multibody.state import split
from robot_dynamics.plant import motors
from robot_dynamics.plant.objects import Objects
from robot_dynamics.plant.overlaps import require_apart
from robot_dynamics.plant.pushes import Push, write_pushes
from robot_dynamics.plant.settings import Event, PlantSettings, require_felt
from robot_dynamics.plant.swept.stepper import SweptStepper
from robot_dynamics.world.collision.solids import Solids
from robot_dynamics.world.disturbances import (
    GUST,
    STEADY,
    Disturbances,
    begin,
    sparse_factor,
    still_air,
)
from robot_dynamics.world.fixed.geometry import StaticGeometry
from robot_dynamics.world.probes import Probe
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.stepper import Stepper
from robot_dynamics.world.terrain import static_geometry
from robot_dynamics.world.world import World

NEVER = 2**62  # as a tick
_RESTING_GAP = 1e-6  # [m] within which a start counts as set down on the terrain


class Actor(Record):
    """What acts on the physics too often for `Physics.at`, such as the commands on a port."""

    due: int = NEVER  # The tick before whose step it next acts.

    def act(self) -> None:
        """Act at the present tick, and set `due` to a later one."""
        raise NotImplementedError


class Physics(Record):
    """Steps a model at a fixed rate. `space` has the robot's blocks, and then the loose objects'.

    The rings keep the last `memory` ticks and this one, each in the row `tick % len(ring)`.
    """

    tick: int
    period: int  # [ns] of a step
    u: Array
    stepper: Stepper
    actors: tuple[Actor, ...]
    states: Matrix  # The world's state. With objects it keeps one past tick, and else it is `ring`.
    ring: Matrix  # The robot's state.
    inputs: Matrix  # The input in the step that led to it.
    history: Matrix  # For a multibody, each joint's effort and then the deepest overlap [m].
    row: int  # The present tick's.
    neighbors: Any = ()  # The physics of the other robots in its world.
    _due: int  # The first tick for which `at` has an action.

    def __init__(
        self,
        nominal: Model,
        settings: PlantSettings,
        x0: Array,
        events: Sequence[Event] = (),
        seed: int = 0,
        memory: int = 1,
        objects: Objects | None = None,
        probes: Sequence[Probe] = (),
        in_team: bool = False,
    ) -> None:
        self.settings, self.start, self._seed, self._memory = settings, x0, seed, memory
        self.probes = tuple(probes)
        self._nominal, self.dt, self.period = nominal, 1.0 / settings.rate, SECOND // settings.rate
        self.objects = objects = objects or Objects(nominal, settings)
        self.space = StateSpace([*nominal.space.blocks.values(), *objects.space.blocks.values()])
        with within("plant", "parameters"):
            self._first_model = model = nominal.with_parameters(settings.parameters)
        with within("plant", "process_noise"):
            # A matrix for the first coordinates, and a variance a second for each further one.
            self.noise_density, self._variances = model.noise_density, np.empty(0)
            if isinstance(given := settings.process_noise, dict):
                variances, own = self.space.per_axis(given) ** 2, model.space.tangent_size
                self.noise_density, self._variances = np.diag(variances[:own]), variances[own:]
            elif given is not None:
                self.noise_density = process_noise.density(given, self.space)
        with within("plant", "initial_std"):
            self.initial_std = self.space.per_axis(settings.initial_std)
        if any(settings.wind.velocity) or settings.wind.gust_std:
            with within("plant"):
                require_felt(model, "wind")
        self._events: list[tuple[Event, Model]] = []
        for index, event in sorted(enumerate(events), key=lambda pair: pair[1].at):
            with within("events", index):
                model = event.checked(model, self.space, objects.moving)
            self._events.append((event, model))

        self.terrain, self.ground = settings.ground_for(model), settings.ground_height
        multibody, pushed = self._first_model.multibody, (e.link for e in events if e.link)
        links = tuple(dict.fromkeys((multibody.pushed_link if multibody else model.base, *pushed)))
        trees = (each.multibody for each in self.models if each.multibody)
        needs_solids = in_team or any(tree.parameters.self_collision for tree in trees)
        self._scene = Scene(
            settings.ground, objects.fixed, objects.others, links, self.probes,
            sleep=settings.sleep, needs_solids=needs_solids,
        )  # fmt: skip
        if objects.cables:
            ground = self.terrain or settings.ground
            objects.hang_cables(x0, static_geometry(ground, objects.supports))
        self.pushed_links = links  # Those that pushes act on. The first is the default.
        # Whether it can have contacts.
        self.touches = bool(
            multibody
            and (self.terrain or objects.all or in_team or multibody.parameters.self_collision)
        )

    def reset(self) -> None:
        """Go back to time zero, without `actors` and observers."""
        self.tick, self.row, self.u, self.actors = 0, 0, np.zeros(self._nominal.nu), ()
        self._observers: list[Callable[[], None]] = []
        self._pushes: list[Push] = []
        self._use(self._first_model)
        wind, layout, key = self.settings.wind, self.space.layout, 0
        air = still_air(wind.gust_std, wind.gust_time)
        factor = process_noise.factor(self._covariance_a_tick())
        factor = sparse_factor(factor, np.sqrt(self.dt * self._variances))
        state = np.concatenate((self.start, self.objects.start))
        if self.initial_std.any() or wind.gust_std or factor.size:
            seed = key_of(self._seed)
            key = begin(layout, state.copy(), self.initial_std, seed, 0, air, state)
            if self.scatters_on_terrain:
                self.set_down(state)
        self.disturbances = Disturbances(layout, factor, air, np.uint64(key))
        self.stepper.disturb(self.disturbances)
        self.stepper.begin(state)
        self.set_wind(wind.velocity)
        self.ring, self.inputs, self.history = (
            np.zeros((self._memory + 1, len(row)))
            for row in (self.start, self.u, self.stepper.record)
        )
        self.states = np.zeros((2, len(state))) if len(self.objects.start) else self.ring
        self.ring[0], self.states[0] = state[: len(self.start)], state
        self._unshifted: dict[int, Array] = {}  # By tick, the state that its step led to.
        self._scheduled: list[tuple[int, int, Callable[[], None]]] = []
        self._order, self._due = 0, NEVER
        for event, model in self._events:
            self.at(round(event.at / self.dt), partial(self._apply_event, event, model))

    @property
    def x(self) -> Array:
        """The robot's present state: a view that later steps overwrite."""
        x: Array = self.states[self.tick % len(self.states), : self._nominal.nx]
        return x

    @property
    def state(self) -> Array:
        """As `x`, followed by the state of the loose objects."""
        state: Array = self.states[self.tick % len(self.states)]
        return state

    @property
    def world(self) -> World:
        """The stepper of a multibody, with its motors and contacts."""
        assert isinstance(self.stepper, World)
        return self.stepper

    @property
    def is_swept(self) -> bool:
        """Whether a model without contacts has more around it than level ground."""
        model, uneven = self._first_model, self.terrain and not self.terrain.is_level
        near = uneven or self.objects.fixed or self.objects.others or self.neighbors
        swept = self.objects.moving or (near and model.collision_shapes)
        return bool(swept and not model.multibody)

    @property
    def models(self) -> list[Model]:
        """The true model at the start, and after each event."""
        return [self._first_model, *(model for _, model in self._events)]

    @property
    def events(self) -> list[Event]:
        """The scenario's events, in the order in which they happen."""
        return [event for event, _ in self._events]

    @cached_property
    def geometry(self) -> StaticGeometry:
        """All that is fixed: the robot's ground, a map's walls, and fixed boxes and meshes."""
        return static_geometry(self.terrain, self.objects.fixed)

    @cached_property
    def supports(self) -> StaticGeometry:
        """As `geometry`, with meshes around the fixed round shapes. It is for finding heights."""
        return static_geometry(self.terrain, self.objects.supports)

    @cached_property
    def scatters_on_terrain(self) -> bool:
        """Whether the robot starts on uneven terrain, in a pose that `initial_std` scatters."""
        model, ground, space = self._first_model, self.terrain, self.space
        if not (model.multibody and model.free_body and ground):
            return False
        pose = {"position", "orientation", "joint_position"} & space.blocks.keys()
        return (
            bool(not ground.is_level or self.objects.supports)
            and any(self.initial_std[space.tangent_slices[name]].any() for name in pose)
            and abs(self._alone.set_down(self.start)[2] - self.start[2]) < _RESTING_GAP
        )

    def set_down(self, state: Array) -> None:
        """Put a scattered start back on the terrain. Scatter in height only lifts it from there."""
        lift, state[2] = max(state[2] - self.start[2], 0.0), self.start[2]
        state[2] = self._alone.set_down(state[: len(self.start)])[2] + lift

    def stepper_of(self, model: Model) -> Stepper:
        """Return a new stepper for one of `models`, on this plant's ground."""
        stepper = model.stepper(self.dt, self.terrain, self._scene, self._nominal)
        stepper.p[stepper.slices.get("ground", slice(0))] = self.ground
        if self.is_swept:
            return SweptStepper(stepper, model, self.geometry, self._scene, self.objects)
        return stepper

    def hits(self) -> tuple[Array, list[str]]:
        """Return the `Sweep.memory` of a model that has a sweep, as one row, and its names."""
        assert isinstance(self.stepper, SweptStepper) and self.stepper.sweep
        return self.stepper.sweep.memory[None], self.stepper.sweep.names

    @cached_property
    def contact_links(self) -> tuple[str, ...]:
        """The robot's links that can have contacts."""
        multibody = self._first_model.multibody
        return tuple(Solids(multibody.tree, self.touches).links) if multibody else ()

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
        found = np.empty((len(times), len(self._first_model.p)))
        for model, rows in self.spans(times):
            found[rows] = model.p
        return found

    def notices(self) -> list[str]:
        """Return what to warn of at the start."""
        return [*self.model.notices, *self.stepper.notices(self.state)]

    def whole_ticks(self, seconds: float) -> int:
        """Return the nearest number of steps."""
        return round(nanoseconds(seconds) / self.period)

    def observe(self, follow: Callable[[], None]) -> None:
        """Call `follow` now, and whenever an event has replaced the model and its stepper."""
        self._observers.append(follow)
        follow()

    def apply(self, port: Port, values: Array) -> None:
        """Take a command at once, as its port reads it: the `targets`, or else the inputs."""
        if port.targets and (multibody := self.model.multibody):
            motors.command(values.ravel(), multibody.driven, self.world.drives, self.u)
        else:
            self.u[port.inputs] = self.model.limited(values, port)

    def apply_safe_input(self, port: Port, safe: Array) -> None:
        """Apply the safe input, because commands on this port have stopped."""
        if port.targets and (multibody := self.model.multibody):
            limp = self.settings.safe_input is not None
            motors.time_out(multibody, self.world.drives, self.x, safe[port.inputs], limp)
        self.u[port.inputs] = safe[port.inputs]

    def at(self, tick: int, action: Callable[[], None]) -> None:
        """Do something just before the step that starts at `tick`, or the next if that is past."""
        heapq.heappush(self._scheduled, (tick, self._order, action))
        self._order, self._due = self._order + 1, min(self._due, tick)

    def set_wind(self, wind: Sequence[float]) -> None:
        """Set the steady wind [m/s]."""
        self.disturbances.air[STEADY:GUST] = wind

    def push(self, force_W: Array, torque_B: Array, ticks: int, link: str | None = None) -> None:
        """Apply a force [N] and a torque [N·m] for a number of steps, on top of any others."""
        self._pushes.append(push := Push(link, force_W, torque_B))
        write_pushes(self.stepper, self._pushes, link)
        self.at(self.tick + ticks, partial(self._end_push, push))

    def shift(self, change: Array) -> None:
        """Add a sudden change to the state, in the tangent coordinates of `space`."""
        self._unshifted.setdefault(self.tick, self.x.copy())
        self.state[:] = self.space.plus(self.state, change)[0]

    @method
    def run_to(self, tick: int) -> None:
        """Step up to `tick`, or raise a RunError at the step that diverges."""
        while self.tick < tick:
            first, stop = self.tick, min(tick, self.act())
            if self.states.shape[1] > self.ring.shape[1]:
                stop = min(stop, first + 1)
            self.stepped(self.stepper.steps(self.states, self.history, self.u, first, stop), stop)

    @method
    def act(self) -> int:
        """Do what is due before the present tick's step, and return when the next thing is."""
        if self._due <= self.tick:
            self._run_scheduled()
        due = NEVER
        for actor in self.actors:
            if actor.due <= self.tick:
                actor.act()
            due = min(due, actor.due)
        return min(due, self._due)

    @method
    def stepped(self, reached: int, stop: int) -> None:
        """Take the steps that `states` has up to `reached`, which is `stop` unless one failed."""
        states, own = self.states, self.ring.shape[1]
        for _ in range(self.tick, reached):
            self.row = self.row + 1 if self.row + 1 < len(self.ring) else 0
            copy(self.u, self.inputs[self.row])
            if states.shape[1] > own:
                copy(states[reached % len(states)][:own], self.ring[self.row])
        self.tick = reached
        if reached < stop:
            self._diverge()

    def past_states(self, ticks: Indices) -> Array:
        """Return the robot's states at consecutive ticks, before any shift. Ask once for each."""
        x = self.ring.take(ticks % len(self.ring), axis=0)
        for tick in [tick for tick in self._unshifted if tick <= ticks[-1]]:
            x[ticks == tick] = self._unshifted.pop(tick)
        return x

    def energies_and_overlaps(self, times: Array, states: Array) -> Array:
        """Return a multibody's kinetic and potential energy [J], and its deepest overlap [m]."""
        found = np.zeros((len(times), 3))
        for true, rows in self.spans(times):
            model = true.multibody
            assert model
            q, v = split(model.tree, states[rows])
            found[rows, 0] = model.robot.kinetic_energy(q, v)
            found[rows, 1] = model.robot.potential_energy(q)
            if self.touches:
                world = model.world(
                    self.dt, self.terrain, self._scene._replace(objects=(), pushed=())
                )
                found[rows, 2] = [world.penetration(x) for x in states[rows]]
        return found

    @cached_property
    def _alone(self) -> World:
        """The robot with nothing but what it can be set down on."""
        model = self._first_model.multibody
        assert model
        return model.world(self.dt, self.terrain, Scene(fixed=self.objects.supports))

    def require_clear_start(self) -> None:
        """Raise an InputError if the robot or an object starts inside something."""
        model, objects, floor = self._first_model, self.objects, self.ground
        if self.is_swept or (model.multibody and (objects.all or objects.fixed)):
            stepper, state = self.stepper_of(model), np.concatenate((self.start, objects.start))
            if isinstance(stepper, SweptStepper):
                floor = stepper.require_clear(state)
            elif isinstance(stepper, World):
                require_apart(stepper, state, objects)
        if "ground" in model.surroundings and self.start[2] < floor:
            problem = f"z = {self.start[2]:g} m is below the ground, at {floor:.4g} m."
            raise InputError(f"{problem} Raise it, or lower plant.ground.", "initial", "position")

    def _run_scheduled(self) -> None:
        scheduled = self._scheduled
        while scheduled and scheduled[0][0] <= self.tick:
            heapq.heappop(scheduled)[2]()
        self._due = scheduled[0][0] if scheduled else NEVER

    def _diverge(self) -> None:
        self.stepper.check(self.tick * self.dt)
        before, after = self.state, self.states[(self.tick + 1) % len(self.states)]
        worst = int(np.argmax(np.where(np.isnan(after), np.abs(before), np.abs(after))))
        raise RunError(
            f"the simulation diverged at t = {(self.tick + 1) * self.dt:.3f} s:"
            f" {self.space.names[worst]} went from {before[worst]:.3g} to {after[worst]:.3g}"
            f" under the input {np.array2string(self.u[:12], precision=3, separator=', ')}"
        )

    def _covariance_a_tick(self) -> Array:
        """Van Loan's for a linear model. For any other, one tick is too short for A to matter."""
        model = self.model
        if LINEAR in model.classes and self.noise_density.any():
            return model.noise_covariance(self.start, self.u, self.dt, self.noise_density)
        return self.dt * self.noise_density

    def _use(self, model: Model) -> None:
        self.model = model
        self.stepper = self.stepper_of(model)
        self.p = self.stepper.p[: len(model.p)]
        write_pushes(self.stepper, self._pushes, None)

    def _end_push(self, push: Push) -> None:
        self._pushes = [other for other in self._pushes if other is not push]
        write_pushes(self.stepper, self._pushes, push.link)

    def _apply_event(self, event: Event, model: Model) -> None:
        if model is not self.model:
            old = self.stepper
            self._use(model)
            self.stepper.take_over(old)
            self.stepper.disturb(self.disturbances)
            for follow in self._observers:
                follow()
        if event.shift:
            self.shift(self.space.per_axis(event.shift, lowest=-1e6))
        if event.wind:
            self.set_wind(event.wind)
        ticks = max(1, round(event.duration / self.dt))
        impulses = np.array([event.push or (0, 0, 0), event.twist or (0, 0, 0)])
        force_W, torque_B = impulses / (ticks * self.dt)
        self.push(force_W, torque_B, ticks, event.link)
