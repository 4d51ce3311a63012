"""Stepping a model that is only equations, among terrain, objects and other robots."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array, Indices
from robot_dynamics.core.records.fields import Matrix
from robot_dynamics.core.records.record import method
from robot_dynamics.core.rows import copy
from robot_dynamics.models.frames import ODOMETRY_SIZE, VELOCITY, odometry_at
from robot_dynamics.models.model import Model
from robot_dynamics.multibody.reading.description import Description, Geometry, Link
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.plant.objects import Objects
from robot_dynamics.plant.overlaps import require_apart
from robot_dynamics.plant.swept.sweep import DRIVES, FLOATS, LANDS, TIME, WHAT, Sweep
from robot_dynamics.world.collision.solids import Solids
from robot_dynamics.world.disturbances import Disturbances
from robot_dynamics.world.fixed.geometry import StaticGeometry
from robot_dynamics.world.settings import Scene
from robot_dynamics.world.stepper import Stepper
from robot_dynamics.world.touching import place_all
from robot_dynamics.world.world import World

_STANDARD_GRAVITY = 9.81  # [m/s²], for objects beside a model that has none


def one_link(name: str, shapes: list[Geometry], gravity: float = 0.0) -> Tree:
    """Return the tree of a single link that is fixed to the world."""
    links = {name: Link(name, "", collisions=shapes)}
    return Tree(Description(name, Path(), links, {}, Element("robot")), False, gravity)


class SweptStepper(Stepper):
    """Steps a model's `equations`, the objects beside it, and the `sweep` of its shape.

    The model and the objects exert no force on each other. p is that of the equations.
    """

    equations: Stepper
    objects: World | None  # Only if some can move.
    sweep: Sweep | None  # Only if the model has a shape.
    _own: Matrix  # With objects that move, these two are rings of the parts of the state.
    _theirs: Matrix
    _no_history: Matrix
    _frame: Array
    _odometries: Matrix
    _ground: Array  # The view of p with the floor's height; empty if the equations have none.
    _soles: Indices
    _has_floor: bool
    _dt: float

    def __init__(
        self,
        equations: Stepper,
        model: Model,
        geometry: StaticGeometry,
        scene: Scene,
        objects: Objects,
    ) -> None:
        self.equations, self._model, self._objects = equations, model, objects
        self.p, self.slices, self.options = equations.p, equations.slices, equations.options
        self.dt = self._dt = equations.dt
        gravity = getattr(model.parameters, "gravity", _STANDARD_GRAVITY)
        scene = scene if objects.moving else Scene(objects=scene.objects)
        self._world = World(one_link(model.base, [], gravity), self.dt, scene=scene)
        self.objects = self._world if objects.moving else None
        self._own, self._theirs = np.zeros((2, model.nx)), np.zeros((2, objects.space.size))
        self._no_history, self._odometries = np.empty((0, 0)), np.zeros((2, ODOMETRY_SIZE))
        self._ground, self.sweep = self.p[self.slices.get("ground", slice(0))], None
        self._soles = np.array(model.soles, np.int64)
        if model.body and (shapes := model.collision_shapes):
            kind = DRIVES if model.body.dimensions < 3 else LANDS if len(self._ground) else FLOATS
            height = max(float(np.abs(shape.T_LG[2, :3]) @ shape.size) for shape in shapes)
            solids = Solids(one_link(model.base, shapes))
            self.sweep = Sweep(solids, height, kind, geometry, self._world)
            self._frame, self._has_floor = model.body.array, kind != FLOATS
            if len(self._world.tables.solids):
                place_all(objects.start, self._world.packed.constants, self._world.p)

    def begin(self, state: Array) -> None:
        if self.sweep:
            odometry = self._odometry(state)
            self._ground[:] = self.sweep.find_floor(odometry, 0.0)
            self.sweep.place(odometry)

    def require_clear(self, state: Array) -> float:
        """Raise an InputError if anything starts inside another. Return the floor's height [m]."""
        if self.objects:
            require_apart(self.objects, state[self._model.nx :], self._objects)
        if self.sweep:
            floor = self.sweep.find_floor(odometry := self._odometry(state), 0.0)
            odometry[VELOCITY:] = 0.0
            self.sweep.move(odometry, odometry, self.dt)
            if self.sweep.memory[TIME]:
                what = self.sweep.names[int(self.sweep.memory[WHAT])]
                place = ", ".join(f"{value:g}" for value in odometry[:3])
                problem = f"the robot starts inside {what}, at [{place}]. Move one of them."
                raise InputError(problem, "initial", "position")
            return floor
        return float(self._ground.max(initial=-np.inf))

    @method
    def steps(self, states: Matrix, history: Matrix, u: Array, first: int, last: int) -> int:
        sweep, objects, nx = self.sweep, self.objects, self._own.shape[1]
        for tick in range(first, last):
            before, after = states[tick % len(states)], states[(tick + 1) % len(states)]
            if sweep:
                odometry_at(self._frame, before, u, self.p, self._odometries[0])
                if self._has_floor:
                    floor = sweep.find_floor(self._odometries[0], self._dt)
                    for i in self._soles:
                        before[i] = floor if before[i] <= self._ground[0] else before[i]
                    for i in range(len(self._ground)):
                        self._ground[i] = floor
            if objects:
                copy(before[:nx], self._own[tick % 2])
                copy(before[nx:], self._theirs[tick % 2])
                reached = min(
                    self.equations.steps(self._own, self._no_history, u, tick, tick + 1),
                    objects.steps(self._theirs, self._no_history, u[:0], tick, tick + 1),
                )
                copy(self._own[(tick + 1) % 2], after)
                copy(self._theirs[(tick + 1) % 2], after[nx:])
            else:
                reached = self.equations.steps(states, self._no_history, u, tick, tick + 1)
            if reached == tick:
                return tick
            if sweep:
                odometry_at(self._frame, after, u, self.p, self._odometries[1])
                sweep.move(self._odometries[0], self._odometries[1], (tick + 1) * self._dt)
        return last

    def compile(self) -> tuple[Indices, Array]:
        return self.equations.compile()

    def disturb(self, disturbances: Disturbances) -> None:
        space, factor = self._model.space, disturbances.factor
        own = factor[:, 0] < space.tangent_size
        self.equations.disturb(disturbances._replace(layout=space.layout, factor=factor[own]))
        theirs = factor[~own] - (space.tangent_size, 0, 0)
        self._world.disturb(disturbances._replace(layout=self._objects.space.layout, factor=theirs))

    def check(self, time: float) -> None:
        self._world.check(time)

    def wrench(self, link: str | None) -> tuple[Array, Array]:
        return self._world.wrench(link) if link else self.equations.wrench(None)

    def take_over(self, old: Stepper) -> None:
        assert isinstance(old, SweptStepper)
        self._world.p[:], self._ground[:] = old._world.p, old._ground
        if self.sweep and old.sweep:
            self.sweep.take_over(old.sweep)

    def notices(self, x: Array) -> list[str]:
        return self.objects.notices(x[self._model.nx :]) if self.objects else []

    def _odometry(self, state: Array) -> Array:
        assert self._model.body
        return self._model.body.odometries(np.array([state]), np.zeros(self._model.nu), self.p)[0]
