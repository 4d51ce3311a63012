"""The objects beside a robot, from its own file and from the scenario: their state and shapes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError, Key, choices, within
from robot_dynamics.core.geometry.poses import flat_pose, pose_of
from robot_dynamics.core.geometry.shapes import Shape
from robot_dynamics.core.geometry.space import Block, StateSpace
from robot_dynamics.core.signals import Array, Mask
from robot_dynamics.models.dynamics import block_values, require_within
from robot_dynamics.models.free_body import BODY_BLOCKS, body_blocks
from robot_dynamics.models.model import Model
from robot_dynamics.multibody import assembling, state
from robot_dynamics.multibody import layout as at
from robot_dynamics.multibody.entities import Entity
from robot_dynamics.multibody.reading.description import Description, link_poses
from robot_dynamics.multibody.robot import Robot
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.multibody.visuals import Visuals
from robot_dynamics.plant import cables
from robot_dynamics.world.fixed.facets import faceted
from robot_dynamics.world.fixed.geometry import Fixed, StaticGeometry
from robot_dynamics.world.settings import WorldSettings

MAX_MOVING = 5000


def names_from_first_object(model: Model) -> dict[str, str]:
    """Return our name for each block that has another when a URDF's first object is the base.

    Release 0.1 took a file's first floating body for the base, even if it was a loose object. That
    body then had `position`, and a floating robot had `LINK_position`.
    """
    if not (model.multibody and (loose := [each for each in model.objects if each.loose])):
        return {}
    pairs = [*zip(BODY_BLOCKS, body_blocks(loose[0].name), strict=True)]
    if model.free_body:
        pairs += zip(body_blocks(model.multibody.base), BODY_BLOCKS, strict=True)
    return {given.name: ours.name for given, ours in pairs}


def split_static(entity: Entity) -> tuple[list[Fixed], Entity | None]:
    """Return the boxes and meshes of an entity that cannot move, and the entity with the rest."""
    if entity.loose or entity.jointed:
        return [], entity
    found, rest = [], entity.description.copy()
    for link, T_BL in zip(rest.links.values(), link_poses(rest).values(), strict=True):
        shapes, link.collisions = link.collisions, []
        for shape in shapes:
            T_WL, surface = entity.T_WB @ T_BL, shape.surface
            if surface.direction:
                surface = surface._replace(direction=tuple(T_WL[:3, :3] @ surface.direction))
            T_WG = T_WL @ shape.T_LG
            if shape.as_terrain and shape.file:
                found.append(Fixed.mesh(entity.name, T_WG, shape.file, shape.size, surface))
            elif shape.as_terrain and shape.kind == "box" and shape.size.all():
                found.append(Fixed.box(entity.name, T_WG, shape.size.tolist(), surface))
            else:
                link.collisions.append(shape)
    entity = entity._replace(description=rest)
    return found, None if found and not _collides(entity) else entity


def _collides(entity: Entity) -> bool:
    return any(link.collisions for link in entity.description.links.values())


class Objects:
    """A plant's objects. `space` has the blocks of those that are `moving`: loose or jointed.

    `told` are the objects under `world`, which an error then names.
    """

    def __init__(
        self, model: Model, settings: WorldSettings, told: Mapping[str, Any] | None = None
    ) -> None:
        self._model, self.all = model, list(model.objects)
        self.keys: dict[str, Key] = {each.name: ("model", "path") for each in model.objects}
        # Of the file's fixed objects and all the scenario's, the static geometry and all else.
        fixed, others, files = list[Fixed](), list[Entity](), dict[str, Description]()
        taken = {*(model.multibody.tree.links if model.multibody else ()), ""}
        taken |= {link for each in model.objects for link in each.description.links}
        for entity in (each for each in model.objects if not (each.loose or each.jointed)):
            with within("model", "path"):
                static, rest = split_static(entity)
            fixed += static
            others += [rest] if rest and _collides(rest) else []
        for name, given in settings.objects.items():
            key = "world" if (told or {}).get(name) is given else "plant", "objects", name
            with within(*key):
                for entity in given.entities(name, files) if given else ():
                    if not (name.strip() and taken.isdisjoint(entity.description.links)):
                        problem = "this name is empty, or is that of a link in the robot's file"
                        raise InputError(f"{problem} or in another object's. Rename it.")
                    with within("mesh" if given and given.mesh else "path"):
                        static, rest = split_static(entity)
                    fixed += static
                    others += [rest] if rest else []
                    taken.update(entity.description.links)
                    self.all.append(entity)
                    self.keys[entity.name] = key
        fixed += [settings.map.walls_on(settings.ground)] if settings.map else []
        self.fixed, self.others = tuple(fixed), tuple(others)
        self.moving = [entity for entity in self.all if entity.loose or entity.jointed]
        if len(self.moving) > MAX_MOVING:
            problem = f"{len(self.moving):,} objects can move, above the limit of {MAX_MOVING:,}."
            raise InputError(f"{problem} Fix some.", *self.keys[self.moving[-1].name][:2])
        self._trees = {e.name: Tree(e.description, e.loose, 0.0) for e in self.moving if e.jointed}
        self.cables = {name: o.cable for name, o in settings.objects.items() if o and o.cable}
        self._given = set[str]()  # The blocks that `initial` sets.
        self._lay_out()

    @cached_property
    def supports(self) -> tuple[Fixed, ...]:
        """All that is fixed, for finding heights: `fixed`, and meshes around the round shapes."""
        return self.fixed + faceted([e for e in self.others if not (e.loose or e.jointed)])

    @property
    def told_fixed(self) -> tuple[Fixed, ...]:
        """Those `supports` that are objects under `world`."""
        told = {name for name, key in self.keys.items() if key[0] == "world"}
        return tuple(each for each in self.supports if each.name in told and not each.is_map)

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
        self._given = initial.keys() & blocks.keys()
        for name in (name for name in initial if name in blocks):
            values, (owner, _, kind) = (
                self.start[self.space.slices[name]],
                name.rpartition("_joint_"),
            )
            if owner not in self._trees:
                values[:] = block_values(blocks[name], initial[name])
                continue
            with within(name):
                values[:] = _by_joint(blocks[name], initial[name], values)
                if kind == "position":
                    limits = self._trees[owner].of_joints[:, (at.LOWER, at.UPPER)].T
                    require_within(blocks[name].axes, values, limits)
                    given = _by_joint(blocks[name], initial[name], values + 1.0) == values
                    values[:] = _assembled(self._trees[owner], values, given)
        return {name: value for name, value in initial.items() if name not in blocks}

    def hang_cables(self, x0: Array, geometry: StaticGeometry) -> None:
        """Put each cable into `start` as it hangs from its ties, with the robot in this state."""
        if not self.cables:
            return
        poses, solid = dict[str, Array](), list[Description]()
        if robot := self._model.multibody:
            T_WL = robot.robot.forward_kinematics(state.split(robot.tree, x0)[0])
            poses, solid = dict(zip(robot.tree.links, T_WL, strict=True)), [robot.tree.description]
        for entity in (each for each in self.all if each.name not in self.cables):
            poses |= zip(entity.description.links, self.link_poses(self.start, entity), strict=True)
            solid.append(entity.description)
        boxes = cables.bounding_boxes(solid, poses)
        moving = {link for entity in self.moving for link in entity.description.links}
        moving.update(robot.tree.links if robot else ())
        for entity in (each for each in self.moving if each.name in self.cables):
            cable, description = self.cables[entity.name], entity.description
            with within(*self.keys[entity.name], "cable"):
                points = cables.drape(cable, poses, boxes, geometry)
            if points is not None:
                cables.bury_ends(cable, entity, points, boxes)
                kept = {name: self.start[self.space.slices[name]].copy() for name in self._given}
                self.start[self.slices[entity.name]] = cables.state_along(points)
                for name, values in kept.items():
                    self.start[self.space.slices[name]] = values
            description.loops = tuple(  # What is fixed is the world to a tie.
                tie._replace(second=None, T_SB=poses[tie.second] @ tie.T_SB)
                if tie.second and tie.second not in moving
                else tie
                for tie in description.loops
            )
            poses |= zip(description.links, self.link_poses(self.start, entity), strict=True)

    def cable_points(self, xs: Array, name: str) -> Array:
        """Return the ends of a cable's links, shape (times, links + 1, 3), in rows of states."""
        cable, own = self.cables[name], xs[:, self.slices[name]]
        robot = Robot(
            tree := Tree(next(e for e in self.moving if e.name == name).description, True, 0.0),
            False,
        )
        T_WL = robot.forward_kinematics(state.split(tree, own)[0])
        tip = T_WL[:, -1:, :3] @ (cable.length / cable.links, 0.0, 0.0, 1.0)
        return np.concatenate((T_WL[..., :3, 3], tip), axis=1)

    def link_poses(self, x: Array, entity: Entity) -> Array:
        """Return the poses (links, 4, 4) of an object's links, given the state of all objects."""
        own, T_WB = x[self.slices.get(entity.name, slice(0))], entity.T_WB
        if tree := self._trees.get(entity.name):
            poses = self._robots[entity.name].forward_kinematics(state.split(tree, own)[0])
            return np.asarray(poses if entity.loose else T_WB @ poses)
        T_WB = pose_of(own[:3], own[3:7]) if entity.loose else T_WB
        return np.asarray(T_WB @ np.array(list(link_poses(entity.description).values())))

    def link_pose(self, x: Array, link: str) -> Array | None:
        """Return the 4×4 pose of a moving object's link in this state; None for any other link."""
        for entity in (entity for entity in self.moving if link in entity.description.links):
            return np.asarray(
                self.link_poses(x, entity)[list(entity.description.links).index(link)]
            )
        return None

    def shapes(self, x: Array, without: Collection[str] = ()) -> list[Shape]:
        """Return what to draw for the objects, with the moving ones in this state."""
        found = []
        for entity, visuals in zip(self.all, self._visuals, strict=True):
            if entity.name not in without:
                found += visuals.shapes(self.link_poses(x, entity))
        return [replace(shape, group="objects") for shape in found]

    def _lay_out(self) -> None:
        """Set `space`, `start`, and in `slices` where the state has each moving object."""
        blocks, starts, size = list[Block](), [np.empty(0)], 0
        taken, self.slices = set(self._model.space.blocks), dict[str, slice]()
        for entity in self.moving:
            own, first = [*body_blocks(entity.name)] * entity.loose, size
            starts += [flat_pose(entity.T_WB), entity.velocity] * entity.loose
            if tree := self._trees.get(entity.name):
                own += _joint_blocks(entity.name, tree)
                lower, upper = tree.of_joints[:, (at.LOWER, at.UPPER)].T
                with within(*self.keys[entity.name], "path"):
                    joints = tree.started("start_position", np.clip(0.0, lower, upper))
                    starts += [joints if entity.description.cable else _assembled(tree, joints)]
                starts += [tree.started("start_velocity", np.zeros(len(lower)))]
            for block in own:
                if block.name in taken:
                    problem = f"this would give a second state named {block.name}. Rename it."
                    raise InputError(problem, *self.keys[entity.name])
                taken.add(block.name)
                size += block.size
            blocks += own
            self.slices[entity.name] = slice(first, size)
        self.space, self.start = StateSpace(blocks), np.concatenate(starts)

    @cached_property
    def _robots(self) -> dict[str, Robot]:
        return {name: Robot(tree, vectorised=False) for name, tree in self._trees.items()}

    @cached_property
    def _visuals(self) -> list[Visuals]:
        return [Visuals(Tree(entity.description, False, 0.0), "") for entity in self.all]


