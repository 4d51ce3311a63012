"""The true world of a plant, for its sensors."""

from __future__ import annotations

import weakref

import numpy as np

from robot_dynamics.core.errors import InputError, choices
from robot_dynamics.core.jit import Array
from robot_dynamics.core.signals import nanoseconds
from robot_dynamics.models.free_body import BODY_SIZE
from robot_dynamics.multibody.entities import in_world
from robot_dynamics.multibody.reading.description import Link, link_poses
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.plant.physics import Physics
from robot_dynamics.sensors.true_world import TrueWorld
from robot_dynamics.world.probes import READINGS, TIME, Probe
from robot_dynamics.world.rays.scene import Poses, Rays, RayScene
from robot_dynamics.world.rays.targets import Targets
from robot_dynamics.world.terrain import static_geometry

# A scene never changes. Kept here, it outlasts a reset, and no checkpoint copies its meshes.
_SCENES: weakref.WeakKeyDictionary[Physics, RayScene] = weakref.WeakKeyDictionary()


class PlantWorld(TrueWorld):
    """Reads the present of a `Physics`."""

    def __init__(self, physics: Physics, count: int = 1) -> None:
        super().__init__(count)
        self.physics = physics

    @property
    def states(self) -> Array:
        """The state of the robot and then of the objects, in `physics.space`."""
        return self.physics.state[None]

    def object_state(self, name: str) -> Array:
        loose = [entity.name for entity in self.physics.objects.moving if entity.loose]
        if name not in loose:
            fix = choices(name, loose) if loose else "Give an object a mass."
            raise InputError(f"there is no loose object '{name}'. {fix}")
        first = self.physics.space.slices[f"{name}_position"].start
        return self.states[:, first : first + BODY_SIZE].copy()

    def cast(
        self, rays: Rays, paths: Array, link: str = "", sweep: tuple[Poses, float] | None = None
    ) -> Array:
        now = self.shape_poses(rays.robot)
        before, duration = sweep or (now, 0.0)
        return self._scene.cast(rays, paths, link, (before, now), duration)

    def shape_poses(self, robot: bool = True) -> Poses:
        scene, states = self._scene, self.states
        own = scene.robot.poses(states) if robot else np.empty((self.count, 0, 7))
        if neighbors := [_placement(other) for other in self.physics.neighbors]:
            states = np.hstack((states, np.tile(np.concatenate(neighbors), (self.count, 1))))
        return Poses(own, scene.others.poses(states))

    def past(self, duration: float) -> Array:
        physics = self.physics
        first = physics.row - nanoseconds(duration) // physics.period
        return physics.ring.take(np.arange(first, physics.row + 1), axis=0, mode="wrap")

    @property
    def _scene(self) -> RayScene:
        if self.physics not in _SCENES:
            _SCENES[self.physics] = _scene_of(self.physics)
        return _SCENES[self.physics]

    def probe(self, probe: Probe) -> Array:
        physics, world = self.physics, self.physics.world
        reading = world.probes[READINGS][physics.probes.index(probe)]
        if not reading[TIME]:
            world.record_at_rest(physics.state, physics.u, world.p)
        return np.array([reading])

    def contact_forces(self) -> tuple[tuple[str, ...], Array]:
        if not (links := self.physics.contact_links):
            return super().contact_forces()
        return links, np.array([self.physics.world.contact_forces()])


def _placement(physics: Physics) -> Array:
    """Return what places another robot's shapes: its state, or a small model's pose."""
    model = physics.model
    return physics.x if model.multibody or not model.body else model.body.pose(physics.x)


def _scene_of(physics: Physics) -> RayScene:
    """The other shapes are placed by the plant's state, and then each neighbour's `_placement`."""
    model, objects, robot, others = physics.models[0], physics.objects, Targets(), Targets()
    if multibody := model.multibody:
        robot.add_tree(multibody.tree, 0, stand_ins=False)
    first = model.nx
    moving = (entity for entity in model.objects if entity.loose or entity.jointed)
    for entity in (*moving, *objects.others):  # The file's fixed ones are among these, or terrain.
        if entity.jointed:
            others.add_tree(tree := Tree(in_world(entity), False, 0.0), first)
            first += tree.nq + tree.nv
            continue
        T_WB, column = (np.eye(4), first) if entity.loose else (entity.T_WB, -1)
        for name, T_BL in link_poses(entity.description).items():
            others.add_body(entity.description.links[name], T_WB @ T_BL, column)
        first += BODY_SIZE * entity.loose
    for other in physics.neighbors:
        if other.model.multibody:
            others.add_tree(other.model.multibody.tree, first)
        elif other.model.body:
            shapes = list(other.model.collision_shapes)
            others.add_body(Link("", "", collisions=shapes), np.eye(4), first)
        first += len(_placement(other))
    geometry = physics.geometry
    if objects.moving and not physics.terrain:  # They have a floor, even if a fixed base has none.
        geometry = static_geometry(physics.settings.ground, objects.fixed)
    return RayScene(
        geometry, robot, others, list(multibody.tree.description.links) if multibody else []
    )
