"""Refuse a start at which objects, the robot and the terrain are deep inside each other."""

from __future__ import annotations

import math

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.jit import Array
from robot_dynamics.plant.objects import Objects
from robot_dynamics.world.collision.collision import FIRST, GAP, SECOND
from robot_dynamics.world.world import World

_LEAST_DEEP = 0.005  # [m]
_ROUNDING = 1.001  # So that an object whose centre lies on a surface is still pushed out.


def require_apart(world: World, state: Array, objects: Objects) -> None:
    """Raise an InputError about the first object that is deep inside something in a world's state.

    An overlap is deep if it is more than half the thickness of the thinner object that can move, or
    else of the robot's solid. Contacts could then part the two in any direction. A robot that is
    deep inside a map's wall is refused too.
    """
    contacts = world.touching(state, everything=True)
    contacts = contacts[contacts[:, GAP] < -_LEAST_DEEP]
    halves = world.packed.view("bounds", world.p)[:, :3].min(axis=1, initial=math.inf)
    owners = {link: entity for entity in objects.all for link in entity.description.links}
    for first, second, gap in contacts[np.argsort(contacts[:, GAP])][:, (FIRST, SECOND, GAP)]:
        solids = [int(solid) for solid in (first, second) if solid >= 0]
        names = [world.link_of(first), world.link_of(second) if second >= 0 else ""]
        names[1] = names[1] or world.geometry.owners[-1 - int(second)].name
        found = [owners.get(name) for name in names]
        moving = [
            i for i, own in zip(solids, found, strict=False) if own and own.name in objects.slices
        ]
        if -gap <= _ROUNDING * halves[moving or solids[:1]].min():
            continue
        if any(found):
            k = 1 if found[1] and (second >= 0 or not found[0]) else 0
            entity, other = found[k], names[1 - k]
            assert entity
            what = f"'{other}'" if found[1 - k] else f"the robot's link '{other}'"
            what = "the terrain" if second < 0 and not found[1] else what
            problem = f"'{names[k]}' starts {-100 * gap:.1f} cm inside {what}. Move them apart."
            raise InputError(problem, *objects.keys[entity.name])
        if second < 0 and world.geometry.owners[-1 - int(second)].is_map:
            problem = f"the robot's link '{names[0]}' starts inside a wall of the map"
            if not world.tree.bodies:
                raise InputError(f"{problem}. Give the robot a free position.", "model", "mount")
            place = ", ".join(f"{value:g}" for value in state[:2])
            problem += f", with the robot at [{place}]. Give the [x, y] of a free place."
            raise InputError(problem, "initial", "position")