def _joint_blocks(name: str, tree: Tree) -> list[Block]:
    """Return an object's blocks of joints, whose axes are named as in its file."""

    def bare(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(joint.removeprefix(f"{name.partition('/')[0]}/") for joint in names)

    return [
        replace(block, axes=bare(block.axes), angles=bare(block.angles), balls=bare(block.balls))
        for block in state.joint_blocks(tree, f"{name}_")
    ]


def _assembled(tree: Tree, joints: Array, given: Mask | None = None) -> Array:
    """Return an object's joint positions with its own loops closed. The step closes all others."""
    if not tree.closures or any(loop.second is None for loop in tree.description.loops):
        return joints
    q = np.append(tree.neutral()[: tree.nq - len(joints)], joints)
    return assembling.assemble(tree, q, given)[tree.nq - len(joints) :]


def _by_joint(block: Block, given: Any, usual: Array) -> Array:
    """Return a value a joint from one number, a list, or a dict that replaces some `usual`."""
    if isinstance(given, Mapping):
        for name in (name for name in given if name not in block.axes):
            raise InputError(f"unknown joint. {choices(name, block.axes)}", name)
        given = [given.get(name, value) for name, value in zip(block.axes, usual, strict=True)]
    try:
        return block_values(block, given if np.iterable(given) else [given] * block.size)
    except InputError as error:
        raise InputError(error.problem) from None
