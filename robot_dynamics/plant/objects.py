"""The objects beside a robot, from its own file and from the scenario: their state and shapes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, choices, within
from robot_dynamics.core.geometry.poses import flat_pose, pose_of
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import StateSpace
from robot_dynamics.core.signals import Array
from robot_dynamics.models.dynamics import block_values
from robot_dynamics.models.free_body import BODY_BLOCKS, BODY_SIZE, body_blocks
from robot_dynamics.models.model import Model
from robot_dynamics.multibody.entities import link_poses
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.multibody.visuals import Visuals
from robot_dynamics.world.fixed.geometry import Fixed
from robot_dynamics.world.settings import WorldSettings

MAX_LOOSE = 100


def require_possible(model: Model, settings: WorldSettings) -> None:
    """Raise an InputError if a model cannot collide with this ground or these objects."""
    ground, multibody = settings.ground, model.multibody
    given = {name: found for name, found in settings.objects.items() if found}
    if not multibody:
        if ground and (ground.slope or ground.boxes):
            problem = "only a URDF robot collides with slopes and boxes. Give only a height."
            raise InputError(problem, "ground")
        if given:
            raise InputError("only a URDF robot collides with objects. Remove them.", "objects")
        return
    links = {*multibody.tree.links, *(n for o in model.objects for n in o.description.links)}
    for name in given:
        if name in links or not name.strip():
            problem = "this name is empty, or is that of a link in the robot's file. Rename it."
            raise InputError(problem, "objects", name)
    loose = [name for name in given if given[name].mass]
    if len(loose) > MAX_LOOSE:
        problem = f"{len(loose)} loose objects are above the limit of {MAX_LOOSE}. Fix some."
        raise InputError(problem, "objects")
    taken = {*model.space.blocks, *(b.name for o in model.objects for b in body_blocks(o.name))}
    for name in loose:
        for block in body_blocks(name):
            if block.name in taken:
                problem = f"this would give a second state named {block.name}. Rename it."
                raise InputError(problem, "objects", name)
            taken.add(block.name)


def names_from_first_object(model: Model) -> dict[str, str]:
    """Return our name for each block that has another when a URDF's first object is the base.

    Release 0.1 took a file's first floating body for the base, even if it was a loose object. That
    body then had `position`, and a floating robot had `LINK_position`.
    """
    if not (model.multibody and model.objects):
        return {}
    pairs = [*zip(BODY_BLOCKS, body_blocks(model.objects[0].name), strict=True)]
    if model.free_body:
        pairs += zip(body_blocks(model.multibody.base), BODY_BLOCKS, strict=True)
    return {given.name: ours.name for given, ours in pairs}


class Objects:
    """A plant's objects. `space` has the blocks of each loose one, such as `ball_position`."""

    def __init__(self, model: Model, settings: WorldSettings) -> None:
        with within("plant"):
            require_possible(model, settings)
        self._model = model
        given = {name: found for name, found in settings.objects.items() if found}
        entities = {name: found.entity(name) for name, found in given.items()}
        # The scenario's fixed boxes, which collide as terrain, and its other objects.
        self.boxes = tuple(box for found in given.values() if (box := found.as_terrain))
        self.fixed = (
            *(Fixed.box(n, box.pose, box.size) for n in given if (box := given[n].as_terrain)),
            *([settings.map.walls_on(settings.ground)] if settings.map else []),
        )
        self.others = tuple(entities[name] for name in given if not given[name].as_terrain)
        self.all = (*model.objects, *entities.values())
        self.loose = [entity for entity in self.all if entity.loose]
        self.space = StateSpace(b for entity in self.loose for b in body_blocks(entity.name))
        self.start = np.zeros(self.space.size)
        for own, entity in zip(self.start.reshape(-1, BODY_SIZE), self.loose, strict=True):
            own[:7] = flat_pose(entity.T_WB)

    def place(self, initial: Mapping[str, Any]) -> dict[str, Any]:
        """Take the objects' blocks of `initial` into `start`, and return the robot's.

        Beside a fixed base, `position` and the like are those of the file's first object.
        """
        blocks, names = self.space.blocks, names_from_first_object(self._model)
        known = [*self._model.space.blocks, *blocks]
        if any(name in names and name not in known for name in initial):
            for name in (n for n in initial if n in names and names[n] in initial.keys() - names):
                raise InputError(f"this is also given as {names[name]}. Remove one of them.", name)
            initial = {names.get(name, name): value for name, value in initial.items()}
        for name in (name for name in initial if blocks and name not in known):
            raise InputError(f"unknown state. {choices(name, known)}", name)
        for name in initial.keys() & blocks.keys():
            self.start[self.space.slices[name]] = block_values(blocks[name], initial[name])
        return {name: value for name, value in initial.items() if name not in blocks}

    def link_pose(self, x: Array, link: str) -> Array | None:
        """Return the 4×4 pose of a loose object's link in this state; None for any other link."""
        for own, entity in zip(x.reshape(-1, BODY_SIZE), self.loose, strict=True):
            if link in entity.description.links:
                return np.asarray(pose_of(own[:3], own[3:7]) @ link_poses(entity.description)[link])
        return None

    def shapes(self, x: Array) -> list[Shape]:
        """Return what to draw for all objects, with the loose ones in this state."""
        states, found = iter(x.reshape(-1, BODY_SIZE)), []
        for entity, (visuals, T_BL) in zip(self.all, self._visuals, strict=True):
            T_WB = pose_of(*np.split(next(states)[:7], [3])) if entity.loose else entity.T_WB
            found += visuals.shapes(T_WB @ T_BL)
        return [replace(shape, group="objects") for shape in found]

    @cached_property
    def _visuals(self) -> list[tuple[Visuals, Array]]:
        """Each object's visuals, and the poses of its links on its base."""
        return [
            (Visuals(Tree(links, False, 0.0), ""), np.array(list(link_poses(links).values())))
            for links in (entity.description for entity in self.all)
        ]
